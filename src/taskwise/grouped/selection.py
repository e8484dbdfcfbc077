"""The one search for the default's terms and noise, for every family and set of groupings.

Score tests propose terms, the evidence sets their variances, and the leave-one-out deviance has the
last word on what is kept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..solvers.mixed.correlation import correlate
from ..solvers.mixed.fit import Fit, evaluate
from ..solvers.mixed.optimizer import fit_at
from ..solvers.mixed.screening import screen, screen_shared
from ..solvers.mixed.table import Noise
from .budget import Budget
from .candidates import Candidate, Plan
from .noise import noise_by_level, overdispersion, tempered
from .search import TOL, Search, State
from .serial import most_crossed
from .terms import Part, Structure
from .validation import Validated

# The groupings' terms are chosen with this much of the shared kernel.
_SKETCH_RANK = 48
_MAX_ROUNDS = 4
# A level's curve is the best of many candidates, and costs many features. It must gain so much.
_CURVE_GAIN = 3.0
# A process in time must gain one for each of its parameters, as under Akaike's criterion.
_PROCESS_GAIN = 2.0
# A level's curves say little of later times. They displace a process only by lowering the
# leave-one-out deviance by this share.
_CURVES_ALLOWANCE = 0.1
# Slopes and kernels need no clear test if their variances, each of which fits about the root of the
# number of levels, would together fit less than this share of the rows.
_LIGHT_LOAD = 0.1
# Noise by level gives truer standard errors to the levels' effects, which is worth this share of
# the deviance.
_NOISE_ALLOWANCE = 0.01
# The levels' factors are tried as estimated, and half way to one noise.
_NOISE_POWERS = (1.0, 0.5)
# A coefficient of which the data determine the share d lowers the deviance by about d² rows'. A
# feature whose coefficients together gain less than this is idle.
_IDLE_GAIN = 0.01
# The rest of the kernel gains about as much as the sketch's finer half, and makes a fit half as
# long again. So that half must gain this share of the deviance.
_DETAIL_GAIN = 0.002
# A level's curves may learn their shapes from the other levels, along the features of which its
# rows determine this share.
_SHAPE_DOF = 0.05
# A slope belongs in the standard errors if it might add this share to its coefficient's variance.
_NOTICEABLE = 1 / 3


class Selection(NamedTuple):
    chosen: State  # for prediction
    supported: State  # with all the terms that the evidence supports
    marginal: list[Candidate]  # slopes that failed their tests, but may matter to inference


@dataclass(frozen=True)
class Selector:
    search: Search
    plan: Plan
    noise: str  # the option
    whole: bool  # whether a row is one observation, whatever its weight
    screened: WeakKeyDictionary[Fit, dict[Candidate, float]] = field(
        default_factory=WeakKeyDictionary
    )

    def select(self) -> Selection:
        process = self.search.residual.process
        if process and self.noise == "auto" and self.search.family.is_gaussian:
            found = replace(self, noise="common").select()
            return found._replace(chosen=self._with_noise_last(found.chosen))
        found = self._select_terms()
        if process is None:
            return found
        return found._replace(chosen=self._judge_process(found.chosen, process.grouping))

    def _with_noise_last(self, state: State) -> State:
        """For a ``state`` that a search with a process and one noise has chosen."""
        if noise_by_level(state.fit, self.search.census.n_levels).is_unit:
            return state
        if state.fit.problem.residual.process is None:
            return replace(self, search=self.search.without_process()).select().chosen
        return self._unless_harmful(state, [self.with_noise_beside_process(state)])

    def _judge_process(self, state: State, g: int) -> State:
        """Inference keeps it either way: a correlation too weak to show still widens the errors."""
        if (simpler := self._without_idle_process(state)) is state:
            return state
        design = state.structure.designs[g]
        if design.task_kernel or design.task_curves:  # which may have taken the process's place
            straight = replace(design, task_kernel=None, task_curves=())
            rival = self.search(
                state.structure.with_design(g, straight), None, TOL, state.fit.problem.noise
            )
            rival = self.correlated(rival._replace(noise_power=state.noise_power))
            curved, serial = (Validated.of(each, self.whole) for each in (simpler, rival))
            is_close = curved.gain(serial) < _CURVES_ALLOWANCE * serial.total
            if is_close and self._without_idle_process(rival) is rival:
                return rival
        return simpler

    def _without_idle_process(self, state: State) -> State:
        simpler = self.correlated(self.search.without_process()(state.structure, state, TOL))
        is_supported = state.fit.log_evidence > simpler.fit.log_evidence + _PROCESS_GAIN
        return state if is_supported else simpler

    def _select_terms(self) -> Selection:
        search, plan = self.search, self.plan
        design = plan.start.designs[0]
        sketch = design.kernel and design.kernel.trimmed(np.ones(_SKETCH_RANK))
        start = plan.start.with_design(0, replace(design, kernel=sketch))
        if not self._budget.allows_shared(start):
            start = start.with_design(0, replace(design, kernel=None))
        state = search(start, None)
        state = self._add_shared_curves(self._with_overdispersion(state))
        state = self._add_effects(state)
        marginal = self._marginal(state)
        supported = state = self._with_shared_detail(state)  # and the sketch's memory is freed

        baseline = self.correlated(search(plan.baseline, supported, TOL, Noise()))
        validated = Validated.of(baseline, self.whole)
        n_further = max(supported.n_variances - baseline.n_variances, 0)
        if Validated.of(full := self.correlated(supported), self.whole).beats(validated, n_further):
            return Selection(full, supported, marginal)
        # A part is charged for all the variances too, since it is the best of what was tried.
        parts = (
            each
            for each in self._halves(supported)
            if Validated.of(self.correlated(each), self.whole).beats(validated, n_further)
        )
        state = next(parts, baseline)
        state = self._with_noise(state) if search.family.is_gaussian else state
        if state is not baseline:
            state = self.correlated(search(state.structure, state, TOL))
        return Selection(state, supported, marginal)

    def _halves(self, state: State) -> Iterator[State]:
        """The baseline with the shared curves alone, and then with the groupings' terms alone."""
        baseline, full = self.plan.baseline, state.structure
        if not (full.has_shared_of(baseline) or full.has_effects_of(baseline)):
            noise = Noise(overall=state.fit.problem.noise.overall)
            for shared, effects in ((full, baseline), (baseline, full)):
                yield self.search(effects.with_shared_of(shared), state, noise=noise)

    # ---- Noise

    def _with_overdispersion(self, state: State) -> State:
        """Counts that vary φ times too much are each worth 1 / φ of a row: a quasi-likelihood."""
        for _ in range(_MAX_ROUNDS):
            # Smoother curves leave more scatter, so the ratio can move again.
            ratio = overdispersion(state.tuned)
            if abs(np.log(ratio / state.fit.problem.noise.overall)) < 0.1:
                break
            state = self.search(state.structure, state, noise=Noise(overall=ratio))
        return state

    def _with_noise(self, state: State) -> State:
        """Give the levels noise of their own if it clearly differs, unless predictions suffer."""
        search, insist = self.search, self.noise == "per_task"
        if not search.family.is_gaussian:
            return self._with_overdispersion(state)
        if self.noise == "common":
            return state
        if not state.fit.problem.noise.is_unit:
            state = search(state.structure, state, noise=Noise())
        noise = noise_by_level(state.fit, search.census.n_levels, insist=insist)
        if noise.is_unit:
            return state
        trial = search(state.structure, state, noise=noise)
        # A level that was shrunk too far looks noisier still, so any harm shows in a second round.
        noise = noise_by_level(trial.fit, search.census.n_levels, insist=True)
        trials = [
            search(state.structure, trial, noise=tempered(noise, power))._replace(noise_power=power)
            for power in _NOISE_POWERS[: 1 if insist else None]
        ]
        return trials[0] if insist else self._unless_harmful(state, trials)

    def with_noise_beside_process(self, state: State) -> State:
        """A level's factor scales its noise, though its process may be as much larger.

        Tuning with the factors in would therefore pass the process off as noise. So the variances
        stay those of one noise, and the factors go half way.
        """
        fit, power = state.fit, _NOISE_POWERS[-1]
        noise = tempered(noise_by_level(fit, self.search.census.n_levels, insist=True), power)
        fit = evaluate(fit.problem.with_noise(noise), fit.variances)
        return state._replace(tuned=state.tuned._replace(fit=fit), noise_power=power)

    def _unless_harmful(self, state: State, trials: Sequence[State]) -> State:
        """The best of the ``trials`` of noise by level, or else the ``state`` of one noise."""
        common, *others = (Validated.of(each, self.whole) for each in (state, *trials))
        best = min(others, key=lambda each: each.total)
        return best.state if best.total < (1 + _NOISE_ALLOWANCE) * common.total else state

    # ---- Shared curves

    def _add_shared_curves(self, state: State) -> State:
        """Add those that stand out, in rounds, since a strong one hides weaker ones."""
        search, curves = self.search, self.plan.curves
        while curves:
            design = state.structure.designs[0]
            wide = state.structure.with_design(0, replace(design, curves=(*design.curves, *curves)))
            problem = search.problem(wide, state)
            variances, mean = search.start(problem, wide, state)
            at = [wide.designs[0].shared_parts.index(part) for part in curves]
            variances.shared[at] = 1e-12
            scores = screen_shared(evaluate(problem, variances, mean, tol=1e-2))[at]
            if not (passed := scores > _by_chance(len(self.plan.curves)) + 0.5).any():
                break
            design = replace(design, curves=(*design.curves, *compress(curves, passed)))
            state = search(state.structure.with_design(0, design), state)
            curves = list(compress(curves, ~passed))
        return state

    def _with_shared_detail(self, state: State) -> State:
        """Give the kernel all its features if it is in use, and then cut the idle ones."""
        structure, kernel = state.structure, self.plan.start.designs[0].kernel
        sketch, dof = structure.designs[0].kernel, state.fit.shared.dof
        # All the rows can support detail that a sample cannot.
        idle = np.sqrt(_IDLE_GAIN) * state.fit.problem.mass / self.search.census.counts[0].sum()
        detailed = structure.with_design(0, replace(structure.designs[0], kernel=kernel))
        if (
            sketch
            and kernel
            and sketch.width < kernel.width
            and dof[-sketch.width // 2 :].max() > idle
            and _gain(dof[-sketch.width // 2 :]) > _DETAIL_GAIN * state.fit.problem.mass
            and self._budget.allows_shared(detailed)
        ):
            structure = detailed
            problem = self.search.problem(structure, state)
            whole = evaluate(problem, *self.search.start(problem, structure, state), tol=1e-2)
            whole = whole.with_tuned_prior(TOL)
            state, dof = (
                state._replace(
                    structure=structure, tuned=state.tuned._replace(fit=whole, promise=np.inf)
                ),
                whole.shared.dof,
            )
        trimmed = structure.with_design(0, structure.designs[0].trim_shared(dof > idle))
        return self.search(
            state.structure if trimmed.has_shared_of(state.structure) else trimmed, state, TOL
        )

    # ---- The groupings' slopes and curves

    def _add_effects(self, state: State) -> State:
        curves = [each for each in self.plan.task_curves if each.part.kind == "curve"]
        kernels = [each for each in self.plan.task_curves if each.part.kind == "kernel"]
        # A kernel is dear where groupings cross, so there it must stand out beside the slopes.
        early, late = ([], kernels) if state.fit.problem.crossed else (kernels, [])
        state, rest = self._add_parts(state, [*self.plan.slopes, *early])
        rest += late
        # Noise comes before any curve is judged: a few noisy levels would hide the others' detail.
        common, unused, first = state, rest, self._with_noise(state)
        state, rest = self._in_rounds(first, rest, curves)
        if first.fit.problem.noise.by_level and self.noise == "auto":
            # Where the noisy levels also bend most, the quiet ones have now hidden their detail.
            rival, _ = self._in_rounds(common, [], curves)
            if rival is not common and Validated.of(rival, self.whole).beats(
                Validated.of(state, self.whole), max(rival.n_variances - state.n_variances, 0)
            ):
                state, rest = self._add_parts(rival, unused)
        slopes = [each for each in rest if each.part.basis is None]
        # Slopes too small to stand out alone may do so together, with one variance.
        pooled = []
        for g in range(len(state.structure.designs)):
            if len(own := [part.terms for h, part in slopes if h == g]) > 2:
                pooled.append(Candidate(g, Part("other slopes", "linear", np.concatenate(own))))
        state, _ = self._add_parts(state, pooled)
        if state is not first:  # what looked like a level's noise may have been its curve
            state = self._with_noise(state)
        return self._without_idle(state)

    def _in_rounds(
        self, state: State, parts: list[Candidate], curves: list[Candidate]
    ) -> tuple[State, list[Candidate]]:
        """Add to the state while its residuals ask for more, and return the rest of the parts."""
        curves = list(curves)
        for _ in range(_MAX_ROUNDS):
            before = state
            state, parts = self._add_parts(state, parts)
            if (state := self._add_curve(state, curves)) is before:
                break
        return state, parts

    def _add_parts(self, state: State, parts: list[Candidate]) -> tuple[State, list[Candidate]]:
        """Add all that stand out, the clearest first while there is room, and return the rest."""
        scores, structure, rest = self._scores(state, parts), state.structure, []
        for at in np.argsort(-scores):
            passes = scores[at] > self._least_score(state, parts[at])
            if wider := passes and self._with_part(state, structure, parts[at]):
                structure = wider
            else:
                rest.append(parts[at])
        return state if structure is state.structure else self.search(structure, state), rest

    def _least_score(self, state: State, candidate: Candidate) -> float:
        """A score of z promises about z² rows' deviance. In few rows that is worth having, and a
        part is cheap, so all but the plainly idle are let in; in many, only those that stand out.
        """
        g, n_rows = candidate.grouping, state.fit.problem.mass
        n_slopes = sum(h == g for h, _ in self.plan.slopes) if candidate.part.basis is None else 1
        clear = max(_by_chance(n_slopes), 1.5)
        if n_slopes > max(2, _LIGHT_LOAD * n_rows / np.sqrt(self.search.census.n_levels[g])):
            return clear
        return min(np.sqrt(n_rows / 1000) - 2, clear)

    def _add_curve(self, state: State, curves: list[Candidate]) -> State:
        """Try those with the highest scores, keep the best, and take it from the list."""
        scores, best, least = (
            self._scores(state, curves),
            None,
            state.fit.log_evidence + _CURVE_GAIN,
        )
        worth = scores > max(_by_chance(len(curves)), 1.5, scores.max(initial=0.0) / 3)
        for at in np.argsort(-scores)[: min(worth.sum(), 3)]:
            if wider := self._with_part(state, state.structure, curves[at]):
                trial = self.search(wider, state)
                if trial.fit.log_evidence > least:
                    best, least = (trial, at), trial.fit.log_evidence
        if best is None:
            return state
        del curves[best[1]]
        return best[0]

    def _scores(self, state: State, candidates: Sequence[Candidate]) -> np.ndarray:
        """Each is computed once for a state, and is −∞ if there is no room for the candidate."""
        known = self.screened.setdefault(state.fit, {})
        new = [
            each
            for each in candidates
            if each not in known and self._with_part(state, state.structure, each)
        ]
        if new:
            # A curve's first features carry nearly all of its variance.
            parts = [(g, p.trimmed(np.ones(6)) if p.kind == "curve" else p) for g, p in new]
            scores = screen(state.fit, [(g, part.features) for g, part in parts])
            known.update(zip(new, scores, strict=True))
        return np.array([known.get(each, -np.inf) for each in candidates])

    def _with_part(self, state: State, structure: Structure, new: Candidate) -> Structure | None:
        """``None`` if all the rows could not afford the part."""
        g, problem, census = new.grouping, state.fit.problem, self.search.census
        wider = structure.with_design(g, structure.designs[g].with_parts([new.part]))
        if problem.residual.process and g in problem.crossed:
            crossed = np.multiply(census.n_levels, wider.widths)[list(problem.crossed)].sum()
            if crossed > most_crossed(census.counts[0].sum(), is_plain=False):
                return None
        return wider if self._budget.allows(wider, g, new.part) else None

    @property
    def _budget(self) -> Budget:
        return Budget(self.search.census, self.plan.baseline)

    def _without_idle(self, state: State) -> State:
        """Drop the chosen slopes whose variance fell to zero, and cut the bases' idle features."""
        designs, share = [], state.fit.problem.mass / self.search.census.counts[0].sum()
        for g, (design, dof) in enumerate(
            zip(state.structure.designs, state.tuned.gradient.dof, strict=True)
        ):
            named = self.plan.baseline.designs[g].random_slopes
            used = np.bincount(design.task_blocks, dof)[1:] > 1e-3
            slopes = zip(design.random_slopes, used, strict=False)
            kept = tuple(part for part, is_used in slopes if is_used or part in named)
            idle = np.sqrt(_IDLE_GAIN * self.search.census.n_levels[g]) * share
            designs.append(replace(design.trim_tasks(dof > idle), random_slopes=kept))
        trimmed = state.structure._replace(designs=tuple(designs))
        new, old = (
            [(d.n_random_linear, len(d.task_blocks)) for d in each]
            for each in (designs, state.structure.designs)
        )
        # A small cut saves less than the new features would cost.
        is_worth = any(a[0] < b[0] or a[1] < 0.8 * b[1] for a, b in zip(new, old, strict=True))
        return self.search(trimmed, state) if is_worth else state

    def _marginal(self, state: State) -> list[Candidate]:
        """The absent slopes that the data do not rule out. With few levels, that is most of them.

        A score of z from m levels puts a slope's variance at (z ± 2) √(2 / m) times its noise.
        """
        structure = state.structure
        taken = [
            {at for part in design.random_slopes for at in part.terms}
            for design in structure.designs
        ]
        slopes = [
            each for each in self.plan.slopes if taken[each.grouping].isdisjoint(each.part.terms)
        ]
        result: list[Candidate] = []
        for each, score in zip(slopes, self._scores(state, slopes), strict=True):
            share = (score + 2) * np.sqrt(2 / self.search.census.n_levels[each.grouping])
            if wider := share > _NOTICEABLE and self._with_part(state, structure, each):
                structure, result = wider, [*result, each]
        return result

    def correlated(self, state: State) -> State:
        """Correlate each level with its slopes and, in long enough series, with its curves."""
        fit, random = state.fit, []
        for g, design in enumerate(state.structure.designs):
            dof = state.tuned.gradient.dof[g]
            linear = np.arange(len(dof)) < design.n_random_linear
            share = fit.problem.mass / self.search.census.counts[g].sum()
            shapes = ~linear & (dof > _SHAPE_DOF * share * self.search.census.n_levels[g])
            covariance, gain = correlate(fit, g, linear | shapes)
            random.append(
                correlate(fit, g, linear)[0] if shapes.any() and gain < _CURVE_GAIN else covariance
            )
        if all(new is old for new, old in zip(random, fit.variances.random, strict=True)):
            return state
        variances = fit.variances._replace(random=tuple(random))
        trial = fit_at(fit.problem, variances, fit.mean, TOL / 10)
        if trial.log_evidence <= fit.log_evidence:
            return state
        return state._replace(tuned=state.tuned._replace(fit=trial))


def _gain(dof: np.ndarray) -> float:
    """In rows' deviance, of coefficients of which the data determine these shares."""
    return float(np.sum(dof**2 / np.maximum(1 - dof, 1e-9)))


def _by_chance(n_candidates: int) -> float:
    """About the largest score that so many idle candidates reach."""
    return float(np.sqrt(2 * np.log(max(n_candidates, 1))))
