"""The slopes of the evidence in the parameters of a ``Residual``, and the information on all.

With V the covariance of the working response, P its marginal precision and α = P y, a parameter's
slope is (αᵀ dV α − tr P dV) / 2. Its Fisher information would need all of P. The average
information (dV α)ᵀ P (dV α) / 2 of Gilmour, Thompson and Cullis (1995) has that expectation, and
needs one solve.
"""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from .expansion import Expansion
from .fit import Fit
from .grouping import Grouping
from .row_posterior import RowPosterior, Solution
from .serial_factor import effect_loadings, process_expectations
from .table import Table

# A direction of θ of which the data determine less than this share takes nothing from a variance.
_IDLE_DOF = 1e-4


class ResidualTerms(NamedTuple):
    """The noise is measured by the coefficients of its logarithm, of which the last is constant.

    Outside the Gaussian family that constant scales the rows' working variances.
    """

    process: np.ndarray  # the slopes in its two parameters, if there is one
    noise: np.ndarray
    information: np.ndarray  # on the groupings' parameters, and then those


def residual_terms(fit: Fit, ratios: Sequence[float] | None) -> ResidualTerms:
    """``ratios`` has each grouping's expected sum of squared effects over the one seen.

    Without them the information is left at zero.
    """
    problem, root = fit.problem, fit.shared.root
    used = root[:, :0]
    if problem.restricted:
        dof, axes = np.linalg.eigh(root.T @ fit.sums.information @ root)
        used = root @ axes[:, dof > _IDLE_DOF]
    solution = Solution.of(fit)._replace(shared_root=used)
    columns, wanted = problem.residual.noise_columns, ratios is not None
    work = partial(_residual_sums, solution, problem.groupings, columns, wanted)
    process, noise, square, cross = problem.tables.sum(work, fit.expansions)
    slopes = (process[0] - process[1]) / 2, (noise[0, -1] - noise[1, -1]) / 2
    if ratios is None:
        return ResidualTerms(*slopes, square)

    # Outside the Gaussian family, maximum likelihood takes steps in θ too.
    taken = cross @ root if problem.is_gaussian or problem.restricted else cross[:, :0]
    # Far from the optimum the average information is off by the ratio of the squares seen to those
    # expected, and a variance would do no more than double in a step.
    seen, due = process @ fit.variances.process
    of_noise = 1.0 if columns else noise[1, 0, 0] / max(noise[0, 0, 0], 1e-300)
    ratios = [*ratios, due / max(seen, 1e-300), of_noise]
    sizes = [*(at.stop - at.start for at in problem.slices), *map(len, slopes)]
    scale = np.sqrt(np.repeat(np.clip(ratios, 1e-3, 1e3), sizes))
    information = ((square + square.T) / 2 - taken @ taken.T) / 2 * scale * scale[:, None]
    if columns:  # a logarithm adds the variance's slope to its curvature, all of it near zero
        excess, axes = np.linalg.eigh((noise[1] - noise[0]) / 2)
        information[-len(axes) :, -len(axes) :] += axes * np.maximum(excess, 0.0) @ axes.T
    return ResidualTerms(*slopes, information)


def _residual_sums(
    solution: Solution,
    groupings: Sequence[Grouping],
    columns: Sequence[int],
    information: bool,
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, ...]:
    """αᵀ dV α and tr P dV for the process, and for the noise's second derivatives. Then, for the
    columns Q = dV α and given θ, Qᵀ P Q and Qᵀ P Φ."""
    rows, process = RowPosterior(solution, table, expansion), np.zeros((2, 0))
    pull, precision = rows.pull, rows.precision
    if smoother := rows.smoother:
        loadings = effect_loadings(table, solution.roots, expansion.factor)
        shared = rows.direct_loadings(solution.shared_root)
        due, variance = process_expectations(smoother, chain(loadings, [shared]))
        seen, variance = smoother.prior.slope_forms(table.pool(pull)), table.per_row(variance)
        if expansion.serial and not solution.family.is_gaussian:
            # The expansion has the slopes given θ, from the curvatures that the evidence uses.
            shared = smoother.weigh(rows.direct_loadings(solution.shared_root))
            seen = due + 2 * expansion.serial.slopes + smoother.prior.slope_forms(shared)
        process = np.array([seen, due])
    else:
        variance = rows.variance + rows.shared_variance
    residual = np.divide(pull, precision, out=np.zeros(len(pull)), where=precision > 0)
    design = np.column_stack([table.rows.x[:, columns], np.ones(len(pull))])
    squares = pull * residual, table.rows.weight - precision * variance
    noise = np.array([design.T * each @ design for each in squares])
    k = sum(each.member.shape[1] for each in groupings) + process.shape[1] + design.shape[1]
    if not information:
        return process, noise, np.zeros((k, k)), np.zeros((k, len(solution.mean)))
    return process, noise, *_products(rows, groupings, residual[:, None] * design)


def _products(
    rows: RowPosterior, groupings: Sequence[Grouping], of_noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    table, smoother, precision, roots = (
        rows.table,
        rows.smoother,
        rows.precision,
        rows.solution.roots,
    )
    pull, weight = table.pool(rows.pull), table.pool(precision)
    means = table.pool(precision[:, None] * of_noise) / np.maximum(weight, 1e-300)[:, None]
    own = [smoother.prior.slopes_times(pull)] if smoother else []
    variates = np.hstack([_effect_variates(table, groupings, pull), *own, means])

    def weigh(columns: np.ndarray) -> np.ndarray:
        return smoother.weigh(columns) if smoother else weight[:, None] * columns

    scores = table.gather_columns(weigh(variates.copy()))
    fitted = rows.expansion.factor.solve(table.transform([r.transposed for r in roots], scores))
    fitted = table.transform([-root.factor for root in roots], fitted)
    left = weigh(table.z.add_effects(fitted, slice(None), variates.copy()))
    square, within = variates.T @ left, of_noise - table.per_row(means)
    square[-within.shape[1] :, -within.shape[1] :] += within.T * precision @ within
    return square, np.sum([left[at].T @ features for at, features in table.chunks()], axis=0)


def _effect_variates(table: Table, groupings: Sequence[Grouping], pull: np.ndarray) -> np.ndarray:
    """Z dG Zᵀ α for each parameter of each G."""
    scores, result = table.layout.split(table.gather_columns(pull[:, None])), []
    for grouping, z, own, pair in zip(groupings, table.z.random, scores, table.pairs, strict=False):
        (a, b), own = grouping.entries.T, own[pair.code, :, 0]
        result.append((z[:, a] * own[:, b] + z[:, b] * own[:, a]) @ grouping.multiplicity / 2)
    return np.hstack(result)
