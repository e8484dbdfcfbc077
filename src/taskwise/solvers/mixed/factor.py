"""The Cholesky factor of a shard's H = I + Lᵀ Zᵀ W Z L."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from . import kernels
from .centring import Centring
from .crossed import DenseSquare, Iterated
from .grouping import Root
from .layout import Layout

# From this many rows and columns, BLAS is faster on a stack of blocks than the compiled loops.
_WIDE = 8


def sandwich(left: np.ndarray, blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ each block @ right.T, for square ``left`` and ``right``."""
    if blocks.shape[1:] == (1, 1):
        return blocks * (left[0, 0] * right[0, 0])
    if min(blocks.shape[1:]) >= _WIDE:
        if all(np.count_nonzero(m) == np.count_nonzero(m.diagonal()) for m in (left, right)):
            return blocks * np.outer(left.diagonal(), right.diagonal())
        return left @ (blocks.reshape(-1, len(right)) @ right.T).reshape(blocks.shape)
    result = np.zeros(blocks.shape)
    kernels.sandwich(left, blocks, right, result)
    return result


class Factor:
    """H = Uᵀ U, from the blocks of Zᵀ W Z for each pair of the layout. Vectors are (N, k).

    Where the layout iterates, U is not complete. What ``forward`` gives then has further rows, and
    serves only ``backward``, ``gram`` and linear combinations of its columns. The determinant and
    the covariances are then estimates.

    With ``signed``, W may have negative entries, and an H that is not positive definite raises.
    A ``square`` is all of Lᵀ Zᵀ W Z L among the crossed effects, for a W that is not diagonal.
    """

    def __init__(
        self,
        layout: Layout,
        grams: Sequence[np.ndarray],
        roots: Sequence[Root],
        *,
        signed: bool = False,
        square: np.ndarray | None = None,
    ) -> None:
        self.layout, self._sparse = layout, (layout.begin, layout.end, layout.columns)
        self._store = store = np.zeros(layout.n_stored)
        blocks = [
            sandwich(roots[pair.first].transposed, gram, roots[pair.second].transposed)
            for pair, gram in zip(layout.nesting.pairs, grams, strict=True)
        ]
        for own, width in zip(blocks, layout.widths, strict=False):
            own.reshape(len(own), -1)[:, :: width + 1] += 1
        self._centrings = Centring.applied(layout, blocks) if layout.iterated else []
        for positions, own in zip(layout.positions, blocks, strict=True):
            store[positions] = own
        if square is not None:
            layout.stacks(store)[-1][0] = square + np.eye(len(square))
        self._crossed: DenseSquare | Iterated
        if layout.iterated:
            direct = copy(layout.crossed_positions)
            direct.data = store[direct.data]
        # Without negative precisions H exceeds I, so only rounding can bring a pivot below 1.
        kernels.factorise(*self._sparse, layout.diagonal, layout.reach, store, float(not signed))
        if signed and not (store[layout.diagonal] > 0).all():
            raise np.linalg.LinAlgError("The effects are not at a maximum.")
        self._crossed = (
            Iterated(layout, store, direct) if layout.iterated else DenseSquare(layout, store)
        )
        # With one grouping U is a stack of triangles, and if they are wide their inverses pay.
        self._inverses: np.ndarray | None = None
        if len(layout.widths) == 1 and (q := layout.widths[0]) >= _WIDE:
            identity = np.tile(np.eye(q), (layout.size // q, 1))
            self._inverses = self.backward(identity).reshape(-1, q, q)

    @property
    def log_det(self) -> float:
        return 2 * float(np.log(self._store[self.layout.begin]).sum()) + self._crossed.log_det

    def forward(self, rhs: np.ndarray) -> np.ndarray:
        """U⁻ᵀ rhs. Like the next two, it may overwrite ``rhs``."""
        if self._inverses is not None:
            return (self._inverses.mT @ self.layout.split(rhs)[0]).reshape(rhs.shape)
        for centring in self._centrings:
            centring.forward(rhs)
        kernels.forward(*self._sparse, self._store, rhs)
        return self._crossed.forward(rhs)

    def backward(self, rhs: np.ndarray) -> np.ndarray:
        """U⁻¹ rhs."""
        if self._inverses is not None:
            return (self._inverses @ self.layout.split(rhs)[0]).reshape(rhs.shape)
        kernels.backward(*self._sparse, self._store, rhs := self._crossed.backward(rhs))
        for centring in reversed(self._centrings):
            centring.backward(rhs)
        return rhs

    def gram(self, half: np.ndarray) -> np.ndarray:
        """rhsᵀ H⁻¹ rhs, from what ``forward`` made of rhs."""
        return self._crossed.gram(half)

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """H⁻¹ rhs."""
        return self.backward(self.forward(rhs))

    def squares(self, rhs: np.ndarray) -> list[np.ndarray]:
        """Each level's block of A Aᵀ, for A = U⁻¹ rhs. It may overwrite ``rhs``."""
        if self._inverses is not None:
            (own,) = self.layout.split(rhs)
            return [self._inverses @ (own @ own.mT) @ self._inverses.mT]
        return [
            np.vecdot(each, each)[:, :, None] if each.shape[1] == 1 else each @ each.mT
            for each in self.layout.split(self.backward(rhs))
        ]

    def covariances(self, *, precise: bool = False) -> list[np.ndarray]:
        """The blocks of H⁻¹ for each pair of the layout.

        If they are estimates, ``precise`` makes them good enough to report one by one.
        """
        if self._inverses is not None:
            return [self._inverses @ self._inverses.mT]
        layout, inverse = self.layout, np.zeros(len(self._store))
        result = [np.zeros(each.shape) for each in layout.positions] if layout.iterated else []
        for columns, signs in self._crossed.invert(inverse, precise):
            whole = np.concatenate([np.zeros((layout.n_sparse, len(signs))), columns])
            kernels.backward(*self._sparse, self._store, whole)
            parts = layout.split(whole)
            for (g, h, _, levels), blocks in zip(layout.nesting.pairs, result, strict=True):
                kernels.add_pair_products(levels, parts[g], parts[h], signs, blocks)
        kernels.invert(*self._sparse, layout.diagonal, layout.reach, self._store, inverse)
        if not layout.iterated:
            return [inverse[positions] for positions in layout.positions]
        for blocks, positions in zip(result, layout.positions, strict=True):
            blocks += inverse[positions]
        for centring in reversed(self._centrings):
            centring.restore(result)
        return result

    def blocks(self, pair: int) -> np.ndarray:
        """Those of U for one of the layout's pairs. A grouping's own are mirrored triangles."""
        return self._store[self.layout.positions[pair]]

    def dense_root(self) -> np.ndarray | None:
        """A root of the crossed effects' posterior covariance, unless the layout iterates."""
        return self._crossed.root() if isinstance(self._crossed, DenseSquare) else None
