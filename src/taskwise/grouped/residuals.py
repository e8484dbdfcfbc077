"""Checks of the family, by each observation against outcomes simulated without it.

An observation's η given all the others has a known mean and variance. Outcomes drawn from that are
like the observation itself if the model is right, however small its group is.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..solvers.families import Family
from ..solvers.mixed.fit import Fit
from ..solvers.mixed.row_posterior import ROWS_A_COEFFICIENT, RowPosterior, row_posteriors

CLEAR = 2.33  # standard errors, which chance passes once in a hundred fits
FEWEST_ROWS, MOST_ROWS = 20, 2_000
_DRAWS, _MOST_DRAWS = 40_000, 100  # in all, and for one observation
_LEVEL_ROWS = 5
# Added to a count's variance, so that one event where hardly any is expected cannot swamp the rest.
_LEAST_VARIANCE = 0.2
# With more variance than this, η is skewed and the draws too wide, so such rows count for less.
_SURE_VARIANCE = 0.25
_SQUARE_SCALE = 10.0  # squared residuals are drawn in from about here, so their sum is near normal


class Observed(NamedTuple):
    """Some observations, with their η given all the others."""

    x: np.ndarray
    y: np.ndarray
    size: np.ndarray
    eta: np.ndarray
    variance: np.ndarray  # of η
    freedom: np.ndarray  # one less the leverage
    noise: np.ndarray  # the factor on the family's variance


class Departure(NamedTuple):
    """Of the observations from what the model expects."""

    ratio: float  # of what is seen to what is expected
    score: float  # standard normal, or narrower, if the model is right


class Counts(NamedTuple):
    dispersion: Departure
    zeros: Departure
    share_of_zeros: float


class Tails(NamedTuple):
    weight: Departure  # of the standard deviation over the mean absolute error
    skew: float  # the excess of the mean over the median, in mean absolute errors


def observe(fit: Fit, *, whole: bool) -> Observed:
    """Up to `MOST_ROWS`, evenly spaced. With ``whole``, a row is one, whatever its weight."""
    problem, posteriors = fit.problem, row_posteriors(fit)
    if problem.mass > ROWS_A_COEFFICIENT * len(fit.mean):
        posteriors = posteriors.map(RowPosterior.given_theta, keep=False)
    step = max((problem.n_rows if whole else problem.mass) / MOST_ROWS, 1.0)
    pieces = posteriors.collect(partial(_observe, step, whole))
    seen = Observed(*map(np.concatenate, zip(*pieces, strict=True)))
    # The noise of a level of a few rows is fitted to any wild one among them, and hides it.
    is_thin = any(problem.mass < _LEVEL_ROWS * len(each) for _, each in problem.noise.by_level)
    return seen._replace(noise=np.full(len(seen.y), seen.noise.mean())) if is_thin else seen


def _observe(step: float, whole: bool, fitted: RowPosterior) -> Observed:
    table, rows = fitted.table, fitted.rows
    left = fitted.forecast() if table.prior else fitted.left_out(whole=whole)
    ends = np.arange(1.0, len(rows.y) + 1) if whole else np.cumsum(rows.weight)
    at = np.searchsorted(ends, np.arange(step / 2, ends[-1], step))
    at = at[left.freedom[at] > 1e-3]  # nothing else can predict the others
    size = rows.size[at] * (rows.weight[at] if whole and fitted.family.is_location else 1.0)
    moments = left.mean[at], left.variance[at], left.freedom[at]
    return Observed(
        rows.x[at], rows.y[at], size, *moments, table.noise.of(rows.levels[at], rows.x[at])
    )


def check_tails(family: Family, seen: Observed) -> Tails:
    """Of a Gaussian fit, by Bonett and Seier's form of Geary's test. It needs no simulation."""
    noise = family.variance(seen.size, seen.eta) * seen.noise
    errors = (seen.y - seen.eta) / np.sqrt(noise + seen.variance)
    errors -= errors.mean()
    if not (typical := np.abs(errors).mean()) > 1e-6:
        return Tails(Departure(1.0, 0.0), 0.0)
    ratio = errors.std() / typical / np.sqrt(np.pi / 2)
    score = np.log(ratio) * np.sqrt(seen.freedom.sum() / ((np.pi - 3) / 2))
    return Tails(Departure(ratio, score), -np.median(errors) / typical)


def check_counts(family: Family, seen: Observed) -> Counts:
    """Compare the spread and the zeros of a discrete outcome with simulated ones."""
    random, family = np.random.default_rng(0), family.given(seen.x).take((slice(None), None))
    size, eta, sd = seen.size[:, None], seen.eta[:, None], np.sqrt(seen.variance)[:, None]
    etas = eta + sd * random.standard_normal((len(sd), min(_DRAWS // len(sd), _MOST_DRAWS)))
    means = family.mean(size, np.minimum(etas, 30.0))
    y = np.column_stack([seen.y, family.sample(size, means, random)])

    mean = family.mean(size, eta)
    variance = family.variance(size, mean) + _LEAST_VARIANCE
    spread = 1 + sd**2 * family.expected_precision(size, eta)
    errors = (y - mean) / np.sqrt(variance * spread)
    trust = 1 / (1 + (sd**2 / _SURE_VARIANCE) ** 2)
    squares = trust * _SQUARE_SCALE * np.log1p(errors**2 / _SQUARE_SCALE)
    level = trust * np.arcsinh(errors / 3)
    score = _score(squares, [level], seen.freedom)
    pearson = trust[:, 0] @ errors**2

    is_zero = 1.0 * (y == 0)
    expected = max(is_zero[:, 1:].mean(), 1 / is_zero.size)
    fitted = [level, squares] if family.has_dispersion else [level]
    zeros = Departure(
        is_zero[:, 0].mean() / expected, _score(trust * is_zero, fitted, seen.freedom)
    )
    return Counts(Departure(pearson[0] / pearson[1:].mean(), score), zeros, is_zero[:, 0].mean())


def _score(values: np.ndarray, fitted: list[np.ndarray], freedom: np.ndarray) -> float:
    """Standardise the sum of the first column against the others, which are simulated.

    The fit has all but matched the sums of the ``fitted`` values, so those are partialled out.
    """
    own, *others = ((each - each.mean(axis=1, keepdims=True)).T for each in (values, *fitted))
    design = np.stack(others, axis=-1)
    simulated = design[1:].reshape(-1, len(others))
    slopes = np.linalg.lstsq(simulated.T @ simulated, own[1:].ravel() @ simulated)[0]
    left = own - design @ slopes
    # Observations that are left out of one group share their errors, by at most this much.
    variance = np.sum(left**2) / len(left) / freedom.mean()
    return float(left[0].sum() / np.sqrt(variance + 1e-300))
