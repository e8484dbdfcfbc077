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

Stage = FirstStage[Any, Any]


class _CostStage(NamedTuple):
    scorer: Ensemble | ExternalClassifier
    kind: str
    path_weight: float
    kept: StoredRows | None


def _location(kept: StoredRows | None, **fields: Any) -> Stage:
    return FirstStage(Location(**fields), None, kept)


def _quantile_stage(
    ensembles: dict[str, Any], base: Stage | None, limits: np.ndarray, kept: StoredRows | None
) -> Stage:
    model = LocationScaleModel(**ensembles, input_limits=limits)
    return FirstStage(base and base.base, model, kept)


def _path_model(**fields: Any) -> PathModel[Any]:
    if isinstance(old := fields["first_stage"], _CostStage):
        fields["family"] = replace(fields["family"], path_weight=old.path_weight)
        if isinstance(old.scorer, Ensemble):
            fields["first_stage"] = FirstStage(None, Stack(old.scorer, old.kind), old.kept)
        else:
            fields["first_stage"] = FirstStage(old.scorer, None, old.kept)
    return with_targets(PathModel(**fields))


def with_targets(model: PathModel[Any]) -> PathModel[Any]:
    """A quantile path that was fitted under format 1 stored its residuals alone."""
    rows = model.sample
    if not isinstance(model.family, Quantiles) or model.first_stage or rows is None or rows.extra:
        return model
    target = rows.target + evaluate(model.features.expand(rows.x), model.offset)
    return replace(model, sample=rows._replace(extra=(target,)))


RECORDS: dict[str, Callable[..., Any]] = {
    "cost_stage": _CostStage,
    "location_scale": dict,
    "path_model": _path_model,
    "quantile_location": _location,
    "quantile_stage": _quantile_stage,
}
