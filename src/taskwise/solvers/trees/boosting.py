"""Boost one model for each fold, and stop them all where their held-out loss is least."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..losses import Loss
from ..threads import map_threads
from . import kernel
from .binning import Bins

_CODES = {
    "huber": kernel.HUBER,
    "logistic": kernel.LOGISTIC,
    "gamma": kernel.GAMMA,
    "multinomial": kernel.LOGISTIC,
}
_BATCH = 10  # trees grown for each score between two looks at the held-out loss
_ROWS_A_TREE = 50_000


class RowLoss(Protocol):
    """Any other loss. Each batch of trees is grown on its quadratic expansion."""

    def values(self, target: np.ndarray, scores: np.ndarray) -> np.ndarray: ...

    def derivatives(self, target: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient in the score, and a curvature that is never negative."""


class TreeOptions(NamedTuple):
    """How trees are grown. Weights count in rows, so they should average about 1."""

    leaves: int = 16
    rate: float = 0.08
    max_trees: int = 1_000
    min_hessian: float = 5.0  # curvature in a leaf: its rows, or their Σ p (1 − p) under log loss
    penalty: float = 5.0  # on the square of a leaf's value
    row_share: float = 0.7
    column_share: float = 0.5
    noise: float = 1.0  # added to the gains, in units of the gain that chance alone gives
    growth: float = 0.0  # of the rate with each tree, as a share of the first
    insist: bool = False  # keep the first batch even if it does not help


@dataclass(frozen=True, eq=False)
class Trees:
    """One sum of trees for each fold, fitted without its rows. ``kernel`` has the layout."""

    splits: np.ndarray  # (n_folds, n_trees, n_leaves - 1, 4)
    subsets: np.ndarray  # (n_subsets, 32): a bit for each bin
    values: np.ndarray  # (n_folds, n_trees, n_leaves)
    n_scores: int = 1  # with one for each of many classes, tree t adds to score t % n_scores

    def __post_init__(self) -> None:
        # The compiled loop checks no index, and these arrays may come from a damaged file.
        cuts = self.splits[..., 2][self.splits[..., 3] == kernel.SUBSET]
        n_folds, n_trees, n_leaves = self.values.shape
        if (
            self.splits.shape != (n_folds, n_trees, n_leaves - 1, 4)
            or self.subsets.shape[1:] != (32,)
            or self.splits.min(initial=0) < 0
            or (cuts >= len(self.subsets)).any()
        ):
            raise ValueError("The arrays of the trees do not fit together.")

    def predict(self, binned: np.ndarray, fold: int | None = None) -> np.ndarray:
        """Return the score of the model that never saw ``fold``, or the mean of all the models."""
        if self.n_scores > 1:
            return np.array([self.of_class(k).predict(binned, fold) for k in range(self.n_scores)])
        if self.splits.size and int(self.splits[..., 1].max()) >= len(binned):
            raise ValueError("The trees split on a column that the rows do not have.")
        folds = range(len(self.values)) if fold is None else [fold]
        scores = np.zeros(binned.shape[1])
        binned, leaves = np.ascontiguousarray(binned), np.empty(kernel.BLOCK, np.uint8)
        for each in folds:
            splits = np.ascontiguousarray(self.splits[each], np.int32)
            values = np.ascontiguousarray(self.values[each])
            kernel.add_trees(binned, splits, self.subsets, values, scores, leaves)
        return scores / len(folds)

    def out_of_fold(self, binned: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Return each row's score under the model that never saw its fold."""
        scores = np.zeros(len(folds))
        for fold in range(len(self.values)):
            scores[folds == fold] = self.predict(binned.compress(folds == fold, axis=1), fold)
        return scores

    def of_class(self, at: int) -> "Trees":
        own = slice(at, None, self.n_scores)
        return Trees(self.splits[:, own], self.subsets, self.values[:, own])


def boost(
    bins: Bins,
    binned: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray,
    start: np.ndarray | float,
    loss: Loss | RowLoss,
    options: TreeOptions,
    seed: int,
) -> tuple[Trees, np.ndarray]:
    """Return the trees, and what they add to each row's score out of fold.

    Under the multinomial loss, that is up to a constant for each row.

    ``folds`` numbers each row's fold from 0. ``start`` is the score before any tree: one for all,
    one a row, or shape (n_folds, *target.shape). There may be no tree at all, if none helps.
    ``binned`` may have a first axis for the fold too, if each model has its own view of the rows.
    """
    n_folds, n_columns = int(folds.max()) + 1, binned.shape[-2]
    n_scores = target.size // len(folds)
    scores = np.array(np.broadcast_to(start, (n_folds, *target.shape)), dtype=float, order="C")
    width = min(n_columns, max(int(np.ceil(options.column_share * n_columns)), 3))
    trains = [np.flatnonzero(folds != fold).astype(np.uint32) for fold in range(n_folds)]
    generators = [np.random.default_rng([seed, fold]) for fold in range(n_folds)]
    code, clip = (_CODES[loss.kind], loss.clip) if isinstance(loss, Loss) else (kernel.QUADRATIC, 0)
    sizes, n_trees = bins.sizes, _BATCH * n_scores
    binned, target, weights = map(np.ascontiguousarray, (binned, target, weights))

    def grow(fold: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rate = options.rate * (1 + options.growth * _BATCH * len(batches))
        settings = (rate, options.min_hessian, options.penalty, float(clip), options.noise)
        splits = np.zeros((n_trees, options.leaves - 1, 4), np.int32)
        subsets = np.zeros((n_trees, options.leaves - 1, 32), np.uint8)
        values = np.zeros((n_trees, options.leaves), np.float32)
        columns = generators[fold].random((n_trees, n_columns)).argsort()[:, :width].copy()
        state = generators[fold].integers(2**63, size=1, dtype=np.uint64)
        share = np.full(n_trees, min(options.row_share, _ROWS_A_TREE / max(len(trains[fold]), 1)))
        scratch = kernel.Scratch.new(len(folds), options.leaves, width, sizes.max())

        def fill(trees: slice, y: np.ndarray, score: np.ndarray) -> None:
            curvatures = y
            if code == kernel.QUADRATIC:
                gradient, curvatures = loss.derivatives(y, score)
                y, curvatures = gradient - curvatures * score, np.ascontiguousarray(curvatures)
            kernel.grow_trees(
                binned if binned.ndim == 2 else binned[fold], sizes, bins.is_category,
                y, curvatures, weights, trains[fold], code, settings,
                share[trees], columns[trees], state, score,
                splits[trees], subsets[trees].reshape(-1, 32), values[trees], scratch,
            )  # fmt: skip

        if n_scores == 1:
            fill(slice(None), target, scores[fold])
        else:
            _each_class_in_turn(fill, target, scores[fold])
        return splits, subsets.reshape(-1, 32), values

    before = best = out_of_fold(scores, folds)
    history, kept = [weights @ loss.values(target, best)], 0
    batches: list[list[tuple[np.ndarray, np.ndarray, np.ndarray]]] = []
    while n_columns and _BATCH * len(batches) < options.max_trees:
        batches.append(map_threads(grow, range(n_folds)))
        held_out = out_of_fold(scores, folds)
        history.append(weights @ loss.values(target, held_out))
        # The more trees there are, the more a batch has to gain to be worth its time and room.
        is_better = history[-1] < history[kept] * (1 - 2e-4 * max(1, (kept / 15) ** 2))
        if is_better or (options.insist and not kept):
            best, kept = held_out, len(batches)
        elif len(batches) - kept >= 2 + kept // 8:
            break
    return _join(batches[:kept], n_folds, options.leaves, n_scores), best - before


def out_of_fold(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Pick from (n_folds, ..., n_rows) each row's score under the model that has not seen it."""
    return np.ascontiguousarray(scores[folds, ..., np.arange(len(folds))].T)


def _each_class_in_turn(
    fill: Callable[[slice, np.ndarray, np.ndarray], None], target: np.ndarray, scores: np.ndarray
) -> None:
    """With the other scores fixed, a class's loss is the logistic loss of its log odds."""
    for first in range(0, _BATCH * len(target), len(target)):
        scores -= scores.max(axis=0)
        odds = np.exp(scores)
        total = odds.sum(axis=0)
        for k in range(len(target)):
            others = np.maximum(total - odds[k], 1e-12)
            log_odds = scores[k] - (offset := np.log(others))
            fill(slice(first + k, first + k + 1), target[k], log_odds)
            scores[k] = log_odds + offset
            total = others + np.exp(scores[k])


def _join(
    batches: list[list[tuple[np.ndarray, np.ndarray, np.ndarray]]],
    n_folds: int,
    n_leaves: int,
    n_scores: int,
) -> Trees:
    """Put the batches of trees end to end, with one table of the subsets that they use."""
    size = _BATCH * n_scores
    splits = np.zeros((n_folds, size * len(batches), n_leaves - 1, 4), np.int32)
    values = np.zeros((n_folds, size * len(batches), n_leaves), np.float32)
    tables, n_subsets = [np.zeros((0, 32), np.uint8)], 0
    for number, batch in enumerate(batches):
        trees = slice(size * number, size * (number + 1))
        for fold, (grown, subsets, leaf_values) in enumerate(batch):
            used = grown[..., 3] == kernel.SUBSET
            tables.append(subsets[used.ravel()])
            grown[used, 2] = n_subsets + np.arange(len(tables[-1]))
            n_subsets += len(tables[-1])
            splits[fold, trees], values[fold, trees] = grown, leaf_values
    # Most subsets come again, and most numbers fit in a byte, which keeps a model file small.
    subsets, place = np.unique(np.concatenate(tables), axis=0, return_inverse=True)
    used = splits[..., 3] == kernel.SUBSET
    splits[used, 2] = place.ravel()[splits[used, 2]]
    return Trees(
        splits.astype(np.min_scalar_type(splits.max(initial=0))), subsets, values, n_scores
    )
