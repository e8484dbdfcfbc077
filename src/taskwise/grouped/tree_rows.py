"""Training rows as trees learn from them: each from its η given the other rows."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..solvers.families import Family
from ..solvers.families.predictive import Predictive
from ..solvers.mixed.expansion import Expansion
from ..solvers.mixed.fit import Fit, evaluate, starts_near
from ..solvers.mixed.optimizer import optimize_from
from ..solvers.mixed.row_posterior import RowPosterior, Solution, row_posteriors
from ..solvers.mixed.table import Table
from ..solvers.shards import Shards
from .trees import TreeInputs, fitted_inputs, hash_rows

# Trees learn from about this many rows at most.
SAMPLE_ROWS = 200_000
_HASHES, _STEP = 2**50, 1e-3


class Outcomes(NamedTuple):
    """Rows whose η is ``start + slope × score``, as a loss in that score.

    A prediction is averaged over what is unknown of the effects. ``start`` gives that mean, and
    ``slope`` is below 1 where the averaging flattens the link.
    """

    family: Family
    size: np.ndarray
    start: np.ndarray
    slope: np.ndarray

    def eta(self, scores: np.ndarray | float) -> np.ndarray:
        return self.start + self.slope * scores

    def values(self, target: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
        return self.family.deviance(
            target, self.size, self.family.mean(self.size, self.eta(scores))
        )

    def derivatives(
        self, target: np.ndarray, scores: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        score, precision = score_and_precision(self.family, target, self.size, self.eta(scores))
        return -self.slope * score, self.slope**2 * precision


def score_and_precision(
    family: Family, y: np.ndarray, size: np.ndarray, eta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    terms = family.derivatives(y, size, eta)
    if family.is_log_concave:
        return terms.score, terms.precision
    return terms.score, family.working_precision(y, size, eta)


class Held(NamedTuple):
    """Rows, with what the fit says of each when it is left out."""

    x: np.ndarray
    levels: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    size: np.ndarray
    own: np.ndarray  # the weight that was left out
    hash: np.ndarray
    start: np.ndarray  # as in ``Outcomes``
    slope: np.ndarray
    fitted: np.ndarray  # (n, n_folds, k): the ``fitted_inputs``, as each fold's model has them
    offsets: np.ndarray  # (n, n_folds): the score from which each fold's model starts

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(*(field[chosen] for field in self))

    @property
    def shared(self) -> np.ndarray:
        """Shape (n, n_folds): that part of η."""
        return self.fitted[:, :, 0]

    @property
    def folds(self) -> np.ndarray:
        return self.hash % self.shared.shape[1]

    @property
    def own_fitted(self) -> np.ndarray:
        return self.fitted[np.arange(len(self.y)), self.folds]

    def outcomes(self, family: Family) -> Outcomes:
        return Outcomes(family.given(self.x), self.size, self.start, self.slope)

    def binned(self, inputs: TreeInputs) -> np.ndarray:
        return inputs.binned(self.x, self.own_fitted, self.levels, self.own)


def hold_out(
    fit: Fit, keys: Sequence[np.ndarray], n_folds: int, whole: bool
) -> Shards[Held] | None:
    """``None`` if a fold has no row. With ``whole``, a row is one observation at any weight."""
    held = row_posteriors(fit).map(partial(_held, keys, n_folds, whole))
    limit = _limit(fit.problem.n_rows)
    sizes = held.sum(lambda own: np.bincount(own.folds[own.hash < limit], minlength=n_folds))
    return held if sizes.all() else None


def refit_by_fold(fit: Fit, held: Shards[Held], n_folds: int, whole: bool) -> Shards[Held]:
    """Have each fold's model learn from the residuals of a fit without that fold.

    A row's residual falls as its neighbours' targets rise. Trees that learned from it would do
    worse on those neighbours than on new rows.
    """
    for fold in range(n_folds):
        held = _refit_without(fold, fit, held, whole)
    return held


def _refit_without(fold: int, fit: Fit, held: Shards[Held], whole: bool) -> Shards[Held]:
    without = _reweighted(fit, held.map(partial(_weight_without, fold)))
    work = partial(_with_fold, Solution.of(without).given_theta(), fold, whole)
    return without.problem.tables.map(work, without.expansions, held)


def _reweighted(fit: Fit, weights: Shards[np.ndarray]) -> Fit:
    problem = fit.problem.reweighted(weights)
    if problem.is_gaussian:
        return evaluate(problem, fit.variances)
    starts = starts_near(fit, fit.variances, fit.mean)
    start = evaluate(problem, fit.variances, fit.mean, starts, tol=0.1)
    return optimize_from(start, 1.0, 4, True, lambda: None).fit


def _weight_without(fold: int, rows: Held) -> np.ndarray:
    return rows.weight * (rows.folds != fold)


def _left_out(posterior: RowPosterior, whole: bool) -> tuple[np.ndarray, ...]:
    """The ``start`` and ``slope`` of ``Outcomes``, and the ``fitted_inputs``."""
    family, size, left = posterior.family, posterior.rows.size, posterior.left_out(whole=whole)
    fitted = fitted_inputs(posterior.shared_part, *left[:2], is_serial=bool(posterior.smoother))
    if family.is_location:
        return left.mean, np.ones(len(size)), fitted
    with np.errstate(divide="ignore", invalid="ignore"):  # a chance may round to 0 or 1
        start, moved = (
            family.predictor(size, Predictive(family, eta, left.effect_variance, size).mean())
            for eta in (left.mean, left.mean + _STEP)
        )
        slope = (moved - start) / _STEP
    is_known = np.isfinite(slope) & (slope > 0)
    return np.where(is_known, start, left.mean), np.where(is_known, slope, 1.0), fitted


def _held(keys: Sequence[np.ndarray], n_folds: int, whole: bool, posterior: RowPosterior) -> Held:
    table, (x, levels, y, weight, size) = posterior.table, posterior.rows
    start, slope, fitted = _left_out(posterior, whole)
    own = weight if whole else np.minimum(weight, 1.0)
    hashes = table.per_row(hash_rows(table.x, table.per_cell(levels), keys))
    shape = len(y), n_folds
    fitted = np.broadcast_to(fitted[:, None], (*shape, fitted.shape[1]))
    offsets = np.broadcast_to(0.0, shape)
    return Held(x, levels, y, weight, size, own, hashes, start, slope, fitted, offsets)


def _with_fold(
    solution: Solution, fold: int, whole: bool, table: Table, expansion: Expansion, rows: Held
) -> Held:
    start, _, own = _left_out(RowPosterior(solution, table, expansion), whole)
    fitted, offsets, is_trained = rows.fitted.copy(), rows.offsets.copy(), rows.folds != fold
    # The fold's own rows are judged as new ones are, with all their neighbours known.
    fitted[:, fold, 0], fitted[is_trained, fold, 1:] = own[:, 0], own[is_trained, 1:]
    offsets[:, fold] = (start - rows.start) / rows.slope * is_trained
    return rows._replace(fitted=fitted, offsets=offsets)


class Sample(NamedTuple):
    """The distinct rows that trees learn from, in an order that depends on their values alone."""

    rows: Held
    positions: np.ndarray  # among the rows that were drawn
    limit: int  # a row is drawn if its hash is below this

    @property
    def is_whole(self) -> bool:
        return self.limit == _HASHES

    @classmethod
    def draw(cls, held: Shards[Held], n_rows: int) -> Self:
        limit = _limit(n_rows)
        pieces = held.collect(lambda own: own if limit == _HASHES else own.take(own.hash < limit))
        rows = pieces[0]
        if len(pieces) > 1:
            rows = Held(*map(np.concatenate, zip(*pieces, strict=True)))
        order = np.lexsort((*rows.levels.T, rows.start.round(6), rows.y, rows.size, rows.hash))
        keys = np.column_stack([rows.hash, rows.size, rows.y, rows.levels])[order]
        starts = np.flatnonzero(np.r_[True, np.diff(keys, axis=0).any(axis=1)])
        weight = np.add.reduceat(rows.weight[order], starts)
        return cls(rows.take(order[starts])._replace(weight=weight), order[starts], limit)

    def of(self, held: Shards[Held], values: Shards[np.ndarray]) -> np.ndarray:
        """Pick the sample's from the ``values`` of all rows."""
        return np.concatenate(held.collect(partial(_drawn, self.limit), values))[self.positions]


def _limit(n_rows: int) -> int:
    return int(_HASHES * min(SAMPLE_ROWS / n_rows, 1.0))


def _drawn(limit: int, rows: Held, values: np.ndarray) -> np.ndarray:
    return values[rows.hash < limit]
