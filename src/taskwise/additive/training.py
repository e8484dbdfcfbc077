"""How the additive model tunes itself: the order of the steps, and which rows each one sees."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..solvers.gaussian.evidence import correlate, own_dof, tune
from ..solvers.gaussian.noise import task_noise
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import Rows, Table
from ..solvers.gaussian.screening import screen
from ..solvers.gaussian.system import Fit, Variances, solve
from .design import MAX_SLOPES, Design, Part, Plan

# In units of the target's variance, so the intercept is as good as unpenalised.
_INTERCEPT_VARIANCE = 100.0
# The full design is searched on a sample of tasks whose blocks hold about this many floats.
_SAMPLE_SIZE = 6_000_000
_MIN_SAMPLE_TASKS = 100
_MAX_TASK_CURVES = 3
# A task curve is the best of many candidates, so it must clear both of these by a margin.
_CURVE_SCORE, _CURVE_GAIN = 3.0, 4.0
# A feature with fewer effective degrees of freedom than this changes no prediction visibly.
_IDLE_DOF = 3e-3
_ROUGH_TOL, _TOL = 1.0, 0.05


class Trained(NamedTuple):
    design: Design
    fit: Fit
    n_iter: int  # of the last tuning
    converged: bool


def train(rows: Rows, plan: Plan, max_iter: int, advance: Callable[[], None]) -> Trained:
    """Choose the features and every variance by the evidence, for a standardised target."""

    def tuned(problem: Problem, start: Variances, tol: float = _TOL) -> Fit:
        return tune(problem, start, tol=tol, max_iter=max_iter, advance=advance).fit

    design = plan.design
    sample = rows.of_tasks(sample_tasks(rows, design))
    fit = tuned(problem_of(design, sample), _start(design), _ROUGH_TOL)
    if plan.slopes:
        design, start = _add_slopes(design, fit, plan.slopes)
        fit = tuned(problem_of(design, sample), start, _ROUGH_TOL)
    # Noise comes before any feature is judged: a few noisy tasks would hide the others' detail.
    fit = tuned(*_with_task_noise(fit))

    candidates = list(plan.curves)
    for _ in range(min(_MAX_TASK_CURVES, len(candidates))):
        scores = screen(fit, [part.features for part in candidates])
        if scores.max() < _CURVE_SCORE:
            break
        wider = replace(design, own=(*design.own, candidates.pop(int(scores.argmax()))))
        start = fit.variances._replace(own=np.r_[fit.variances.own, 0.0])
        trial = tuned(problem_of(wider, sample, fit.problem.ratios), start)
        if trial.shared.log_evidence < fit.shared.log_evidence + _CURVE_GAIN:
            break
        design, fit = wider, tuned(*_with_task_noise(trial))

    idle = min(_IDLE_DOF * len(fit.problem.counts), 0.5)
    design = replace(design, own=_trim(design.own, own_dof(fit), idle))
    if sample is not rows:
        # All rows can support shared detail that the sample could not, so they see the whole
        # shared design, but only once. The sample's smaller design is enough for their noise.
        rough = replace(design, shared=_trim(design.shared, fit.shared.dof, _IDLE_DOF))
        pooled = fit.variances._replace(noise=float(fit.task_noise.mean()))
        noise = task_noise(solve(problem_of(rough, rows), pooled))
        advance()
        start = pooled._replace(shared=_start(design).shared, noise=1.0)
        fit = tune(problem_of(design, rows, noise), start, tol=_TOL, max_iter=0).fit
    design = replace(design, shared=_trim(design.shared, fit.shared.dof, _IDLE_DOF))

    fit = solve(problem_of(design, rows, fit.problem.ratios), fit.variances)
    last = tune(*_with_task_noise(fit), tol=_TOL, max_iter=max_iter, advance=advance)
    return Trained(design, correlate(last.fit, design.n_own_linear), last.n_iter, last.converged)


def problem_of(design: Design, rows: Rows, ratios: np.ndarray | None = None) -> Problem:
    """The solver's problem for ``rows``; without ``ratios``, all tasks have the same noise."""
    ratios = np.ones(rows.task.max() + 1) if ratios is None else ratios
    return Problem(Table(design, rows.x, rows.task), rows, ratios)


def sample_tasks(rows: Rows, design: Design) -> np.ndarray:
    """Mark as many tasks as tuning can afford, spread evenly over the sizes."""
    p, q = len(design.shared_groups), len(design.own_groups)
    lengths = np.bincount(rows.task)
    share = _SAMPLE_SIZE / (np.minimum(lengths, q).sum() * (p + q))
    share = max(share, _MIN_SAMPLE_TASKS / len(lengths))
    if share > 0.7:
        return np.ones(len(lengths), dtype=bool)
    # Ties are broken by the tasks' contents, so that their labels play no part.
    order = np.lexsort((rows.per_task(rows.weight * rows.y), lengths))
    chosen = np.zeros(len(lengths), dtype=bool)
    chosen[order[np.arange(0.5 / share, len(order), 1 / share).astype(int)]] = True
    return chosen


def _start(design: Design) -> Variances:
    shared = np.r_[_INTERCEPT_VARIANCE, np.full(len(design.shared) - 1, 0.1)]
    return Variances(shared, np.zeros(len(design.own)), 0.5)


def _with_task_noise(fit: Fit) -> tuple[Problem, Variances]:
    problem = Problem(fit.problem.table, fit.problem.rows, task_noise(fit))
    return problem, fit.variances._replace(noise=1.0)


def _add_slopes(design: Design, fit: Fit, slopes: list[Part]) -> tuple[Design, Variances]:
    """Add the slopes that differ most clearly between tasks, as many as there is room for."""
    scores = screen(fit, [part.features for part in slopes])
    chosen, room = [], MAX_SLOPES
    for at in np.argsort(-scores):
        if scores[at] > 1 and slopes[at].width <= room:
            chosen.append(at)
            room -= slopes[at].width
    own = (design.own[0], *(slopes[at] for at in sorted(chosen)), *design.own[1:])
    variances = np.insert(fit.variances.own, 1, np.zeros(len(chosen)))
    return replace(design, own=own), fit.variances._replace(own=variances)


def _trim(parts: tuple[Part, ...], dof: np.ndarray, idle: float) -> tuple[Part, ...]:
    pieces = np.split(dof, np.cumsum([part.width for part in parts])[:-1])
    return tuple(part.trimmed(piece > idle) for part, piece in zip(parts, pieces, strict=True))
