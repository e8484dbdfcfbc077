"""A score test of whether neighbours in time are more alike than other rows of their group.

A run of one level's rows has the covariance V = Z G Zᵀ + W⁻¹. The test is of one more term in V,
which joins neighbours, with the scores of the noise and of G partialled out. That allows for all
that fitting the level's effects does to its residuals.
"""

from collections.abc import Hashable
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..tables.data import Data, RowSource
from ..tables.levels import find_levels, match_levels
from ..tables.names import names_time
from ..tables.readings import read_numbers, reading_of
from ..tables.tasks import TaskIndex, rank_within_tasks
from .model import GroupedModel
from .residuals import FEWEST_ROWS, MOST_ROWS
from .terms import Part

_RUN = 20  # rows; a longer series is cut into runs, which are taken as independent
_FEWEST_LEVELS = 20  # that are sampled, however long they are
_MOST_TIMES = 3  # columns that are tried
_FREE_EFFECTS = 3  # the first so many of a level have their covariance partialled out
_MOST_TIES = 0.1  # the share of neighbours that may have the same time


class Autocorrelation(NamedTuple):
    time: Hashable
    grouping: Hashable
    has_curves: bool  # whether the model gives each level a curve in that time
    strength: float  # one scoring step from zero, in units of the noise
    score: float  # standard normal if there is none


def find_autocorrelation(model: GroupedModel, source: RowSource) -> Autocorrelation | None:
    """Along the first column that looks like time within the finest grouping, if there is one.

    The ``source`` has the training rows, with the target that the solver fitted.
    """
    groupings = model.schema.task_groupings
    reserved = {model.size_column, *(label for each in groupings for label in each.columns)}
    if model.schema.response is not None:
        reserved |= {source.target, *model.schema.response.columns_in(source.frame)}
    times = [c for c in source.frame if c not in reserved and _looks_like_time(source.frame[c])]
    is_long = [each.max() >= 3 for each in model.level_counts[: len(groupings)]]
    if not times or not any(is_long):
        return None
    g = max(np.flatnonzero(is_long).tolist(), key=lambda g: len(groupings[g]))
    for time in times[:_MOST_TIMES]:
        data = _series(source, groupings[g], model.level_counts[g], time)
        if len(data) >= FEWEST_ROWS and (found := _test(model, data, g, time)):
            parts = model.structure.designs[g].task_parts
            has_curves = any(_is_curve_of(model, part, time) for part in parts)
            return Autocorrelation(time, groupings[g].labels.name, has_curves, *found)
    return None


def _is_curve_of(model: GroupedModel, part: Part, time: Hashable) -> bool:
    terms = model.schema.encoding.terms
    return part.basis is not None and any(terms[at].column == time for at in part.terms)


def _looks_like_time(column: pd.Series) -> bool:
    if names_time(column.name):
        return True
    return column.dtype.kind not in "biuf" and reading_of(column) == "date"


def _times(column: pd.Series) -> np.ndarray:
    """Labels, such as "visit 1", count in their order."""
    if (reading := reading_of(column)) != "category":
        return read_numbers(column, reading)
    codes = match_levels(find_levels(column), column)[0]
    return np.where(codes < 0, np.nan, codes)


def _series(source: RowSource, index: TaskIndex, counts: np.ndarray, time: Hashable) -> Data:
    """The earliest rows of some evenly spaced levels, by level and then by time."""
    long = np.flatnonzero(counts >= 3)
    n_levels = min(max(int(MOST_ROWS / counts[long].mean()), _FEWEST_LEVELS), len(long))
    is_chosen = np.zeros(len(counts), dtype=bool)
    is_chosen[long[np.arange(n_levels) * len(long) // n_levels]] = True
    earliest = partial(_earliest, index, is_chosen, time, max(2 * MOST_ROWS // n_levels, _RUN))
    parts = source.collect(earliest)
    if len(parts) == 1:
        return parts[0]
    frames, y, weights = zip(*(part.arguments for part in parts), strict=True)
    return earliest(Data(pd.concat(frames), np.concatenate(y), np.concatenate(weights)))


def _earliest(
    index: TaskIndex, is_chosen: np.ndarray, time: Hashable, most: int, data: Data
) -> Data:
    codes = index.read(data.frame, warn=False)
    at = np.flatnonzero(is_chosen[codes] & data.frame[time].notna().to_numpy())
    times = _times(data.frame[time].iloc[at])
    is_early = rank_within_tasks(codes[at], times) < most
    return data.take(at[is_early][np.lexsort((times[is_early], codes[at][is_early]))])


def _test(model: GroupedModel, data: Data, g: int, time: Hashable) -> tuple[float, float] | None:
    """The strength and its score; nothing if the rows are no series, or cannot tell."""
    rows, times = model.reader.rows(data), _times(data.frame[time])
    codes = rows.levels[:, g]
    is_next = codes[1:] == codes[:-1]
    if not is_next.any() or np.mean(np.diff(times)[is_next] == 0) > _MOST_TIES:
        return None
    # A level's curve in time is serial correlation under another name, so it is not taken out.
    design, eta = model.structure.designs[g], model.predictor(rows.x, rows.levels, variances=0)
    is_kept = [not _is_curve_of(model, part, time) for part in design.task_parts]
    features = design.task_features(rows.x) * np.array(is_kept)[design.task_blocks]
    effects = np.vecdot(features, model.effects.groupings[g].random_mean[codes])
    center, family = eta.mode - eta.random[:, g] + effects, model.family.given(rows.x)
    precision = np.maximum(family.expected_precision(rows.size, center), 1e-9)
    residuals = family.derivatives(rows.y, rows.size, center).score / precision
    errors = effects + residuals
    if family.is_location:
        precision = precision / model.noise.of(rows.levels, rows.x)
    if not (family.is_location and all(is_kept)):
        # A process would add the same variance to every η, so precise rows must weigh less.
        excess = (precision @ residuals**2 - is_next.sum()) / precision.sum()
        precision = precision / (1 + max(excess, 0.0) * precision)

    place = rank_within_tasks(codes, np.arange(len(codes))) % _RUN
    run = np.cumsum(place == 0) - 1

    def padded(values: np.ndarray) -> np.ndarray:
        result = np.zeros((run[-1] + 1, place.max() + 1, *values.shape[1:]))
        result[run, place] = values
        return result

    # Everything is in units of each row's noise, so V = I + Z G Zᵀ.
    root = np.sqrt(precision)
    z, is_real = padded(features * root[:, None]), padded(np.ones(len(root)))
    unit, scale = np.eye(z.shape[1]), padded(root / root.mean())
    inverse = np.linalg.inv(unit + z @ model.variances.random[g] @ z.mT)
    free = combinations_with_replacement(z.mT.swapaxes(0, 1)[:_FREE_EFFECTS], 2)
    pairs = [(scale[:, :, None] * scale[:, None]) * np.eye(len(unit), k=1)]
    pairs += [each[:, :, None] * unit for each in (is_real, scale**2)]
    pairs += [a[:, :, None] * b[:, None] for a, b in free]
    terms = np.array([each + each.mT for each in pairs])
    return _efficient_score(terms, inverse, padded(errors * root))


def _efficient_score(
    terms: np.ndarray, inverse: np.ndarray, errors: np.ndarray
) -> tuple[float, float] | None:
    """For the first of the ``terms`` of V, of shape (k, runs, n, n), beside the others."""
    pulls, products = inverse @ errors[:, :, None], inverse @ terms
    scores = ((pulls.mT @ terms @ pulls)[..., 0, 0] - np.einsum("krii->kr", products)) / 2
    flat = products.reshape(len(terms), -1)
    information = flat @ products.mT.reshape(flat.shape).T / 2
    sizes = np.sqrt(information.diagonal()[1:]) + 1e-100
    scaled = information[1:, 1:] / np.outer(sizes, sizes)
    weights = np.r_[1.0, -np.linalg.lstsq(scaled, information[1:, 0] / sizes, 1e-8)[0] / sizes]
    left, efficient = weights @ information @ weights, weights @ scores
    if not left > 1e-3 * information[0, 0]:
        return None
    # The runs' own scatter allows for heavy tails and unequal noise.
    own, strength = np.tensordot(weights, products, 1), efficient.sum() / left
    scatter = efficient - strength * np.sum(own * own.mT, axis=(1, 2)) / 2
    return strength, efficient.sum() / np.sqrt(max(left, scatter @ scatter))
