"""What the first stage's models see of the encoded rows: smooth features, or binned columns."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...solvers.trees import Bins
from ...tables.bases import RBFBasis
from ...tables.encoding import Term

LINEAR, LEVELS, CURVES, KERNEL = range(4)  # the families of smooth features

_MOST_TERMS = 400
_CURVE_BUDGET = 150  # features in all, though each curve has at least two


@dataclass(frozen=True, eq=False)
class Columns:
    """Reads the user's columns back from their encoded terms, and bins them for the trees."""

    spans: np.ndarray  # (n_columns, 2): the terms of a column's value, without its flag for gaps
    flags: np.ndarray  # the term of that flag, or -1
    centers: np.ndarray  # of each term
    bins: Bins

    @classmethod
    def learn(cls, terms: Sequence[Term], x: np.ndarray, weights: np.ndarray) -> Self:
        places: dict[tuple[Hashable, object], list[int]] = {}
        flagged = {}
        for index, term in enumerate(terms):
            if term.kind == "missing":
                flagged[term.column] = index
            else:  # a date's trend, its weekday and each of its waves are a column each
                part = index if term.kind == "wave" else term.kind
                places.setdefault((term.column, part), []).append(index)
        # Any columns after the terms each hold the code of a level.
        places |= {(None, at): [at] for at in range(len(terms), x.shape[1])}
        spans = np.array([[at[0], at[-1] + 1] for at in places.values()], int).reshape(-1, 2)
        flags = np.array([flagged.get(column, -1) for column, _ in places], int)
        centers = np.array([term.center for term in terms])
        is_category = (spans[:, 1] - spans[:, 0] > 1) | (spans[:, 0] >= len(terms))
        unbinned = cls(spans, flags, centers, Bins((), is_category))
        return replace(unbinned, bins=Bins.learn(unbinned.values(x), weights, is_category))

    def values(self, x: np.ndarray) -> np.ndarray:
        """Return a number or a category's code for each column, and NaN for a gap."""
        values = np.empty((len(self.spans), len(x))).T
        for column, (start, stop), flag in zip(values.T, self.spans, self.flags, strict=True):
            column[:] = x[:, start]
            if stop - start > 1:
                marks = x[:, start:stop] + self.centers[start:stop]
                column[:] = np.where(marks.max(axis=1) > 1 - 1e-9, marks.argmax(axis=1), np.nan)
            if flag >= 0:
                column[x[:, flag] + self.centers[flag] > 0.5] = np.nan
        return values

    def binned(self, x: np.ndarray) -> np.ndarray:
        return self.bins.transform(self.values(x))


@dataclass(frozen=True, eq=False)
class SmoothBasis:
    """A constant, the terms, a few cosines of each number, and on few rows a Gaussian kernel.

    Curves and kernel see a number through asinh, which draws in a long tail, and are flat beyond
    the training rows. The terms themselves go on as straight lines.
    """

    terms: np.ndarray  # those in use
    bent: np.ndarray  # the positions among them of the numbers
    squash: np.ndarray  # (4, n_bent): centre and scale before asinh, start and width after it
    n_waves: int
    blocks: np.ndarray  # of each feature
    families: np.ndarray  # of each block
    kernel: RBFBasis | None = None

    @classmethod
    def learn(cls, terms: Sequence[Term], x: np.ndarray, weights: np.ndarray, kernel: int) -> Self:
        """``kernel`` is the rank of the kernel, or 0 for none."""
        variances = np.average((x - np.average(x, 0, weights)) ** 2, 0, weights)
        # Of very many terms, the rarest categories are left to the trees.
        used = np.sort(np.argsort(-variances.round(9), kind="stable")[:_MOST_TERMS])
        used = used[np.ptp(x, axis=0)[used] > 0]
        kept, x = [terms[index] for index in used], x[:, used]
        is_number = [term.kind == "numeric" for term in kept]
        bent = np.array(
            [at for at in np.flatnonzero(is_number) if len(np.unique(x[:, at])) > 2], int
        )
        low, left, center, right, high = np.quantile(
            x[:, bent], [0.002, 0.15, 0.5, 0.85, 0.998], axis=0
        ).reshape(5, -1)
        scale = np.maximum(right - left, 0.05 * x[:, bent].std(axis=0))
        start, stop = np.arcsinh((np.array([low, high]) - center) / scale)
        squash = np.array([center, scale, start, np.where(stop > start, stop - start, 1.0)])
        n_waves = int(np.clip(_CURVE_BUDGET // max(len(bent), 1), 2, 16))

        names = [(term.column, term.kind) for term in kept]
        number = {name: block for block, name in enumerate(dict.fromkeys(names))}
        blocks = [0, *(number[name] for name in names)]
        families = [LINEAR if kind == "numeric" else LEVELS for _, kind in number]
        blocks += list(np.tile(len(families) + np.arange(len(bent)), n_waves))
        families += [CURVES] * len(bent)
        basis = cls(used, bent, squash, n_waves, np.array(blocks), np.array(families or [LINEAR]))
        if not kernel or len(used) < 2:
            return basis
        points = basis.points(x)
        variance = np.average((points - np.average(points, 0, weights)) ** 2, 0, weights).sum()
        gamma = (1 + 6 / len(used)) / variance  # in few dimensions the rows resolve finer detail
        rbf = RBFBasis.learn(points, weights, rank=kernel, gamma=gamma)
        return replace(
            basis,
            blocks=np.append(blocks, np.full(rbf.rank, len(families))),
            families=np.append(families, KERNEL),
            kernel=rbf,
        )

    def sharpened(self, x: np.ndarray, weights: np.ndarray, factor: float) -> Self:
        """Return the same basis with its kernel's gamma multiplied by ``factor``."""
        assert self.kernel is not None
        points, rank = self.points(x[:, self.terms]), self.kernel.rank
        rbf = RBFBasis.learn(points, weights, rank=rank, gamma=factor * self.kernel.gamma)
        blocks = np.append(self.blocks[:-rank], np.full(rbf.rank, self.blocks[-1]))
        return replace(self, blocks=blocks, kernel=rbf)

    def expand(self, x: np.ndarray) -> np.ndarray:
        x = x[:, self.terms]
        parts = [np.ones((len(x), 1)), x]
        first = np.cos(np.pi * self._unit(x))
        before, wave = np.ones_like(first), first
        for frequency in range(1, self.n_waves + 1):
            parts.append(wave / frequency**1.5)  # so that a ridge penalty is one on roughness
            before, wave = wave, 2 * first * wave - before
        if self.kernel is not None:
            parts.append(self.kernel.transform(self.points(x)))
        return np.hstack(parts)

    def _unit(self, x: np.ndarray) -> np.ndarray:
        center, scale, start, width = self.squash
        return np.clip((np.arcsinh((x[:, self.bent] - center) / scale) - start) / width, 0, 1)

    def points(self, x: np.ndarray) -> np.ndarray:
        points = x.copy()
        points[:, self.bent] = 4 * self._unit(x)  # about unit variance
        return points
