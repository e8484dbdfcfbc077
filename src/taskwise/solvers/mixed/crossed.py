"""The system S in the crossed effects that is left once the nested chain has been eliminated.

Both solvers take the ``store`` with the sparse rows factorised and S's blocks in their places.
Their ``forward`` and ``backward`` take all N rows, and work on the crossed ones.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpotrf, dpotri, dtrtri

from . import kernels, krylov
from .layout import Layout

# Of the residuals. Quadratic forms, which are most of what a fit reads, err by the square.
_SOLVE_TOL, _PROBE_TOL = 1e-6, 1e-3
_BATCH = 16  # probes, or right-hand sides, that are iterated together
# Reported variances take more batches, until all but a hundredth of the standard errors have a
# standard error of this share themselves.
_PRECISION, _MAX_BATCHES = 0.007, 16


class Remainder(NamedTuple):
    """A part of S⁻¹ outside its blocks, as columns @ diag(signs) @ columns.T."""

    columns: np.ndarray  # (D, k)
    signs: np.ndarray


class DenseSquare:
    """S, whole, by its Cholesky factor."""

    def __init__(self, layout: Layout, store: np.ndarray) -> None:
        self.layout, self._lower = layout, self._square(layout, store)
        if layout.n_dense and dpotrf(self._lower, lower=1, overwrite_a=1, clean=0)[1]:
            raise np.linalg.LinAlgError("The effects' equations are singular to machine precision.")

    @property
    def log_det(self) -> float:
        return 2 * float(np.log(self._lower.diagonal()).sum())

    def forward(self, rhs: np.ndarray) -> np.ndarray:
        return self._solve(rhs, transposed=True)

    def backward(self, rhs: np.ndarray) -> np.ndarray:
        return self._solve(rhs, transposed=False)

    def gram(self, half: np.ndarray) -> np.ndarray:
        return half.T @ half

    def invert(self, inverse: np.ndarray, precise: bool) -> Iterator[Remainder]:
        """Write S⁻¹ to the blocks of ``inverse``. Nothing remains."""
        if self.layout.n_dense:
            (square := self._square(self.layout, inverse))[:] = self._lower
            dpotri(square, lower=1, overwrite_c=1)
        yield from ()

    def root(self) -> np.ndarray:
        """Of S⁻¹."""
        if not self.layout.n_dense:
            return np.empty((0, 0))
        return np.tril(dtrtri(self._lower, lower=1)[0]).T

    @staticmethod
    def _square(layout: Layout, store: np.ndarray) -> np.ndarray:
        """Transposed: a lower triangle that LAPACK can work on in place."""
        return layout.stacks(store)[-1][0].T

    def _solve(self, rhs: np.ndarray, *, transposed: bool) -> np.ndarray:
        if self.layout.n_dense:
            part = rhs[self.layout.n_sparse :].T
            dtrsm(1.0, self._lower, part, side=1, lower=1, trans_a=int(transposed), overwrite_b=1)
        return rhs


class _Probed(NamedTuple):
    """For probes z, and in the effects' own units."""

    probes: np.ndarray  # z
    first: np.ndarray  # E z
    rest: np.ndarray  # E Ŝ^(−1/2) z
    log_det: float  # their part of Ŝ's


class Iterated:
    """S by conjugate gradients, with its blocks M = Rᵀ R as the preconditioner.

    Let Ŝ = R⁻ᵀ S R⁻¹ = I − E, so that E is zero within the blocks. Then

        Ŝ⁻¹ = I + E + E Ŝ⁻¹ E,    log det Ŝ = trace(log Ŝ + E).

    The terms in E are small, and only they are estimated, from seeded probes z with E[z zᵀ] = I
    (Kündig and Sigrist 2025). A common shift of all a grouping's levels is what the rows tell least
    about, so those directions are not left to chance: they are probes of their own.
    """

    def __init__(self, layout: Layout, store: np.ndarray, direct: sparse.csr_array) -> None:
        """``direct`` is H's own part in the crossed effects, before any elimination."""
        self.layout, self._store, self._direct = layout, store, direct
        self._lowers = [_cholesky(blocks.mT) for blocks in layout.stacks(store) if blocks.size]
        self._inverses = list(map(_inverse, self._lowers))

    @property
    def log_det(self) -> float:
        own = sum(np.log(each.diagonal(axis1=1, axis2=2)).sum() for each in self._lowers)
        return 2 * float(own) + self._probed.log_det

    def forward(self, rhs: np.ndarray) -> np.ndarray:
        """With no factor of S, the crossed rows b become S⁻¹ b, and b is appended for ``gram``.

        The residual is added to it, which makes the error of bᵀ S⁻¹ b one of second order.
        """
        start, end = self.layout.n_sparse, self.layout.size
        half = np.concatenate([rhs, rhs[start:]])
        for at in (slice(j, j + 2 * _BATCH) for j in range(0, rhs.shape[1], 2 * _BATCH)):
            given = rhs[start:, at]
            solution, residual = krylov.solve(self._product, self._precondition, given, _SOLVE_TOL)
            half[start:end, at], half[end:, at] = solution, given + residual
        return half

    def backward(self, half: np.ndarray) -> np.ndarray:
        return half[: self.layout.size]

    def gram(self, half: np.ndarray) -> np.ndarray:
        nested, solved, given = np.split(half, [self.layout.n_sparse, self.layout.size])
        crossed = given.T @ solved
        return nested.T @ nested + (crossed + crossed.T) / 2

    def invert(self, inverse: np.ndarray, precise: bool) -> Iterator[Remainder]:
        """Yield the estimates of the terms in E, and leave the rest in ``inverse``'s blocks."""
        targets = [blocks for blocks in self.layout.stacks(inverse) if blocks.size]
        for target, blocks in zip(targets, self._inverses, strict=True):
            target[:] = blocks
        n_batches = self._batches_needed() if precise else 1
        for batch in range(n_batches):
            probes, first, rest, _ = self._probe(batch) if batch else self._probed
            weights = np.full(probes.shape[1], 1 / n_batches)
            weights[: 0 if batch else self._shifts.shape[1]] = 1.0
            # E's blocks are known to be zero, so their estimates are taken back.
            stacked = (_stacked(self._lowers, each) for each in (probes * weights / 2, first))
            for target, left, right in zip(targets, *stacked, strict=True):
                target -= (product := left @ right.mT) + product.mT
            columns = np.hstack([probes + first, probes - first, rest])
            yield Remainder(columns, np.concatenate([weights / 4, -weights / 4, weights]))

    def _batches_needed(self) -> int:
        blocks = [each.diagonal(axis1=1, axis2=2).ravel() for each in self._inverses]
        random = self._probed.rest[:, self._shifts.shape[1] :]
        chance = np.vecdot(random, random)
        share = np.quantile(chance / (np.concatenate(blocks) + chance), 0.99)
        return min(int(share**2 / (2 * _BATCH * _PRECISION**2)) + 1, _MAX_BATCHES)

    @cached_property
    def _probed(self) -> _Probed:
        return self._probe(0)

    def _probe(self, batch: int) -> _Probed:
        shifts, rng = self._shifts, np.random.default_rng(batch)
        # Whole vectors of the processor are filled, as the first batch holds the shifts too.
        count = _BATCH if batch or shifts.shape[1] > _BATCH / 4 else _BATCH - shifts.shape[1]
        z = (rng.integers(2, size=(len(shifts), count), dtype=np.int8) - 0.5) * (2 / count**0.5)
        z -= shifts @ (shifts.T @ z)
        rhs = _multiply(self._lowers, z if batch else np.hstack([shifts, z]))
        drawn, log = krylov.inverse_root_and_log(self._product, self._precondition, rhs, _PROBE_TOL)
        first = self._relax(probes := self._precondition(rhs))
        return _Probed(probes, first, self._relax(drawn), log + float(np.vdot(rhs, first)))

    @cached_property
    def _shifts(self) -> np.ndarray:
        """Orthonormal columns, near the leading eigenvectors of E: one for each crossed feature."""
        features = self.layout.features[self.layout.n_sparse :]
        constants = (features[:, None] == np.unique(features)).astype(float)
        smooth = self._relax(self._relax(constants))
        return np.linalg.qr(_multiply([each.mT for each in self._lowers], smooth))[0]

    def _product(self, x: np.ndarray) -> np.ndarray:
        layout, total = self.layout, self._direct @ x
        kernels.subtract_fill(layout.begin, layout.end, layout.columns, self._store, x, total)
        return total

    def _precondition(self, x: np.ndarray) -> np.ndarray:
        return _multiply(self._inverses, x)

    def _relax(self, x: np.ndarray) -> np.ndarray:
        """E, in the effects' own units."""
        return x - self._precondition(self._product(x))


def _cholesky(lowers: np.ndarray) -> np.ndarray:
    """Of a stack of matrices, from their lower triangles."""
    if lowers.shape[1] == 1 and lowers.min() > 0:
        return np.sqrt(lowers)
    return np.linalg.cholesky(lowers)


def _inverse(lowers: np.ndarray) -> np.ndarray:
    """Of a stack of matrices, from their Cholesky factors."""
    if lowers.shape[1] == 1:
        return lowers**-2
    roots = dtrtri(lowers[0], lower=1)[0][None] if len(lowers) == 1 else np.linalg.inv(lowers)
    return roots.mT @ roots


def _stacked(stacks: Sequence[np.ndarray], x: np.ndarray) -> Iterator[np.ndarray]:
    """Views of the rows of x, as (m, q, k) for each of the stacks."""
    start = 0
    for m, q, _ in (each.shape for each in stacks):
        yield x[start : (start := start + m * q)].reshape(m, q, x.shape[1])


def _multiply(stacks: Sequence[np.ndarray], x: np.ndarray) -> np.ndarray:
    """The block-diagonal matrix of these stacks, times x."""
    result = np.empty(x.shape)
    views = zip(stacks, _stacked(stacks, x), _stacked(stacks, result), strict=True)
    for blocks, source, target in views:
        (np.multiply if blocks.shape[1] == 1 else np.matmul)(blocks, source, out=target)
    return result
