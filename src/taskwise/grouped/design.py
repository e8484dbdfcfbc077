"""The additive model's features: named parts, each with one prior variance."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from ..solvers.gaussian.rows import Rows, ShardedRows
from ..tables.bases import RBFBasis, SplineBasis
from ..tables.encoding import Term, column_name
from .options import Roles
from .shapes import learn_rough_curve, learn_warp

SHARED_KERNEL_RANK = 200
TASK_KERNEL_RANK = 24
TASK_CURVE_RANK = 12
# Work grows with the square of the task features, so past this many slopes the data choose.
MAX_SLOPES = 64
# Each free variance fits a little of the noise: about one degree of freedom for a shared curve,
# and the root of the number of tasks for a slope. Where these would add up to more than this
# share of the rows, a curve or slope gets a variance of its own only by passing a test.
_CURVE_LOAD, _SLOPE_LOAD = 0.04, 0.1
# Knots and landmarks are placed among about this many rows at most.
_BASIS_ROWS = 2**16


@dataclass(frozen=True, eq=False)
class Part:
    """Features of some of the encoded terms."""

    name: str
    kind: Literal["constant", "linear", "curve", "kernel"]
    terms: np.ndarray  # positions in the encoding
    basis: SplineBasis | RBFBasis | None = None
    stretch: np.ndarray | None = None  # multiplies a kernel's terms before distances are taken
    warps: tuple[SplineBasis | None, ...] = ()  # added to the terms before a basis sees them

    @property
    def width(self) -> int:
        if self.basis is not None:
            return self.basis.rank
        return 1 if self.kind == "constant" else len(self.terms)

    def features(self, x: np.ndarray) -> np.ndarray:
        """Shape (n, width) for encoded rows ``x``."""
        if self.kind == "constant" or self.width == 0:
            return np.ones((len(x), self.width))
        if isinstance(self.basis, SplineBasis):
            return self.basis.transform(_warped(x[:, self.terms], self.warps)[:, 0])
        if isinstance(self.basis, RBFBasis):
            return self.basis.transform(_warped(x[:, self.terms], self.warps) * self.stretch)
        return x.take(self.terms, axis=1)

    def change_beyond(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows past an end of a curve, and how its features change over as long a way inside.

        A curve keeps its last value out there, so this is the scale of what it then misses.
        """
        if not isinstance(self.basis, SplineBasis):
            return np.array([], dtype=int), np.empty((0, self.width))
        values, ends = _warped(x[:, self.terms], self.warps)[:, 0], self.basis.knots[[0, -1]]
        rows = np.flatnonzero((values < ends[0]) | (values > ends[1]))
        edge = np.clip(values[rows], *ends)
        change = self.basis.transform(edge) - self.basis.transform(2 * edge - values[rows])
        return rows, change * np.maximum(np.abs(values[rows] - edge) / np.ptp(ends), 1)[:, None]

    def trimmed(self, useful: np.ndarray) -> Self:
        """Without the features of its basis that come after the last ``useful`` one."""
        if self.basis is None:
            return self
        return replace(self, basis=self.basis.first(int(np.flatnonzero(np.r_[True, useful])[-1])))


INTERCEPT = Part("intercept", "constant", np.array([], dtype=int))
LEVEL = replace(INTERCEPT, name="level")


@dataclass(frozen=True, eq=False)
class Design:
    """The parts beside the shared intercept and each task's level. Each is one block."""

    linear: Part
    trends: Part | None = None  # the lines of smooth columns that are not linear too
    curves: tuple[Part, ...] = ()
    kernel: Part | None = None
    random_slopes: tuple[Part, ...] = ()
    task_kernel: Part | None = None
    task_curves: tuple[Part, ...] = ()

    @property
    def smooth_parts(self) -> tuple[Part, ...]:
        return tuple(filter(None, [self.trends, *self.curves, self.kernel]))

    @property
    def shared_parts(self) -> tuple[Part, ...]:
        return INTERCEPT, self.linear, *self.smooth_parts

    @property
    def task_parts(self) -> tuple[Part, ...]:
        return LEVEL, *self.random_slopes, *filter(None, [self.task_kernel, *self.task_curves])

    @property
    def shared_blocks(self) -> np.ndarray:
        return _blocks(self.shared_parts)

    @property
    def task_blocks(self) -> np.ndarray:
        return _blocks(self.task_parts)

    @property
    def n_linear(self) -> int:
        """How many shared features are the intercept and the linear part."""
        return 1 + self.linear.width

    @property
    def n_random_linear(self) -> int:
        """How many task features are the level and the slopes."""
        return 1 + sum(part.width for part in self.random_slopes)

    def shared_features(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.features(x) for part in self.shared_parts], axis=1)

    def task_features(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.features(x) for part in self.task_parts], axis=1)

    def without_smooth(self) -> Self:
        """With the intercept and the linear part as its only shared parts."""
        return replace(self, trends=None, curves=(), kernel=None)

    def trim_shared(self, useful: np.ndarray) -> Self:
        """Cut each shared basis after its last feature in the mask ``useful``."""
        trim = partial(_trimmed, self.shared_parts, useful)
        kernel = self.kernel and trim(self.kernel)
        return replace(self, curves=tuple(map(trim, self.curves)), kernel=kernel)

    def trim_tasks(self, useful: np.ndarray) -> Self:
        """The same for the tasks' bases."""
        trim = partial(_trimmed, self.task_parts, useful)
        kernel = self.task_kernel and trim(self.task_kernel)
        return replace(self, task_curves=tuple(map(trim, self.task_curves)), task_kernel=kernel)


class Plan(NamedTuple):
    """The design to start from, and the parts that join it only if the data ask."""

    design: Design
    curves: list[Part]
    slopes: list[Part]
    task_curves: list[Part]
    keeps_slopes: bool  # the user named them


def plan_design(
    all_rows: ShardedRows,
    terms: Sequence[Term],
    roles: Roles,
    *,
    standardize: bool,
    keep_slopes: bool = False,
) -> Plan:
    """Lay out the features for standardised rows. With ``keep_slopes``, none need pass a test."""
    step = int(np.ceil(all_rows.lengths.sum() / _BASIS_ROWS))
    surveys = all_rows.shards.collect(partial(_survey, step))
    x, frequency, ranges, within = map(np.concatenate, zip(*surveys, strict=True))
    n, n_tasks = all_rows.counts.sum(), len(all_rows.counts)

    def positions(columns: Sequence[Hashable], usable: np.ndarray) -> np.ndarray:
        wanted = set(columns)
        return np.flatnonzero(usable & np.array([term.column in wanted for term in terms], bool))

    def kernel(name: str, chosen: np.ndarray, landmarks: int, rank: int) -> Part | None:
        if not len(chosen):
            return None
        own = tuple(warps.get(at) if standardize else None for at in chosen)
        inputs = _warped(x[:, chosen], own)
        stretch = np.array([1.0 if standardize else terms[at].scale for at in chosen])
        for column in np.flatnonzero([warp is not None for warp in own]):
            stretch[column] = np.cov(inputs[:, column], aweights=frequency, ddof=0) ** -0.5
        basis = RBFBasis.learn(inputs * stretch, frequency, rank=landmarks)
        return Part(name, "kernel", chosen, basis.first(rank), stretch, own)

    moves = np.ptp(ranges, axis=0) > 0
    products = [term.column for term in terms if term.kind == "product"]
    linear, smooth = positions([*roles.linear, *products], moves), positions(roles.smooth, moves)
    numeric = [at for at in smooth if terms[at].kind == "numeric"]
    warps = {at: learn_warp(x[:, at], frequency) for at in numeric}
    # A curve is only the bend, so a smooth column that is not linear too needs a trend.
    trends, curves = np.setdiff1d(smooth, linear), _curves(x, frequency, terms, warps)
    few_curves = len(curves) <= max(2, _CURVE_LOAD * n)

    varying = positions(roles.varying, np.any(within, axis=0) & (n_tasks > 1))
    slopes = [
        Part(f"slope of {column_name(column)}", "linear", positions([column], moves))
        for column in dict.fromkeys(terms[at].column for at in varying)
    ]
    few_slopes = keep_slopes or len(slopes) <= max(2, _SLOPE_LOAD * n / np.sqrt(n_tasks))
    few_slopes &= sum(part.width for part in slopes) <= MAX_SLOPES
    design = Design(
        linear=Part("linear", "linear", linear),
        trends=Part("smooth trends", "linear", trends) if len(trends) else None,
        curves=tuple(curves) if few_curves else (),
        # A kernel with as many features as rows could pass for noise.
        kernel=kernel("kernel", smooth, SHARED_KERNEL_RANK, max(int(n / 3), 3)),
        random_slopes=tuple(slopes) if few_slopes else (),
        task_kernel=kernel("task kernel", np.intersect1d(varying, smooth), 64, TASK_KERNEL_RANK),
    )
    return Plan(
        design,
        curves=[] if few_curves else curves,
        slopes=[] if few_slopes else [part for part in slopes if part.width <= MAX_SLOPES],
        task_curves=[
            candidate
            for part in curves
            if part.terms[0] in varying
            for candidate in _task_curves(part, x, frequency)
        ],
        keeps_slopes=keep_slopes,
    )


def _blocks(parts: Sequence[Part]) -> np.ndarray:
    return np.repeat(np.arange(len(parts)), [part.width for part in parts])


def _trimmed(parts: Sequence[Part], useful: np.ndarray, part: Part) -> Part:
    return part.trimmed(useful[_blocks(parts) == parts.index(part)])


def _warped(columns: np.ndarray, warps: Sequence[SplineBasis | None]) -> np.ndarray:
    """Warp a copy of some terms, in place."""
    for column, warp in zip(columns.T, warps, strict=False):
        if warp is not None:
            column += warp.transform(column)[:, 0]
    return columns


def _curves(
    x: np.ndarray,
    frequency: np.ndarray,
    terms: Sequence[Term],
    warps: dict[int, SplineBasis | None],
) -> list[Part]:
    # A few columns can afford detailed curves; hundreds must share a fixed number of features.
    share = max(len(warps), 1)
    rank = min(max(120 // share, 10), 24, 600 // share)
    curves = []
    for at, warp in warps.items():
        basis = SplineBasis.learn(_warped(x[:, [at]], [warp])[:, 0], frequency, rank=rank)
        name = f"curve of {terms[at].name}"
        curves.append(Part(name, "curve", np.array([at]), basis, warps=(warp,)))
    return [curve for curve in curves if curve.width]


def _task_curves(curve: Part, x: np.ndarray, frequency: np.ndarray) -> tuple[Part, Part]:
    """A smooth and a rough candidate for each task's own curve of a column."""
    inputs = _warped(x[:, curve.terms], curve.warps)[:, 0]
    rough = learn_rough_curve(inputs, frequency, TASK_CURVE_RANK)
    return (
        replace(curve.trimmed(np.ones(TASK_CURVE_RANK)), name=f"task {curve.name}"),
        replace(curve, name=f"rough task {curve.name}", basis=rough),
    )


def _survey(step: int, rows: Rows) -> tuple[np.ndarray, ...]:
    """A sample of x with its frequencies, each term's range, and whether it moves within a task."""
    same_task = np.diff(rows.task) == 0
    within = [np.any(np.abs(np.diff(x))[same_task] > 1e-9) for x in rows.x.T]
    # A plain stride could keep to the same place in each of many tasks of equal length.
    chosen = np.arange(len(rows.x)) * (np.sqrt(5) - 1) / 2 % 1 < 1 / step
    ends = np.array([rows.x.min(0), rows.x.max(0)])
    return rows.x[chosen], rows.frequency[chosen], ends, np.array([within], dtype=bool)
