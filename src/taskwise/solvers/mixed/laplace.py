"""Laplace's approximation: each row's precision is its curvature at the effects' mode."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..families import Family
from ..families.family import Derivatives
from ..threads import stop_if_cancelled
from .expansion import Expansion, Start, Sums, effect_covariances, shared_terms
from .factor import Factor
from .grouping import Root
from .table import Table

_MAX_NEWTON_STEPS = 100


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
    rows, weight, transposed = table.rows, table.weight, [root.transposed for root in roots]
    found = find_mode(family, roots, tol, table, table.shared_part(mean), start)
    factor, terms, precision = found.factor, found.terms, weight * found.terms.precision

    # log det H depends on η through W, and η on every parameter through the mode. Both act as
    # one more score on each row, which is what sets Laplace's method apart from PQL.
    covariances = factor.covariances()
    variance = table.forms(effect_covariances(roots, table, covariances))
    tilt = -0.5 * variance * terms.precision_slope
    skew = factor.solve(table.transform(transposed, table.gather(weight, tilt)))
    # The step that Newton's method had left to take is added to first order.
    move = table.spread(table.transform([root.factor for root in roots], skew + found.step))
    pull = weight * (terms.score + tilt) - precision * move
    value = found.objective + float(np.vdot(found.gradient, found.step / 2 + skew))
    value += table.constant(family) - factor.log_det / 2

    dispersion = np.zeros(4)
    if family.has_dispersion:
        more = family.dispersion_terms(rows.y, rows.size, found.eta)
        slope = more.log_density - variance * more.precision / 2 + move * more.score
        dispersion = np.array([slope, more.information, terms.precision, more.precision]) @ weight

    score, information, overlap = shared_terms(
        roots, table, factor, pull, precision if curvature else None
    )
    unsettled = int(not found.converged)
    sums = Sums(value, score, information, dispersion, unsettled, rows.weight @ variance)
    return Expansion(sums, factor, found.mode + found.step, covariances, overlap, skew, found.eta)


class Mode(NamedTuple):
    mode: np.ndarray
    eta: np.ndarray
    terms: Derivatives
    objective: float
    gradient: np.ndarray
    factor: Factor
    step: np.ndarray
    converged: bool


def find_mode(
    family: Family,
    roots: Sequence[Root],
    tol: float,
    table: Table,
    offset: np.ndarray,
    start: Start | None,
) -> Mode:
    """Newton's method on v, until a step promises less than ``tol``."""
    rows, weight, factors = table.rows, table.weight, [root.factor for root in roots]

    def evaluate(v: np.ndarray) -> tuple[np.ndarray, Derivatives, float]:
        eta = offset + table.spread(table.transform(factors, v))
        terms = family.derivatives(rows.y, rows.size, eta)
        return eta, terms, float(weight @ terms.kernel - np.vdot(v, v) / 2)

    mode = np.zeros((table.layout.size, 1))
    if start is not None:
        mode = table.transform([root.inverse_transposed.T.copy() for root in roots], start.effects)
    (eta, terms, objective), before = evaluate(mode), np.inf
    for left in range(_MAX_NEWTON_STEPS, -1, -1):
        stop_if_cancelled()
        factor = Factor(table.layout, table.grams(weight * terms.precision), roots)
        gradient = table.gather(weight, terms.score)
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
    return Mode(mode, eta, terms, objective, gradient, factor, step, converged)
