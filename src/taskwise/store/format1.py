"""Opens files of format 1, which held each estimator's attributes as they were in that release."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from ..additive.backfit_model import BackfitModel, Backfitting, TaskNoise
from ..additive.blend import BlendModel
from ..additive.design import Design, Part
from ..additive.model import AdditiveModel
from ..additive.options import AdditiveOptions, find_roles
from ..additive.stopping import Convergence
from ..additive.svr_model import SVRModel
from ..solvers import svr
from ..solvers.gaussian.posterior import Posterior
from ..solvers.gaussian.system import Variances
from ..solvers.svr_kernel import Kernel, Points
from ..tables.schema import NO_FEATURES, Schema
from .decoding import Decoder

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


def _additive(options: State, state: State) -> AdditiveModel:
    schema, given = _schema(state), AdditiveOptions(**options)
    roles = find_roles(given, pd.DataFrame(columns=schema.columns), schema.task_column)
    names = "target design variances posterior counts noise population linear components"
    kept = {name: state[f"_{name}"] for name in names.split()}
    kept |= {name: state[f"{name}_"] for name in ("log_evidence", "n_iter")}
    return AdditiveModel(schema, roles, given.standardize, **kept)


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

# ---- What to call for each name in the file

# Records whose fields have changed since. Each function takes the old fields by name.
_RECORDS: dict[str, Callable[..., Any]] = {
    # additive
    "additive_design": _design,
    "gaussian_posterior": partial(_own_as_random, Posterior),
    "gaussian_variances": partial(_own_as_random, Variances),
    # kernel machines
    # paths
}
# Each function takes the estimator's options, which it may amend, and its old attributes.
_MODELS: dict[str, Callable[[State, State], Any]] = {
    # additive
    "AdditiveRegressor": _additive,
    # kernel machines
    "MultiTaskSVR": _svr,
    "BackfitRegressor": _backfit,
    "BlendRegressor": _blend,
    # paths
}


class Format1Decoder(Decoder):
    def record(self, name: str, fields: dict[str, Any]) -> Any:
        return _RECORDS[name](**fields) if name in _RECORDS else super().record(name, fields)

    def estimator(self, node: dict[str, Any]) -> Any:
        options, state = self.fields(node["parameters"]), self.fields(node["state"])
        if state and node["class"] in _MODELS:
            return self.build(node["class"], options, _MODELS[node["class"]](options, state))
        estimator = self.build(node["class"], options, None)
        vars(estimator).update(state)  # TRANSITIONAL
        return estimator
