"""From a fitted model to the findings of its job."""

import dataclasses
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..estimator import model_of, weight_kind_of
from ..parametric.costs import CostPathClassifier
from ..parametric.quantiles import QuantilePathRegressor
from ..tables.partitions import read_rows
from .costs import cost_findings
from .drift import drift_findings
from .findings import Findings
from .groups import group_findings
from .holdout import target_values
from .quantiles import quantile_findings


def findings_for(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, seed: int = 0, **choices: Any
) -> Findings:
    """Describe ``model``, which was fitted on ``X`` and ``y``.

    A copy is refitted without a quarter of the rows, drawn with ``seed``, and scored on them beside
    plain baselines. The ``choices`` go to the model's job.
    """
    if hasattr(model, "best_estimator_"):
        findings = findings_for(
            model.best_estimator_, X, y, sample_weight=sample_weight, seed=seed, **choices
        )
        caveat = (
            "The search chose its settings on all rows, so the held-out score may flatter them."
        )
        return dataclasses.replace(findings, sentences=[*findings.sentences, caveat])
    if isinstance(model, Pipeline):
        # Its earlier steps have seen the held-out rows, and perhaps their targets.
        raise ValueError(
            "There is no report for a whole Pipeline. Give its last step, model[-1], and the rows "
            "as that step sees them, model[:-1].transform(X)."
        )
    is_path = isinstance(model, QuantilePathRegressor | CostPathClassifier) or hasattr(
        model, "time"
    )
    if not is_path and (getattr(model, "task", None) is None or not is_regressor(model)):
        raise ValueError(
            f"There is no report for this {type(model).__name__}. Give a regressor with a task "
            "column, or a model of quantiles, costs or drift."
        )
    check_is_fitted(model)
    schema = model_of(model).schema
    rows: Any = read_rows(
        X, y, sample_weight, schema, labels=is_classifier(model), weight_kind=weight_kind_of(model)
    )
    target_values(rows)
    if isinstance(model, QuantilePathRegressor):
        findings = quantile_findings(model, rows, seed)
    elif isinstance(model, CostPathClassifier):
        findings = cost_findings(model, rows, seed)
    elif is_path:
        findings = drift_findings(model, rows)
    else:
        findings = group_findings(model, rows, seed, **choices)
    common = {"model": type(model).__name__, "target": rows.target, "rows": sum(rows.collect(len))}
    return dataclasses.replace(findings, facts=common | findings.facts, rows=rows)
