"""A learner beside the history that it forecasts from."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from ...progress import stage
from ...tables.schema import Schema
from ...wording import count, quote
from .backtest import Backtest
from .history import History, Panel, last_true, read_column
from .learner import Learner, Options
from .past import Tasks
from .shape import settle

_DONORS = 30  # series whose forecasts are pooled for a new one
_DONOR_LEVELS = (np.arange(40) + 0.5) / 40
_NEW_ROWS = 2_000  # pooled at once


class Wanted(NamedTuple):
    """Rows to forecast. A new series has the code -1."""

    series: np.ndarray
    positions: np.ndarray
    known: np.ndarray  # (n_rows, n_known)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(each[rows] for each in self))

    def tasks(self, end: int) -> Tasks:
        """A series that ended early may be forecast before the ``end`` of the others."""
        origins = np.minimum(self.positions - 1, end)
        return Tasks(self.series, origins, self.positions - origins)


@dataclass(frozen=True, eq=False)
class ForecastModel:
    schema: Schema
    target: str
    options: Options
    history: History
    learner: Learner
    backtest: Backtest

    @classmethod
    def fit(cls, schema: Schema, target: str, options: Options, history: History) -> Self:
        _require_history(history, options.horizon)
        with stage("Backtesting"):
            backtest = Backtest.run(history, options)
        learner = Learner.learn(history, history.end, options)
        return cls(schema, target, options, history, learner, backtest)

    def read(self, frame: pd.DataFrame) -> Wanted:
        """Refuse rows that are not between their series' last value and the horizon."""
        history, grid, horizon = self.history, self.history.grid, self.options.horizon
        series, positions = history.locate(frame)
        if (n_late := int(np.sum(positions > history.end + horizon))) > 0:
            raise ValueError(
                f"Column {history.roles.time!r} is beyond the horizon in {count(n_late, 'row')}, "
                f"up to {grid.spell(positions.max())}. The model has values up to "
                f"{grid.spell(history.end)} and forecasts {count(horizon, 'step')}, to "
                f"{grid.spell(history.end + horizon)}. Update it, or fit with a longer horizon."
            )
        last = np.append(history.last_positions(), history.end)[series]
        if len(early := np.flatnonzero(positions <= last)):
            raise ValueError(
                f"Column {history.roles.time!r} is not in the future in {count(len(early), 'row')},"
                f" such as {grid.spell(positions[early[0]])}, where the model has values up to "
                f"{grid.spell(last[early[0]])}. Give later times; the backtest has forecasts of "
                "earlier ones."
            )
        sources = history.sources[: len(history.roles.known)]
        known = [read_column(source, frame[source.column]) for source in sources]
        return Wanted(series, positions, np.reshape(known, (len(known), len(frame))).T)

    def whole_horizon(self) -> Wanted:
        """Every series at every step, where each known column is a fixed fact about a series."""
        history, horizon = self.history, self.options.horizon
        if varying := self.varying_columns():
            raise ValueError(
                f"The forecasts need the future values of {quote(varying)}. Predict rows that hold "
                "them, or fit with such columns in past, or --past, if they are not known ahead."
            )
        series, steps = np.divmod(np.arange(history.n_series * horizon), horizon)
        facts = np.vstack(history.shards.collect(_latest_columns))[:, : len(history.roles.known)]
        return Wanted(series, history.end + 1 + steps, facts[series])

    def varying_columns(self) -> list[object]:
        """Those of the known columns that have changed within a series."""
        history = self.history
        changes = np.any(history.shards.collect(_have_changed), axis=0)
        return [
            label for label, changed in zip(history.roles.known, changes, strict=False) if changed
        ]

    def name_rows(self, wanted: Wanted) -> pd.DataFrame:
        times = {self.history.roles.time: self.history.grid.moments(wanted.positions)}
        return pd.DataFrame(self.history.label(wanted.series) | times)

    def quantiles(self, wanted: Wanted, levels: np.ndarray) -> np.ndarray:
        """Return shape (n, k) for k levels, or for each row's own, given with shape (n, 1)."""
        levels = np.broadcast_to(levels, (len(wanted.series), levels.shape[-1]))
        found, is_new = np.empty(levels.shape), wanted.series < 0
        if not is_new.all():
            own = wanted.take(~is_new)
            work, tasks = partial(_forecast, self.learner), own.tasks(self.history.end)
            parts, order = self.history.on_blocks(work, *tasks, own.known, levels[~is_new])
            found[~is_new] = np.vstack(parts)[order]
        new = np.flatnonzero(is_new)
        for start in range(0, len(new), _NEW_ROWS):
            rows = new[start : start + _NEW_ROWS]
            found[rows] = self._pooled(wanted.take(rows), levels[rows])
        return found

    def _pooled(self, wanted: Wanted, levels: np.ndarray) -> np.ndarray:
        """A new series is any one of the current ones, under its own columns."""
        history = self.history
        current = np.flatnonzero(history.last_positions() > history.end - self.options.horizon)
        chosen = np.random.default_rng(0).permutation(current)[:_DONORS]
        panel = history.fetch(chosen, history.end)
        rows, donors = np.divmod(np.arange(len(levels) * len(chosen)), len(chosen))
        copies = wanted.take(rows)._replace(series=chosen[donors])
        given = history, panel, copies.tasks(history.end), copies.known, _DONOR_LEVELS
        pool = np.sort(self.learner.quantiles(*given).reshape(len(levels), -1))
        places = np.minimum((levels * pool.shape[1]).astype(int), pool.shape[1] - 1)
        quantiles, medians = np.take_along_axis(pool, places, axis=1), pool[:, [pool.shape[1] // 2]]
        # A few series understate how far another may lie, as a small sample does its variance.
        stretch = np.sqrt(1 + 1 / len(chosen)) * stdtrit(max(len(chosen) - 1, 1), 0.9) / ndtri(0.9)
        kinds = (
            np.full(len(levels), not each.any())
            for each in (panel.values < 0, panel.values % 1 > 0)
        )
        return settle(medians + stretch * (quantiles - medians), *kinds)


def _forecast(
    learner: Learner,
    history: History,
    panel: Panel,
    series: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    known: np.ndarray,
    levels: np.ndarray,
) -> np.ndarray:
    return learner.quantiles(history, panel, Tasks(series, origins, steps), known, levels)


def _have_changed(panel: Panel) -> np.ndarray:
    return (np.fmax.reduce(panel.columns, axis=2) > np.fmin.reduce(panel.columns, axis=2)).any(1)


def _latest_columns(panel: Panel) -> np.ndarray:
    rows = np.arange(len(panel.series))
    latest = [each[rows, last_true(np.isfinite(each))[:, -1]] for each in panel.columns]
    return np.reshape(latest, (len(latest), len(rows))).T


def _require_history(history: History, horizon: int) -> None:
    """Each step must have been forecast a few times within the longest series."""
    span = max(history.shards.collect(_longest_span))
    if span < (needed := horizon + max(horizon // 2, 3)):
        supported = min(span - 3, (2 * span + 1) // 3)
        raise ValueError(
            f"A horizon of {count(horizon, 'step')} needs a series that spans {needed:,} times, "
            f"and the longest spans {span:,}. Give more history"
            + f", or a horizon of at most {supported:,}" * (supported > 0)
            + "."
        )


def _longest_span(panel: Panel) -> int:
    is_known = np.isfinite(panel.values)
    return int((is_known.shape[1] - is_known[:, ::-1].argmax(1) - is_known.argmax(1)).max())
