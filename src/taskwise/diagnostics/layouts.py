"""A fitted additive or backfitted model, laid out as the matrices that its tests need."""

from collections.abc import Callable, Hashable, Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from ..additive.backfit_model import BackfitModel
from ..additive.design import plan_design
from ..additive.model import AdditiveModel
from ..additive.observations import Survey, observe
from ..additive.parts import ridge_form
from ..additive.svr_model import SVRModel, encode_points
from ..estimator import model_of
from ..solvers.gaussian.rows import ShardedRows
from ..solvers.svr_kernel import Kernel, KernelColumns, Points
from ..tables.bases import distinct_rows
from ..tables.data import Data
from ..tables.encoding import Encoding, Term

# Kernels are exact up to this many distinct rows, and Nyström approximations beyond.
LANDMARKS = 600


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
    effects: np.ndarray  # each task's random effects are these features times standard normals
    noise_sd: np.ndarray  # by row: the units of ``effects``


@singledispatch
def layout_of(model: Any, data: Data) -> Layout:
    raise TypeError(f"A {type(model).__name__} has no linear and smooth parts.")


@layout_of.register
def _additive(model: AdditiveModel, data: Data) -> Layout:
    roles, encoding = model.roles, model.schema.encoding
    x, codes = model.encode(data.frame)
    # The fitted design has lost the curves that did not help, and a test must not be chosen by y.
    survey = Survey.take(data, model.schema.task_column)
    rows = ShardedRows.merged(observe(data, survey, encoding, model.target))
    design = plan_design(rows, encoding.terms, roles, standardize=model.standardize).design
    blocks = [_unit_size(part.features(x), data.weights) for part in design.smooth_parts]
    smooth = np.hstack([x[:, :0], *blocks])
    sizes, axes = np.linalg.eigh(model.variances.random_covariance(model.design.task_blocks))
    scale = model.target.scale
    return Layout(
        *_linear_part(x, encoding, roles.linear, roles.smooth),
        task_means=False,
        smooth=smooth,
        pooled=smooth,
        penalty=None,
        varying=x[:, [term.column in roles.varying for term in encoding.terms]],
        effects=scale * model.design.task_features(x) @ (axes * np.sqrt(np.maximum(sizes, 0.0))),
        noise_sd=scale * np.sqrt(model.noise[codes]),
    )


@layout_of.register
def _backfit(model: BackfitModel, data: Data) -> Layout:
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
    return Layout(
        *_linear_part(
            x, encoding, method.linear.labels if method.linear else (), method.smooth.labels
        ),
        task_means=method.linear is None,
        smooth=smooth,
        pooled=pooled,
        penalty=penalty,
        varying=x,
        effects=x[:, :0],
        noise_sd=np.ones(len(x)),
    )


def _linear_part(
    x: np.ndarray, encoding: Encoding, linear: Sequence[Hashable], smooth: Sequence[Hashable]
) -> tuple[np.ndarray, list[Term], np.ndarray]:
    chosen = [term.column in linear and not term.is_reference for term in encoding.terms]
    terms = [term for term, wanted in zip(encoding.terms, chosen, strict=True) if wanted]
    return x[:, chosen], terms, np.array([term.column in smooth for term in terms], dtype=bool)


def _unit_size(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    centred = features - weights @ features / weights.sum()
    return centred / (np.sqrt(np.average(np.sum(centred**2, axis=1), weights=weights)) or 1.0)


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
