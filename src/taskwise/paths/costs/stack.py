"""The probability of a class, stacked from logistic regressions and boosted trees."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ...solvers.losses import Loss
from ...solvers.ridge import fit_ridge
from ...solvers.trees import TreeOptions
from ..first_stage.ensemble import (
    Ensemble,
    Member,
    Rows,
    blend,
    combine,
    constant_member,
    ridge_members,
    tree_members,
)
from ..first_stage.inputs import KERNEL

LOG_LOSS = Loss("logistic")
_SHALLOW = TreeOptions(leaves=4, rate=0.15, min_hessian=1.0, penalty=2.0)
_DEEP = TreeOptions(leaves=32, rate=0.08, min_hessian=0.15, penalty=1.0, noise=2.0)
_ON_CURVES = TreeOptions(leaves=12, rate=0.08, min_hessian=1.0, penalty=2.0)
_SLOPE_ERROR = 0.3
_SHARPER = 3.0
_CHANCE_GAIN = 4.0  # in deviance, of which each fitted number gains about 1
_LEAST_KEPT = 0.05  # so that a budget can still rank the rows


class Stack(NamedTuple):
    """The ensemble of a cost model's first stage."""

    model: Ensemble
    kind: str  # "logistic", "trees" or "blend"

    def predict(
        self, x: np.ndarray, base: np.ndarray | None, folds: np.ndarray | None = None
    ) -> np.ndarray:
        return np.atleast_2d(self.model.predict(x, folds))


def fit_stack(rows: Rows, target: np.ndarray, *, trees_only: bool) -> tuple[Stack, np.ndarray]:
    """Fit a ``target`` of 0 and 1. Also return each row's log odds out of fold."""
    members = [] if trees_only else ridge_members(rows, target, LOG_LOSS)
    if members and rows.basis.kernel is not None:
        rows, members = _try_sharper_kernel(rows, members, target)
    flat = constant_member(rows, target, LOG_LOSS)
    plans = [(flat, _SHALLOW), (flat, _DEEP)]
    if members:
        plans.append((members[min(1, len(members) - 1)], _ON_CURVES))
    members += tree_members(rows, target, LOG_LOSS, plans, "Boosting trees")
    members = [_calibrated(member, rows, target) for member in members] or [flat]
    shares = blend(rows, members, target, LOG_LOSS)
    blended = combine(rows, members, shares)[1]
    slope, shift = calibrate(blended, target, rows.weights, _SLOPE_ERROR)
    level = float(LOG_LOSS.constant(target, rows.weights))
    kept = _shrinkage(rows, target, slope * blended + shift, level)
    slope, shift = kept * slope, level + kept * (shift - level)
    model, held_out = combine(rows, members, slope * shares, shift)
    kind = "blend" if model.coefficients[:, 1:].any() else "trees"
    return Stack(model, kind if model.forests or trees_only else "logistic"), held_out


def _shrinkage(rows: Rows, target: np.ndarray, scores: np.ndarray, level: float) -> float:
    """Return the James-Stein factor that draws held-out ``scores`` towards a constant ``level``.

    Early stopping and blending gain some deviance even on noise, and more in proportion to the
    design effect, which their own penalties do not allow for.
    """
    gains = LOG_LOSS.values(target, np.full(len(target), level)) - LOG_LOSS.values(target, scores)
    by_chance = _CHANCE_GAIN * (rows.design_effect - 1)
    return max(1 - by_chance / max(2 * rows.weights @ gains, 1e-9), _LEAST_KEPT)


def _try_sharper_kernel(
    rows: Rows, members: list[Member], target: np.ndarray
) -> tuple[Rows, list[Member]]:
    """Replace the last member, a broad kernel beside the terms, if a sharp one alone does better.

    It does where the rows lie in small clusters of one class.
    """
    basis = rows.basis.sharpened(rows.x, rows.weights, _SHARPER)
    sharp, at = rows._replace(basis=basis, design=basis.expand(rows.x[rows.sample])), rows.sample
    used = basis.families[basis.blocks] == KERNEL
    n_plain, used[0] = int(np.sum(~used)), True
    coefficients = np.zeros((len(members[0].coefficients), len(used)))
    coefficients[:, used] = fit_ridge(
        sharp.design[:, used], basis.blocks[used], basis.families,
        target[at], rows.weights[at], rows.folds[at], LOG_LOSS,
    )  # fmt: skip
    rival = Member(coefficients, None, sharp.own(sharp.scores(coefficients)))
    before, after = (
        rows.weights @ LOG_LOSS.values(target, _calibrated(each, rows, target).held_out)
        for each in (members[-1], rival)
    )
    if before <= after:
        return rows, members
    padding = ((0, 0), (0, len(used) - n_plain))
    others = [
        each._replace(coefficients=np.pad(each.coefficients[:, :n_plain], padding))
        for each in members[:-1]
    ]
    return sharp, [*others, rival]


def _calibrated(member: Member, rows: Rows, target: np.ndarray) -> Member:
    """Rescale a member's log odds. One that ranks well but timidly would get too small a share."""
    at, (coefficients, trees, scores) = rows.sample, member
    slope, shift = calibrate(scores[at], target[at], rows.weights[at], _SLOPE_ERROR)
    coefficients = slope * coefficients
    coefficients[:, 0] += shift
    trees = trees and replace(trees, values=slope * trees.values)
    return Member(coefficients, trees, slope * scores + shift)


def calibrate(
    scores: np.ndarray, target: np.ndarray, weights: np.ndarray, slope_error: float
) -> tuple[float, float]:
    """Return Platt's slope and shift, under a prior that the log of the slope is 0 ± that error."""
    center = np.average(scores, weights=weights)
    penalty = np.array([slope_error**-2, 0.1])

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        stretched = np.exp(change[0]) * (scores - center)
        moved = center + stretched + change[1]
        value = weights @ LOG_LOSS.values(target, moved) + penalty @ change**2 / 2
        gradient = weights * LOG_LOSS.derivatives(target, moved)[0]
        return value, np.array([gradient @ stretched, gradient.sum()]) + penalty * change

    bounds = [(-12.0, 12.0), (None, None)]
    log_slope, shift = minimize(
        objective, np.zeros(2), jac=True, method="L-BFGS-B", bounds=bounds
    ).x
    return float(np.exp(log_slope)), float(shift - np.expm1(log_slope) * center)
