"""What a fit says of each training row, with that row and without it."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from ..families import Family
from ..families.predictive import Predictive
from ..shards import Shards
from .expansion import Expansion, effect_covariances, mode_after
from .fit import Fit
from .grouping import Root
from .layout import is_nested
from .serial_factor import effect_loadings, serial_variance
from .table import Table

# A row's freedom is taken as no less. Beside a process in time it falls with the noise, towards 0.
_LEAST_FREEDOM, _LEAST_SERIAL_FREEDOM = 1e-6, 1e-13
ROWS_A_COEFFICIENT = 200  # from which the error in θ is negligible
_MANY_ROWS = 200_000  # from which it is also dear to allow for it


class Solution(NamedTuple):
    """What every shard needs of a ``Fit``."""

    family: Family
    roots: Sequence[Root]
    mean: np.ndarray
    origin: np.ndarray
    shared_root: np.ndarray  # of θ's posterior covariance; with no columns, θ is taken as known

    @classmethod
    def of(cls, fit: Fit) -> Self:
        return cls(fit.family, fit.roots, fit.mean, fit.origin, fit.shared.root)

    def given_theta(self) -> Self:
        """With θ taken as known, which spares a pass of rows × features²."""
        return self._replace(shared_root=self.shared_root[:, :0])


class LeftOut(NamedTuple):
    """Each row's η given all the other rows."""

    mean: np.ndarray
    effect_variance: np.ndarray  # given θ, as a prediction has it
    variance: np.ndarray
    freedom: np.ndarray  # one less the leverage of what was left out


class Absorption(NamedTuple):
    effects: np.ndarray  # (N, 1): the move of u
    states: np.ndarray  # and that of a process in time, by cell
    left: np.ndarray  # what they leave of each row's value
    left_by_forecast: np.ndarray  # the same, where the process has seen only earlier cells


class RowPosterior:
    """One shard of a fit, as the Gaussian model that stands in for it.

    ``center`` and ``variance`` are the moments of each row's η given θ. ``precision`` is W, and
    ``pull`` is W times the working residual. With Laplace's corrections in it, that model has its
    optimum exactly at the fit.
    """

    def __init__(self, solution: Solution, table: Table, expansion: Expansion) -> None:
        self.solution, self.table, self.expansion = solution, table, expansion
        self.family, self.rows = solution.family.given(table.rows.x), table.rows
        self._factors = [root.factor for root in solution.roots]
        self.mode = self.center = expansion.eta
        self.smoother = expansion.serial and expansion.serial.smoother
        if not len(self.mode):
            effects = mode_after(expansion, solution.mean - solution.origin)
            random = table.spread(table.transform(self._factors, effects))
            self.mode = self.center = self.shared_part + random
            if self.smoother:
                self._excess = table.cell_means(table.weight * self.rows.size)
                self._excess = self._excess - table.per_cell(self.mode)
                self.mode = self.center = self.mode + table.per_row(self.process_mode)
        if expansion.skew.any():
            self.center = self.mode + table.spread(table.transform(self._factors, expansion.skew))
        if expansion.serial and expansion.serial.skew_pull.any():
            skew = expansion.serial.smoother.prior.times(expansion.serial.skew_pull)
            self.center = self.center + table.per_row(skew)

    def given_theta(self) -> Self:
        other = copy(self)
        other.solution = self.solution.given_theta()
        vars(other).pop("shared_variance", None)
        return other

    @cached_property
    def shared_part(self) -> np.ndarray:
        """Of each row's η."""
        return self.table.shared_part(self.solution.mean)

    @cached_property
    def process_mode(self) -> np.ndarray:
        """Each cell's state of the process in time."""
        assert self.expansion.serial is not None
        smoother, pull, *_ = self.expansion.serial
        if len(self.expansion.eta):
            return smoother.prior.times(pull)
        return self._excess - smoother.leave(self._excess[:, None].copy())[:, 0]

    @cached_property
    def covariances(self) -> list[np.ndarray]:
        """Of the effects u given θ, by pair."""
        return effect_covariances(self.solution.roots, self.table, self.expansion.covariances)

    @cached_property
    def variance(self) -> np.ndarray:
        if (serial := self.expansion.serial) is None:
            return self.table.forms(self.covariances)
        if len(self.expansion.eta):
            return self.table.per_row(serial.variance)
        parts = self.table, self.solution.roots, self.expansion.factor, serial.smoother
        return self.table.per_row(serial_variance(*parts))

    @property
    def precision(self) -> np.ndarray:
        return self.table.weight * self._site[0]

    @property
    def pull(self) -> np.ndarray:
        return self.table.weight * self._site[1]

    @cached_property
    def _site(self) -> tuple[np.ndarray, np.ndarray]:
        """The precision, and the score at ``center``, for one unit of weight."""
        if (sites := self.expansion.sites) is not None:
            return sites.precision, sites.response - sites.precision * self.center
        terms = self.family.derivatives(self.rows.y, self.rows.size, self.mode)
        if self.family.is_gaussian:
            return terms.precision, terms.score
        tilt = -0.5 * self.variance * terms.precision_slope
        return terms.precision, terms.score + tilt - terms.precision * (self.center - self.mode)

    @property
    def least_freedom(self) -> float:
        return _LEAST_SERIAL_FREEDOM if self.smoother else _LEAST_FREEDOM

    def variance_as_new(self, g: int) -> np.ndarray:
        """With the prior for grouping ``g`` and those inside it, and the others as fitted."""
        pairs, known = self.table.pairs, []
        inside = [is_nested(pair.code, pairs[g].code) for pair in pairs[: len(self._factors)]]
        for (first, second, *_), blocks in zip(pairs, self.covariances, strict=True):
            prior = self._factors[first] @ self._factors[first].T if first == second else 0.0
            known.append(0 * blocks + prior if inside[first] or inside[second] else blocks)
        return self.table.forms(known)

    def shared_loadings(self) -> np.ndarray:
        """Shape (cells, r): how η follows θ's standard normals, once the effects have followed."""
        result = self.direct_loadings(self.solution.shared_root)
        return self.smoother.leave(result) if self.smoother else result

    def direct_loadings(self, root: np.ndarray) -> np.ndarray:
        """The same for any ``root``, before a process in time has followed."""
        result = np.empty((len(self.table.x), root.shape[1]))
        for at, loading in self._shared_loadings(root):
            result[at] = loading
        return result

    @cached_property
    def shared_variance(self) -> np.ndarray:
        """What not knowing θ adds to ``variance``."""
        total = np.zeros(len(self.table.x))
        pieces = self._shared_loadings(self.solution.shared_root)
        for at, loading in [(slice(None), self.shared_loadings())] if self.smoother else pieces:
            total[at] = np.vecdot(loading, loading)
        return self.table.per_row(total)

    def _shared_loadings(self, root: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        expansion = self.expansion
        if root.size:
            moves = expansion.factor.backward(expansion.overlap @ -root)
            moves = self.table.transform(self._factors, moves)
            for at, features in self.table.chunks():
                yield at, self.table.z.add_effects(moves, at, features @ root)

    def left_out(self, *, whole: bool = False) -> LeftOut:
        """Without one copy of the row or, with ``whole``, without all its weight."""
        share = 1.0 if whole else 1 / np.maximum(self.rows.weight, 1.0)
        return leave_out(
            self.center,
            self.variance,
            self.shared_variance,
            share * self.precision,
            share * self.pull,
            is_serial=bool(self.smoother),
        )

    def forecast(self) -> LeftOut:
        """Each row's η given only the earlier cells of its series, under a process in time.

        The errors of such predictions are independent, so they are the rows of an ordinary model
        of the effects and θ. Those are as fitted to all the errors but the row's own.
        """
        assert self.expansion.serial is not None
        table, (smoother, _, skew_pull, *_) = self.table, self.expansion.serial
        weight, predicted = np.maximum(smoother.precision, 1e-300), smoother.predicted_variance
        residual = table.pool(self.pull) / weight
        states = self.process_mode + smoother.prior.times(skew_pull)
        error = smoother.innovations((states + residual)[:, None])[:, 0]
        loadings = effect_loadings(table, self.solution.roots, self.expansion.factor)
        given = np.sum([np.vecdot(a, a) for a in map(smoother.innovations, loadings)], axis=0)
        shared = smoother.innovations(self.direct_loadings(self.solution.shared_root))
        precision = weight / (1 + weight * predicted)
        center = table.per_cell(self.center) + residual - error
        left = leave_out(center, given, np.vecdot(shared, shared), precision, precision * error)
        moments = left.mean, predicted + left.effect_variance, predicted + left.variance
        return LeftOut(*map(table.per_row, (*moments, left.freedom)))

    def absorb(self, values: np.ndarray) -> "Absorption":
        """How the effects and any process would move, were these values added to the rows' η."""
        table, smoother, precision = self.table, self.smoother, self.precision
        if smoother is None:
            pull = table.gather(precision, values)
        else:
            means = table.pool(precision * values) / np.maximum(smoother.precision, 1e-300)
            pull = table.gather_columns(smoother.weigh(means[:, None].copy()))
        transposed = [root.transposed for root in self.solution.roots]
        effects = self.expansion.factor.solve(table.transform(transposed, pull))
        effects = -table.transform(self._factors, effects)
        left = values + (moves := table.spread(effects))
        if smoother is None:
            return Absorption(effects, np.zeros(len(table.x)), left, left)
        means = (means + table.per_cell(moves))[:, None]
        states, ahead = (
            (way(means.copy()) - means)[:, 0] for way in (smoother.leave, smoother.innovations)
        )
        return Absorption(
            effects, states, left + table.per_row(states), left + table.per_row(ahead)
        )

    def deviance(self, center: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of one copy of each row, when it is predicted from η of these moments."""
        mean = Predictive(self.family, center, variance, self.rows.size).mean()
        return self.family.deviance(self.rows.y, self.rows.size, mean)


_OF_FITS: WeakKeyDictionary[Fit, Shards[RowPosterior]] = WeakKeyDictionary()


def row_posteriors(fit: Fit) -> Shards[RowPosterior]:
    """They live as long as the fit, so that all who read its rows share one pass over them."""
    if fit not in _OF_FITS:
        solution = Solution.of(fit)
        if fit.problem.n_rows > max(_MANY_ROWS, ROWS_A_COEFFICIENT * len(fit.mean)):
            solution = solution.given_theta()
        work = partial(RowPosterior, solution)
        _OF_FITS[fit] = fit.problem.tables.map(work, fit.expansions)
    return _OF_FITS[fit]


def leave_out(
    center: np.ndarray,
    effect_variance: np.ndarray,
    shared_variance: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
    *,
    is_serial: bool = False,
) -> LeftOut:
    """Divide each row's posterior of η by a Gaussian with this precision, and this slope there."""
    least = _LEAST_SERIAL_FREEDOM if is_serial else _LEAST_FREEDOM
    freedom = np.maximum(1 - precision * (effect_variance + shared_variance), least)
    variance = (effect_variance + shared_variance) / freedom
    given = effect_variance / np.maximum(1 - precision * effect_variance, least)
    return LeftOut(center - variance * pull, given, variance, freedom)
