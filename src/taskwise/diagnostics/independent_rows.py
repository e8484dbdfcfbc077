"""A stand-in for a model with a process in time, for diagnostics that need independent noise."""

from dataclasses import replace

import numpy as np

from ..grouped.model import GroupedModel
from ..grouped.search import TOL, carried_covariance
from ..grouped.shapes import learn_rough_curve
from ..grouped.terms import Part
from ..solvers.mixed.optimizer import optimize
from ..solvers.mixed.posterior import effects_of
from ..solvers.mixed.rows import Shard
from ..solvers.shards import Shards

_MOST_FEATURES, _SAMPLED_TIMES = 24, 5_000


def with_independent_rows(model: GroupedModel, shards: Shards[Shard]) -> GroupedModel:
    """Each series gets a rough curve of the time in place of the process, and all is tuned again.

    The curve has half as many features as a series has rows. The quickest changes become noise, so
    no row is fitted exactly, and a volatile series shows as a noisy one.
    """
    if (process := model.residual.process) is None:
        return model
    g, times = process.grouping, np.concatenate(shards.collect(_some_times))
    rank = np.clip(np.median(model.level_counts[g]) / model.reader.copies // 2, 1, _MOST_FEATURES)
    basis = learn_rough_curve(times, np.ones(len(times)), int(rank))
    design, random = model.structure.designs[g], list(model.variances.random)
    wider = design.with_parts([Part("process", "curve", np.array([-1]), basis)])
    random[g], total = carried_covariance(design, wider, random[g]), sum(model.variances.process)
    random[g][-basis.rank :, -basis.rank :] = total / 2 * np.eye(basis.rank)
    noise = model.variances.dispersion + model.family.is_gaussian * model.variances.process[1]
    start = model.variances._replace(random=tuple(random), dispersion=noise, process=())
    structure, residual = (
        model.structure.with_design(g, wider),
        model.residual._replace(process=None),
    )
    model = replace(model, structure=structure, residual=residual, states=None, trees=None)
    mean = model.effects.groupings[0].mean
    fit, gradient, *_ = optimize(model.problem(shards), start, mean, tol=TOL, max_iter=30)
    effects = effects_of(fit, fit.shared.root, gradient.dof)
    reader = replace(model.reader, family=fit.family)
    return replace(
        model, reader=reader, variances=fit.variances, effects=effects, noise=fit.problem.noise
    )


def _some_times(shard: Shard) -> np.ndarray:
    return np.sort(shard.rows.x[:, -1])[:: len(shard.rows.y) // _SAMPLED_TIMES + 1]
