"""Optima from a general convex solver, sharing no code with the path."""

import warnings

import cvxpy as cp
import numpy as np


def minimise(objective):
    """Solve with Clarabel. Callers should evaluate the point that it finds themselves."""
    problem = cp.Problem(cp.Minimize(objective))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem.solve(
            cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-9, accept_unknown=True
        )
    return problem.value


def objective_at(coefficients, X, target, low, high, alpha):
    residual = target - coefficients[0] - X @ coefficients[1:]
    loss = np.maximum(low * residual, high * residual).sum()
    return loss + alpha * coefficients[1:] @ coefficients[1:]


def optimum_at(X, target, low, high, alpha):
    """The least value of ``objective_at``, solved in units that suit an interior-point method."""
    center, size = np.median(target), np.ptp(target) or 1.0
    origin = X.mean(axis=0)
    scale = np.maximum(X.std(axis=0), np.sqrt(alpha * size))
    intercept, slopes = cp.Variable(), cp.Variable(X.shape[1])
    residual = (target - center) / size - intercept - (X - origin) / scale @ slopes
    loss = cp.sum(cp.maximum(cp.multiply(low, residual), cp.multiply(high, residual)))
    minimise(loss + cp.sum_squares(cp.multiply(np.sqrt(alpha * size) / scale, slopes)))
    beta = size * slopes.value / scale
    coefficients = np.append(center + size * intercept.value - origin @ beta, beta)
    return objective_at(coefficients, X, target, low, high, alpha)
