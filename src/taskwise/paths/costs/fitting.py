"""From rows to a model of costs: the first stage, then the path on its score."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ...tables.data import Data
from ...tables.encoding import Encoding, column_name
from ...tables.inputs import task_columns
from ...tables.options import is_auto
from ...tables.schema import Schema
from ..core.family import Sample
from ..core.features import Features
from ..core.fitting import Encoded, candidate_bases, fit_at, fit_path
from ..core.folds import Folds, folds_for, seed_of
from ..core.model import PathModel
from ..core.options import Options
from ..core.stage import FirstStage
from ..first_stage.ensemble import Rows
from ..first_stage.shares import additive_shares
from ..first_stage.stored_rows import encode_apart, store_rows
from ..first_stage.trend import learner_inputs
from .external import ExternalClassifier
from .family import Costs, flip_points, thin_each_class
from .prediction import path_inputs
from .stack import fit_stack

_FEWEST_ROWS = 8
_PATH_ROWS, _STORED_ROWS = 1_000, 2_000  # of each class
_JUDGED_ROWS = 10_000
_ALPHA = 0.3  # the path has two features, so it needs little penalty
_PATH_WEIGHTS = np.array([0.0, 0.15, 0.3, 0.5])


def fit_costs(family: Costs, data: Data, first_stage: Any, options: Options) -> PathModel[Costs]:
    """``first_stage`` is "auto", "trees", None or a classifier."""
    positive = family.classes.tolist()[family.positive]
    signs = np.where(data.y == family.classes[family.positive], 1.0, -1.0)
    tasks = task_columns(data.frame, getattr(first_stage, "task", None))
    options = replace(options, seasonal=isinstance(first_stage, str))
    encoded = encode_apart(replace(data, y=signs), options, tasks)
    if first_stage is None:
        return fit_path(family, encoded, options)

    terms, merged, seed = encoded.schema.encoding.terms, encoded.rows, seed_of(options.random_state)
    base, stack = None, None
    if isinstance(first_stage, str):
        # Each fold's model misses some rows, which trees feel; so as many as the time allows.
        n_folds = 8 if len(merged.x) < 10_000 else None
        split = folds_for(options.cv, encoded, family.strata(signs), seed, n_folds)
        if len(split.rows) < _FEWEST_ROWS:  # nothing could be held out
            return fit_path(family, encoded, options)
        rows, target = (
            Rows.prepare(terms, learner_inputs(encoded, options.cv), split, seed),
            merged.target[split.rows] > 0,
        )
        stack, scores = fit_stack(rows, 1.0 * target, trees_only=first_stage == "trees")
    else:
        base, folds, scores = ExternalClassifier.learn(first_stage, data, positive, tasks, options)
        split = Folds(encoded.place, data.weights / data.weights.mean(), folds)
        rows = Rows.prepare(terms, merged.x[split.rows], split, seed, kernel=False)

    signs = merged.target[split.rows]
    model = _fit_on_scores(family, scores, signs, split.weights, options)
    few, weights = thin_each_class(signs, split.weights, _STORED_ROWS)
    stored = store_rows(encoded, tasks, split.rows[few], split.folds[few], np.zeros(len(data)))
    weight = _weigh_path(family, scores, signs, split, options)
    stage = FirstStage(base, stack, stored._replace(weights=weights))
    model = replace(model, family=replace(family, path_weight=weight))
    shares = additive_shares(
        rows, [column_name(term.column) for term in terms], scores[rows.sample]
    )
    learned = replace(model.representation, column_shares=shares)
    return replace(
        model, schema=encoded.schema, first_stage=stage, representation=learned, sample=None
    )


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
