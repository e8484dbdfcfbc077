"""How surprising each level's total is, in a way that holds far into the tails of small counts."""

import numpy as np
from scipy.special import ndtri

from ..families import Family
from ..families.gamma import Gamma
from ..families.negative_binomial import NegativeBinomial
from ..mixed.rows import Rows

_REACH, _STEPS = 12.0, 24
_GOLDEN = (np.sqrt(5) - 1) / 2


def total_scores(
    family: Family,
    rows: Rows,
    codes: np.ndarray,
    center: np.ndarray,
    variance: np.ndarray,
    common: np.ndarray,
) -> np.ndarray:
    """For each level, the normal score of the chance of a sum of y at least as far out.

    A row's η has this ``center`` and ``variance``, of which the part ``common`` is one normal
    shared by the level's rows. Given that normal, the sum is treated as one count or amount
    with the same moments. The score is the least distance at which the two together reach the
    sum, which is exact when their normal scores trade off linearly. It is infinite, and so says
    nothing, where the family has no such outcome.
    """
    if family.is_location or (family.is_bounded and family.least):
        return np.full(codes.max() + 1, np.inf)
    total, size = (np.bincount(codes, rows.weight * values) for values in (rows.y, rows.size))
    sd = np.sqrt(np.maximum(common, 0.0))
    ones, rest = np.ones(len(codes)), np.maximum(variance - common, 0.0)
    # What a row does not share raises its mean or, for a probability, draws it towards a half.
    unit = family.link.mean(center, rest)
    flatten = 1 / np.sqrt(1 + np.pi / 8 * rest) if family.is_bounded else ones
    start = family.link(unit)

    def means(normal: np.ndarray) -> np.ndarray:
        return family.mean(rows.size, start + flatten * sd * normal[codes])

    is_high = total > np.bincount(codes, rows.weight * means(0 * total))

    def distance(normal: np.ndarray) -> np.ndarray:
        each = means(np.where(is_high, normal, -normal))
        mean = np.maximum(np.bincount(codes, rows.weight * each), 1e-300)
        pooled = family
        if family.least:
            variance = np.bincount(codes, rows.weight * family.variance(rows.size, each))
            excess = np.maximum((variance / mean - family.is_discrete) / mean, 1e-9)
            pooled = (NegativeBinomial if family.is_discrete else Gamma)(excess)  # type: ignore[arg-type]
        below = pooled.cdf(total - is_high * family.is_discrete, size, mean)
        tail = np.clip(np.where(is_high, 1 - below, below), 1e-300, 0.5)
        # The upper tail is lost in rounding past eight deviations, so the sum's own score leads on.
        rough = np.abs(total - mean) / np.sqrt(pooled.variance(size, mean) + 1e-300)
        score = np.where(tail > 1e-15, -ndtri(tail), 8 + np.log1p(rough))
        return np.hypot(normal, score)

    low, high = np.zeros(len(total)), np.full(len(total), _REACH)
    for _ in range(_STEPS):
        step = _GOLDEN * (high - low)
        is_nearer = distance(high - step) <= distance(low + step)
        low, high = np.where(is_nearer, low, high - step), np.where(is_nearer, low + step, high)
    return distance(high)
