"""How the shared curves and kernel move with each linear term, on average over the rows.

A coefficient is the term's own, plus this. It is then what the model's predictions say when that
column alone changes: the average slope of a number, and the average difference of a category.
"""

from collections.abc import Sequence

import numpy as np

from ..tables.bases import RBFBasis, distinct_rows, gaussian_kernel
from ..tables.encoding import Term
from .terms import Design, Part

_MOST_ROWS = 4096
_STEP = 1e-5  # of a term's range


def average_slopes(
    design: Design, terms: Sequence[Term], x: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Shape (n_linear, smooth features): what each feature adds to each linear coefficient.

    The first row, the intercept's, leaves the rest of every feature with a mean of zero.
    """
    parts, linear = design.smooth_parts, design.linear.terms
    if not parts:
        return np.empty((design.n_linear, 0))
    x, weight = _distinct(x, weight)
    slopes = np.hstack([_slopes(part, terms, x, weight)[linear] for part in parts])
    means = np.concatenate([weight @ part.features(x) * (part.by is None) for part in parts])
    return np.vstack([means - weight @ x[:, linear] @ slopes, slopes])


def _distinct(x: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows with their shares of the weight, evenly thinned if they are many."""
    first, row = distinct_rows(x)
    mass = np.bincount(row, weight) / weight.sum()
    if len(first) <= _MOST_ROWS:
        return x[first], mass
    picks = np.searchsorted(np.cumsum(mass), (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS)
    return x[first[picks]], np.full(_MOST_ROWS, 1 / _MOST_ROWS)


def _slopes(part: Part, terms: Sequence[Term], x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Shape (terms, the part's width)."""
    result = np.zeros((len(terms), part.width))
    if part.basis is None or not part.width or part.by is not None:
        return result
    # A curve is level beyond its ends, so the differences stay within them.
    low, high = x.min(axis=0), x.max(axis=0)
    below, above = (np.clip(x + side * _STEP * (high - low), low, high) for side in (-1, 1))
    steps = np.maximum(above - below, 1e-300)[:, part.terms]
    if not isinstance(part.basis, RBFBasis):
        result[part.terms] = weight / steps[:, 0] @ (part.features(above) - part.features(below))
        return result

    landmarks, gamma, inputs = part.basis.landmarks, part.basis.gamma, part.inputs(x)
    kernel = gaussian_kernel(inputs, landmarks, gamma)
    rates = weight[:, None] * (part.inputs(above) - part.inputs(below)) / steps
    slopes = 2 * gamma * (rates.T @ kernel * landmarks.T - (rates * inputs).T @ kernel)
    for own, settings in _settings(part, terms, x):
        rest = np.delete(np.arange(len(part.terms)), own)
        means = gaussian_kernel(part.inputs(settings)[:, own], landmarks[:, own], gamma)
        means *= weight @ gaussian_kernel(inputs[:, rest], landmarks[:, rest], gamma)
        step = np.ptp(settings[:, part.terms[own]], axis=0)[:, None]
        slopes[own] = (means - means[0])[-len(own) :] / step
    result[part.terms] = slopes @ part.basis.projection
    return result


def _settings(
    part: Part, terms: Sequence[Term], x: np.ndarray
) -> list[tuple[list[int], np.ndarray]]:
    """For each category, and each term of two values: its positions among the part's terms, and
    encoded rows at each of its values, starting with the reference."""
    result, own = [], [terms[at] for at in part.terms]
    for j, (at, term) in enumerate(zip(part.terms, own, strict=True)):
        ends = np.array([x[:, at].min(), x[:, at].max()])
        levels = [k for k, t in enumerate(own) if t.column == term.column and t.kind == "level"]
        if j in levels and len(levels) > 1:
            if j == levels[0]:
                settings = np.zeros((len(levels), len(terms)))
                settings[:, part.terms[levels]] = np.eye(len(levels)) - [
                    own[k].center for k in levels
                ]
                result.append((levels, settings))
        elif ends[0] < ends[1] and (j in levels or np.isin(x[:, at], ends).all()):
            result.append(([j], np.outer(ends, np.arange(len(terms)) == at)))
    return result
