"""Predicting rows with a cell unlike any seen in fit: a gap, a category or a far value.

The model cannot know what such a cell means, and from a handful of gaps it has learned little. So
the row is also predicted with the cell replaced by values spread over the column's training
distribution, and those predictions are pooled.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ..tables.profile import ColumnProfile, Profile
from ..warnings import UNSEEN, UnseenValueWarning, expecting, warn
from ..wording import count, spell

_DRAWS = 20  # for each row
_CHUNK = 1_000  # rows completed at once
_EDGES = ndtr(np.linspace(-3.2, 3.2, 42))  # of the slices in which a distribution is pooled
_CYCLES = (364.0, 7.0, 1.0)  # in days: each keeps the hour, and the first two the weekday


def warn_of_unfamiliar(profile: Profile, frame: pd.DataFrame) -> None:
    """Warn of new gaps and far values. The encoding itself warns of new categories."""
    found = []
    for column in profile.columns:
        n_gaps = int(frame[column.column].isna().sum()) if column.gap_trust < 1 else 0
        # Where fit saw a few gaps, only far more of them than that are news.
        if n_gaps > (10 + 3 * column.missing * len(frame) if column.missing else 0):
            found.append(
                f"Column {column.column!r} is empty in {count(n_gaps, 'row')}, and "
                f"{'seldom' if column.missing else 'never'} was in fit."
            )
        if column.levels is None and (far := column.is_far(values := column.read(frame))).any():
            (first,) = spell_values(column, values[far][:1])
            found.append(
                f"{say_far(column)}, in {count(int(far.sum()), 'row')} (first: {first}). "
                f"{advise_on_far(column)}"
            )
    if found:
        warn(f"{' '.join(found)} Predictions for those rows are less certain.", UnseenValueWarning)


def spell_values(column: ColumnProfile, values: np.ndarray) -> list[str]:
    return [spell(value) for value in column.write(values).tolist()]


def say_far(column: ColumnProfile) -> str:
    low, high = spell_values(column, np.array([column.low, column.high]))
    return f"Column {column.column!r} is far outside {low} to {high}, its rounded range in fit"


def advise_on_far(column: ColumnProfile) -> str:
    if column.reading == "date":
        return "If those dates are right, fit again on rows that are nearer to them."
    return "Check its units, and for codes such as -999."


def find_unfamiliar(profile: Profile, frame: pd.DataFrame, *, far: bool = True) -> np.ndarray:
    """Mark the unfamiliar cells, with shape (n_columns, n_rows); far values only with ``far``."""
    marks = np.zeros((len(profile.columns), len(frame)), bool)
    for mark, column in zip(marks, profile.columns, strict=True):
        values = column.read(frame)
        if column.levels is None:
            mark |= column.is_far(values) & far
        elif not column.is_pooled:
            mark |= values < 0
        mark |= np.isnan(values) & (column.gap_trust < 1)
    return marks


def widen_quantiles(
    profile: Profile | None,
    frame: pd.DataFrame,
    levels: np.ndarray,
    predict: Callable[[pd.DataFrame, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return ``predict(frame, levels)``, of shape (n, k), widened for the unfamiliar rows.

    Each quantile moves outwards to that of the pooled predictions. The median stays, and so an
    interval holds both what the model makes of the cell and what it would say without it.
    ``levels`` has shape (k,) or (n, k).
    """
    quantiles = predict(frame, levels)
    if (levels == 0.5).all():
        return quantiles
    every_level = np.broadcast_to(levels, quantiles.shape)
    grid, masses = (_EDGES[1:] + _EDGES[:-1]) / 2, np.tile(np.diff(_EDGES), _DRAWS)
    for rows, completed in _completions(profile, frame, far=True):
        with expecting(*UNSEEN):
            pooled = predict(completed, grid).reshape(len(rows), -1)
        order, own = pooled.argsort(), quantiles[rows]
        below, wanted = masses[order].cumsum(axis=1) / masses.sum(), every_level[rows]
        places = np.array([np.searchsorted(*pair) for pair in zip(below, wanted, strict=True)])
        wide = np.take_along_axis(np.sort(pooled), places.clip(max=len(masses) - 1), axis=1)
        outer = np.minimum(own, wide), np.maximum(own, wide)
        quantiles[rows] = np.select([wanted < 0.5, wanted > 0.5], outer, own)
    return quantiles


def widen_intervals(
    profile: Profile | None,
    frame: pd.DataFrame,
    coverage: float,
    predict: Callable[[pd.DataFrame], np.ndarray],
    *,
    far: bool,
) -> np.ndarray:
    """As `widen_quantiles`, for a model that gives only the two limits of one interval.

    Each completed row is taken as normal between its limits. Of all their limits, the innermost
    that leaves no more than the tail's share outside is chosen, so counts stay whole. Without
    ``far``, the model's own limits stand for far values, and for gaps of which it has seen any.
    """
    if profile is not None and not far:
        profile = profile.trusting_gaps({each.column: each.missing > 0 for each in profile.columns})
    limits, tail = predict(frame), (1 - coverage) / 2
    for rows, completed in _completions(profile, frame, far=far):
        with expecting(*UNSEEN):
            ends = predict(completed).reshape(len(rows), _DRAWS, 2)
        centres, spreads = ends.mean(axis=2), np.diff(ends)[..., 0] / (-2 * ndtri(tail)) + 1e-100
        for side, sign in enumerate((-1, 1)):
            outward = sign * ends[..., side]
            gaps = outward[:, :, None] - sign * centres[:, None]
            is_enough = ndtr(-gaps / spreads[:, None]).mean(axis=2) <= tail
            chosen = np.where(is_enough, outward, outward.max(axis=1, keepdims=True)).min(axis=1)
            limits[rows, side] = sign * np.maximum(sign * limits[rows, side], chosen)
    return limits


def widen_cdf(
    profile: Profile | None,
    frame: pd.DataFrame,
    y: np.ndarray,
    cdf: Callable[[pd.DataFrame, np.ndarray], np.ndarray],
) -> np.ndarray:
    """Return ``cdf(frame, y)`` for the distributions that `widen_quantiles` describes."""
    chances = cdf(frame, y)
    for rows, completed in _completions(profile, frame, far=True):
        with expecting(*UNSEEN):
            pooled = cdf(completed, y[rows].repeat(_DRAWS)).reshape(len(rows), -1).mean(axis=1)
        chances[rows] = np.median([chances[rows], pooled, np.full(len(rows), 0.5)], axis=0)
    return chances


def average_probabilities(
    profile: Profile | None, frame: pd.DataFrame, predict: Callable[[pd.DataFrame], np.ndarray]
) -> np.ndarray:
    """Return ``predict(frame)``, averaged over the possible values of new gaps and categories.

    What the model has learned from a few gaps counts by their ``gap_trust``.
    """
    chances = predict(frame)
    if profile is None:
        return chances
    for rows, completed in _completions(profile, frame, far=False):
        with expecting(*UNSEEN):
            pooled = predict(completed).reshape(len(rows), _DRAWS, *chances.shape[1:]).mean(1)
        own = frame.iloc[rows]
        trusts = [each.gap_trust * own[each.column].isna() for each in profile.columns]
        trust = np.where(find_unfamiliar(profile, own, far=False), trusts, 1.0).min(axis=0)
        chances[rows] = pooled + (trust * (chances[rows] - pooled).T).T
    return chances


def _completions(
    profile: Profile | None, frame: pd.DataFrame, *, far: bool
) -> Iterator[tuple[np.ndarray, pd.DataFrame]]:
    """Yield the positions of some unfamiliar rows, and a run of completed copies of each."""
    if profile is None:
        return
    marks = find_unfamiliar(profile, frame, far=far)
    affected = np.flatnonzero(marks.any(axis=0))
    for start in range(0, len(affected), _CHUNK):
        rows = affected[start : start + _CHUNK]
        copies = rows.repeat(_DRAWS)
        completed = frame.iloc[copies].reset_index(drop=True)
        for at in np.flatnonzero(marks[:, rows].any(axis=1)):
            column = profile.columns[at]
            draws = np.random.default_rng(at).permutation(column.spread(_DRAWS))
            draws, own = np.tile(draws, len(rows)), column.read(completed)
            if column.reading == "date":
                draws = _in_season(draws, own, column.high - column.low)
            completed[column.column] = column.write(np.where(marks[at, copies], draws, own))
        yield rows, completed


def _in_season(draws: np.ndarray, own: np.ndarray, span: float) -> np.ndarray:
    """Move dates to the nearest with the row's own season: of a far date, that much is known."""
    cycle = next((each for each in _CYCLES if span >= 1.5 * each), _CYCLES[-1])
    return np.where(np.isnan(own), draws, own - cycle * np.round((own - draws) / cycle))
