"""From rows to a model of quantiles: the target's scale, the first stage, then the path."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from ...grouped.regressor import AdditiveRegressor
from ...tables.bases import SplineBasis
from ...tables.data import Data
from ...tables.encoding import Encoding, column_name
from ...tables.inputs import task_columns
from ...tables.options import is_auto
from ...tables.schema import Schema
from ...tables.splits import make_splits
from ...wording import count
from ..core.family import Sample
from ..core.features import Features
from ..core.fitting import Encoded, candidate_bases, encode_rows, fit_at, fit_path, members
from ..core.folds import assign_folds, folds_as_given, folds_for, seed_of
from ..core.model import PathModel
from ..core.options import Options
from ..core.stage import FirstStage
from ..core.tuning import thin
from ..first_stage.ensemble import Rows
from ..first_stage.grouped import level_features
from ..first_stage.location_scale import Moments, fit_location_scale, no_base
from ..first_stage.shares import additive_shares
from ..first_stage.stored_rows import check_tasks, encode_apart, pooled_columns, store_rows
from ..first_stage.transform import Scale, Warp, find_atoms, winsorize
from ..first_stage.trend import base_columns, learner_inputs
from .family import Quantiles, resolution_of
from .location import Location, base_folds, grouped_regressor, least_squares, location_regressor
from .shape import PathInputs, find_shape_terms
from .stock import is_whole

_ATOM = 0.05  # the share of the rows from which a value is an atom
_LARGE_ATOM = 0.25  # and from which a model of the mean, shifted, cannot describe the rest
_PATH_ROWS = 8_000  # enough for its eight features; each row adds about 200 bytes to a model file
_ALPHA = 30.0  # on standardised residuals, a prior of about 0.1 on each coefficient
_TESTED = 5.0  # times that, for a column that is known to change the shape
_FEWEST_ROWS = 8


class Request(NamedTuple):
    """The options that only quantiles have."""

    span: tuple[float, float]
    task: Any
    location: Any
    logged: bool
    noncrossing: bool


def fit_quantiles(data: Data, options: Options, request: Request) -> PathModel[Quantiles]:
    """Fit the location, then the path of what it leaves."""
    model = _fit(data, options, request)
    return replace(model, family=replace(model.family, is_whole=is_whole(data.y)))


def _fit(data: Data, options: Options, request: Request) -> PathModel[Quantiles]:
    if request.logged:
        if bad := int(np.sum(data.y <= 0)):
            raise ValueError(
                f"The target is zero or negative in {count(bad, 'row')}, so it has no "
                "logarithm. Drop those rows, or fit the target as it is."
            )
        data = replace(data, y=np.log(data.y))
    task = getattr(request.location, "task", None) if request.task is None else request.task
    tasks = task_columns(data.frame, task)
    request = request._replace(task=task)
    check_tasks(data, tasks)
    if request.location in ("auto", "trees"):
        encoded = encode_apart(data, replace(options, seasonal=True), tasks, may_pool=True)
        if len(encoded.rows.x) >= _FEWEST_ROWS and np.ptp(winsorize(encoded.rows.target)):
            return _fit_staged(encoded, options, request, tasks)
        request = request._replace(location="least_squares")  # nothing could be held out
    return _fit_plain(data, options, request, tasks)


def _fit_staged(
    encoded: Encoded, options: Options, request: Request, tasks: list[Hashable]
) -> PathModel[Quantiles]:
    schema, merged, data, *_ = encoded
    seed, terms = seed_of(options.random_state), schema.encoding.terms
    strata = pd.factorize(data.frame[tasks[0]])[0] if tasks else np.zeros(len(data), int)
    split = folds_for(options.cv, encoded, strata, seed)
    x = learner_inputs(encoded, options.cv)
    rows = Rows.prepare(terms, x, split, seed)
    y, winsorized = merged.target[split.rows], winsorize(merged.target)
    given = members(encoded)[split.rows]
    pooled = pooled_columns(encoded)
    levels = [
        pd.factorize(data.frame[label].iloc[given], use_na_sentinel=False)[0]
        for label in (*tasks, *pooled)
    ]
    scale = _learn_scale(rows, merged, winsorized[split.rows], request, levels)

    base, start, self_influence = None, None, np.zeros(len(y))
    if levels:
        additive = grouped_regressor(request.task, options, base_columns(encoded, x), pooled)
        on_scale = replace(data, y=scale.forward(winsorized[encoded.place]))
        # Tasks are held out within themselves. A feature's folds must respect groups and time.
        folds = None if tasks else _row_folds(encoded, options, seed)
        base, held_out, _ = Location.learn(additive, on_scale, tasks, options, folds)
        start = Moments(*np.array(held_out)[:, given])
        fitted = base.predict(data.frame)[:, given]
        self_influence, rows = fitted[:2] - start, rows.with_codes(terms, fitted[2:])
    target, trees_only = scale.forward(winsorized[split.rows]), request.location == "trees"
    ensembles, moments = fit_location_scale(terms, rows, split, target, start, trees_only)

    few = thin(len(y), _PATH_ROWS)
    at, values, weights = scale.spread_atoms(y[few], split.weights[few])
    at = few[at]
    residuals = (values - moments.location[at]) / moments.scale[at]
    own, n_rows = Moments(*np.array(moments)[:, at]), float(split.weights.sum())
    known = np.column_stack([rankdata(each) / len(at) for each in own])
    known = np.hstack([np.cos(np.pi * known * frequency) for frequency in (1, 2, 3)])
    # A row that was cut into parts counts once.
    inflation = split.design_effect * len(at) / len(few)
    shaping = find_shape_terms(terms, rows.x[at, : len(terms)], residuals, known, inflation)
    inputs = PathInputs.learn(
        shaping, rows.x, moments, fades=bool(levels) and is_auto(options.basis)
    )
    family = Quantiles(
        request.span, request.logged, False, resolution_of(residuals), scale, n_rows, inputs=inputs
    )
    names = ["location", "log scale", *(f"shape: {terms[index].name}" for index in shaping)]
    frame = pd.DataFrame(inputs.read(rows.x[at], own), columns=names)
    model = _fit_shape(family, Data(frame, residuals, weights), options)

    location, spread = (each[rows.sample] for each in moments)
    widths = spread / scale.warp.slope(scale.backward(location))
    shares = additive_shares(rows, [column_name(term.column) for term in terms], np.log(widths))
    stored = store_rows(encoded, tasks, split.rows, split.folds, self_influence)
    stage = FirstStage(base, ensembles, stored)
    learned = replace(model.representation, column_shares=shares)
    return replace(model, schema=schema, first_stage=stage, representation=learned, sample=None)


def _row_folds(encoded: Encoded, options: Options, seed: int) -> np.ndarray:
    """The fold of each row given, for a grouped base."""
    strata = np.zeros(len(encoded.data), int)
    return folds_as_given(options.cv, encoded, strata, seed, base_folds(len(strata)))


def _learn_scale(
    rows: Rows, merged: Sample, y: np.ndarray, request: Request, levels: list[np.ndarray]
) -> Scale:
    atoms = find_atoms(winsorize(merged.target), merged.weights, _ATOM)
    # A floor or a cap says nothing of the shape of the rest, but the values of a grid do.
    used = np.flatnonzero(~np.isin(y[rows.sample], atoms if len(atoms) < 3 else []))
    used = used[thin(len(used), 10_000)]
    at = rows.sample[used]
    groups = [level_features(codes, y, rows.weights)[at] for codes in levels]
    warp = Warp.learn(np.hstack([rows.design[used], *groups]), y[at], rows.weights[at])
    # Among many rows none is negative, so the target cannot be.
    floor = 0.0 if merged.target.min() >= 0 and len(y) >= 30 and not request.logged else -np.inf
    return Scale.learn(merged.target, merged.weights, atoms, warp, floor)


def _fit_shape(family: Quantiles, residuals: Data, options: Options) -> PathModel[Quantiles]:
    """Fit the path of standardised residuals, over a few curves of each of its inputs."""
    frame, target, weights = residuals.arguments
    encoding = Encoding.learn(frame, list(frame.columns), weights)
    # The inputs after the first two have passed a test, so they need less of a penalty.
    chosen = [term._replace(scale=term.scale / _TESTED) for term in encoding.terms[2:]]
    encoding = replace(encoding, terms=(*encoding.terms[:2], *chosen))
    rows = Sample(encoding.transform(frame), target, weights)
    encoded = Encoded(
        Schema(tuple(frame.columns), encoding), rows, residuals, np.arange(len(target))
    )
    if is_auto(options.basis):
        curves = [(at, SplineBasis.learn(x, weights, rank=3)) for at, x in enumerate(rows.x.T)]
        features = Features(encoding, curves=tuple(pair for pair in curves if pair[1].rank))
    else:
        features = candidate_bases(family, encoded, options)[0]
    # With so few features there is little to share, and learning D would take ten more paths.
    share = None if is_auto(options.alpha) else options.share
    alpha = _ALPHA if is_auto(options.alpha) else options.alpha
    return fit_at(family, encoded.schema, features, rows, alpha, replace(options, share=share))


def _fit_plain(
    data: Data, options: Options, request: Request, tasks: list[Hashable]
) -> PathModel[Quantiles]:
    """Fit the model of Takeuchi et al.: a location, and a path over the columns themselves."""
    regressor = location_regressor(request.location, request.task, options)
    encoded = encode_apart(data, options, tasks)
    y, weights = encoded.rows.target, encoded.rows.weights
    atoms = find_atoms(y, weights, _ATOM)
    scale = Scale.snapping(y, atoms, bounded=request.noncrossing) if len(atoms) else None
    may_widen = request.noncrossing and request.location is not None
    if may_widen and len(find_atoms(y, weights, _LARGE_ATOM)):
        scale = Scale.learn(y, weights, atoms, Warp(), -np.inf)
    widened = scale if scale and scale.is_widened else None

    stage, moments = None, no_base(len(data))
    if regressor is not None:
        winsorized = winsorize(y)[encoded.place]
        on_scale = replace(data, y=widened.forward(winsorized) if widened else winsorized)
        stage, moments, common = Location.learn(regressor, on_scale, tasks, options)
        influence = stage.predict(data.frame)[:2] - moments
        influence *= isinstance(stage.model, AdditiveRegressor)
        split = assign_folds(encoded.rows.x, y, weights, seed_of(options.random_state), n_folds=4)
        influence = influence[:, members(encoded)[split.rows]]
        stored = store_rows(encoded, tasks, split.rows, split.folds, influence)
        stage = replace(stage, is_given=regressor is request.location)

    at = np.arange(len(data))
    if widened:
        # The values that an atom's rows get must depend on those rows alone, not on their order.
        rows, values, parts = widened.spread_atoms(y, weights)
        at, encoding = members(encoded)[rows], encoded.schema.encoding
        if not isinstance(options.cv, Integral):
            options = replace(options, cv=_carried_over(options.cv, encoded, rows))
        left = replace(
            data.take(at), y=(values - moments.location[at]) / moments.scale[at], weights=parts
        )
        encoded = encode_rows(left, options, exclude=tasks, encoding=encoding)
    elif stage is not None:
        left = replace(data, y=(data.y - moments.location) / moments.scale)
        encoded = encode_rows(left, options, exclude=tasks)
    if stage is None:  # the path's rows lose their location, so they also keep the target itself
        encoded = encoded._replace(rows=encoded.rows._replace(extra=(encoded.rows.target,)))

    is_own = stage is None and request.location is not None
    family = Quantiles(request.span, request.logged, is_own, unit=_unit(weights, options))
    model = fit_path(family, encoded, options)
    if stage is not None:
        x, _, merged_weights, *_ = encoded.rows
        merged = np.bincount(encoded.place, common[at] * encoded.data.weights) / merged_weights
        slopes, _ = least_squares(model.features, model.features.expand(x), merged, merged_weights)
        stage = replace(stage, projection=slopes)
    assert model.sample is not None
    n_rows, n_terms = max(len(y), weights.sum() / family.unit), len(encoded.schema.encoding.terms)
    n_spare = float(n_rows - min(n_terms, n_rows / 4))  # a wider basis is penalised
    family = replace(
        model.family, resolution=resolution_of(model.sample.target), scale=scale, n_spare=n_spare
    )
    model = replace(model, family=family)
    return model if stage is None else replace(model, first_stage=FirstStage(stage, None, stored))


def _unit(weights: np.ndarray, options: Options) -> float:
    """Return the weight that a tuned location is to count as one row.

    Where no row stands alone, the weights are a survey's or the table was repeated. Counting
    each copy would then loosen the ridge penalty, and leave a row's copies in when it is left out.
    """
    is_tuned = is_auto(options.alpha) and len(weights) >= 20
    return float(weights.mean()) if is_tuned and not weights.min() <= 1 <= weights.mean() else 1.0


def _carried_over(cv: Any, encoded: Encoded, rows: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Return the splits of the rows given as splits of these merged ``rows``."""
    splits = make_splits(cv, encoded.data, np.zeros(len(encoded.data), int), None)
    return [
        tuple(np.flatnonzero(np.isin(rows, encoded.place[side])) for side in split)
        for split in splits
    ]
