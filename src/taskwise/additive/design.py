"""The additive model's features: named parts, each with one prior variance."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from ..solvers.gaussian.rows import Rows, ShardedRows
from ..tables.bases import RBFBasis, SplineBasis
from ..tables.encoding import Term, column_name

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
            return self.basis.transform(x[:, self.terms[0]])
        if isinstance(self.basis, RBFBasis):
            return self.basis.transform(x[:, self.terms] * self.stretch)
        return x[:, self.terms]

    def trimmed(self, useful: np.ndarray) -> Self:
        """Without the features of its basis that come after the last ``useful`` one."""
        if self.basis is None:
            return self
        return replace(self, basis=self.basis.first(int(np.flatnonzero(np.r_[True, useful])[-1])))


@dataclass(frozen=True, eq=False)
class Design:
    """``shared`` starts with the intercept and linear part, ``own`` with the level and slopes."""

    shared: tuple[Part, ...]
    own: tuple[Part, ...]

    @property
    def shared_groups(self) -> np.ndarray:
        return _groups(self.shared)

    @property
    def own_groups(self) -> np.ndarray:
        return _groups(self.own)

    @property
    def n_linear(self) -> int:
        """How many shared features are the intercept and the linear part."""
        return 1 + self.shared[1].width

    @property
    def n_own_linear(self) -> int:
        """How many task features are the level and the slopes."""
        return sum(part.width for part in self.own if part.basis is None)

    def shared_features(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.features(x) for part in self.shared], axis=1)

    def own_features(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.features(x) for part in self.own], axis=1)


class Roles(NamedTuple):
    """The columns of each part, as the user gave them."""

    linear: Sequence[Hashable]
    smooth: Sequence[Hashable]
    varying: Sequence[Hashable]


class Plan(NamedTuple):
    """The design to start from, and the parts that join it only if the data ask."""

    design: Design
    curves: list[Part]
    slopes: list[Part]
    task_curves: list[Part]
    pooled_noise: bool


def plan_design(
    all_rows: ShardedRows, terms: Sequence[Term], roles: Roles, *, standardize: bool
) -> Plan:
    """Lay out the features for standardised rows."""
    step = int(np.ceil(all_rows.lengths.sum() / _BASIS_ROWS))
    samples, ranges, within = zip(*all_rows.shards.collect(partial(_survey, step)), strict=True)
    rows = Rows.concatenate(samples)
    n, n_tasks = all_rows.counts.sum(), len(all_rows.counts)

    def positions(columns: Sequence[Hashable], usable: np.ndarray) -> np.ndarray:
        wanted = set(columns)
        return np.flatnonzero(usable & np.array([term.column in wanted for term in terms], bool))

    def kernel(name: str, chosen: np.ndarray, landmarks: int, rank: int) -> Iterator[Part]:
        if len(chosen):
            stretch = np.array([1.0 if standardize else terms[at].scale for at in chosen])
            basis = RBFBasis.learn(rows.x[:, chosen] * stretch, rows.weight, rank=landmarks)
            yield Part(name, "kernel", chosen, basis.first(rank), stretch)

    moves = np.ptp(np.concatenate(ranges), axis=0) > 0
    linear, smooth = positions(roles.linear, moves), positions(roles.smooth, moves)
    curves = _curves(rows, terms, smooth)
    nothing = np.array([], dtype=int)
    shared = [Part("intercept", "constant", nothing), Part("linear", "linear", linear)]
    # A curve is only the bend, so a smooth column that is not linear too needs its line here.
    if len(trends := np.setdiff1d(smooth, linear)):
        shared.append(Part("smooth trends", "linear", trends))
    few_curves = len(curves) <= max(2, _CURVE_LOAD * n)
    shared += curves if few_curves else []
    # A kernel with as many features as rows could pass for noise.
    shared += kernel("kernel", smooth, SHARED_KERNEL_RANK, max(int(n / 3), 3))

    varying = positions(roles.varying, np.any(within, axis=0) & (n_tasks > 1))
    slopes = [
        Part(f"slope of {column_name(column)}", "linear", positions([column], moves))
        for column in dict.fromkeys(terms[at].column for at in varying)
    ]
    few_slopes = len(slopes) <= max(2, _SLOPE_LOAD * n / np.sqrt(n_tasks))
    few_slopes &= sum(part.width for part in slopes) <= MAX_SLOPES
    own = [Part("level", "constant", nothing), *(slopes if few_slopes else [])]
    own += kernel("task kernel", np.intersect1d(varying, smooth), 64, TASK_KERNEL_RANK)
    return Plan(
        Design(tuple(shared), tuple(own)),
        curves=[] if few_curves else curves,
        slopes=[] if few_slopes else [part for part in slopes if part.width <= MAX_SLOPES],
        task_curves=[
            replace(part.trimmed(np.ones(TASK_CURVE_RANK)), name=f"task {part.name}")
            for part in curves
            if part.terms[0] in varying
        ],
        # With neither curves nor slopes, this is the textbook random-intercept model.
        pooled_noise=not roles.smooth and not roles.varying,
    )


def _groups(parts: Sequence[Part]) -> np.ndarray:
    return np.repeat(np.arange(len(parts)), [part.width for part in parts])


def _curves(rows: Rows, terms: Sequence[Term], smooth: np.ndarray) -> list[Part]:
    numeric = [at for at in smooth if terms[at].kind == "numeric"]
    # A few columns can afford detailed curves; hundreds must share a fixed number of features.
    share = max(len(numeric), 1)
    rank = min(max(120 // share, 10), 24, 600 // share)
    bases = {at: SplineBasis.learn(rows.x[:, at], rows.weight, rank=rank) for at in numeric}
    return [
        Part(f"curve of {terms[at].name}", "curve", np.array([at]), basis)
        for at, basis in bases.items()
        if basis.rank
    ]


def _survey(step: int, rows: Rows) -> tuple[Rows, np.ndarray, np.ndarray]:
    """A sample of a shard's rows, each term's range, and whether it moves within any task."""
    same_task = np.diff(rows.task) == 0
    within = [np.any(np.abs(np.diff(x))[same_task] > 1e-9) for x in rows.x.T]
    # A plain stride could keep to the same place in each of many tasks of equal length.
    chosen = np.arange(len(rows.x)) * (np.sqrt(5) - 1) / 2 % 1 < 1 / step
    return rows.take(chosen), np.array([rows.x.min(0), rows.x.max(0)]), np.array(within, dtype=bool)
