"""Expectation propagation (Minka 2001), for effects that each rest on few discrete rows.

There a row's curvature changes greatly over the posterior of its η, and that at the mode, which
Laplace's approximation takes, misleads. Here each row's Gaussian site is chosen so that η has the
mean and variance that it would have under the row's true density and all the other rows' sites.
At that fixed point the evidence has the gradients of the Gaussian model of the sites.
A site that would need a negative precision gets none, and matches the mean alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ..families import Family
from ..threads import stop_if_cancelled
from .expansion import Expansion, Sites, Start, Sums
from .grouping import Root
from .laplace import find_mode
from .parameters import parameter_sums
from .random_part import effects_factor, random_part, serial_terms
from .rows import Rows
from .table import Table

_NODES, _MASSES = hermegauss(20)
_MAX_SWEEPS, _RECOVERY_SWEEPS = 200, 8
_CHUNK_ROWS = 2048


class _Matched(NamedTuple):
    sites: Sites  # that would give η the moments of its tilted distribution
    log_ratio: np.ndarray  # of the true density over the old site's, averaged over η
    mismatch: np.ndarray  # about the divergence of the tilted distribution from the old posterior
    masses: np.ndarray  # (n, nodes): of the tilted distribution; empty for a family of η alone


def expand_by_propagation(
    family: Family,
    roots: Sequence[Root],
    mean: np.ndarray,
    tol: float,
    curvature: bool,
    table: Table,
    start: Start | None,
) -> Expansion:
    """See ``fit.expand``. All sites move at once, with damping that grows if they oscillate."""
    rows, weight, offset = table.rows, table.weight, table.shared_part(mean)
    family, sites = family.given(rows.x), start.sites if start else None
    random = random_part(table, roots)
    if sites is None:
        found = find_mode(family, random, 1e-2, offset, start)
        working = family.working_precision(rows.y, rows.size, found.eta)
        sites = Sites(working, working * found.eta + found.terms.score)
    # A row of weight k is k sites, and a lighter row is one site of that power of its density.
    power = np.where(weight > 0, np.minimum(weight, 1.0), 1.0)
    step, before = 0.9, np.inf
    for left in range(_MAX_SWEEPS, -1, -1):
        stop_if_cancelled()
        factor = random.factor(weight * sites.precision)
        mode = factor.solve(random.gather(weight, sites.response - sites.precision * offset))
        eta, covariances = offset + random.spread(mode), factor.covariances()
        variance = random.variance(factor, covariances)
        matched = _match(family, rows, sites, power, eta, np.maximum(variance, 1e-6))
        mismatch = float(weight / power @ matched.mismatch)
        converged = mismatch < max(tol, 1e-14 * table.mass)
        if converged or not left:
            break
        step, before = step if mismatch < before else max(step / 2, 0.1), mismatch
        sites = Sites(*(a + step * (b - a) for a, b in zip(sites, matched.sites, strict=True)))

    precision, pull = weight * sites.precision, weight * (sites.response - sites.precision * eta)
    value = weight / power @ matched.log_ratio + table.constant(family).value
    value -= (np.vdot(mode, mode) + factor.log_det) / 2
    more = family.parameter_terms(rows.y, rows.size, eta)
    slopes = _average_slopes(family, rows, eta, np.maximum(variance, 1e-6), matched.masses)
    steering = precision, factor if curvature else None, len(mean)
    parameters = parameter_sums(family, random, eta, more, slopes, *steering)
    score, information, overlap = random.shared_terms(
        factor, pull, precision if curvature else None
    )
    sums = Sums(value, score, information, parameters, int(not converged), rows.weight @ variance)
    serial = serial_terms(factor, variance, pull, 0 * pull) if table.prior else None
    mode = random.of_effects(mode)
    effects = effects_factor(factor), mode, covariances, overlap
    return Expansion(sums, *effects, 0 * mode, eta, sites, serial=serial)


def sites_of(
    family: Family, rows: Rows, power: np.ndarray, eta: np.ndarray, variance: np.ndarray
) -> Sites:
    """Recover the sites of a fit from each row's posterior mean and variance of η.

    Without concavity that may diverge, so there the slope and the curvature are only averaged.
    """
    family, sites = family.given(rows.x), Sites(np.zeros(len(eta)), np.zeros(len(eta)))
    if not family.is_log_concave:
        each = (family.derivatives(rows.y, rows.size, eta + z * variance**0.5) for z in _NODES)
        score, precision = np.average([terms[1:3] for terms in each], axis=0, weights=_MASSES)
        return Sites(precision := np.maximum(precision, 0.0), precision * eta + score)
    for _ in range(_RECOVERY_SWEEPS):
        sites = _match(family, rows, sites, power, eta, np.maximum(variance, 1e-6)).sites
    return sites


def _match(
    family: Family,
    rows: Rows,
    sites: Sites,
    power: np.ndarray,
    eta: np.ndarray,
    variance: np.ndarray,
) -> _Matched:
    """The quadrature is over each row's posterior, which is near its tilted distribution."""
    y, size, sd = rows.y[:, None], rows.size[:, None], np.sqrt(variance)
    score = sites.response - sites.precision * eta
    log_ratio, shift, spread = np.zeros((3, len(eta)))
    masses = np.empty((len(eta), len(_NODES) if len(family.parameters) else 0))
    for at in (slice(start, start + _CHUNK_ROWS) for start in range(0, len(eta), _CHUNK_ROWS)):
        move = sd[at, None] * _NODES
        nodes = eta[at, None] + move
        excess = family.take((at, None)).kernel(y[at], size[at], nodes)
        excess -= move * (score[at, None] - sites.precision[at, None] / 2 * move)
        excess *= power[at, None]
        largest = excess.max(axis=1)
        mass = np.exp(excess - largest[:, None]) * _MASSES
        total = mass.sum(axis=1)
        log_ratio[at] = largest + np.log(total / _MASSES.sum())
        shift[at], spread[at] = mass @ _NODES / total, mass @ _NODES**2 / total
        if masses.size:
            masses[at] = mass / total[:, None]
    # Far from the fixed point the nodes may miss the tilted distribution, so the step is bounded.
    spread = np.clip(spread - shift**2, 0.1, 10.0)
    precision = np.maximum(sites.precision + (1 / spread - 1) / (variance * power), 0.0)
    score = score + shift * sd * (1 / (variance * power) + precision - sites.precision)
    mismatch = (shift**2 + ((precision - sites.precision) * variance * power) ** 2 / 2) / 2
    return _Matched(Sites(precision, precision * eta + score), log_ratio, mismatch, masses)


def _average_slopes(
    family: Family, rows: Rows, eta: np.ndarray, variance: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Shape (k, n): those of the log density in the parameters, over the tilted distribution."""
    slopes = np.empty((len(family.parameters), len(eta)))
    for start in range(0, len(eta) if masses.size else 0, _CHUNK_ROWS):
        at = slice(start, start + _CHUNK_ROWS), None
        nodes = eta[at] + np.sqrt(variance[at]) * _NODES
        terms = family.take(at).parameter_terms(rows.y[at], rows.size[at], nodes)
        slopes[:, at[0]] = np.vecdot(masses[at[0]], terms.log_density)
    return slopes
