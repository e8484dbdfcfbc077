"""The effects' precision once a process in time has been integrated out: H = I + Lᵀ Zᵀ W̃ Z L.

W̃ ties together the cells of a series. A grouping whose level is steady within series keeps its
pattern of zeros in H. Any other is in the dense square, and costs one pass for each effect there.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..threads import stop_if_cancelled
from . import kernels
from .factor import Factor
from .grouping import Root
from .process import Smoother
from .table import Table

_BLOCK_SIZE = 2**21  # floats


class SerialFactor:
    """At these precisions of the cells. ``effects`` is the factor of H."""

    def __init__(
        self, table: Table, roots: Sequence[Root], precision: np.ndarray, *, signed: bool = False
    ) -> None:
        assert table.prior is not None
        self.table, self.roots, self.smoother = table, roots, Smoother(table.prior, precision)
        random, ones, steady = table.z.random, np.ones(len(precision)), table.prior.series.steady
        weighed = [
            self.smoother.weigh(z.copy()) if g in steady else z for g, z in enumerate(random)
        ]
        grams = [np.zeros(positions.shape) for positions in table.layout.positions]
        for (g, h, code, _), blocks in zip(table.pairs, grams, strict=True):
            left, right = (weighed[g], random[h]) if g in steady else (random[g], weighed[h])
            kernels.add_products(code, ones, left, right, blocks)
        square = None
        if len(steady) < len(random):
            columns = map(self._spread, _unit_columns(table, chain=False))
            square = np.hstack([self._gather(each)[table.layout.n_sparse :] for each in columns])
        self.effects = Factor(table.layout, grams, roots, signed=signed, square=square)

    @property
    def log_det(self) -> float:
        return self.effects.log_det + self.smoother.log_det

    def covariances(self) -> list[np.ndarray]:
        return self.effects.covariances()

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """With the precision of the effects and, after them, the process's standard normals."""
        prior, size = self.smoother.prior, self.table.layout.size
        states = prior.spread(rhs[size:, 0])[:, None]
        effects = self.effects.solve(rhs[:size] - self._gather(states.copy()))
        taken = prior.gather(self.smoother.weigh(states + self._spread(effects))[:, 0])
        return np.concatenate([effects, rhs[size:] - taken[:, None]])

    def _spread(self, effects: np.ndarray) -> np.ndarray:
        return _spread(self.table, self.roots, effects)

    def _gather(self, columns: np.ndarray) -> np.ndarray:
        """Lᵀ Zᵀ W̃ columns, which it overwrites."""
        total = self.table.gather_columns(self.smoother.weigh(columns))
        return self.table.transform([root.transposed for root in self.roots], total)


def effect_loadings(table: Table, roots: Sequence[Root], factor: Factor) -> Iterator[np.ndarray]:
    """How each cell's z·u follows standard normals that are independent within its series."""
    for columns in _unit_columns(table, chain=True):
        yield _spread(table, roots, factor.backward(columns))


def serial_variance(
    table: Table, roots: Sequence[Root], factor: Factor, smoother: Smoother
) -> np.ndarray:
    """Of each cell's η, given θ."""
    left = map(smoother.leave, effect_loadings(table, roots, factor))
    return sum((np.vecdot(each, each) for each in left), smoother.variance)


def process_expectations(
    smoother: Smoother, loadings: Iterable[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """tr P dK for each of the process's parameters, and each cell's variance of η.

    The ``loadings``, which it overwrites, are those of all that is unknown beside the process.
    """
    traces, variance = smoother.log_det_slopes(), smoother.variance
    for left in map(smoother.leave, loadings):
        traces = traces - smoother.prior.slope_forms(left, smoother.precision)
        variance = variance + np.vecdot(left, left)
    return traces, variance


def _spread(table: Table, roots: Sequence[Root], effects: np.ndarray) -> np.ndarray:
    """Z L effects."""
    effects = table.transform([root.factor for root in roots], effects)
    return table.z.add_effects(effects, slice(None), np.zeros((len(table.x), effects.shape[1])))


def _unit_columns(table: Table, *, chain: bool) -> Iterator[np.ndarray]:
    """Those of the N × N identity for the crossed effects, a block at a time.

    With ``chain`` those of the other effects come first, summed over each grouping's levels: no
    series lies in two of them, so they can share a column.
    """
    layout = table.layout
    nested = np.unique(layout.features[: layout.n_sparse], return_inverse=True)[1]
    column = np.concatenate([nested, nested.max() + 1 + np.arange(layout.size - layout.n_sparse)])
    step = max(_BLOCK_SIZE // max(len(table.x), layout.size), 8)
    for start in range(0 if chain else nested.max() + 1, column.max() + 1, step):
        stop_if_cancelled()
        yield (column[:, None] == np.arange(start, min(start + step, column.max() + 1))).astype(
            float
        )
