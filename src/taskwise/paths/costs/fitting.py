"""From rows to a model of costs: the first stage, then the path on its score."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ...tables.data import Data
from ...tables.encoding import Encoding, column_name
from ...tables.inputs import task_columns
from ...tables.options import is_auto
from ...tables.schema import Schema
from ...wrappers.protocols import Learner
from ..core.family import Sample
from ..core.features import Features
from ..core.fitting import Encoded, candidate_bases, fit_at, fit_path
from ..core.folds import Folds
from ..core.model import PathModel
from ..core.options import Options
from ..first_stage.shares import additive_shares
from ..first_stage.stored_rows import check_tasks, encode_apart
from .family import Costs, flip_points, thin_each_class
from .many import ManyClassModel
from .prediction import path_inputs
from .scoring import class_folds, fit_ensembles, fit_external

_FEWEST_ROWS = 8
_PATH_ROWS = 1_000  # of each class
_JUDGED_ROWS = 10_000
_ALPHA = 0.3  # the path has two features, so it needs little penalty
_PATH_WEIGHTS = np.array([0.0, 0.15, 0.3, 0.5])


def fit_costs(
    family: Costs, data: Data, first_stage: str | Learner | None, task: Any, options: Options
) -> PathModel[Costs]:
    """``first_stage`` is "auto", "trees", None or a classifier."""
    positive = family.classes[[family.positive]]
    signs = np.where(data.y == positive[0], 1.0, -1.0)
    encoded, tasks = _encode(replace(data, y=signs), first_stage, task, options)
    if first_stage is None:
        return fit_path(family, encoded, options)
    if not isinstance(first_stage, str):
        scored = fit_external(first_stage, encoded, data, positive, tasks, options)
    elif len(class_folds(encoded, options).rows) < _FEWEST_ROWS:  # nothing could be held out
        return fit_path(family, encoded, options)
    else:
        scored = fit_ensembles(encoded, task, tasks, options, trees_only=first_stage == "trees")

    stage, split, scores, rows = scored
    signs = encoded.rows.target[split.rows]
    model = _fit_on_scores(family, scores, signs, split.weights, options)
    family = replace(family, path_weight=_weigh_path(family, scores, signs, split, options))
    names = [column_name(term.column) for term in encoded.schema.encoding.terms]
    shares = additive_shares(rows, names, scores[rows.sample])
    learned = replace(model.representation, column_shares=shares)
    model = replace(model, family=family, representation=learned, sample=None)
    return replace(model, schema=encoded.schema, first_stage=stage)


def fit_many(
    classes: np.ndarray, data: Data, first_stage: str | Learner, task: Any, options: Options
) -> ManyClassModel:
    codes = pd.Index(classes).get_indexer(data.y).astype(float)
    encoded, tasks = _encode(replace(data, y=codes), first_stage, task, options)
    if isinstance(first_stage, str):
        scored = fit_ensembles(encoded, task, tasks, options, trees_only=first_stage == "trees")
    else:
        scored = fit_external(first_stage, encoded, data, classes, tasks, options)
    return ManyClassModel(encoded.schema, scored.stage, classes)


def _encode(
    data: Data, first_stage: str | Learner | None, task: Any, options: Options
) -> tuple[Encoded, list[Hashable]]:
    if first_stage is None and task is not None:
        raise ValueError(
            f"task={task!r} acts through the first stage, so first_stage=None would ignore it. "
            "Leave out one of the two."
        )
    tasks = task_columns(data.frame, getattr(first_stage, "task", None) if task is None else task)
    check_tasks(data, tasks)
    is_own = isinstance(first_stage, str)
    return encode_apart(data, replace(options, seasonal=is_own), tasks, may_pool=is_own), tasks


def _fit_on_scores(
    family: Costs, scores: np.ndarray, signs: np.ndarray, weights: np.ndarray, options: Options
) -> PathModel[Costs]:
    """Solve the path on the first stage's log odds."""
    order = np.argsort(scores, kind="stable")  # so that a thinned class keeps its spread
    few, weights = thin_each_class(signs[order], weights[order], _PATH_ROWS)
    inputs, signs = path_inputs(scores[order[few]]), signs[order[few]]
    encoding = Encoding.learn(inputs, list(inputs), weights)
    schema, rows = (
        Schema(tuple(inputs), encoding),
        Sample(encoding.transform(inputs), signs, weights),
    )
    features = Features(encoding)
    if not is_auto(options.basis):
        encoded = Encoded(schema, rows, Data(inputs, signs, weights), np.arange(len(signs)))
        features = candidate_bases(family, encoded, options)[0]
    if is_auto(options.alpha):  # there is little to share, and learning D would take ten more paths
        options = replace(options, alpha=_ALPHA, share=None)
    return fit_at(family, schema, features, rows, options.alpha, options)


def _weigh_path(
    family: Costs, scores: np.ndarray, signs: np.ndarray, split: Folds, options: Options
) -> float:
    """Return the weight of the path's flip point: none, unless it gains a standard error."""
    odd, gains, masses = split.folds % 2 == 1, [], []
    for train, test in (odd, ~odd), (~odd, odd):
        if len(np.unique(signs[train])) < 2:
            return 0.0
        half = _fit_on_scores(family, scores[train], signs[train], split.weights[train], options)
        few, weights = thin_each_class(signs[test], split.weights[test], _JUDGED_ROWS)
        log_odds, positive = scores[test][few], signs[test][few] > 0
        flips = flip_points(half, path_inputs(log_odds))
        mixed = np.outer(1 - _PATH_WEIGHTS, expit(log_odds)) + np.outer(_PATH_WEIGHTS, flips)
        fits = np.log(np.maximum(np.where(positive, mixed, 1 - mixed), 1e-15))
        gains.append(fits - fits[0])
        masses.append(weights)
    gain, weights = np.hstack(gains), np.concatenate(masses)
    totals = gain @ weights
    errors = np.linalg.norm((gain - totals[:, None] / weights.sum()) * weights, axis=1)
    return float(_PATH_WEIGHTS[np.argmax(totals - errors)])
