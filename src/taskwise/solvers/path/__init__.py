"""The exact solution path of a piecewise-linear loss whose weights change with θ."""

from .piecewise import Path
from .problem import Bounds, Problem, best_intercept
from .solve import PathFit, solve_path

__all__ = ["Bounds", "Path", "PathFit", "Problem", "best_intercept", "solve_path"]
