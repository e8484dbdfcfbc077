"""The remedy for outlying tasks: leave them out, and measure honestly what that gains."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..estimator import model_of, unfitted
from ..grouped.model import on_fitted_scale
from ..progress import track
from ..tables.data import Data
from ..tables.options import check_choice, check_fraction
from ..tables.splits import Split, make_splits
from ..tables.tasks import TaskIndex
from ..warnings import UNSEEN, DataWarning, expecting
from ..wording import count, quote
from ..wrappers.refit import predict_quietly, refit
from ..wrappers.weighting import fit_weighted
from .given import Given, grouped_model, read_given
from .influence import influence_of, measure_of

METHODS = ("test", "harm", "t", "kde", "sequential", "cv")
# The searches try dropping at most this share of the tasks.
MOST_DROPPED = 0.25
SEARCH_FOLDS = 3
# The search one by one ends after this many tasks in a row that are better kept.
PATIENCE = 3


@dataclass(frozen=True)
class Pruning:
    """What ``prune_tasks`` did.

    ``gain`` is the rise in explained variance on held-out rows of the tasks that were kept, as a
    fraction, and ``gain_se`` its standard error over those rows. Both are 0 if none was dropped.
    For a family other than the Gaussian it is in deviance explained, as ``measure`` says.
    """

    model: Any
    dropped: list[Any]
    gain: float
    gain_se: float
    method: str
    measure: str = "explained variance"

    def __str__(self) -> str:
        if not self.dropped:
            return "No task was dropped, so pruning gained nothing."
        doubt = "" if self.gain > 2 * self.gain_se else ", which is no clear gain"
        return (
            f"Dropping {count(len(self.dropped), 'task')} ({quote(self.dropped)}) changes held-out "
            f"{self.measure} on the others by {100 * self.gain:+.2f} points (standard error "
            f"{100 * self.gain_se:.2f}){doubt}."
        )


def prune_tasks(
    model: Any,
    X: Any,
    y: Any,
    *,
    method: str = "test",
    significance: float = 0.05,
    rank_by: str = "p_value",
    task: Any = None,
    grouping: Any = None,
    sample_weight: Any = None,
    cv: Any = 4,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Pruning:
    """Refit ``model`` without its outlying tasks (Miller and Zhang, Algorithm 3).

    The gain is that of the whole procedure: in each fold of ``cv``, tasks are chosen again from
    the training rows alone, and the models with and without them are scored on the rest.

    Parameters
    ----------
    model : fitted regressor or AdditiveClassifier
        It is not changed. The pruned model treats a dropped task as one that it has not seen.
    X, y, sample_weight
        The rows that ``model`` was fitted on.
    method : "test", "harm", "t", "kde", "sequential" or "cv"
        The first four drop ``task_influence(...).outliers(method, significance)``. "sequential"
        tries tasks one by one, and drops each whose going helps the rest on held-out rows; "cv"
        chooses the threshold τ that helps them most. These two drop at most a quarter.
    significance : float
    rank_by : "p_value", "harm" or "ev_drop"
        The order in which "sequential" and "cv" try tasks: the most unusual first, the most
        harmful, or, as in the paper, the lowest ``ev_drop``.
    task : str or int, optional
        The task column of ``X``; by default the model's own.
    grouping : str or tuple, optional
        For a model with several groupings, the one whose levels may be dropped.
    cv : int, splitter or list of splits
        A number means folds within tasks.
    n_jobs : int, optional
        As for ``task_influence``.
    random_state : int, RandomState or None
        Seeds the folds.
    """
    check_choice("method", method, METHODS)
    check_choice("rank_by", rank_by, ("p_value", "harm", "ev_drop"))
    check_fraction("significance", significance)
    given = read_given(model, X, y, sample_weight, task, grouping)
    estimator, data = given.estimator, given.rows
    if not isinstance(data, Data):
        raise ValueError(
            "prune_tasks needs the rows in memory. On a Dask frame, filter out the outliers of "
            "task_influence, and fit again."
        )
    if given.grouping is not None and (grouped := grouped_model(estimator)):
        tasks = grouped.schema.groupings[given.grouping]
    else:
        tasks = TaskIndex.learn(data.frame[given.name])
    chooser = _Chooser(given, method, significance, rank_by, tasks, n_jobs, random_state)
    dropped, measure = chooser.choose(estimator, data), measure_of(model_of(estimator))
    codes = tasks.read(data.frame)
    splits = make_splits(cv, data, codes, random_state)
    if not len(dropped):
        return Pruning(model, [], 0.0, 0.0, method, measure)
    scored = []
    for split in track(splits, "Scoring the pruning"):
        fold = _Fold(estimator, tasks, data, split)
        scored.append(fold.improvement(chooser.choose(fold.model, fold.train)))
    pruned = _in_place_of(model, estimator, _refit(estimator, data.take(~np.isin(codes, dropped))))
    return Pruning(pruned, tasks.labels[dropped].tolist(), *_gain(scored), method, measure)


def _refit(estimator: Any, data: Data) -> Any:
    """An additive model learns its variances again, since outliers inflate them."""
    with expecting(DataWarning):  # the first fit has had its say
        if grouped_model(estimator):
            return fit_weighted(unfitted(estimator), *data.arguments)
        return refit(estimator, *data.arguments)


def _in_place_of(model: Any, estimator: Any, pruned: Any) -> Any:
    """A pipeline whose last step alone was questioned gets its transformers back."""
    model = getattr(model, "best_estimator_", model)
    if model is estimator:
        return pruned
    name, last = model.steps[-1]
    return type(model)([*model.steps[:-1], (name, _in_place_of(last, estimator, pruned))])


class _Fold:
    """A model refitted on training rows, and the held-out losses of its pruned versions."""

    def __init__(self, model: Any, tasks: TaskIndex, data: Data, split: Split) -> None:
        self.train, self.test = map(data.take, split)
        self.train_codes, self.test_codes = (
            tasks.read(each.frame) for each in (self.train, self.test)
        )
        self.model, self.scorer = _refit(model, self.train), model
        self._losses: dict[tuple[int, ...], np.ndarray] = {}

    def losses(self, dropped: np.ndarray) -> np.ndarray:
        key = tuple(dropped)
        if key not in self._losses:
            rest = self.train.take(~np.isin(self.train_codes, dropped))
            pruned = _refit(self.model, rest) if key and len(rest) else self.model
            self._losses[key] = _losses(self.scorer, pruned, self.test)
        return self._losses[key]

    def improvement(self, dropped: np.ndarray, before: int = 0) -> np.ndarray:
        """For the test rows of the other tasks: weight, a constant's loss, and the fall in loss.

        The fall is from the model without the first ``before`` of the dropped tasks. Both models
        are scored on the same rows, or dropping any noisy task would seem to help.
        """
        fall = self.losses(dropped[:before]) - self.losses(dropped)
        if not (others := ~np.isin(self.test_codes, dropped)).any():
            return np.empty((0, 3))
        rows = self.test.take(others)
        return np.column_stack([rows.weights, _losses(self.scorer, None, rows), fall[others]])


def _losses(scorer: Any, estimator: Any, data: Data) -> np.ndarray:
    """Each row's deviance under the estimator or, for ``None``, under the best constant rate.

    The family and its dispersion are those of the ``scorer``, so that all losses are alike.
    """
    value, rows = on_fitted_scale(model_of(scorer), data)
    family = (
        value.reader.family_of(rows.frame) if measure_of(value) == "deviance explained" else None
    )
    y, size = (value.outcome(rows), value.reader.size(rows.frame)) if family else (rows.y, 1.0)
    if estimator is None:
        mean = size * rows.mean(y) / rows.mean(size + 0 * y)
    elif family or rows is not data:
        with expecting(*UNSEEN):
            mean = on_fitted_scale(model_of(estimator), data)[0].predict(rows.frame)
    else:
        mean = predict_quietly(estimator, rows.frame)
    if family is None:
        return (y - mean) ** 2
    return family.deviance(y / value.target.scale, size, mean / value.target.scale)


class _Chooser(NamedTuple):
    given: Given
    method: Any
    significance: float
    rank_by: str
    tasks: TaskIndex
    n_jobs: int | None
    random_state: Any

    def choose(self, model: Any, rows: Data) -> np.ndarray:
        """The codes of the tasks to drop, judging by these rows alone."""
        searching = self.method in ("sequential", "cv")
        tests = self.rank_by != "ev_drop" if searching else self.method in ("test", "harm")
        influence = influence_of(
            self.given._replace(estimator=model, rows=rows), tests, self.n_jobs
        )
        if not searching:
            flagged = influence.outliers(self.method, self.significance)
            if len(flagged) == len(influence.table):
                raise ValueError(
                    f"method={self.method!r} flags every task, which leaves nothing to fit. "
                    "Lower significance."
                )
            return self.tasks.labels.get_indexer(flagged)
        ranked = influence.table[self.rank_by].sort_values(ascending=self.rank_by != "harm")
        most = max(1, int(MOST_DROPPED * len(ranked)))
        return self._search(model, rows, self.tasks.labels.get_indexer(ranked.index[:most]))

    def _search(self, model: Any, rows: Data, ranked: np.ndarray) -> np.ndarray:
        splits = make_splits(SEARCH_FOLDS, rows, self.tasks.read(rows.frame), self.random_state)
        folds = [_Fold(model, self.tasks, rows, split) for split in splits]

        def clear_gain(dropped: np.ndarray, before: int = 0) -> float:
            # Less a standard error, so that a task is not thrown away for a gain that is noise.
            gain, se = _gain([fold.improvement(dropped, before) for fold in folds])
            return gain - se

        if self.method == "sequential":
            dropped, spared = ranked[:0], 0
            for task in ranked:
                helps = clear_gain(np.append(dropped, task), before=len(dropped)) > 0
                dropped, spared = (np.append(dropped, task), 0) if helps else (dropped, spared + 1)
                if spared == PATIENCE:
                    break
            return dropped
        # Each τ drops the first so many tasks. Past the first few, neighbours differ little.
        numbers = np.unique(np.r_[0, np.geomspace(1, len(ranked), 10).round().astype(int)])
        return max((ranked[:n] for n in track(numbers, "Choosing the threshold")), key=clear_gain)


def _gain(improvements: list[np.ndarray]) -> tuple[float, float]:
    """The mean fall in loss as a share of a constant's loss, and its standard error."""
    weights, constant, fall = np.vstack([np.empty((0, 3)), *improvements]).T
    if not weights @ constant > 0:
        return 0.0, 0.0
    total = np.average(constant, weights=weights)
    mean = np.average(fall, weights=weights)
    se = np.sqrt(np.average((fall - mean) ** 2, weights=weights) / weights.sum())
    return float(mean / total), float(se / total)
