"""One shard's likelihood of θ, with its effects integrated out, and its quadratic expansion."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..families import Likelihood
from ..families.protocol import Derivatives
from ..threads import stop_if_cancelled
from .factor import Factor, sandwich
from .grouping import Root
from .problem import Table

_MAX_NEWTON_STEPS = 100
_HELD_SIZE = 2**24  # floats; a shard's features up to this size are held through an expansion


class Sums(NamedTuple):
    """The terms that add up over shards."""

    value: float  # the log likelihood of θ
    score: np.ndarray  # its gradient in θ
    information: np.ndarray  # Φᵀ (W⁻¹ + Z G Zᵀ)⁻¹ Φ
    # Gaussian: yᵀ V⁻¹ y. Otherwise the slope of ``value`` in the log dispersion, the information
    # on it, and the sums of W and of W's slope in it.
    dispersion: np.ndarray
    unsettled: int  # 1 if Newton's method did not reach the mode
    doubt: float = 0.0  # the sum of the rows' variances of η given θ; not kept for a Gaussian


class Expansion(NamedTuple):
    """A shard at its effects' mode, given θ and the variances."""

    sums: Sums
    factor: Factor
    mode: np.ndarray  # (N, 1): v
    covariances: list[np.ndarray]  # H⁻¹ by pair
    overlap: np.ndarray  # (N, p): U⁻ᵀ Lᵀ Zᵀ W Φ; the mode moves by −U⁻¹ overlap dθ
    skew: np.ndarray  # (N, 1): v's posterior mean less its mode, to first order
    eta: np.ndarray  # (n,) at the mode; empty for the Gaussian family, which reads no rows


def expand_gaussian(roots: Sequence[Root], noise: float, table: Table) -> Expansion:
    """The exact expansion about θ = 0, from the shard's cross-products."""
    grams, cross, square, log_precision = table.moments
    factor = Factor(table.layout, [gram / noise for gram in grams], roots)
    solved = factor.forward(table.transform([root.transposed / noise for root in roots], cross))
    square = square / noise - solved.T @ solved
    deviance = square[-1, -1] + factor.log_det + table.mass * np.log(2 * np.pi * noise)
    sums = Sums(
        (log_precision - deviance) / 2, square[:-1, -1], square[:-1, :-1], square[-1:, -1], 0
    )
    mode = factor.backward(solved[:, -1:].copy())
    covariances = factor.covariances()
    return Expansion(sums, factor, mode, covariances, solved[:, :-1], 0 * mode, np.empty(0))


def expand(
    likelihood: Likelihood,
    roots: Sequence[Root],
    mean: np.ndarray,
    tol: float,
    curvature: bool,
    table: Table,
    start: np.ndarray | None = None,
) -> Expansion:
    """Laplace's approximation at θ = ``mean``, from the effects u = ``start``.

    Without ``curvature`` the information and the overlap, which cost p times more than all the
    rest, are left empty.
    """
    rows, transposed = table.rows, [root.transposed for root in roots]
    held = list(table.chunks()) if len(rows.y) * len(mean) <= _HELD_SIZE else None
    offset = np.concatenate([features @ mean for _, features in held or table.chunks()])
    mode = np.zeros((table.layout.size, 1))
    if start is not None:
        mode = table.transform([root.inverse_transposed.T.copy() for root in roots], start)
    found = _find_mode(likelihood, roots, tol, table, offset, mode)
    factor, terms, precision = found.factor, found.terms, rows.weight * found.terms.precision

    # log det H depends on η through W, and η on every parameter through the mode. Both act as
    # one more score on each row, which is what sets Laplace's method apart from PQL.
    covariances = factor.covariances()
    leverage = table.forms(
        [
            sandwich(roots[pair.first].factor, blocks, roots[pair.second].factor)
            for pair, blocks in zip(table.pairs, covariances, strict=True)
        ]
    )
    tilt = -0.5 * leverage * terms.precision_slope
    skew = factor.solve(table.transform(transposed, table.gather(rows.weight, tilt[:, None])))
    # The step that Newton's method had left to take is added to first order.
    move = table.spread(table.transform([root.factor for root in roots], skew + found.step))[:, 0]
    pull = rows.weight * (terms.score + tilt) - precision * move
    value = found.objective + float(np.vdot(found.gradient, found.step / 2 + skew))
    value += table.constant(likelihood) - factor.log_det / 2

    dispersion = np.zeros(4)
    if likelihood.has_dispersion:
        more = likelihood.dispersion_terms(rows.y, rows.size, found.eta)
        slope = more.log_density - leverage * more.precision / 2 + move * more.score
        dispersion = np.array([slope, more.information, terms.precision, more.precision])
        dispersion = dispersion @ rows.weight

    chunks = held or table.chunks()
    score, square, overlap = _shared_sums(table, chunks, pull, precision if curvature else None)
    if curvature:
        overlap = factor.forward(table.transform(transposed, overlap))
        square -= overlap.T @ overlap
    sums = Sums(value, score, square, dispersion, int(not found.converged), rows.weight @ leverage)
    return Expansion(sums, factor, found.mode + found.step, covariances, overlap, skew, found.eta)


def eta_at_mode(
    roots: Sequence[Root], mean: np.ndarray, origin: np.ndarray, table: Table, expansion: Expansion
) -> np.ndarray:
    """Each row's η for a fit with this θ, expanded about ``origin``."""
    if len(expansion.eta):
        return expansion.eta
    moved = expansion.factor.backward(expansion.overlap @ (mean - origin)[:, None])
    effects = table.transform([root.factor for root in roots], expansion.mode - moved)
    shared = np.concatenate([features @ mean for _, features in table.chunks()])
    return shared + table.spread(effects)[:, 0]


class _Mode(NamedTuple):
    mode: np.ndarray
    eta: np.ndarray
    terms: Derivatives
    objective: float
    gradient: np.ndarray
    factor: Factor
    step: np.ndarray
    converged: bool


def _find_mode(
    likelihood: Likelihood,
    roots: Sequence[Root],
    tol: float,
    table: Table,
    offset: np.ndarray,
    mode: np.ndarray,
) -> _Mode:
    """Newton's method on v, until a step promises less than ``tol``."""
    rows, factors = table.rows, [root.factor for root in roots]

    def evaluate(v: np.ndarray) -> tuple[np.ndarray, Derivatives, float]:
        eta = offset + table.spread(table.transform(factors, v))[:, 0]
        terms = likelihood.derivatives(rows.y, rows.size, eta)
        return eta, terms, float(rows.weight @ terms.kernel - np.vdot(v, v) / 2)

    (eta, terms, objective), before = evaluate(mode), np.inf
    for left in range(_MAX_NEWTON_STEPS, -1, -1):
        stop_if_cancelled()
        factor = Factor(table.layout, table.grams(rows.weight * terms.precision), roots)
        gradient = table.gather(rows.weight, terms.score[:, None])
        gradient = table.transform([root.transposed for root in roots], gradient) - mode
        step = factor.solve(gradient.copy())
        promise = float(np.vdot(gradient, step)) / 2
        # A tiny promise that no longer falls is rounding error.
        converged = promise < tol or before / 4 < promise < 1e-7
        if converged or not left:
            break
        before, slack = promise, 1e-12 * abs(objective)
        for _ in range(60):
            trial = evaluate(mode + step)
            if trial[2] >= objective - slack:
                break
            step /= 3
        mode, (eta, terms, objective) = mode + step, trial
    return _Mode(mode, eta, terms, objective, gradient, factor, step, converged)


def _shared_sums(
    table: Table,
    chunks: Iterable[tuple[slice, np.ndarray]],
    pull: np.ndarray,
    precision: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Φᵀ pull and, given the precisions, Φᵀ W Φ and Zᵀ W Φ."""
    p = len(table.shared.blocks)
    width = 0 if precision is None else p
    score, square = np.zeros(p), np.zeros((width, width))
    cross = np.zeros((table.layout.size, width))
    for at, features in chunks:
        score += pull[at] @ features
        if precision is not None:
            root = np.sqrt(precision[at])
            weighted = features * root[:, None]
            square += weighted.T @ weighted
            table.gather(root, weighted, at, cross)
    return score, square, cross
