"""Cross-validation of the SVR's four parameters, by a walk on a grid with warm starts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .dual import DualSolver, Limits, Loss, Solution, spread_of
from .kernel import Kernel, Points

Split = tuple[np.ndarray, np.ndarray]  # indices of training rows and of test rows

# Tuning looks at no more distinct rows than this, from whole tasks where there are enough.
TUNING_POINTS = 2000
FEWEST_TASKS = 10
# A step on the grid must cut the held-out error by this share, which stops walks along a plateau.
WORTHWHILE = 5e-4
# Ranking the candidates needs less accuracy than the final fit.
TUNING_TOL = 3e-3
TUNING_STEPS = 100_000

# Each grid is in natural units (see _settings), with the index at which the walk starts.
_GRIDS = {
    "C": (3.0 ** np.arange(-5, 6), 5),
    "gamma": (3.0 ** np.arange(-6, 4), 5),
    "coupling": (np.array([0, 0.01, 0.04, 0.15, 0.5, 2, 8, 30, np.inf]), 3),
    "epsilon": (np.array([0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 0.8]), 4),
}


class Settings(NamedTuple):
    kernel: Kernel
    loss: Loss


class Sample(NamedTuple):
    points: Points
    point_of: np.ndarray
    y: np.ndarray
    weights: np.ndarray


class Search:
    """Chooses the parameters that ``given`` lacks. A ``gamma`` of None is the linear kernel."""

    def __init__(
        self, rows: Sample, n_tasks: int, given: dict[str, float | None], limits: Limits
    ) -> None:
        self.rows, self.n_tasks, self.given = rows, n_tasks, given
        self.limits = Limits(max(limits.tol, TUNING_TOL), TUNING_STEPS, limits.megabytes)
        self.spread = spread_of(rows.y, rows.weights)
        features, mass = rows.points.features, np.bincount(rows.point_of, rows.weights)
        centre = np.average(features, axis=0, weights=mass) if features.size else np.zeros(0)
        self.variance = float(np.average(np.sum((features - centre) ** 2, axis=1), weights=mass))
        self.mean_square = self.variance + float(centre @ centre)
        self._solver: DualSolver | None = None
        self._starts: dict[int, Solution] = {}

    def run(
        self, splits: Sequence[Split], random: np.random.RandomState, advance: Callable[[], None]
    ) -> Settings:
        """Move along one axis at a time for as long as the held-out squared error falls."""
        at = {name: start for name, (_, start) in _GRIDS.items()}
        rows, folds = _subsample(self.rows, splits, random)
        if not folds:
            return self._settings(at)
        errors: dict[Settings, float] = {}

        def error(place: dict[str, int]) -> float:
            settings = self._settings(place)
            if settings not in errors:
                errors[settings] = self._held_out_error(rows, folds, settings)
                advance()
            return errors[settings]

        axes = [{name: 1} for name in _GRIDS if name not in self.given]
        if not {"C", "gamma"} & self.given.keys():
            axes.append({"C": 1, "gamma": -1})  # a wider kernel needs a larger C: a narrow valley
        moves = [{name: sign * by for name, by in a.items()} for a in axes for sign in (1, -1)]
        before = None
        while at != before:
            before = at
            for move in moves:
                while True:
                    step = {name: at[name] + move.get(name, 0) for name in at}
                    inside = all(0 <= step[name] < len(_GRIDS[name][0]) for name in step)
                    if not (inside and (1 - WORTHWHILE) * error(at) > error(step)):
                        break
                    at = step
        return self._settings(at)

    def _settings(self, at: dict[str, int]) -> Settings:
        value = {name: float(_GRIDS[name][0][index]) for name, index in at.items()}
        # The grid holds λm / (1 − λ), the weight of a task's own block against the shared one.
        ratio = value["coupling"] if self.n_tasks > 1 else 0.0
        coupling = self.given.get("coupling", 1 - self.n_tasks / (self.n_tasks + ratio))
        assert coupling is not None
        # At the usual γ = 1 / d the kernel between tasks would vanish, and nothing be shared.
        size = (1 - coupling) * self.variance + coupling * self.n_tasks * self.mean_square or 1.0
        gamma = self.given.get("gamma", value["gamma"] / size)
        cost = self.given.get("C", value["C"] * self.spread / (size if gamma is None else 1.0))
        epsilon = self.given.get("epsilon", value["epsilon"] * self.spread)
        assert cost is not None
        assert epsilon is not None
        return Settings(Kernel(coupling, self.n_tasks, gamma), Loss(cost, epsilon))

    def _held_out_error(self, rows: Sample, folds: Sequence[Split], settings: Settings) -> float:
        solver = self._solver
        if solver is None or solver.cache.columns.kernel != settings.kernel:
            solver = DualSolver(settings.kernel, rows.points, rows.point_of, self.limits)
            self._solver, self._starts = solver, {}
        total = 0.0
        for fold, (train, test) in enumerate(folds):
            solution = solver.solve(rows.y, train, settings.loss, self._starts.get(fold))
            self._starts[fold] = solution
            total += test @ (rows.y - solver.fitted(solution)) ** 2
        return total


def _subsample(
    rows: Sample, splits: Sequence[Split], random: np.random.RandomState
) -> tuple[Sample, list[Split]]:
    """The rows to tune on, and each usable split as training and test weights on them."""
    tasks = rows.points.tasks
    chosen = np.ones(len(tasks), dtype=bool)
    if len(tasks) > TUNING_POINTS:
        # Drawn by row, so that the sample does not depend on how the tasks are numbered.
        draws = random.random_sample(len(rows.y))
        first_row = np.unique(rows.point_of, return_index=True)[1]
        labels, task_first = np.unique(tasks[rows.point_of], return_index=True)
        order = labels[np.argsort(draws[task_first])]
        enough = np.searchsorted(np.cumsum(np.bincount(tasks)[order]), TUNING_POINTS)
        keys = np.where(np.isin(tasks, order[: max(FEWEST_TASKS, enough)]), draws[first_row], 2.0)
        chosen = keys <= min(np.sort(keys)[TUNING_POINTS - 1], 1.0)
    used = chosen[rows.point_of]
    folds = []
    for split in splits:
        train, test = ((np.bincount(part, minlength=len(used)) * rows.weights) for part in split)
        if train[used].any() and test[used].any():
            folds.append((train[used], test[used]))
    point_of = (np.cumsum(chosen) - 1)[rows.point_of[used]]
    return Sample(rows.points.take(chosen), point_of, rows.y[used], rows.weights[used]), folds
