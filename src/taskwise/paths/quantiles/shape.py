"""Which columns change the shape of the noise, and not only its location and scale."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.stats import chi2, rankdata

from ...tables.encoding import Term
from ..first_stage.location_scale import Moments

_ORDERS = 4  # of the polynomials: a shift, a stretch, a skew and the weight of the tails
_MOST_TERMS = 24  # a step of the path costs the square of its features
_FALSE_ALARMS = 0.002  # the chance of taking any column where none matters


class PathInputs(NamedTuple):
    """What the path sees of a row: its location, its log scale, and some of its own terms."""

    terms: np.ndarray
    limits: np.ndarray  # (2, n_inputs): the path is not extrapolated beyond them
    fades: bool = False  # for new groups, and only on features that are centred

    @classmethod
    def learn(cls, terms: np.ndarray, x: np.ndarray, moments: Moments, *, fades: bool) -> Self:
        inputs = cls(terms, np.array([-np.inf, np.inf])).read(x, moments)
        limits = np.quantile(inputs, [0, 1], axis=0)
        # A column's extremes may be wild, and are values of single rows.
        limits[:, 2:] = np.quantile(inputs[:, 2:], [0.002, 0.998], axis=0).reshape(2, -1)
        return cls(terms, limits, fades)

    def read(self, x: np.ndarray, moments: Moments) -> np.ndarray:
        inputs = np.column_stack([moments.location, np.log(moments.scale), x[:, self.terms]])
        return np.clip(inputs, *self.limits)

    def shares(self, moments: Moments) -> np.ndarray:
        """Return the share of each row's variance that the training rows' shapes speak for.

        Most of a new group's is its unknown level. That part gets the average shape, and not the
        one at the largest scale seen, which rests on a few rows.
        """
        if not self.fades:
            return np.ones(len(moments.scale))
        return np.minimum(np.exp(self.limits[1, 1]) / moments.scale, 1.0) ** 2


def find_shape_terms(
    terms: Sequence[Term], x: np.ndarray, residuals: np.ndarray, known: np.ndarray, inflation: float
) -> np.ndarray:
    """Return the positions of the terms that the distribution of standardised residuals follows.

    This is Neyman's smooth test, by forward selection. Legendre polynomials of the residuals'
    ranks are regressed on a column, beside the features that the path has ``known`` so far. The
    statistic is divided by ``inflation``, for rows that are not independent.
    """
    scores = legvander(2 * (rankdata(residuals) - 0.5) / len(residuals) - 1, _ORDERS)[:, 1:]
    scores *= np.sqrt(2 * np.arange(1, _ORDERS + 1) + 1)
    candidates = _candidates(terms, x)
    chosen: list[int] = []
    while candidates:
        basis = _orthonormal(np.column_stack([np.ones(len(x)), known, x[:, chosen]]))
        left = scores - basis @ (basis.T @ scores)
        excess = []
        for _, features in candidates:
            axes = _orthonormal(features - basis @ (basis.T @ features))
            dof = _ORDERS * max(axes.shape[1], 1)
            critical = chi2.isf(_FALSE_ALARMS / len(candidates), dof)
            excess.append(np.sum((axes.T @ left) ** 2) / inflation - critical)
        if max(excess) <= 0:
            break
        at, _ = candidates.pop(int(np.argmax(excess)))
        chosen += at[: _MOST_TERMS - len(chosen)]
        if len(chosen) == _MOST_TERMS:
            break
    return np.array(chosen, dtype=np.intp)


def _candidates(terms: Sequence[Term], x: np.ndarray) -> list[tuple[list[int], np.ndarray]]:
    """Return each number with three curves of its rank, and each category's commonest levels."""
    by_column: dict[object, list[int]] = {}
    spreads = x.std(axis=0) * (np.ptp(x, axis=0) > 0)
    for at in np.argsort(-spreads.round(9), kind="stable")[: np.count_nonzero(spreads)]:
        term = terms[at]
        key = at if term.kind in ("numeric", "wave") else (term.column, term.kind)
        by_column.setdefault(key, []).append(int(at))
    candidates = []
    for at in (each[: _MOST_TERMS // 2] for each in by_column.values()):
        features = x[:, at]
        if len(at) == 1:
            features = np.cos(np.pi * np.outer(rankdata(features) / len(x), [1, 2, 3]))
        candidates.append((at, features))
    return candidates


def _orthonormal(features: np.ndarray) -> np.ndarray:
    values, axes = np.linalg.eigh(features.T @ features)
    kept = values > 1e-8 * len(features)
    return features @ (axes[:, kept] / np.sqrt(values[kept]))
