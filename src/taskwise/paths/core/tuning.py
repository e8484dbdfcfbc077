"""Choose the basis and α by cross-validation, and get a first D on the way."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ...progress import stage
from ...solvers.sharing import Tasks, explore
from ...solvers.threads import map_jobs
from ...tables.data import Data
from ...tables.splits import make_splits
from .options import Options

MAX_TUNING_ROWS = 2_000  # a path is tuned on no more: a larger sample would choose much the same
_ENOUGH_TEST_ROWS = 3_000
_MAX_TEST_ROWS = 20_000


class Split(NamedTuple):
    """Weighted rows to fit on and to score on."""

    train: np.ndarray
    train_weights: np.ndarray
    test: np.ndarray
    test_weights: np.ndarray


class Trial(NamedTuple):
    """One basis on one split."""

    tasks: Tasks
    losses: Callable[[Any], np.ndarray]  # of a fit, on each test row
    least_alpha: float = 0.0  # worth trying


class Grid(NamedTuple):
    """Values of α, from a multiple of the loss's largest curvature down."""

    top: float
    ratio: float
    size: int

    def values(self, tasks: Tasks) -> np.ndarray:
        curvature = np.linalg.eigvalsh(tasks.curvature()).max(initial=0.0) or 1.0
        return self.top * curvature / self.ratio ** np.arange(self.size)


class Choice(NamedTuple):
    candidate: int
    alpha: float
    factor: np.ndarray | None
    losses: np.ndarray


def merged_splits(how: Options, data: Data, strata: np.ndarray, place: np.ndarray) -> list[Split]:
    """Split the rows that ``data`` merges into at ``place``, and keep as few folds as will do."""
    splits: list[Split] = []
    order = np.argsort(place, kind="stable")  # so that the order of the rows given cannot matter
    for sides in make_splits(how.cv, data, strata, how.random_state, order):
        train, test = (np.bincount(place[rows], data.weights[rows]) for rows in sides)
        fitted, scored = np.flatnonzero(train), np.flatnonzero(test)
        scored = scored[thin(len(scored), _MAX_TEST_ROWS)]
        if len(fitted) > 1 and len(scored):
            splits.append(Split(fitted, train[fitted], scored, test[scored]))
        if sum(len(split.test) for split in splits) >= _ENOUGH_TEST_ROWS:
            break
    return splits


def thin(n_rows: int, most: int = MAX_TUNING_ROWS) -> np.ndarray:
    """Return at most ``most`` evenly spaced positions; of sorted rows, a stratified sample."""
    size = min(n_rows, most)
    return ((np.arange(size) + 0.5) * (n_rows / max(size, 1))).astype(np.intp)


def tune(
    candidates: Sequence[Sequence[Trial]],
    test_weights: np.ndarray,
    alphas: Sequence[np.ndarray],
    share: str | None,
) -> Choice:
    """Return the best of the candidates, which come simplest first, each with a trial a split.

    Each goes down its ``alphas``, starting from the D of the one before, until its loss has
    stopped falling.
    """
    n_splits = len(candidates[0])
    factors: dict[tuple[int, int], np.ndarray | None] = {}
    best: dict[int, Choice] = {}
    setbacks = [0] * len(candidates)

    attempt = partial(_attempt, share, 3 if len(alphas[0]) > 1 else 6)

    with stage("Tuning", total=len(alphas[0])) as advance:
        for step in range(len(alphas[0])):
            running = [
                index
                for index, count in enumerate(setbacks)
                if count < 2
                and (not step or alphas[index][step] >= candidates[index][0].least_alpha)
            ]
            pairs = list(product(running, range(n_splits)))
            jobs = [(candidates[i][j], alphas[i][step], factors.get((i, j))) for i, j in pairs]
            results = dict(zip(pairs, map_jobs(attempt, jobs), strict=True))
            factors |= {pair: factor for pair, (_, factor) in results.items()}
            for index in running:
                losses = np.concatenate([results[index, split][0] for split in range(n_splits)])
                least = best[index].losses @ test_weights if index in best else np.inf
                if losses @ test_weights < least * (1 - 1e-4):
                    best[index] = Choice(index, alphas[index][step], factors[index, 0], losses)
                    setbacks[index] = 0
                elif losses @ test_weights > least * (1 + 1e-4):
                    setbacks[index] += 1
            advance()

    winner = min(best.values(), key=lambda choice: choice.losses @ test_weights)
    # The linear basis is the one that can be read, so another has to earn its place.
    return winner if _clearly_lower(winner.losses, best[0].losses, test_weights) else best[0]


def _attempt(
    share: str | None, n_solves: int, job: tuple[Trial, float, np.ndarray | None]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a trial's losses at one α, and the factor of D that it reached from the one given."""
    trial, alpha, start = job
    fit, factor = explore(trial.tasks, alpha, share, start, n_solves)
    return trial.losses(fit), factor


def _clearly_lower(losses: np.ndarray, others: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the mean gain exceeds its standard error."""
    gains = others - losses
    mean = np.average(gains, weights=weights)
    return bool(mean > np.sqrt(np.average((gains - mean) ** 2, weights=weights) / weights.sum()))
