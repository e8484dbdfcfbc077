"""A drift model's forecasts explained, and scored on the latest rows that it has learned."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...inspection.explanations import Parts, positions_of, sampled_parts, sum_by_owner
from ...inspection.scores import RowScores, score_labels, score_points
from ...tables.data import Data
from ...tables.profile import Profile
from ...tables.schema import Schema
from ...warnings import UNSEEN, expecting
from .history import History
from .model import DriftModel
from .ranges import standardize, term_scales

_SCORED_ROWS = 2_000
_BLOCKS = 20  # of consecutive times, since errors come in runs


def explain_forecasts(
    model: DriftModel, frame: pd.DataFrame, profile: Profile | None
) -> tuple[Parts, Schema]:
    """Return the parts of each forecast, or of its log odds, and their columns: lags come last.

    The baseline is a typical target, or even odds. The time's part is how far from that the model
    of that time puts an average row.
    """
    raw, times = model.read(frame)
    total, encoding = model.evaluate(raw, times), model.features.encoding
    schema = replace(model.schema, columns=(*model.schema.columns, *model.lags.columns))
    if model.features.kind == "linear":
        average = standardize(encoding, term_scales(encoding)[0])
        slopes = model.path(model.theta(times))[:, 1:]
        owners = positions_of([term.column for term in encoding.terms], schema)
        each = slopes * (model.encode(raw, times) - average)
        values = sum_by_owner(each, owners, len(schema.columns))
    else:
        schema, values = (
            model.schema,
            sampled_parts(model.forecast, frame, model.schema, profile).values,
        )
    baseline = model.family.scale[0]
    values[:, schema.columns.index(schema.time)] = total - baseline - values.sum(axis=1)
    if model.calibration is not None:
        # Scaled by the slope of the line from zero to the log odds, or by its limit at zero.
        margins = np.where(total == 0, 1e-9, total)
        values *= (model.calibration.log_odds(margins, times) / margins)[:, None]
    return Parts(baseline, values), schema


def score_forecasts(model: DriftModel, rows: History) -> RowScores:
    """Score rows that are in time order, by the model of each one's time."""
    with expecting(*UNSEEN):
        made = model.forecast(rows.frame)
    step = np.unique(rows.times, return_inverse=True)[1]
    data = Data(rows.frame, rows.y, rows.weights, groups=step * _BLOCKS // (step[-1] + 1))
    if model.family.classes is None:
        return score_points(data, made)
    return score_labels(data, np.where(made > 0, 1.0, -1.0))


def score_latest(model: DriftModel) -> RowScores | None:
    """Score the latest quarter of the rows, if each was forecast from earlier ones alone."""
    history = model.history
    if history is None or not model.family.window.past_only:
        return None
    start = history.times[-min(len(history) // 4 + 1, _SCORED_ROWS)]
    if not (first := int(np.searchsorted(history.times, start))):
        return None
    scores = score_forecasts(model, history.since(start))
    # The constant to beat is that of the earlier rows: their own would know of any trend.
    mean, y = np.average(history.y[:first], weights=history.weights[:first]), scores.rows.y
    if model.family.classes is not None:
        return scores._replace(constant=1.0 * (y * mean <= 0))
    return scores._replace(constant=np.abs(y - mean) + 1e-9 * (abs(mean) + model.family.scale[1]))
