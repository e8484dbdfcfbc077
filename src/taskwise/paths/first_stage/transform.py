"""The scale on which a target's quantiles are modelled: a long tail drawn in, atoms spread out.

Quantiles follow any increasing map of the target, so they can be fitted where the target is best
behaved and mapped back.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri

_GOLDEN = (np.sqrt(5) - 1) / 2
_MOST_PARTS = 16


def winsorize(y: np.ndarray) -> np.ndarray:
    """Return the values with each wild one moved to the nearest end of the others' range."""
    others = y[~find_wild(y)]
    return np.clip(y, others.min(), others.max())


def find_wild(y: np.ndarray) -> np.ndarray:
    """Mark the few values that lie ten times as far from the median as all the others do."""
    distances = np.abs(y - np.median(y))
    ranked = np.sort(distances[distances > 0])[::-1]
    most = min(max(len(y) // 20, 1), len(ranked) - 5)
    gaps = np.flatnonzero(ranked[: max(most, 0)] > 10 * ranked[1 : max(most, 0) + 1])
    return distances >= ranked[gaps[-1]] if len(gaps) else np.zeros(len(y), dtype=bool)


@dataclass(frozen=True)
class Warp:
    """The map log(1 + bend · (y − origin)) / bend over the training range, and straight beyond it.

    It is straight beyond, so that a location that is extrapolated is not also exponentiated.
    """

    origin: float = 0.0
    bend: float = 0.0  # negative for a tail on the left, and 0 for no change at all
    reach: float = 0.0  # the largest bend · (y − origin) in the range

    @classmethod
    def learn(cls, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        """Choose the bend by ridge fits on ``design``, each row predicted without itself.

        Box and Cox's likelihood proposes a bend. That would also bend a straight line only to even
        out its noise, which the scale does anyway, so the fit must gain in the target's units too.
        """
        low, high = np.quantile(y, [0.002, 0.998]) if len(y) >= 30 else (0.0, 0.0)
        if low == high:
            return cls()
        y, reaches = np.clip(y, low, high), 2.0 ** np.arange(-1, 12)
        warps = [cls()] + [
            cls(float(start), float(reach / (stop - start)), float(reach))
            for start, stop in [(low, high), (high, low)]
            for reach in reaches
        ]
        targets = np.column_stack([warp.forward(y) for warp in warps])
        centred = targets - np.average(targets, 0, weights)
        roots = np.sqrt(weights)[:, None]
        scaled = design * roots
        lower = np.linalg.cholesky(scaled.T @ scaled + 3 * np.eye(design.shape[1]))
        axes = solve_triangular(lower, scaled.T, lower=True, check_finite=False)
        errors = centred - axes.T @ (axes @ (roots * centred)) / roots
        errors /= np.maximum(1 - np.einsum("ij,ij->j", axes, axes), 0.02)[:, None]

        spreads = np.average(np.abs(errors), 0, weights) + 1e-12 * (high - low)
        slopes = [np.average(np.log(warp.slope(y)), weights=weights) for warp in warps]
        best = int(np.argmin(np.log(spreads) - slopes))
        plain = np.abs(errors[:, 0] - np.median(errors[:, 0]))
        fitted = targets[:, best] - errors[:, best] + np.median(errors[:, best])
        gains = plain - np.abs(y - warps[best].backward(fitted))
        mean = np.average(gains, weights=weights)
        error = np.linalg.norm(weights * (gains - mean)) / weights.sum()
        return warps[best] if mean > max(2 * error, 0.01 * spreads[0]) else cls()

    def forward(self, y: np.ndarray) -> np.ndarray:
        if not self.bend:
            return y
        along = self.bend * (y - self.origin)
        inside = np.clip(along, 0, self.reach)
        return (np.log1p(inside) + (along - inside) / (1 + inside)) / self.bend

    def slope(self, y: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.clip(self.bend * (y - self.origin), 0, self.reach))

    def backward(self, values: np.ndarray) -> np.ndarray:
        if not self.bend:
            return values
        along = self.bend * values
        inside = np.clip(along, 0, np.log1p(self.reach))
        return self.origin + (np.expm1(inside) + (along - inside) * np.exp(inside)) / self.bend


def find_atoms(y: np.ndarray, weights: np.ndarray, least_share: float) -> np.ndarray:
    """Return the values that hold ``least_share`` of the weight, and belong to several rows."""
    values, place, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = np.bincount(place, weights) / weights.sum()
    # Merging may have left a coarse table with one row for each value.
    several = (counts >= 5) | (len(values) <= 20 and weights.sum() >= 5 * len(y))
    return values[(shares >= least_share) & several & (len(values) > 1)]


@dataclass(frozen=True, eq=False)
class Scale:
    """A warp, after which each atom is widened to an interval.

    Every fitted quantile inside that interval maps back to the atom itself, exactly. An atom at
    either end of the target's range is a floor or a cap, and takes all that lies beyond it.
    """

    warp: Warp
    atoms: np.ndarray  # in the target's units
    starts: np.ndarray  # of their intervals
    stops: np.ndarray
    shifts: np.ndarray  # added to the warped values below the first atom, and above each
    limits: tuple[float, float]  # of any quantile
    is_widened: bool = True  # else the fit was to the target as it is

    @classmethod
    def learn(
        cls, y: np.ndarray, weights: np.ndarray, atoms: np.ndarray, warp: Warp, floor: float
    ) -> Self:
        values, place = np.unique(y, return_inverse=True)
        is_atom, warped = np.isin(values, atoms), warp.forward(values)
        reached = np.cumsum(np.append(0, np.bincount(place, weights))) / weights.sum()
        normal = ndtri(np.clip(reached, 0.02, 0.98))
        others = warped[place][~is_atom[place]]
        spread = np.ptp(np.quantile(others, [0.16, 0.84])) / 2 if len(others) else 0.0
        starts: list[float] = []
        stops: list[float] = []
        shifts = [0.0]
        for at in np.flatnonzero(is_atom):
            # An atom takes half the gap on each side. Among continuous values that is nothing,
            # so it is also given the room that its rows would need under a normal curve.
            beside = np.clip([at - 1, at + 1], 0, len(values) - 1)
            halves = np.abs(warped[beside] - warped[at]) / 2
            halves = np.where(is_atom[beside], halves, np.minimum(halves, spread or np.inf))
            halves = np.where(halves > 0, halves, halves.max())
            needed = spread * (normal[at + 1] - normal[at]) * (not is_atom[beside].all())
            room = max(needed - halves.sum(), 0.0)
            touches = at > 0 and is_atom[at - 1]  # then no value may fall between the two
            starts.append(stops[-1] if touches else warped[at] + shifts[-1] - halves[0])
            shifts.append(shifts[-1] + room)
            stops.append(warped[at] + shifts[-1] + halves[1])
        low, high = values[0] if is_atom[0] else floor, values[-1] if is_atom[-1] else np.inf
        return cls(
            warp,
            atoms,
            np.array(starts),
            np.array(stops),
            np.array(shifts),
            (float(low), float(high)),
        )

    @classmethod
    def snapping(cls, y: np.ndarray, atoms: np.ndarray, *, bounded: bool) -> Self:
        """Leave the target as it is, but round to an atom from within the solver's jitter."""
        margin = 1e-7 * np.abs(np.append(winsorize(y), atoms) - np.median(y)).mean()
        low = y.min() if bounded and y.min() in atoms else -np.inf
        high = y.max() if bounded and y.max() in atoms else np.inf
        shifts = np.zeros(len(atoms) + 1)
        return cls(
            Warp(), atoms, atoms - margin, atoms + margin, shifts, (float(low), float(high)), False
        )

    def forward(self, y: np.ndarray, part: np.ndarray | float = 0.5) -> np.ndarray:
        """Map targets, and put each that is an atom at the given ``part`` of its interval."""
        passed = np.searchsorted(self.atoms, y)
        values = self.warp.forward(y) + self.shifts[passed]
        if not len(self.atoms):
            return values
        at = np.minimum(passed, len(self.atoms) - 1)
        inside = self.starts[at] + part * (self.stops[at] - self.starts[at])
        values = np.clip(values, *self._between(passed))
        return np.where(self.atoms[at] == y, inside, values)

    def backward(self, values: np.ndarray) -> np.ndarray:
        passed = np.searchsorted(self.stops, values)
        y = self.warp.backward(values - self.shifts[passed])
        if len(self.atoms):
            at = np.minimum(passed, len(self.atoms) - 1)
            inside = (values >= self.starts[at]) & (passed == at)
            # Between two atoms a value stays between them, whatever the rounding.
            y = np.clip(
                y, np.append(-np.inf, self.atoms)[passed], np.append(self.atoms, np.inf)[passed]
            )
            y = np.where(inside, self.atoms[at], y)
        return np.clip(y, *self.limits)

    def spread_atoms(
        self, y: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return rows, values and weights, with each atom's rows spread evenly over its interval.

        A heavy row is cut into parts, since one place in the interval could not stand for it.
        """
        parts = np.where(np.isin(y, self.atoms), np.ceil(weights * 200 / weights.sum()), 1)
        parts = np.minimum(parts, _MOST_PARTS).astype(np.intp)
        rows = np.repeat(np.arange(len(y)), parts)
        places = (0.5 + _GOLDEN * np.arange(len(rows))) % 1
        return rows, self.forward(y[rows], places), (weights / parts)[rows]

    def _between(self, passed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.append(-np.inf, self.stops)[passed], np.append(self.starts, np.inf)[passed]
