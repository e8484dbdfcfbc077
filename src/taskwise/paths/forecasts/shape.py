"""Every quantile of the standardised errors, as one exact path over the level."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ...solvers.path import solve_path
from ..core.family import Sample
from ..first_stage.location_scale import Moments
from ..quantiles.family import Quantiles, pinball
from .evidence import share_to_keep
from .features import Anchors

_SCORES = np.linspace(-3.1, 3.1, 63)  # the normal scores of the levels that are kept
_MOST_ROWS = 5_000
_PRIOR_ROWS, _PRIOR_FREEDOM = 20, 4  # of Student's t, which is all that a short history has
_ALPHA = 5.0
_DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True, eq=False)
class Shape:
    """Errors are skewed near zero, so their quantiles are linear in a few signs of that."""

    coefficients: np.ndarray  # (n_levels, 1 + n_inputs)

    @classmethod
    def learn(
        cls,
        y: np.ndarray,
        anchors: Anchors,
        moments: Moments,
        times: np.ndarray,
        weights: np.ndarray,
        horizon: int,
        random: np.random.Generator,
    ) -> Self:
        """``moments`` are out of fold, in the units of ``y``."""
        given, moments = moments, _with_rounding(moments, anchors)
        # Spread each whole number over the values that round to it, and a zero over some of those
        # that are cut off at it. The quantiles of what results are smooth.
        spread = y + anchors.is_whole * random.uniform(-0.5, 0.5, len(y))
        spread -= (anchors.is_nonnegative & (y == 0)) * moments.scale * random.random(len(y))
        errors = ((spread - moments.location) / moments.scale).clip(-1e3, 1e3)
        # As with Student's t, errors of which few are independent understate the next.
        stretch = 1 + 0.8 / max(weights.sum() / horizon, 1.5)
        few = np.sort(random.permutation(len(y))[:_MOST_ROWS])
        inputs = _inputs(anchors, moments)[few]
        center = inputs.mean(axis=0) if len(few) else np.zeros(inputs.shape[1])
        prior = stdtrit(_PRIOR_FREEDOM, ndtr(scores := np.linspace(-3.3, 3.3, 200)))
        density = np.exp(-(scores**2) / 2)
        design = np.vstack([inputs - center, np.zeros((len(prior), len(center)))])
        weights = np.minimum(weights[few] * len(y) / max(len(few), 1), 1)
        weights = np.append(weights, _PRIOR_ROWS * density / density.sum())
        rows = Sample(design, np.append(errors[few], prior), weights)
        path = solve_path(Quantiles((0, 1), False, False).pose(design, rows), _ALPHA).path
        coefficients = path(ndtr(_SCORES))
        coefficients[:, 0] -= coefficients[:, 1:] @ center
        # A run of good years passes for a shift or a skew, so those too have to be steady.
        symmetric = (coefficients - coefficients[::-1]) / 2
        own = Anchors(*(each[few] for each in anchors)), Moments(*(each[few] for each in given))
        gains = cls(symmetric).losses(y[few], *own) - cls(coefficients).losses(y[few], *own)
        coefficients = symmetric + share_to_keep(gains, times[few]) * (coefficients - symmetric)
        middle = coefficients[len(_SCORES) // 2]
        return cls(middle + stretch * (coefficients - middle))

    def quantiles(self, anchors: Anchors, moments: Moments, levels: np.ndarray) -> np.ndarray:
        """Return shape (n, k) for k levels, or for each row's own, given with shape (n, 1)."""
        moments = _with_rounding(moments, anchors)
        intercepts, slopes = self.coefficients[:, 0], self.coefficients[:, 1:]
        table = np.sort(intercepts + np.einsum("ij,kj->ik", _inputs(anchors, moments), slopes))
        place = np.interp(ndtri(np.atleast_2d(levels)), _SCORES, np.arange(len(_SCORES)))
        left = np.minimum(place.astype(int), len(_SCORES) - 2)
        low, high = (np.take_along_axis(table, each, axis=1) for each in (left, left + 1))
        errors = np.minimum(low + (place - left) * (high - low), high)
        return moments.location[:, None] + moments.scale[:, None] * errors

    def losses(self, y: np.ndarray, anchors: Anchors, moments: Moments) -> np.ndarray:
        """Each forecast's pinball loss, over its scale."""
        quantiles = self.quantiles(anchors, moments, _DECILES)
        quantiles = settle(quantiles, anchors.is_nonnegative, np.zeros(len(y), bool))
        return pinball(y, quantiles, _DECILES) / _with_rounding(moments, anchors).scale


def settle(quantiles: np.ndarray, is_nonnegative: np.ndarray, is_whole: np.ndarray) -> np.ndarray:
    """Cut each row's quantiles off at zero, and round them, as its series asks."""
    quantiles = np.where(is_nonnegative[:, None], np.maximum(quantiles, 0), quantiles)
    return np.where(is_whole[:, None], np.round(quantiles), quantiles) + 0.0


def _with_rounding(moments: Moments, anchors: Anchors) -> Moments:
    """Spreading a whole number moves it by a quarter on average."""
    return moments._replace(scale=np.hypot(moments.scale, 0.25 * anchors.is_whole))


def _inputs(anchors: Anchors, moments: Moments) -> np.ndarray:
    height = np.where(anchors.is_nonnegative, moments.location.clip(0) / moments.scale, np.inf)
    zeros, shift = anchors.zeros, (moments.location - anchors.base) / moments.scale
    widening = np.log(moments.scale / anchors.unit)
    rounding = anchors.is_whole / np.maximum(moments.scale, 0.25)
    nearness = [4 * np.exp(-height), 4 * np.exp(-height / 4), 4 * zeros, 4 * zeros**3, rounding]
    return np.column_stack([*nearness, widening, np.tanh(shift)])
