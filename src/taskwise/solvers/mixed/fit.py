"""The model at given variances: the shards' expansions, and the small system in θ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ..families import Likelihood
from ..shards import Shards
from .grouping import Root
from .laplace import Expansion, Sums, expand, expand_gaussian
from .problem import Problem, Table, Variances

_MAX_SHARED_STEPS = 30
# Under separation the evidence would raise a prior variance for ever.
_MAX_LINK_VARIANCE = 1e3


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

    @property
    def likelihood(self) -> Likelihood:
        return self.problem.likelihood.with_dispersion(self.variances.dispersion)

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
        return value - self.problem.restricted * self.shared.log_det / 2

    @property
    def doubt(self) -> float:
        """The mean posterior variance of η. Laplace's approximation fails as it grows."""
        return self.sums.doubt / self.problem.mass

    def with_tuned_prior(self, tol: float) -> Self:
        """MacKay's update: a block's variance is its squared coefficients over its dof."""
        (_, blocks, tuned), variances = self.problem.shared, self.variances.shared
        if not tuned.any():
            return self
        information = np.bincount(blocks, self.sums.information.diagonal(), len(tuned))
        free = tuned & (information > 0)
        # The update multiplies, so a variance that reached zero could never return.
        floor, shared, before = 1e-3 / information[free], self.shared, -np.inf
        ceiling = np.inf if self.problem.is_gaussian else _MAX_LINK_VARIANCE
        for _ in range(_MAX_SHARED_STEPS):
            squares = np.bincount(blocks, shared.mean**2, len(tuned))[free]
            dof = np.bincount(blocks, shared.dof, len(tuned))[free]
            variances = variances.copy()
            variances[free] = np.minimum(
                np.maximum(squares / np.maximum(dof, 1e-9), floor), ceiling
            )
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
    effects: Shards[np.ndarray] | None = None,
    *,
    tol: float = 1e-10,
) -> Fit:
    """Expand the likelihood about θ = ``mean``, starting each shard from its ``effects`` u.

    The result is exact for the Gaussian family. For the others ``climb`` moves θ to its optimum.
    """
    roots, origin = problem.roots(variances), np.zeros(len(problem.shared.blocks))
    if problem.is_gaussian:
        expansions = problem.tables.map(partial(expand_gaussian, roots, variances.dispersion))
    else:
        origin[0] = problem.likelihood.start(problem.total, problem.size)
        origin = origin if mean is None else mean
        likelihood = problem.likelihood.with_dispersion(variances.dispersion)
        work = partial(expand, likelihood, roots, origin, tol, True)
        expansions = problem.tables.map(work, *([] if effects is None else [effects]))
    sums = Sums(*expansions.sum(_sums))
    shared = solve_shared(sums, origin, variances.shared[problem.shared.blocks])
    return Fit(problem, variances, roots, origin, expansions, sums, shared)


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


def predicted_effects(fit: Fit, variances: Variances, mean: np.ndarray) -> Shards[np.ndarray]:
    """Each shard's effects u at other variances and θ, to first order: a start for Newton."""
    work = partial(predict_effects, fit.roots, changes(fit, variances), mean - fit.origin)
    return fit.problem.tables.map(work, fit.expansions, keep=False)


def changes(fit: Fit, variances: Variances) -> list[np.ndarray]:
    """The change in each G in units of the fit's, damped so that a large one cannot overshoot."""
    result = []
    for root, before, after in zip(fit.roots, fit.variances.random, variances.random, strict=True):
        change = root.inverse_transposed.T @ (after - before) @ root.inverse_transposed
        result.append(change / max(1.0, 1 + change.diagonal().max()))
    return result


def predict_effects(
    roots: Sequence[Root],
    changes: Sequence[np.ndarray],
    shift: np.ndarray,
    table: Table,
    expansion: Expansion,
) -> np.ndarray:
    pull = expansion.factor.forward(table.transform(changes, expansion.mode))
    mode = expansion.mode + expansion.factor.backward(pull - expansion.overlap @ shift[:, None])
    return table.transform([root.factor for root in roots], mode)
