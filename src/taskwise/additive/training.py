"""How the additive model tunes itself: the order of the steps, and which rows each one sees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..solvers.gaussian.evidence import Tuned, correlate, tune
from ..solvers.gaussian.noise import task_noise
from ..solvers.gaussian.posterior import posterior_of
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import ShardedRows
from ..solvers.gaussian.screening import screen, screen_shared
from ..solvers.gaussian.system import Fit, Variances, solve
from .design import MAX_SLOPES, Design, Part, Plan

# In units of the target's variance, so the intercept is as good as unpenalised.
_INTERCEPT_VARIANCE = 100.0
# The task features are chosen with this much of the shared kernel, on a sample of tasks whose
# blocks hold about this many floats.
_SKETCH_RANK, _SAMPLE_SIZE = 48, 2_000_000
_MIN_SAMPLE_TASKS, _MAX_SAMPLE_ROWS = 100, 2**17
_MAX_TASK_CURVES = 3
# A task curve is the best of many candidates, so it must clear both of these by a margin.
_CURVE_SCORE, _CURVE_GAIN = 3.0, 4.0
# A feature with fewer effective degrees of freedom than this changes no prediction visibly.
_IDLE_DOF = 3e-3
# Nor does a shared curve or kernel whose fitted variance is below this share of the noise.
_FAINT = 1e-4
# So many rows are enough to tell which shared features are above that.
_DETAIL_ROWS = 2**18
_ROUGH_TOL, _TOL = 1.0, 0.05


class Trained(NamedTuple):
    design: Design
    fit: Fit
    n_iter: int  # of the last tuning
    converged: bool


def train(rows: ShardedRows, plan: Plan, max_iter: int, advance: Callable[[], None]) -> Trained:
    """Choose the features and every variance by the evidence, for a standardised target."""
    search = partial(tune, tol=_TOL, max_iter=max_iter, advance=advance)
    *others, kernel = plan.design.shared
    sketch = replace(plan.design, shared=(*others, kernel.trimmed(np.ones(_SKETCH_RANK))))
    sample, _ = _sample(rows, _affordable_share(rows, sketch), _MAX_SAMPLE_ROWS)
    sketch, fit = _choose_features(sample, plan._replace(design=sketch), search)
    noise = fit.task_noise
    if sample is not rows:
        rough = _trim_shared(sketch, fit, 10 * _FAINT)
        pooled = fit.variances._replace(noise=float(noise.mean()))
        noise = _noise(solve(Problem(rough, rows), pooled), plan)

    # More rows can support shared detail that the sketch could not, so they see the whole design.
    design = replace(sketch, shared=(*sketch.shared[:-1], kernel))
    start = fit.variances._replace(noise=1.0, shared=fit.variances.shared + 1e-3 * noise.mean())
    sample, chosen = _sample(rows, _DETAIL_ROWS / rows.lengths.sum(), 2 * _DETAIL_ROWS)
    fit = search(Problem(design, sample, noise[chosen]), start, max_iter=0).fit
    trimmed = _trim_shared(design, fit, _FAINT)
    if sample is not rows or len(trimmed.shared_groups) < 0.8 * len(design.shared_groups):
        design, variances = trimmed, fit.variances
        del fit, sample  # their blocks may be most of the memory in use
        fit = solve(Problem(design, rows, noise), variances)

    last = search(*_with_new_noise(fit, plan))
    return Trained(design, correlate(last.fit, design.n_own_linear), last.n_iter, last.converged)


def _choose_features(
    rows: ShardedRows, plan: Plan, search: Callable[..., Tuned]
) -> tuple[Design, Fit]:
    """Add the slopes and curves that the tasks ask for, and drop the features left idle."""
    design = plan.design
    fit = search(Problem(design, rows), _start(design), tol=_ROUGH_TOL).fit
    if plan.curves:
        design, fit = _add_curves(design, fit, plan.curves, search)
    if plan.slopes:
        design, start = _add_slopes(design, fit, plan.slopes)
        fit = search(Problem(design, rows), start, tol=_ROUGH_TOL).fit
    # Noise comes before any feature is judged: a few noisy tasks would hide the others' detail.
    fit = search(*_with_new_noise(fit, plan)).fit

    candidates = list(plan.task_curves)
    for _ in range(min(_MAX_TASK_CURVES, len(candidates))):
        scores = screen(fit, [part.features for part in candidates])
        if scores.max() < _CURVE_SCORE:
            break
        wider = replace(design, own=(*design.own, candidates.pop(int(scores.argmax()))))
        start = fit.variances._replace(own=np.r_[fit.variances.own, 0.0])
        trial = search(Problem(wider, rows, fit.problem.ratios), start, tol=_ROUGH_TOL).fit
        if trial.shared.log_evidence < fit.shared.log_evidence + _CURVE_GAIN:
            break
        design, fit = wider, search(*_with_new_noise(trial, plan)).fit

    idle = min(_IDLE_DOF * len(fit.problem.counts), 0.5)
    return replace(design, own=_trim(design.own, posterior_of(fit).own_dof > idle)), fit


def _affordable_share(rows: ShardedRows, design: Design) -> float:
    """The share of the tasks on which features can be tried, step after step."""
    p, q = len(design.shared_groups), len(design.own_groups)
    return _SAMPLE_SIZE / (np.minimum(rows.lengths, q).sum() * (p + q))


def _sample(rows: ShardedRows, share: float, most_rows: int) -> tuple[ShardedRows, np.ndarray]:
    """A share of the tasks, spread evenly over the sizes, with the longest thinned if need be.

    Return their rows, and a mask of the tasks.
    """
    lengths = rows.lengths
    share = max(share, _MIN_SAMPLE_TASKS / len(lengths))
    chosen = np.full(len(lengths), share > 0.7)
    # Ties are broken by the tasks' contents, so that their labels play no part.
    order = np.lexsort((rows.sums.round(6), lengths))
    if not chosen.all():
        chosen[order[np.arange(0.5 / share, len(order), 1 / share).astype(int)]] = True

    ordered = np.sort(lengths[chosen])
    # The cut at which, with all shorter tasks whole, the longer ones share what room is left.
    room = (most_rows - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
    wanted = chosen * np.minimum(lengths, max(room.max(), 64))
    is_all = np.array_equal(wanted, lengths)
    return rows if is_all else ShardedRows.split(rows.sample(wanted)), chosen


def _start(design: Design) -> Variances:
    shared = np.r_[_INTERCEPT_VARIANCE, np.full(len(design.shared) - 1, 0.1)]
    return Variances(shared, np.zeros(len(design.own)), 0.5)


def _noise(fit: Fit, plan: Plan) -> np.ndarray:
    return fit.task_noise if plan.pooled_noise else task_noise(fit)


def _with_new_noise(fit: Fit, plan: Plan) -> tuple[Problem, Variances]:
    return fit.problem.with_noise(_noise(fit, plan)), fit.variances._replace(noise=1.0)


def _threshold(n_candidates: int) -> float:
    """A little above the largest score that so many candidates reach by chance."""
    return float(np.sqrt(2 * np.log(n_candidates)) + 0.5)


def _add_curves(
    design: Design, fit: Fit, curves: list[Part], search: Callable[..., Tuned]
) -> tuple[Design, Fit]:
    """Add the shared curves that stand out, in rounds, since a strong one hides weaker ones."""
    rows, threshold = fit.problem.rows, _threshold(len(curves))
    while curves:
        trial = Problem(replace(design, shared=(*design.shared, *curves)), rows)
        unused = fit.variances._replace(shared=np.r_[fit.variances.shared, np.zeros(len(curves))])
        passed = screen_shared(solve(trial, unused))[-len(curves) :] > threshold
        if not passed.any():
            break
        *others, kernel = design.shared
        design = replace(design, shared=(*others, *compress(curves, passed), kernel))
        start = fit.variances._replace(shared=_start(design).shared)
        fit = search(Problem(design, rows), start, tol=_ROUGH_TOL).fit
        curves = list(compress(curves, ~passed))
    return design, fit


def _add_slopes(design: Design, fit: Fit, slopes: list[Part]) -> tuple[Design, Variances]:
    """Give a variance to each slope that stands out, and one to all the rest if there is room."""
    scores = screen(fit, [part.features for part in slopes])
    passed, room = np.zeros(len(slopes), dtype=bool), MAX_SLOPES
    for at in np.argsort(-scores):
        if scores[at] > _threshold(len(slopes)) and slopes[at].width <= room:
            passed[at] = True
            room -= slopes[at].width
    added = list(compress(slopes, passed))
    rest = np.array([at for part in compress(slopes, ~passed) for at in part.terms], dtype=int)
    if 0 < len(rest) <= room:
        added.append(Part("other slopes", "linear", rest))
    own = (design.own[0], *added, *design.own[1:])
    variances = np.insert(fit.variances.own, 1, np.zeros(len(added)))
    return replace(design, own=own), fit.variances._replace(own=variances)


def _trim_shared(design: Design, fit: Fit, faint: float) -> Design:
    groups = design.shared_groups
    signal = np.bincount(groups, fit.shared.mean**2 * np.diag(fit.system.information))
    useful = (fit.shared.dof > _IDLE_DOF) & (signal > faint * fit.problem.counts.sum())[groups]
    return replace(design, shared=_trim(design.shared, useful))


def _trim(parts: tuple[Part, ...], useful: np.ndarray) -> tuple[Part, ...]:
    pieces = np.split(useful, np.cumsum([part.width for part in parts])[:-1])
    return tuple(part.trimmed(piece) for part, piece in zip(parts, pieces, strict=True))
