"""What a fit says of each training row, with that row and without it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ..families import Family
from ..families.predictive import Predictive
from .expansion import Expansion, effect_covariances, mode_after
from .fit import Fit
from .grouping import Root
from .layout import is_nested
from .table import Table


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


class LeftOut(NamedTuple):
    """Each row's η given all the other rows."""

    mean: np.ndarray
    effect_variance: np.ndarray  # given θ, as a prediction has it
    variance: np.ndarray
    freedom: np.ndarray  # one less the leverage of what was left out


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
        if not len(self.mode):
            effects = mode_after(expansion, solution.mean - solution.origin)
            random = table.spread(table.transform(self._factors, effects))
            self.mode = self.center = table.shared_part(solution.mean) + random
        if expansion.skew.any():
            self.center = self.mode + table.spread(table.transform(self._factors, expansion.skew))

    @cached_property
    def covariances(self) -> list[np.ndarray]:
        """Of the effects u given θ, by pair."""
        return effect_covariances(self.solution.roots, self.table, self.expansion.covariances)

    @cached_property
    def variance(self) -> np.ndarray:
        return self.table.forms(self.covariances)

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
        result = np.empty((len(self.table.x), self.solution.shared_root.shape[1]))
        for at, loading in self._shared_loadings():
            result[at] = loading
        return result

    @cached_property
    def shared_variance(self) -> np.ndarray:
        """What not knowing θ adds to ``variance``."""
        total = np.zeros(len(self.table.x))
        for at, loading in self._shared_loadings():
            total[at] = np.vecdot(loading, loading)
        return self.table.per_row(total)

    def _shared_loadings(self) -> Iterator[tuple[slice, np.ndarray]]:
        root, expansion = self.solution.shared_root, self.expansion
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
        )

    def deviance(self, center: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of one copy of each row, when it is predicted from η of these moments."""
        mean = Predictive(self.family, center, variance, self.rows.size).mean()
        return self.family.deviance(self.rows.y, self.rows.size, mean)


def leave_out(
    center: np.ndarray,
    effect_variance: np.ndarray,
    shared_variance: np.ndarray,
    precision: np.ndarray,
    pull: np.ndarray,
) -> LeftOut:
    """Divide each row's posterior of η by a Gaussian with this precision, and this slope there."""
    freedom = np.maximum(1 - precision * (effect_variance + shared_variance), 1e-6)
    variance = (effect_variance + shared_variance) / freedom
    given = effect_variance / np.maximum(1 - precision * effect_variance, 1e-6)
    return LeftOut(center - variance * pull, given, variance, freedom)
