"""Forecast the latest rows of a stream from their past: by a drift model, and by plain rivals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax
from sklearn.base import clone

from ...estimator import model_of
from ...io.durations import Duration, Length
from ...progress import stage
from ...solvers.online import Regrets, aggregate
from ...tables.calendars import TimeAxis
from ...tables.data import Data
from ...tables.encoding import Encoding, column_name
from ...warnings import UNSEEN, BaselineWarning, WeightWarning, expecting
from ..core.family import Sample
from .adaptive import WINDOWS
from .estimators import DriftEstimator
from .family import Moment, Window
from .fitting import signs_of
from .history import History
from .lags import Targets
from .model import DriftModel
from .ranges import raw_terms, standardize
from .stream import Stream
from .timeline import Timeline

_WARM_UP = 4_000  # times before the test rows, over which the sliding model judges its windows
_REFITS = 8  # as a window passes
_MOST_ROWS = 2_000  # of a window; more are thinned
_MOST_WORK = 2e8  # multiplications in a window's Newton steps; past it, refits are rarer
_RIDGE = 0.1
_QUICK_MEMORY = 10  # forecast horizons, over which a window's recent loss is taken
_QUICK_POWER = 8  # of that loss, by which its quick weight is divided


class Holdout(NamedTuple):
    """The latest rows of a stream."""

    order: np.ndarray  # of all rows, by time
    first: int  # the first test row, in that order
    n_known: np.ndarray  # for each row, how many targets have arrived by its time
    until: Moment  # the last time whose targets are known at the first test row


def hold_out_latest(column: pd.Series, delay: Length, test_size: float = 0.25) -> Holdout:
    axis = TimeAxis.learn(column)
    order = np.argsort(axis.read(column), kind="stable")
    times = axis.read(column)[order]
    window = Window(axis, Duration(), True, axis.duration("delay", delay))
    n_known = np.searchsorted(window.arrivals(times), times)
    first = int(np.searchsorted(times, times[int(len(times) * (1 - test_size))]))
    if len(np.unique(times[: n_known[first]])) < 2:
        part = "quarter" if test_size == 0.25 else f"{test_size:.0%}"
        raise ValueError(
            f"Too little is known before the latest {part} of {column_name(column.name)!r} to test "
            "the model on it. Give rows from more times, or a shorter delay."
        )
    return Holdout(order, first, n_known, axis.normalize(column).iloc[order[n_known[first] - 1]])


class Backtest(NamedTuple):
    estimator: DriftEstimator  # that made the forecasts: the one given, unless that has seen ahead
    stream: Stream  # all the rows
    holdout: Holdout
    # Of the test rows: "taskwise", "last_known", "sliding" and, if the model has lags, "lagged".
    forecasts: dict[str, np.ndarray]
    names: dict[str, str]  # what to call each

    def errors(self) -> pd.DataFrame:
        """For each test row and forecaster, the absolute error, or whether the class was missed."""
        target = self.stream.history.y[self.holdout.first :, None]
        made = pd.DataFrame(self.forecasts)
        if self.stream.family.classes is None:
            return (made - target).abs()
        return ((made > 0) != (target > 0)).astype(float)


def run_backtest(estimator: DriftEstimator, data: Data, test_size: float = 0.25) -> Backtest:
    """Replay the latest of the rows that ``estimator`` was fitted on."""
    model: DriftModel = model_of(estimator)
    family, time, task = model.family, model.family.axis.column, model.lags.task
    holdout = hold_out_latest(data.frame[time], estimator.delay, test_size)
    data, first = data.take(holdout.order), holdout.first
    history = History.of(replace(data, y=signs_of(data.y, family.classes)), family.axis, {})
    seen_until = model.ranges.since
    with expecting(*UNSEEN, BaselineWarning, WeightWarning):
        if not family.window.past_only or seen_until > history.times[holdout.n_known[first] - 1]:
            estimator = clone(estimator).set_params(past_only=True, tune_until=holdout.until)
            with stage("Fitting without the held-out rows"):
                model = estimator.fit(data.frame, data.y, sample_weight=data.weights).model_
        forecasts = {"taskwise": model.forecast(data.frame.iloc[first:])}
    stream = Stream(model.family, history, model.lags.learn(history, task), model.tuned_until)

    kind, target = ("linear", "value") if family.classes is None else ("logistic", "label")
    own = "the" if task is None else "each series'"
    names = {"taskwise": "taskwise", "last_known": f"repeating {own} last known {target}"}
    with stage("Fitting the sliding baseline"):
        line = timeline_of(stream, estimator.categorical, holdout)
        forecasts["sliding"] = slide(line, first, partial(refit_windows, line))
    forecasts["last_known"], lagged = _naive_forecasts(stream, holdout)
    if lagged is not None:
        lag, forecasts["lagged"] = lagged
        names["lagged"] = f"repeating {own} {target} of {family.axis.spell(lag)} before"
    names["sliding"] = f"sliding {kind} regression"
    return Backtest(estimator, stream, holdout, forecasts, names)


def _naive_forecasts(
    stream: Stream, holdout: Holdout
) -> tuple[np.ndarray, tuple[Duration, np.ndarray] | None]:
    """Repeat each series' last known target, and that of the lag which did best before the test."""
    rows, lags, window, first = stream.history, stream.lags, stream.family.window, holdout.first
    if lags.series is None and not lags.lengths:
        return rows.y[holdout.n_known[first:] - 1], None
    if lags.series is not None and lags.targets is None:
        lags = replace(lags, targets=Targets.of(rows, lags.series.read(rows.frame)))
    past, known = lags.past(rows.frame, rows.times, window), slice(holdout.n_known[first])
    arrived = [lag.times(lags.first_arrived(lag, window.delay)) for lag in lags.lengths]
    made = {lag: past.at(lag) for lag in arrived}
    errors = {lag: np.abs(each - rows.y)[known] @ rows.weights[known] for lag, each in made.items()}
    best = min(errors, key=errors.__getitem__, default=None)
    return past.latest()[first:], best and (best, made[best][first:])


def timeline_of(stream: Stream, categorical: object, holdout: Holdout) -> Timeline:
    """Return the rows with a first column of ones, scaled as before the test rows."""
    data, past = stream.with_lags(), slice(holdout.n_known[holdout.first])
    columns = [label for label in data.frame if label not in stream.excluded]
    encoding = Encoding.learn(
        data.frame[past], columns, data.weights[past], categorical=stream.categorical(categorical)
    )
    raw = raw_terms(encoding, data.frame)
    rows = Sample(raw, data.y, data.weights, extra=(stream.history.times,))
    line, _ = Timeline.of(raw, rows, stream.family)
    x, asked = (np.insert(standardize(encoding, each), 0, 1.0, axis=1) for each in line[:2])
    return line._replace(raw=x, winsorized=asked)


def slide(
    line: Timeline, first: int, refit: Callable[[int, int], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Forecast the rows from ``first`` by a blend of linear models on the adaptive windows.

    The weights are the adaptive model's or quicker ones, whichever have done better so far.

    ``refit(window, start)`` returns the times after which it fitted that window, from ``start`` on,
    and the coefficients. Those of classes give log odds.
    """
    start = max(int(line.known[line.step[first]]) - _WARM_UP, 0)
    rows = line.rows(start, len(line.known))
    step, x = line.step[rows], line.winsorized[rows]
    windows = WINDOWS[: np.searchsorted(WINDOWS, len(line.known)) + 1]
    fits = [refit(int(window), start) for window in windows]

    def forecasts(known: np.ndarray) -> np.ndarray:
        latest = (each[np.searchsorted(at[1:], known, "right")] for at, each in fits)
        made = np.column_stack([np.vecdot(coefficients, x) for coefficients in latest])
        return np.tanh(made / 2) if line.classifies else made

    made = forecasts(line.known[step])
    target, weights, edges = line.target[rows], line.weights[rows], line.edges[start:] - rows.start
    _, steady = aggregate(
        Regrets.none(len(windows)),
        made,
        forecasts(step - 1),
        target,
        weights,
        edges,
        line.delays(start, len(line.known), start),
        line.classifies,
    )
    known = line.known[step] - start

    def by_time(losses: np.ndarray) -> np.ndarray:
        return np.add.reduceat(losses * (weights * (known >= 0))[:, None], edges[:-1])

    losses = by_time(np.abs(made - target[:, None]) ** (2 if line.classifies else 1))
    horizon = max(line.step[first] - line.known[line.step[first]], 1)
    recent = pd.DataFrame(losses).ewm(alpha=1 / (_QUICK_MEMORY * horizon)).mean().to_numpy()
    quick = softmax(-_QUICK_POWER * np.log(recent + 1e-300), axis=1)
    blends = np.column_stack([np.vecdot(made, each[known.clip(0)]) for each in (steady, quick)])
    errors = np.abs((np.sign(blends) if line.classifies else blends) - target[:, None])
    leader = by_time(errors).cumsum(axis=0).argmin(axis=1)
    test = np.arange(first - rows.start, len(blends))
    return blends[test, leader[known[test]]]


def refit_windows(line: Timeline, window: int, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit ridge or logistic regression on the latest ``window`` times, many times at once."""
    n_times, width = len(line.known), line.raw.shape[1]
    size = min(int(np.ceil(min(window, n_times) * len(line.step) / n_times)), _MOST_ROWS)
    affordable = max(_MOST_WORK / (width**2 * (size + width / 3)), 8)
    stride = max(min(window, n_times // 16) // _REFITS, int((n_times - start) / affordable), 1)
    at = np.arange(start, n_times, stride)
    penalty = np.diag(np.append(1e-3 * line.classifies + 1e-12, np.full(width - 1, _RIDGE)))
    # Even steps could fall in with a daily or weekly cycle.
    phases = np.arange(size) + np.random.default_rng(0).random(size)

    def fit(last: np.ndarray) -> np.ndarray:
        low, high = line.edges[np.maximum(last - window + 1, 0), None], line.edges[last + 1, None]
        spread = (phases * (high - low) / size).astype(int)
        rows = low + np.where(high - low > size, spread, np.arange(size))
        weights = (rows < high) * np.maximum((high - low) / size, 1)
        rows = np.minimum(rows, high - 1)
        x, y, weights = line.raw[rows], line.target[rows], weights * line.weights[rows]
        coefficients = np.zeros((len(last), width, 1))
        for _ in range(7 if line.classifies else 1):
            residuals, curvature = y, weights
            if line.classifies:
                chances = expit((x @ coefficients)[..., 0])
                residuals, curvature = (y > 0) - chances, weights * chances * (1 - chances)
            gradient = x.mT @ (weights * residuals)[..., None] - penalty @ coefficients
            hessian = x.mT @ (curvature[..., None] * x) + penalty
            coefficients += np.linalg.solve(hessian + 1e-12 * hessian * np.eye(width), gradient)
        return coefficients[..., 0]

    n_batches = min(1 + len(at) * (size + width) * width // 1_000_000, len(at))
    return at, np.concatenate([fit(batch) for batch in np.array_split(at, n_batches)])
