"""From a problem to the arrays that the walk reads: ordered, rotated and measured."""

from typing import NamedTuple

import numpy as np

from ..threads import map_threads
from .problem import Bounds, Problem
from .state import Design

_BLOCK_ROWS = 16_384  # whose intermediate results stay in the processor's cache
_ROWS_TO_SORT = 50_000  # fewer fit in that cache in any order


class Prepared(NamedTuple):
    """The design's features are ``(X - origin) @ mixing``, and its rows those of ``bounds``."""

    design: Design
    bounds: Bounds
    origin: np.ndarray
    mixing: np.ndarray


def blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, n_rows, _BLOCK_ROWS)]


def prepare(problem: Problem, mixing: np.ndarray, *, with_gradients: bool) -> Prepared:
    """``mixing`` maps the columns to features on whose weights the penalty is ½‖w‖²."""
    X, n_rows = problem.X, len(problem.X)
    origin = np.median(X[:: 1 + n_rows // 500], axis=0)
    order, bounds = _neighbours_together(problem)
    rotation = _rotation(X, origin, mixing)
    mixing = mixing if rotation is None else mixing @ rotation
    target = problem.target[order] - problem.center
    features = np.empty((n_rows, mixing.shape[1] + 1))
    summed = np.empty((n_rows, 1 + with_gradients * X.shape[1]))

    def fill(block: slice) -> np.ndarray:
        centred = X.take(order[block], axis=0) - origin
        features[block, :-1], features[block, -1] = centred @ mixing, 1.0
        summed[block, 0], summed[block, 1:] = target[block], centred[:, : summed.shape[1] - 1]
        return np.einsum("ij,ij->j", features[block], features[block])

    lengths = np.sqrt(sum(map_threads(fill, blocks(n_rows))))[:-1]
    # Rounding is all that a rotation leaves of collinear columns.
    alive = lengths > (0 if rotation is None else 1e-14 * lengths.max())
    if not alive.all():
        features = features.compress(np.append(alive, True), axis=1)
    metric = np.append(lengths[alive] * np.sqrt(alive.sum() / n_rows), 1.0)
    reach = np.concatenate(
        map_threads(lambda block: np.sqrt(features[block] ** 2 @ metric**-2), blocks(n_rows))
    )
    design = Design(features, target, summed, metric, reach)
    return Prepared(design, bounds, origin, mixing[:, alive])


def _neighbours_together(problem: Problem) -> tuple[np.ndarray, Bounds]:
    """Return an order of the rows, by their residuals from a rough fit, and the bounds in it.

    The walk reads the rows near its fit again and again, and is faster when they lie together.
    Rows that come and go, as in a window of time, are already in the order in which they are read.
    """
    X, target, bounds = problem[:3]
    always = len(bounds.row) == len(X) and np.equal(bounds.span.T, problem.span).all()
    if len(X) < _ROWS_TO_SORT or not always:
        return np.arange(len(X)), bounds
    sample = slice(None, None, 1 + len(X) // 5_000)
    slopes = np.linalg.lstsq(X[sample] - X[sample].mean(axis=0), target[sample])[0]
    order = np.argsort(target - X @ slopes)
    low, high = (each.take(order, axis=1) for each in (bounds.low, bounds.high))
    return order, bounds._replace(low=low, high=high)


def _rotation(X: np.ndarray, origin: np.ndarray, mixing: np.ndarray) -> np.ndarray | None:
    """Return the rotation that makes the features uncorrelated, if that is safe.

    A rotation leaves the penalty as it is. Uncorrelated columns tighten the bound behind the
    working sets, and of collinear ones only as many remain as there are directions.
    """

    def gram_of(block: slice) -> np.ndarray:
        features = (X[block] - origin) @ mixing
        return features.T @ features

    if is_wide := mixing.shape[1] > len(X):
        features = (X - origin) @ mixing
        squares = np.einsum("ij,ij->j", features, features)
    else:
        gram = sum(map_threads(gram_of, blocks(len(X))))
        squares = np.diag(gram)
    # Mixing columns of very different sizes would drown the small ones in rounding.
    if not squares.any() or squares.max() >= 1e8 * squares[squares > 0].min():
        return None
    if is_wide:
        return np.linalg.svd(features, full_matrices=False).Vh.T
    return np.linalg.eigh(gram).eigenvectors
