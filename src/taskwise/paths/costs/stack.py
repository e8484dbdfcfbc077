"""The probability of a class, stacked from logistic regressions and boosted trees."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ...solvers.losses import Loss
from ...solvers.trees import TreeOptions
from ..first_stage.ensemble import (
    Ensemble,
    Member,
    Rows,
    base_member,
    blend,
    combine,
    constant_member,
    ridge_member,
    ridge_members,
    tree_members,
)
from ..first_stage.inputs import KERNEL

_SHALLOW = TreeOptions(leaves=4, rate=0.15, min_hessian=1.0, penalty=2.0)
_DEEP = TreeOptions(leaves=32, rate=0.08, min_hessian=0.15, penalty=1.0, noise=2.0)
_ON_CURVES = TreeOptions(leaves=12, rate=0.08, min_hessian=1.0, penalty=2.0)
_SLOPE_ERROR = 0.3
_SHARPER = 3.0
_CHANCE_GAIN = 4.0  # in deviance, of which each fitted number gains about 1
_LEAST_KEPT = 0.05  # so that a budget can still rank the rows


class Stack(NamedTuple):
    """The ensembles of a cost model's first stage."""

    model: Ensemble
    kind: str  # "logistic", "trees" or "blend"
    population: Ensemble | None = None  # under a task, for rows whose every group is new

    def predict(
        self, x: np.ndarray, base: np.ndarray | None, folds: np.ndarray | None = None
    ) -> np.ndarray:
        """``base`` is from a `GroupedLogOdds`."""
        if base is None or self.population is None:
            return np.atleast_2d(self.model.predict(x, folds))
        n_scores = self.model.coefficients[0, ..., 0].size
        scores, codes = self.model.base_weight * base[:n_scores], base[n_scores:]
        scores += self.model.predict(np.column_stack([x, codes.T]), folds)
        if (is_new := (codes < 0).all(axis=0)).any():
            scores[:, is_new] = self.population.predict(x[is_new])
        return scores


def fit_stack(rows: Rows, target: np.ndarray, *, trees_only: bool) -> tuple[Stack, np.ndarray]:
    """Fit a ``target`` of 0 and 1, or one for each of many classes as (n_classes, n_rows).

    Also return the rows' scores out of fold.
    """
    loss = _log_loss(target)
    members = [] if trees_only else ridge_members(rows, target, loss)
    if members and rows.basis.kernel is not None:
        rows, members = _try_sharper_kernel(rows, members, target)
    flat = constant_member(rows, target, loss)
    plans = [(flat, _SHALLOW), (flat, _DEEP)]
    if members:
        plans.append((members[min(1, len(members) - 1)], _ON_CURVES))
    if rows.base is not None:
        members.append(base_member(rows))
        plans.append((members[-1], _ON_CURVES))
    members += tree_members(rows, target, loss, plans, "Boosting trees")
    members = [_calibrated(member, rows, target) for member in members] or [flat]
    shares = blend(rows, members, target, loss)
    blended = combine(rows, members, shares)[1]
    slope, shift = calibrate(blended, target, rows.weights, _SLOPE_ERROR)
    kept = _shrinkage(rows, target, slope * blended + shift[..., None], flat.held_out)
    level = flat.coefficients[0, ..., 0]
    model, held_out = combine(rows, members, kept * slope * shares, level + kept * (shift - level))
    kind = "blend" if model.coefficients[..., 1:].any() or model.base_weight else "trees"
    return Stack(model, kind if model.forests or trees_only else "logistic"), held_out


def _log_loss(target: np.ndarray) -> Loss:
    return Loss("logistic" if target.ndim == 1 else "multinomial")


def _shrinkage(rows: Rows, target: np.ndarray, scores: np.ndarray, level: np.ndarray) -> float:
    """Return the James-Stein factor that draws held-out ``scores`` towards a constant ``level``.

    Early stopping and blending gain some deviance even on noise, and more in proportion to the
    design effect, which their own penalties do not allow for.
    """
    loss = _log_loss(target)
    gains = loss.values(target, level) - loss.values(target, scores)
    by_chance = _CHANCE_GAIN * (rows.design_effect - 1)
    return max(1 - by_chance / max(2 * rows.weights @ gains, 1e-9), _LEAST_KEPT)


def _try_sharper_kernel(
    rows: Rows, members: list[Member], target: np.ndarray
) -> tuple[Rows, list[Member]]:
    """Replace the last member, a broad kernel beside the terms, if a sharp one alone does better.

    It does where the rows lie in small clusters of one class.
    """
    basis = rows.basis.sharpened(rows.x, rows.weights, _SHARPER)
    sharp = rows._replace(basis=basis, design=basis.expand(rows.x[rows.sample]))
    used, loss = basis.families[basis.blocks] == KERNEL, _log_loss(target)
    n_plain, used[0] = int(np.sum(~used)), True
    rival = ridge_member(sharp, target, loss, used)
    before, after = (
        rows.weights @ loss.values(target, _calibrated(each, rows, target).held_out)
        for each in (members[-1], rival)
    )
    if before <= after:
        return rows, members
    padding = [(0, 0)] * target.ndim + [(0, len(used) - n_plain)]
    others = [
        each._replace(coefficients=np.pad(each.coefficients[..., :n_plain], padding))
        for each in members[:-1]
    ]
    return sharp, [*others, rival]


def _calibrated(member: Member, rows: Rows, target: np.ndarray) -> Member:
    """Rescale a member's log odds. An underconfident one would get too small a share."""
    at, (coefficients, trees, scores, base_weight) = rows.sample, member
    slope, shift = calibrate(scores[..., at], target[..., at], rows.weights[at], _SLOPE_ERROR)
    coefficients = slope * coefficients
    coefficients[..., 0] += shift
    trees = trees and replace(trees, values=slope * trees.values)
    return Member(coefficients, trees, slope * scores + shift[..., None], slope * base_weight)


def calibrate(
    scores: np.ndarray, target: np.ndarray, weights: np.ndarray, slope_error: float
) -> tuple[float, np.ndarray]:
    """Return Platt's slope and shift, under a prior that the log of the slope is 0 ± that error.

    Many classes share the slope, and have a shift each.
    """
    center, loss = np.average(scores, -1, weights, keepdims=True), _log_loss(target)
    penalty = np.append(slope_error**-2, np.full(center.size, 0.1))

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        stretched = np.exp(change[0]) * (scores - center)
        moved = center + stretched + change[1:].reshape(center.shape)
        value = weights @ loss.values(target, moved) + penalty @ change**2 / 2
        residuals = weights * loss.derivatives(target, moved)[0]
        gradient = np.append(np.vdot(residuals, stretched), residuals.sum(axis=-1))
        return value, gradient + penalty * change

    bounds = [(-12.0, 12.0)] + [(None, None)] * center.size
    found = minimize(objective, 0 * penalty, jac=True, method="L-BFGS-B", bounds=bounds).x
    shift = found[1:] - np.expm1(found[0]) * center.ravel()
    return float(np.exp(found[0])), shift.reshape(scores.shape[:-1])
