"""A drift model with one window: tune it, follow its path, and extend the path to later rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from ...io.durations import Duration
from ...progress import stage
from ...solvers.path import solve_path
from ...solvers.path.problem import center_and_spread
from ...tables.options import is_auto
from ...warnings import UnseenCategoryWarning, expecting
from ..core.family import Sample
from ..core.features import evaluate_each
from ..core.fitting import candidate_bases, fit_at
from ..core.model import require_rows
from ..core.options import Options
from ..core.tuning import thin
from .calibration import Calibration
from .model import DriftModel
from .ranges import Ranges, raw_terms, term_scales
from .selection import select_window
from .splicing import SplicedPath
from .stream import STORED_ROWS, Stream

# Where several intercepts are optimal, the path keeps the one that it has. So an update starts this
# many times early, and by its first changed time has what one long path would have.
_BURN_IN = 32
_CALIBRATION_ROWS = 4_000


@dataclass(frozen=True)
class FixedWindow:
    """The `Tracker` with one window, whose scales, α and D are learned once."""

    length: Duration | None  # None to choose it
    is_adaptive = False

    def fit(self, stream: Stream, options: Options) -> DriftModel:
        """Tune and learn D on the early rows, then follow the path through them all."""
        times = stream.history.times
        until = times[-1] if stream.tuned_until == np.inf else stream.tuned_until
        early = stream.between(-np.inf, until)
        family, known = stream.family, early.encode(options)
        rows, encoding = known.rows, known.schema.encoding
        if family.classes is None:
            family = replace(family, scale=center_and_spread(rows.target))
        # A window holds few rows to learn curves from, so "auto" is the linear basis.
        basis = "linear" if is_auto(options.basis) else options.basis
        features = candidate_bases(family, known, replace(options, basis=basis))[0]
        window, alpha = select_window(
            family, rows._replace(x=features.expand(rows.x)), self.length, options
        )
        family = replace(family, window=window)
        fitted = fit_at(family, stream.schema(encoding), features, rows, alpha, options)
        if until < times[-1]:
            rows = stream.encode(options, encoding).rows
            learned, problem = fitted.representation, family.pose(features.expand(rows.x), rows)
            with stage("Following the path through time"):
                fit = solve_path(problem, learned.alpha, learned.factor)
            if learned.factor is None:
                learned = replace(learned, objective=fit.objective)
            fitted = replace(fitted, path=fit.path, representation=learned)

        # A model that looks both ways has seen each training row's columns by the time of that row.
        since = (early if window.past_only else stream).history.times[-1]
        raw = raw_terms(encoding, stream.with_lags().frame)
        first = pd.Index(family.time_range[:1], name=family.axis.column)
        model = DriftModel(
            **vars(replace(fitted, sample=rows.take(thin(len(rows.x), STORED_ROWS)))),
            tracker=self,
            history=stream.history,
            lags=stream.lags,
            tuned_until=float(until),
            ranges=Ranges.empty(float(since), raw.shape[1]).update(raw, window.peaks(times)),
            windows=pd.Series(window.width, first, name="window"),
        )
        return replace(
            model, calibration=calibrate(model, rows if window.past_only else known.rows)
        )

    def update(
        self, model: DriftModel, stream: Stream, since: float, options: Options
    ) -> DriftModel:
        """Solve the path again from ``since``. Only a change to the early rows is a new fit."""
        if since <= model.tuned_until or stream.lags.columns != model.lags.columns:
            return self.fit(stream, options)
        family, encoding, window = stream.family, model.features.encoding, stream.family.window
        cut, start = _restart(stream, model.family.last_time, since)
        with expecting(UnseenCategoryWarning):
            _, rows, data, *_ = (latest := stream.between(start)).encode(options, encoding)
        problem = family.pose(model.features.expand(rows.x), rows)
        peaks = window.peaks(rows.extra[0])
        distinct = np.unique(peaks)
        first = min(distinct[max(int(np.searchsorted(distinct, cut)) - _BURN_IN, 0)], cut)
        problem = problem._replace(span=(max(first, model.path.edges[0]), problem.span[1]))
        path = solve_path(problem, model.representation.alpha, model.representation.factor).path

        changed = np.flatnonzero(peaks >= peaks[np.searchsorted(rows.extra[0], since)])
        new, times = rows.take(changed), latest.history.times
        is_changed = times >= new.extra[0][0]
        raw = raw_terms(encoding, data.frame[is_changed], warn=True)
        ranges = model.ranges.update(raw, window.peaks(times)[is_changed])
        model = replace(
            model,
            schema=stream.schema(encoding),
            path=SplicedPath.join(model.path, cut, path) if cut >= model.path.edges[0] else path,  # type: ignore[arg-type]
            family=family,
            sample=_extended(require_rows(model.sample, "An update"), new),
            history=stream.history,
            lags=stream.lags,
            ranges=ranges
            if window.past_only
            else ranges._replace(since=max(ranges.since, times[-1])),
        )
        if model.calibration is None or not window.past_only:
            return model
        return replace(model, calibration=_track_calibration(model, model.calibration, new))


def _restart(stream: Stream, last: float, since: float) -> tuple[float, float]:
    """Return the θ up to which the path stands, and the time of the first row needed after it."""
    window, times = stream.family.window, stream.history.times

    def earlier(time: float) -> float:
        return float(window.axis.shift(np.array([time]), window.length.times(-1))[0])

    changed = min(last, since if window.past_only else earlier(since))
    first = int(np.searchsorted(times, changed))
    for _ in range(_BURN_IN):
        first = int(np.searchsorted(times, times[max(first - 1, 0)]))
    # Months and days differ in length, so a little more than a window is taken.
    return float(window.peaks(np.array([changed]))[0]), times[first] - 1.2 * window.width


def _extended(sample: Sample, new: Sample) -> Sample:
    """Put a like share of the ``new`` rows in the place of the sample's rows of their times."""
    old = sample.take(np.flatnonzero(sample.extra[0] < new.extra[0][0]))
    new = new.take(thin(len(new.x), round(sample.fraction * len(new.x))))
    x, target, weights = (np.concatenate(pair) for pair in zip(old[:3], new[:3], strict=True))
    whole = Sample(x, target, weights, sample.fraction, (np.append(old.extra[0], new.extra[0]),))
    return whole.take(thin(len(x), STORED_ROWS)) if len(x) > 2 * STORED_ROWS else whole


def calibrate(model: DriftModel, rows: Sample) -> Calibration | None:
    """Learn what a classifier's margins are worth, from rows that they have not seen."""
    if model.family.classes is None:
        return None
    if model.family.window.past_only:
        return _track_calibration(model, Calibration.constant(), rows)
    # Every row is inside its own window, so a quarter of the latest are left out of another path.
    rows = rows.take(np.arange(len(rows.x))[-_CALIBRATION_ROWS:])
    is_test = np.random.default_rng(0).permutation(len(rows.x)) % 4 == 3
    if not is_test.any():
        return Calibration.constant()
    train, test = rows.take(np.flatnonzero(~is_test)), rows.take(np.flatnonzero(is_test))
    problem = model.family.pose(model.features.expand(train.x), train)
    path = solve_path(problem, 0.75 * model.representation.alpha, model.representation.factor).path
    fits = path(np.clip(test.extra[0], *problem.span))
    scores = test.target * np.arcsinh(evaluate_each(model.features.expand(test.x), fits))

    def loss(slope: float) -> float:
        # One more row on the wrong side keeps the slope finite where the classes are separable.
        return test.weights @ np.logaddexp(0, -slope * scores) + np.logaddexp(0, slope)

    return Calibration.constant(float(minimize_scalar(loss, bounds=(0.01, 20)).x))


def _track_calibration(model: DriftModel, calibration: Calibration, rows: Sample) -> Calibration:
    times, (_, center, scale) = rows.extra[0], term_scales(model.features.encoding)
    margins = model.evaluate(rows.x * scale + center, times)
    return calibration.update(margins, rows, model.family.window.arrivals(times))
