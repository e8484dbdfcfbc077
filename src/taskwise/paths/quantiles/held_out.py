"""Quantiles of a model's stored rows, each from a fit that has not seen that row."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...inspection.scores import RowScores, score_quantiles, scored_levels
from ...tables.data import RowSource
from ..core.drivers import Probe, held_out_scores, refit_folds
from ..core.features import evaluate
from ..core.model import require_rows
from ..core.stage import StoredRows
from ..first_stage.location_scale import Moments, no_base
from ..first_stage.transform import winsorize
from .family import pinball
from .prediction import Model, path_design, restore


class HeldOut(NamedTuple):
    """A model's stored rows, and its quantiles at any levels for altered copies of them."""

    probe: Callable[[np.ndarray], Probe]  # at some levels
    y: np.ndarray  # in the units of the probe's predictions
    stored: StoredRows | None  # of a first stage

    def widened(self, errors: np.ndarray, influences: np.ndarray) -> np.ndarray:
        """Raise standard errors to those by cluster, given each row's part in the estimates."""
        return np.fmax(errors, self.stored.clustered_errors(influences)) if self.stored else errors


def has_stored_rows(model: Model) -> bool:
    return model.stored_rows() is not None


def quantile_probe(model: Model, levels: np.ndarray, random_state: Any) -> Probe:
    return hold_out(model, random_state).probe(levels)


def score_out_of_fold(model: Model, training: RowSource) -> RowScores | None:
    """Score the stored rows, if the first stage has a model for each fold."""
    stage = model.first_stage
    if stage is None or stage.ensembles is None or stage.stored is None:
        return None
    held_out, levels = hold_out(model, None), scored_levels(model.family.span)
    quantiles = held_out.probe(levels).predict(stage.stored.table, np.arange(len(held_out.y)))
    return score_quantiles(stage.stored.as_data(held_out.y, training), quantiles, levels)


def hold_out(model: Model, random_state: Any, *, in_logs: bool = False) -> HeldOut:
    """With ``in_logs``, a model of the logarithm stays in log units."""
    family, stage, encoding = model.family, model.first_stage, model.schema.encoding
    groupings: tuple[pd.Index, ...] = ()
    if stage is None:
        # The path's own target is what least squares left.
        sample = require_rows(model.sample, "Reading a model's drivers")
        refits = refit_folds(model, sample._replace(target=sample.extra[0]), random_state)
        table, y, weights, *_ = refits.rows
        y = y if family.scale is None else family.scale.backward(y)
    else:
        stored = require_rows(stage.stored, "Reading a model's drivers")
        table, groupings, y, weights, *_ = stored
        fitted, scale = winsorize(y), family.scale
        fitted = scale.forward(fitted) if scale and scale.is_widened else fitted
        scores = held_out_scores(stage, model.schema, stored._replace(y=fitted))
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
                moments, values = no_base(len(rows)), refitted(altered, rows)
            else:
                moments = Moments(*scores(altered, rows)[:2])
                design = path_design(model, altered[:, : len(encoding.terms)], moments)
                values = evaluate(design, coefficients)
            return unlog(restore(family, moments, np.sort(values)[:, ranks]))

        def losses(quantiles: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return pinball(y[rows], quantiles, levels)

        return Probe(encoding, table, weights, predict, losses, groupings)

    return HeldOut(probe, y, stage.stored if stage else None)
