"""Folds of merged rows, for models that are fitted and judged out of fold."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.utils import check_random_state

from ...tables.bases import distinct_rows
from ...tables.clustering import design_effect
from ...tables.copies import count_ties
from ...tables.options import check_count, is_auto
from ...tables.splits import auto_folds, find_time, make_splits
from .fitting import Encoded, members

_MOST_COPIES = 10


class Folds(NamedTuple):
    """Rows assigned to folds. A row comes more than once only if its copies were parted."""

    rows: np.ndarray  # positions among the rows given
    weights: np.ndarray  # in independent rows, whatever the scale of the weights given
    folds: np.ndarray
    design_effect: float = 1.0  # how many rows of the ``groups`` are worth one independent row


def seed_of(random_state: Any) -> int:
    """Return a seed for numpy's generators, from any ``random_state`` that scikit-learn takes."""
    return int(check_random_state(random_state).randint(2**31 - 1))


def count_folds(n_rows: int) -> int:
    """Few rows need more folds, so that each model sees nearly all of them, and can afford them."""
    return 8 if n_rows < 1_000 else 5 if n_rows < 20_000 else 3


def assign_folds(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int, n_folds: int | None = None
) -> Folds:
    """Assign distinct rows to folds that each span the range of ``y``.

    The copies of a row stay together, or a model would be judged on rows that it has seen. The
    exception is a table so coarse that rows coincide by chance, which shows in equal features
    with different targets. Holding out all of a cell's rows of one class would then leave only
    the other class to learn it from.
    """
    rows, mean = np.arange(len(y)), weights.mean()
    # With few distinct rows even the rarest has many copies, and they are independent too.
    is_small = len(y) <= 50 and weights.min() >= 1
    copies = np.round(weights if is_small else weights / weights.min())
    if copies.max() > 1 and not count_ties(distinct_rows(x)[1], y, copies).are_copies:
        mean = weights.sum() / copies.sum() if weights.min() > 1 else weights.min()
        copies = np.minimum(copies, _MOST_COPIES).astype(np.intp)
        rows, weights = np.repeat(rows, copies), np.repeat(weights / copies, copies)
    n_folds = min(n_folds or count_folds(len(rows)), len(rows))
    generator = np.random.default_rng(seed)
    order = np.lexsort((generator.permutation(len(y))[rows], y[rows]))
    rounds = generator.random((-(-len(rows) // n_folds), n_folds)).argsort()
    folds = np.empty(len(rows), dtype=np.intp)
    folds[order] = rounds.ravel()[: len(rows)]
    return Folds(rows, weights / mean, folds)


def folds_as_given(
    cv: Any, encoded: Encoded, strata: np.ndarray, seed: int, usual: int
) -> np.ndarray:
    """Return the fold of each row as it was given, before merging."""
    if is_auto(cv):
        order = np.argsort(encoded.place, kind="stable")  # so that the rows' order cannot matter
        return auto_folds(usual, encoded.data, strata, seed, order)
    folds = np.full(len(encoded.data), -1)
    for number, (_, test) in enumerate(make_splits(cv, encoded.data, strata, seed)):
        folds[test] = number
    return folds


def folds_for(
    cv: Any, encoded: Encoded, strata: np.ndarray, seed: int, usual: int | None = None
) -> Folds:
    """Assign a model's training rows to folds as its ``cv`` option asks.

    "auto" makes ``usual`` folds, or a number that suits the rows. Groups stay whole. A splitter's
    test sets become the folds, and rows that it never tests make one more.
    """
    (x, y, weights, *_), data = encoded.rows, encoded.data
    if encoded.apart is not None:  # rows of different tasks or pooled categories are no copies
        x = np.column_stack([x, encoded.apart])
    if isinstance(cv, Integral) and data.groups is None:
        check_count("cv", cv, least=2)
        return assign_folds(x, y, weights, seed, int(cv))
    if is_auto(cv) and data.groups is None and find_time(data.frame) is None:
        return assign_folds(x, y, weights, seed, usual)
    folds = folds_as_given(cv, encoded, strata, seed, usual or count_folds(len(y)))
    if len(y) < len(data) and count_ties(distinct_rows(x)[1][encoded.place], data.y).are_copies:
        folds = folds[members(encoded)][encoded.place]
    folds = np.unique(folds, return_inverse=True)[1]
    if not folds.any():
        raise ValueError(f"cv={cv!r} does not divide the rows into at least 2 folds.")
    effect = 1.0 if data.groups is None else design_effect(rankdata(data.y), data.groups)
    # Rows that are equal by chance were merged, but may belong to different folds.
    pairs, place = np.unique(encoded.place * (folds.max() + 1) + folds, return_inverse=True)
    rows, folds = np.divmod(pairs, folds.max() + 1)
    weights = np.bincount(place, data.weights)
    unit = weights.mean() if len(rows) == len(y) else data.weights.mean()
    return Folds(rows, weights / unit, folds, effect)
