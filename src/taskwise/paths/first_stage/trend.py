"""Whether the level of the target at one time says anything of its level later."""

from collections.abc import Hashable
from typing import Any, Literal

import numpy as np

from ...tables.options import is_auto
from ...tables.splits import find_time, time_blocks
from ..core.fitting import Encoded
from ..core.tuning import thin

_ROWS, _TERMS = 20_000, 200
_BLOCKS, _RECENT, _AHEAD = 20, 2, 5  # blocks of time: in all, in a recent level, and forecast
_LEAST_HARM = 0.002  # of the squared error; a harmless trend may matter in an interaction


def learner_inputs(encoded: Encoded, cv: Any) -> np.ndarray:
    """Return the encoded rows, with the trend of their time held at zero if it would mislead.

    A spell of bad weather moves the target for weeks. Trees learn that from the date and carry the
    last spell into all the future, and folds with training rows on both sides do not show the harm.
    So three forecasts of the level are tried from rolling origins: the mean so far, the recent
    mean, and a line. Under ``cv="auto"`` the trend is dropped if the first is the best.
    """
    terms, (x, y, weights, *_) = encoded.schema.encoding.terms, encoded.rows
    columns = [source.column for source in encoded.schema.encoding.sources]
    if not is_auto(cv) or (time := find_time(encoded.data.frame[columns])) is None:
        return x
    at = next(index for index, term in enumerate(terms) if term.column == time)
    few = thin(len(x), _ROWS)
    blocks = np.unique(time_blocks(x[few, at], weights[few], _BLOCKS), return_inverse=True)[1]
    others = np.delete(x[few], at, axis=1)[:, :_TERMS]
    residuals, weights = _residuals(others, y[few], weights[few]), weights[few]
    mass = np.bincount(blocks, weights)
    times, *levels = (
        np.bincount(blocks, weights * each) / mass for each in (x[few, at], *residuals.T)
    )
    mean, *trends = _forecast_errors(times, np.column_stack(levels))
    noise = np.average(np.sum(residuals**2, axis=1), weights=weights)
    if min(trends) <= mean + _LEAST_HARM * noise:
        return x
    return np.where(np.arange(len(terms)) == at, 0.0, x)


def base_columns(encoded: Encoded, x: np.ndarray) -> list[Hashable] | Literal["all"]:
    """Return a grouped base's features: without the time, if ``x`` is without its trend."""
    terms, sources = encoded.schema.encoding.terms, encoded.schema.encoding.sources
    columns = [source.column for source in sources]
    time = find_time(encoded.data.frame[columns])
    at = next((index for index, term in enumerate(terms) if term.column == time), None)
    if at is None or x[:, at].any():
        return "all"
    return [column for column in columns if column != time]


def _residuals(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return what a ridge model leaves of whether ``y`` exceeds each of its sextiles.

    Indicators take no harm from outliers, and follow the spread as well as the level.
    """
    cuts = np.unique([y.min(), *np.quantile(y, np.arange(1, 6) / 6, method="lower")])
    above, design = 1.0 * (y[:, None] > cuts), np.column_stack([np.ones(len(y)), x])
    weighted = design.T * weights / weights.mean()
    gram = weighted @ design + np.eye(design.shape[1])
    return above - design @ np.linalg.solve(gram, weighted @ above)


def _forecast_errors(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the mean squared errors of the mean so far, the recent mean and a line."""
    errors = []
    for origin in range(max(len(times) // 3, 2), len(times)):
        past, ahead = levels[:origin], slice(origin, origin + _AHEAD)
        line = np.vander(times[ahead], 2) @ np.polyfit(times[:origin], past, 1)
        forecasts = past.mean(axis=0), past[-_RECENT:].mean(axis=0), line
        errors.append([np.sum((levels[ahead] - each) ** 2, axis=1).mean() for each in forecasts])
    return np.mean(errors, axis=0) if errors else np.zeros(3)
