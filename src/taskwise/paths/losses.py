"""A user's weights and loss as bounds for the path solver, if Theorem 1 covers them."""

from typing import Any, NamedTuple, Self

import numpy as np

from ..solvers.path import Bounds


def _numbers(name: str, values: Any) -> np.ndarray:
    message = f"{name} must be an array of finite numbers, with as many in every row."
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(message) from error
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(message)
    return array.astype(float)


class Loss(NamedTuple):
    """floor + Σ_h max(low_h (r − kink_h), high_h (r − kink_h)), at the two ends of θ's range."""

    kinks: np.ndarray  # (n_kinks,)
    low: np.ndarray  # (2, n_kinks)
    high: np.ndarray
    floor: np.ndarray  # (2,)

    @classmethod
    def from_knots(cls, knots: Any, values: Any) -> Self:
        knots, values = _numbers("loss_knots", knots), _numbers("loss_values", values)
        if knots.ndim != 1 or len(knots) < 3 or (np.diff(knots) <= 0).any():
            raise ValueError(
                "loss_knots must be three or more increasing residuals: every kink, and one point "
                "beyond them on each side."
            )
        if values.shape not in [knots.shape, (2, len(knots))]:
            raise ValueError(
                f"loss_values must have shape {knots.shape}, or {(2, len(knots))} for a loss that "
                f"changes with theta, not {values.shape}."
            )
        values = np.broadcast_to(values, (2, len(knots)))
        slopes = np.diff(values) / np.diff(knots)
        bends = np.diff(slopes)
        if (concave := (bends < -1e-12 * np.abs(slopes).max()).any(axis=0)).any():
            raise ValueError(
                f"The loss is not convex: its slope falls at r = {knots[1:-1][concave][0]:g}. "
                "The path is piecewise linear only for a convex loss."
            )
        if (values < 0).any() or (slopes[:, 0] > 0).any() or (slopes[:, -1] < 0).any():
            raise ValueError(
                "The loss must never be negative, also where it is continued past its first and "
                "last knot: it must start level or falling, and end level or rising."
            )
        if not slopes.any():
            raise ValueError("The loss is constant, so every model fits equally well.")
        slopes = np.maximum.accumulate(slopes, axis=1)
        low, high = -np.diff(np.minimum(slopes, 0)), np.diff(np.maximum(slopes, 0))
        real = (high > low).any(axis=0)
        return cls(knots[1:-1][real], low[:, real], high[:, real], values.min(axis=1))

    @property
    def changes(self) -> bool:
        return any((ends[0] != ends[1]).any() for ends in (self.low, self.high, self.floor))


class Weights(NamedTuple):
    """Each row's weight, in pieces that are linear in θ. It is zero outside them."""

    knots: np.ndarray  # (n_rows, n_pieces + 1)
    first: np.ndarray  # (n_rows, n_pieces): the weight at the start of each piece
    last: np.ndarray  # and at its end

    @classmethod
    def from_knots(
        cls, knots: Any, values: Any, n_rows: int, span: tuple[float, float], steps: bool
    ) -> Self:
        if values is None:
            if knots is not None:
                raise ValueError("weight_knots needs weight_values.")
            return cls(np.tile(span, (n_rows, 1)), np.ones((n_rows, 1)), np.ones((n_rows, 1)))
        knots = _numbers("weight_knots", span if knots is None else knots)
        values = _numbers("weight_values", values)
        size = knots.shape[-1] if knots.ndim else 0
        for name, array, width in ("knots", knots, size), ("values", values, size - steps):
            if size < 2 or array.shape not in [(width,), (n_rows, width)]:
                unit = "interval between knots" if steps and name == "values" else "knot"
                raise ValueError(
                    f"weight_{name} has shape {array.shape}, but needs one entry for each {unit}, "
                    f"of two or more knots: either for all {n_rows:,} rows, or for each."
                )
        if (np.diff(knots) < 0).any():
            raise ValueError("weight_knots must not decrease. Repeat a knot to make a weight jump.")
        if (values < 0).any():
            raise ValueError("weight_values must not be negative, or the problem is not convex.")
        knots = np.broadcast_to(knots, (n_rows, size))
        values = np.broadcast_to(values, (n_rows, size - steps))
        return cls(knots, values, values) if steps else cls(knots, values[:, :-1], values[:, 1:])


def combine(
    loss: Loss, weights: Weights, scale: np.ndarray, flipped: np.ndarray, span: tuple[float, float]
) -> tuple[Bounds, float]:
    """Return the bounds of one row a kink, kink after kink, and the integral of the loss's floor.

    Each row's weights are multiplied by ``scale``; for a ``flipped`` one, r counts the other way.
    """
    clipped = np.clip(weights.knots, *span)
    row, piece = np.nonzero(np.diff(clipped) > 0)
    ends = np.array([clipped[row, piece], clipped[row, piece + 1]])
    start, stop = weights.knots[row, piece], weights.knots[row, piece + 1]
    first, last = weights.first[row, piece], weights.last[row, piece]
    if loss.changes and (first != last).any():
        raise ValueError(
            "Both the loss and the weights change linearly with theta, so their product is "
            "quadratic and the path is not piecewise linear. Keep the loss fixed (Theorem 1a), or "
            "use weights='constant' (Theorem 1b)."
        )
    along = (ends - start) / (stop - start)
    height = scale[row] * np.where(first == last, first, (1 - along) * first + along * last)
    part = (ends - span[0]) / (span[1] - span[0])

    def weighted(pair: np.ndarray) -> np.ndarray:
        return height * (pair[0] + part * (pair[1] - pair[0]))

    kinks = []
    for kink in range(len(loss.kinks)):
        low, high = weighted(loss.low[:, kink]), weighted(loss.high[:, kink])
        low, high = np.where(flipped[row], [-high, -low], [low, high])
        kinks.append((row + kink * len(scale), ends, np.minimum(low, 0), np.maximum(high, 0)))
    bounds = Bounds(*(np.concatenate(field, axis=-1) for field in zip(*kinks, strict=True)))
    return bounds, float(weighted(loss.floor).mean(axis=0) @ (ends[1] - ends[0]))
