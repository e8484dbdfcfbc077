"""The two fits of a specification: the one that predicts, and the one that is tested."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..solvers.mixed.grouping import MAX_CORRELATED
from ..solvers.mixed.problem import Variances
from ..tables.encoding import Term
from ..tables.formulas.coding import Coding
from .average_slopes import average_slopes
from .candidates import linear_part, plan_terms, slope_parts
from .noise import noise_by_level, tempered
from .reading import Surveyed
from .sampling import all_rows, gathered, sample_rows
from .search import TOL, Search, State
from .selection import Selection, Selector
from .specification import Specification
from .terms import NO_TERMS, Design, Structure
from .unpenalised import Unpenalised, fit_unpenalised
from .written import written_structure

# In the default's tests, a level and so many of its slopes have an unstructured covariance.
_MOST_CORRELATED_SLOPES = 5
# A process with a parameter so small may be idle, and is if it adds so little log likelihood.
_NEAR_ZERO, _NO_GAIN = 1e-2, 1e-3
# A process is slow if φ / (1 − φ) is this much, for a short gap.
_SLOW = 9.0


class Trained(NamedTuple):
    state: State  # that predicts
    inferred: Unpenalised
    direction: np.ndarray  # the linear part of its θ, with the curves' average slopes

    @property
    def is_plain(self) -> bool:
        return self.state is self.inferred.state


def train(spec: Specification, given: Surveyed, search: Search, standardize: bool) -> Trained:
    terms = given.reader.schema.encoding.terms
    if given.coding is not None:
        return _train_formula(spec, given, given.coding, search)
    if spec.is_plain:
        inferred = _fit_plain(search, _as_written(spec, terms, given.moving), terms)
        if not inferred.is_saturated:
            return Trained(inferred.state, inferred, inferred.state.fit.mean)

    if (shards := sample_rows(given.shards, search.census)) is None:
        search = search._replace(shards=gathered(given.shards))
    sample = search._replace(shards=shards or search.shards)
    rows = all_rows(sample.shards)
    rows = rows._replace(x=rows.x[:, : len(terms)])
    plan = plan_terms(spec, terms, given.moving, rows, standardize)
    selector = Selector(sample, plan, spec.noise, given.reader.rows_are_observations)
    selection = selector.select()
    if shards is not None:  # the sample's memory is freed before all the rows need theirs
        selection = selection._replace(
            chosen=selection.chosen.as_start(), supported=selection.supported.as_start()
        )
    inferred = fit_unpenalised(
        search, _for_inference(selection, spec.reml), terms, selection.supported
    )
    state = selection.chosen
    if shards is not None:
        search = search._replace(residual=state.fit.problem.residual)
        state = _on_all_rows(replace(selector, search=search), state, inferred.state)

    if spec.is_plain:
        inferred.notes.append(
            "There are as many linear terms as rows, so they are penalised for prediction, and "
            "their tests mean little. Drop columns or add rows."
        )
    estimates, design = inferred.estimates, state.structure.designs[0]
    own = tested = average_slopes(design, terms, rows.x, rows.weight)
    if not state.structure.has_shared_of(inferred.state.structure):
        tested = average_slopes(inferred.state.structure.designs[0], terms, rows.x, rows.weight)
    tested = tested[np.r_[True, np.isin(design.linear.terms, estimates.design.linear.terms)]]
    direction = state.fit.mean[: design.n_linear] + own @ state.fit.mean[design.n_linear :]
    return Trained(state, inferred._replace(estimates=estimates._replace(trends=tested)), direction)


def _train_formula(spec: Specification, given: Surveyed, coding: Coding, search: Search) -> Trained:
    terms, names = (
        coding.encoding.terms,
        [str(g.labels.name) for g in given.reader.schema.groupings],
    )
    rows = (
        all_rows(sample_rows(given.shards, search.census) or given.shards)
        if coding.curves
        else None
    )
    rows = rows and rows._replace(x=rows.x[:, : len(terms)])
    # As in mgcv, the smoothness of curves is chosen by REML in every family.
    restricted = spec.reml and (spec.family.is_gaussian or bool(coding.curves))
    structure = written_structure(coding, names, rows, restricted=restricted)
    inferred = _fit_plain(search, structure, terms)
    search = search._replace(residual=inferred.state.fit.problem.residual)
    for _ in range(2 * (spec.noise == "per_task")):
        noise = noise_by_level(inferred.state.fit, search.census.n_levels, insist=True)
        inferred = fit_unpenalised(search, structure, terms, noise=noise)
    if inferred.is_saturated:
        inferred.notes.append(
            "There are about as many terms as rows, so a weak prior holds the coefficients, and "
            "their tests mean little. Drop terms or add rows."
        )
    design, mean = structure.designs[0], inferred.state.fit.mean
    if rows is None:
        return Trained(inferred.state, inferred, mean)
    own, tested = (
        average_slopes(each, terms, rows.x, rows.weight)
        for each in (design, inferred.estimates.design)
    )
    inferred = inferred._replace(estimates=inferred.estimates._replace(trends=tested))
    return Trained(
        inferred.state, inferred, mean[: design.n_linear] + own @ mean[design.n_linear :]
    )


def _fit_plain(search: Search, structure: Structure, terms: Sequence[Term]) -> Unpenalised:
    """A process in time that has become the noise, or the level, would take a part of its variance
    at random. It is left out, though its parameters still count."""
    inferred, process = fit_unpenalised(search, structure, terms), search.residual.process
    if process is None or process.is_alone:
        return inferred
    if guess := _brief_process(inferred.state, process.grouping):
        rival = fit_unpenalised(search, structure, terms, guess=guess)
        if rival.state.tuned.converged and rival.log_likelihood > inferred.log_likelihood:
            inferred = rival
    parameters = inferred.state.fit.variances.process
    if min(parameters) > _NEAR_ZERO * max(*parameters, 1.0):
        return inferred
    simpler = fit_unpenalised(search.without_process(), structure, terms)
    if simpler.log_likelihood < inferred.log_likelihood - _NO_GAIN:
        return inferred
    return simpler._replace(n_variances=inferred.n_variances)


def _brief_process(state: State, g: int) -> Variances | None:
    """A second start, if a slow process may be standing in for the slopes of its grouping.

    The likelihood then often has another maximum, at which the process is brief and the levels have
    the rest of its variance.
    """
    design, variances = state.structure.designs[g], state.fit.variances
    lasting, fresh = variances.process
    if lasting < _SLOW * fresh or not (design.random_slopes and design.starts_with_level):
        return None
    random = [each.copy() for each in variances.random]
    random[g][0, 0] += lasting - fresh
    return variances._replace(random=tuple(random), process=(fresh, fresh))


def _as_written(spec: Specification, terms: Sequence[Term], moving: np.ndarray) -> Structure:
    """The plain model: contrasts with the reference levels, and unstructured covariances."""
    contrast = moving & np.array([not term.is_reference for term in terms], dtype=bool)
    observed = contrast & np.array([term.kind != "missing" for term in terms], dtype=bool)
    designs = [
        Design(NO_TERMS, random_slopes=tuple(slope_parts(terms, observed, each.columns)))
        for each in spec.varying
    ]
    designs[0] = replace(designs[0], linear=linear_part(terms, contrast, spec))
    sizes = [design.n_random_linear for design in designs]
    correlated = tuple(size if 1 < size <= MAX_CORRELATED else 0 for size in sizes)
    return Structure(tuple(designs), correlated, spec.reml and spec.family.is_gaussian)


def _for_inference(selection: Selection, reml: bool) -> Structure:
    """Shrinking a slope away, or its correlation with the level, would bias the tests."""
    designs, correlated = [], []
    for g, design in enumerate(selection.supported.structure.designs):
        designs.append(design := design.with_parts([p for h, p in selection.marginal if h == g]))
        n_slopes = sum(part.width == 1 for part in design.random_slopes)
        correlated.append(1 + n_slopes if 0 < n_slopes <= _MOST_CORRELATED_SLOPES else 0)
    return Structure(tuple(designs), tuple(correlated), reml)


def _on_all_rows(selector: Selector, chosen: State, inferred: State) -> State:
    """Tune what was chosen on a sample again, reusing the features of the ``inferred`` fit."""
    search, structure, noise = selector.search, chosen.structure, chosen.fit.problem.noise
    comes_last = bool(noise.by_level and search.residual.process and selector.noise == "auto")
    if comes_last:
        noise = noise._replace(by_level=())
    elif noise.by_level:
        noise = noise_by_level(inferred.fit, search.census.n_levels, insist=True)
        noise = tempered(noise, chosen.noise_power)
    problem = search.problem(structure, inferred, noise)
    # A pass over very many rows is dear, and what the last would gain is spread over them all.
    tol = TOL * min(problem.mass / chosen.fit.problem.mass, 10.0)
    tuned = search.tune(problem, *search.start(problem, structure, chosen), tol)
    state = selector.correlated(State(structure, tuned))
    return selector.with_noise_beside_process(state) if comes_last else state
