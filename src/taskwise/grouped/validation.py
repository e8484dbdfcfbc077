"""Comparing fits by their leave-one-out deviance.

The evidence trusts the family. A few wild rows can buy a curve its variance, and noise by level can
explain a high level as a noisy one, while the evidence approves of both. The deviance of each row's
prediction from the other rows does not rest on that trust.
"""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..solvers.families.predictive import Predictive
from ..solvers.mixed.row_posterior import RowPosterior, row_posteriors
from .sampling import all_rows
from .search import State


class Validated(NamedTuple):
    """Of a fit to rows that are held here."""

    state: State
    mean: np.ndarray  # each row's, as predicted from the others
    deviance: np.ndarray  # of one copy of the row

    @classmethod
    def of(cls, state: State, whole: bool) -> Self:
        """With ``whole``, a row is one observation whatever its weight."""
        pieces = row_posteriors(state.fit).collect(partial(_left_out, whole))
        return cls(state, *map(np.concatenate, zip(*pieces, strict=True)))

    @property
    def total(self) -> float:
        return float(all_rows(self.state.fit.problem.shards).weight @ self.deviance)

    def gain(self, other: Self) -> float:
        """The fall in deviance from the ``other`` fit, without the level in which it is largest."""
        rows = all_rows(self.state.fit.problem.shards)
        gain = rows.weight * (other.deviance - self.deviance)
        finest = max(rows.levels.T, key=lambda codes: codes.max())
        by_level = np.bincount(finest, gain) if finest.max() > 1 else gain  # else by row
        return float(gain.sum() - max(by_level.max(), 0.0))

    def beats(self, simpler: Self, n_further: int) -> bool:
        """Whether the ``gain`` pays for so many further variances.

        They were tuned with every row in. So each is charged two rows' deviance, as in Mallows' Cp:
        that of the rows in which the two fits differ, since those may be far noisier than the rest.
        Both are scored by one family, since a dispersion of its own brings any fit's deviance near
        the number of rows.
        """
        rows = all_rows(self.state.fit.problem.shards)
        family = simpler.state.fit.family.given(rows.x)
        own = self._replace(deviance=family.deviance(rows.y, rows.size, self.mean))
        apart = np.sqrt(np.abs(family.deviance(self.mean, rows.size, simpler.mean))) + 1e-300
        charge = float(np.average(own.deviance, weights=rows.weight * apart))
        return own.gain(simpler) > 2 * n_further * max(charge, family.is_discrete)


def _left_out(whole: bool, fitted: RowPosterior) -> tuple[np.ndarray, np.ndarray]:
    left_out, rows, family = fitted.left_out(whole=whole), fitted.rows, fitted.family
    mean = Predictive(family, left_out.mean, left_out.effect_variance, rows.size).mean()
    return mean, family.deviance(rows.y, rows.size, mean)
