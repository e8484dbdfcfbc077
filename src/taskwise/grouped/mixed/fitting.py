"""From options and rows to a ``MixedModel``."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...progress import stage
from ...solvers.mixed.fit import Fit
from ...solvers.mixed.laplace import eta_at_mode
from ...solvers.mixed.posterior import effects_of
from ...solvers.mixed.problem import Table
from ...solvers.threads import using_threads
from ...tables.data import RowSource
from ...tables.schema import Schema
from ...warnings import ConvergenceWarning, warn
from ...wording import count, quote
from ..averages import LevelRows, averages_of
from ..cautions import warn_of_thin_groups
from ..formula import Formula
from ..inference import infer
from ..options import AdditiveOptions
from ..row_weights import copies_notes
from ..values import Inference, LinearPart
from .features import Census, take_census
from .model import MixedModel
from .overdispersion import overdispersion_notes
from .plain import Trained, train_plain
from .reading import Reader, Surveyed, survey
from .replicates import count_copies_once, without_unreplicated
from .training import train

# A mean posterior variance of η above this is beyond what a Gaussian can stand in for.
_DOUBTFUL = 4.0


def fit_mixed(options: AdditiveOptions, formula: Formula, source: RowSource) -> MixedModel:
    if options.noise == "per_task":
        raise ValueError(
            "noise='per_task' needs a single column of tasks. With several groupings, or a "
            "combination of columns, use noise='common'."
        )
    with using_threads(options.n_jobs), stage("Fitting the additive model") as advance:
        given = survey(formula, source, options.categorical, options.weight_kind == "precision")
        given = given if formula.is_plain else count_copies_once(given)
        sizes = list(map(len, given.reader.schema.groupings))
        census = take_census(given.shards, formula.likelihood, sizes)
        formula, notes = without_unreplicated(formula, given, census)
        notes += copies_notes(given.reader.copies, census.counts[0].sum())
        trained = _train(options, formula, given, census, advance)
        # A Poisson fit has another family to turn to, so it warns; a binomial one makes a note.
        (trained.notes if formula.likelihood.link == "log" else notes).extend(
            overdispersion_notes(trained.tuned)
        )
        model = _assemble(options, formula, given, census, trained, notes)
    held = census.held(trained.tuned.fit.problem)
    for index, counts, own in zip(
        model.schema.groupings, census.counts, trained.tuned.fit.problem.slices, strict=False
    ):
        if held[own.start]:
            warn_of_thin_groups(index.labels.name, counts)
    for note in trained.notes:
        warn(note)
    if not trained.tuned.converged:
        message = f"The variances were still changing after {trained.tuned.n_iter} steps"
        remedy = (
            "Raise max_iter" if trained.tuned.n_iter == options.max_iter else "Drop some slopes"
        )
        warn(f"{message} (max_iter={options.max_iter}). {remedy}.", ConvergenceWarning)
    return model


def _train(
    options: AdditiveOptions,
    formula: Formula,
    given: Surveyed,
    census: Census,
    advance: Callable[[], None],
) -> Trained:
    limits = options.max_iter, advance
    if formula.is_plain and (plain := train_plain(formula, given, census, *limits)):
        return plain
    trained = train(formula, given, census, options.standardize, *limits)
    if formula.is_plain:
        trained.notes.append(
            "There are as many linear terms as rows, so they are penalised for prediction, and "
            "their tests mean little. Drop columns or add rows."
        )
    return trained


def _assemble(
    options: AdditiveOptions,
    formula: Formula,
    given: Surveyed,
    census: Census,
    trained: Trained,
    said: list[str],
) -> MixedModel:
    reader, fit = replace(given.reader, likelihood=trained.tuned.fit.likelihood), trained.tuned.fit
    problem, log_scale = fit.problem, np.log(reader.target.scale)
    is_flat = len(problem.shared.tuned) == len(fit.mean) and not problem.shared.tuned.any()
    log_likelihood = float(
        trained.log_likelihood - (problem.mass - is_flat * len(fit.mean)) * log_scale
    )
    notes = (*said, *trained.notes, *_level_notes(reader.schema, census, fit))
    tables = infer(trained.estimates, reader.schema.encoding, formula.roles.linear, reader.target)
    inference = Inference(*tables, trained.shared, log_likelihood, notes)
    effects = effects_of(fit, trained.root, trained.tuned.slopes.dof)
    etas = problem.tables.map(partial(eta_at_mode, fit.roots, fit.mean, fit.origin), fit.expansions)
    averages = [
        averages_of(
            problem.tables, partial(_level_rows, reader, g, each.random_mean), design, counts, etas
        )
        for g, (each, design, counts) in enumerate(
            zip(effects.groupings, trained.structure.designs, census.counts, strict=True)
        )
    ]
    return MixedModel(
        reader,
        formula.roles,
        options.standardize,
        trained.structure,
        fit.variances,
        is_flat,
        effects,
        tuple(_as_given(counts, reader.copies) for counts in census.counts),
        tuple(total / problem.mass for total in problem.tables.sum(_feature_sums)),
        tuple(averages),
        LinearPart(None, trained.direction, inference),
        typical_mean=problem.total / problem.mass,
        log_evidence=float(fit.log_evidence - problem.mass * log_scale),
        n_iter=trained.tuned.n_iter,
    )


def _as_given(counts: np.ndarray, copies: float) -> np.ndarray:
    """The levels' weights as the user counts them, without the rounding error of dividing."""
    given = counts * copies
    return given.round() if np.allclose(given, given.round(), rtol=1e-12, atol=0) else given


def _level_rows(
    reader: Reader, g: int, effects: np.ndarray, table: Table, eta: np.ndarray
) -> LevelRows:
    x, levels, y, weight, size = table.rows
    baseline = reader.target.restore(eta - np.vecdot(table.random[g], effects[levels[:, g]]))
    if reader.likelihood.link == "identity":  # where the size is a precision
        return LevelRows(x, levels[:, g], weight * size, reader.target.restore(y), 1.0, baseline)
    return LevelRows(x, levels[:, g], weight, y, size, baseline)


def _feature_sums(table: Table) -> tuple[np.ndarray, ...]:
    return tuple(table.rows.weight @ features for features in table.random)


def _level_notes(schema: Schema, census: Census, fit: Fit) -> list[str]:
    likelihood, held, notes = fit.likelihood, census.held(fit.problem), []
    for g, index in enumerate(schema.groupings):
        name, totals = index.labels.name, census.totals[g]
        if held[fit.problem.slices[g].start]:
            cause = "one level" if len(index) == 1 else "one row in each level"
            notes.append(f"With {cause}, the variance of {name!r} cannot be estimated.")
            continue
        ends = {"zeros": totals == 0} if likelihood.is_discrete else {}
        if likelihood.link == "logit":
            ends["successes"] = totals >= census.informative[g]
        notes += [
            f"There are only {outcome} in {count(int(extreme.sum()), 'level')} of {name!r} "
            f"({quote(index.labels[extreme], 3)}). Such effects are finite because they are drawn "
            "towards the other levels'."
            for outcome, extreme in ends.items()
            if extreme.any()
        ]
    if likelihood.is_discrete and fit.doubt > _DOUBTFUL:
        notes.append(
            "The effects are large and each rests on few rows, where Laplace's approximation is "
            "rough: variances and coefficients may be too large."
        )
    if likelihood.has_dispersion and likelihood.link == "log":
        if likelihood.dispersion < 1e-5 and likelihood.is_discrete:
            notes.append("The dispersion is estimated at zero, so the counts are Poisson.")
        else:
            shape = 1 / likelihood.dispersion
            notes.append(f"Dispersion: {likelihood.dispersion:.4g} (shape {shape:.4g}).")
    return notes
