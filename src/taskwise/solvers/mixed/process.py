"""A stationary process in time within each level of a grouping, and its Kalman smoother.

Its covariance is K = τ² R, where R holds φ^|Δt|. The parameters are a = τ² φ and b = τ² (1 − φ),
for one ``unit`` of time. Both are variances, bounded below by zero alone, and the ridges along
which the process passes into a level's effect, the noise or a random walk are straight in them.

The process is integrated out before any other effect. That leaves the rows the precision
W̃ = (W⁻¹ + K)⁻¹ in place of W, and a product with it takes two passes. Nothing here divides by a
variance or a gap, so the noise or the process may vanish, and times may repeat.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from . import recursions
from .layout import Nesting, find_chain, find_nesting, is_nested


class Process(NamedTuple):
    """Its times are the last column of the rows' x."""

    grouping: int  # each of whose levels is one series
    unit: float  # of time
    is_alone: bool = False  # whether that grouping has no effects beside it


class Series(NamedTuple):
    """A shard's cells by series and time. All arrays but ``order`` are in that order."""

    order: np.ndarray
    is_first: np.ndarray
    gaps: np.ndarray  # since the cell before, in units; 0 for the first of a series
    steady: tuple[int, ...]  # the groupings whose level never changes within a series

    @classmethod
    def of(cls, process: Process, codes: Sequence[np.ndarray], times: np.ndarray) -> Self:
        own = codes[process.grouping]
        order = np.lexsort((times, own))
        is_first = np.diff(own[order], prepend=-1) > 0
        gaps = np.diff(times[order], prepend=times[order[0]]) * ~is_first / process.unit
        steady = tuple(g for g, each in enumerate(codes) if is_nested(own, each))
        return cls(order, is_first, gaps, steady)

    def nested(self, nesting: Nesting) -> Nesting:
        """The same groupings, with only steady ones in the chain."""
        if not set(nesting.order[: nesting.n_nested]) <= set(self.steady):
            codes = np.array([pair.code for pair in nesting.pairs[: len(nesting.order)]])
            chain = find_chain(codes[list(self.steady)])
            nesting = find_nesting(codes, [self.steady[at] for at in chain])
        return nesting._replace(is_dense=True)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        result = np.empty(len(values))
        result[self.order] = values
        return result


def log_correlation(parameters: Sequence[float]) -> float:
    """log φ."""
    return -float(np.log1p(parameters[1] / parameters[0]))


class Prior:
    """The process at given parameters. Its methods take and give one value for each cell."""

    def __init__(self, series: Series, parameters: Sequence[float]) -> None:
        self.series, self.variance = series, sum(parameters)
        exponent = log_correlation(parameters) * series.gaps
        self.decay = np.exp(exponent) * ~series.is_first
        self.innovation = self.variance * np.where(series.is_first, 1.0, -np.expm1(2 * exponent))
        # The derivatives of τ² and log φ, in the rows, by a and b.
        self.jacobian = np.array([[self.variance] * 2, [parameters[1] / parameters[0], -1.0]])
        self.jacobian /= self.variance

    def spread(self, normals: np.ndarray) -> np.ndarray:
        """The states that these standard normal innovations make. Those are in order of time."""
        return self.series.by_cell(_forwards(self.decay, np.sqrt(self.innovation) * normals))

    def gather(self, values: np.ndarray) -> np.ndarray:
        """The transpose of ``spread``."""
        return np.sqrt(self.innovation) * _backwards(self.decay, values[self.series.order])

    def normals(self, states: np.ndarray) -> np.ndarray:
        """The inverse of ``spread``."""
        states, sd = states[self.series.order], np.sqrt(self.innovation)
        return (states - self.decay * _previous(states)) / np.where(sd > 0, sd, np.inf)

    def times(self, values: np.ndarray) -> np.ndarray:
        """K @ values."""
        return self.spread(self.gather(values))

    def slopes_times(self, values: np.ndarray) -> np.ndarray:
        """dK @ values for each parameter, as (cells, 2)."""
        decay, own = self.decay, values[self.series.order]
        before, after, rate = (
            _forwards(decay, own),
            _backwards(decay, own),
            decay * self.series.gaps,
        )
        slope = _forwards(decay, rate * _previous(before)) + _backwards(decay, _next(rate * after))
        both = map(self.series.by_cell, (before + after - own, self.variance * slope))
        return np.column_stack(list(both)) @ self.jacobian

    def slope_forms(self, columns: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
        """Σ xᵀ dK x for each parameter, over x = any weight × each of one or more columns."""
        (order, _, gaps, _), columns = self.series, columns.reshape(len(columns), -1)
        weight = np.ones(len(order)) if weight is None else weight[order]
        form, change = recursions.correlation_forms(order, self.decay, gaps, weight, columns)
        return np.array([form, self.variance * change]) @ self.jacobian


class Smoother:
    """The process given cells of these precisions, once the rest of η has been taken from them.

    Columns are (cells, k) and contiguous, and are overwritten.
    """

    def __init__(self, prior: Prior, precision: np.ndarray) -> None:
        self.prior, self.series, self.precision = prior, prior.series, precision
        self._weight, self._predicted = precision[self.series.order], prior.innovation.copy()
        recursions.predict_variances(prior.decay, self._weight, self._predicted)
        growth = 1 + self._weight * self._predicted
        if not growth.min() > 0:
            raise np.linalg.LinAlgError("The process in time has no proper posterior.")
        self._kept, self.log_det = 1 / growth, float(np.log(growth).sum())  # of I + K W

    def innovations(self, columns: np.ndarray) -> np.ndarray:
        """Each cell's error of prediction from the earlier cells of its series."""
        ones = np.ones(len(columns))
        recursions.innovate(self.series.order, self.prior.decay, self._kept, ones, columns)
        return columns

    def leave(self, columns: np.ndarray) -> np.ndarray:
        """The columns, less what the process would fit of them."""
        terms = self.prior.decay, self._kept, self._kept * self._predicted, self._weight
        recursions.smooth(self.series.order, *terms, self.innovations(columns))
        return columns

    def weigh(self, columns: np.ndarray) -> np.ndarray:
        """W̃ @ columns."""
        return np.multiply(self.leave(columns), self.precision[:, None], out=columns)

    def weigh_and_square(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """W̃ @ columns, and columnsᵀ W̃ columns."""
        precision, order, decay = self._weight * self._kept, self.series.order, self.prior.decay
        if precision.min() < 0:  # as where a log density is not concave
            weighed = self.weigh(columns.copy())
            return weighed, columns.T @ weighed
        root, ones = np.sqrt(precision), np.ones(len(columns))
        recursions.innovate(order, decay, self._kept, root, columns)
        square = columns.T @ columns
        recursions.smooth(order, decay, root, precision * self._predicted, ones, columns)
        return columns, square

    @property
    def predicted_variance(self) -> np.ndarray:
        """Of each cell's state, given the earlier cells."""
        return self.series.by_cell(self._predicted)

    @cached_property
    def variance(self) -> np.ndarray:
        """Of each cell's state, given all cells."""
        filtered, gain = self._predicted * self._kept, self._gain
        fresh = filtered * (1 - gain * _next(self.prior.decay))
        return self.series.by_cell(_backwards(_previous(gain**2), fresh))

    @property
    def next_covariance(self) -> np.ndarray:
        """Between each cell's state and the next one's."""
        return self.series.by_cell(self._gain * _next(self.variance[self.series.order]))

    @property
    def _gain(self) -> np.ndarray:
        """The regression of each state on the next, given the cells up to its own."""
        return self._predicted * self._kept * _next(self.prior.decay / self._predicted)

    def log_det_slopes(self) -> np.ndarray:
        """tr(W̃ dK) for each parameter."""
        prior, kept = self.prior, self._kept
        # What the log determinant gains, in all, for more variance in each predicted state.
        worth = _backwards((prior.decay * _previous(kept)) ** 2, self._weight * kept)
        known = _previous(self._predicted * kept) - prior.variance
        by_correlation = 2 * (self.series.gaps * prior.decay**2 * known) @ worth
        return (
            np.array([prior.innovation @ worth / prior.variance, by_correlation]) @ prior.jacobian
        )


def _forwards(decay: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value plus the earlier ones, which fade by ``decay[k]`` from k − 1 to k."""
    recursions.accumulate(decay, values := values.copy())
    return values


def _backwards(decay: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The same with the later ones."""
    return _forwards(_previous(decay[::-1]), values[::-1])[::-1]


def _previous(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[0.0], values[:-1]])


def _next(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values[1:], [0.0]])
