"""The terms that a specification starts from, and those that the data may add to it."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..solvers.mixed.rows import Rows
from ..tables.bases import RBFBasis, SplineBasis
from ..tables.encoding import Term, column_name
from .options import Roles
from .shapes import learn_rough_curve, learn_warp
from .specification import Specification
from .terms import NO_TERMS, Design, Part, Structure

_SHARED_KERNEL_RANK, _TASK_KERNEL_RANK, _TASK_CURVE_RANK = 200, 24, 12
# Each free variance fits about one row of the noise. Where the shared curves' would add up to more
# than this share of the rows, a curve joins only by passing a test.
_CURVE_LOAD = 0.04
# So does it where their features times the rows are more than this, since every later fit of the
# search would carry the idle ones.
_UNTESTED_SIZE = 2**22


class Candidate(NamedTuple):
    grouping: int
    part: Part


class Plan(NamedTuple):
    baseline: Structure  # the linear part, the levels and the named slopes
    start: Structure  # and the shared curves that need pass no test
    curves: list[Part]  # the shared ones that must
    slopes: list[Candidate]
    task_curves: list[Candidate]  # and kernels


class Smooth(NamedTuple):
    """The shared smooth parts of some columns."""

    trends: Part | None
    curves: list[Part]
    kernel: Part | None


def plan_terms(
    spec: Specification, terms: Sequence[Term], moving: np.ndarray, rows: Rows, standardize: bool
) -> Plan:
    """``moving`` marks the terms that take more than one value. The bases follow ``rows``."""
    smooth = learn_smooth(rows.x, rows.weight, terms, spec.roles, standardize)
    designs, slopes, task_curves = [], [], []
    for g, (columns, is_named) in enumerate(spec.varying):
        own = slope_parts(terms, moving, columns)
        designs.append(Design(NO_TERMS).with_parts(own if is_named else []))
        within = moves_within(rows.x, rows.levels[:, g]) & _belong(terms, columns)
        slopes += [Candidate(g, part) for part in own if within[part.terms].any() and not is_named]
        curved = [part for part in smooth.curves if within[part.terms[0]]]
        parts = [each for curve in curved for each in _task_curves(curve, rows)]
        if smooth.kernel is not None:
            parts += _task_kernel(smooth.kernel, within, terms, rows)
        task_curves += [Candidate(g, part) for part in parts]
    designs[0] = replace(designs[0], linear=linear_part(terms, moving, spec))
    baseline = Structure(tuple(designs), (0,) * len(designs), True)
    is_few = len(smooth.curves) <= max(2, _CURVE_LOAD * rows.weight.sum())
    is_few = is_few and len(rows.y) * sum(each.width for each in smooth.curves) <= _UNTESTED_SIZE
    curves = tuple(smooth.curves) if is_few else ()
    design = replace(designs[0], trends=smooth.trends, curves=curves, kernel=smooth.kernel)
    rest = [] if is_few else smooth.curves
    return Plan(baseline, baseline.with_design(0, design), rest, slopes, task_curves)


def linear_part(terms: Sequence[Term], usable: np.ndarray, spec: Specification) -> Part:
    wanted = _belong(terms, [*spec.roles.linear, *spec.interactions])
    return replace(NO_TERMS, terms=np.flatnonzero(usable & wanted))


def slope_parts(
    terms: Sequence[Term], usable: np.ndarray, columns: Sequence[Hashable]
) -> list[Part]:
    """One part for each of the columns that has a ``usable`` term."""
    positions = [np.flatnonzero(usable & _belong(terms, [column])) for column in columns]
    return [
        Part(f"slope of {column_name(column)}", "linear", at)
        for column, at in zip(columns, positions, strict=True)
        if len(at)
    ]


def learn_smooth(
    x: np.ndarray, weight: np.ndarray, terms: Sequence[Term], roles: Roles, standardize: bool
) -> Smooth:
    """A spline for each numeric column in ``roles.smooth``, and a kernel on them all."""
    smooth = np.flatnonzero(_belong(terms, roles.smooth) & (np.ptp(x, axis=0) > 0))
    if not len(smooth):
        return Smooth(None, [], None)
    numeric = [at for at in smooth.tolist() if terms[at].kind == "numeric"]
    # Through two values, a line is the only curve.
    numeric = [
        at for at in numeric if ((x[:, at].min() < x[:, at]) & (x[:, at] < x[:, at].max())).any()
    ]
    warps = {at: learn_warp(x[:, at], weight) for at in numeric}
    # A few columns can afford detailed curves; hundreds must share a fixed number of features.
    share = max(len(warps), 1)
    rank, curves = min(max(120 // share, 10), 24, 600 // share), []
    for at, warp in warps.items():
        part = Part(f"curve of {terms[at].name}", "curve", np.array([at]), warps=(warp,))
        basis = SplineBasis.learn(part.inputs(x)[:, 0], weight, rank=rank)
        curves += [replace(part, basis=basis)] if basis.rank else []

    own = tuple(warps.get(at) if standardize else None for at in smooth.tolist())
    kernel = Part("kernel", "kernel", smooth, warps=own)
    inputs = kernel.inputs(x)
    stretch = np.array([1.0 if standardize else terms[at].scale for at in smooth.tolist()])
    for column in np.flatnonzero([warp is not None for warp in own]):
        stretch[column] = np.cov(inputs[:, column], aweights=weight, ddof=0) ** -0.5
    radial = RBFBasis.learn(inputs * stretch, weight, rank=_SHARED_KERNEL_RANK)
    # A kernel with as many features as rows could pass for noise.
    kernel = replace(kernel, basis=radial.first(max(int(weight.sum() / 3), 3)), stretch=stretch)
    # A curve is only the bend, so a smooth column that is not linear too needs a trend.
    trends = smooth[~_belong(terms, roles.linear)[smooth]]
    return Smooth(Part("smooth trends", "linear", trends) if len(trends) else None, curves, kernel)


def _belong(terms: Sequence[Term], columns: Sequence[Hashable]) -> np.ndarray:
    wanted = set(columns)
    return np.array([term.column in wanted for term in terms], dtype=bool)


def moves_within(x: np.ndarray, level: np.ndarray) -> np.ndarray:
    """For each term, whether it changes within some level. With a single level, none counts."""
    first = np.empty(level.max() + 1, dtype=np.intp)
    first[level] = np.arange(len(level))
    return np.any(np.abs(x - x[first[level]]) > 1e-9, axis=0) & (np.ptp(level) > 0)


def _task_curves(curve: Part, rows: Rows) -> tuple[Part, Part]:
    """A smooth and a rough candidate for each task's own curve of a column."""
    rough = learn_rough_curve(curve.inputs(rows.x)[:, 0], rows.weight, _TASK_CURVE_RANK)
    return (
        replace(curve.trimmed(np.ones(_TASK_CURVE_RANK)), name=f"task {curve.name}"),
        replace(curve, name=f"rough task {curve.name}", basis=rough),
    )


def _task_kernel(kernel: Part, within: np.ndarray, terms: Sequence[Term], rows: Rows) -> list[Part]:
    """On the shared kernel's columns that change within levels, unless slopes say as much."""
    assert kernel.stretch is not None
    if not (chosen := within[kernel.terms]).any():
        return []
    warps = tuple(warp for warp, is_in in zip(kernel.warps, chosen, strict=True) if is_in)
    part = Part("task kernel", "kernel", kernel.terms[chosen], None, kernel.stretch[chosen], warps)
    basis = RBFBasis.learn(part.inputs(rows.x), rows.weight, rank=64)
    n_linear = 1 + sum(not terms[at].is_reference for at in part.terms)
    return [replace(part, basis=basis.first(_TASK_KERNEL_RANK))] if basis.rank > n_linear else []
