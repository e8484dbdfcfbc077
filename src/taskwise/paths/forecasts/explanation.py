"""A forecast's median as a typical level, plus a part for each of the user's columns."""

from functools import partial

import numpy as np
from scipy.special import exprel

from ...inspection.explanations import Parts, positions_of
from ..first_stage.shapley import explain_ensemble
from .features import HISTORY
from .history import History, Panel
from .learner import Learner
from .model import ForecastModel, Wanted
from .past import Past, Tasks


def explain_medians(model: ForecastModel, wanted: Wanted) -> Parts:
    """The baseline is the median series' recent level, and the task's part leads to the row's own.

    The other columns have their lifts, and their Shapley values in the correction. The time has
    the rest: the season, the trend, and what the correction makes of the series' own past.
    """
    history, roles = model.history, model.history.roles
    medians = model.quantiles(wanted, np.array([0.5]))[:, 0]
    span = 4 * model.learner.design.periods.main
    levels = np.concatenate(history.shards.collect(partial(_recent_levels, span)))
    baseline, is_new = float(np.median(levels)), wanted.series < 0
    values = np.zeros((len(medians), len(model.schema.columns)))
    if history.sources and not is_new.all():
        own, work = wanted.take(~is_new), partial(_parts_of_columns, model.learner)
        parts, order = history.on_blocks(work, *own.tasks(history.end), own.known)
        places = positions_of([*roles.known, *roles.past], model.schema)
        values[np.ix_(~is_new, places)] = np.vstack(parts)[order]
    if roles.task is not None:
        own_levels = np.where(is_new, medians, levels[wanted.series])
        values[:, model.schema.columns.index(roles.task)] = own_levels - baseline
    values[:, model.schema.columns.index(roles.time)] = medians - baseline - values.sum(axis=1)
    return Parts(baseline, values)


def _recent_levels(span: int, panel: Panel) -> np.ndarray:
    rows = np.arange(len(panel.series))
    ends = np.full(len(rows), panel.values.shape[1] - 1)
    return Past(panel.values, Tasks(rows, ends, np.ones_like(rows))).mean(span)


def _parts_of_columns(
    learner: Learner,
    history: History,
    panel: Panel,
    series: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    known: np.ndarray,
) -> np.ndarray:
    correction, n_columns = learner.correction, len(history.sources)
    described = learner.design.describe(history, panel, Tasks(series, origins, steps), known)
    base, logs, values = described.anchors.base, described.lifts, np.zeros((len(known), n_columns))
    # The base would be exp(−Σ logs) of itself at the columns' usual values.
    values[:, : logs.shape[1]] = logs * (base * exprel(-logs.sum(axis=1).clip(-5, 5)))[:, None]
    if correction is None:
        return values
    x = correction.encode(described, history.sources)
    owners = np.where(correction.owners == HISTORY, n_columns, correction.owners)
    parts = explain_ensemble(correction.location, x, correction.background, owners, n_columns + 1)
    return values + described.anchors.unit[:, None] * parts.values[:, :n_columns]
