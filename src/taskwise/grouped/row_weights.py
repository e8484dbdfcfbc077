"""From the user's row weights to the solver's frequencies and precisions."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..solvers.gaussian.rows import Observations
from ..solvers.shards import Shards
from ..tables.bases import distinct_rows
from ..tables.copies import FEWEST_DISTINCT, ties_exceed_chance


class Weighting(NamedTuple):
    """How a fit read its weights."""

    kind: str = "frequency"
    # If a row and its exact copies counted as one observation: their mean weight together.
    copies: float | None = None

    def apply(self, observations: Shards[Observations]) -> Shards[Observations]:
        """``observations`` hold the weights as frequencies, scaled to a mean of 1 if precisions."""
        if self.kind == "precision":
            observations = observations.map(_as_precisions, keep=False)
        if self.copies is not None:
            observations = observations.map(partial(_as_one, self.copies), keep=False)
        return observations

    def left_out(
        self, x: np.ndarray, codes: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """For each training row, the precision that a fit loses with one observation of it."""
        if self.kind == "precision":
            weights = weights / weights.mean()
        if self.copies is not None:
            same = distinct_rows(np.column_stack([x, y]), codes)[1]
            return np.bincount(same, weights)[same] / self.copies
        return weights if self.kind == "precision" else np.minimum(weights, 1.0)


FREQUENCIES = Weighting()


def learn_weighting(
    observations: Shards[Observations], kind: str
) -> tuple[Weighting, Shards[Observations]]:
    """Given observations with weights of this ``kind``, count copies as one if there are any.

    Ten copies of each row say that there is no noise, and the evidence would then have every
    curve pass through every row. So a model that tunes its curves counts them as one observation,
    as it does weights that are no counts at all. Rows that are equal by chance, as those of a
    table of counts are, stay separate observations.
    """
    mean_weight = copies_weight(observations.sum(tie_sums))
    if mean_weight is None:
        return Weighting(kind), observations
    return Weighting(kind, mean_weight), observations.map(partial(_as_one, mean_weight))


def copies_weight(sums: np.ndarray, *, is_discrete: bool = False) -> float | None:
    """From ``tie_sums``, the mean weight of a distinct observation; None if ties are by chance."""
    weight, distinct, single, fractional, tied, in_cell, same_target, pairs = sums
    if is_discrete and distinct < FEWEST_DISTINCT:  # a small table of counts may be all ties
        return None
    agreement, chance = tied / max(in_cell, 1e-300), same_target / max(pairs, 1e-300)
    is_rife = agreement > 0.5 or single == 0
    if fractional or (tied and is_rife and ties_exceed_chance(agreement, chance)):
        return float(weight / distinct)
    return None


def copies_notes(mean_weight: float | None, n_distinct: float) -> list[str]:
    """What a summary should say of copies, if there are more than a few."""
    if mean_weight is None or abs(mean_weight - 1) < 0.05:
        return []
    return [
        "A row and its exact copies count as one observation of greater weight, so the "
        f"variances, tests and intervals rest on {n_distinct:,.0f} distinct rows."
    ]


def log_precision(observations: Shards[Observations]) -> float:
    """The term of the log likelihood that the solver leaves out."""
    return float(observations.sum(_log_sum))


def _as_precisions(data: Observations) -> Observations:
    ones = np.ones(len(data.y))
    return Observations.merge(data.rows.x, data.rows.task, data.row, data.y, ones, data.frequency)


def _as_one(mean_weight: float, data: Observations) -> Observations:
    same = distinct_rows(data.y[:, None], data.row)[1]
    weight = data.frequency * data.precision
    total = np.bincount(same, weight)[same]
    x, task = data.rows.x, data.rows.task
    return Observations.merge(x, task, data.row, data.y, weight / total, total / mean_weight)


def tie_sums(data: Observations) -> np.ndarray:
    """Counts of distinct observations, and of pairs that share a cell, a target or both."""

    def pairs(sizes: np.ndarray) -> float:
        return float(sizes @ (sizes - 1))

    alone = len(data.y) == len(data.rows.y)
    same = data.row if alone else distinct_rows(data.y[:, None], data.row)[1]
    counts = np.bincount(same, data.frequency)
    tied, in_cell = pairs(counts), pairs(data.rows.frequency)
    # Chance is judged from pairs of different cells, which cannot be copies.
    targets = np.bincount(np.unique(data.y, return_inverse=True)[1], data.frequency)
    return np.array(
        [
            data.rows.precision.sum(),
            len(counts),
            np.sum(counts < 1.5),
            np.sum(~np.isclose(counts, counts.round(), rtol=1e-9, atol=0)),
            tied if counts.max() > 1.5 else 0.0,
            in_cell,
            pairs(targets) - tied,
            pairs(counts.sum(keepdims=True)) - in_cell,
        ]
    )


def _log_sum(data: Observations) -> np.ndarray:
    return np.sum(data.frequency * np.log(data.precision)) / 2
