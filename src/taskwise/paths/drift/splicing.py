"""Paths joined end to end, and paths with their start cut off."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...solvers.path import Path


@dataclass(frozen=True, eq=False, repr=False)
class SplicedPath:
    """A path that updates have extended. Nothing is copied, so each costs the same."""

    pieces: tuple[Path, ...]
    cuts: np.ndarray  # a piece holds up to its cut, inclusive, and the last one to its end

    @classmethod
    def join(cls, path: "Path | SplicedPath", cut: float, later: Path) -> Self:
        if isinstance(path, Path):
            return cls((path, later), np.array([cut]))
        n_kept = int(np.searchsorted(path.cuts, cut))
        return cls((*path.pieces[: n_kept + 1], later), np.append(path.cuts[:n_kept], cut))

    @property
    def edges(self) -> np.ndarray:
        return np.array([self.pieces[0].edges[0], self.pieces[-1].edges[-1]])

    @cached_property
    def knots(self) -> np.ndarray:
        ends = [-np.inf, *self.cuts, np.inf]
        inside = [
            piece.knots[(piece.knots > start) & (piece.knots <= stop)]
            for piece, start, stop in zip(self.pieces, ends, ends[1:], strict=False)
        ]
        return np.concatenate(inside)

    def __repr__(self) -> str:
        return f"<Path in {len(self.pieces):,} pieces from {self.edges[0]:g} to {self.edges[1]:g}>"

    def __call__(self, theta: ArrayLike) -> np.ndarray:
        at, (start, stop) = np.asarray(theta, dtype=float), self.edges
        if not ((at >= start) & (at <= stop)).all():
            raise ValueError(f"The path is defined from {start:g} to {stop:g} only.")
        owner = np.searchsorted(self.cuts, at)
        coefficients = np.empty((*at.shape, self.pieces[0].to_coefficients.shape[1]))
        for piece in np.unique(owner):
            coefficients[owner == piece] = self.pieces[piece](at[owner == piece], stop - start)
        return coefficients


def path_since(path: Path | SplicedPath, theta: float) -> Path | SplicedPath:
    """Return the path from the last knot before ``theta``, with no trace of the earlier ones."""
    if isinstance(path, SplicedPath):
        first = int(np.searchsorted(path.cuts, theta))
        pieces = tuple(_piece_since(piece, theta) for piece in path.pieces[first:])
        return SplicedPath(pieces, path.cuts[first:])
    return _piece_since(path, theta)


def _piece_since(path: Path, theta: float) -> Path:
    first = max(int(np.searchsorted(path.knots, min(theta, path.knots[-1]))) - 1, 0)
    knots = path.knots[first:]
    used, vertex_of_knot = np.unique(path.vertex_of_knot[first:], return_inverse=True)
    edges = np.append(knots[0], path.edges[path.edges > knots[0]])
    return replace(
        path, knots=knots, vertex_of_knot=vertex_of_knot, vertices=path.vertices[used], edges=edges
    )
