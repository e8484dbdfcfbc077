"""Laplace's approximation: each row's precision is its curvature at the effects' mode.

Where the log density is not concave, a row's curvature may be negative. The evidence and its slopes
take it as it is, like glmmTMB. All else reads a Gaussian model of the family's working precisions.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..families import Family
from ..families.family import Derivatives
from ..threads import stop_if_cancelled
from .expansion import Expansion, Sites, Start, Sums
from .grouping import Root
from .parameters import parameter_sums
from .random_part import AnyFactor, RandomPart, effects_factor, random_part, serial_terms
from .table import Table

_MAX_NEWTON_STEPS = 100
# Where Newton's step fails on a density that is not concave, the curvatures move by these shares
# towards ones that are safe.
_DAMPINGS = (0.0, 0.2, 1.0)


def expand_at_mode(
    family: Family,
    roots: Sequence[Root],
    mean: np.ndarray,
    tol: float,
    curvature: bool,
    table: Table,
    start: Start | None,
) -> Expansion:
    """See ``fit.expand``."""
    rows, weight, family = table.rows, table.weight, family.given(table.rows.x)
    random = random_part(table, roots)
    found = find_mode(family, random, tol, table.shared_part(mean), start)
    terms, mode, factor = found.terms, found.mode + found.step, found.factor
    is_flattened = np.zeros((), dtype=bool)
    if not found.is_observed:  # the factor would not take the negative curvatures
        is_flattened = terms.precision < 0
        terms = Derivatives(*terms[:2], *(each * ~is_flattened for each in terms[2:]))
        factor = random.factor(weight * terms.precision)

    # The step that Newton's method had left to take is added to first order.
    covariances, variance, tilt, skew = _skew(random, factor, terms)
    precision, move = weight * terms.precision, random.spread(skew + found.step)
    pull, serial = weight * (terms.score + tilt) - precision * move, None
    if table.prior:
        skew_pull = weight * tilt - precision * random.spread(skew)
        serial = serial_terms(factor, variance, pull - skew_pull, skew_pull)
    value = found.objective + float(np.vdot(found.gradient, found.step / 2 + skew))
    value += table.constant(family).value - factor.log_det / 2
    more = family.parameter_terms(rows.y, rows.size, found.eta)
    slopes = more.log_density - variance * ~is_flattened * more.precision / 2 + move * more.score
    total_variance, sites, corrections = rows.weight @ variance, None, None

    if not family.is_log_concave:
        observed = _second_moments(table, mode, skew, covariances)
        working = family.working_precision(rows.y, rows.size, found.eta)
        factor = random.factor(precision := weight * working)
        covariances, variance, tilt, skew = _skew(random, factor, terms)
        sites = Sites(working, terms.score + tilt + working * found.eta)
        own = _second_moments(table, mode, skew, covariances)
        corrections = [a - b for a, b in zip(observed, own, strict=True)]
        if serial:
            skew_pull = weight * tilt - precision * random.spread(skew)
            reread = serial_terms(factor, variance, 0 * pull, skew_pull)
            serial = reread._replace(pull=serial.pull, slopes=serial.slopes)

    score, information, overlap = random.shared_terms(
        factor, pull, precision if curvature else None
    )
    steering = precision, factor if curvature else None, len(mean)
    parameters = parameter_sums(family, random, found.eta, more, slopes, *steering)
    sums = Sums(value, score, information, parameters, int(not found.converged), total_variance)
    effects = effects_factor(factor), random.of_effects(mode), covariances, overlap
    return Expansion(sums, *effects, random.of_effects(skew), found.eta, sites, corrections, serial)


def _skew(
    random: RandomPart, factor: AnyFactor, terms: Derivatives
) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, np.ndarray]:
    """H⁻¹ by pair, each row's variance of η, its tilt, and the move of v that those cause.

    log det H depends on η through W, and η on every parameter through the mode. Both act as one
    more score on each row, the tilt, which is what sets Laplace's method apart from PQL.
    """
    covariances = factor.covariances()
    variance = random.variance(factor, covariances)
    tilt = -0.5 * variance * terms.precision_slope
    return covariances, variance, tilt, factor.solve(random.gather(random.table.weight, tilt))


def _second_moments(
    table: Table, mode: np.ndarray, skew: np.ndarray, covariances: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """For each grouping, what the sum over levels of v vᵀ exceeds that at the mode by."""
    each = zip(table.layout.split(mode), table.layout.split(skew), covariances, strict=False)
    return [(p := v[:, :, 0].T @ s[:, :, 0]) + p.T + blocks.sum(axis=0) for v, s, blocks in each]


class Mode(NamedTuple):
    mode: np.ndarray
    eta: np.ndarray
    terms: Derivatives
    objective: float
    gradient: np.ndarray
    factor: AnyFactor
    step: np.ndarray
    converged: bool
    is_observed: bool  # whether the factor is that of the rows' own curvatures


def find_mode(
    family: Family,
    random: RandomPart,
    tol: float,
    offset: np.ndarray,
    start: Start | None,
) -> Mode:
    """Newton's method on v, until a step promises less than ``tol``. The family is ``given``."""
    rows, weight = random.table.rows, random.table.weight

    def evaluate(v: np.ndarray) -> tuple[np.ndarray, Derivatives, float]:
        eta = offset + random.spread(v)
        terms = family.derivatives(rows.y, rows.size, eta)
        return eta, terms, float(weight @ terms.kernel - np.vdot(v, v) / 2)

    def curvatures(eta: np.ndarray, terms: Derivatives) -> Iterator[tuple[float, AnyFactor]]:
        """Each factor that can be had, with its damping. The last has no negative precision."""
        if family.is_log_concave:
            yield 1.0, random.factor(weight * terms.precision)
            return
        precision = terms.precision
        for damping in _DAMPINGS:
            if damping:
                safe = np.maximum(family.working_precision(rows.y, rows.size, eta), terms.precision)
                precision = (1 - damping) * terms.precision + damping * safe
            try:
                factor = random.factor(weight * precision, signed=damping < 1)
            except np.linalg.LinAlgError:
                if damping == 1:
                    raise
                continue
            yield damping, factor

    mode = random.start(start)
    (eta, terms, objective), before = evaluate(mode), np.inf
    for left in range(_MAX_NEWTON_STEPS, -1, -1):
        stop_if_cancelled()
        gradient = random.gather(weight, terms.score) - mode
        least = objective - 1e-12 * abs(objective)
        for attempt, (damping, factor) in enumerate(curvatures(eta, terms)):
            step = factor.solve(gradient.copy())
            if not attempt:
                promise = float(np.vdot(gradient, step)) / 2
                # A tiny promise that no longer falls is rounding error.
                converged = promise < tol or before / 4 < promise < 1e-7
                if converged or not left:
                    found = mode, eta, terms, objective, gradient, factor, step
                    return Mode(*found, converged, family.is_log_concave or not damping)
            for _ in range(60 if damping == 1 else 1):
                trial = evaluate(mode + step)
                if trial[2] >= least:
                    break
                step /= 3
            if trial[2] >= least:
                break
        mode, (eta, terms, objective), before = mode + step, trial, promise
    raise AssertionError("The last pass returns.")
