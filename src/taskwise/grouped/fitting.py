"""From options and rows to an ``AdditiveModel``."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from ..progress import stage
from ..solvers.gaussian.posterior import posterior_of, random_dof
from ..solvers.gaussian.rows import Observations, Rows, ShardedRows
from ..solvers.gaussian.system import Fit
from ..solvers.shards import Shards
from ..solvers.threads import using_threads
from ..tables.data import RowSource
from ..tables.schema import Schema
from ..warnings import ConvergenceWarning, warn
from .averages import LevelRows, averages_of
from .calibration import Calibration
from .cautions import unreplicated, warn_of_thin_groups
from .choices import rows_fitted_away
from .design import Design, Plan, plan_design
from .formula import find_formula
from .inference import estimable, gaussian_inference, least_squares
from .model import AdditiveModel, Estimated
from .observations import Survey, observe
from .options import AdditiveOptions, Roles
from .row_weights import Weighting, copies_notes, learn_weighting, log_precision
from .training import Trained, train
from .values import LinearPart, TargetScale


class Prepared(NamedTuple):
    """The rows in the solver's terms, and what it took to bring them there."""

    schema: Schema
    roles: Roles
    standardize: bool
    target: TargetScale
    counts: np.ndarray  # each task's observations, as the user counts them
    weighting: Weighting
    observations: Shards[Observations]
    rows: ShardedRows
    plan: Plan
    notes: tuple[str, ...]  # for the summary


def fit_additive(options: AdditiveOptions, source: RowSource) -> AdditiveModel:
    with using_threads(options.n_jobs), stage("Fitting the additive model") as advance:
        prepared = prepare(options, source)
        trained = train(prepared.rows, prepared.plan, options.noise, options.max_iter, advance)
        if not trained.converged:
            message = f"The variances were still changing after max_iter={options.max_iter} steps."
            warn(f"{message} Raise max_iter.", ConvergenceWarning)
        return assemble(prepared, trained)


def prepare(options: AdditiveOptions, source: RowSource) -> Prepared:
    formula = find_formula(options, source.frame)
    roles, ((task,),) = formula.roles, formula.groupings
    survey = Survey.take(source, task, formula.features, options.categorical)
    schema = Schema(formula.columns, formula.encode(survey.columns), (survey.tasks,))
    target = TargetScale(survey.target.mean, survey.target.sd or 1.0)
    kind, terms = options.weight_kind, schema.encoding.terms
    observations = observe(source, survey, schema.encoding, target, Weighting(kind)).kept()
    weighting, observations = learn_weighting(observations, kind)
    rows = ShardedRows.merged(observations)
    warn_of_thin_groups(task, rows.counts)
    left_out = unreplicated(roles.varying, terms, task, rows.counts, rows.shards)
    roles = roles._replace(varying=[each for each in roles.varying if each not in left_out])
    notes = (*filter(None, left_out.values()), *copies_notes(weighting.copies, rows.counts.sum()))
    named = formula.varying[0].is_named
    plan = plan_design(rows, terms, roles, standardize=options.standardize, keep_slopes=named)
    counts = survey.observations(kind)
    return Prepared(
        schema,
        roles,
        options.standardize,
        target,
        counts,
        weighting,
        observations,
        rows,
        plan,
        notes,
    )


def assemble(prepared: Prepared, trained: Trained) -> AdditiveModel:
    schema, roles, standardize, target, counts, weighting, observations, rows, *_ = prepared
    design, fit, n_rows = trained.design, trained.fit, rows.counts.sum()
    posterior = posterior_of(fit)
    read = partial(_level_rows, design, posterior.mean, target)
    constant = log_precision(observations) - n_rows * np.log(target.scale)
    tuned, floor = trained.tuned, fit.problem.noise_floor
    return AdditiveModel(
        schema,
        roles,
        standardize,
        target,
        design,
        # With the noise at 1, the ratios of a problem are the tasks' variances themselves.
        fit.variances._replace(noise=1.0),
        posterior,
        counts,
        noise=np.r_[fit.task_noise, np.average(fit.task_noise, weights=counts)],
        population=rows.shards.sum(partial(_sum_task_features, design)) / n_rows,
        linear=_linear_part(prepared, trained, constant),
        components=None,
        log_evidence=float(fit.shared.log_evidence + constant),
        n_iter=trained.n_iter,
        averages=averages_of(rows.shards, read, design, rows.counts, np.arange(len(counts))),
        weighting=weighting,
        calibration=Calibration.learn(observations, trained.fitted, rows_fitted_away(tuned), floor),
        estimated=None if fit is tuned else _estimated(tuned),
    )


def _linear_part(prepared: Prepared, trained: Trained, constant: float) -> LinearPart:
    """Tests use the variances that the evidence chose, and ``decompose`` those of the posterior."""
    design, fit, tuned = trained.design, trained.fit, trained.tuned
    encoding, columns = prepared.schema.encoding, prepared.roles.linear
    inference = gaussian_inference(tuned, design, encoding, columns, prepared.target).inference
    assert inference is not None
    notes = prepared.notes
    if trained.pull > 0:
        notes += (
            f"Predictions and effects move these variances {trained.pull:.0%} of the way to a "
            "plain mixed model's, since leave-one-out errors do not confirm all of the rest.",
        )
    log_likelihood = float(tuned.shared.log_evidence + constant)
    information = fit.system.information
    kept = estimable(information, design, encoding)
    direction = least_squares(information, fit.shared.mean, design, kept)[1]
    return LinearPart(
        None, direction, inference._replace(log_likelihood=log_likelihood, notes=notes)
    )


def _estimated(fit: Fit) -> Estimated:
    noise = np.average(fit.task_noise, weights=fit.problem.counts)
    return Estimated(fit.random_covariance, random_dof(fit), float(noise))


def _level_rows(
    design: Design, mean: np.ndarray, target: TargetScale, rows: Rows, codes: np.ndarray
) -> LevelRows:
    shared = [design.shared_features(rows.x[at]) @ mean for at in gen_batches(len(rows.x), 8192)]
    y, baseline = target.restore(rows.y), target.restore(np.concatenate(shared))
    return LevelRows(rows.x, codes[rows.task], rows.precision, y, 1.0, baseline)


def _sum_task_features(design: Design, rows: Rows) -> np.ndarray:
    chunks = gen_batches(len(rows.x), 8192)
    return np.sum([rows.precision[at] @ design.task_features(rows.x[at]) for at in chunks], axis=0)
