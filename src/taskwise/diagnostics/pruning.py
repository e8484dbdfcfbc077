"""The remedy for outlying tasks: leave them out, and measure honestly what that gains."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..additive.refit import predict_quietly, refit
from ..progress import track
from ..tables.data import Data
from ..tables.options import check_choice, check_fraction
from ..tables.splits import Split, make_splits
from ..tables.tasks import TaskIndex
from ..wording import count, quote
from .influence import read_given, task_influence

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
    """

    model: Any
    dropped: list[Any]
    gain: float
    gain_se: float
    method: str

    def __str__(self) -> str:
        if not self.dropped:
            return "No task was dropped, so pruning gained nothing."
        doubt = "" if self.gain > 2 * self.gain_se else ", which is no clear gain"
        return (
            f"Dropping {count(len(self.dropped), 'task')} ({quote(self.dropped)}) changes held-out "
            f"explained variance on the others by {100 * self.gain:+.2f} points (standard error "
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
    model : fitted regressor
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
    cv : int, splitter or list of splits
        A number means folds within tasks.
    n_jobs : int, optional
        As for ``task_influence``.
    random_state : int, RandomState or None
        Seeds the folds.
    """
    check_is_fitted(model)
    check_choice("method", method, METHODS)
    check_choice("rank_by", rank_by, ("p_value", "harm", "ev_drop"))
    check_fraction("significance", significance)
    given, column = read_given(model, X, y, sample_weight, task)
    if not isinstance(given, Data):
        raise ValueError(
            "prune_tasks needs the rows in memory. On a Dask frame, filter out the outliers of "
            "task_influence, and fit again."
        )
    tasks = TaskIndex.learn(given.frame[column])
    splits = make_splits(cv, given, _codes(tasks, given), random_state)
    chooser = _Chooser(method, significance, rank_by, tasks, n_jobs, random_state)

    dropped = chooser.choose(model, given)
    if not len(dropped):
        return Pruning(model, [], 0.0, 0.0, method)
    scored = []
    for split in track(splits, "Scoring the pruning"):
        fold = _Fold(model, tasks, given, split)
        scored.append(fold.improvement(chooser.choose(fold.model, fold.train)))
    pruned = refit(model, *given.take(~np.isin(_codes(tasks, given), dropped)).arguments)
    return Pruning(pruned, tasks.labels[dropped].tolist(), *_gain(scored), method)


def _codes(tasks: TaskIndex, data: Data) -> np.ndarray:
    return tasks.codes(data.frame[tasks.labels.name])


class _Fold:
    """A model refitted on training rows, and the held-out errors of its pruned versions."""

    def __init__(self, model: Any, tasks: TaskIndex, data: Data, split: Split) -> None:
        self.train, self.test = map(data.take, split)
        self.train_codes, self.test_codes = _codes(tasks, self.train), _codes(tasks, self.test)
        self.model = refit(model, *self.train.arguments)
        self._errors: dict[tuple[int, ...], np.ndarray] = {}

    def errors(self, dropped: np.ndarray) -> np.ndarray:
        key = tuple(dropped)
        if key not in self._errors:
            rest = self.train.take(~np.isin(self.train_codes, dropped))
            pruned = refit(self.model, *rest.arguments) if key and len(rest) else self.model
            self._errors[key] = (self.test.y - predict_quietly(pruned, self.test.frame)) ** 2
        return self._errors[key]

    def improvement(self, dropped: np.ndarray, before: int = 0) -> np.ndarray:
        """For the test rows of the other tasks: y, weight, and the fall in squared error.

        The fall is from the model without the first ``before`` of the dropped tasks. Both models
        are scored on the same rows, or dropping any noisy task would seem to help.
        """
        fall = self.errors(dropped[:before]) - self.errors(dropped)
        others = ~np.isin(self.test_codes, dropped)
        return np.column_stack([self.test.y, self.test.weights, fall])[others]


class _Chooser(NamedTuple):
    method: Any
    significance: float
    rank_by: str
    tasks: TaskIndex
    n_jobs: int | None
    random_state: Any

    def choose(self, model: Any, rows: Data) -> np.ndarray:
        """The codes of the tasks to drop, judging by these rows alone."""
        searching = self.method in ("sequential", "cv")
        influence = task_influence(
            model,
            rows.frame,
            rows.y,
            task=self.tasks.labels.name,
            tests=self.rank_by != "ev_drop" if searching else self.method in ("test", "harm"),
            sample_weight=rows.weights,
            n_jobs=self.n_jobs,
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
        splits = make_splits(SEARCH_FOLDS, rows, _codes(self.tasks, rows), self.random_state)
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
    """The mean fall in squared error as a share of the variance of y, and its standard error."""
    y, weights, fall = np.vstack([np.empty((0, 3)), *improvements]).T
    if not len(y) or np.ptp(y) == 0:
        return 0.0, 0.0
    variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    mean = np.average(fall, weights=weights)
    se = np.sqrt(np.average((fall - mean) ** 2, weights=weights) / weights.sum())
    return float(mean / variance), float(se / variance)
