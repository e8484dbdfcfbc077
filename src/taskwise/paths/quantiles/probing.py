"""Quantiles of a model's stored rows, each from a fit that has not seen that row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...grouped.regressor import AdditiveRegressor
from ...warnings import UNSEEN, expecting
from ..core.drivers import Probe, decode, refit_folds
from ..core.features import evaluate
from ..core.model import require_rows
from ..first_stage.kept import Kept
from ..first_stage.location_scale import Placed
from ..first_stage.target import tame
from .family import pinball
from .location import Location
from .predicting import Model, base_of, path_design, restore
from .staged import Staged, no_base


class HeldOut(NamedTuple):
    """A model's stored rows, and its quantiles at any levels for altered copies of them."""

    probe: Callable[[np.ndarray], Probe]  # at some levels
    y: np.ndarray  # in the units of the probe's predictions


def has_stored_rows(model: Model) -> bool:
    return (model.sample if model.first_stage is None else model.first_stage.kept) is not None


def quantile_probe(model: Model, levels: np.ndarray, random_state: Any) -> Probe:
    return hold_out(model, random_state).probe(levels)


def hold_out(model: Model, random_state: Any, *, in_logs: bool = False) -> HeldOut:
    """With ``in_logs``, a model of the logarithm stays in log units."""
    family, stage, encoding = model.family, model.first_stage, model.schema.encoding
    if stage is None:
        refits = refit_folds(model, _with_targets(model), random_state)
        table, y, weights, *_ = refits.rows
        y, groupings = y if family.scale is None else family.scale.backward(y), ()
    else:
        kept: Kept = require_rows(stage.kept, "Reading a model's drivers")
        table, groupings, y, weights, *_ = kept
        place = _placing(model, kept)
    unlog = np.exp if family.logged and not in_logs else np.asarray
    y = unlog(y)

    def probe(levels: np.ndarray) -> Probe:
        ranks = np.argsort(np.argsort(levels))
        coefficients = model.coefficients(levels)
        if stage is None:
            refitted = refits.predictor(
                model, lambda design, path, offset: evaluate(design, path(levels) + offset)
            )

        def predict(altered: np.ndarray, rows: np.ndarray) -> np.ndarray:
            if stage is None:
                placed, values = no_base(len(rows)), refitted(altered, rows)
            else:
                placed = place(altered, rows)
                design = path_design(model, altered[:, : len(encoding.terms)], placed)
                values = evaluate(design, coefficients)
            return unlog(restore(family, placed, np.sort(values)[:, ranks]))

        def losses(quantiles: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return pinball(y[rows], quantiles, levels)

        return Probe(encoding, table, weights, predict, losses, groupings)

    return HeldOut(probe, y)


def _with_targets(model: Model) -> Any:
    """Return the path's stored rows with the target as it was before least squares."""
    rows = require_rows(model.sample, "Reading a model's drivers")
    if rows.extra:
        return rows._replace(target=rows.extra[0])
    # A file of the first release holds the residuals alone.
    return rows._replace(target=rows.target + evaluate(model.features.expand(rows.x), model.offset))


def _placing(model: Model, kept: Kept) -> Callable[[np.ndarray, np.ndarray], Placed]:
    """Return the function that gives altered rows their location and scale out of fold."""
    stage, base, encoding = model.first_stage, base_of(model), model.schema.encoding

    def as_frame(table: np.ndarray) -> Any:
        return decode(encoding, kept.groupings, table)[list(model.schema.columns)]

    # An additive model knows each row's pull on its own fit. Any other is fitted again.
    refits: dict[int, Location] = {}
    if base is not None and not isinstance(base.model, AdditiveRegressor):
        scale, y = model.family.scale, tame(kept.y)
        y = scale.forward(y) if scale and scale.is_widened else y
        for fold in np.unique(kept.folds):
            train = kept.folds != fold
            refits[fold] = base.refitted(as_frame(kept.table[train]), y[train], kept.weights[train])

    @expecting(*UNSEEN)
    def place(table: np.ndarray, rows: np.ndarray) -> Placed:
        placed, folds = no_base(len(rows)), kept.folds[rows]
        if refits:
            for fold in np.unique(folds):
                own = folds == fold
                placed.location[own] = refits[fold].predict(as_frame(table[own])).location
        elif base is not None:
            location, scale = base.predict(as_frame(table))
            placed = Placed(location - kept.pull[rows], scale)
        if isinstance(stage, Staged):
            placed = stage.ensembles.predict(table[:, : len(encoding.terms)], placed, folds)
        return placed

    return place
