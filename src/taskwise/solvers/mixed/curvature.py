"""How well the variances are known, and what that means for the information on θ.

Variances are measured by the entries of a factor of each G, as lme4 and glmmTMB do. There a
variance at zero is a smooth optimum, and drops out.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..families import Family
from .expansion import Expansion, mode_after
from .fit import Fit, changes, evaluate, expand, inverse_root, start_near, starts_near
from .gradient import Gradient, gradient_of, level_sums, random_gradient
from .grouping import Grouping, Root
from .parameters import ParameterSums
from .problem import Integration
from .table import Table

# Differences of the gradient are taken over this share of a standard error.
_STEP = 1e-3
# A variance below this share of its standard error is at zero.
_AT_ZERO = 1e-3
# Past this many coefficients, a pass over the rows for each would cost more than the fit.
_MAX_DIFFERENCES = 200


class _Direction(NamedTuple):
    grouping: int  # or, from −1 down, one of the parameters after the groupings'
    factor: np.ndarray  # L
    change: np.ndarray  # dL
    size: float  # of the column of L that changes


class Sensitivity(NamedTuple):
    """What changes with each of some independent errors, of unit variance, in the variances."""

    score: np.ndarray  # (r, p): θ's
    information: np.ndarray  # (r, k, k): that on θ[kept]; Satterthwaite's degrees of freedom follow
    parameters: np.ndarray  # (r, the family's parameters)


class Observed(NamedTuple):
    """What the full Hessian of the likelihood says of θ[kept] and of the family's parameters."""

    information: np.ndarray  # on θ[kept], less what the variances and those parameters take
    parameters: np.ndarray  # (r, k): their independent errors, were θ known
    moves: np.ndarray  # (kept, k): and how they follow θ


def sensitivity(fit: Fit, slopes: Gradient, kept: np.ndarray, *, observed: bool) -> Sensitivity:
    """For a restricted fit. The errors follow the curvature of the evidence.

    That is the ``observed`` one, or else Fisher's. Outside the Gaussian family it is always the
    former, and the score is found by differences, since the rows' precisions move too.
    """
    problem, current = fit.problem, fit.problem.parameters(fit.variances)
    work = partial(_level_slopes, problem.groupings, fit.roots, fit.mean - fit.origin, kept)
    score, changed = problem.tables.sum(work, fit.expansions)
    n_own = len(problem.family.least)
    if not problem.residual.is_plain:
        more = _residual_slopes(fit, slopes, kept)
        score, changed = np.vstack([score, more[0]]), np.concatenate([changed, more[1]])
    if not problem.is_gaussian:
        changed = np.concatenate([changed, np.zeros((n_own, *changed.shape[1:]))])
        score = np.vstack([score, np.zeros((n_own, score.shape[1]))])
    elif problem.residual.is_plain:
        # Scaling every variance at once divides a Gaussian's terms, which gives the noise's.
        whole = fit.sums.information[kept][:, kept] + np.tensordot(current[:-1], changed, 1)
        changed = np.concatenate([changed, -whole[None] / current[-1]])
        score = np.vstack([score, -(fit.mean / fit.prior + current[:-1] @ score) / current[-1]])

    directions = _directions(fit, slopes)
    jacobian = _jacobian(fit, directions)
    score, curvature = jacobian @ score, jacobian @ slopes.information @ jacobian.T
    if not problem.is_gaussian and directions:
        falls = _falls(fit, slopes, directions, [])[0]
        score = -falls[:, : len(fit.mean)]
        taken = score @ fit.shared.root
        curvature = jacobian @ falls[:, len(fit.mean) :].T - taken @ taken.T
    elif observed:
        columns = []
        for direction, step in zip(directions, _steps(directions, jacobian, slopes), strict=True):
            moved = current + _move(fit, direction, step)
            trial = evaluate(problem, problem.variances(fit.variances.shared, moved))
            columns.append((slopes.value - gradient_of(trial, information=False).value) / step)
        curvature = jacobian @ np.transpose(columns)
    errors = pseudo_root(curvature - _bending(fit, directions, slopes.value)).T
    moves = errors @ jacobian
    return Sensitivity(
        errors @ score, np.tensordot(moves, changed, 1), moves[:, len(current) - n_own :]
    )


def _residual_slopes(fit: Fit, slopes: Gradient, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As ``_level_slopes``, by differences, for a process's parameters and a Gaussian noise's."""
    problem, current = fit.problem, fit.problem.parameters(fit.variances)
    count = len(problem.least) if problem.is_gaussian else problem.residual.n_process
    scores, changes = np.zeros((count, len(fit.mean))), np.zeros((count, len(kept), len(kept)))
    for direction in _directions(fit, slopes):
        if direction.grouping < 0 and (at := direction.grouping + len(problem.least)) < count:
            step = _steps([direction], _jacobian(fit, [direction]), slopes)[0]
            move = _move(fit, direction, step)
            moved = problem.variances(fit.variances.shared, current + move)
            moved = moved._replace(random=fit.variances.random)
            starts = None if problem.is_gaussian else starts_near(fit, moved, fit.mean)
            trial = evaluate(problem, moved, fit.origin, starts).sums
            change = trial.information - fit.sums.information
            score = trial.score - fit.sums.score - change @ (fit.mean - fit.origin)
            scores[at], changes[at] = score / move.sum(), change[np.ix_(kept, kept)] / move.sum()
    return scores, changes


def observed_information(fit: Fit, slopes: Gradient, kept: np.ndarray) -> Observed:
    """For maximum likelihood. The rest of θ is held as it is."""
    p, directions = len(kept), _directions(fit, slopes)
    working, penalty = fit.sums.information[np.ix_(kept, kept)], np.diag(1 / fit.prior[kept])
    # Along the posterior's own axes, collinear columns do not magnify the differences' errors.
    axes = inverse_root(working + penalty)
    shifts = [np.bincount(kept, axis, len(fit.mean)) for axis in axes.T]
    falls, along = _falls(fit, slopes, directions, shifts if p <= _MAX_DIFFERENCES else [])
    information = np.linalg.solve(axes.T, along[:, kept]) if len(along) else working
    jacobian = _jacobian(fit, directions)
    curvature = jacobian @ falls[:, len(fit.mean) :].T
    root = pseudo_root(curvature - _bending(fit, directions, slopes.value))
    taken = falls[:, kept].T @ root
    errors = root.T @ jacobian[:, jacobian.shape[1] - len(fit.family.least) :]
    result = (information + information.T) / 2 - taken @ taken.T
    # Away from an optimum, as under separation, the curvature may be no covariance's inverse.
    whitened = axes.T @ (result + penalty) @ axes
    is_definite = np.linalg.eigvalsh(whitened)[0] > (1e-6 if fit.family.shape else 0.02)
    return Observed(result if is_definite else working, errors, -taken @ errors)


def _falls(
    fit: Fit, slopes: Gradient, directions: list[_Direction], shifts: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The rate at which the likelihood's gradient, in θ and then in the variance parameters,
    falls along each of the ``directions``, and along each of the ``shifts`` of θ."""
    problem, current = fit.problem, fit.problem.parameters(fit.variances)
    steps = _steps(directions, _jacobian(fit, directions), slopes)
    moves = [(0 * fit.mean, _move(fit, *each)) for each in zip(directions, steps, strict=True)]
    moves += [(_STEP * shift, 0 * current) for shift in shifts]
    trials = [
        _Trial(
            fit.family, fit.roots, changes(fit, fit.variances), 0 * fit.mean, fit.variances.process
        )
    ]
    for shift, move in moves:
        random = zip(fit.variances.random, problem.variances(fit.prior, move).random, strict=True)
        moved = problem.variances(fit.variances.shared, current + move)
        moved = moved._replace(random=tuple(a + b for a, b in random))
        family = problem.family_at(moved)
        trials.append(
            _Trial(family, problem.roots(moved), changes(fit, moved), shift, moved.process)
        )
    work = partial(_gradients, problem.integration, problem.groupings, fit.roots, fit.mean, trials)
    gradients = problem.tables.sum(work, fit.expansions)
    gradients[1:, len(fit.mean) :] -= fit.ridge * np.reshape(
        [m for _, m in moves], (-1, len(current))
    )
    falls = (gradients[0] - gradients[1:]) / np.r_[steps, [_STEP] * len(shifts)][:, None]
    return falls[: len(steps)], falls[len(steps) :]


def pseudo_root(curvature: np.ndarray) -> np.ndarray:
    """R with R Rᵀ the inverse of a curvature, over the directions in which it is positive."""
    unit = np.sqrt(np.maximum(np.abs(curvature.diagonal()), 1e-300))[:, None]
    sizes, axes = np.linalg.eigh((curvature + curvature.T) / 2 / unit / unit.T)
    clear = sizes > 1e-3
    return axes[:, clear] / np.sqrt(sizes[clear]) / unit * (curvature.diagonal() > 0)[:, None]


class _Trial(NamedTuple):
    family: Family
    roots: list[Root]
    changes: list[np.ndarray]
    shift: np.ndarray
    process: tuple[float, ...]


def _gradients(
    integration: Integration,
    groupings: tuple[Grouping, ...],
    roots: list[Root],
    mean: np.ndarray,
    trials: list[_Trial],
    table: Table,
    expansion: Expansion,
) -> np.ndarray:
    """A shard's gradient in θ and the variance parameters, at each trial."""
    result: list[np.ndarray] = []
    table = table.held()
    for family, moved, change, shift, process in trials:
        table = table.with_process(process) if process else table
        start = start_near(roots, change, shift, table, expansion)
        trial = expand(integration, family, moved, mean + shift, 1e-12, False, table, start)
        expansion = expansion._replace(sites=expansion.sites if result else trial.sites)
        sums = level_sums(groupings, moved, None, None, False, table, trial)[1:]
        random = random_gradient(groupings, moved, sums[: len(moved)], sums[len(moved) :])
        own = ParameterSums.of(trial.sums.parameters).slope / family.units
        serial = [trial.serial.slopes] if trial.serial else []
        result.append(np.concatenate([trial.sums.score, random, *serial, own]))
    return np.array(result)


def _level_slopes(
    groupings: tuple[Grouping, ...],
    roots: list[Root],
    shift: np.ndarray,
    kept: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> tuple[np.ndarray, np.ndarray]:
    """For each parameter of each G, the slopes of θ's score and of the information on θ[kept].

    With A = Zᵀ V⁻¹ [Φ residual] for a level, both are parts of −Σ Aᵀ dG A.
    """
    solved = expansion.factor.backward(np.array(expansion.overlap[:, kept], order="C"))
    solved = np.hstack([solved, mode_after(expansion, shift)])
    solved = table.transform([root.inverse_transposed for root in roots], solved)
    result = []
    for grouping, levels in zip(groupings, table.layout.split(solved), strict=True):
        for counts in grouping.multiplicity.T:
            a, b = grouping.entries[counts > 0].T
            left, right = (levels[:, at].reshape(-1, len(kept) + 1) for at in (a, b))
            result.append(((product := left.T @ right) + product.T) * counts.max() / -2)
    slopes, score = np.array(result), np.zeros((len(result), len(shift)))
    score[:, kept] = slopes[:, -1, :-1]
    return score, slopes[:, :-1, :-1]


def _directions(fit: Fit, slopes: Gradient) -> list[_Direction]:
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
    others = problem.parameters(fit.variances)[problem.slices[-1].stop :]
    is_sole_noise = problem.is_gaussian and problem.residual.is_plain  # which is never at zero
    for at, value in enumerate(others, -len(others)):
        if np.isinf(problem.least[at]):  # any smooth measure will do, so take one of slope 1
            result.append(_Direction(at, np.ones((1, 1)), np.full((1, 1), 0.5), 1.0))
        elif is_sole_noise or value**2 * slopes.information[at, at] > _AT_ZERO**2:
            sd = np.sqrt(value)
            result.append(_Direction(at, np.full((1, 1), sd), np.ones((1, 1)), sd))
    # Coefficients of the zeros may be collinear, or separate, so they move along their own axes.
    own = np.flatnonzero(np.isinf(fit.family.least)) - len(fit.family.least)
    if len(own) > 1:
        axes = np.linalg.eigh(slopes.information[np.ix_(own, own)])[1].T
        result = [each for each in result if each.grouping not in own]
        result += [_Direction(own[0], np.ones((1, 1)), axis[:, None] / 2, 1.0) for axis in axes]
    return result


def _parameters(fit: Fit, g: int, product: np.ndarray) -> np.ndarray:
    """The change in the parameters when one covariance gains ``product`` and its transpose."""
    problem = fit.problem
    result = np.zeros(len(fit.ridge))
    if g < 0:
        result[g:][: len(product)] = 2 * product[:, 0]
    else:
        result[problem.slices[g]] = problem.groupings[g].parameters(product + product.T)
    return result


def _jacobian(fit: Fit, directions: list[_Direction]) -> np.ndarray:
    rows = [_parameters(fit, g, change @ factor.T) for g, factor, change, _ in directions]
    return np.reshape(rows, (len(rows), len(fit.problem.parameters(fit.variances))))


def _move(fit: Fit, direction: _Direction, step: float) -> np.ndarray:
    g, factor, change, _ = direction
    return _parameters(fit, g, step * change @ (factor + step / 2 * change).T)


def _steps(directions: list[_Direction], jacobian: np.ndarray, slopes: Gradient) -> np.ndarray:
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
