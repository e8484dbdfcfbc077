"""Format 2 had three kinds of first stage, each with its own stored rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ....paths.core.features import evaluate
from ....paths.core.model import PathModel
from ....paths.core.stage import FirstStage, StoredRows
from ....paths.costs.external import ExternalClassifier
from ....paths.costs.stack import Stack
from ....paths.first_stage.ensemble import Ensemble
from ....paths.first_stage.location_scale import LocationScaleModel
from ....paths.quantiles.family import Quantiles
from ....paths.quantiles.location import Location
from ....paths.quantiles.shape import PathInputs
from ....paths.quantiles.stock import is_whole

Stage = FirstStage[Any, Any]


class _CostStage(NamedTuple):
    scorer: Ensemble | ExternalClassifier
    kind: str
    path_weight: float
    kept: StoredRows | None


class _QuantileStage(NamedTuple):
    ensembles: LocationScaleModel
    base: Stage | None
    limits: np.ndarray
    kept: StoredRows | None


def _with_spread(kept: StoredRows | None) -> StoredRows | None:
    """Only a row's influence on its own location was stored."""
    return kept and kept._replace(self_influence=np.outer([1, 0], kept.self_influence))


def _location(kept: StoredRows | None, **fields: Any) -> Stage:
    return FirstStage(Location(**fields), None, _with_spread(kept))


def _path_model(**fields: Any) -> PathModel[Any]:
    if isinstance(old := fields["first_stage"], _QuantileStage):
        inputs = PathInputs(np.empty(0, np.intp), old.limits)
        fields["family"] = replace(fields["family"], inputs=inputs)
        ensembles = replace(
            old.ensembles,
            location=replace(old.ensembles.location, base_weight=1.0),
            log_scale=replace(old.ensembles.log_scale, base_weight=1.0),
        )
        fields["first_stage"] = FirstStage(
            old.base and old.base.base, ensembles, _with_spread(old.kept)
        )
    elif isinstance(old, _CostStage):
        fields["family"] = replace(fields["family"], path_weight=old.path_weight)
        if isinstance(old.scorer, Ensemble):
            fields["first_stage"] = FirstStage(None, Stack(old.scorer, old.kind), old.kept)
        else:
            fields["first_stage"] = FirstStage(old.scorer, None, old.kept)
    return with_targets(PathModel(**fields))


def with_targets(model: PathModel[Any]) -> PathModel[Any]:
    """Give a model of quantiles what is now kept of its targets, as far as its rows show it."""
    family, rows, stage = model.family, model.sample, model.first_stage
    if not isinstance(family, Quantiles):
        return model
    if stage and stage.stored:
        y = stage.stored.y
    elif rows is not None and not stage:
        if not rows.extra:  # it was fitted under format 1, which stored the residuals alone
            target = rows.target + evaluate(model.features.expand(rows.x), model.offset)
            rows = rows._replace(extra=(target,))
        y = family.scale.backward(rows.extra[0]) if family.scale else rows.extra[0]
    else:
        return model
    family = replace(family, is_whole=is_whole(np.exp(y) if family.logged else y))
    return replace(model, family=family, sample=rows)


RECORDS: dict[str, Callable[..., Any]] = {
    "cost_given": lambda positive, **rest: ExternalClassifier(labels=np.array([positive]), **rest),
    "cost_stage": _CostStage,
    "path_model": _path_model,
    "quantile_location": _location,
    "quantile_stage": _QuantileStage,
}
