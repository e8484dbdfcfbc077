"""The probability of a class, stacked from logistic regressions and boosted trees."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from ...solvers.losses import Loss
from ...solvers.trees import Growth
from ...tables.encoding import Term
from .ensemble import (
    Ensemble,
    Rows,
    blend,
    combine,
    constant_member,
    ridge_members,
    tree_members,
)
from .folds import Dealt

_LOSS = Loss("logistic")
_SHALLOW = Growth(leaves=4, rate=0.15, least=1.0, penalty=2.0)
_DEEP = Growth(leaves=24, rate=0.08, least=0.5, penalty=3.0, noise=1.5)
_ON_CURVES = Growth(leaves=12, rate=0.08, least=1.0, penalty=2.0)


class Stack(NamedTuple):
    """``model.predict(x)`` is the log odds of the positive class."""

    model: Ensemble
    tree_share: float  # of the blend, held by members with trees
    held_out: np.ndarray  # the log odds out of fold, of the rows ``dealt.rows``


def fit_stack(
    terms: Sequence[Term],
    x: np.ndarray,
    positive: np.ndarray,
    dealt: Dealt,
    seed: int,
    *,
    trees_only: bool = False,
) -> Stack:
    """Fit encoded rows, of which equal ones have been merged, to ``positive`` of 0 and 1."""
    target = positive[dealt.rows].astype(float)
    rows = Rows.prepare(terms, x, dealt, seed)
    flat = constant_member(rows, target, _LOSS)
    members = [] if trees_only else ridge_members(rows, target, _LOSS)
    plans = [(flat, _SHALLOW), (flat, _DEEP)]
    if members:
        plans.append((members[min(1, len(members) - 1)], _ON_CURVES))
    members += tree_members(rows, target, _LOSS, plans, "Boosting trees")
    members = members or [flat]
    shares = blend(rows, members, target, _LOSS)
    slope, shift = _calibrate(combine(rows, members, shares)[1], target, rows.weights)
    model, held_out = combine(rows, members, slope * shares, shift)
    tree_share = float(shares @ [member.trees is not None for member in members])
    return Stack(model, tree_share, held_out)


def _calibrate(scores: np.ndarray, target: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return Platt's slope and shift, drawn towards leaving the scores as they are."""
    center = np.average(scores, weights=weights)
    design = np.column_stack([scores - center, np.ones(len(scores))])
    penalty = np.array([50.0, 1.0])  # the slope is within about 0.15 of 1

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        moved = scores + design @ change
        value = weights @ _LOSS.values(target, moved) + penalty @ change**2 / 2
        return value, (weights * _LOSS.derivatives(target, moved)[0]) @ design + penalty * change

    bounds = [(-0.9, 1.0), (None, None)]
    extra, shift = minimize(objective, np.zeros(2), jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(1 + extra), float(shift - extra * center)
