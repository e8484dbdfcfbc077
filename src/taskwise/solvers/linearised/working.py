"""One shard of a mixed model's fit, as the Gaussian model that stands in for it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..families import Likelihood
from ..families.predictive import Predictive
from ..mixed.factor import sandwich
from ..mixed.fit import Fit
from ..mixed.grouping import Root
from ..mixed.laplace import Expansion
from ..mixed.problem import Table
from ..mixed.screening import row_terms
from .effects import Effects
from .loading import Loading


class Estimates(NamedTuple):
    """What every shard needs of a ``Fit``."""

    likelihood: Likelihood
    roots: Sequence[Root]
    mean: np.ndarray
    origin: np.ndarray
    shared_root: np.ndarray

    @classmethod
    def of(cls, fit: Fit) -> Self:
        return cls(fit.likelihood, fit.roots, fit.mean, fit.origin, fit.shared.root)


class Working:
    """Each row's ``center`` and ``variance`` are those of η given θ, as in a prediction.

    Its ``pull`` is W times its working residual. With Laplace's corrections in it, the working
    model has its optimum exactly at the fit, so that a deletion starts from there.
    """

    def __init__(self, estimates: Estimates, table: Table, expansion: Expansion) -> None:
        self.estimates, self.table, self.rows = estimates, table, table.rows
        self.likelihood, roots, rows = estimates.likelihood, estimates.roots, table.rows
        self.mode = row_terms(*estimates[:4], table, expansion)[0]
        terms = self.likelihood.derivatives(rows.y, rows.size, self.mode)
        factors = [root.factor for root in roots]
        self._covariances = [
            sandwich(factors[pair.first], blocks, factors[pair.second])
            for pair, blocks in zip(table.pairs, expansion.covariances, strict=True)
        ]
        self.variance = np.maximum(table.forms(self._covariances), 0.0)
        skew = table.spread(table.transform(factors, expansion.skew))[:, 0]
        self.center, self.precision = self.mode + skew, rows.weight * terms.precision
        tilt = -0.5 * self.variance * terms.precision_slope
        self.pull = rows.weight * (terms.score + tilt) - self.precision * skew

    @property
    def groupings(self) -> list[Effects]:
        pairs = zip(self.table.pairs, self.table.random, self.estimates.roots, strict=False)
        return [Effects(pair.code, features @ root.factor) for pair, features, root in pairs]

    def loading(self) -> Loading:
        shared = np.empty((len(self.center), self.estimates.shared_root.shape[1]))
        for at, features in self.table.chunks():
            shared[at] = features @ self.estimates.shared_root
        return Loading(self.groupings, self.precision, shared)

    def variance_as_new(self, g: int) -> np.ndarray:
        """With the prior for grouping ``g`` and those inside it, and the others as fitted."""
        groupings = self.groupings
        inside = [each.lies_in(groupings[g]) for each in groupings]
        known = [
            blocks * (not inside[pair.first] and not inside[pair.second])
            for pair, blocks in zip(self.table.pairs, self._covariances, strict=True)
        ]
        new = [each.features for each, is_new in zip(groupings, inside, strict=True) if is_new]
        return np.maximum(self.table.forms(known), 0.0) + sum(np.vecdot(z, z) for z in new)

    def deviance(
        self, center: np.ndarray, variance: np.ndarray, at: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Of one copy of each row ``at``, when it is predicted from η of these moments."""
        y, size = self.rows.y[at].ravel(), self.rows.size[at].ravel()
        mean = Predictive(self.likelihood, center.ravel(), variance.ravel(), size).mean()
        return self.likelihood.deviance(y, size, mean).reshape(center.shape)
