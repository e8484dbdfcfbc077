"""A backfitted model, laid out as the matrices that its tests need."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..backfitting.backfit_model import BackfitModel
from ..backfitting.parts import ridge_form
from ..backfitting.svr_model import SVRModel, encode_points
from ..estimator import model_of
from ..solvers.svr.kernel import Kernel, KernelColumns, Points
from ..tables.bases import distinct_rows
from ..tables.data import Data
from ..tables.encoding import Term

# Kernels are exact up to this many distinct rows, and Nyström approximations beyond.
LANDMARKS = 600
# The test of the tasks looks at the slopes of at most this many terms.
MAX_SLOPES = 16


class Layout(NamedTuple):
    """Unweighted matrices with one row for each training row."""

    linear: np.ndarray  # without the intercept; no columns for task means
    terms: list[Term]  # of ``linear``
    also_smooth: np.ndarray  # which of those terms the smooth part has too
    task_means: bool
    smooth: np.ndarray  # features whose inner products are the smoother's kernel
    pooled: np.ndarray  # the same, were all tasks alike
    penalty: float | None  # the smoother's own ridge penalty
    varying: np.ndarray  # the columns whose slopes could differ by task


def backfit_layout(model: BackfitModel, data: Data) -> Layout:
    method, encoding = model.method, model.schema.encoding
    x, inputs = encoding.transform(data.frame), method.smooth.read(data.frame)
    smoother, penalty = model_of(model.smoother), None
    smooth = pooled = x[:, :0]
    if smoother is None and method.smooth.labels:
        raise ValueError(
            "Backfitting stopped before its smoother was kept, so there is no smooth part to "
            "test. Fit with stop='converged', or with smooth=[]."
        )
    if isinstance(smoother, SVRModel):
        points, point_of = encode_points(smoother.schema, inputs)
        kernel = smoother.kernel
        within = Kernel(0.0, 1, kernel.gamma and kernel.gamma * kernel.within_weight)
        smooth, pooled = (_svr_features(k, points)[point_of] for k in (kernel, within))
    elif smoother is not None:
        function, penalty = ridge_form(smoother)
        first, point_of = distinct_rows(inputs)
        rows = inputs[first]
        smooth = pooled = _kernel_features(lambda at: function(rows, rows[at]), len(rows))[point_of]
    terms, linear = encoding.terms, method.linear.labels if method.linear else ()
    chosen, also_smooth = linear_terms(terms, linear, method.smooth.labels)
    return Layout(
        linear=x[:, chosen],
        terms=[terms[at] for at in chosen],
        also_smooth=also_smooth,
        task_means=method.linear is None,
        smooth=smooth,
        pooled=pooled,
        penalty=penalty,
        varying=x[:, slope_terms(terms, [term.column for term in terms])],
    )


def linear_terms(
    terms: Sequence[Term], linear: Sequence[Hashable], smooth: Sequence[Hashable]
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the linear part's terms, and which of them the smooth part has too."""
    chosen = np.flatnonzero([term.column in linear and not term.is_reference for term in terms])
    return chosen, np.array([terms[at].column in smooth for at in chosen.tolist()], dtype=bool)


def slope_terms(terms: Sequence[Term], columns: Sequence[Hashable]) -> list[int]:
    """The positions of the terms whose slopes are tested: whole columns, the narrowest first."""
    wanted = set(columns)
    widths = Counter(term.column for term in terms if term.column in wanted)
    ordered = sorted(widths, key=widths.__getitem__)
    fits = np.cumsum([widths[column] for column in ordered]) <= MAX_SLOPES
    kept = set(compress(ordered, fits))
    return [at for at, term in enumerate(terms) if term.column in kept]


def _svr_features(kernel: Kernel, points: Points) -> np.ndarray:
    return _kernel_features(
        lambda at: KernelColumns(kernel, points.take(at)).rows(points), len(points.tasks)
    )


def _kernel_features(columns_at: Callable[[np.ndarray], np.ndarray], n: int) -> np.ndarray:
    """Features whose inner products are a kernel, given a function for its matrix's columns."""
    landmarks = np.unique(np.linspace(0, n - 1, LANDMARKS).round().astype(int))
    columns = columns_at(landmarks)
    sizes, axes = np.linalg.eigh(columns[landmarks])
    kept = sizes > 1e-10 * sizes[-1]
    return columns @ (axes[:, kept] / np.sqrt(sizes[kept]))
