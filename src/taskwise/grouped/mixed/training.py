"""How the default tunes itself for any family and groupings: which parts join, on which rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...solvers.mixed.climb import Tuned, climb
from ...solvers.mixed.fit import Fit, evaluate
from ...solvers.mixed.layout import MAX_CROSSED
from ...solvers.mixed.problem import Problem, Table, Variances
from ...solvers.mixed.rows import Shard
from ...solvers.mixed.screening import screen, screen_shared
from ...solvers.shards import Shards
from ..design import MAX_SLOPES, Part
from ..formula import Formula
from .conclusion import conclude
from .features import Census, Structure
from .overdispersion import overdispersion
from .plain import Trained
from .planning import Candidate, Plan, plan_parts, sample_rows
from .reading import Surveyed

# On the link's scale or for a standardised target, so the intercept is as good as unpenalised.
_INTERCEPT_VARIANCE = 1e4
_ROUGH_TOL, _TOL = 0.5, 0.02
# The effects' features are chosen with this much of the shared kernel.
_SKETCH_RANK = 48
# Scores, in standard deviations, at which a part is tried. A curve costs more, and is the best of
# more candidates. It stays if it then gains this much evidence.
_SLOPE_SCORE, _CURVE_SCORE, _CURVE_GAIN = 1.5, 2.5, 3.0
_MAX_ROUNDS, _MAX_CORRELATED = 3, 6
# The dense system of crossed groupings grows by the data's choice only up to this many effects.
_AFFORDABLE_CROSSED = min(MAX_CROSSED, 2_500)
# A feature with fewer effective degrees of freedom than this changes no prediction visibly.
_IDLE_DOF = 3e-3


class State(NamedTuple):
    structure: Structure
    tuned: Tuned


class Search(NamedTuple):
    """Tunes a structure on some rows, starting from what an earlier state found for its parts."""

    shards: Shards[Shard]
    formula: Formula
    census: Census
    max_iter: int
    advance: Callable[[], None]

    def start(self, structure: Structure, before: State | None) -> tuple:
        problem = structure.problem(self.shards, self.formula.likelihood)
        shared = np.r_[_INTERCEPT_VARIANCE, np.full(len(problem.shared.tuned) - 1, 0.1)]
        variances = self.census.start(problem, shared)
        if before is None:
            return problem, variances, None
        return problem, *_carry(before.structure, before.tuned.fit, structure, variances)

    def __call__(
        self,
        structure: Structure,
        before: State | None,
        tol: float = _ROUGH_TOL,
        max_doubt: float = np.inf,
    ) -> State:
        problem, variances, mean = self.start(structure, before)
        return State(structure, self.tune(problem, variances, mean, tol, max_doubt))

    def tune(
        self,
        problem: Problem,
        variances: Variances,
        mean: np.ndarray | None,
        tol: float,
        max_doubt: float = np.inf,
    ) -> Tuned:
        return climb(
            problem,
            variances,
            mean,
            tol=tol,
            max_iter=self.max_iter,
            hold=self.census.held(problem),
            advance=self.advance,
            max_doubt=max_doubt,
        )

    def try_out(self, structure: Structure, before: State, gain: float) -> State:
        """Keep the new structure only if it gains so much evidence, and that can be believed.

        Where effects can separate each level's few rows, Laplace's approximation rewards ever
        larger variances, and the predictions are ruined.
        """
        fit = before.tuned.fit
        most = 2 * fit.doubt + 2 if fit.likelihood.is_discrete else np.inf
        trial = self(structure, before, max_doubt=most)
        least = fit.log_evidence + gain * overdispersion(before.tuned)
        return (
            trial
            if trial.tuned.fit.doubt <= most and trial.tuned.fit.log_evidence > least
            else before
        )


def train(
    formula: Formula,
    given: Surveyed,
    census: Census,
    standardize: bool,
    max_iter: int,
    advance: Callable[[], None],
) -> Trained:
    """Choose the parts on a sample of the levels, then tune every variance on all the rows."""
    sample = sample_rows(given.shards, census)
    plan = plan_parts(formula, given, sample, census, standardize)
    search = Search(sample, formula, census, max_iter, advance)
    design = plan.structure.designs[0]
    sketch = design.kernel and design.kernel.trimmed(np.ones(_SKETCH_RANK))
    state = search(plan.structure.with_design(0, replace(design, kernel=sketch)), None)
    state = _add_curves(search, state, plan.curves)
    state = _correlate(search, _add_effects(search, state, plan))

    structure = state.structure
    if sketch is not None and state.tuned.fit.shared.dof[-sketch.width :].sum() > 0.5:
        structure = structure.with_design(0, replace(structure.designs[0], kernel=design.kernel))
    if sample is not given.shards:
        # All the rows can support detail that the sample could not, so it is trimmed leniently.
        state = search(structure, state)
        share = state.tuned.fit.problem.mass / census.counts[0].sum()
        useful = state.tuned.fit.shared.dof > 10 * _IDLE_DOF * share
        structure = structure.with_design(0, structure.designs[0].trim_shared(useful))
    # A pass over very many rows is dear, and what the last would gain is spread over them all.
    growth = census.counts[0].sum() / state.tuned.fit.problem.mass
    search, tol = search._replace(shards=given.shards), min(_TOL * growth, _ROUGH_TOL)
    tuned = _allow_for_scatter(search, search(structure, state, tol).tuned, tol)
    return conclude(structure, tuned, given)


def _allow_for_scatter(search: Search, tuned: Tuned, tol: float) -> Tuned:
    """Keep the shared curves from following scatter that the family has no place for.

    Counts that vary phi times too much are each worth 1 / phi of a row, so the variances are tuned
    at those weights. The shared priors over phi then shrink as hard at the true weights.
    """
    problem, allowed = tuned.fit.problem, 1.0
    for _ in range(_MAX_ROUNDS):
        # Smoother curves leave more scatter, so the ratio can rise.
        if (ratio := overdispersion(tuned, cautious=True)) < 1.1 * allowed:
            break
        allowed = ratio
        lightened = problem.reweighted(problem.tables.map(partial(_weights_over, ratio)))
        light = search.tune(lightened, tuned.fit.variances, tuned.fit.mean, tol)
        shared = light.fit.variances.shared / np.where(problem.shared.tuned, ratio, 1)
        variances = light.fit.variances._replace(shared=shared)
        held = climb(problem, variances, light.fit.mean, hold=True, tol=1e-4)
        tuned = held._replace(n_iter=light.n_iter, converged=light.converged and held.converged)
    return tuned


def _weights_over(ratio: float, table: Table) -> np.ndarray:
    return table.rows.weight / ratio


def _threshold(n_candidates: int) -> float:
    """A little above the largest score that so many candidates reach by chance."""
    return float(np.sqrt(2 * np.log(n_candidates)) + 0.5)


def _add_curves(search: Search, state: State, curves: list[Part]) -> State:
    """Add the shared curves that stand out, in rounds, since a strong one hides weaker ones."""
    threshold = _threshold(max(len(curves), 1))
    while curves:
        design = state.structure.designs[0]
        wide = replace(design, curves=(*design.curves, *curves))
        problem, variances, mean = search.start(state.structure.with_design(0, wide), state)
        at = [wide.shared_parts.index(part) for part in curves]
        variances.shared[at] = 1e-12
        passed = screen_shared(evaluate(problem, variances, mean, tol=1e-2))[at] > threshold
        if not passed.any():
            break
        design = replace(design, curves=(*design.curves, *compress(curves, passed)))
        state = search(state.structure.with_design(0, design), state)
        curves = list(compress(curves, ~passed))
    return state


def _add_effects(search: Search, state: State, plan: Plan) -> State:
    """Slopes and then curves join, in rounds, while the residuals ask for them."""
    slopes = [each for each in plan.candidates if each.part.basis is None]
    curves = [each for each in plan.candidates if each.part.basis is not None]
    for _ in range(_MAX_ROUNDS):
        before = state
        state, slopes = _add_slopes(search, state, slopes)
        scores = _scores(state, curves)
        if curves and scores.max() > _CURVE_SCORE:
            wider = _with_part(state, state.structure, curves.pop(int(scores.argmax())))
            state = state if wider is None else search.try_out(wider, state, _CURVE_GAIN)
        if state is before:
            break
    # Slopes too small to stand out alone may do so together, with one variance.
    rests = [
        [part.terms for h, part in slopes if h == g] for g in range(len(plan.structure.designs))
    ]
    pooled = [
        Candidate(g, Part("other slopes", "linear", np.concatenate(rest)))
        for g, rest in enumerate(rests)
        if len(rest) > 2
    ]
    return _without_idle(search, _add_slopes(search, state, pooled)[0], plan)


def _add_slopes(
    search: Search, state: State, slopes: list[Candidate]
) -> tuple[State, list[Candidate]]:
    """Add all that stand out, the clearest first while there is room, and return the rest."""
    threshold = max(_SLOPE_SCORE, _threshold(max(len(slopes), 1)) - 1)
    scores, structure, rest = _scores(state, slopes), state.structure, []
    for at in np.argsort(-scores):
        wider = _with_part(state, structure, slopes[at]) if scores[at] > threshold else None
        structure = structure if wider is None else wider
        rest += [slopes[at]] if wider is None else []
    return (
        state if structure is state.structure else search.try_out(structure, state, -np.inf)
    ), rest


def _scores(state: State, candidates: Sequence[Candidate]) -> np.ndarray:
    if not candidates:
        return np.empty(0)
    return screen(
        state.tuned.fit, [(g, part.features) for g, part in candidates], overdispersion(state.tuned)
    )


def _with_part(state: State, structure: Structure, candidate: Candidate) -> Structure | None:
    """``None`` if there is no room for the part."""
    (g, part), problem = candidate, state.tuned.fit.problem
    design = structure.designs[g]
    if part.basis is None:
        design = replace(design, random_slopes=(*design.random_slopes, part))
    elif part.kind == "kernel":
        design = replace(design, task_kernel=part)
    else:
        design = replace(design, task_curves=(*design.task_curves, part))
    wider = structure.with_design(g, design)
    crossed = sum(problem.n_levels[h] * len(wider.designs[h].task_blocks) for h in problem.crossed)
    is_full = g in problem.crossed and crossed > _AFFORDABLE_CROSSED
    return None if is_full or design.n_random_linear > 1 + MAX_SLOPES else wider


def _without_idle(search: Search, state: State, plan: Plan) -> State:
    """Drop the chosen slopes whose variance fell to zero, and cut the bases' idle features."""
    designs = []
    for design, named, dof in zip(
        state.structure.designs, plan.structure.designs, state.tuned.slopes.dof, strict=True
    ):
        used = np.bincount(design.task_blocks, dof)[1:] > _IDLE_DOF
        slopes = zip(design.random_slopes, used, strict=False)
        kept = tuple(part for part, is_used in slopes if is_used or part in named.random_slopes)
        designs.append(replace(design.trim_tasks(dof > 0.05), random_slopes=kept))
    widths = [
        [len(each.task_blocks) for each in them] for them in (designs, state.structure.designs)
    ]
    if widths[0] == widths[1]:
        return state
    return search(state.structure._replace(designs=tuple(designs)), state)


def _correlate(search: Search, state: State) -> State:
    """Let a level and its slopes be correlated where that gains more than it has entries."""
    for g, design in enumerate(state.structure.designs):
        size, structure = design.n_random_linear, state.structure
        if 1 < size <= _MAX_CORRELATED:
            correlated = (*structure.correlated[:g], True, *structure.correlated[g + 1 :])
            added = size * (size + 1) // 2 - 1 - len(design.random_slopes)
            state = search.try_out(structure._replace(correlated=correlated), state, added)
    return state


def _carry(
    old: Structure, fit: Fit, new: Structure, start: Variances
) -> tuple[Variances, np.ndarray]:
    """A start for the ``new`` structure, from the variances and coefficients of the same parts."""
    before, after = old.designs[0].shared_parts, new.designs[0].shared_parts
    known = dict(zip((part.name for part in before), fit.variances.shared, strict=True))
    shared = [known.get(part.name, each) for part, each in zip(after, start.shared, strict=True)]
    mean = np.zeros(sum(part.width for part in after))
    source, target = _common_features(before, after)
    mean[target] = fit.mean[source]
    random = []
    for design, wider, covariance in zip(
        old.designs, new.designs, fit.variances.random, strict=True
    ):
        source, target = _common_features(design.task_parts, wider.task_parts)
        random.append(np.zeros((len(wider.task_blocks),) * 2))
        random[-1][np.ix_(target, target)] = covariance[np.ix_(source, source)]
    return Variances(np.array(shared), tuple(random), fit.variances.dispersion), mean


def _common_features(old: Sequence[Part], new: Sequence[Part]) -> tuple[list[int], list[int]]:
    """The positions in each of the features that both have."""
    first, second = ([(p.name, j) for p in parts for j in range(p.width)] for parts in (old, new))
    place = {key: at for at, key in enumerate(first)}
    target = [at for at, key in enumerate(second) if key in place]
    return [place[second[at]] for at in target], target
