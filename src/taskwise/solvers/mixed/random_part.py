"""The random part of η as a linear map of standard normals, for the iterations of a family."""

from collections.abc import Sequence

import numpy as np

from .expansion import Serial, Start, effect_covariances
from .factor import Factor
from .grouping import Root
from .serial_factor import SerialFactor, effect_loadings, process_expectations, serial_variance
from .table import Table

AnyFactor = Factor | SerialFactor  # of the standard normals, at some precisions of the rows


def random_part(table: Table, roots: Sequence[Root]) -> "RandomPart":
    return RandomPart(table, roots) if table.prior is None else _SerialPart(table, roots)


class RandomPart:
    """Z L v. Vectors of normals are single columns, and all other arrays have one value a row."""

    def __init__(self, table: Table, roots: Sequence[Root]) -> None:
        self.table, self.roots = table, roots
        self._factors = [root.factor for root in roots]
        self._transposed = [root.transposed for root in roots]

    def start(self, start: Start | None) -> np.ndarray:
        if start is None:
            return np.zeros((self.table.layout.size, 1))
        inverses = [root.inverse_transposed.T.copy() for root in self.roots]
        return self.table.transform(inverses, start.effects)

    def spread(self, normals: np.ndarray) -> np.ndarray:
        return self.table.spread(self.table.transform(self._factors, normals))

    def gather(self, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The transpose of ``spread``, applied to weight × values."""
        return self.table.transform(self._transposed, self.table.gather(weight, values))

    def factor(self, precision: np.ndarray, *, signed: bool = False) -> AnyFactor:
        return Factor(self.table.layout, self.table.grams(precision), self.roots, signed=signed)

    def variance(self, factor: AnyFactor, covariances: Sequence[np.ndarray]) -> np.ndarray:
        """Of each row's η, given θ."""
        return self.table.forms(effect_covariances(self.roots, self.table, covariances))

    def shared_terms(
        self, factor: AnyFactor, pull: np.ndarray, precision: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The score of θ and, given the rows' precisions, its information and the ``overlap``."""
        score, information, overlap = self.table.shared_products(pull, precision)
        if precision is None:
            return score, information, overlap
        return score, *self._without_effects(effects_factor(factor), information, overlap)

    def of_effects(self, normals: np.ndarray) -> np.ndarray:
        """Those of the groupings."""
        return normals[: self.table.layout.size]

    def _without_effects(
        self, factor: Factor, square: np.ndarray, cross: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        overlap = factor.forward(self.table.transform(self._transposed, cross))
        return square - factor.gram(overlap), overlap


class _SerialPart(RandomPart):
    """The innovations of a process in time follow the groupings' normals."""

    def __init__(self, table: Table, roots: Sequence[Root]) -> None:
        super().__init__(table, roots)
        assert table.prior is not None
        self._prior = table.prior

    def start(self, start: Start | None) -> np.ndarray:
        own = np.zeros(len(self.table.x))
        if start is not None and start.states is not None:
            own = self._prior.normals(start.states)
        return np.concatenate([super().start(start), own[:, None]])

    def spread(self, normals: np.ndarray) -> np.ndarray:
        states = self._prior.spread(normals[self.table.layout.size :, 0])
        return super().spread(self.of_effects(normals)) + self.table.per_row(states)

    def gather(self, weight: np.ndarray, values: np.ndarray) -> np.ndarray:
        own = self._prior.gather(self.table.pool(weight * values))
        return np.concatenate([super().gather(weight, values), own[:, None]])

    def factor(self, precision: np.ndarray, *, signed: bool = False) -> AnyFactor:
        return SerialFactor(self.table, self.roots, self.table.pool(precision), signed=signed)

    def variance(self, factor: AnyFactor, covariances: Sequence[np.ndarray]) -> np.ndarray:
        assert isinstance(factor, SerialFactor)
        variance = serial_variance(self.table, self.roots, factor.effects, factor.smoother)
        return self.table.per_row(variance)

    def shared_terms(
        self, factor: AnyFactor, pull: np.ndarray, precision: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert isinstance(factor, SerialFactor)
        score, *empty = super().shared_terms(factor, pull, None)
        if precision is None:
            return score, empty[0], empty[1]
        weighed, square = factor.smoother.weigh_and_square(self.table.shared_features())
        cross = self.table.gather_columns(weighed)
        return score, *self._without_effects(factor.effects, square, cross)


def serial_terms(
    factor: AnyFactor, variance: np.ndarray, pull: np.ndarray, skew_pull: np.ndarray
) -> Serial:
    """From the rows' variances of η, their pull on its mode, and that on its skew."""
    assert isinstance(factor, SerialFactor)
    table, smoother, forms = factor.table, factor.smoother, factor.smoother.prior.slope_forms
    pull, skew_pull = table.pool(pull), table.pool(skew_pull)
    # The square of the skew is of second order, and Laplace's approximation leaves it out.
    seen = forms(pull + skew_pull) - forms(skew_pull)
    due, _ = process_expectations(smoother, effect_loadings(table, factor.roots, factor.effects))
    return Serial(smoother, pull, skew_pull, table.per_cell(variance), (seen - due) / 2)


def effects_factor(factor: AnyFactor) -> Factor:
    """That of the groupings' normals, with any process integrated out."""
    return factor.effects if isinstance(factor, SerialFactor) else factor
