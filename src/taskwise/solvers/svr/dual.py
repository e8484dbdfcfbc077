"""The dual of ε-insensitive support vector regression, with warm starts.

    minimise  ½ βᵀKβ − yᵀβ + ε ‖β‖₁   subject to  Σ β = 0,  |β_i| ≤ C w_i

Equal rows are merged into points, each with the sum of its rows' multipliers. Every round shrinks
the problem to a working set of the points that are furthest from optimal, improves those in
pairs, and then updates the fitted values of all points from cached kernel rows.
"""

from typing import NamedTuple

import numpy as np

from .kernel import Kernel, KernelCache, Points
from .pairs import Pieces, Position, improve_pairs, locate, make_pieces

WORKING_SET = 256
LARGEST_WORKING_SET = 1024
# A round ends once it has cut the violation to this share: the points outside have moved by then.
ROUND_REDUCTION = 0.2
STEPS_PER_POINT = 20
# A small problem can be solved to rounding within this many visits to a point, a few milliseconds.
POLISH_WORK = 1_000_000
ROUNDING = 1e-13


class Loss(NamedTuple):
    C: float
    epsilon: float


class Solution(NamedTuple):
    multipliers: np.ndarray  # (n_points,)
    kernel_part: np.ndarray  # (n_points,) fitted values less the intercept
    intercept: float
    objective: float
    n_free: int  # points fitted exactly to the edge of a row's tube: the degrees of freedom
    violation: float  # of the optimality conditions, relative to the spread of y
    n_iter: int
    converged: bool


class Limits(NamedTuple):
    tol: float  # on the largest violation of the optimality conditions, relative to y's spread
    max_iter: int  # steps on pairs
    megabytes: float  # for cached kernel rows


def spread_of(y: np.ndarray, weights: np.ndarray) -> float:
    """The standard deviation of y, or 1 where y is constant."""
    if np.ptp(y) == 0:
        return 1.0
    return float(np.sqrt(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)))


class DualSolver:
    """Solves any number of problems on the same rows and kernel, sharing one cache.

    ``points`` are the distinct rows, best sorted by task; ``point_of`` gives each row's point.
    """

    def __init__(
        self, kernel: Kernel, points: Points, point_of: np.ndarray, limits: Limits
    ) -> None:
        self.points, self.point_of = points, point_of
        self.cache = KernelCache(kernel, points, limits.megabytes)
        self.tol, self.max_iter = limits.tol, limits.max_iter

    def fitted(self, solution: Solution) -> np.ndarray:
        """The prediction for every row, those of zero weight included."""
        return solution.kernel_part[self.point_of] + solution.intercept

    def solve(
        self, y: np.ndarray, weights: np.ndarray, loss: Loss, start: Solution | None = None
    ) -> Solution:
        """Rows of zero weight are left out. ``start`` is any earlier solution of this solver."""
        used = weights > 0
        y, weights = y[used], weights[used]
        centre = np.average(y, weights=weights)
        spread = spread_of(y, weights)
        n = len(self.points.tasks)
        pieces = make_pieces(self.point_of[used], y - centre, loss.C * weights, loss.epsilon, n)
        position, fitted = self._start(pieces, start)

        n_iter, newcomers = 0, np.empty(0, dtype=np.int64)
        while True:
            rise = fitted + pieces.slopes[position.above]
            fall = fitted + pieces.slopes[position.below]
            violation = max(0.0, fall.max() - rise.min())
            polishing = n <= WORKING_SET and n_iter * n < POLISH_WORK
            tol = spread * (min(ROUNDING, self.tol) if polishing else self.tol)
            if violation <= tol or n_iter >= self.max_iter:
                break
            chosen, newcomers = self._working_set(rise, fall, position, newcomers)
            steps = min(STEPS_PER_POINT * max(len(chosen), WORKING_SET), self.max_iter - n_iter)
            target = tol if len(chosen) == n else max(tol / 2, ROUND_REDUCTION * violation)
            n_iter += max(1, self._improve(chosen, pieces, position, fitted, target, steps))

        # Where a whole interval of intercepts is optimal, this is its midpoint.
        intercept = -(fall.max() + rise.min()) / 2
        objective = position.multipliers @ fitted / 2 + _linear_terms(pieces, position)
        objective += loss.C * (weights @ (y - centre + loss.epsilon))  # the terms at β = −Cw
        return Solution(
            multipliers=position.multipliers,
            kernel_part=fitted,
            intercept=float(centre + intercept),
            objective=float(objective),
            n_free=int(np.sum(position.below == position.above)),
            violation=float(violation / spread),
            n_iter=n_iter,
            converged=bool(violation <= spread * self.tol),
        )

    def _start(self, pieces: Pieces, start: Solution | None) -> tuple[Position, np.ndarray]:
        """A feasible position near ``start``, and its fitted values."""
        n = len(self.points.tasks)
        values = np.zeros(n) if start is None else start.multipliers.copy()
        position = Position(values, np.empty(n, dtype=np.int64), np.empty(n, dtype=np.int64))
        locate(pieces, position)
        if start is None:
            return position, np.zeros(n)
        _restore_balance(pieces, position)
        fitted = start.kernel_part.copy()
        self.cache.accumulate(values - start.multipliers, fitted)
        return position, fitted

    def _working_set(
        self, rise: np.ndarray, fall: np.ndarray, position: Position, previous: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points of the next round, and those of them that are new.

        It takes the worst violators on either side. It also keeps those of the last round's
        newcomers that are free, which stops the rounds from undoing each other.
        """
        n = len(rise)
        free = position.below == position.above
        size = min(max(WORKING_SET, 2 * int(free.sum())), LARGEST_WORKING_SET, self.cache.capacity)
        if size >= n:
            return np.arange(n), previous
        kept = np.zeros(n, dtype=bool)
        kept[previous[free[previous]][: size // 2]] = True
        chosen = kept.copy()
        side = (size - int(kept.sum())) // 2
        for cost in (rise, -fall):
            chosen[np.argpartition(np.where(chosen, np.inf, cost), side)[:side]] = True
        return np.flatnonzero(chosen), np.flatnonzero(chosen & ~kept)

    def _improve(
        self,
        chosen: np.ndarray,
        pieces: Pieces,
        position: Position,
        fitted: np.ndarray,
        tol: float,
        max_steps: int,
    ) -> int:
        part = Position(*(array[chosen] for array in position))
        kernel = self.cache.square(chosen)
        steps = improve_pairs(kernel, fitted[chosen], pieces, part, tol, max_steps)
        change = np.zeros(len(fitted))
        change[chosen] = part.multipliers - position.multipliers[chosen]
        for whole, new in zip(position, part, strict=True):
            whole[chosen] = new
        self.cache.accumulate(change, fitted)
        return steps


def _restore_balance(pieces: Pieces, position: Position) -> None:
    """Make the multipliers sum to zero again, after clipping to new bounds."""
    values = position.multipliers
    excess = values.sum()
    # The free multipliers are the ones that answer a shift of the intercept, so they go first.
    free = np.flatnonzero(position.below == position.above)
    if len(free):
        piece = position.below[free]
        shifted = values[free] - excess / len(free)
        values[free] = np.clip(shifted, pieces.ends[piece - 1], pieces.ends[piece])
        excess = values.sum()
    if abs(excess) > ROUNDING * np.abs(values).sum():
        heavy = np.flatnonzero(values * excess > 0)
        size = np.abs(values[heavy])
        taken = np.clip(abs(excess) - (np.cumsum(size) - size), 0.0, size)
        values[heavy] -= np.sign(excess) * taken
    locate(pieces, position)


def _linear_terms(pieces: Pieces, position: Position) -> float:
    """The integral of every point's slopes, from its lower bound to its multiplier."""
    size = pieces.first[-1]
    values = np.repeat(position.multipliers, np.diff(pieces.first))
    inner = np.flatnonzero(np.isfinite(pieces.slopes[:size]))
    lower, upper = pieces.ends[inner - 1], pieces.ends[inner]
    return float(pieces.slopes[inner] @ (np.clip(values[inner], lower, upper) - lower))
