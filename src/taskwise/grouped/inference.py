"""The linear coefficients in the user's units, with their errors and tests."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf

from ..tables.encoding import Encoding
from .values import Estimates, TargetScale

# A term is aliased when the terms before it leave less than this share of its information.
_ALIASED = 1e-8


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


def raw_terms(encoding: Encoding, positions: Sequence[int]) -> np.ndarray:
    """The matrix that turns coefficients of 1 and these encoded terms into those of raw values."""
    matrix, place = (
        np.zeros((len(positions) + 1,) * 2),
        {at: j for j, at in enumerate(positions, 1)},
    )
    matrix[0, 0], first_product = 1.0, len(encoding.terms) - len(encoding.products)
    for at, j in place.items():
        term = encoding.terms[at]
        matrix[j, j], matrix[0, j] = 1 / term.scale, -term.center / term.scale
        if term.kind == "product":
            first, second, first_shift, second_shift = encoding.products[at - first_product]
            a, b = encoding.terms[first], encoding.terms[second]
            a_zero, b_zero = first_shift - a.center / a.scale, second_shift - b.center / b.scale
            matrix[0, j] = a_zero * b_zero
            for factor, share in ((first, b_zero / a.scale), (second, a_zero / b.scale)):
                if factor in place:
                    matrix[place[factor], j] = share
    return matrix


def infer(
    estimates: Estimates, encoding: Encoding, columns: Sequence[Hashable], target: TargetScale
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ``listed``, ``coefficients`` and ``tests`` of an ``Inference``."""
    terms, wanted = encoding.terms, set(columns)
    listed = [
        at
        for at, term in enumerate(terms)
        if term.kind == "product" or (term.column in wanted and not term.is_reference)
    ]
    positions = estimates.design.linear.terms.tolist()
    to_units = target.scale * raw_terms(encoding, positions) @ estimates.averaging
    mean, loadings = to_units @ estimates.mean, to_units @ estimates.covariance
    mean[0] += target.center
    covariance = loadings @ to_units.T

    def freedom(contrasts: np.ndarray, variance: np.ndarray) -> np.ndarray:
        if estimates.slopes is None:
            return np.full(len(variance), np.inf)
        errors = np.vecdot(contrasts @ estimates.slopes, contrasts) / variance
        return 2 / np.maximum(np.sum(errors**2, axis=0), 1e-300)

    variance = np.maximum(covariance.diagonal(), 1e-300)
    dofs = freedom(loadings, variance)
    coefficients = np.full((1 + len(listed), 3), np.nan)
    rows = [0, *(1 + np.searchsorted(listed, positions))]
    coefficients[rows] = np.column_stack([mean, np.sqrt(variance), dofs])

    tests = []
    for column in dict.fromkeys(terms[at].column for at in listed):
        contrasts = _hypothesis(encoding, positions, column)
        if not len(contrasts):
            tests.append((np.nan, 0, np.nan))
        elif np.count_nonzero(contrasts) == 1:
            estimate, se, df = coefficients[rows[contrasts[0].argmax()]]
            tests.append(((estimate / se) ** 2, 1, df))
        else:
            sizes, axes = np.linalg.eigh(contrasts @ covariance @ contrasts.T)
            sizes, independent = np.maximum(sizes, 1e-300), axes.T @ contrasts
            statistic = np.mean((independent @ mean) ** 2 / sizes)
            df = _joint(freedom(independent @ loadings, sizes))
            tests.append((statistic, len(sizes), df))
    return np.array(listed, dtype=int), coefficients, np.reshape(tests, (-1, 3))


def _hypothesis(encoding: Encoding, positions: Sequence[int], column: Hashable) -> np.ndarray:
    """Type III: a column's effect is averaged over the levels of a category it interacts with."""
    terms, first_product = encoding.terms, len(encoding.terms) - len(encoding.products)
    mine = [at for at in positions if terms[at].column == column]
    # A number is tested for its slope; whether it is missing is another matter.
    mine = [at for at in mine if terms[at].kind != "missing"] or mine
    contrasts = np.zeros((len(mine), 1 + len(positions)))
    for j, at in enumerate(positions, 1):
        if at in mine:
            contrasts[mine.index(at), j] = 1.0
        elif at >= first_product:
            first, second = encoding.products[at - first_product][:2]
            for own, other in ((first, second), (second, first)):
                if own in mine and terms[other].kind == "level":
                    source = next(s for s in encoding.sources if s.column == terms[other].column)
                    contrasts[mine.index(own), j] = 1 / len(np.asarray(source.levels))
    return contrasts


def _joint(dofs: np.ndarray) -> float:
    """The F distribution with the mean of so many independent squared t (Fai and Cornelius)."""
    if dofs.min() <= 2 or len(dofs) == 1:
        return float(dofs.min())
    excess = np.mean(2 / (dofs - 2))
    return 2 + 2 / excess if excess > 0 else np.inf
