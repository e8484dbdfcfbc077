"""From options and rows to a ``GroupedModel``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..progress import stage
from ..solvers.mixed.expansion import Expansion
from ..solvers.mixed.grouping import MAX_CORRELATED
from ..solvers.mixed.posterior import effects_of
from ..solvers.mixed.row_posterior import RowPosterior, Solution
from ..solvers.mixed.table import Table
from ..solvers.threads import using_threads
from ..tables.data import RowSource
from ..tables.encoding import Term
from ..tables.formulas.coding import Coding
from ..tables.options import check_count
from ..warnings import ConvergenceWarning, DesignWarning, warn
from .average_slopes import average_slopes
from .averages import LevelRows, averages_of
from .calibration import Calibration
from .candidates import linear_part, plan_terms, slope_parts
from .cautions import warn_of_thin_groups, warn_of_wild_targets
from .census import take_census
from .curve_tests import curve_tests
from .identification import Unidentified, find_unidentified
from .inference import infer
from .logarithm import logged
from .model import GroupedModel
from .noise import noise_by_level, tempered
from .notes import fit_notes, overdispersion_notes, specification_notes
from .options import AdditiveOptions
from .population import Population
from .reading import Reader, Surveyed, survey
from .replicates import copies_notes, count_copies_once, without_unreplicated
from .sampling import all_rows, gathered, sample_rows
from .search import TOL, Search, State
from .selection import Selection, Selector
from .specification import Specification
from .terms import NO_TERMS, Design, Structure
from .unpenalised import Unpenalised, fit_unpenalised
from .values import Inference
from .written import written_structure

# In the default's tests, a level and so many of its slopes have an unstructured covariance.
_MOST_CORRELATED_SLOPES = 5


class Trained(NamedTuple):
    state: State  # that predicts
    inferred: Unpenalised
    direction: np.ndarray  # the linear part of its θ, with the curves' average slopes

    @property
    def is_plain(self) -> bool:
        return self.state is self.inferred.state


def fit_grouped(options: AdditiveOptions, spec: Specification, source: RowSource) -> GroupedModel:
    check_count("max_iter", options.max_iter)
    source = logged(source) if options.log_target else source
    if not spec.family.is_bounded:
        warn_of_wild_targets(source)
    with using_threads(options.n_jobs), stage("Fitting the additive model") as advance:
        given = survey(spec, source, options.categorical, options.weight_kind == "precision")
        given = given if spec.is_plain else count_copies_once(given)
        schema = given.reader.schema
        census = take_census(given.shards, spec.family, given.reader.n_levels)
        spec, notes = without_unreplicated(spec, given, census)
        notes += copies_notes(given.reader.copies, census.counts[0].sum())
        search = Search(
            given.shards, spec.family, spec.integration, census, options.max_iter, advance
        )
        trained = _train(spec, given, search, options.standardize)
        # A Poisson fit has another family to turn to, so it warns; a binomial one makes a note.
        warned = list(trained.inferred.notes)
        scatter = overdispersion_notes(trained.inferred.state.tuned, is_plain=trained.is_plain)
        (notes if spec.family.is_bounded else warned).extend(scatter)
        notes += warned + fit_notes(schema, census, trained.state)
        unidentified = find_unidentified(schema, trained.inferred.state.structure, given.shards)
        notes = [*specification_notes(spec, schema), *notes, *(each.note for each in unidentified)]
        model = _assemble(options, spec, given, search, trained, notes, unidentified)
        is_weighted = options.weight_kind == "frequency"
        population = Population.of(
            source, schema, given.reader.size_inputs, is_weighted=is_weighted
        )
        model = replace(model, population=population)
    for each in unidentified:
        warn(each.note, DesignWarning)
    for g, index in enumerate(model.schema.groupings):
        if census.is_unidentified(g, spec.family):
            warn_of_thin_groups(index.labels.name, census.counts[g])
    for note in warned:
        warn(note)
    if not (tuned := trained.state.tuned).converged:
        remedy = "Raise max_iter" if tuned.n_iter == options.max_iter else "Try a simpler model"
        message = f"The variances were still changing after {tuned.n_iter} steps"
        warn(f"{message} (max_iter={options.max_iter}). {remedy}.", ConvergenceWarning)
    return model


def _train(spec: Specification, given: Surveyed, search: Search, standardize: bool) -> Trained:
    terms = given.reader.schema.encoding.terms
    if given.coding is not None:
        return _train_formula(spec, given, given.coding, search)
    if spec.is_plain:
        inferred = fit_unpenalised(search, _as_written(spec, terms, given.moving), terms)
        if not inferred.is_saturated:
            return Trained(inferred.state, inferred, inferred.state.fit.mean)

    if (shards := sample_rows(given.shards, search.census)) is None:
        search = search._replace(shards=gathered(given.shards))
    sample = search._replace(shards=shards or search.shards)
    rows = all_rows(sample.shards)
    plan = plan_terms(spec, terms, given.moving, rows, standardize)
    selector = Selector(sample, plan, spec.noise, given.reader.rows_are_observations)
    selection = selector.select()
    inferred = fit_unpenalised(
        search, _for_inference(selection, spec.reml), terms, selection.supported
    )
    state = selection.chosen
    if shards is not None:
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
    # As in mgcv, the smoothness of curves is chosen by REML in every family.
    restricted = spec.reml and (spec.family.is_gaussian or bool(coding.curves))
    structure = written_structure(coding, names, rows, restricted=restricted)
    inferred = fit_unpenalised(search, structure, terms)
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
    if noise.by_level:
        noise = noise_by_level(inferred.fit, search.census.n_levels, insist=True)
        noise = tempered(noise, chosen.noise_power)
    problem = search.problem(structure, inferred, noise)
    # A pass over very many rows is dear, and what the last would gain is spread over them all.
    tol = TOL * min(problem.mass / chosen.fit.problem.mass, 10.0)
    tuned = search.tune(problem, *search.start(problem, structure, chosen), tol)
    return selector.correlated(State(structure, tuned))


def _assemble(
    options: AdditiveOptions,
    spec: Specification,
    given: Surveyed,
    search: Search,
    trained: Trained,
    notes: list[str],
    unidentified: list[Unidentified],
) -> GroupedModel:
    (structure, tuned, _), inferred, counts = trained.state, trained.inferred, search.census.counts
    fit, problem = tuned.fit, tuned.fit.problem
    reader, log_scale = replace(given.reader, family=fit.family), np.log(given.reader.target.scale)
    log_likelihood = log_evidence = float(fit.log_evidence - problem.mass * log_scale)
    if trained.is_plain or not spec.reml:
        n_free = problem.mass - inferred.state.structure.restricted * inferred.n_coefficients
        log_likelihood = float(inferred.log_likelihood - n_free * log_scale)
    encoding, coding = reader.schema.encoding, given.coding
    listed = _listed(encoding.terms, spec) if coding is None else coding.listed
    lines = {c.name: c.line for c in coding.curves if c.line is not None} if coding else {}
    tested = inferred.state.structure.designs[0]
    inference = Inference(
        np.array(listed, dtype=int),
        *infer(inferred.estimates, encoding, listed, reader.target),
        curve_tests(inferred.state.fit, tested, inferred.estimates, lines),
        log_likelihood,
        tuple(notes),
        inferred.estimates,
        inferred.n_coefficients + inferred.n_variances,
        tuple((each.grouping, name) for each in unidentified for name in each.effects),
    )
    root = inferred.root if trained.is_plain else fit.shared.root
    effects = effects_of(fit, root, tuned.gradient.dof)

    fitted = problem.tables.map(partial(_row_posterior, Solution.of(fit)), fit.expansions)
    averages = []
    for g, posterior in enumerate(effects.groupings):
        read = partial(_level_rows, reader, options.log_target, g, posterior.random_mean)
        averages.append(averages_of(fitted, read, structure.designs[g], counts[g]))
    calibration = None
    if fit.family.is_gaussian and trained.is_plain:
        used = fit.shared.dof.sum() + sum(map(np.sum, tuned.gradient.dof))
        calibration = Calibration(problem.mass, max(problem.mass - used, 1.0))
    elif fit.family.is_gaussian:
        whole = reader.rows_are_observations
        calibration = Calibration.learn(
            fitted, search.census.n_levels, trained.state.n_variances, whole
        )
    return GroupedModel(
        reader,
        spec.roles,
        options.standardize,
        structure,
        fit.variances,
        trained.is_plain,
        effects,
        tuple(_as_given(each, reader.copies) for each in counts),
        tuple(total / problem.mass for total in problem.tables.sum(_feature_sums)),
        tuple(averages),
        trained.direction,
        inference,
        typical_mean=problem.total / problem.mass,
        log_evidence=log_evidence,
        n_iter=tuned.n_iter,
        noise=problem.noise,
        calibration=calibration,
        is_propagated=problem.integration == "propagation",
        log_target=options.log_target,
    )


def _listed(terms: Sequence[Term], spec: Specification) -> tuple[int, ...]:
    """The terms that get a coefficient."""
    linear = linear_part(terms, np.array([not term.is_reference for term in terms], bool), spec)
    return tuple(linear.terms.tolist())


def _row_posterior(solution: Solution, table: Table, expansion: Expansion) -> RowPosterior:
    return RowPosterior(solution, table, expansion)


def _as_given(counts: np.ndarray, copies: float) -> np.ndarray:
    """The levels' weights as the user counts them, without the rounding error of dividing."""
    given = counts * copies
    return given.round() if np.allclose(given, given.round(), rtol=1e-12, atol=0) else given


def _level_rows(
    reader: Reader, is_logged: bool, g: int, effects: np.ndarray, fitted: RowPosterior
) -> LevelRows:
    table, (x, levels, y, weight, size) = fitted.table, fitted.rows
    own = np.vecdot(table.z.random[g], effects[table.labels[g]][table.pairs[g].code])
    baseline = reader.target.restore(fitted.mode - table.per_row(own))
    if not reader.family.is_gaussian:
        return LevelRows(x, levels[:, g], weight, y, size, baseline)
    y = np.exp(reader.target.restore(y)) if is_logged else reader.target.restore(y)
    return LevelRows(x, levels[:, g], weight * size, y, 1.0, baseline)  # a size is a precision here


def _feature_sums(table: Table) -> tuple[np.ndarray, ...]:
    return tuple(table.pool(table.rows.weight) @ features for features in table.z.random)
