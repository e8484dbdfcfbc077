"""Fitting a cost model's first stage, for two classes or many, with or without a task."""

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ...grouped.classifier import AdditiveClassifier
from ...solvers.trees import out_of_fold
from ...tables.data import Data
from ...tables.levels import factorize
from ...tables.options import is_auto
from ...wrappers.protocols import Learner
from ..core.fitting import Encoded, members
from ..core.folds import Folds, folds_for, seed_of
from ..core.options import Options
from ..core.stage import FirstStage
from ..first_stage.ensemble import Rows
from ..first_stage.grouped import GroupedLogOdds
from ..first_stage.stored_rows import pooled_columns, store_rows
from ..first_stage.trend import base_columns, learner_inputs
from .external import ExternalClassifier
from .family import thin_each_class
from .stack import Stack, fit_stack

_STORED_ROWS = 4_000  # divided among the classes
_FEWEST_GROUPS = 8  # for folds of whole groups


class Scored(NamedTuple):
    """A fitted first stage, and what it says of the training rows out of fold."""

    stage: FirstStage[Any, Any]
    split: Folds
    scores: np.ndarray  # of the rows of ``split``: (n_rows,), or (n_classes, n_rows) for many
    rows: Rows


def class_folds(encoded: Encoded, options: Options) -> Folds:
    # Each fold's model misses some rows, which trees feel; so as many as the time allows.
    n_folds = 8 if len(encoded.rows.x) < 10_000 else None
    strata = np.unique(encoded.data.y, return_inverse=True)[1]
    return folds_for(options.cv, encoded, strata, seed_of(options.random_state), n_folds)


def fit_ensembles(
    encoded: Encoded, task: Any, tasks: list[Hashable], options: Options, *, trees_only: bool
) -> Scored:
    """The target of ``encoded`` is ±1, or the codes of many classes."""
    terms, seed = encoded.schema.encoding.terms, seed_of(options.random_state)
    x = learner_inputs(encoded, options.cv)
    known, unknown = _by_use(encoded, tasks[0], options) if tasks else (encoded, encoded)
    split = class_folds(unknown, options)
    rows, target = Rows.prepare(terms, x, split, seed), indicators(encoded.rows.target, split.rows)
    stack, scores = fit_stack(rows, target, trees_only=trees_only)
    if not tasks and not pooled_columns(encoded):
        return _scored(encoded, tasks, None, stack, split, scores, rows, np.zeros(len(rows.x)))

    # That stack has not seen the groups, and serves new ones. A second serves those known.
    split = class_folds(known, options)
    target = indicators(encoded.rows.target, split.rows)
    weights = split.weights * encoded.data.weights.sum() / split.weights.sum()
    data = replace(encoded.data.take(members(encoded)[split.rows]), weights=weights)
    columns = base_columns(encoded, x)
    additive = AdditiveClassifier(
        task,
        linear=columns,
        smooth=columns,
        trees=False,
        categorical=options.categorical,
        pooled=pooled_columns(encoded),
        weight_kind=data.weight_kind,
    )
    whole = encoded.data, np.atleast_2d(indicators(encoded.rows.target, encoded.place))
    parted = data, np.atleast_2d(target)
    base, by_fold = GroupedLogOdds.learn(additive, whole, parted, split.folds)
    fitted, codes = np.split(base.predict(data.frame), [len(base.models)])
    rows = Rows.prepare(terms, x, split, seed).with_codes(terms, codes)
    rows = rows._replace(base=by_fold.reshape(-1, *target.shape))
    grouped, scores = fit_stack(rows, target, trees_only=trees_only)
    influence = fitted - out_of_fold(by_fold, split.folds)
    stack = grouped._replace(population=stack.model)
    return _scored(encoded, tasks, base, stack, split, scores, rows, influence)


def fit_external(
    classifier: Learner,
    encoded: Encoded,
    data: Data,
    labels: np.ndarray,
    tasks: list[Hashable],
    options: Options,
) -> Scored:
    """``data`` has the user's own labels, of which ``labels`` are those that get a score."""
    base, folds, scores = ExternalClassifier.learn(classifier, data, labels, tasks, options)
    split = Folds(encoded.place, data.weights / data.weights.mean(), folds)
    x, seed = encoded.rows.x[split.rows], seed_of(options.random_state)
    rows = Rows.prepare(encoded.schema.encoding.terms, x, split, seed, kernel=False)
    return _scored(encoded, tasks, base, None, split, scores, rows, np.zeros(len(x)))


def indicators(target: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return 0 and 1 for a target of ±1, and a row of them for each of many classes."""
    if target.min() < 0:
        return 1.0 * (target[rows] > 0)
    return 1.0 * (target[rows] == np.arange(target.max() + 1)[:, None])


def _by_use(encoded: Encoded, task: Hashable, options: Options) -> tuple[Encoded, Encoded]:
    """Return the rows with the ``groups`` for folds that judge known tasks, and new ones."""

    def grouped_by(groups: np.ndarray | None) -> Encoded:
        return encoded._replace(data=replace(encoded.data, groups=groups))

    codes, given = factorize(encoded.data.frame[task])[0], encoded.data.groups
    if not (is_auto(options.cv) or isinstance(options.cv, Integral)):
        return encoded, encoded
    n_tasks = codes.max() + 1
    if given is not None and len(np.unique(given * n_tasks + codes)) == n_tasks:
        return grouped_by(None), encoded  # those groups would hold every task out whole
    return encoded, grouped_by(codes) if n_tasks >= _FEWEST_GROUPS else encoded


def _scored(
    encoded: Encoded,
    tasks: list[Hashable],
    base: GroupedLogOdds | ExternalClassifier | None,
    stack: Stack | None,
    split: Folds,
    scores: np.ndarray,
    rows: Rows,
    influence: np.ndarray,
) -> Scored:
    target = encoded.rows.target[split.rows]
    few, weights = thin_each_class(target, split.weights, _STORED_ROWS // len(np.unique(target)))
    stored = store_rows(encoded, tasks, split.rows[few], split.folds[few], influence[..., few])
    return Scored(FirstStage(base, stack, stored._replace(weights=weights)), split, scores, rows)
