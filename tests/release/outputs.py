"""All that a fitted model, the public names and the command line show, as plain JSON values."""

import inspect
import warnings

import numpy as np
import pandas as pd
import typer

import taskwise as tw
from taskwise.cli.app import app

ATTRIBUTES = """C_ alpha_ basis_ classes_ coef_ column_shares_ common_weights_ cost_range_ coupling_
direction_shares_ directions_ epsilon_ estimators_ feature_names_in_ gamma_ gap_ history_ intercept_
linear_model_ location_ log_evidence_ n_features_in_ n_iter_ objective_ path_ pos_label_ prior_rows_
representation_ smoother_ task_variances_ task_weights_ tasks_ time_range_ weights_ window_
first_stage_kind_ location_kind_ noise_ pooling_ windows_"""
GROUPED = tw.AdditiveRegressor | tw.AdditiveClassifier | tw.MultiTaskSVR | tw.BackfitRegressor


def outputs(model, X, y, sample_weight=None, *, only=None):
    """By name: the options, every fitted attribute, and the answer of every method or ``only``."""
    new = _new_rows(X)
    calls = {
        name: lambda name=name: getattr(model, name)(new)
        for name in ("predict", "predict_interval", "predict_proba", "decision_function")
    }
    calls |= {
        "decompose": lambda: model.decompose(new),
        "summary": lambda: vars(model.summary()),
        "task_effects": lambda: model.task_effects(0.8),
        "cdf": lambda: model.cdf(new, np.asarray(y)[: len(new)] + 0.01),
        "effects": lambda: [model.effects(at := _points(model)), model.effects(at[:1], 0.9)],
    }
    calls = {name: call for name, call in calls.items() if hasattr(model, name)}
    if hasattr(model, "drivers"):
        calls["drivers"] = lambda: model.drivers().sort_index()
    if hasattr(model, "task_effects") and isinstance(model.task, list):
        last = ":".join(np.atleast_1d(model.task[-1]))
        calls["last_effects"] = lambda: model.task_effects(grouping=last)
    if hasattr(model, "time_range_"):
        calls["later"] = lambda: model.predict(_later_rows(X, model.time))
    accepted = inspect.signature(model.predict).parameters
    for option in {"quantiles", "cost", "theta"} & set(accepted):
        calls[option] = lambda option=option: model.predict(new, **{option: [0.2, 0.7]})
    if "return_std" in accepted:
        calls["std"] = lambda: model.predict(new, return_std=True)
        calls["mean_interval"] = lambda: model.predict_interval(new, 0.5, kind="mean")
    if isinstance(model, GROUPED):
        calls["influence"] = lambda: vars(
            tw.task_influence(model, X, y, tests=False, sample_weight=sample_weight)
        )
    calls = {name: call for name, call in calls.items() if only is None or name in only}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return plain(model) | {name: plain(call()) for name, call in calls.items()}


def _new_rows(X):
    """Some training rows, the last with a task and a category that fit has not seen."""
    new = X[:12].copy()
    if isinstance(new, pd.DataFrame):
        new.loc[11, new.columns.intersection(["shop", "size"])] = "new"
    return new


def _later_rows(X, time):
    """The last rows, each moved on by ten rows' time: some within the training rows, some after."""
    return X[-15:].assign(**{time: X[time][-15:] + (X[time].iloc[10] - X[time].iloc[0])})


def _points(model):
    if hasattr(model, "time_range_"):
        return list(model.time_range_)[::-1]
    return [0.3, 0.6] if hasattr(model, "path_") else model.tasks_[:2]


def plain(value):
    if hasattr(value, "get_params"):
        names = ATTRIBUTES.split() if hasattr(value, "n_features_in_") else []
        fitted = {name: getattr(value, name) for name in names if hasattr(value, name)}
        options = value.get_params(deep=False)
        return plain({"class": type(value).__name__, "options": options, **fitted})
    if hasattr(value, "knots"):
        inside = np.linspace(value.knots[0], value.knots[-1], 9)[1:-1]
        return plain({"n_knots": len(value.knots), "values": value(inside)})
    if isinstance(value, pd.Series | pd.DataFrame):
        columns = {str(name): column.tolist() for name, column in pd.DataFrame(value).items()}
        return plain({"index": value.index, "index_name": value.index.name, "columns": columns})
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def json_keys(value, path=""):
    """The path of every key in the output of ``--json``."""
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, path)}
    if not isinstance(value, dict):
        return set()
    paths = {f"{path}/{key}": item for key, item in value.items()}
    return set(paths).union(*(json_keys(item, key) for key, item in paths.items()))


def signatures():
    """Each public callable's parameters, in order, as their kinds and defaults."""
    found = {}
    for module in (tw, tw.metrics, tw.plots, tw.datasets):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            members = inspect.getmembers(value, inspect.isroutine) if inspect.isclass(value) else []
            if not callable(value) or Warning in getattr(value, "__mro__", ()):
                continue
            found[path] = value
            found |= {
                f"{path}.{method}": function
                for method, function in members
                if method[0] != "_"
                and callable(function)
                and getattr(function, "__module__", "").startswith("taskwise")
            }
    return {
        path: {
            name: [each.kind.name, "required" if each.default is each.empty else repr(each.default)]
            for name, each in inspect.signature(function).parameters.items()
            if name != "self"
        }
        for path, function in found.items()
    }


def flags(command=None, path="taskwise"):
    """For each command, its arguments and flags, and whether each is required."""
    command = command or typer.main.get_command(app)
    found = {path: {flag: each.required for each in command.params for flag in each.opts}}
    for name, inner in getattr(command, "commands", {}).items():
        found |= flags(inner, f"{path} {name}")
    return found
