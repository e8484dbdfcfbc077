"""Preconditioned conjugate gradients, for many right-hand sides at once.

The system is S, and M = Rᵀ R approximates it. Vectors are the columns of (D, k) arrays.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..threads import stop_if_cancelled
from . import kernels

Operator = Callable[[np.ndarray], np.ndarray]

_MAX_STEPS = 3_000
_KEPT_SIZE = 2**24  # floats; Lanczos vectors beyond this are computed a second time
_TINY = 1e-290


class _Step(NamedTuple):
    """The arrays are overwritten by the next step, all but ``preconditioned``."""

    preconditioned: np.ndarray  # M⁻¹ times the residual before the step
    square: np.ndarray  # (k,): the residual's squared length under M⁻¹
    direction: np.ndarray
    length: np.ndarray  # (k,)


def _steps(
    product: Operator, precondition: Operator, residual: np.ndarray, tol: float
) -> Iterator[_Step]:
    """Until each column of the ``residual``, which is overwritten, has shrunk by ``tol``."""
    preconditioned = direction = precondition(residual)
    square = _dots(residual, preconditioned)
    goal = tol**2 * square
    for _ in range(_MAX_STEPS):
        stop_if_cancelled()
        image = product(direction)
        if ((curvature := _dots(direction, image)) < -_TINY).any():
            raise np.linalg.LinAlgError("The effects are not at a maximum.")
        length = (square + _TINY) / (np.abs(curvature) + _TINY)  # a solved column has 0 / 0
        yield _Step(preconditioned, square, direction, length)
        kernels.add_scaled(-length, image, residual)
        preconditioned, before = precondition(residual), square
        if ((square := _dots(residual, preconditioned)) <= goal).all():
            return
        direction, previous = preconditioned.copy(), direction
        kernels.add_scaled(square / (before + _TINY), previous, direction)
    raise np.linalg.LinAlgError(
        f"The crossed groupings' effects had not converged after {_MAX_STEPS:,} steps of conjugate "
        "gradients. That happens when they fit the target almost exactly, and few rows connect "
        "their levels. Look for a grouping that determines the target."
    )


def solve(
    product: Operator, precondition: Operator, rhs: np.ndarray, tol: float
) -> tuple[np.ndarray, np.ndarray]:
    """S⁻¹ rhs, and the residual that it leaves."""
    solution, residual = np.zeros(rhs.shape), rhs.copy()
    for step in _steps(product, precondition, residual, tol):
        kernels.add_scaled(step.length, step.direction, solution)
    return solution, residual


def inverse_root_and_log(
    product: Operator, precondition: Operator, rhs: np.ndarray, tol: float
) -> tuple[np.ndarray, float]:
    """With Ŝ = R⁻ᵀ S R⁻¹ and rhs = Rᵀ z: R⁻¹ Ŝ^(−1/2) z, and the sum of zᵀ log(Ŝ) z.

    Both follow from Lanczos' tridiagonal matrix, which the steps' coefficients make up.
    """
    coefficients, kept = [], []
    for step in _steps(product, precondition, rhs.copy(), tol):
        coefficients.append((step.square, step.length))
        if len(coefficients) * rhs.size <= _KEPT_SIZE:
            kept.append(step.preconditioned)
    squares, lengths = np.transpose(coefficients, (1, 2, 0))
    ratios, at = squares[:, 1:] / (squares[:, :-1] + _TINY), np.arange(len(coefficients))
    tridiagonal = np.zeros((*squares.shape, len(at)))
    tridiagonal[:, at, at] = 1 / lengths
    tridiagonal[:, at[1:], at[1:]] += ratios / lengths[:, :-1]
    tridiagonal[:, at[1:], at[:-1]] = -np.sqrt(ratios) / lengths[:, :-1]
    sizes, axes = np.linalg.eigh(tridiagonal)
    sizes = np.maximum(sizes, np.finfo(float).eps)
    weights = np.vecdot(axes, (axes[:, 0] / np.sqrt(sizes))[:, None])
    weights *= np.sqrt(squares[:, :1] / (squares + _TINY))

    again = (step.preconditioned for step in _steps(product, precondition, rhs.copy(), tol))
    result = np.zeros(rhs.shape)
    for weight, vectors in zip(
        weights.T.copy(), kept if len(kept) == len(at) else again, strict=True
    ):
        kernels.add_scaled(weight, vectors, result)
    return result, float(squares[:, 0] @ np.vecdot(axes[:, 0] ** 2, np.log(sizes)))


def _dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ik,ik->k", left, right)
