"""Seeded awkward problems for the path solver, each with its bounds written out independently."""

import numpy as np

from taskwise.solvers.path import Bounds, Problem
from taskwise.solvers.path.problem import center_and_spread

DESIGNS = ["plain", "discrete", "repeated", "collinear", "wide", "scaled", "dummies", "cells"]
FAMILIES = ["quantile", "cost", "window", "steps"]


def make_design(kind, rng, n):
    d = int(rng.integers(1, 9))
    X = rng.normal(size=(n, d))
    if kind == "discrete":
        return rng.integers(0, 3, size=(n, d)).astype(float)
    if kind == "repeated":
        return X[rng.integers(0, max(n // 4, 1), size=n)]
    if (
        kind == "cells"
    ):  # a few distinct rows, or curves of one number that clusters at a few values
        cell = rng.integers(0, rng.integers(2, 12), size=n)
        if rng.random() < 0.4:
            return rng.normal(size=(12, d))[cell]
        month = np.sort(cell + np.round(0.1 * rng.normal(size=n), 2))
        return np.cos(np.outer(month, np.arange(1, 2 * d + 2)) / 4) / np.arange(1, 2 * d + 2) ** 2
    if kind == "collinear":
        return np.column_stack([X, X[:, 0], X @ rng.normal(size=d), np.full(n, 3.0)])
    if kind == "wide":
        return rng.normal(size=(n, min(n, 40) + d))
    if kind == "scaled":
        return X * 10.0 ** rng.integers(-6, 7, size=d)
    if kind == "dummies":
        return np.eye(d + 1)[rng.integers(0, d + 1, size=n)] * 10.0 ** rng.integers(-3, 5)
    return X


def make_problem(family, design, seed, n=None):
    """Return the problem, alpha, and a function from θ to the dense ``low`` and ``high``."""
    rng = np.random.default_rng([seed, FAMILIES.index(family), DESIGNS.index(design)])
    n = n or int(rng.integers(2, 40 if design == "wide" else 150))
    X = make_design(design, rng, n)
    y = X[:, 0] / (X[:, 0].std() or 1) * rng.integers(0, 3) + rng.standard_t(3, size=n)
    y = [y, np.round(y), np.clip(np.round(y), 0, 2), 1e4 + 100 * np.round(y, 1)][rng.integers(4)]
    weight = rng.integers(1, 4, size=n).astype(float) if rng.random() < 0.5 else np.ones(n)
    hinge = family == "cost" or (family != "quantile" and rng.random() < 0.6)
    if hinge:
        y = np.where(y > np.quantile(y, rng.uniform(0.3, 0.95)), 1.0, -1.0)
    down, up = (-weight * (y < 0), weight * (y > 0)) if hinge else (-weight, weight)
    span = (0.05, 0.95) if family == "cost" else (0.0, 1.0)

    if family in ("quantile", "cost"):

        def dense(theta):
            return (down * theta, up * (1 - theta)) if hinge else (down * (1 - theta), up * theta)

        bounds = Bounds.linear(span, *np.stack([dense(span[0]), dense(span[1])], axis=1))
    else:
        time = np.round(rng.random(n) ** 2, rng.integers(1, 4))
        width = rng.choice([0.01, 0.1, 0.3])
        knots = time[:, None] + width * np.array([-1.0, 0.0, 1.0])
        heights = np.array([[0.0, 1.0], [1.0, 0.0]] if family == "window" else [[1, 0.5], [1, 0.2]])

        def dense(theta):
            part = (theta - time) / width
            left = heights[0, 0] + (part + 1) * (heights[1, 0] - heights[0, 0])
            right = heights[0, 1] + part * (heights[1, 1] - heights[0, 1])
            height = np.where(part < 0, left, right) * (np.abs(part) < 1)
            return down * height, up * height

        row = np.repeat(np.arange(n), 2)
        ends = np.array([knots[:, :2].ravel(), knots[:, 1:].ravel()])
        bounds = Bounds(row, ends, np.tile(heights, n) * down[row], np.tile(heights, n) * up[row])
    center, spread = (0.0, 1.0) if hinge else center_and_spread(y)
    return Problem(X, y, bounds, span, center, spread), 10.0 ** rng.integers(-3, 3), dense


def make_visits(seed):
    """Patients seen near a few set months: a few heavy rows, many near copies, and mixed labels."""
    rng = np.random.default_rng(seed)
    visit = rng.integers(0, 7, size=2500)
    late = np.round(rng.normal(size=2500) * visit * rng.integers(0, 2, size=2500) * 2) / 28
    month, arm = np.array([0, 1, 2, 3, 6, 9, 12])[visit] + late, rng.integers(0, 2, size=2500)
    sign = np.where(rng.random(2500) < 0.4 / (1 + month.clip(0) / 3), 1.0, -1.0)
    rows, weight = np.unique(np.column_stack([sign, arm, month, visit]), axis=0, return_counts=True)
    waves = np.arange(1, 8)
    X = np.column_stack([rows[:, 1:] / 3, np.cos(np.outer(rows[:, 2], waves) / 5) / waves**2])
    down, up = -weight * (rows[:, 0] < 0), weight * (rows[:, 0] > 0)

    def dense(theta):
        return down * theta, up * (1 - theta)

    bounds = Bounds.linear((0.05, 0.95), *np.stack([dense(0.05), dense(0.95)], axis=1))
    return Problem(X, rows[:, 0], bounds, (0.05, 0.95), 0.0, 1.0), 10 ** rng.uniform(0, 3), dense
