"""Boosted trees beside a grouped model's other terms, as a value that predicts.

Their part of η is the sum of up to three: a round of trees, the change in the groupings' effects
when those are fitted beside that round, and a second round. Trees see the columns, the shared
prediction, and each level's count of rows and mean residual. Beside a process in time they also see
the ``local`` mean and variance of the random part. A round has one model for each fold, and a new
row gets their mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..solvers.mixed.posterior import random_parts
from ..solvers.trees import Bins, Trees
from .tree_columns import Columns


class TreeInputs(NamedTuple):
    """What all rounds of trees see of a row."""

    terms: np.ndarray  # positions in the encoding
    columns: Columns  # of those terms
    sees_shared: bool
    counts: tuple[np.ndarray, ...]  # of each level, and last 0; none if the trees see no level
    bins: Bins  # of the shared prediction, any local moments, and the counts

    def values(self, fitted: np.ndarray, levels: np.ndarray, own: np.ndarray | float) -> np.ndarray:
        """``fitted`` has a column for the shared prediction, and then any for the local moments.

        A training row's ``own`` weight is not counted, as a new row's is not.
        """
        counts = [each[codes] - own for each, codes in zip(self.counts, levels.T, strict=False)]
        return np.column_stack([fitted[:, 0] * self.sees_shared, fitted[:, 1:], *counts]).round(6)

    def binned(
        self, x: np.ndarray, fitted: np.ndarray, levels: np.ndarray, own: np.ndarray | float = 0.0
    ) -> np.ndarray:
        further = self.bins.transform(self.values(fitted, levels, own))
        return np.vstack([self.columns.binned(x[:, self.terms]), further])


class Round(NamedTuple):
    trees: Trees
    # For each grouping, (n_folds + 1, m + 1): each level's mean residual, shrunk to zero, without
    # each fold's rows, and last with all rows.
    means: tuple[np.ndarray, ...]
    bins: Bins  # of those

    def beside(
        self, binned: np.ndarray, levels: np.ndarray, folds: np.ndarray | int = -1
    ) -> np.ndarray:
        """All the columns that these trees see."""
        means = [table[folds, codes] for table, codes in zip(self.means, levels.T, strict=False)]
        return np.vstack([binned, self.bins.transform(np.reshape(means, (-1, len(levels))).T)])

    def by_fold(self, binned: np.ndarray, levels: np.ndarray) -> np.ndarray:
        binned, folds = self.beside(binned, levels), range(len(self.trees.values))
        return np.column_stack([self.trees.predict(binned, fold) for fold in folds])

    def out_of_fold(self, binned: np.ndarray, levels: np.ndarray, hashes: np.ndarray) -> np.ndarray:
        folds = hashes % len(self.trees.values)
        return self.trees.out_of_fold(self.beside(binned, levels, folds), folds)


@dataclass(frozen=True, eq=False)
class TreeTerm:
    inputs: TreeInputs
    keys: tuple[np.ndarray, ...]  # of each level, for ``hash_rows``
    rounds: tuple[Round, ...]
    shifts: tuple[np.ndarray, ...]  # of each grouping's effects, (m + 1, q); none if they stay
    gain: float  # the share of the held-out deviance that the trees remove
    scatter: float  # the factor by which they lower the family's dispersion

    @property
    def note(self) -> str:
        """For the summary."""
        change = "lower" if self.gain > 0 else "raise"
        return (
            f"Boosted trees {change} the held-out deviance by {abs(self.gain):.1%}. They are in "
            "the predictions, and not in the tables above."
        )

    def predict(
        self, x: np.ndarray, fitted: np.ndarray, random: Sequence[np.ndarray], levels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The part of η, and its jackknife variance. ``random`` has the effects' features."""
        binned = self.inputs.binned(x, fitted, levels)
        scores = np.sum([each.by_fold(binned, levels) for each in self.rounds], axis=0)
        variance = scores.var(axis=1) * (scores.shape[1] - 1)
        return scores.mean(axis=1) + self._shift(random, levels), variance

    def left_out(
        self,
        x: np.ndarray,
        fitted: np.ndarray,
        random: Sequence[np.ndarray],
        levels: np.ndarray,
        own: np.ndarray,
        freedom: np.ndarray,
    ) -> np.ndarray:
        """The part of η of training rows, each from the models and effects that have not seen it.

        ``freedom`` is one less the leverage of the row's ``own`` weight on the effects.
        """
        binned, hashes = self.inputs.binned(x, fitted, levels, own), hash_rows(x, levels, self.keys)
        first, *rest = (each.out_of_fold(binned, levels, hashes) for each in self.rounds)
        return sum(rest, (first + self._shift(random, levels)) / freedom if self.shifts else first)

    def _shift(self, random: Sequence[np.ndarray], levels: np.ndarray) -> np.ndarray | float:
        return random_parts(self.shifts, random, levels).sum(axis=1) if self.shifts else 0.0


def fitted_inputs(
    shared: np.ndarray, eta: np.ndarray, variance: np.ndarray, *, is_serial: bool
) -> np.ndarray:
    """What trees see of a fit, from a row's moments of η given θ."""
    return np.column_stack([shared, eta - shared, variance] if is_serial else [shared])


def hash_values(values: np.ndarray) -> np.ndarray:
    """A number for each row that rounding errors do not change."""
    factors = _scramble(np.arange(1, values.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return _scramble(np.rint(values * (1e4 * np.pi)).astype(np.int64).view(np.uint64) @ factors)


def hash_rows(x: np.ndarray, levels: np.ndarray, keys: Sequence[np.ndarray]) -> np.ndarray:
    """A random number below 2⁵⁰ that depends on a row's terms and levels, and not on its place.

    Folds follow it, so copies of a row share one, in memory or on any worker.
    """
    result = hash_values(x)
    for each, codes in zip(keys, levels.T, strict=True):
        result = _scramble(result + each[codes])
    return (result >> np.uint64(14)).astype(np.int64)


def _scramble(values: np.ndarray) -> np.ndarray:
    """The mixing function of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))
