"""From the solver's fits to the value that predicts and is saved."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..solvers.mixed.posterior import effects_of
from ..solvers.mixed.row_posterior import RowPosterior, row_posteriors
from ..solvers.mixed.states import States
from ..solvers.mixed.table import Table
from ..tables.encoding import Term
from .averages import LevelRows, averages_of
from .boosting import Boosted
from .calibration import Calibration
from .candidates import linear_part
from .curve_tests import curve_tests
from .identification import Unidentified
from .inference import infer
from .model import GroupedModel
from .options import AdditiveOptions
from .reading import Reader, Surveyed
from .search import Search
from .specification import Specification
from .training import Trained
from .unpenalised import without_overdispersion
from .values import Inference


def assemble(
    options: AdditiveOptions,
    spec: Specification,
    given: Surveyed,
    search: Search,
    trained: Trained,
    notes: list[str],
    unidentified: list[Unidentified],
    boosted: Boosted | None,
) -> GroupedModel:
    (structure, tuned, _), inferred, counts = trained.state, trained.inferred, search.census.counts
    fit, problem = tuned.fit, tuned.fit.problem
    reader, log_scale = replace(given.reader, family=fit.family), np.log(given.reader.target.scale)
    log_evidence = float(without_overdispersion(fit).log_evidence - problem.mass * log_scale)
    log_likelihood = log_evidence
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
        (*notes, *([boosted.term.note] if boosted else [])),
        inferred.estimates,
        inferred.n_coefficients + inferred.n_variances,
        tuple((each.grouping, name) for each in unidentified for name in each.effects),
    )
    root = inferred.root if trained.is_plain else fit.shared.root
    effects = effects_of(fit, root, tuned.gradient.dof)

    fitted = row_posteriors(fit)
    populations = tuple(total / problem.mass for total in problem.tables.sum(_feature_sums))
    states, ranked, series_effects = (
        States.of(fit, boosted.state_shifts if boosted else None),
        None,
        None,
    )
    # A slow process may hold most of what sets a level apart. A plain model ranks as R does.
    if (
        states
        and (process := problem.residual.process)
        and (process.is_alone or not trained.is_plain)
    ):
        ranked = process.grouping
        series_effects = states.with_effects(effects.groupings[ranked], ranked, populations[ranked])
    averages = []
    for g, posterior in enumerate(effects.groupings):
        read = partial(
            _level_rows, reader, options.log_target, g, posterior.random_mean, g == ranked
        )
        averages.append(averages_of(fitted, read, structure.designs[g], counts[g]))
    calibration = forecast_calibration = None
    if fit.family.is_gaussian and trained.is_plain:
        used = fit.shared.dof.sum() + sum(map(np.sum, tuned.gradient.dof))
        calibration = Calibration(problem.mass, max(problem.mass - used, 1.0))
    elif fit.family.is_gaussian:
        sizes = search.census.n_levels, trained.state.n_variances
        learn = partial(Calibration.learn, fitted, *sizes, reader.rows_are_observations)
        calibration = learn(boosted.added if boosted else None)
        if states:
            forecast_calibration = learn(
                boosted.added_to_forecast if boosted else None, forecast=True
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
        populations,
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
        trees=boosted.term if boosted else None,
        admits_trees=spec.admits_trees,
        residual=problem.residual,
        states=states,
        series_effects=series_effects,
        forecast_calibration=forecast_calibration,
    )


def _listed(terms: Sequence[Term], spec: Specification) -> tuple[int, ...]:
    """The terms that get a coefficient."""
    linear = linear_part(terms, np.array([not term.is_reference for term in terms], bool), spec)
    return tuple(linear.terms.tolist())


def _as_given(counts: np.ndarray, copies: float) -> np.ndarray:
    """The levels' weights as the user counts them, without the rounding error of dividing."""
    given = counts * copies
    return given.round() if np.allclose(given, given.round(), rtol=1e-12, atol=0) else given


def _level_rows(
    reader: Reader,
    is_logged: bool,
    g: int,
    effects: np.ndarray,
    with_process: bool,
    fitted: RowPosterior,
) -> LevelRows:
    table, (x, levels, y, weight, size) = fitted.table, fitted.rows
    own = np.vecdot(table.z.random[g], effects[table.labels[g]][table.pairs[g].code])
    own = own + fitted.process_mode if with_process else own
    baseline = reader.target.restore(fitted.mode - table.per_row(own))
    if not reader.family.is_location:
        share = reader.family.given(x).exposure(np.ones(len(y)))
        return LevelRows(x, levels[:, g], weight, y, size, baseline, share)
    y = np.exp(reader.target.restore(y)) if is_logged else reader.target.restore(y)
    return LevelRows(x, levels[:, g], weight * size, y, 1.0, baseline)  # a size is a precision here


def _feature_sums(table: Table) -> tuple[np.ndarray, ...]:
    return tuple(table.pool(table.rows.weight) @ features for features in table.z.random)
