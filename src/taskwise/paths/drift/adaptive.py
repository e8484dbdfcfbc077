"""A drift model that keeps choosing its window, from errors that are already known.

Each candidate window is one exact path, along the count of distinct times, and the model after a
time is their blend. The stream is solved in blocks whose ends depend on nothing, with scales, α and
D from the rows up to each block's start. An update solves again from the block of its earliest row,
so its result is that of a fit to all rows.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...io.durations import Duration
from ...progress import track
from ...solvers.online import Regrets, aggregate
from ...solvers.path import Path, PathFit, Problem, solve_path
from ...solvers.sharing.tasks import spectrum
from ...solvers.threads import map_threads
from ...tables.calendars import TimeAxis
from ...tables.encoding import Encoding
from ...tables.options import is_auto
from ..core.features import Features
from ..core.options import Options
from ..core.representation import Representation, read_sharing
from ..core.tuning import thin
from .calibration import Calibration
from .family import Window
from .model import DriftModel
from .ranges import raw_terms, term_scales
from .stream import STORED_ROWS, Stream
from .timeline import Scaling, Timeline

WINDOWS = 4 ** np.arange(9)  # in distinct times
_BLOCK = 1_024  # times, once the stream is that long; later an eighth of the stream
_ALPHAS = 8.0 ** np.arange(4) / 16  # for D = I and a target of unit spread
_TUNING_ROWS = 64, 2_000  # the fewest and the most
_SHARING_STEPS = 3
_UNSHARED = 0.1  # of D stays with the identity, so that a column that starts to matter can be found
# Where in each step the path is read. At a simple fraction the weights of two sides often tie
# exactly, and then rounding would pick the intercept.
_PHASE = 0.381966
_STEPS = TimeAxis(None, "number", None)


class Tuning(NamedTuple):
    n_times: int  # known when it was chosen
    alpha: float  # as in _ALPHAS
    factor: np.ndarray | None  # of D, on the scale of the identity


class Checkpoint(NamedTuple):
    """All that the times before ``start`` have left for the later ones."""

    start: int
    tuning: Tuning
    regrets: Regrets
    candidates: np.ndarray  # (n_times, n_windows, 1 + n_terms): models yet to be judged
    leader: int  # the window in force


@dataclass(frozen=True, eq=False)
class AdaptiveWindow:
    """The `Tracker` that blends the ``WINDOWS``."""

    # At the starts of the last two blocks, since a late row may fall in the one before the last.
    checkpoints: tuple[Checkpoint, ...] | None = None
    leaders: np.ndarray | None = None  # the window in force after each time
    is_adaptive = True

    def fit(self, stream: Stream, options: Options) -> DriftModel:
        return _follow(stream, options, None)

    def update(
        self, model: DriftModel, stream: Stream, since: float, options: Options
    ) -> DriftModel:
        """Take up from the last checkpoint before ``since``, or else replay the stream."""
        n_unchanged = int(np.searchsorted(np.unique(stream.history.times), since))
        valid = tuple(each for each in self.checkpoints or () if each.start <= n_unchanged)
        if not valid or self.leaders is None:
            return self.fit(stream, options)
        n_times = valid[-1].start
        blend, layout = model.path.vertices[1 : n_times + 1], _layout(model.features.encoding)
        return _follow(stream, options, _Progress(valid, blend, self.leaders[:n_times], layout))


class _Progress(NamedTuple):
    """What an earlier fit found for the times up to its last checkpoint."""

    checkpoints: tuple[Checkpoint, ...]
    blend: np.ndarray
    leaders: np.ndarray
    layout: list[tuple[object, ...]]


def _follow(stream: Stream, options: Options, earlier: _Progress | None) -> DriftModel:
    family, (schema, rows, data, place, _) = stream.family, stream.encode(options)
    encoding, member = schema.encoding, np.empty(len(rows.x), dtype=np.intp)
    member[place] = np.arange(len(data))
    line, ranges = Timeline.of(raw_terms(encoding, data.frame)[member], rows, family)
    distinct, width = rows.extra[0][line.edges[:-1]], 1 + len(encoding.terms)

    blend, leaders = np.zeros((len(distinct), width)), np.zeros(len(distinct), dtype=int)
    none = np.zeros((0, len(WINDOWS), width))
    checkpoints = [Checkpoint(0, Tuning(0, _ALPHAS[0], None), Regrets.none(len(WINDOWS)), none, 0)]
    # A new category, or a column's first gap, changes the terms. Then the stream is replayed.
    if earlier is not None and earlier.layout == _layout(encoding):
        checkpoints = list(earlier.checkpoints)
        blend[: len(earlier.blend)], leaders[: len(earlier.blend)] = earlier.blend, earlier.leaders

    scaled = np.array([options.standardize and t.kind == "numeric" for t in encoding.terms], bool)
    last_tuned = int(np.searchsorted(distinct, stream.tuned_until, "right")) - 1
    for start, stop in track(_blocks(checkpoints[-1].start, len(distinct)), "Following the stream"):
        state, scaling = checkpoints[-1], Scaling.learn(line, min(start, last_tuned), scaled)
        if start <= last_tuned and start >= 2 * state.tuning.n_times:
            state = state._replace(tuning=_retune(line, scaling, state, options))
        alpha = _alpha(state.tuning, scaling, options)
        state, blend[start:stop], leaders[start:stop], fit = _advance(
            line, scaling, state, stop, alpha, _flags(encoding)
        )
        checkpoints.append(state)

    widths = _widths(distinct, leaders)
    window = family.window.of_width(float(widths[-1]))
    moments = pd.Index(data.frame[family.axis.column].iloc[member[line.edges[:-1]]])
    features, path = Features(encoding), _step_path(window, distinct, blend, encoding)
    model = DriftModel(
        stream.schema(encoding),
        None,
        _representation(state.tuning, alpha, fit, path, features, options),
        path,
        replace(family, window=window, scale=scaling.target),
        features,
        np.zeros(width),
        rows.take(thin(len(rows.x), STORED_ROWS)),
        tracker=AdaptiveWindow(tuple(checkpoints[-3:-1]), leaders),
        history=stream.history,
        lags=stream.lags,
        tuned_until=stream.tuned_until,
        ranges=ranges,
        windows=pd.Series(widths, moments, name="window"),
    )
    if not line.classifies:
        return model
    margins, arrivals = model.evaluate(line.raw, rows.extra[0]), window.arrivals(rows.extra[0])
    return replace(model, calibration=Calibration.constant().update(margins, rows, arrivals))


def _layout(encoding: Encoding) -> list[tuple[object, ...]]:
    return [(term.column, term.kind, term.level) for term in encoding.terms]


def _flags(encoding: Encoding) -> np.ndarray:
    """Return a matrix that is 1 where the column's term flags a gap in the row's term."""
    terms = encoding.terms
    pairs = [a.column == b.column and a.kind != b.kind == "missing" for a in terms for b in terms]
    return np.reshape(pairs, (len(terms), len(terms))).astype(float)


def _blocks(start: int, n_times: int) -> list[tuple[int, int]]:
    edges = [start]
    while edges[-1] < n_times:
        edges.append(edges[-1] + max(min(edges[-1], max(_BLOCK, edges[-1] // 8)), 1))
    return list(pairwise(edges))


def _alpha(tuning: Tuning, scaling: Scaling, options: Options) -> float:
    """Return α for a D on the scale of the identity. A number given is for a D of trace 1."""
    if is_auto(options.alpha):
        return tuning.alpha / scaling.target[1]
    return float(options.alpha) * (1 if options.share is None else max(len(scaling.mean), 1))


def _pose(line: Timeline, scaling: Scaling, window: int, start: int, stop: int) -> Problem:
    """Pose the models after the times ``start`` to ``stop``, with θ counted from the first."""
    rows = line.rows(start - window + 1, stop)
    target, weights = line.target[rows], line.weights[rows]
    low, high = (target.clip(max=0), target.clip(min=0)) if line.classifies else (-1, 1)
    since = (line.step[rows] - start).astype(float)
    bounds = Window(_STEPS, Duration(days=window), True, Duration()).bounds(
        since, low * weights, high * weights
    )
    span = (0.0, stop - start - 0.5)
    return Problem(scaling.design(line.raw[rows]), target, bounds, span, *scaling.target)


def _advance(
    line: Timeline, scaling: Scaling, state: Checkpoint, end: int, alpha: float, flags: np.ndarray
) -> tuple[Checkpoint, np.ndarray, np.ndarray, PathFit]:
    """Solve one block. Return its blends, in raw units, its leading windows and the last's fit."""
    start, stop = state.start, min(end, len(line.known))
    windows = np.minimum(WINDOWS, 4 * end)  # a longer one forgets next to nothing either
    distinct, which = np.unique(windows, return_inverse=True)

    def solve(window: int) -> PathFit:
        return solve_path(_pose(line, scaling, window, start, stop), alpha, state.tuning.factor)

    fits = map_threads(solve, distinct.tolist())
    own = np.stack([fit.path(np.arange(stop - start) + _PHASE) for fit in fits], axis=1)[:, which]
    # To raw units, in which a gap is 0 and its flag adds what the mean would have.
    own[..., 1:] *= scaling.gain
    own[..., 0] -= own[..., 1:] @ scaling.mean
    own[..., 1:] += (own[..., 1:] * scaling.mean) @ flags

    candidates, first = np.concatenate([state.candidates, own]), start - len(state.candidates)
    rows, known = line.rows(start, stop), line.known[start:stop]
    step, x = line.step[rows], np.nan_to_num(line.winsorized[rows])

    def forecasts(models: np.ndarray) -> np.ndarray:
        at = np.maximum(models - first, 0)
        return np.column_stack(
            [each[at, 0] + np.vecdot(each[at, 1:], x) for each in candidates.swapaxes(0, 1)]
        )

    regrets, shares = aggregate(
        state.regrets,
        forecasts(line.known[step]),
        forecasts(step - 1),
        line.target[rows],
        line.weights[rows],
        line.edges[start : stop + 1] - rows.start,
        line.delays(start, stop),
        line.classifies,
    )
    middle = np.sum(shares.cumsum(axis=1) < 0.5, axis=1)  # the weighted median
    waiting = slice(max(known[-1] - first, 0), None)  # models whose forecasts are not yet judged
    after = Checkpoint(end, state.tuning, regrets, candidates[waiting], int(windows[middle[-1]]))
    blend = np.einsum("tk,tkj->tj", shares, own)
    return after, blend, windows[middle], fits[which[middle[-1]]]


def _retune(line: Timeline, scaling: Scaling, state: Checkpoint, options: Options) -> Tuning:
    """Choose α by forecasting the latest rows at the leading window, and take steps towards D."""
    stop, tuning, (fewest, most) = state.start, state.tuning, _TUNING_ROWS
    if line.edges[stop] < fewest or stop < 4:
        return tuning
    n_times = min(max(stop - int(line.step[max(line.edges[stop] - most, 0)]), 4), stop)
    start = stop - n_times * 2 // 3
    # The shortest windows have no slopes to judge by.
    window = max(min(state.leader, n_times), n_times * fewest // (4 * most), 4)
    problem = _pose(line, scaling, window, start, stop)
    rows = np.flatnonzero(line.known[line.step[: line.edges[stop]]] >= start)

    if is_auto(options.alpha) and len(rows) >= 16:
        design, target = scaling.design(line.winsorized[rows]), line.target[rows]

        def losses(alpha: float) -> np.ndarray:
            path = solve_path(problem, alpha / scaling.target[1], tuning.factor).path
            fits = path(line.known[line.step[rows]] - start + _PHASE)
            made = fits[:, 0] + np.vecdot(fits[:, 1:], design)
            return (target - made.clip(-1, 1)) ** 2 if line.classifies else np.abs(target - made)

        # Shrinking helps a short window most, but a longer one is then the better remedy. So a
        # larger α has to gain clearly. Errors come in runs, so it is judged on stretches of rows.
        each = np.array(map_threads(losses, _ALPHAS.tolist()))
        parts = np.array_split((each[0] - each) * line.weights[rows], 8, axis=1)
        gains = np.array([part.sum(axis=1) for part in parts])
        sure = gains.mean(axis=0) - 2.5 * gains.std(axis=0) / np.sqrt(len(gains))
        tuning = tuning._replace(alpha=float(_ALPHAS[np.argmax(sure)]))

    moves = np.ptp(problem.X, axis=0) > 0
    for _ in range(_SHARING_STEPS if options.share and moves.sum() > 1 else 0):
        moment = solve_path(problem, _alpha(tuning, scaling, options), tuning.factor).moment
        moment = moment[np.ix_(moves, moves)]
        values, axes = spectrum(moment if options.share == "subspace" else np.diag(np.diag(moment)))
        if values[0] <= 1e-12 * scaling.target[1] ** 2:  # no slopes, but for the solver's jitter
            break
        # The paper's update, D = C^½ / tr(C^½). A symmetric root changes smoothly with the rows.
        sizes = _UNSHARED + (1 - _UNSHARED) * np.sqrt(values) / np.sqrt(values).mean()
        factor = np.eye(len(moves))
        factor[np.ix_(moves, moves)] = (axes * np.sqrt(sizes)) @ axes.T
        tuning = tuning._replace(factor=factor)
    return tuning._replace(n_times=stop)


def _widths(times: np.ndarray, leaders: np.ndarray) -> np.ndarray:
    """Return the length of time that so many times span, at the pace of the latest ones."""
    now = np.arange(len(times))
    back = np.minimum(leaders, now)
    widths = (times - times[now - back]) * leaders / np.maximum(back, 1)
    widths[0] = widths[1] if len(widths) > 1 else 1.0
    return widths


def _step_path(window: Window, times: np.ndarray, blend: np.ndarray, encoding: Encoding) -> Path:
    """Return the path that moves to each blend as its time's targets arrive, in encoded units."""
    mean, center, scale = term_scales(encoding)
    slopes = np.eye(len(mean)) - mean[:, None] * _flags(encoding)
    to_coefficients = np.eye(len(mean) + 1)
    to_coefficients[1:] = np.column_stack([slopes @ center, slopes * scale])
    (start, stop), peaks = window.span(times), window.peaks(times)
    return Path(
        np.concatenate([[start], np.repeat(peaks, 2), [stop]]),
        np.repeat(np.arange(len(times) + 1), 2),
        np.vstack([np.zeros(blend.shape[1]), blend]),
        to_coefficients,
        0.0,
        np.concatenate([[start], peaks, [stop]]),
        "before",
    )


def _representation(
    tuning: Tuning, alpha: float, fit: PathFit, path: Path, features: Features, options: Options
) -> Representation:
    """Give the α and D in force, and what the models of the later half of the stream shared."""
    width, factor = len(features.encoding.terms), None
    if options.share is not None and width:
        factor = (np.eye(width) if tuning.factor is None else tuning.factor) / np.sqrt(width)
        alpha /= width
    slopes = path.vertices[len(path.vertices) // 2 :] @ path.to_coefficients[:, 1:]
    moment = slopes.T @ slopes
    moment = np.diag(np.diag(moment)) if options.share == "variables" else moment
    return Representation(alpha, factor, fit.objective, 0.0, 1, *read_sharing(moment, features))
