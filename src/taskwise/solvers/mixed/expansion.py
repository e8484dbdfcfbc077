"""The Gaussian core: one shard's posterior of its effects given θ, and the likelihood of θ.

Each row enters with a precision and a pseudo-response. For the Gaussian family those are its own.
``laplace`` and ``propagation`` are two ways to find them for the other families.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .factor import Factor, sandwich
from .grouping import Root
from .process import Smoother
from .serial_factor import SerialFactor
from .table import Table


class Sums(NamedTuple):
    """The terms that add up over shards."""

    value: float  # the log likelihood of θ
    score: np.ndarray  # its gradient in θ
    information: np.ndarray  # Φᵀ (W⁻¹ + Z G Zᵀ)⁻¹ Φ
    parameters: np.ndarray  # Gaussian: yᵀ V⁻¹ y. Otherwise the family's ``ParameterSums``, packed
    unsettled: int  # 1 if the iteration on the effects did not converge
    eta_variance: float = 0.0  # the sum of the rows' variances given θ; not kept for a Gaussian


class Sites(NamedTuple):
    """The Gaussian that stands in for each row's density, for one unit of its weight."""

    precision: np.ndarray
    response: np.ndarray  # the pseudo-response times that precision


class Serial(NamedTuple):
    """A process in time, by cell. For the Gaussian family the arrays follow from θ, and are 0."""

    smoother: Smoother
    pull: np.ndarray  # K⁻¹ times its mode
    skew_pull: np.ndarray  # the same for its posterior mean less its mode
    variance: np.ndarray  # of all of η, given θ
    slopes: np.ndarray  # of the log likelihood, in its two parameters


class Expansion(NamedTuple):
    """A shard at its effects' mode, given θ and the variances.

    Under a process in time, W̃ takes the place of W, and v holds the groupings' effects alone.
    """

    sums: Sums
    factor: Factor
    mode: np.ndarray  # (N, 1): v
    covariances: list[np.ndarray]  # H⁻¹ by pair
    overlap: np.ndarray  # p columns: U⁻ᵀ Lᵀ Zᵀ W Φ; the mode moves by −U⁻¹ overlap dθ
    skew: np.ndarray  # (N, 1): v's posterior mean less its mode, to first order
    eta: np.ndarray  # (n,) at the mode; empty for the Gaussian family, which reads no rows
    sites: Sites | None = None  # unless they are the rows' curvatures at ``eta``
    # Where the evidence has another curvature than the sites: for each grouping, what that adds to
    # the sum over levels of the posterior mean of v vᵀ.
    corrections: list[np.ndarray] | None = None
    serial: Serial | None = None

    def start(self, effects: np.ndarray) -> "Start":
        """From these effects u, with the sites and any process as they are here."""
        states = self.serial and self.serial.smoother.prior.times(self.serial.pull)
        return Start(effects, self.sites, states)


class Start(NamedTuple):
    """Where the iteration on a shard's effects begins."""

    effects: np.ndarray  # (N, 1): u
    sites: Sites | None = None
    states: np.ndarray | None = None  # of a process in time, by cell


def expand_gaussian(roots: Sequence[Root], noise: float, table: Table) -> Expansion:
    """The exact expansion about θ = 0, from the shard's cross-products."""
    serial = None
    if table.prior is None:
        grams, cross, square, log_precision = table.moments
        factor = Factor(table.layout, [gram / noise for gram in grams], roots)
    else:
        factor, serial, cross, square = _serial_moments(roots, noise, table)
        log_precision = table.log_precision - serial.smoother.log_det
    solved = factor.forward(table.transform([root.transposed / noise for root in roots], cross))
    square = square / noise - factor.gram(solved)
    deviance = square[-1, -1] + factor.log_det + table.mass * np.log(2 * np.pi * noise)
    sums = Sums(
        (log_precision - deviance) / 2, square[:-1, -1], square[:-1, :-1], square[-1:, -1], 0
    )
    mode = factor.backward(solved[:, -1:].copy())
    covariances = factor.covariances()
    overlap, eta = solved[:, :-1], np.empty(0)
    return Expansion(sums, factor, mode, covariances, overlap, 0 * mode, eta, serial=serial)


def _serial_moments(
    roots: Sequence[Root], noise: float, table: Table
) -> tuple[Factor, Serial, np.ndarray, np.ndarray]:
    """The cross-products change with the process's parameters, so they are taken afresh."""
    precision = table.weight * table.rows.size / noise
    factor, means = SerialFactor(table, roots, table.pool(precision)), table.cell_means(precision)
    weighed, square = factor.smoother.weigh_and_square(table.shared_features(means))
    square[-1, -1] += precision @ (table.rows.y - table.per_row(means)) ** 2
    nothing = np.zeros(len(means))
    serial = Serial(factor.smoother, nothing, nothing, nothing, np.zeros(2))
    return factor.effects, serial, noise * table.gather_columns(weighed), noise * square


def effect_covariances(
    roots: Sequence[Root], table: Table, covariances: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Those of u by pair, from those of v."""
    return [
        sandwich(roots[pair.first].factor, blocks, roots[pair.second].factor)
        for pair, blocks in zip(table.pairs, covariances, strict=True)
    ]


def mode_after(expansion: Expansion, shift: np.ndarray) -> np.ndarray:
    """v, once θ has moved by ``shift``."""
    if not shift.any():
        return expansion.mode
    return expansion.mode - expansion.factor.backward(expansion.overlap @ shift[:, None])
