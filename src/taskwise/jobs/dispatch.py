"""From a fitted model to the findings of its job."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from ..estimator import model_of, weight_kind_of
from ..paths.costs.family import Costs
from ..paths.costs.many import ManyClassModel
from ..paths.drift.family import Drift
from ..paths.forecasts.regressor import ForecastRegressor
from ..paths.quantiles.family import Quantiles
from ..tables.data import Data
from ..tables.inputs import is_dask, read_groups, task_columns
from ..tables.partitions import read_rows
from .classes import class_findings
from .costs import cost_findings
from .drift import drift_findings
from .findings import Findings
from .forecasts import forecast_findings
from .groups import group_findings
from .holdout import target_values
from .quantiles import quantile_findings
from .uses import Use, find_uses, task_of

# By a model's family of tasks, or its own type. Any other model has groups, or no job.
_JOBS: dict[type, Callable[..., Findings]] = {
    Quantiles: quantile_findings,
    Costs: cost_findings,
    ManyClassModel: class_findings,
    Drift: drift_findings,
}


def findings_for(
    model: BaseEstimator,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    holdout: str | Sequence[Use] = "auto",
    seed: int = 0,
    complete: bool = True,
    **choices: Any,
) -> Findings:
    """Describe ``model``, which was fitted on ``X`` and ``y`` with these ``groups``.

    For each use in ``holdout``, a copy is refitted without a quarter of the rows and scored on them
    beside plain baselines. The ``choices`` go to the model's job. Without ``complete``, slow
    diagnostics are left for the result's ``completed``.
    """
    given = {"sample_weight": sample_weight, "groups": groups, "holdout": holdout, "seed": seed}
    given["complete"] = complete
    if hasattr(model, "best_estimator_"):
        findings = findings_for(model.best_estimator_, X, y, **given, **choices)
        caveat = (
            "The search chose its settings on all rows, so the held-out score may flatter them."
        )
        return dataclasses.replace(findings, sentences=[*findings.sentences, caveat])
    if isinstance(model, Pipeline):
        prepared = model[:-1].transform(X) if len(model) > 1 else X
        findings = findings_for(model[-1], prepared, y, **given, **choices)
        caveats = [
            "Columns are named as the pipeline's last step sees them. Its earlier steps were "
            "fitted on all rows, so the held-out score flatters any that learn from the target."
        ] * (len(model) > 1)
        return dataclasses.replace(findings, sentences=[*findings.sentences, *caveats])
    value = model_of(model)
    if isinstance(model, ForecastRegressor):  # which has its own backtest
        has_future = not is_dask(X) and (is_empty := np.asarray(pd.isna(y))).any()
        return forecast_findings(model, value.schema.read(X)[is_empty] if has_future else None)
    if (job := _JOBS.get(type(getattr(value, "family", value)))) is None:
        has_groups = value is not model and value.schema.groupings
        if not (hasattr(model, "task_effects") or (has_groups and is_regressor(model))):
            raise ValueError(
                f"There is no report for this {type(model).__name__}. Give a regressor with a task "
                "column, an AdditiveClassifier, or a model of quantiles, costs, drift or forecasts."
            )
        job = group_findings
    rows = read_rows(
        X,
        y,
        sample_weight,
        value.schema,
        labels=is_classifier(model),
        weight_kind=weight_kind_of(model),
    )
    target_values(rows)
    labels = None
    if groups is not None and isinstance(rows, Data):
        codes = read_groups(groups, len(rows.mask))
        labels = pd.Series(codes, name=getattr(groups, "name", None) or "groups")
        if job is not group_findings:  # whose models take none
            rows = dataclasses.replace(rows, groups=codes[rows.mask])
    if job is not drift_findings:  # which is always scored on later rows
        if isinstance(holdout, str):
            tasks = task_columns(rows.frame, task_of(model))
            tasks = tasks or [c for each in value.schema.task_groupings for c in each.columns]
            holdout = find_uses(rows, holdout, tasks, groups=labels)
        choices["uses"] = holdout
    findings = job(model, rows, seed, **choices)
    common = {"model": type(model).__name__, "target": rows.target, "rows": sum(rows.collect(len))}
    findings = dataclasses.replace(findings, facts=common | findings.facts, rows=rows)
    return findings.completed() if complete else findings
