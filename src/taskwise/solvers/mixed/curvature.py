"""How well the variances are known, and what that means for the information on θ.

Variances are measured by the entries of a factor of each G, as lme4 and glmmTMB do. There a
variance at zero is a smooth optimum, and drops out.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..families import Likelihood
from .fit import Fit, changes, evaluate, inverse_root, predict_effects
from .grouping import Grouping, Root
from .laplace import Expansion, expand
from .problem import Table
from .slopes import Slopes, level_sums, random_gradient, slopes_of

# Differences of the gradient are taken over this share of a standard error.
_STEP = 1e-3
# A variance below this share of its standard error is at zero.
_AT_ZERO = 1e-3
# Past this many coefficients, a pass over the rows for each would cost more than the fit.
_MAX_DIFFERENCES = 200


class _Direction(NamedTuple):
    grouping: int  # or −1 for the dispersion
    factor: np.ndarray  # L
    change: np.ndarray  # dL
    size: float  # of the column of L that changes


def information_slopes(fit: Fit, slopes: Slopes, kept: np.ndarray, *, observed: bool) -> np.ndarray:
    """For a Gaussian fit: the change in the information on θ[kept] for each of some independent
    errors, of unit variance, in the variances. Satterthwaite's degrees of freedom follow from it.

    The errors follow the ``observed`` curvature of the evidence, or else Fisher's.
    """
    problem, current = fit.problem, fit.problem.parameters(fit.variances)
    work = partial(_information_slopes, problem.groupings, fit.roots, kept)
    changed = problem.tables.sum(work, fit.expansions)
    # Scaling every variance at once divides the information, which gives the noise's term.
    whole = fit.sums.information[kept][:, kept] + np.tensordot(current[:-1], changed, 1)
    changed = np.concatenate([changed, -whole[None] / current[-1]])
    if not observed:
        free = np.flatnonzero(np.abs(current) > 1e-9 * current[-1])
        return np.tensordot(pseudo_root(slopes.information[np.ix_(free, free)]).T, changed[free], 1)

    directions = _directions(fit, slopes)
    jacobian, columns = _jacobian(fit, directions), []
    for direction, step in zip(directions, _steps(directions, jacobian, slopes), strict=True):
        moved = current + _move(fit, direction, step)
        trial = evaluate(problem, problem.variances(fit.variances.shared, moved))
        columns.append((slopes.gradient - slopes_of(trial, information=False).gradient) / step)
    curvature = jacobian @ np.transpose(columns) - _bending(fit, directions, slopes.gradient)
    return np.tensordot(pseudo_root(curvature).T @ jacobian, changed, 1)


def observed_information(fit: Fit, slopes: Slopes, kept: np.ndarray) -> np.ndarray:
    """For maximum likelihood by Laplace: the information on θ[kept], less what the variances take.

    The rest of θ is held as it is.
    """
    problem, current, p = fit.problem, fit.problem.parameters(fit.variances), len(kept)
    working, penalty = fit.sums.information[np.ix_(kept, kept)], np.diag(1 / fit.prior[kept])
    directions = _directions(fit, slopes)
    jacobian = _jacobian(fit, directions)
    steps = _steps(directions, jacobian, slopes)
    moves = [(0 * fit.mean, _move(fit, *each)) for each in zip(directions, steps, strict=True)]
    # Along the posterior's own axes, collinear columns do not magnify the differences' errors.
    axes = inverse_root(working + penalty)
    if p <= _MAX_DIFFERENCES:
        moves += [(np.bincount(kept, _STEP * axis, len(fit.mean)), 0 * current) for axis in axes.T]
    trials = []
    for shift, move in moves:
        variances = problem.variances(fit.variances.shared, current + move)
        likelihood = problem.likelihood.with_dispersion(variances.dispersion)
        trials.append(_Trial(likelihood, problem.roots(variances), changes(fit, variances), shift))
    if not trials:
        return working
    work = partial(_gradients, problem.groupings, fit.roots, fit.mean, trials)
    falls = np.concatenate([fit.sums.score, slopes.gradient])
    falls = falls - problem.tables.sum(work, fit.expansions)
    falls = np.hstack([falls[:, kept], falls[:, len(fit.mean) :]])

    r, back = len(directions), np.linalg.inv(axes)
    information = working
    if p <= _MAX_DIFFERENCES:
        information = back.T @ falls[r:, :p] / _STEP
    falls = falls[:r] / steps[:, None]
    curvature = jacobian @ falls[:, p:].T - _bending(fit, directions, slopes.gradient)
    taken = falls[:, :p].T @ pseudo_root(curvature)
    result = (information + information.T) / 2 - taken @ taken.T
    # Away from an optimum, as under separation, the curvature may be no covariance's inverse.
    whitened = axes.T @ (result + penalty) @ axes
    return result if np.linalg.eigvalsh(whitened)[0] > 0.02 else working


def pseudo_root(curvature: np.ndarray) -> np.ndarray:
    """R with R Rᵀ the inverse of a curvature, over the directions in which it is positive."""
    unit = np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-300))[:, None]
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2 / unit / unit.T)
    clear = sizes > 1e-3
    return axes[:, clear] / np.sqrt(sizes[clear]) / unit * (curvature.diagonal() > 0)[:, None]


class _Trial(NamedTuple):
    likelihood: Likelihood
    roots: list[Root]
    changes: list[np.ndarray]
    shift: np.ndarray


def _gradients(
    groupings: tuple[Grouping, ...],
    roots: list[Root],
    mean: np.ndarray,
    trials: list[_Trial],
    table: Table,
    expansion: Expansion,
) -> np.ndarray:
    """A shard's gradient in θ and the variance parameters, at each trial."""
    result = []
    for likelihood, moved, change, shift in trials:
        start = predict_effects(roots, change, shift, table, expansion)
        trial = expand(likelihood, moved, mean + shift, 1e-12, False, table, start)
        sums = level_sums(groupings, moved, None, None, False, table, trial)[1:]
        random = random_gradient(groupings, moved, sums[: len(moved)], sums[len(moved) :])
        dispersion = trial.sums.dispersion[: int(likelihood.has_dispersion)] / likelihood.dispersion
        result.append(np.concatenate([trial.sums.score, random, dispersion]))
    return np.array(result)


def _information_slopes(
    groupings: tuple[Grouping, ...],
    roots: list[Root],
    kept: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> np.ndarray:
    """−Σ (Zᵀ V⁻¹ Φ)ᵀ dG (Zᵀ V⁻¹ Φ) over levels, for each parameter of each G."""
    solved = expansion.factor.backward(np.ascontiguousarray(expansion.overlap[:, kept]))
    solved = table.transform([root.inverse_transposed for root in roots], solved)
    result = []
    for grouping, levels in zip(groupings, table.layout.split(solved), strict=True):
        products = np.array([levels[:, a].T @ levels[:, b] for a, b in grouping.entries])
        result.append(np.tensordot(grouping.multiplicity.T, products + products.mT, 1) / -2)
    return np.concatenate(result)


def _directions(fit: Fit, slopes: Slopes) -> list[_Direction]:
    result, problem = [], fit.problem
    for g, (grouping, root) in enumerate(zip(problem.groupings, fit.roots, strict=True)):
        sd, c = np.linalg.norm(root.factor, axis=0), grouping.n_correlated
        axes = root.factor / sd
        known = np.vecdot(root.transposed @ slopes.precisions[g], root.transposed)
        is_free = known > _AT_ZERO * np.sqrt(2 * problem.n_levels[g])
        # The unstructured part's columns are its eigenvectors, smallest first.
        moves = [
            (np.outer(axes[:, a], np.eye(len(sd))[b]), b) for b in range(c) for a in range(b + 1)
        ]
        for block in np.unique(grouping.blocks[c:]):
            members = (grouping.blocks == block) & (np.arange(len(sd)) >= c)
            moves.append((np.diag(members.astype(float)), int(members.argmax())))
        result += [_Direction(g, root.factor, move, sd[b]) for move, b in moves if is_free[b]]
    dispersion = fit.variances.dispersion
    if problem.likelihood.has_dispersion and (
        problem.is_gaussian or dispersion**2 * slopes.information[-1, -1] > _AT_ZERO**2
    ):
        sd = np.sqrt(dispersion)
        result.append(_Direction(-1, np.full((1, 1), sd), np.ones((1, 1)), sd))
    return result


def _parameters(fit: Fit, g: int, product: np.ndarray) -> np.ndarray:
    """The change in the parameters when one covariance gains ``product`` and its transpose."""
    problem = fit.problem
    result = np.zeros(problem.slices[-1].stop + problem.likelihood.has_dispersion)
    if g < 0:
        result[-1] = 2 * product[0, 0]
    else:
        result[problem.slices[g]] = problem.groupings[g].parameters(product + product.T)
    return result


def _jacobian(fit: Fit, directions: list[_Direction]) -> np.ndarray:
    rows = [_parameters(fit, g, change @ factor.T) for g, factor, change, _ in directions]
    return np.reshape(rows, (len(rows), len(fit.problem.parameters(fit.variances))))


def _move(fit: Fit, direction: _Direction, step: float) -> np.ndarray:
    g, factor, change, _ = direction
    return _parameters(fit, g, step * change @ (factor + step / 2 * change).T)


def _steps(directions: list[_Direction], jacobian: np.ndarray, slopes: Slopes) -> np.ndarray:
    known = np.sqrt(np.maximum(np.vecdot(jacobian @ slopes.information, jacobian), 0.0))
    return _STEP / np.maximum(known, [1 / direction.size for direction in directions])


def _bending(fit: Fit, directions: list[_Direction], gradient: np.ndarray) -> np.ndarray:
    """The gradient times the parameters' second derivatives, which matters on the boundary."""
    result, problem = np.zeros((len(directions),) * 2), fit.problem
    for g, (grouping, at) in enumerate(zip(problem.groupings, problem.slices, strict=True)):
        members = [j for j, direction in enumerate(directions) if direction.grouping == g]
        if members:
            slope = grouping.covariance(gradient[at] / grouping.multiplicity.sum(axis=0))
            moves = np.array([directions[j].change for j in members])
            result[np.ix_(members, members)] = 2 * np.einsum("jab,kab->jk", slope @ moves, moves)
    return result
