"""Forecasts from several origins, scored beside the last value and the last season's.

The model is learned once, up to the first origin. At each later one it has taken in the values
since, as `update` would, and nothing else.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...tables.profile import HeldOut
from ..quantiles.family import pinball
from .history import History, Panel, Roles
from .learner import Learner, Options
from .past import Past, Tasks, divide
from .shape import settle

MEASURE = "scaled pinball loss"
LEVELS = np.r_[0.05, np.arange(1, 10) / 10, 0.95]  # the loss is over all but the outer two
FORECASTERS = ("loss", "last_value_loss", "last_season_loss")
SHOWN = {"prediction": 5, "quantile_0.1": 1, "quantile_0.9": 9}  # positions among the levels

_FEWEST_ORIGINS, _MOST_ORIGINS = 3, 12
_ENOUGH_FORECASTS = 3_000  # fewer series need more origins


class Replayed(NamedTuple):
    """Forecasts from some origins, beside what came true."""

    tasks: Tasks
    y: np.ndarray
    quantiles: np.ndarray  # at `LEVELS`
    losses: np.ndarray  # (n, 3), of the `FORECASTERS`; NaN for a series that had never changed

    def covered(self, outer: int) -> np.ndarray:
        """By the 90% interval for 0, and by the 80% one for 1."""
        return (self.quantiles[:, outer] <= self.y) & (self.y <= self.quantiles[:, -1 - outer])


@dataclass(frozen=True, eq=False)
class Backtest:
    scores: pd.DataFrame  # by series and step
    forecasts: pd.DataFrame  # from every origin; on a cluster, from the last alone
    origins: pd.Index
    held_out: HeldOut
    season: int  # in steps, by which the losses are scaled

    @classmethod
    def run(cls, history: History, options: Options) -> Self:
        origins = choose_origins(history.end + 1, options.horizon, history.n_series)
        learner = Learner.learn(history, int(origins[0]), options)
        since = origins[0] if history.shards.is_local else origins[-1]
        work = partial(_score_block, learner, origins, since, history.without_blocks())
        cells, by_origin, kept = zip(*history.shards.collect(work), strict=True)
        scores, made = pd.concat(cells, ignore_index=True), pd.concat(kept, ignore_index=True)
        made.insert(2, "time", history.grid.moments(made["origin"] + made["step"]))
        made["origin"] = history.grid.moments(made["origin"])
        return cls(
            _labelled(history, scores),
            _labelled(history, made),
            history.grid.moments(origins),
            _summary(np.sum(by_origin, axis=0)),
            learner.design.periods.main,
        )


def choose_origins(n_times: int, horizon: int, n_series: int) -> np.ndarray:
    """Return origins a horizon apart, in the last third of the history, or closer if they must."""
    wanted = np.clip(_ENOUGH_FORECASTS // (n_series * horizon), _FEWEST_ORIGINS, _MOST_ORIGINS)
    held = min(max(n_times // 3, horizon), max(_FEWEST_ORIGINS * horizon, n_times // 5))
    n_origins = min(held // horizon, wanted)
    back = horizon * np.arange(n_origins, 0, -1)
    if n_origins < _FEWEST_ORIGINS:
        back = np.linspace(held, min(horizon, held // 3 + 1), _FEWEST_ORIGINS).round()
    return np.unique(n_times - 1 - back.astype(int))


def replay(
    learner: Learner, history: History, panel: Panel, origins: np.ndarray, season: int
) -> Replayed:
    """Forecast each value within the horizon of each origin, if its series had begun by then."""
    rows, at, steps = np.indices((len(panel.series), len(origins), learner.design.horizon))
    tasks = Tasks(rows.ravel(), origins[at.ravel()], steps.ravel() + 1)
    tasks = tasks.take(tasks.origins + tasks.steps <= history.end)
    is_known = np.isfinite(panel.values)
    has_begun = is_known.argmax(axis=1)[tasks.series] <= tasks.origins
    tasks = tasks.take(has_begun & is_known[tasks.series, tasks.origins + tasks.steps])
    past, cells = Past(panel.values, tasks), (tasks.series, tasks.origins + tasks.steps)
    y, known = panel.values[cells], panel.columns[: learner.design.n_known, *cells].T
    tasks = tasks._replace(series=panel.series[tasks.series])
    if not len(y):
        return Replayed(tasks, y, np.empty((0, len(LEVELS))), np.empty((0, len(FORECASTERS))))
    quantiles, clock = (
        learner.quantiles(history, panel, tasks, known, LEVELS),
        history.grid.clock(history.end + 1),
    )
    last_value = _repeated(past, clock, 1)
    last_season = _repeated(past, clock, season)
    last_season = np.where(np.isnan(last_season), last_value, last_season)
    scale, plain = (past.mean(history.end + 1, np.abs(_changes(past, lag))) for lag in (season, 1))
    scale = np.where(scale > 0, scale, plain)
    losses = [
        divide(pinball(y, each[:, 1:-1], LEVELS[1:-1]), scale)
        for each in (quantiles, last_value, last_season)
    ]
    return Replayed(tasks, y, quantiles, np.transpose(losses))


def _changes(past: Past, lag: int) -> np.ndarray:
    changes = np.full(past.values.shape, np.nan)
    changes[:, lag:] = past.values[:, lag:] - past.values[:, :-lag]
    return changes


def _repeated(past: Past, clock: np.ndarray, lag: int) -> np.ndarray:
    """The quantiles of a random walk over ``lag`` steps, with normal changes like the past ones."""
    n_lags = -(-(past.targets - past.last) // lag)
    center = past.at(past.last if lag == 1 else past.before(clock, past.targets, n_lags * lag))
    spread = np.sqrt(n_lags * past.mean(len(clock), _changes(past, lag) ** 2))
    spread = np.nan_to_num(spread) if lag == 1 else spread
    quantiles = center[:, None] + spread[:, None] * ndtri(LEVELS)
    return settle(quantiles, ~past.has(past.values < 0), ~past.has(past.values % 1 > 0))


def _score_block(
    learner: Learner, origins: np.ndarray, since: int, history: History, panel: Panel
) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    """Return the scores by series and step, sums by origin, and the forecasts from ``since``."""
    replayed = replay(learner, history, panel, origins, learner.design.periods.main)
    tasks, y, quantiles, losses = replayed
    keys = pd.DataFrame({"series": tasks.series, "step": tasks.steps})
    each = keys.assign(**dict(zip(FORECASTERS, losses.T, strict=True)))
    each.insert(3, "coverage", 1.0 * replayed.covered(1))
    each.insert(4, "absolute_error", np.abs(y - quantiles[:, SHOWN["prediction"]]))
    groups = each.groupby(["series", "step"])
    scores = groups.mean()
    scores.insert(0, "n", groups.size())
    is_scaled, at = np.isfinite(losses[:, 0]), np.searchsorted(origins, tasks.origins)
    terms = np.nan_to_num(losses[:, 0]), is_scaled, replayed.covered(0), np.ones(len(y))
    sums = np.array([np.bincount(at, term, len(origins)) for term in terms])
    shown = {name: quantiles[:, at] for name, at in SHOWN.items()}
    made = keys.assign(actual=y, **shown)
    made.insert(1, "origin", tasks.origins)
    return scores.reset_index(), sums, made[tasks.origins >= since]


def _labelled(history: History, table: pd.DataFrame) -> pd.DataFrame:
    """Put the task's labels in the place of the series' codes."""
    if history.tasks is None:
        return table.drop(columns="series")
    return table.assign(series=history.tasks.labels.take(table["series"]))


def with_own_names(table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """Name a backtest's series and times as the user does. A clash adds an underscore to ours."""
    own = {"series": roles.task, "time": roles.time}
    return table.rename(columns=lambda key: own.get(key, key + "_" * (key in own.values())))


def _summary(sums: np.ndarray) -> HeldOut:
    """Forecasts from one origin err together, so the standard errors are those among origins."""
    figures = []
    for totals, counts in (sums[:2], sums[2:]):
        mean, n = totals.sum() / (counts.sum() or np.nan), int(np.count_nonzero(counts))
        error = np.linalg.norm(totals - mean * counts) / (counts.sum() or np.nan)
        figures += [float(mean), float(error * np.sqrt(n / max(n - 1, 1)))]
    return HeldOut(MEASURE, *figures)
