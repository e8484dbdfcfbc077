"""A drift model with one window: tune it, follow its path, and extend the path to later rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from ...progress import stage
from ...solvers.path import solve_path
from ...solvers.path.problem import center_and_spread
from ...tables.data import Data
from ...tables.encoding import Encoding
from ...tables.options import is_auto
from ..core.family import Sample
from ..core.features import evaluate_each
from ..core.fitting import Encoded, candidate_bases, encode_rows, fit_at
from ..core.model import require_rows
from ..core.options import Options
from ..core.tuning import thin
from .forward import candidate_widths, tune_forward
from .inputs import Ranges, raw_terms, term_scales
from .model import DriftModel, Odds, SplicedPath
from .times import Drift

KEPT_ROWS = 50_000  # only the rows in its window inform a time, so few can be spared
# Where several intercepts are optimal, the path keeps the one that it has. So an update starts this
# many times early, and by its first new time has what one long path would have.
_RUN_IN = 32
_CALIBRATION_ROWS = 4_000


def fit_fixed(
    family: Drift, data: Data, times: np.ndarray, window: Any, until: float, options: Options
) -> DriftModel:
    """Tune and learn D on the rows up to ``until``, then follow the path through them all."""
    early = times <= until
    known = encode(family, data.take(early), times[early], options)
    rows, schema = known.rows, replace(known.schema, time=family.axis.column)
    if family.classes is None:
        family = replace(family, scale=center_and_spread(rows.target))
    # A window holds few rows to learn curves from, so "auto" is the linear basis.
    basis = "linear" if is_auto(options.basis) else options.basis
    features = candidate_bases(family, known, replace(options, basis=basis))[0]
    width, alpha = _tune(family, rows._replace(x=features.expand(rows.x)), window, options)
    family = replace(family, window=family.window._replace(width=width))
    model = DriftModel(**vars(fit_at(family, schema, features, rows, alpha, options)))
    if not early.all():
        rows = encode(family, data, times, options, schema.encoding).rows
        learned, problem = model.representation, family.pose(features.expand(rows.x), rows)
        with stage("Following the path through time"):
            fit = solve_path(problem, learned.alpha, learned.factor)
        if learned.factor is None:
            learned = replace(learned, objective=fit.objective)
        model = replace(model, path=fit.path, representation=learned)

    # A model that looks both ways has seen each training row's columns by the time of that row.
    since = times[early].max() if family.window.past_only else times.max()
    ranges = Ranges.empty(float(since), rows.x.shape[1])
    ranges = ranges.widened(raw_terms(schema.encoding, data.frame), family.window.peaks(times))
    sample = rows.take(thin(len(rows.x), KEPT_ROWS))
    model = replace(model, ranges=ranges, sample=sample, resume=_latest(family, rows))
    return replace(model, odds=find_odds(model, rows if family.window.past_only else known.rows))


def encode(
    family: Drift, data: Data, times: np.ndarray, options: Options, encoding: Encoding | None = None
) -> Encoded:
    """Merge and encode the rows, in time order."""
    exclude = [family.axis.column]
    return encode_rows(data, options, exclude=exclude, by=times, extra=[times], encoding=encoding)


def _tune(family: Drift, stream: Sample, window: Any, options: Options) -> tuple[float, float]:
    """Return the window's width and α. The ``x`` of the ``stream`` holds its features."""
    design, times = stream.x, stream.extra[0]
    if is_auto(window):
        widths = candidate_widths(times, design.shape[1])
    else:
        widths = np.array([family.axis.length("window", window)])
        if widths[0] <= 1e3 * np.spacing(np.abs(times).max()):
            raise ValueError(f"window={window!r} is too short to hold any row. Widen it.")
    # Tuning takes D = I. A learned D has trace 1, so α is rescaled by the width of the basis.
    rescale = 1 if options.share is None else max(design.shape[1], 1)
    if is_auto(options.alpha):
        unit = (design.var(axis=0).mean() if design.size else 0.0) or 1.0
        alphas = unit / family.scale[1] * 4.0 ** np.arange(3, -4, -1)
    else:
        alphas = np.array([float(options.alpha) * rescale])
    width, alpha = widths[0], alphas[0]
    if len(widths) * len(alphas) > 1:
        width, alpha = tune_forward(family, stream, widths, alphas)
    return float(width), float(alpha / rescale if is_auto(options.alpha) else options.alpha)


def update_fixed(model: DriftModel, data: Data, times: np.ndarray, options: Options) -> DriftModel:
    """Extend the path over later rows, with the window, the scaling, α and D held fixed."""
    family, encoding, window = model.family, model.features.encoding, model.family.window
    sample = require_rows(model.sample, "An update")
    if model.resume is None and sample.fraction < 1 - 1e-9:
        raise ValueError(
            f"An update needs the latest rows, and this file of the first release holds only "
            f"{len(sample.x):,} of its rows. Fit the model again."
        )
    latest = _latest(family, sample) if model.resume is None else model.resume
    new = encode(family, data, times, options, encoding).rows
    rows = _joined(latest, new)

    last, start = latest.extra[0][-1:], model.path.edges[0]
    cut = window.peaks(last)[0] if window.past_only else min(last[0], times.min() - window.width)
    problem = family.pose(model.features.expand(rows.x), rows)
    peaks = window.peaks(np.unique(rows.extra[0]))
    first = min(peaks[max(np.searchsorted(peaks, cut) - _RUN_IN, 0)], cut)
    problem = problem._replace(span=(max(first, start), problem.span[1]))
    later = solve_path(problem, model.representation.alpha, model.representation.factor).path
    path: Any = SplicedPath.join(model.path, float(cut), later) if cut >= start else later

    ranges = model.ranges
    if ranges is not None:
        ranges = ranges.widened(raw_terms(encoding, data.frame), window.peaks(times))
        ranges = ranges if window.past_only else ranges._replace(since=float(times.max()))
    whole = _joined(sample, new.take(thin(len(new.x), round(sample.fraction * len(new.x)))))
    whole = whole._replace(fraction=sample.fraction)
    whole = whole.take(thin(len(whole.x), KEPT_ROWS)) if len(whole.x) > 2 * KEPT_ROWS else whole
    odds = model.odds
    model = replace(model, path=path, ranges=ranges, sample=whole, resume=_latest(family, rows))
    if odds is not None and window.past_only:
        odds = _learn_odds(model, odds, rows.take(np.flatnonzero(rows.extra[0] >= times.min())))
    return replace(model, odds=odds)


def _latest(family: Drift, rows: Sample) -> Sample:
    """Return the rows that bear on the times which a later row could change, and on the run-in."""
    times, (width, past_only, _) = rows.extra[0], family.window
    distinct = np.unique(times)
    changed = np.searchsorted(distinct, times[-1] - (0 if past_only else width))
    first = np.searchsorted(times, distinct[max(changed - _RUN_IN, 0)] - width)
    return rows.take(np.arange(first, len(times)))._replace(fraction=1.0)


def _joined(old: Sample, new: Sample) -> Sample:
    x, target, weights = (np.concatenate(pair) for pair in zip(old[:3], new[:3], strict=True))
    return Sample(x, target, weights, extra=(np.append(old.extra[0], new.extra[0]),))


def find_odds(model: DriftModel, rows: Sample) -> Odds | None:
    """Learn what a classifier's margins are worth, from rows that they have not seen."""
    if model.family.classes is None:
        return None
    if model.family.window.past_only:
        return _learn_odds(model, Odds.constant(), rows)
    # Every row is inside its own window, so a quarter of the latest are left out of another path.
    rows = rows.take(np.arange(len(rows.x))[-_CALIBRATION_ROWS:])
    is_test = np.random.default_rng(0).permutation(len(rows.x)) % 4 == 3
    if not is_test.any():
        return Odds.constant()
    train, test = rows.take(np.flatnonzero(~is_test)), rows.take(np.flatnonzero(is_test))
    problem = model.family.pose(model.features.expand(train.x), train)
    path = solve_path(problem, 0.75 * model.representation.alpha, model.representation.factor).path
    fits = path(np.clip(test.extra[0], *problem.span))
    scores = test.target * np.arcsinh(evaluate_each(model.features.expand(test.x), fits))

    def loss(slope: float) -> float:
        # One more row on the wrong side keeps the slope finite where the classes are separable.
        return test.weights @ np.logaddexp(0, -slope * scores) + np.logaddexp(0, slope)

    return Odds.constant(float(minimize_scalar(loss, bounds=(0.01, 20)).x))


def _learn_odds(model: DriftModel, odds: Odds, rows: Sample) -> Odds:
    times, (_, center, scale) = rows.extra[0], term_scales(model.features.encoding)
    margins = model.evaluate(rows.x * scale + center, times)
    return odds.learning(margins, rows, model.family.window.peaks(times))
