"""Linear smoothers in spectral form, and F tests that allow each task its own variance."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from ..solvers.linearised.components import Test
from ..tables.tasks import rows_by_task

# Directions whose squared length is this much smaller than the largest are rounding error.
NEGLIGIBLE = 1e-11


class Smoother(NamedTuple):
    """The matrix ``S = basis @ diag(shares) @ basis.T``, for an orthonormal basis."""

    basis: Any  # (n, r), dense or sparse
    shares: np.ndarray  # (r,), each in [0, 1]

    def leave(self, values: np.ndarray) -> np.ndarray:
        """``(I − S) values``."""
        return values - self.basis @ (self.shares * (self.basis.T @ values).T).T

    def joined(self, other: "Smoother") -> "Smoother":
        """The sum of two dense smoothers whose bases are orthogonal to each other."""
        basis = np.hstack([self.basis, other.basis])
        return Smoother(basis, np.concatenate([self.shares, other.shares]))

    def twice(self) -> "Smoother":
        """The smoother that leaves ``(I − S)²``."""
        return Smoother(self.basis, 1 - (1 - self.shares) ** 2)


class Noise(NamedTuple):
    """Each task's estimated variance, and the degrees of freedom behind it."""

    codes: np.ndarray  # each row's task
    variances: np.ndarray
    dof: np.ndarray

    def satterthwaite(self, mass: np.ndarray) -> float:
        """The degrees of freedom of ``Σ_i mass_i × the variance of row i``."""
        terms = np.bincount(self.codes, mass, len(self.dof)) * self.variances
        free = self.dof > 0  # the others were given the pooled variance
        spread = (
            np.sum(terms[free] ** 2 / self.dof[free]) + terms[~free].sum() ** 2 / self.dof.sum()
        )
        return float(min(terms.sum() ** 2 / spread, self.dof.sum())) if spread > 0 else np.nan


def principal(features: np.ndarray, reference: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors and values of ``features @ features.T`` that count beside ``reference``."""
    sizes, axes = np.linalg.eigh(features.T @ features)
    kept = sizes > NEGLIGIBLE * reference
    return features @ (axes[:, kept] / np.sqrt(sizes[kept])), sizes[kept]


def projection(columns: np.ndarray) -> Smoother:
    """Least squares on ``columns``, which are of similar scale."""
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    kept = lengths > 1e-8 * max(1.0, lengths.max(initial=0.0))
    return Smoother(basis[:, kept], np.ones(kept.sum()))


def ridge(
    fixed: np.ndarray, features: np.ndarray, y: np.ndarray, n: float, penalty: float | None
) -> tuple[Smoother, float]:
    """Ridge on ``features`` beside unpenalised columns. Without a penalty, REML chooses one."""
    exact = projection(fixed)
    basis, sizes = principal(exact.leave(features), float(np.sum(features**2)))
    if penalty is None and len(sizes):
        grid = sizes.max() * np.logspace(-8, 3, 45)[:, None]
        left = exact.leave(y)
        misfit = left @ left - (sizes / (sizes + grid)) @ (basis.T @ left) ** 2
        deviance = (n - len(exact.shares)) * np.log(np.maximum(misfit, 1e-300))
        penalty = grid[np.argmin(deviance + np.log1p(sizes / grid).sum(axis=1)), 0]
    penalty = penalty or 0.0
    return exact.joined(Smoother(basis, sizes / (sizes + penalty))), penalty


def by_task(features: np.ndarray, codes: np.ndarray, n_tasks: int) -> sparse.csr_array:
    """Give every task a copy of the columns, which is zero on the other tasks' rows."""
    n, width = features.shape
    columns = (codes[:, None] * width + np.arange(width)).ravel()
    entries = (features.ravel(), columns, np.arange(n + 1) * width)
    return sparse.csr_array(entries, shape=(n, n_tasks * width))


def whitening(features: np.ndarray, codes: np.ndarray, n_tasks: int) -> Smoother:
    """Leaves ``(I + ZZᵀ)^(−1/2)`` in each task, where Z is the task's rows of ``features``."""
    basis, sizes = np.zeros(features.shape), np.zeros((n_tasks, features.shape[1]))
    for task, rows in enumerate(rows_by_task(codes)):
        axes, lengths, _ = np.linalg.svd(features[rows], full_matrices=False)
        basis[rows, : len(lengths)], sizes[task, : len(lengths)] = axes, lengths**2
    return Smoother(by_task(basis, codes, n_tasks), 1 - (1 + sizes.ravel()) ** -0.5)


def noise_beside(
    features: np.ndarray, smoother: Smoother, y: np.ndarray, counts: np.ndarray, noise: Noise
) -> Noise:
    """Re-estimate each task's variance from what its own fit on ``features`` leaves.

    A variance that held the very effects under test would rise with them, and the test would
    reject too seldom. Tasks with too few rows for their own fit keep the estimate in ``noise``.
    """
    codes, n_tasks = noise.codes, len(counts)
    by_tasks = whitening(features, codes, n_tasks)
    by_tasks = by_tasks._replace(shares=(by_tasks.shares > 1e-12).astype(float))
    used = by_tasks.leave(smoother.basis) ** 2 @ smoother.twice().shares
    dof = counts - by_tasks.shares.reshape(n_tasks, -1).sum(axis=1) - np.bincount(codes, used)
    squares = np.bincount(codes, by_tasks.leave(smoother.leave(y)) ** 2)
    enough = dof >= 2
    variances = np.where(enough, squares / np.maximum(dof, 2), noise.variances)
    return Noise(codes, variances, np.where(enough, dof, noise.dof))


def f_test(directions: Any, smoother: Smoother, y: np.ndarray, noise: Noise) -> Test:
    """Test that ``Zᵀ(I − S) y`` has mean zero, for Z = ``directions``.

    F is that vector's squared length over its expectation under the null, and both degrees of
    freedom match two moments (Box's approximation). With equal variances, a projection S and an
    orthonormal Z, this is the general linear F test. Rows are not weighted by their estimated
    variances, which would reject too often with small tasks.
    """
    variances, mass = noise.variances[noise.codes], (directions * directions).sum(axis=1)
    mean, square = _traces(directions, smoother, variances)
    if not mean > 1e-9 * (mass @ variances):
        return Test()
    # The first degrees of freedom hold squares of estimated variances, too large by 1 + 2 / dof.
    mean_squared = mean**2
    unbiased = np.where(noise.dof > 0, noise.dof / (noise.dof + 2), 1.0)
    if sparse.issparse(directions):  # each lies in one task, so the second trace is all squares
        square = _traces(directions, smoother, variances * unbiased[noise.codes] ** 0.5)[1]
    else:
        left, excess = smoother.leave(directions), (1 - unbiased) * noise.variances**2
        mean_squared -= excess @ np.bincount(noise.codes, np.sum(left**2, axis=1)) ** 2
        square -= excess @ [_gram_square(left[rows]) for rows in rows_by_task(noise.codes)]
    statistic = float(np.sum((directions.T @ smoother.leave(y)) ** 2) / mean)
    first, second = mean_squared / max(square, 1e-12 * mean**2), noise.satterthwaite(mass)
    return Test(statistic, float(stats.f.sf(statistic, first, second)))


def _gram_square(block: np.ndarray) -> float:
    """The trace of ``(block.T @ block)²``, from the smaller of the two Gram matrices."""
    gram = block @ block.T if len(block) < block.shape[1] else block.T @ block
    return float(np.sum(gram**2))


def _traces(directions: Any, smoother: Smoother, variances: np.ndarray) -> tuple[float, float]:
    """The traces of M and M², where M is the covariance of ``Zᵀ(I − S) y``."""
    basis, shares = smoother
    scaled = variances[:, None] * basis
    # M = D + G C Gᵀ, with D sparse where Z is, so no dense matrix grows with the tasks squared.
    within = directions.T @ (sparse.diags_array(variances) @ directions)
    across = np.hstack([directions.T @ basis * shares, directions.T @ scaled])
    identity = np.eye(len(shares))
    core = np.block([[basis.T @ scaled, -identity], [-identity, 0 * identity]])
    low_rank = core @ (across.T @ across)
    square = (within * within).sum() + 2 * np.sum(core * (across.T @ (within @ across)))
    return within.diagonal().sum() + np.trace(low_rank), square + np.sum(low_rank * low_rank.T)
