"""The variances and θ that maximise the evidence: Fisher scoring with secant corrections."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .cone import Triangle, best_step
from .fit import Fit, evaluate, inverse_root, starts_near
from .gradient import Gradient, gradient_of
from .parameters import ParameterSums
from .problem import Problem, Variances

# A secant describes the curvature here only if its step promised less than this.
_LOCAL_GAIN, _MAX_SECANTS = 10.0, 6
# The share of the curvature that is kept along a step that showed none.
_DAMPED = 0.2
# Restricted slopes ignore how θ's information moves with W, so a good step may lose this much.
_SLACK = 0.5
# Where the evidence is an estimate, a step of a hundredth of a standard error is within its error.
_ESTIMATED_TOL = 5e-5
# A level's noise may fall for ever on the log scale, and below this gain rounding would steer it.
_LOG_NOISE_TOL = 1e-5
# Laplace's approximation takes a row's curvature as constant over the posterior of its η, and under
# a log or logit link that changes by a factor of e for each unit. So it is sound while the mean
# posterior variance is below this.
SOUND_VARIANCE = 0.5
# A family's unbounded parameter is a log odds, of which a step changes at most this much.
_LONGEST_STEP = 3.0


class Tuned(NamedTuple):
    fit: Fit
    gradient: Gradient
    n_iter: int
    converged: bool
    promise: float = np.inf  # the gain in log evidence that a further step would bring


class _Step(NamedTuple):
    mean: np.ndarray
    parameters: np.ndarray
    promise: float


def optimize(
    problem: Problem,
    start: Variances,
    mean: np.ndarray | None = None,
    *,
    tol: float = 1e-8,
    max_iter: int = 100,
    hold: np.ndarray | bool = False,
    advance: Callable[[], None] = lambda: None,
) -> Tuned:
    """Step until a step promises less than ``tol`` in log evidence.

    ``hold`` marks parameters that stay as they start; ``True`` holds every variance, the shared
    ones too, and fits θ alone.
    """
    if hold is not True:  # the start may have correlations for which the problem has no parameter
        start = problem.variances(start.shared, problem.parameters(start))
    fit = evaluate(problem, start, mean, tol=min(1e4 * tol, 0.1))
    return optimize_from(fit, tol, max_iter, hold, advance)


def fit_at(problem: Problem, variances: Variances, mean: np.ndarray, tol: float = 1e-8) -> Fit:
    """The best θ at these variances, starting from ``mean``."""
    if problem.is_gaussian:
        return evaluate(problem, variances)
    return optimize(problem, variances, mean, hold=True, tol=tol).fit


def optimize_from(
    fit: Fit,
    tol: float,
    max_iter: int,
    hold: np.ndarray | bool,
    advance: Callable[[], None],
) -> Tuned:
    """As ``optimize``, from a start that has been evaluated."""
    tuned = _iterate(fit, tol, max_iter, hold, advance)
    # Without concavity, Laplace's evidence has a spike wherever a level's mode is about to split.
    is_sound = tuned.converged or fit.problem.family.is_log_concave or tuned.n_iter == max_iter
    is_sound &= tuned.fit.eta_variance <= SOUND_VARIANCE
    if fit.problem.integration != "auto" or is_sound:
        return tuned
    near = fit if _has_run_away(tuned.fit) else tuned.fit
    problem, starts = near.problem, starts_near(near, near.variances, near.mean)
    fit = evaluate(problem.integrated_by("propagation"), near.variances, near.mean, starts, tol=0.1)
    return _iterate(fit, tol, max_iter, hold, advance)


def _has_run_away(fit: Fit) -> bool:
    return fit.problem.integration == "auto" and fit.eta_variance > 4 * SOUND_VARIANCE


def _iterate(
    fit: Fit, tol: float, max_iter: int, hold: np.ndarray | bool, advance: Callable[[], None]
) -> Tuned:
    problem = fit.problem
    held = np.zeros(len(problem.parameters(fit.variances)), dtype=bool) | hold
    is_exact = problem.is_gaussian or not (
        problem.restricted or problem.integration == "propagation"
    )
    if problem.is_iterative:
        is_exact, tol = False, max(tol, _ESTIMATED_TOL)
    if problem.residual.noise_columns:
        tol = max(tol, _LOG_NOISE_TOL)
    secants: list[tuple[np.ndarray, np.ndarray]] = []
    last: tuple[np.ndarray, np.ndarray] | None = None
    for n_iter in range(1, max_iter + 2):
        advance()
        fit = fit if hold is True else fit.with_tuned_prior(tol)
        slopes, current = (
            gradient_of(fit, information=hold is not True),
            problem.parameters(fit.variances),
        )
        if _has_run_away(fit):
            return Tuned(fit, slopes, n_iter, False)
        point, gradient = current, slopes.value * ~held
        if not problem.is_gaussian:
            point = np.concatenate([fit.mean, point])
            gradient = np.concatenate([fit.sums.score, gradient])
        secants = [*secants, (point - last[0], last[1] - gradient)] if last else []
        step = _propose(fit, slopes, current, held, secants[-_MAX_SECANTS:])
        if step.promise < tol or n_iter > max_iter:
            break
        last = (point, gradient) if step.promise < _LOCAL_GAIN else None
        slack = 1e-11 * (abs(fit.sums.value) + problem.mass) if is_exact else _SLACK
        trial = _search(fit, current, step, slack)
        if trial is None and not secants:
            # Nothing is left that rounding lets us see.
            return Tuned(fit, slopes, n_iter, step.promise < 0.01 + min(1e3 * slack, 2.0))
        fit, last = (fit, None) if trial is None else (trial, last)
    converged = step.promise < tol and not fit.sums.unsettled
    return Tuned(fit, slopes, min(n_iter, max_iter), converged, step.promise)


def _search(fit: Fit, current: np.ndarray, step: _Step, slack: float) -> Fit | None:
    """The first point along the step that loses no evidence. All of them are in the cone."""
    problem, least = fit.problem, fit.log_evidence - slack
    longest = np.abs(step.parameters[fit.ridge > 0]).max(initial=_LONGEST_STEP)
    for length in _LONGEST_STEP / longest * 0.3 ** np.arange(10):
        variances = fit.variances
        if step.parameters.any():
            variances = problem.variances(variances.shared, current + length * step.parameters)
        mean = fit.mean + length * step.mean
        starts = None if problem.is_gaussian else starts_near(fit, variances, mean)
        tol = min(max(1e-2 * step.promise**2, 1e-13), 1e-2)
        try:
            trial = evaluate(problem, variances, mean, starts, tol=tol)
        except np.linalg.LinAlgError:
            continue  # a wild step, whose precisions span more than a float can
        if trial.log_evidence >= least and not trial.sums.unsettled:
            return trial
    return None


def _propose(
    fit: Fit,
    slopes: Gradient,
    current: np.ndarray,
    held: np.ndarray,
    secants: Sequence[tuple[np.ndarray, np.ndarray]],
) -> _Step:
    problem, k = fit.problem, len(current)
    p = 0 if problem.is_gaussian else len(fit.mean)
    curvature = np.zeros((p + k, p + k))
    curvature[:p, :p], curvature[p:, p:] = fit.sums.information[:p, :p], slopes.information
    own = slice(k - len(least := problem.least), k)
    of_family = slice(k - len(problem.family.least), k)
    if p and not held[of_family].all():
        cross = ParameterSums.of(fit.sums.parameters).cross / fit.family.units[:, None]
        curvature[p:, :p][of_family], curvature[:p, p:][:, of_family] = cross, cross.T
    is_average = not problem.residual.is_plain
    for move, change in secants:
        image = curvature @ move
        expected, seen = move @ image, move @ change
        if is_average and seen <= 0.02 * expected and expected > 0:
            # Along a ridge that is flat or convex, Powell's damping lets the steps grow.
            share = (1 - _DAMPED) * expected / (expected - seen)
            change, seen = share * change + (1 - share) * image, _DAMPED * expected
        if expected > 0 and 0.02 * expected < seen < 50 * expected:
            curvature += change[:, None] * (change / seen) - image[:, None] * (image / expected)

    gradient, information = slopes.value, curvature[p:, p:]
    if p:  # eliminate θ, which has no bounds
        root = fit.shared.root
        if secants:
            root = inverse_root(curvature[:p, :p] + np.diag(1 / fit.prior))
        pull, cross = (fit.sums.score - fit.mean / fit.prior) @ root, root.T @ curvature[:p, p:]
        gradient, information = gradient - pull @ cross, information - cross.T @ cross

    lowest, triangles = np.zeros(k), []
    # The average information leaves out no pair of levels, so its ridges are real. But far from the
    # optimum it would send a variance down one of them too far.
    fall, flattest = 5 if is_average and not secants else 30, 1e-8 if is_average else 1e-4
    positive = np.minimum(np.maximum(current[own] / fall, least), current[own])
    lowest[own] = np.where(np.isfinite(least), positive, current[own] - _LONGEST_STEP)
    # A parameter of which the rows tell nothing, such as the variance of one level, stays put.
    stays = held | (slopes.information.diagonal() <= 1e-9) | (information.diagonal() <= 0)
    if stays.any():
        gradient = gradient * ~stays
        information = information * np.outer(~stays, ~stays) + np.diag(1e12 * stays)
    for grouping, at, metric in zip(
        problem.groupings, problem.slices, slopes.precisions, strict=True
    ):
        c, at = grouping.n_correlated, slice(at.start, at.start + grouping.n_unstructured)
        if c > 1 and not stays[at].all():
            triangles.append(
                Triangle(at, grouping.entries[: grouping.n_unstructured], metric[:c, :c])
            )
        if c > 1:
            lowest[at] = np.minimum(current[at], 0.0) if stays[at].all() else -np.inf
    move = best_step(current, gradient, information, lowest, triangles, flattest) * ~held
    promise = float(gradient @ move - move @ information @ move / 2)
    if not p:
        return _Step(0 * fit.mean, move, abs(promise))
    return _Step(root @ (pull - cross @ move), move, abs(promise) + float(pull @ pull) / 2)
