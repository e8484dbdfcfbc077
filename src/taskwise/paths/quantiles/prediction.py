"""Quantiles and probabilities from a fitted model."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ...solvers.threads import map_threads
from ...warnings import DataWarning, warn
from ...wrappers.protocols import Learner
from ..core.features import evaluate, evaluate_each
from ..core.model import PathModel
from ..first_stage.location_scale import LocationScaleModel, Moments, no_base
from .family import Quantiles
from .location import Location

_CHUNK = 8_192  # rows predicted at once

Model = PathModel[Quantiles]
Work = Callable[[np.ndarray, Moments, slice], np.ndarray]  # on some rows' features of the path


def predict_quantiles(
    model: Model, frame: pd.DataFrame, levels: np.ndarray, noncrossing: bool
) -> np.ndarray:
    """Return shape (n, k) for k levels, or for each row's own, given with shape (n, 1)."""
    values = _map_rows(model, frame, _reader(model, levels, noncrossing))
    return np.exp(values) if model.family.logged else values


def quantiles_given(
    model: Model, x: np.ndarray, moments: Moments, levels: np.ndarray, noncrossing: bool
) -> np.ndarray:
    """As `predict_quantiles`, for encoded rows with these ``moments``."""
    values = _map_chunks(model, x, moments, _reader(model, levels, noncrossing))
    return np.exp(values) if model.family.logged else values


def _reader(model: Model, levels: np.ndarray, noncrossing: bool) -> Work:
    by_row = levels.ndim == 2
    grid = model.family.grid
    right = np.clip(np.searchsorted(grid, levels, "right"), 1, len(grid) - 1)
    part = (levels - grid[right - 1]) / (grid[right] - grid[right - 1])
    coefficients = model.coefficients(grid if noncrossing else levels.ravel())

    def read(design: np.ndarray, moments: Moments, rows: slice) -> np.ndarray:
        if noncrossing:
            table = np.sort(evaluate(design, coefficients))
            at, share = (right[rows], part[rows]) if by_row else (right[None], part)
            low, high = (np.take_along_axis(table, each, axis=1) for each in (at - 1, at))
            values = np.minimum(low + share * (high - low), high)
        elif by_row:
            values = evaluate_each(design, coefficients[rows])[:, None]
        else:
            values = evaluate(design, coefficients)
        return restore(model.family, moments, values)

    return read


def predict_cdf(model: Model, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
    family, grid = model.family, model.family.grid
    if family.logged:
        y = np.log(np.maximum(y, np.finfo(float).tiny))
    if family.scale is not None:  # the whole of an atom counts
        low, high = family.scale.limits
        y = np.select([y < low, y >= high], [-1e150, 1e150], family.scale.forward(y, 1.0))
    on_grid = model.coefficients(grid)

    def invert(design: np.ndarray, moments: Moments, rows: slice) -> np.ndarray:
        table = np.sort(evaluate(design, on_grid))
        values = (y[rows] - moments.location) / np.maximum(
            moments.scale, 1e-100
        ) + family.resolution
        passed = np.sum(table <= values[:, None], axis=1)
        left, right = np.maximum(passed - 1, 0), np.minimum(passed, len(grid) - 1)
        low, high = (table[np.arange(len(table)), side] for side in (left, right))
        part = (values - low) / np.where(left < right, high - low, np.inf)
        return grid[left] + part * (grid[right] - grid[left])

    return _map_rows(model, frame, invert)


def restore(family: Quantiles, moments: Moments, values: np.ndarray) -> np.ndarray:
    """Turn the path's values into quantiles of the target, or of its logarithm."""
    values = moments.location[:, None] + moments.scale[:, None] * values
    return values if family.scale is None else family.scale.backward(values)


def path_design(model: Model, x: np.ndarray, moments: Moments) -> np.ndarray:
    """Return the path's features of encoded rows, to which the first stage gave ``moments``."""
    if inputs := model.family.inputs:
        terms = model.features.encoding.terms
        x = inputs.read(x, moments) - [term.center for term in terms]
        x /= [term.scale for term in terms]
        return model.features.expand(x) * inputs.shares(moments)[:, None]
    return model.features.expand(x)


def _map_rows(model: Model, frame: pd.DataFrame, work: Work) -> np.ndarray:
    stage, x = model.first_stage, model.schema.encoding.transform(frame)
    moments = no_base(len(x)) if stage is None else Moments(*stage.predict(frame, x)[:2])
    return _map_chunks(model, x, moments, work)


def _map_chunks(model: Model, x: np.ndarray, given: Moments, work: Work) -> np.ndarray:
    """Apply ``work`` to a few rows at a time, which bounds the memory."""

    def on_chunk(rows: slice) -> np.ndarray:
        moments = Moments(given.location[rows], given.scale[rows])
        return work(path_design(model, x[rows], moments), moments, rows)

    chunks = [slice(start, start + _CHUNK) for start in range(0, len(x), _CHUNK)]
    return np.concatenate(map_threads(on_chunk, chunks))


def base_of(model: Model) -> Location | None:
    """Return the regressor in a model's first stage, if it has one."""
    return model.first_stage.base if model.first_stage else None


def ensembles_of(model: Model) -> LocationScaleModel | None:
    return model.first_stage.ensembles if model.first_stage else None


def location_regressor_of(model: Model) -> Learner | None:
    base = base_of(model)
    return base.model if base else None


def location_kind(model: Model) -> str | None:
    if ensembles := ensembles_of(model):
        return ensembles.kind
    if base := base_of(model):
        return "regressor" if base.is_given else "least_squares"
    return "least_squares" if model.family.least_squares else None


def rows_needed(coverage: float) -> int:
    """Return the rows of which two can be expected beyond each limit of an interval."""
    return int(np.ceil(4 / (1 - coverage) - 1e-9))


def check_enough_rows(model: Model, coverage: float) -> None:
    """Warn where the limits rest on the few most extreme rows, and so lie too close together."""
    if model.family.n_spare < rows_needed(coverage):
        warn(
            f"A {100 * coverage:g}% interval needs at least {rows_needed(coverage):,} rows beyond "
            f"those spent on the columns, and this model had {model.family.n_spare:,.0f}. It will "
            "cover less than that. Fit on more rows, or ask for a lower coverage.",
            DataWarning,
        )
