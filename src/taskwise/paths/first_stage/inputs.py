"""What the first stage's ridge models see of the encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...tables.bases import RBFBasis
from ...tables.encoding import Term

LINEAR, LEVELS, CURVES, KERNEL = range(4)  # the families of smooth features

_MOST_TERMS = 400
_CURVE_BUDGET = 150  # features in all, though each curve has at least two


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
