"""The additive model's features: named parts, each with one prior variance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, Self

import numpy as np

from ..solvers.families import Family
from ..solvers.mixed.grouping import Grouping
from ..solvers.mixed.problem import Integration, Problem, Shared
from ..solvers.mixed.residual import Residual
from ..solvers.mixed.rows import Shard
from ..solvers.mixed.table import Noise
from ..solvers.shards import Shards
from ..tables.bases import RBFBasis, SplineBasis

# Work grows with the square of a level's features, so the data may choose only this many slopes.
MAX_SLOPES = 64


@dataclass(frozen=True, eq=False)
class Part:
    """Features of some of the encoded terms."""

    name: str
    kind: Literal["constant", "linear", "curve", "kernel"]
    terms: np.ndarray  # positions in the encoding
    basis: SplineBasis | RBFBasis | None = None
    stretch: np.ndarray | None = None  # multiplies a kernel's terms before distances are taken
    warps: tuple[SplineBasis | None, ...] = ()  # added to the terms before a basis sees them
    by: int | None = None  # the position of a term that multiplies a curve

    @property
    def width(self) -> int:
        if self.basis is not None:
            return self.basis.rank
        return 1 if self.kind == "constant" else len(self.terms)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """The part's terms of encoded rows ``x``, as its basis sees them."""
        columns = x[:, self.terms]
        for column, warp in zip(columns.T, self.warps, strict=False):
            if warp is not None:
                column += warp.transform(column)[:, 0]
        return columns if self.stretch is None else columns * self.stretch

    def features(self, x: np.ndarray) -> np.ndarray:
        """Shape (n, width) for encoded rows ``x``."""
        if self.kind == "constant" or self.width == 0:
            return np.ones((len(x), self.width))
        if isinstance(self.basis, SplineBasis):
            curve = self.basis.transform(self.inputs(x)[:, 0])
            return curve if self.by is None else curve * x[:, [self.by]]
        if isinstance(self.basis, RBFBasis):
            return self.basis.transform(self.inputs(x))
        return x.take(self.terms, axis=1)

    def change_beyond(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows past an end of a curve, and how its features change over as long a way inside.

        A curve keeps its last value out there, so this is the scale of what it then misses.
        """
        if not isinstance(self.basis, SplineBasis):
            return np.array([], dtype=int), np.empty((0, self.width))
        values, ends = self.inputs(x)[:, 0], self.basis.knots[[0, -1]]
        rows = np.flatnonzero((values < ends[0]) | (values > ends[1]))
        edge = np.clip(values[rows], *ends)
        change = self.basis.transform(edge) - self.basis.transform(2 * edge - values[rows])
        change = change if self.by is None else change * x[rows][:, [self.by]]
        return rows, change * np.maximum(np.abs(values[rows] - edge) / np.ptp(ends), 1)[:, None]

    def trimmed(self, useful: np.ndarray) -> Self:
        """Without the features of its basis that come after the last ``useful`` one."""
        if self.basis is None:
            return self
        return replace(self, basis=self.basis.first(int(np.flatnonzero(np.r_[True, useful])[-1])))


INTERCEPT = Part("intercept", "constant", np.array([], dtype=int))
LEVEL = replace(INTERCEPT, name="level")
NO_TERMS = Part("linear", "linear", np.array([], dtype=int))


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
    # A formula may leave the level out, or put it among the slopes to follow some correlated ones.
    starts_with_level: bool = True

    @property
    def smooth_parts(self) -> tuple[Part, ...]:
        return tuple(filter(None, [self.trends, *self.curves, self.kernel]))

    @property
    def shared_parts(self) -> tuple[Part, ...]:
        return INTERCEPT, self.linear, *self.smooth_parts

    @property
    def task_parts(self) -> tuple[Part, ...]:
        curved = filter(None, [self.task_kernel, *self.task_curves])
        return *[LEVEL] * self.starts_with_level, *self.random_slopes, *curved

    @property
    def effect_terms(self) -> list[int | None]:
        """The term behind each task feature that is not curved; None for the level."""
        parts = [part for part in self.task_parts if part.basis is None]
        return [at for p in parts for at in ([None] if p.kind == "constant" else p.terms.tolist())]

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
        return self.starts_with_level + sum(part.width for part in self.random_slopes)

    def shared_features(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.features(x) for part in self.shared_parts], axis=1)

    def task_features(self, x: np.ndarray) -> np.ndarray:
        return np.concatenate([part.features(x) for part in self.task_parts], axis=1)

    def without_effects(self) -> Self:
        """With the level as its only task part."""
        return replace(
            self, random_slopes=(), task_kernel=None, task_curves=(), starts_with_level=True
        )

    def with_parts(self, parts: Sequence[Part]) -> Self:
        """With further task parts. Slopes of one term come first, as they may be correlated."""
        slopes = [*self.random_slopes, *(part for part in parts if part.kind == "linear")]
        return replace(
            self,
            random_slopes=tuple(sorted(slopes, key=lambda part: part.width > 1)),
            task_kernel=next((part for part in parts if part.kind == "kernel"), self.task_kernel),
            task_curves=(*self.task_curves, *(part for part in parts if part.kind == "curve")),
        )

    def trim_shared(self, useful: np.ndarray) -> Self:
        """Cut each shared basis after its last feature in the mask ``useful``, or drop it."""
        trim = partial(_trimmed, self.shared_parts, useful)
        kernel = self.kernel and trim(self.kernel)
        return replace(self, curves=tuple(filter(None, map(trim, self.curves))), kernel=kernel)

    def trim_tasks(self, useful: np.ndarray) -> Self:
        """The same for the tasks' bases."""
        trim = partial(_trimmed, self.task_parts, useful)
        kernel = self.task_kernel and trim(self.task_kernel)
        curves = tuple(filter(None, map(trim, self.task_curves)))
        return replace(self, task_curves=curves, task_kernel=kernel)


class Structure(NamedTuple):
    """A design for each grouping. The first holds the shared parts too."""

    designs: tuple[Design, ...]
    # For each grouping, how many of its first effects have an unstructured covariance.
    n_correlated: tuple[int, ...]
    restricted: bool  # whether the variances allow for θ being fitted, as in REML
    has_intercept: bool = True  # without one, the first shared feature's coefficient is held at 0

    @property
    def widths(self) -> list[int]:
        """How many effects a level of each grouping has."""
        return [len(design.task_blocks) for design in self.designs]

    def problem(
        self,
        shards: Shards[Shard],
        family: Family,
        integration: Integration,
        noise: Noise,
        residual: Residual = Residual(),  # noqa: B008
    ) -> Problem:
        features = shards, self.shared(), self.groupings(), family
        return Problem(
            *features,
            restricted=self.restricted,
            integration=integration,
            noise=noise,
            residual=residual,
        )

    def shared(self, *, flat: bool = False) -> Shared:
        """With ``flat``, each linear term has a fixed prior of its own."""
        design = self.designs[0]
        n_fixed, blocks = design.n_linear if flat else 1, design.shared_blocks
        if flat:
            blocks = np.r_[np.arange(n_fixed), blocks[n_fixed:] - 2 + n_fixed]
        tuned = np.arange(n_fixed + len(design.shared_parts) - 1 - flat) >= n_fixed
        return Shared(design.shared_features, blocks, tuned)

    def groupings(self) -> list[Grouping]:
        each = zip(self.designs, self.n_correlated, strict=True)
        return [Grouping(design.task_features, design.task_blocks, size) for design, size in each]

    def with_design(self, g: int, design: Design) -> Self:
        return self._replace(designs=(*self.designs[:g], design, *self.designs[g + 1 :]))

    def with_shared_of(self, other: Self) -> Self:
        own = self.designs[0].task_parts[1:]
        return self.with_design(0, other.designs[0].without_effects().with_parts(own))

    def has_shared_of(self, other: Self) -> bool:
        """Whether the two, which come from one plan, have the same shared features."""
        return _sizes(self.designs[0].shared_parts) == _sizes(other.designs[0].shared_parts)

    def has_effects_of(self, other: Self) -> bool:
        """Likewise for the groupings' features."""
        pairs = zip(self.designs, other.designs, strict=True)
        return all(_sizes(a.task_parts) == _sizes(b.task_parts) for a, b in pairs)


def _sizes(parts: Sequence[Part]) -> list[tuple[str, int]]:
    return [(part.name, part.width) for part in parts]


def _blocks(parts: Sequence[Part]) -> np.ndarray:
    return np.repeat(np.arange(len(parts)), [part.width for part in parts])


def _trimmed(parts: Sequence[Part], useful: np.ndarray, part: Part) -> Part | None:
    trimmed = part.trimmed(useful[_blocks(parts) == parts.index(part)])
    return trimmed if trimmed.width else None
