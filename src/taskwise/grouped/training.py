"""How the additive model tunes itself: the order of the steps, and which rows each one sees."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..solvers.gaussian.evidence import correlate, tune
from ..solvers.gaussian.leave_one_out import FittedRows, fitted_rows
from ..solvers.gaussian.noise import TaskResiduals
from ..solvers.gaussian.posterior import random_dof
from ..solvers.gaussian.problem import Problem
from ..solvers.gaussian.rows import ShardedRows
from ..solvers.gaussian.screening import screen, screen_shared
from ..solvers.gaussian.system import Fit, Variances, solve
from ..solvers.shards import Shards
from .choices import Search, between, share_of_plain, share_of_task_noise, with_noise
from .design import MAX_SLOPES, Design, Part, Plan

# In units of the target's variance, so the intercept is as good as unpenalised.
_INTERCEPT_VARIANCE = 100.0
# The task features are chosen with this much of the shared kernel, on a sample of tasks whose
# compressed rows hold about this many floats.
_SKETCH_RANK, _SAMPLE_SIZE = 48, 2_000_000
_MIN_SAMPLE_TASKS, _MAX_SAMPLE_ROWS = 100, 2**17
_MAX_TASK_CURVES, _TRIED_CURVES = 3, 3
# A task curve is the best of many candidates, so it must clear both of these by a margin.
_CURVE_SCORE, _CURVE_GAIN = 3.0, 4.0
# A feature with fewer effective degrees of freedom than this changes no prediction visibly.
_IDLE_DOF = 3e-3
# Nor does a shared curve or kernel whose fitted variance is below this share of the noise.
_FAINT = 1e-4
# So many rows are enough to tell which shared features are above that.
_DETAIL_ROWS = 2**18
_ROUGH_TOL, _TOL = 1.0, 0.05

# A task's curve may learn its shapes from the other tasks along features that so large a share
# of a task's rows determine, if that raises the evidence so much.
_SHAPE_DOF, _SHAPE_GAIN = 0.05, 4.0


class Trained(NamedTuple):
    design: Design
    fit: Fit
    fitted: Shards[FittedRows]  # of ``fit``
    tuned: Fit  # at the evidence's maximum
    pull: float  # how far ``fit`` has gone from there toward the plain model
    n_iter: int  # of the last tuning
    converged: bool


def train(
    rows: ShardedRows, plan: Plan, noise: str, max_iter: int, advance: Callable[[], None]
) -> Trained:
    """Choose the features and every variance, for a standardised target."""
    search = partial(tune, tol=_TOL, max_iter=max_iter, advance=advance)
    design, fit, share = _choose_features(rows, plan, noise, search)
    ratios = _noise_of_all_tasks(rows, design, fit, share)
    # More rows can support shared detail that the sample could not, so they see the whole kernel.
    design = replace(design, kernel=plan.design.kernel)
    start = fit.variances._replace(noise=1.0, shared=fit.variances.shared + 1e-3 * ratios.mean())
    del fit
    design, fit = _choose_shared_detail(rows, design, ratios, start, search)
    last = search(*with_noise(fit, share))
    del fit
    tuned = _correlated(design, last.fit)
    fit, fitted, pull = tuned, fitted_rows(tuned), 0.0
    plain = Design(design.linear, random_slopes=design.random_slopes if plan.keeps_slopes else ())
    has_more = design.smooth_parts or design.task_parts != plain.task_parts or share > 0
    if has_more and noise != "per_task":
        special = search(Problem(plain, rows), _start(plain)).fit
        if pull := share_of_plain(tuned, fitted, special):
            fit = between(tuned, special, pull)
            fitted = fitted_rows(fit)
    return Trained(design, fit, fitted, tuned, pull, last.n_iter, last.converged)


def _choose_features(
    rows: ShardedRows, plan: Plan, noise: str, search: Search
) -> tuple[Design, Fit, float]:
    """On a sample of tasks, add the slopes and curves that they ask for, and drop idle features.

    Also return the share of each task's noise that is its own.
    """
    kernel = plan.design.kernel
    design = replace(plan.design, kernel=kernel and kernel.trimmed(np.ones(_SKETCH_RANK)))
    rows, _ = _sample(rows, _affordable_share(rows, design), _MAX_SAMPLE_ROWS)
    rough = partial(search, tol=_ROUGH_TOL)
    fit = rough(Problem(design, rows), _start(design)).fit
    if plan.curves:
        design, fit = _add_curves(design, fit, plan.curves, search)
    if plan.slopes:
        design, start = _add_slopes(design, fit, plan.slopes)
        fit = rough(Problem(design, rows), start).fit
    # Noise comes before any feature is judged: a few noisy tasks would hide the others' detail.
    share = float(noise == "per_task")
    if noise == "auto":
        share, fit = share_of_task_noise(fit, rough)
    fit = search(*with_noise(fit, share)).fit
    design, fit = _add_task_curves(design, fit, plan.task_curves, share, search)
    if noise == "auto" and design.task_curves:  # what looked like a task's noise may be its curve
        share, fit = share_of_task_noise(rough(*with_noise(fit, 0.0)).fit, rough)
        fit = search(*with_noise(fit, share)).fit
    idle = min(_IDLE_DOF * len(fit.problem.counts), 0.5)
    return design.trim_tasks(random_dof(fit) > idle), fit, share


def _noise_of_all_tasks(rows: ShardedRows, design: Design, fit: Fit, share: float) -> np.ndarray:
    """Each task's noise, from one cheap solve at the variances of the sample's ``fit``."""
    if fit.problem.rows is rows:
        return fit.task_noise
    pooled = fit.variances._replace(noise=float(fit.task_noise.mean()))
    if share == 0:
        return np.full(len(rows.counts), pooled.noise)
    cheap = solve(Problem(_trim_shared(design, fit, 10 * _FAINT), rows), pooled)
    return TaskResiduals.of(cheap).noise(share)


def _correlated(design: Design, fit: Fit) -> Fit:
    """Correlate the level and slopes; with long enough series, the curves' main features too."""
    linear = np.arange(len(design.task_blocks)) < design.n_random_linear
    shapes = ~linear & (random_dof(fit) > _SHAPE_DOF * len(fit.problem.counts))
    if shapes.any():
        wide = correlate(fit, linear | shapes, _SHAPE_GAIN)
        if wide is not fit:
            return wide
    return correlate(fit, linear)


def _choose_shared_detail(
    rows: ShardedRows, design: Design, noise: np.ndarray, start: Variances, search: Search
) -> tuple[Design, Fit]:
    """Tune the shared variances, and drop the faint features if that saves enough work."""
    sample, chosen = _sample(rows, _DETAIL_ROWS / rows.lengths.sum(), 2 * _DETAIL_ROWS)
    fit = search(Problem(design, sample, noise[chosen]), start, max_iter=0).fit
    trimmed, variances = _trim_shared(design, fit, _FAINT), fit.variances
    if sample is rows and len(trimmed.shared_blocks) >= 0.8 * len(design.shared_blocks):
        return design, fit
    del fit, sample  # their compressed rows may be most of the memory in use
    return trimmed, solve(Problem(trimmed, rows, noise), variances)


def _affordable_share(rows: ShardedRows, design: Design) -> float:
    """The share of the tasks on which features can be tried, step after step."""
    p, q = len(design.shared_blocks), len(design.task_blocks)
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
    shared = np.r_[_INTERCEPT_VARIANCE, np.full(len(design.shared_parts) - 1, 0.1)]
    return Variances(shared, np.zeros(len(design.task_parts)), 0.5)


def _threshold(n_candidates: int) -> float:
    """A little above the largest score that so many candidates reach by chance."""
    return float(np.sqrt(2 * np.log(n_candidates)) + 0.5)


def _add_curves(design: Design, fit: Fit, curves: list[Part], search: Search) -> tuple[Design, Fit]:
    """Add the shared curves that stand out, in rounds, since a strong one hides weaker ones."""
    rows, threshold = fit.problem.rows, _threshold(len(curves))
    while curves:
        trial = replace(design, curves=(*design.curves, *curves))
        new = np.array([part in curves for part in trial.shared_parts])
        shared = np.zeros(len(new))
        shared[~new] = fit.variances.shared
        scores = screen_shared(solve(Problem(trial, rows), fit.variances._replace(shared=shared)))
        passed = scores[new] > threshold
        if not passed.any():
            break
        design = replace(design, curves=(*design.curves, *compress(curves, passed)))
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
    variances = np.insert(fit.variances.random, 1, np.zeros(len(added)))
    return replace(design, random_slopes=tuple(added)), fit.variances._replace(random=variances)


def _add_task_curves(
    design: Design, fit: Fit, curves: list[Part], share: float, search: Search
) -> tuple[Design, Fit]:
    """Add the best task curve for as long as it raises the evidence clearly."""
    candidates, rows = list(curves), fit.problem.rows
    for _ in range(min(_MAX_TASK_CURVES, len(candidates))):
        scores = screen(fit, [part.features for part in candidates])
        # The score holds the other variances fixed. Where the tasks' kernel is in use, it has
        # taken up part of any curve, so that a lower score is worth a trial.
        bent = random_dof(fit)[design.n_random_linear :].sum() > 0.1 * len(rows.counts)
        worth = scores > max(_CURVE_SCORE / (1 + bent), scores.max() / 3)
        start = fit.variances._replace(random=np.r_[fit.variances.random, 0.0])
        best, least = None, fit.shared.log_evidence + _CURVE_GAIN
        for at in np.argsort(-scores)[: min(_TRIED_CURVES, worth.sum())]:
            wider = replace(design, task_curves=(*design.task_curves, candidates[at]))
            trial = search(Problem(wider, rows, fit.problem.ratios), start, tol=_ROUGH_TOL).fit
            if trial.shared.log_evidence > least:
                best, least = (wider, trial), trial.shared.log_evidence
        if best is None:
            break
        design, fit = best[0], search(*with_noise(best[1], share)).fit
        candidates.remove(design.task_curves[-1])
    return design, fit


def _trim_shared(design: Design, fit: Fit, faint: float) -> Design:
    blocks = design.shared_blocks
    signal = np.bincount(blocks, fit.shared.mean**2 * np.diag(fit.system.information))
    strong = (signal > faint * fit.problem.counts.sum())[blocks]
    return design.trim_shared((fit.shared.dof > _IDLE_DOF) & strong)
