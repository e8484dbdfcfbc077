"""Forecast the latest rows of a stream from their past: by a drift model, and by plain rivals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import clone

from ...estimator import model_of
from ...progress import stage
from ...solvers.online import Standing, weigh
from ...tables.data import Data
from ...tables.encoding import Encoding, column_name
from ...warnings import UNSEEN, WeightWarning, expecting
from ..core.family import Sample
from .adaptive import WINDOWS, Timeline
from .estimators import signs_of
from .inputs import Ranges, encode_raw, raw_terms
from .times import TimeAxis, Window

_WARM_UP = 4_000  # times before the test rows, over which the sliding model judges its windows
_REFITS = 8  # as a window passes
_MOST_ROWS = 2_000  # of a window; more are thinned
_MOST_WORK = 2e8  # multiplications in a window's Newton steps; past it, refits are rarer
_RIDGE = 0.1


class Holdout(NamedTuple):
    """The latest rows of a stream."""

    order: np.ndarray  # of all rows, by time
    first: int  # the first test row, in that order
    n_known: np.ndarray  # for each row, how many targets have arrived by its time
    until: Any  # the last time whose targets are known at the first test row


def hold_out_latest(column: pd.Series, delay: Any, test_size: float = 0.25) -> Holdout:
    axis = TimeAxis.learn(column)
    order = np.argsort(axis.read(column), kind="stable")
    times = axis.read(column)[order]
    n_known = np.searchsorted(Window(np.nan, True, axis.length("delay", delay)).peaks(times), times)
    first = int(np.searchsorted(times, times[int(len(times) * (1 - test_size))]))
    if len(np.unique(times[: n_known[first]])) < 2:
        part = "quarter" if test_size == 0.25 else f"{test_size:.0%}"
        raise ValueError(
            f"Too little is known before the latest {part} of {column_name(column.name)!r} to test "
            "the model on it. Give rows from more times, or a shorter delay."
        )
    return Holdout(order, first, n_known, column.iloc[order[n_known[first] - 1]])


class Backtest(NamedTuple):
    estimator: Any  # that made the forecasts: the one given, unless that has seen ahead
    rows: Data  # all of them, in time order; classes are ±1
    holdout: Holdout
    forecasts: dict[str, np.ndarray]  # of the test rows: "taskwise", "sliding" and "last_known"

    def errors(self) -> pd.DataFrame:
        """For each test row and forecaster, the absolute error, or whether the class was missed."""
        target = self.rows.y[self.holdout.first :, None]
        made = pd.DataFrame(self.forecasts)
        if model_of(self.estimator).family.classes is None:
            return (made - target).abs()
        return ((made > 0) != (target > 0)).astype(float)


def run_backtest(estimator: Any, data: Data, test_size: float = 0.25) -> Backtest:
    """Replay the latest of the rows that ``estimator`` was fitted on."""
    model = model_of(estimator)
    family, column = model.family, data.frame[model.schema.time]
    holdout = hold_out_latest(column, family.window.delay, test_size)
    data, first = data.take(holdout.order), holdout.first
    times = family.axis.read(data.frame[model.schema.time])
    tuned_until = np.inf if model.ranges is None else model.ranges.since
    with expecting(*UNSEEN, WeightWarning):
        if not family.window.past_only or tuned_until > times[holdout.n_known[first] - 1]:
            estimator = clone(estimator).set_params(past_only=True, tune_until=holdout.until)
            with stage("Fitting without the held-out rows"):
                model = estimator.fit(data.frame, data.y, sample_weight=data.weights).model_
        ours = model.forecast(data.frame.iloc[first:])
    data = replace(data, y=signs_of(data.y, family.classes))
    with stage("Fitting the sliding baseline"):
        frame = model.lags.add(data.frame, times, family.window.delay)
        line = stream_of(estimator, replace(data, frame=frame), times, holdout)
        sliding = slide(line, first, partial(refit_windows, line))
    last = data.y[holdout.n_known[first:] - 1]
    return Backtest(
        estimator, data, holdout, {"taskwise": ours, "sliding": sliding, "last_known": last}
    )


def rival_names(classifies: bool) -> dict[str, str]:
    """What to call each forecaster."""
    kind, target = ("logistic", "label") if classifies else ("linear", "value")
    return {
        "taskwise": "taskwise",
        "static": f"{kind} regression",
        "last_known": f"repeating the last known {target}",
        "sliding": f"sliding {kind} regression",
    }


def stream_of(estimator: Any, data: Data, times: np.ndarray, holdout: Holdout) -> Timeline:
    """Return rows in time order with a first column of ones, scaled as before the test rows."""
    family, past = model_of(estimator).family, slice(holdout.n_known[holdout.first])
    columns = [label for label in data.frame if label != family.axis.column]
    encoding = Encoding.learn(
        data.frame[past], columns, data.weights[past], categorical=estimator.categorical
    )
    raw, window = raw_terms(encoding, data.frame), family.window._replace(past_only=True)
    tamed = Ranges.empty(-np.inf, raw.shape[1]).widened(raw, window.peaks(times)).tame(raw, times)
    x, asked = (np.insert(encode_raw(encoding, each), 0, 1.0, axis=1) for each in (raw, tamed))
    rows = Sample(x, data.y, data.weights, extra=(times,))
    return Timeline.of(x, rows, window, family.classes is not None)._replace(tamed=asked)


def slide(
    line: Timeline, first: int, refit: Callable[[int, int], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Forecast the rows from ``first`` by linear models, blended as the adaptive window's are.

    ``refit(window, start)`` returns the times after which it fitted that window, from ``start`` on,
    and the coefficients. Those of classes give log odds.
    """
    start = max(int(line.known[line.step[first]]) - _WARM_UP, 0)
    rows = line.rows(start, len(line.known))
    step, x = line.step[rows], line.tamed[rows]
    windows = WINDOWS[: np.searchsorted(WINDOWS, len(line.known)) + 1]
    fits = [refit(int(window), start) for window in windows]

    def forecasts(known: np.ndarray) -> np.ndarray:
        latest = (each[np.searchsorted(at[1:], known, "right")] for at, each in fits)
        made = np.column_stack([np.vecdot(coefficients, x) for coefficients in latest])
        return np.tanh(made / 2) if line.classifies else made

    made = forecasts(line.known[step])
    _, shares = weigh(
        Standing.even(len(windows)),
        made,
        forecasts(step - 1),
        line.target[rows],
        line.weights[rows],
        line.edges[start:] - rows.start,
        line.known[start:] - start,
        line.classifies,
    )
    test = slice(first - rows.start, None)
    return np.vecdot(made[test], shares[line.known[step[test]] - start])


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
