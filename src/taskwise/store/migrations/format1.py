"""Opens files of format 1, which held each estimator's attributes as they were in that release."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...backfitting.backfit_model import BackfitModel, Backfitting, TaskNoise
from ...backfitting.blend import BlendModel
from ...backfitting.stopping import Convergence
from ...backfitting.svr_model import SVRModel
from ...grouped.model import GroupedModel
from ...grouped.options import AdditiveOptions
from ...grouped.specification import specify_roles
from ...grouped.terms import Design, Part
from ...paths.core.model import PathModel
from ...paths.core.representation import Representation
from ...paths.core.stage import FirstStage
from ...paths.costs.family import Costs
from ...paths.finite import FiniteModel
from ...paths.general import General
from ...paths.quantiles.family import Quantiles, resolution_of
from ...paths.quantiles.location import Location
from ...solvers.families import Gaussian
from ...solvers.mixed.posterior import Posterior
from ...solvers.path import Path
from ...solvers.sharing.tasks import spectrum
from ...solvers.svr import dual as svr
from ...solvers.svr.kernel import Kernel, Points
from ...tables.schema import NO_FEATURES, Schema
from .format2 import Format2Decoder, drift
from .format2.grouped import additive_model
from .format2.paths import with_targets

State = dict[str, Any]


def _schema(state: State) -> Schema:
    groupings = () if state.get("_tasks") is None else (state["_tasks"],)
    return Schema(tuple(state["_columns"]), state.get("_encoding", NO_FEATURES), groupings)


# ---- AdditiveRegressor


def _design(shared: tuple[Part, ...], own: tuple[Part, ...]) -> Design:
    """The parts were told apart by position and kind; each list began with a constant."""
    (_, linear, *smooth), (_, *random) = shared, own

    def every(parts: list[Part], kind: str) -> tuple[Part, ...]:
        return tuple(part for part in parts if part.kind == kind)

    return Design(
        linear=linear,
        trends=next(iter(every(smooth, "linear")), None),
        curves=every(smooth, "curve"),
        kernel=next(iter(every(smooth, "kernel")), None),
        random_slopes=every(random, "linear"),
        task_kernel=next(iter(every(random, "kernel")), None),
        task_curves=every(random, "curve"),
    )


def _own_as_random(kind: type, **fields: Any) -> Any:
    return kind(**{name.replace("own", "random"): value for name, value in fields.items()})


def _additive(options: State, state: State) -> GroupedModel:
    schema, given = _schema(state), AdditiveOptions(**options)
    roles = specify_roles(given, pd.DataFrame(columns=schema.columns), Gaussian(), None).roles
    names = "target design variances posterior counts noise population linear"
    kept = {name: state[f"_{name}"] for name in names.split()}
    kept |= {name: state[f"{name}_"] for name in ("log_evidence", "n_iter")}
    return additive_model(schema=schema, roles=roles, standardize=given.standardize, **kept)


# ---- MultiTaskSVR, BackfitRegressor and BlendRegressor


def _svr(options: State, state: State) -> SVRModel:
    return SVRModel(
        _schema(state),
        Kernel(state["coupling_"], len(state["_tasks"]), state["gamma_"]),
        svr.Loss(state["C_"], state["epsilon_"]),
        svr.Limits(options["tol"], options["max_iter"], options["cache_size"]),
        Points(state["_support_features"], state["_support_tasks"]),
        *(state[name] for name in ("_multipliers", "intercept_", "objective_", "n_iter_")),
    )


def _backfit(options: State, state: State) -> BackfitModel:
    method = Backfitting(
        _schema(state),
        None if state["_by_task"] else state["_linear"],
        state["_smooth"],
        options["task_variance"],
        options["order"].removesuffix("_first"),
        Convergence.of(options["tol"], options["smoother"], options["max_iter"]),
        options["stop"] == "converged",
    )
    variances, weights = state["task_variances_"].to_numpy(), state["task_weights_"].to_numpy()
    noise = TaskNoise(variances, weights, state["_scales"])
    return BackfitModel(method, noise, state["_linear_fit"], state["smoother_"], state["history_"])


def _blend(options: State, state: State) -> BlendModel:
    names = ("estimators_", "weights_", "common_weights_", "prior_rows_")
    return BlendModel(_schema(state), *(state[name] for name in names))


# ---- Models with a shared representation


def _representation(state: State) -> Representation:
    """Only the finite models kept a factor of D."""
    values, axes = spectrum(matrix := state["representation_"])
    factor = None if np.array_equal(matrix, np.eye(len(matrix))) else axes * np.sqrt(values)
    names = "objective gap n_iter directions direction_shares column_shares"
    rest = (state[f"{name}_"] for name in names.split())
    return Representation(state["alpha_"], state.get("_factor", factor), *rest)


def _path_model(state: State, family: Any, stage: Any = None, time: Any = None) -> PathModel:
    features, learned, sample = state["_features"], _representation(state), state["_sample"]
    schema = Schema(tuple(state["_columns"]), features.encoding, time=time)
    offset = state.get("_offset", np.zeros(len(learned.directions) + 1))
    return PathModel(schema, stage, learned, state["path_"], family, features, offset, sample)


def _quantiles(options: State, state: State) -> PathModel:
    is_given = options["location"] != "least_squares"
    stage = state["_location"]
    if stage is not None:
        location = replace(stage, projection=state["_mean_effects"], is_given=is_given)
        stage = FirstStage(location, None, None)
    plain = stage is None and options["location"] is not None
    resolution = resolution_of(state["_sample"].target)
    family = Quantiles(state["_span"], state["_logged"], plain, resolution)
    return with_targets(_path_model(state, family, stage))


def _costs(options: State, state: State) -> PathModel:
    return _path_model(state, Costs(state["cost_range_"], state["classes_"], state["_positive"]))


def _drift(options: State, state: State) -> PathModel:
    names = "_clock _window _scale time_range_ classes_"
    family = drift.family(*map(state.get, names.split()))  # type: ignore[arg-type]
    return drift.uncalibrated(_path_model(state, family, time=family.axis.column))


def _general(options: State, state: State) -> PathModel:
    return _path_model(state, General(state["_span"], state["_loss"], state["_margin"]))


def _finite(options: State, state: State) -> FiniteModel:
    schema = _schema(state | {"_tasks": state["_index"], "_encoding": state["_features"].encoding})
    fit = state["tasks_"], state.get("classes_"), state["_coefficients"]
    rows = state["_x"], state["_weights"], state["_entries"]
    return FiniteModel(schema, _representation(state), *fit, rows)


# ---- What to call for each name in the file

# Records whose fields have changed since. Each function takes the old fields by name.
_RECORDS: dict[str, Callable[..., Any]] = {
    "additive_design": _design,
    "gaussian_posterior": partial(_own_as_random, Posterior),
    "drift_clock": drift.axis,
    "path": lambda **fields: Path(**{name.lstrip("_"): value for name, value in fields.items()}),
    "quantile_location": Location,
}
# Each function takes the estimator's options, which it may amend, and its old attributes.
_MODELS: dict[str, Callable[[State, State], Any]] = {
    "AdditiveRegressor": _additive,
    "MultiTaskSVR": _svr,
    "BackfitRegressor": _backfit,
    "BlendRegressor": _blend,
    "QuantilePathRegressor": _quantiles,
    "CostPathClassifier": _costs,
    "DriftPathClassifier": _drift,
    "DriftPathRegressor": _drift,
    "ParametricTaskModel": _general,
    "SharedFeatureClassifier": _finite,
    "SharedFeatureRegressor": _finite,
}


class Format1Decoder(Format2Decoder):
    def record(self, name: str, fields: dict[str, Any]) -> Any:
        return _RECORDS[name](**fields) if name in _RECORDS else super().record(name, fields)

    def estimator(self, node: dict[str, Any]) -> Any:
        options, state = self.fields(node["parameters"]), self.fields(node["state"])
        migrate = _MODELS.get(node["class"]) if state else None  # without state, it is unfitted
        return self.build(node["class"], options, migrate and migrate(options, state))
