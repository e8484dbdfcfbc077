"""Each row's median, as a baseline plus a part for each column."""

from functools import partial

import numpy as np
import pandas as pd

from ...estimator import model_of
from ...grouped.explanation import explain_grouped
from ...inspection.explanations import Parts, background_terms, positions_of, sampled_parts
from ...tables.fitted_columns import schema_with_tasks
from ...tables.profile import Profile
from ..first_stage.location_scale import Moments
from ..first_stage.shapley import explain_ensemble, with_codes
from .prediction import Model, base_of, ensembles_of, predict_quantiles, quantiles_given


def explain_quantile(
    model: Model, frame: pd.DataFrame, profile: Profile | None, level: float, noncrossing: bool
) -> Parts:
    """Explain the quantile at ``level``, through the location and the scale that it depends on."""
    schema, levels, stage = model.schema, np.array([level]), model.first_stage
    if stage is None or (ensembles := ensembles_of(model)) is None:
        predict = partial(predict_quantiles, model, levels=levels, noncrossing=noncrossing)
        predict(frame)  # warns of new categories and tasks
        return sampled_parts(
            lambda rows: predict(rows)[:, 0], frame, schema_with_tasks(model), profile
        )
    x, background = schema.encoding.transform(frame), background_terms(schema.encoding, profile)
    owners = positions_of([term.column for term in schema.encoding.terms], schema)
    moments, n_columns = Moments(*stage.predict(frame, x)[:2]), len(schema.columns)

    inputs, grouped = (x, background, owners), None
    if (base := base_of(model)) is not None:
        grouped = model_of(base.model)
        inputs = with_codes(*inputs, grouped.schema, frame)
    location = explain_ensemble(ensembles.location, *inputs, n_columns)
    location = location.times(ensembles.unit, ensembles.center)
    if grouped is not None:
        own = explain_grouped(grouped, frame, profile).spread_over(grouped.schema, schema)
        location = location.plus(own.times(ensembles.location.base_weight))

    # The scale sees the location as a last column, whose part goes on to the location's columns.
    middle = float(np.mean(location.baseline))
    wider, typical = [
        np.column_stack([rows, (at - ensembles.level) / ensembles.spread])
        for rows, at in ((x, moments.location), (background, np.full(len(background), middle)))
    ]
    inner = explain_ensemble(
        ensembles.log_scale, wider, typical, np.append(owners, n_columns), n_columns + 1
    )
    log_scale = Parts(inner.baseline, inner.values[:, :-1])
    log_scale = log_scale.completed(inner.total, np.abs(location.values))
    ends = (np.clip(each, *ensembles.log_limits) for each in (inner.baseline, inner.total))
    log_scale = log_scale.rescaled(*ends).times(1.0, np.log(ensembles.unit * ensembles.narrowing))
    if grouped is not None:  # whose spread is the first grouping's doing
        log_scale.values[:, inputs[2][len(owners)]] += np.log(moments.scale) - log_scale.total
    usual = float(np.exp(np.median(log_scale.baseline)))

    def quantile(terms: np.ndarray, location: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return quantiles_given(model, terms, Moments(location, scale), levels, noncrossing)[:, 0]

    # The path's inputs go from typical to the row's own: the location, the scale, then any terms.
    terms = np.tile(np.median(background, axis=0), (len(x), 1))
    start = float(quantile(terms[:1], np.array([middle]), np.array([usual]))[0])
    moved, total = (
        quantile(terms, moments.location, np.full(len(x), usual)),
        quantile(terms, *moments),
    )
    parts = location.rescaled(start, moved).plus(log_scale.rescaled(0.0, total - moved))
    assert model.family.inputs is not None
    for owner in np.unique(owners[model.family.inputs.terms]):
        terms[:, owners == owner] = x[:, owners == owner]
        before, total = total, quantile(terms, *moments)
        parts.values[:, owner] += total - before
    return parts.completed(total, np.abs(parts.values))
