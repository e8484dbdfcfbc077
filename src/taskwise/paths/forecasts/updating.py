"""New, late and corrected rows, taken into the history and scored as they would have been."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...inspection.scores import RowScores
from ...tables.data import Data
from ...tables.schema import Schema
from ...wording import count, number
from .backtest import MEASURE, replay
from .history import History, Panel, read_column, read_targets, stray_time, write_column
from .model import ForecastModel

_GROWTH = 1.5  # of the values, after which an update learns again
_LEAST_STRAY_GAP = 30  # steps


class Update(NamedTuple):
    model: ForecastModel
    n_new: int
    n_corrected: int
    n_skipped: int  # rows that the model already had
    has_refitted: bool
    problems: list[str]  # that the corrections show


def update_model(model: ForecastModel, rows: Data, *, refit: bool, allow_gap: bool) -> Update:
    """The history becomes that of a fit to all rows. A row with no target is left out."""
    y = read_targets(rows)
    rows, before = replace(rows, y=y).take(~np.isnan(y)), model.history.gathered()
    if not allow_gap:
        _refuse_gap(before, rows, model.options.horizon)
    history, had, is_same = extend(before, rows)
    is_old = np.isfinite(had)
    problems = _restatement(
        had[is_old & ~is_same], rows.y[is_old & ~is_same], model.learner.n_values
    )
    schema = with_history(model.schema, history)
    refit = refit or history.count_values(history.end).sum() >= _GROWTH * model.learner.n_values
    if refit:
        model = ForecastModel.fit(schema, model.target, model.options, history)
    n_new, n_changed, n_same = (int(each.sum()) for each in (~is_old, is_old & ~is_same, is_same))
    return Update(
        replace(model, schema=schema, history=history),
        n_new,
        n_changed,
        n_same,
        bool(refit),
        problems,
    )


def with_history(schema: Schema, history: History) -> Schema:
    """The schema with the series and the categories that the history has."""
    encoding = replace(schema.encoding, sources=history.sources)
    return replace(schema, encoding=encoding, groupings=(history.tasks,) if history.tasks else ())


def extend(history: History, rows: Data) -> tuple[History, np.ndarray, np.ndarray]:
    """Also return the value that each row replaces, or NaN, and mark those that change nothing."""
    series, positions = history.locate(rows.frame)
    frame = rows.frame.copy()
    frame[history.roles.time] = history.grid.moments(positions)
    cells = [read_column(source, frame[source.column]) for source in history.sources]
    for source, values in zip(history.sources, cells, strict=True):
        if source.levels is None:  # in the types of the history's own rows
            frame[source.column] = write_column(source, values)

    panel, inside = (
        Panel.join(history.blocks),
        (series >= 0) & (positions >= 0) & (positions <= history.end),
    )
    had = np.full((1 + len(cells), len(rows)), np.nan)
    own = series[inside], positions[inside]
    had[:, inside] = np.vstack([panel.values[own], panel.columns[:, *own]])
    is_same = np.isclose(had, [rows.y, *cells], rtol=1e-12, atol=0, equal_nan=True).all(axis=0)
    is_kept = np.ones(panel.values.shape, bool)
    is_kept[own] = False
    old = history.rows(is_kept)
    both = pd.concat(
        [each for each in (old.frame, frame[old.frame.columns]) if len(each)], ignore_index=True
    )
    merged = Data(both, np.append(old.y, rows.y), np.ones(len(both)), rows.target)
    return History.learn(merged, history.roles, history.grid), had[0], np.asarray(is_same)


def score_later_rows(model: ForecastModel, rows: Data) -> RowScores | None:
    """Score the rows after the history's end. Each horizon is forecast from those before it."""
    before, horizon = model.history.gathered(), model.options.horizon
    positions = before.locate(rows.frame)[1]
    if not (is_later := (positions > before.end) & ~np.isnan(rows.y)).any():
        return None
    history = extend(before, rows.take(is_later))[0]
    origins = before.end + horizon * np.unique((positions[is_later] - before.end - 1) // horizon)
    work = partial(replay, model.learner, history, origins=origins, season=model.backtest.season)
    parts = [
        (
            each.y,
            each.losses[:, 0],
            each.losses[:, 2],
            each.covered(0),
            each.tasks.origins + each.tasks.steps,
        )
        for each in history.shards.collect(work)
    ]
    y, losses, plain, covered, times = map(np.concatenate, zip(*parts, strict=True))
    if not (kept := np.isfinite(losses)).any():
        return None
    frame = pd.DataFrame({"time": times[kept]})
    scored = Data(frame, y[kept], np.ones(len(frame)), groups=times[kept])
    return RowScores(scored, MEASURE, losses[kept], plain[kept], covered[kept])


def _restatement(old: np.ndarray, new: np.ndarray, n_values: int) -> list[str]:
    """Name a large change to many past values, which no score of later rows would show."""
    were, are = np.abs(old).sum(), np.abs(new).sum()
    if len(old) < n_values / 10 or max(were, are) <= 2 * min(were, are):
        return []
    return [
        f"The corrections change {count(len(old), 'past value')} from about "
        f"{number(old.mean())} to {number(new.mean())}, on average. Check their units."
    ]


def _refuse_gap(history: History, rows: Data, horizon: int) -> None:
    positions = np.unique(np.r_[0, history.locate(rows.frame)[1], history.end])
    gaps = np.diff(positions) * ((positions[1:] <= 0) | (positions[1:] > history.end))
    if gaps.max() > max(2 * horizon, _LEAST_STRAY_GAP):
        at = int(gaps.argmax())
        remedy = "Correct it or, if it is right, give allow_gap=True, or --allow-gap."
        raise stray_time(history.grid, positions[at + (positions[at] >= 0)], gaps[at], remedy)
