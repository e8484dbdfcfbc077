"""A solved path, readable at any θ."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False, repr=False)
class Path:
    """The optimal intercept and coefficients as a piecewise-linear function of θ.

    ``path(theta)`` has the intercept and then the coefficients along its last axis. ``knots``
    holds the sorted θ at which the path bends; a repeated knot is a jump.
    """

    knots: np.ndarray
    # The path rests at a vertex between many knots, so each is stored once, and in the few
    # coordinates that the solver worked in.
    vertex_of_knot: np.ndarray
    vertices: np.ndarray
    to_coefficients: np.ndarray
    offset: float
    edges: np.ndarray  # the two ends and, between them, every jump in the weights
    at_jump: Literal["before", "after"]

    def __repr__(self) -> str:
        return f"<Path of {len(self.knots):,} knots from {self.knots[0]:g} to {self.knots[-1]:g}>"

    def __call__(self, theta: ArrayLike, length: float | None = None) -> np.ndarray:
        """``length`` is that of the whole path, if this is one piece of it."""
        at = np.asarray(theta, dtype=float)
        edges = self.edges
        if not ((at >= edges[0]) & (at <= edges[-1])).all():
            raise ValueError(f"The path is defined from {edges[0]:g} to {edges[-1]:g} only.")
        stretch = np.searchsorted(edges[1:-1], at, "left" if self.at_jump == "before" else "right")
        # Where a whole interval is optimal, as for the median of an even number of rows, the path
        # jumps across it. Reading both sides gives the midpoint, wherever rounding put the jump.
        blur = 1e-12 * (length or edges[-1] - edges[0])
        before = self._limit(np.maximum(at - blur, edges[stretch]), edges[stretch + 1])
        after = self._limit(np.minimum(at + blur, edges[stretch + 1]), edges[stretch + 1])
        coefficients = (before + after) / 2 @ self.to_coefficients
        coefficients[..., 0] += self.offset
        return coefficients

    def _limit(self, at: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the limit from above, or from below where ``at`` has reached ``stop``."""
        right = np.where(
            at < stop, np.searchsorted(self.knots, at, "right"), np.searchsorted(self.knots, at)
        )
        left = right - 1
        part = (at - self.knots[left]) / (self.knots[right] - self.knots[left])
        start = self.vertices[self.vertex_of_knot[left]]
        return start + part[..., None] * (self.vertices[self.vertex_of_knot[right]] - start)
