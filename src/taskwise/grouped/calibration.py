"""How far a new observation falls from its prediction, learned from leave-one-out errors.

The noise that the mean is fitted with need not be the noise that intervals use. Here the variance
is a smooth function of the fitted level times a factor for the task, and the limits are quantiles
of the errors once they are divided by it. Every step sums over shards, so nothing is sampled.

Under a process in time, what is learned is the variance of noise and process together. A row's
later neighbours would flatter a ``forecast``, whose errors are taken from the earlier ones alone.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ..solvers.mixed.row_posterior import RowPosterior
from ..solvers.mixed.table import Noise
from ..solvers.shards import Shards
from .noise import Errors, LevelVariances, level_variances

# Levels and standardised errors are tallied at these points, which are densest near zero.
_GRID = np.sinh(np.linspace(-8, 8, 4001))
_N_KNOTS = _N_QUANTILES = 41
# Student's quantiles count as much as those of so many errors.
_STUDENT_ROWS = 30
# A trend of the variance with the level is shrunk to nothing at this squared z score.
_TREND_SCORE = 3.0


class Calibration(NamedTuple):
    """In the units of the standardised target. Without the arrays, errors are Student's t."""

    n_rows: float
    dof: float  # of the noise
    levels: np.ndarray | None = None  # fitted means, between which the next is interpolated
    log_variances: np.ndarray | None = None
    factors: Noise | None = None  # of the variance, by level
    scores: np.ndarray | None = None  # normal quantiles, at whose probabilities the next stand
    quantiles: np.ndarray | None = None  # of the standardised errors

    @classmethod
    def learn(
        cls,
        fitted: Shards[RowPosterior],
        n_levels: Sequence[int],
        n_variances: int,
        whole: bool,
        added: Shards[np.ndarray] | None = None,
        *,
        forecast: bool = False,
    ) -> Self:
        """``n_variances`` were tuned. With ``whole``, a row is one observation at any weight.

        ``added`` is what trees add to each row's prediction from the others.
        """
        left_out = fitted.map(partial(_left_out, whole, forecast), *filter(None, [added]))
        tallies = left_out.sum(_level_tallies)
        n_rows, dof = float(tallies[0].sum()), float(tallies[1].sum())
        levels, log_variances = _variance_by_level(tallies)
        errors = left_out.map(partial(_scaled, levels, log_variances))
        found = level_variances(errors, n_levels)
        factors = Noise(tuple((each.grouping, each.variances) for each in found))

        # Akaike's final prediction error. Choosing the terms fits about half as much again.
        used = 1.5 * n_variances
        optimism = (n_rows + used) / max(n_rows - used, n_rows / 2)
        plain = cls(n_rows, max(dof, 1.0), levels, log_variances + np.log(optimism), factors)
        if n_rows < 4:
            return plain
        scores = np.linspace(-1, 1, _N_QUANTILES) * ndtri(n_rows / (n_rows + 1))
        cumulative = np.cumsum(errors.sum(partial(_error_tallies, found)))
        seen = np.interp(ndtr(scores) * (n_rows + 1) - 0.5, cumulative, _GRID)
        trust = n_rows / (n_rows + _STUDENT_ROWS)
        quantiles = trust * seen + (1 - trust) * stdtrit(plain.dof, ndtr(scores))
        return plain._replace(scores=scores, quantiles=quantiles)

    def noise(self, mean: np.ndarray, levels: np.ndarray, x: np.ndarray) -> np.ndarray | None:
        """The variance of observations about these means; None if it is the fit's own."""
        if self.levels is None or self.log_variances is None or self.factors is None:
            return None
        return np.exp(np.interp(mean, self.levels, self.log_variances)) * self.factors.of(levels, x)

    def limits(self, coverage: float) -> np.ndarray:
        """The two multiples of the standard deviation that leave equal tails."""
        student = student_limits(coverage, self.dof)
        if self.scores is None or self.quantiles is None:
            return student
        sides = np.array([-1.0, 1.0])
        limits = np.interp(sides * ndtri((1 + coverage) / 2), self.scores, self.quantiles)
        # Past the largest error seen, each tail goes on as Student's does.
        beyond = max(student[1] / stdtrit(self.dof, ndtr(self.scores[-1])) - 1, 0.0)
        return limits + sides * np.maximum(np.abs(limits), 1.0) * beyond


def student_limits(coverage: float, dof: float) -> np.ndarray:
    return stdtrit(dof, (1 + coverage) / 2) * np.array([-1.0, 1.0])


def _left_out(
    whole: bool, forecast: bool, fitted: RowPosterior, added: np.ndarray | float = 0.0
) -> tuple[np.ndarray, Errors]:
    """Each observation's prediction from the others, and its error."""
    (x, levels, y, weight, _), table = fitted.rows, fitted.table
    left_out = fitted.forecast() if forecast else fitted.left_out(whole=whole)
    if table.prior and not forecast:  # the error is the process's too, which its leverage denies
        left_out = left_out._replace(freedom=fitted.forecast().freedom)
    noise, mean = fitted.family.dispersion * table.noise.of(levels, x), left_out.mean + added
    unit = noise / table.noise.of_columns(x) + (table.prior.variance if table.prior else 0.0)
    error = (y - mean) * np.sqrt(unit / (noise + left_out.variance))
    frequency = np.ones(len(y)) if whole else weight
    return mean, Errors(levels, frequency, left_out.freedom, error)


def _scaled(
    levels: np.ndarray, log_variances: np.ndarray, left_out: tuple[np.ndarray, Errors]
) -> Errors:
    mean, errors = left_out
    return errors._replace(error=errors.error / np.exp(np.interp(mean, levels, log_variances) / 2))


def _tally(values: np.ndarray, *weights: np.ndarray) -> np.ndarray:
    """Share each weight between the two nearest points of the grid, so that nothing jumps."""
    position = np.interp(values, _GRID, np.arange(len(_GRID)))
    below = np.minimum(position.astype(int), len(_GRID) - 2)
    above, add = position - below, partial(np.bincount, minlength=len(_GRID))
    return np.array([add(below, w * (1 - above)) + add(below + 1, w * above) for w in weights])


def _level_tallies(left_out: tuple[np.ndarray, Errors]) -> np.ndarray:
    mean, (_, count, freedom, error) = left_out
    return _tally(mean, count, count * freedom, count * error**2, count * error**4)


def _error_tallies(found: Sequence[LevelVariances], errors: Errors) -> np.ndarray:
    """Each error is judged by factors of its levels that it had no part in, as a new one is."""
    judged = errors.error
    for each in found:
        level = errors.levels[:, each.grouping]
        dof = np.maximum(each.dof[level] - 1, 0.0)
        squares = np.maximum(each.squares[level] - errors.error**2, 1e-2 * dof)
        judged, errors = judged / np.sqrt(each.shrink(squares, dof)), each.divide(errors)
    return _tally(judged, errors.frequency)[0]


def _variance_by_level(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots and values of the log variance: a gamma regression on a parabola in the level."""
    count, dof, squares, fourths = tallies
    n_rows = count.sum()
    pooled = max(squares.sum() / n_rows, 1e-10)
    rank = (np.cumsum(count) - count / 2) / n_rows
    center = _GRID @ count / n_rows
    sd = np.sqrt((_GRID - center) ** 2 @ count / n_rows)
    if dof.sum() < 12 or sd < 0.05:
        return np.zeros(1), np.log([pooled])

    # Half way to the ranks, a few far levels cannot set the slope for all the others.
    axis = np.clip((_GRID - center) / sd, -3, 3) / 2 + np.sqrt(3) * (rank - 0.5)
    powers = np.vander(axis, 3, increasing=True)
    products = powers.T * count @ powers / n_rows + 1e-6 * np.eye(3)
    basis = np.linalg.solve(np.linalg.cholesky(products), powers.T).T
    # The small addition keeps the variance finite where every error is zero.
    relative, coef = squares / pooled + 1e-3 * count, np.zeros(3)
    for _ in range(30):
        ratio = relative * np.exp(-basis @ coef)
        curvature = basis.T * ratio @ basis + 1e-3 * n_rows * np.eye(3)
        step = np.linalg.solve(curvature, (ratio - count) @ basis)
        coef += step / max(np.abs(step).max(), 1.0)
    excess = max(fourths @ np.exp(-2 * basis @ coef) / pooled**2 / n_rows - 1, 2.0)
    score = coef[1:] ** 2 * dof.sum() / excess
    trend = basis[:, 1:] @ (coef[1:] * (1 - _TREND_SCORE / np.maximum(score, _TREND_SCORE)))
    trend += np.log(pooled * (relative @ np.exp(-trend)) / n_rows)
    # The parabola is not followed past the middle 98% of the levels.
    knots = np.interp(np.linspace(0.01, 0.99, _N_KNOTS) + 1e-9, rank, _GRID)
    return knots, np.interp(knots, _GRID, trend)
