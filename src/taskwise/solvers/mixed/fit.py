"""The model at given variances: the shards' expansions, and the small system in θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ..evidence import mackay_update
from ..families import Family
from ..shards import Shards
from .expansion import Expansion, Start, Sums, expand_gaussian
from .grouping import Root
from .laplace import expand_at_mode
from .problem import Integration, Problem, Variances
from .propagation import expand_by_propagation
from .table import Table

_MAX_SHARED_STEPS = 30
_HELD_SIZE = 2**24  # floats; a shard's features up to this size are held through an expansion
# Where discrete rows separate, the evidence would raise a variance for ever. So under REML each
# effect's standard deviation has a half-normal prior of this scale, on the link's scale.
LINK_SCALE = 5.0
# So has a family's unbounded parameter, such as the log odds of a zero. Under maximum likelihood
# its prior has this variance, which only stops a search that would never end.
NEARLY_FLAT = 1e5


class SharedPosterior(NamedTuple):
    """θ's Gaussian posterior under the quadratic expansion of its likelihood."""

    mean: np.ndarray  # (p,)
    root: np.ndarray  # (p, p): the covariance is root @ root.T
    dof: np.ndarray  # (p,): the share of each coefficient that the data determine
    gain: float  # in log posterior, from the point of expansion to the mean
    log_det: float  # of the posterior precision over the prior's


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem
    variances: Variances
    roots: list[Root]
    origin: np.ndarray  # the θ about which the likelihood was expanded
    expansions: Shards[Expansion]
    sums: Sums
    shared: SharedPosterior

    @cached_property
    def family(self) -> Family:
        return self.problem.family_at(self.variances)

    @property
    def prior(self) -> np.ndarray:
        return self.variances.shared[self.problem.shared.blocks]

    @property
    def mean(self) -> np.ndarray:
        """The θ at which the evidence and its slopes are taken."""
        return self.shared.mean if self.problem.is_gaussian else self.origin

    @property
    def log_evidence(self) -> float:
        """What the variances maximise."""
        value = self.sums.value - float(self.origin @ (self.origin / self.prior)) / 2
        value += self.problem.is_gaussian * self.shared.gain
        parameters = self.problem.parameters(self.variances)
        value -= (self.penalty - self.ridge * parameters / 2) @ parameters
        return value - self.problem.restricted * self.shared.log_det / 2

    @cached_property
    def penalty(self) -> np.ndarray:
        """Minus the slope of the variances' log prior, in each of the problem's parameters."""
        problem = self.problem
        scale = (problem.restricted and problem.family.has_zeros) / (2 * LINK_SCALE**2)
        variances = [scale * each.parameters(np.eye(each.width)) for each in problem.groupings]
        own = scale * (np.arange(len(problem.least)) < problem.residual.n_process)
        return np.concatenate([*variances, own]) + self.ridge * problem.parameters(self.variances)

    @cached_property
    def ridge(self) -> np.ndarray:
        """Minus the curvature of that prior."""
        problem = self.problem
        variance = LINK_SCALE**2 if problem.restricted else NEARLY_FLAT
        own = np.isinf(problem.least) / (NEARLY_FLAT**2 if problem.is_gaussian else variance)
        return np.concatenate([np.zeros(problem.slices[-1].stop), own])

    @property
    def eta_variance(self) -> float:
        """The rows' mean posterior variance of η given θ, in the family's ``curvature_scale``."""
        return self.sums.eta_variance / self.problem.mass / self.family.curvature_scale

    def with_prior(self, shared: np.ndarray) -> Self:
        """The same expansion, under other variances for the shared features."""
        posterior = solve_shared(self.sums, self.origin, shared[self.problem.shared.blocks])
        return replace(self, variances=self.variances._replace(shared=shared), shared=posterior)

    def with_tuned_prior(self, tol: float) -> Self:
        """The shared variances that maximise the evidence of this expansion."""
        (_, blocks, tuned), variances = self.problem.shared, self.variances.shared
        if not tuned.any():
            return self
        information = np.bincount(blocks, self.sums.information.diagonal(), len(tuned))
        free = tuned & (information > 0)
        floor, shared, before = 1e-3 / information[free], self.shared, -np.inf
        ceiling = np.inf if self.problem.is_gaussian else (6 * LINK_SCALE) ** 2
        for _ in range(_MAX_SHARED_STEPS):
            squares = np.bincount(blocks, shared.mean**2, len(tuned))[free]
            dof = np.bincount(blocks, shared.dof, len(tuned))[free]
            variances = variances.copy()
            variances[free] = mackay_update(squares, dof, floor, ceiling)
            shared = solve_shared(self.sums, self.origin, variances[blocks])
            penalty = float(self.origin @ (self.origin / variances[blocks]))
            evidence = shared.gain - (penalty + shared.log_det) / 2
            if evidence - before < tol / 5:
                break
            before = evidence
        return replace(self, variances=self.variances._replace(shared=variances), shared=shared)


def evaluate(
    problem: Problem,
    variances: Variances,
    mean: np.ndarray | None = None,
    starts: Shards[Start] | None = None,
    *,
    tol: float = 1e-10,
) -> Fit:
    """Expand the likelihood about θ = ``mean``.

    The result is exact for the Gaussian family. For the others ``optimize`` moves θ to its optimum.
    """
    problem = problem.at(variances)
    roots, origin = problem.roots(variances), np.zeros(len(problem.shared.blocks))
    if problem.is_gaussian:
        expansions = problem.tables.map(partial(expand_gaussian, roots, variances.dispersion))
    else:
        origin[0] = problem.family.start(problem.total, problem.size)
        origin = origin if mean is None else mean
        family = problem.family_at(variances)
        work = partial(expand, problem.integration, family, roots, origin, tol, True)
        expansions = problem.tables.map(work, *([] if starts is None else [starts]))
    sums = Sums(*expansions.sum(_sums))
    shared = solve_shared(sums, origin, variances.shared[problem.shared.blocks])
    return Fit(problem, variances, roots, origin, expansions, sums, shared)


def expand(
    integration: Integration,
    family: Family,
    roots: Sequence[Root],
    mean: np.ndarray,
    tol: float,
    curvature: bool,
    table: Table,
    start: Start | None = None,
) -> Expansion:
    """One shard of a family other than the Gaussian at θ = ``mean``, to ``tol`` in log likelihood.

    Without ``curvature`` the information and the overlap, which cost p times more than all the
    rest, are left empty.
    """
    table = table.held() if len(table.x) * len(mean) <= _HELD_SIZE else table
    method = expand_by_propagation if integration == "propagation" else expand_at_mode
    return method(family, roots, mean, tol, curvature, table, start)


def _sums(expansion: Expansion) -> Sums:
    return expansion.sums


def solve_shared(sums: Sums, origin: np.ndarray, prior: np.ndarray) -> SharedPosterior:
    precision = sums.information.copy()
    precision.flat[:: len(prior) + 1] += 1 / prior
    root = inverse_root(precision)
    whitened = (sums.score - origin / prior) @ root
    dof = np.maximum(1 - np.vecdot(root, root) / prior, 0.0)
    log_det = float(np.log(prior / root.diagonal() ** 2).sum())
    gain = float(whitened @ whitened) / 2
    return SharedPosterior(origin + root @ whitened, root, dof, gain, log_det)


def inverse_root(precision: np.ndarray) -> np.ndarray:
    """An upper triangle R with R Rᵀ = precision⁻¹, after the least ridge that undoes rounding."""
    for ridge in (0.0, 1e-13, 1e-11, 1e-9, 1e-7, 1e-5):
        padded = precision + np.diag(ridge * precision.diagonal()) if ridge else precision
        upper, failed = dpotrf(padded)
        if not failed:
            return dtrtri(upper, overwrite_c=1)[0]
    raise np.linalg.LinAlgError(
        "The model's equations are singular to machine precision. Look for extreme weights or "
        "values."
    )


def starts_near(fit: Fit, variances: Variances, mean: np.ndarray) -> Shards[Start]:
    """Each shard's effects at other variances and θ, to first order."""
    work = partial(start_near, fit.roots, changes(fit, variances), mean - fit.origin)
    return fit.problem.tables.map(work, fit.expansions, keep=False)


def changes(fit: Fit, variances: Variances) -> list[np.ndarray]:
    """The change in each G in units of the fit's, damped so that a large one cannot overshoot."""
    result = []
    for root, before, after in zip(fit.roots, fit.variances.random, variances.random, strict=True):
        change = root.inverse_transposed.T @ (after - before) @ root.inverse_transposed
        result.append(change / max(1.0, 1 + change.diagonal().max()))
    return result


def start_near(
    roots: Sequence[Root],
    changes: Sequence[np.ndarray],
    shift: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> Start:
    pull = expansion.factor.forward(table.transform(changes, expansion.mode))
    mode = expansion.mode + expansion.factor.backward(pull - expansion.overlap @ shift[:, None])
    return expansion.start(table.transform([root.factor for root in roots], mode))
