"""What ``scale``, ``poly``, ``mean`` and ``sd`` learn from the training rows, part by part."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ..data import Data, RowSource
from ..encoding import tally_columns
from ..expressions import Expression, constant
from ..inputs import find_columns
from ..readings import read_finite, reading_of
from ..tallies import Spread, Tally
from .coding import Derived
from .variables import Variable


class Learner:
    """Replaces each statistic in an expression by its value. Weights count if they are counts."""

    def __init__(self, rows: RowSource, *, is_weighted: bool) -> None:
        self.rows, self.is_weighted = rows, is_weighted
        self.spreads: dict[Expression, Spread] = {}

    def derive(self, variable: Variable) -> list[Derived]:
        name, x = variable.name, self.resolve(variable.expression, variable.name)
        if not variable.degree:
            return [Derived(variable, name, x)]
        if variable.is_raw:
            powers = [Expression("^", (x, constant(k + 1))) for k in range(variable.degree)]
        else:
            powers = self._orthogonal_polynomials(x, variable.degree, name)
        suffixes = [""] if len(powers) == 1 else range(1, len(powers) + 1)
        return [Derived(variable, f"{name}{k}", p) for k, p in zip(suffixes, powers, strict=True)]

    def resolve(self, expression: Expression, name: str) -> Expression:
        arguments = tuple(self.resolve(each, name) for each in expression.arguments)
        if expression.operator not in ("mean", "rms"):
            return expression._replace(arguments=arguments)
        mass, mean, sd = self._spread(arguments[0], name)
        if expression.operator == "mean":
            return constant(mean)
        if mass <= 1 or not (sd or mean):
            raise ValueError(f"{name} has no spread to divide by: its column is constant.")
        return constant(np.sqrt((sd**2 + mean**2) * mass / (mass - 1)))

    def _spread(self, x: Expression, name: str) -> Spread:
        if x not in self.spreads:
            parts = self.rows.collect(partial(_spread_of, x, name, self.is_weighted))
            self.spreads[x] = Spread.merge(parts)
        return self.spreads[x]

    def _orthogonal_polynomials(self, x: Expression, degree: int, name: str) -> list[Expression]:
        """As in R, each has a sum of squares of 1 and a positive leading coefficient."""
        _, mean, sd = self._spread(x, name)
        z = Expression("/", (Expression("-", (x, constant(mean))), constant(sd or 1.0)))
        parts = self.rows.collect(partial(_powers_factor, z, name, degree, self.is_weighted))
        factor = np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))
        diagonal = factor.diagonal()
        if len(factor) <= degree or np.any(abs(diagonal) <= 1e-9 * np.linalg.norm(factor, axis=0)):
            raise ValueError(f"{name} needs more than {degree} different values. Lower its degree.")
        coefficients = solve_triangular(factor, np.diag(np.sign(diagonal))).T.tolist()
        return [Expression("polynomial", (z,), tuple(each)) for each in coefficients[1:]]


def tally_derived(
    derived: Sequence[Derived], data: Data, weights: np.ndarray, categorical: Any
) -> list[Tally]:
    """Summarise one part of the rows, for ``code_formula``."""
    declared, tallies = find_columns(data.frame, categorical, "categorical"), []
    for variable, name, expression in derived:
        is_declared = expression.operator == "column" and expression.value in declared
        frame = expression.evaluate(data.frame, name).to_frame()
        tallies += tally_columns(
            frame, [name], weights, [name] * (variable.is_factor or is_declared)
        )
    return tallies


def _values(
    x: Expression, name: str, is_weighted: bool, data: Data
) -> tuple[np.ndarray, np.ndarray]:
    """The values that are present, and their weights."""
    reading = reading_of(column := x.evaluate(data.frame, name))
    values = read_finite(column, "number" if reading == "category" else reading)
    present = ~np.isnan(values)
    return values[present], data.weights[present] if is_weighted else np.ones(present.sum())


def _spread_of(x: Expression, name: str, is_weighted: bool, data: Data) -> Spread:
    return Spread.of(*_values(x, name, is_weighted, data))


def _powers_factor(
    z: Expression, name: str, degree: int, is_weighted: bool, data: Data
) -> np.ndarray:
    values, weights = _values(z, name, is_weighted, data)
    powers = np.vander(values, degree + 1, increasing=True) * np.sqrt(weights)[:, None]
    return np.asarray(np.linalg.qr(powers, mode="r"))
