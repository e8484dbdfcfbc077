"""From options and rows to an ``AdditiveModel``."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from ..progress import stage
from ..solvers.gaussian.posterior import posterior_of
from ..solvers.gaussian.rows import Rows, ShardedRows
from ..solvers.threads import using_threads
from ..tables.data import RowSource
from ..tables.options import check_count
from ..tables.schema import Schema
from ..warnings import ConvergenceWarning, warn
from .averages import LevelRows, averages_of
from .design import Design, Plan, plan_design
from .formula import find_formula
from .inference import gaussian_inference
from .model import AdditiveModel
from .observations import Survey, observe
from .options import AdditiveOptions, Roles
from .training import Trained, train
from .values import TargetScale


class Prepared(NamedTuple):
    """The rows in the solver's terms, and what it took to bring them there."""

    schema: Schema
    roles: Roles
    standardize: bool
    target: TargetScale
    rows: ShardedRows
    plan: Plan


def fit_additive(options: AdditiveOptions, source: RowSource) -> AdditiveModel:
    check_count("max_iter", options.max_iter)
    with using_threads(options.n_jobs), stage("Fitting the additive model") as advance:
        prepared = prepare(options, source)
        trained = train(prepared.rows, prepared.plan, options.max_iter, advance)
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
    rows = ShardedRows.merged(observe(source, survey, schema.encoding, target))
    plan = plan_design(rows, schema.encoding.terms, roles, standardize=options.standardize)
    return Prepared(schema, roles, options.standardize, target, rows, plan)


def assemble(prepared: Prepared, trained: Trained) -> AdditiveModel:
    schema, roles, standardize, target, rows, _ = prepared
    design, fit, counts = trained.design, trained.fit, rows.counts
    posterior = posterior_of(fit)
    read = partial(_level_rows, design, posterior.mean, target)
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
        population=rows.shards.sum(partial(_sum_task_features, design)) / counts.sum(),
        linear=gaussian_inference(fit, design, schema.encoding, roles.linear, target),
        components=None,
        log_evidence=float(fit.shared.log_evidence - counts.sum() * np.log(target.scale)),
        n_iter=trained.n_iter,
        averages=averages_of(rows.shards, read, design, counts, np.arange(len(counts))),
    )


def _level_rows(
    design: Design, mean: np.ndarray, target: TargetScale, rows: Rows, codes: np.ndarray
) -> LevelRows:
    shared = [design.shared_features(rows.x[at]) @ mean for at in gen_batches(len(rows.x), 8192)]
    y, baseline = target.restore(rows.y), target.restore(np.concatenate(shared))
    return LevelRows(rows.x, codes[rows.task], rows.precision, y, 1.0, baseline)


def _sum_task_features(design: Design, rows: Rows) -> np.ndarray:
    chunks = gen_batches(len(rows.x), 8192)
    return np.sum([rows.frequency[at] @ design.task_features(rows.x[at]) for at in chunks], axis=0)
