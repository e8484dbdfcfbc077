"""The mean of a new level under a log link, checked against the training rows.

exp(η + variance / 2) trusts the effects to be Gaussian, with the same spread at any η. Claims and
spending seldom oblige, and the factor is large. So the training rows are predicted as if their
levels were new, and their mean is fitted by quasi-likelihood to η and that variance.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from ..solvers.families import Family
from ..solvers.mixed.rows import Rows

FEWEST_LEVELS, MOST_ROWS = 100, 50_000
_SIGNIFICANCE = 0.01
_MAX_STEPS = 25


class NewLevels(NamedTuple):
    """What is added to η where the level of one grouping is new."""

    grouping: int
    coefficients: np.ndarray  # of 1, η without the trees, and its variance
    limits: np.ndarray  # (2, 3): the range of those in training, beyond which nothing changes

    def shift(self, levels: np.ndarray, eta: np.ndarray, variance: np.ndarray) -> np.ndarray:
        inputs = np.column_stack([np.ones(len(eta)), eta, variance]).clip(*self.limits)
        return inputs @ self.coefficients * (levels[:, self.grouping] < 0)

    @classmethod
    def learn(
        cls,
        g: int,
        family: Family,
        rows: Rows,
        eta: np.ndarray,
        variance: np.ndarray,
        trees: np.ndarray,
    ) -> Self | None:
        """From each row's moments as a new level. ``None`` unless the rows clearly call for it.

        The trees have seen these rows, so their part gets no coefficient.
        """
        inputs = np.column_stack([np.ones(len(eta)), eta, variance])
        _, sizes, axes = np.linalg.svd(inputs, full_matrices=False)
        axes = (axes / np.maximum(sizes, 1e-300)[:, None])[sizes > 1e-6 * sizes[0]]
        design, start = inputs @ axes.T, eta + variance / 2 + trees

        def terms(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Each row's quasi-score, and the information."""
            mean = family.mean(rows.size, start + design @ coefficients)
            weight = rows.weight * mean / family.variance(rows.size, mean)
            return design * (weight * (rows.y - mean))[:, None], design.T * (weight * mean) @ design

        found = np.zeros(len(axes))
        # The score test allows for the rows of a level being alike.
        by_level = np.array([np.bincount(rows.levels[:, g], each) for each in terms(found)[0].T])
        score = by_level.sum(axis=1)
        statistic = score @ np.linalg.pinv(by_level @ by_level.T) @ score
        if not statistic > chdtri(len(axes), _SIGNIFICANCE):
            return None
        for _ in range(_MAX_STEPS):
            scores, information = terms(found)
            step = np.linalg.lstsq(information, scores.sum(axis=0))[0]
            found += step / max(longest := np.abs(design @ step).max(), 1.0)
            if longest < 1e-4:
                return cls(g, found @ axes, np.array([inputs.min(axis=0), inputs.max(axis=0)]))
        return None
