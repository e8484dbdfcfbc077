"""Ridge models and boosted trees under one loss, blended by how they do out of fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from ...grouped.tree_columns import Columns
from ...progress import track
from ...solvers.losses import Loss
from ...solvers.multinomial import fit_multinomial
from ...solvers.ridge import fit_ridge
from ...solvers.trees import TreeOptions, Trees, boost, out_of_fold
from ...tables.encoding import Term
from ..core.folds import Folds
from .inputs import CURVES, KERNEL, LEVELS, SmoothBasis

Kind = Literal["least_squares", "trees", "blend"]

_CHUNK = 8_192  # rows expanded at once
_RIDGE_ROWS = 40_000  # more would hardly change a model of a few hundred coefficients
_SPREAD = 4.0  # the penalty on the squares of a blend's shares, in rows' losses
_KERNEL_ROWS = 1_500  # above this, trees find the interactions


class Rows(NamedTuple):
    """Training rows, as every member of an ensemble needs them."""

    x: np.ndarray
    weights: np.ndarray
    folds: np.ndarray
    columns: Columns
    binned: np.ndarray
    basis: SmoothBasis
    sample: np.ndarray  # the rows that ridge models are fitted on
    design: np.ndarray  # and their features
    seed: int
    design_effect: float
    base: np.ndarray | None = None  # a grouped model's scores without each fold, to build on

    @classmethod
    def prepare(
        cls, terms: Sequence[Term], x: np.ndarray, split: Folds, seed: int, *, kernel: bool = True
    ) -> Self:
        weights, folds = split.weights, split.folds
        x = x if len(x) == len(folds) else x[split.rows]
        sample = np.sort(np.random.default_rng(seed).permutation(len(x))[:_RIDGE_ROWS])
        columns = Columns.learn(terms, x, weights)
        rank = min(len(x), 150) if kernel and len(x) <= _KERNEL_ROWS else 0
        basis = SmoothBasis.learn(terms, x[sample], weights[sample], rank)
        design = basis.expand(x[sample])
        return cls(
            x,
            weights,
            folds,
            columns,
            columns.binned(x),
            basis,
            sample,
            design,
            seed,
            split.design_effect,
        )

    def with_codes(self, terms: Sequence[Term], codes: np.ndarray) -> Self:
        """Let the trees see each grouping's levels too, given as (n_groupings, n_rows)."""
        x = np.column_stack([self.x, codes.T])
        columns = Columns.learn(terms, x, self.weights)
        return self._replace(x=x, columns=columns, binned=columns.binned(x))

    def scores(self, coefficients: np.ndarray) -> np.ndarray:
        """Return each row's score under each fold's coefficients, as (n_folds, ..., n_rows)."""
        if len(self.sample) == len(self.x):
            return coefficients @ self.design.T
        return _linear_scores(self.basis, coefficients, self.x)

    def own(self, scores: np.ndarray) -> np.ndarray:
        """Pick from all folds' scores each row's under the model that has not seen it."""
        return out_of_fold(scores, self.folds)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """For each fold, a score fitted without it: a smooth function plus sums of trees.

    With many classes, scores and coefficients have an axis for the class before their last.
    """

    basis: SmoothBasis
    coefficients: np.ndarray  # (n_folds, ..., n_features)
    columns: Columns
    forests: tuple[Trees, ...]
    base_weight: float = 0.0  # the caller adds so much of the base's score

    def predict(self, x: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
        """Score encoded rows by the mean of all folds' models, or each by that of its own fold."""
        if folds is None:
            return self.predict_fold(x, None)
        scores = np.empty((*self.coefficients.shape[1:-1], len(x)))
        for fold in np.unique(folds):
            scores[..., folds == fold] = self.predict_fold(x[folds == fold], int(fold))
        return scores

    def predict_fold(self, x: np.ndarray, fold: int | None) -> np.ndarray:
        chosen = self.coefficients.mean(axis=0) if fold is None else self.coefficients[fold]
        scores = _linear_scores(self.basis, chosen, x)
        if self.forests:
            binned = self.columns.binned(x)
            scores += sum(trees.predict(binned, fold) for trees in self.forests)
        return scores

    def of_class(self, at: int) -> Self:
        forests = tuple(trees.of_class(at) for trees in self.forests)
        return replace(self, coefficients=self.coefficients[:, at], forests=forests)


class Member(NamedTuple):
    """A ridge model, with or without trees on top of it."""

    coefficients: np.ndarray
    trees: Trees | None
    held_out: np.ndarray  # each row's score out of fold
    base_weight: float = 0.0


def constant_member(rows: Rows, target: np.ndarray, loss: Loss) -> Member:
    coefficients = np.zeros((rows.folds.max() + 1, *target.shape[:-1], rows.design.shape[1]))
    coefficients[..., 0] = loss.constant(target, rows.weights)
    return Member(coefficients, None, np.zeros(target.shape) + coefficients[0, ..., :1])


def base_member(rows: Rows) -> Member:
    assert rows.base is not None
    coefficients = np.zeros((*rows.base.shape[:-1], rows.design.shape[1]))
    return Member(coefficients, None, rows.own(rows.base), 1.0)


def ridge_members(
    rows: Rows, target: np.ndarray, loss: Loss, *, plain: bool = True
) -> list[Member]:
    """Fit curves; with ``plain`` also straight lines and, on few rows, a kernel."""
    members: list[Member] = []
    family = rows.basis.families[rows.basis.blocks]
    for last in [LEVELS, CURVES, KERNEL] if plain else [CURVES]:
        if not members or last in family:
            members.append(ridge_member(rows, target, loss, (family <= LEVELS) | (family == last)))
    return members


def ridge_member(rows: Rows, target: np.ndarray, loss: Loss, used: np.ndarray) -> Member:
    """Fit a ridge model on the features under the mask ``used``."""
    basis, sample = rows.basis, rows.sample
    design = rows.design if used.all() else rows.design[:, used]
    features = design, basis.blocks[used], basis.families
    data = target[..., sample], rows.weights[sample], rows.folds[sample]
    is_many = loss.kind == "multinomial"
    fitted = fit_multinomial(*features, *data) if is_many else fit_ridge(*features, *data, loss)
    coefficients = np.zeros((*fitted.shape[:-1], len(used)))
    coefficients[..., used] = fitted
    return Member(coefficients, None, rows.own(rows.scores(coefficients)))


def tree_members(
    rows: Rows,
    target: np.ndarray,
    loss: Loss,
    plans: Sequence[tuple[Member, TreeOptions]],
    label: str,
) -> list[Member]:
    """Boost trees on top of each ridge model given."""
    members = []
    for number, (base, options) in enumerate(track(plans, label)):
        is_flat = not base.coefficients[..., 1:].any()
        start = base.coefficients[..., :1] if is_flat else rows.scores(base.coefficients)
        if rows.base is not None:
            start = start + base.base_weight * rows.base
        trees, added = boost(
            rows.columns.bins, rows.binned, target, rows.weights, rows.folds,
            start, loss, scale_to_rows(rows, options), rows.seed + number,
        )  # fmt: skip
        if trees.values.size:
            members.append(base._replace(trees=trees, held_out=base.held_out + added))
    return members


def scale_to_rows(rows: Rows, options: TreeOptions) -> TreeOptions:
    """Adapt a plan: many rows afford larger trees and steps, and few columns need no sampling."""
    size = np.clip(len(rows.x) / 10_000, 1, 10)
    return options._replace(
        leaves=int(options.leaves * size**0.3),
        rate=options.rate * size**0.3,
        column_share=max(options.column_share, min(0.8, 12 / max(len(rows.binned), 1))),
    )


def blend(rows: Rows, members: Sequence[Member], target: np.ndarray, loss: Loss) -> np.ndarray:
    """Return shares that sum to 1, and give the blend the least loss out of fold.

    A small penalty spreads them over members that the rows cannot tell apart.
    """
    scores = np.array([member.held_out[..., rows.sample] for member in members])
    target, weights = target[..., rows.sample], rows.weights[rows.sample]
    totals = loss.values(target, scores) @ weights
    unit = totals.min() / weights.sum() + 1e-300  # one row's loss

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = np.tensordot(shares, scores, 1)
        value = (
            weights @ loss.values(target, mixed) - totals.min()
        ) / unit + _SPREAD * shares @ shares
        residuals = weights * loss.derivatives(target, mixed)[0]
        gradient = np.tensordot(scores, residuals, mixed.ndim) / unit + 2 * _SPREAD * shares
        return value / weights.sum(), gradient / weights.sum()

    shares = minimize(
        objective,
        np.eye(len(members))[totals.argmin()],
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(members),
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        options={"ftol": 1e-9},
    ).x
    shares = np.where(shares < 0.03, 0.0, shares)  # not worth its time at prediction
    return shares / shares.sum()


def choose(
    rows: Rows, members: Sequence[Member], target: np.ndarray, loss: Loss
) -> tuple[np.ndarray, Kind]:
    """Return the shares of the best blend, and what it is made of.

    Ridge models are the ones that extrapolate and can be read, so trees have to earn their place
    by more than a standard error.
    """
    shares = blend(rows, members, target, loss)
    has_trees = np.array([member.trees is not None for member in members])
    if shares[has_trees].any() and not has_trees.all():
        plain = np.zeros(len(members))
        plain[~has_trees] = blend(rows, list(compress(members, ~has_trees)), target, loss)
        scores = np.array([member.held_out for member in members])
        gains = loss.values(target, plain @ scores) - loss.values(target, shares @ scores)
        if not is_clear(gains, rows.weights):
            shares = plain
    is_curved = np.array([member.coefficients[:, 1:].any() for member in members])
    if not shares[has_trees].any():
        return shares, "least_squares"
    return shares, "blend" if shares[is_curved].any() else "trees"


def is_clear(gains: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the mean of the rows' gains exceeds its standard error."""
    mean = np.average(gains, weights=weights)
    return bool(mean * weights.sum() > np.linalg.norm(weights * (gains - mean)))


def combine(
    rows: Rows, members: Sequence[Member], shares: np.ndarray, shift: float | np.ndarray = 0.0
) -> tuple[Ensemble, np.ndarray]:
    """Return Σ share × member + shift as one model, and its scores out of fold."""
    pairs = [(float(share), member) for share, member in zip(shares, members, strict=True) if share]
    coefficients = np.zeros_like(members[0].coefficients)
    coefficients[..., 0] = shift
    held_out, forests = np.zeros_like(members[0].held_out) + np.expand_dims(shift, -1), []
    for share, (own, trees, scores, _) in pairs:
        coefficients += share * own
        held_out += share * scores
        if trees is not None:
            forests.append(replace(trees, values=share * trees.values))
    basis = rows.basis
    plain = basis.families[basis.blocks] != KERNEL
    if not coefficients[..., ~plain].any():  # its centres are training rows, so keep none in vain
        basis = replace(basis, blocks=basis.blocks[plain], kernel=None)
        coefficients = np.ascontiguousarray(coefficients[..., plain])
    base_weight = sum(share * member.base_weight for share, member in pairs)
    return Ensemble(basis, coefficients, rows.columns, tuple(forests), base_weight), held_out


def _linear_scores(basis: SmoothBasis, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    starts = range(0, max(len(x), 1), _CHUNK)
    return np.concatenate([coefficients @ basis.expand(x[at : at + _CHUNK]).T for at in starts], -1)
