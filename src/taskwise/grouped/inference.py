"""The linear coefficients in the user's units, with their errors and tests."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf

from ..tables.encoding import Encoding
from .hypotheses import type_three
from .values import Estimates, TargetScale

# A term is aliased when the terms before it leave less than this share of its information.
_ALIASED = 1e-8


def find_aliases(
    information: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the ``wanted`` features into those kept and those dropped, and express each of the
    latter as a combination of the former."""
    is_kept = identified(information[np.ix_(wanted, wanted)])
    kept, dropped = wanted[is_kept], wanted[~is_kept]
    aliases = np.linalg.solve(information[np.ix_(kept, kept)], information[np.ix_(kept, dropped)])
    return kept, dropped, aliases


def identified(information: np.ndarray) -> np.ndarray:
    """Cholesky in the given order, so that of two equal terms it is the later that is dropped."""
    factor, failed = dpotrf(information)
    if not failed and (factor.diagonal() ** 2 > _ALIASED * information.diagonal()).all():
        return np.ones(len(factor), dtype=bool)
    factor = np.zeros_like(information)
    for at, row in enumerate(information):
        rest = row[at:] - factor[:at, at] @ factor[:at, at:]
        if rest[0] > _ALIASED * row[at] > 0:
            factor[at, at:] = rest / np.sqrt(rest[0])
    return np.diag(factor) > 0


def uncentred(encoding: Encoding, positions: Sequence[int]) -> np.ndarray:
    """The matrix from coefficients of 1 and these terms to those of 1 and the uncentred terms.

    The terms stay divided by their ``scale``. Centring a factor adds multiples of the product of
    the others, which the encoding does only where that product is a term of the model too.
    """
    factors = [encoding.factors(at) for at in positions]
    keys = [[(factor.term, factor.is_complement) for factor in each] for each in factors]
    place = {frozenset(key): j for j, key in enumerate([[], *keys])}
    matrix = np.zeros((len(positions) + 1,) * 2)
    matrix[0, 0] = 1.0
    for j, (own, key) in enumerate(zip(factors, keys, strict=True), 1):
        terms = [encoding.terms[factor.term] for factor in own]
        shifts = {
            k: -t.center / t.scale for k, t, f in zip(key, terms, own, strict=True) if f.is_centred
        }
        for size in range(len(shifts) + 1):
            for constant in itertools.combinations(shifts, size):
                row = place[frozenset(key).difference(constant)]
                matrix[row, j] += math.prod(shifts[each] for each in constant)
    return matrix


def scales(encoding: Encoding, positions: Sequence[int]) -> np.ndarray:
    """Those of 1 and these terms, as a column."""
    return np.array([1.0, *(encoding.terms[at].scale for at in positions)])[:, None]


def infer(
    estimates: Estimates, encoding: Encoding, listed: Sequence[int], target: TargetScale
) -> tuple[np.ndarray, np.ndarray]:
    """The ``coefficients`` and ``tests`` of an ``Inference``."""
    loadings, null, is_known = _solution(estimates, encoding, listed)
    units = scales(encoding, listed)
    loadings *= target.scale
    mean = loadings @ estimates.mean
    mean[0] += target.center
    variance, df = estimates.errors(loadings)
    coefficients = np.column_stack([mean / units[:, 0], np.sqrt(variance) / units[:, 0], df])
    coefficients[~is_known] = np.nan

    tests = []
    for rows in type_three(encoding, listed, null, has_intercept=estimates.has_intercept).values():
        if not len(rows):
            tests.append((np.nan, 0, np.nan))
            continue
        used = np.flatnonzero(rows.any(axis=0))
        contrasts = rows[:, used] @ loadings[used]
        covariance = contrasts @ estimates.covariance @ contrasts.T
        joint = _joint(estimates.errors(np.linalg.eigh(covariance)[1].T @ contrasts)[1])
        # The rows' sizes may differ by more than a float's digits, as those of raw powers do.
        se = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
        sizes, axes = np.linalg.eigh(covariance / se / se[:, None])
        squares = (rows @ mean / se @ axes) ** 2 / np.maximum(sizes, 1e-300)
        tests.append((np.mean(squares), len(rows), joint))
    return coefficients, np.reshape(tests, (-1, 3))


def coefficient_loadings(
    estimates: Estimates, encoding: Encoding, listed: Sequence[int], target: TargetScale
) -> np.ndarray:
    """The intercept and the ``listed`` terms as combinations of the estimates, or else NaN."""
    loadings, _, is_known = _solution(estimates, encoding, listed)
    return loadings * np.where(is_known[:, None], target.scale / scales(encoding, listed), np.nan)


def _solution(
    estimates: Estimates, encoding: Encoding, listed: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The uncentred coefficients as combinations of the estimates, with 0 for an aliased term.

    Also return the combinations of uncentred terms that vanish, and which terms have an estimate.
    """
    place = {at: j for j, at in enumerate(listed, 1)}
    known = estimates.design.linear.terms.tolist()
    # The straight line of a curve has no coefficient of its own, and stays centred.
    own = [0, *(k for k, at in enumerate(known, 1) if at in place)]
    rows = [0, *(place[at] for at in known if at in place)]
    is_known = np.isin(np.arange(1 + len(listed)), rows)
    loadings = np.zeros((len(is_known), len(estimates.mean)))
    loadings[rows] = estimates.averaging[own]
    null = np.eye(len(is_known))[:, ~is_known]
    aliases = dict(zip(estimates.aliased, estimates.aliases.T, strict=True))
    for column, j in zip(null.T, np.flatnonzero(~is_known).tolist(), strict=True):
        if listed[j - 1] in aliases:  # else it is constant, and so is encoded as 0
            column[rows] = -aliases[listed[j - 1]][own]
    matrix = uncentred(encoding, listed)
    loadings, null = matrix @ loadings, matrix @ null
    null = np.linalg.solve(null[~is_known].T, null.T).T
    loadings -= null @ loadings[~is_known]
    # Rounding must not hide that each combination ends at its own term.
    null[np.arange(len(null))[:, None] > np.flatnonzero(~is_known)] = 0.0
    null[~is_known] = np.eye(null.shape[1])
    is_known[0] = estimates.has_intercept
    return loadings, null, is_known


def _joint(dofs: np.ndarray) -> float:
    """The F distribution with the mean of so many independent squared t (Fai and Cornelius)."""
    if len(dofs) == 1 or np.ptp(np.minimum(dofs, 1e300)) < 1e-8:
        return float(dofs[0])
    if dofs.min() <= 2:
        return float(dofs.min())
    return 2 + 2 / np.mean(2 / (dofs - 2))
