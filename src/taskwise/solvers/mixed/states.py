"""What prediction needs of a process in time: its posterior at the fitted times of each series.

The process is Markov, so at any other time it depends on the data only through the fitted times
on either side. Given the effects and θ, a state's mean falls by ``absorbed`` @ their errors. A row
then has the variance of the model without a process, for its features less that much.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..shards import Shards
from . import recursions
from .expansion import Expansion
from .fit import Fit
from .posterior import Posterior
from .process import Process, log_correlation
from .row_posterior import RowPosterior, Solution
from .table import Table

_ABSORBED_SIZE = 2**22  # floats


class States(NamedTuple):
    """One row for each fitted time of each series, sorted."""

    series: np.ndarray
    times: np.ndarray
    mode: np.ndarray
    skew: np.ndarray  # the posterior mean less the mode
    shift: np.ndarray  # how the mode moves beside a term that was added after the fit
    variance: np.ndarray  # given the effects and θ, as is the next
    next_covariance: np.ndarray  # with the following state
    share: np.ndarray  # what the process would fit of a constant 1
    # The same of the shared features, and then of each grouping's. An array has no columns where
    # it would be too large, or the level changes within series. The ``share`` then stands in.
    absorbed: tuple[np.ndarray, ...]
    is_whole: bool = True  # or else each series has its last state alone

    @classmethod
    def of(cls, fit: Fit, shifts: Shards[np.ndarray] | None = None) -> Self | None:
        """Any ``shifts`` are by cell."""
        if (problem := fit.problem).residual.process is None:
            return None
        with_shared = problem.n_rows * len(fit.mean) <= _ABSORBED_SIZE
        work = partial(_shard_states, Solution.of(fit), with_shared)
        pieces = problem.tables.collect(work, fit.expansions, *filter(None, [shifts]))
        *fields, absorbed, _ = zip(*pieces, strict=True)
        narrowest = (
            np.concatenate([each[:, : min(part.shape[1] for part in parts)] for each in parts])
            for parts in zip(*absorbed, strict=True)
        )
        states = cls._make([*map(np.concatenate, fields), tuple(narrowest), True])
        return states.take(np.argsort(states.series, kind="stable"))

    def take(self, chosen: np.ndarray) -> Self:
        absorbed = tuple(each[chosen] for each in self.absorbed)
        return type(self)._make([*(each[chosen] for each in self[:-2]), absorbed, self.is_whole])

    def last(self) -> Self:
        """All that a forecast needs."""
        return self.take(np.diff(self.series, append=-1) != 0)._replace(is_whole=False)

    def with_effects(self, effects: Posterior, g: int, features: np.ndarray) -> Posterior:
        """Of one number for each level of the series' grouping g: its effects at these features,
        plus the mean of its states."""
        m = len(effects.random_mean)
        weights = 1 / np.bincount(self.series)[self.series]
        add = sparse.csr_array((weights, (self.series, np.arange(len(weights)))), (m, len(weights)))
        # Two states covary as the later one's variance, times the regressions between them.
        earlier, slopes = weights.copy(), self.next_covariance[:-1] / self.variance[1:]
        recursions.accumulate(np.append(0.0, slopes), earlier)
        left = features - add @ self.absorbed[1 + g]
        variance = np.einsum("la,lab,lb->l", left, effects.random_covariance, left)
        variance += add @ (self.variance * (2 * earlier - weights))
        coupling = effects.coupling
        if coupling is not None:
            shared = self.absorbed[0] if self.absorbed[0].shape[1] else self.share[:, None]
            coupling = (
                left[:, None] @ coupling + (add @ shared @ effects.root[: shared.shape[1]])[:, None]
            )
        mean = effects.random_mean @ features + add @ self.mode
        return effects._replace(
            random_mean=mean[:, None], random_covariance=variance[:, None, None], coupling=coupling
        )

    def around(
        self, process: Process, parameters: Sequence[float], levels: np.ndarray, times: np.ndarray
    ) -> "Neighbours":
        """A row of the series −1, or of the time NaN, has none."""
        series = np.where(np.isnan(times), -1, levels[:, process.grouping])
        # Complex numbers sort by their real part, and then by the other.
        after = np.searchsorted(
            self.series + 1j * self.times, series + 1j * np.nan_to_num(times), "right"
        )
        sides = np.array([after - 1, after])
        at = sides.clip(0, len(self.series) - 1)
        exists = (at == sides) & (self.series[at] == series)
        distance = np.where(exists, np.abs(times - self.times[at]), np.inf)
        exponent = log_correlation(parameters) / process.unit * distance
        fresh = -np.expm1(2 * exponent)
        both = -np.expm1(2 * exponent.sum(axis=0))
        bridge = sum(parameters) * fresh.prod(axis=0) / both
        weights = np.exp(exponent) * fresh[::-1] / both
        return Neighbours(self, levels, at, weights, bridge, exists[1])


class Neighbours(NamedTuple):
    """Some rows' states, each a weighted sum of two fitted ones and an independent error."""

    states: States
    levels: np.ndarray
    at: np.ndarray  # (2, n): the states before and after
    weights: np.ndarray  # (2, n)
    bridge: np.ndarray  # the error's variance
    has_later: np.ndarray

    @property
    def mode(self) -> np.ndarray:
        return self._blend(self.states.mode)

    @property
    def skew(self) -> np.ndarray:
        return self._blend(self.states.skew)

    @property
    def shift(self) -> np.ndarray:
        return self._blend(self.states.shift)

    @property
    def variance(self) -> np.ndarray:
        """Given the effects and θ."""
        own = np.sum(self.weights**2 * self.states.variance[self.at], axis=0)
        between = self.weights.prod(axis=0) * self.states.next_covariance[self.at[0]]
        return self.bridge + own + 2 * between

    def left_of_shared(self, features: np.ndarray) -> np.ndarray:
        """The shared features, less what the process absorbs of them."""
        return features - self._absorbed(features, self.states.absorbed[0])

    def left_of_effects(self, features: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The same for each grouping's. No state has absorbed any of a new level's effects."""
        each = zip(features, self.states.absorbed[1:], self.levels.T >= 0, strict=True)
        return [z - is_seen[:, None] * self._absorbed(z, known) for z, known, is_seen in each]

    def _absorbed(self, features: np.ndarray, known: np.ndarray) -> np.ndarray:
        if known.shape[1]:
            return self._blend(known)
        return self._blend(self.states.share)[:, None] * features

    def _blend(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("sn,sn...->n...", self.weights, values[self.at])


def _shard_states(
    solution: Solution,
    with_shared: bool,
    table: Table,
    expansion: Expansion,
    shift: np.ndarray | None = None,
) -> States:
    assert table.process is not None
    assert expansion.serial is not None
    rows, (smoother, _, skew_pull, *_) = RowPosterior(solution, table, expansion), expansion.serial
    order, is_first, gaps, steady = smoother.series
    cells = order[np.append((gaps > 0) | is_first, True)[1:]]  # the last of each time

    def absorb(features: np.ndarray) -> np.ndarray:
        return (features - smoother.leave(features.copy()))[cells]

    nothing = np.empty((len(order), 0))
    features = [table.shared_features() if with_shared else nothing]
    features += [z if g in steady else nothing for g, z in enumerate(table.z.random)]
    g = table.process.grouping
    return States(
        table.labels[g][table.pairs[g].code[cells]],
        table.x[cells, -1],
        rows.process_mode[cells],
        smoother.prior.times(skew_pull)[cells],
        np.zeros(len(cells)) if shift is None else shift[cells],
        smoother.variance[cells],
        smoother.next_covariance[cells],
        absorb(np.ones((len(order), 1)))[:, 0],
        tuple(map(absorb, features)),
    )
