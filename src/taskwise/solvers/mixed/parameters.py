"""One shard's slopes and information for the k parameters of a family other than the Gaussian."""

from typing import NamedTuple, Self

import numpy as np

from ..families import Family
from ..families.family import ParameterTerms
from .random_part import AnyFactor, RandomPart


class ParameterSums(NamedTuple):
    """In the units of ``ParameterTerms``. They travel as one array, which adds up over shards."""

    slope: np.ndarray  # (k,): of the log likelihood
    precision: np.ndarray  # (k,): the sum of W, in every entry
    precision_slope: np.ndarray  # (k,): and that of its slopes
    rest: np.ndarray  # (k, k): the information that no change in η can take up
    # The parameters' aliases are like further shared features. This is their information, once the
    # effects are integrated out: with each other, and with θ.
    aliased: np.ndarray  # (k, k)
    cross: np.ndarray  # (k, p)

    @classmethod
    def of(cls, packed: np.ndarray) -> Self:
        k = len(packed)
        return cls(*packed[:, :3].T.copy(), *np.split(packed[:, 3:], [k, 2 * k], axis=1))


def parameter_sums(
    family: Family,
    random: RandomPart,
    eta: np.ndarray,
    terms: ParameterTerms,
    slopes: np.ndarray,
    precision: np.ndarray,
    factor: AnyFactor | None,
    p: int,
) -> np.ndarray:
    """From each row's ``slopes`` of the log likelihood, and the W that is in the ``factor``.

    Without a factor, the information is left at zero.
    """
    table = random.table
    rows, weight, constant, k = table.rows, table.weight, table.constant(family), len(slopes)
    rest, aliased, cross = np.zeros((k, k)), np.zeros((k, k)), np.zeros((k, p))
    if factor is not None and k:
        rest, alias = family.parameter_information(rows.y, rows.size, eta, weight, terms)
        rest = rest + constant.information
        if alias is not None:
            for j in np.flatnonzero(alias.any(axis=1)):
                taken = random.spread(factor.solve(random.gather(precision, alias[j])))
                left = precision * (alias[j] - taken)
                aliased[j], cross[j] = alias @ left, table.shared_products(left, None)[0]
    slope, total = slopes @ weight + constant.slope, np.full(k, precision.sum())
    return np.column_stack([slope, total, terms.precision @ weight, rest, aliased, cross])
