"""The arrays that the compiled walk along a path works in. It allocates nothing itself."""

from typing import NamedTuple

import numpy as np

# A row's side: its multiplier is at the low or the high bound, or between them with a residual of
# zero (active). A row whose bounds are both zero is unused and costs nothing.
LOW, HIGH, ACTIVE, UNUSED = 0, 1, 2, 3

GROWTH = 6  # the ratio of the sizes of neighbouring working sets
SMALLEST = 96  # rows in the innermost one, beside twice the active rows

CURSOR = np.dtype(
    [
        ("start", "f8"),  # of the segment between two breaks
        ("stop", "f8"),
        ("end", "f8"),  # of the whole walk
        ("remaining", "f8"),  # of the segment, or of the ramp
        ("quota", "f8"),  # rows wanted in the innermost working set
        ("next_break", "i8"),
        ("ramping", "i8"),  # 1 while θ stands still and a jump is worked off
        ("done", "i8"),
        ("n_active", "i8"),
        ("n_updates", "i8"),  # since the factorisation was rebuilt
        ("n_served", "i8"),  # steps since the innermost working set was chosen
        ("n_steps", "i8"),
        ("n_knots", "i8"),
        ("last_row", "i8"),  # the row of the last event, and the bound that it met or left
        ("last_side", "i8"),
    ],
    align=True,
)


class Design(NamedTuple):
    """What does not change. The objective is the loss plus ½‖w‖², so that w = Σ a_i z_i."""

    features: np.ndarray  # (n, d + 1): z_i, then 1
    target: np.ndarray
    summed: np.ndarray  # (n, p): columns whose sums Σ a_i summed_i are wanted along the path
    metric: np.ndarray  # (d + 1,): a move m of the fit has length ‖metric · m‖, and changes
    reach: np.ndarray  # row i's residual by at most reach_i times that


class Sides(NamedTuple):
    side: np.ndarray
    n_on_side: np.ndarray
    width: np.ndarray  # high − low, at
    since: np.ndarray  # this θ
    slope: np.ndarray  # (n, 2): of low and high


class Active(NamedTuple):
    """The active rows, with a QR factorisation of their differences from the first of them."""

    rows: np.ndarray
    room: np.ndarray  # (d + 1, 2): from each multiplier to its low and high bound
    rate: np.ndarray  # of change of the multipliers
    q: np.ndarray  # (d, d): an orthonormal basis in rows, whose last ones span the null space
    r: np.ndarray  # (d, d): the triangle, one column to a row
    scratch: np.ndarray  # (2, d)


class WorkingSets(NamedTuple):
    """Nested working sets. Level j is ``rows[j, :size[j]]``, and the last holds every row in use.

    While the fit stays within ``radius[j]`` of ``center[j]``, no row outside level j can reach a
    residual of zero. Only level 0 is scanned at each step, and each is chosen from the next, in
    the same order, so that rows are read as they lie in memory.
    """

    rows: np.ndarray
    depth: np.ndarray  # the innermost level that holds each row
    place: np.ndarray  # of each row of level 0 within it
    size: np.ndarray
    limit: np.ndarray  # new rows join every level up to this size, past which it is chosen anew
    center: np.ndarray
    radius: np.ndarray
    packed: np.ndarray  # (d + 1, n): level 0's features, signed and divided by their reach
    distance: np.ndarray  # of the residuals from zero, scaled likewise
    closing: np.ndarray  # the speed at which that distance falls
    sample: np.ndarray


class Motion(NamedTuple):
    """The fit and what moves it. The first axis of a drive is 0 for θ and 1 for a ramp."""

    fit: np.ndarray  # (d + 1,): w, then the intercept
    velocity: np.ndarray
    sums: np.ndarray  # (p,): Σ a_i summed_i
    drive: np.ndarray  # (2, 2, d + 1): Σ a_i' features_i over rows at a bound, and its rounding
    sum_rates: np.ndarray  # (2, 2, p)
    force: np.ndarray  # (2,): Σ |a_i'| over those rows, the scale against which noise is judged


class Knots(NamedTuple):
    """A buffer for the output."""

    theta: np.ndarray
    state: np.ndarray  # the fit, then the sums
    is_new: np.ndarray  # whether the fit has moved since the knot before


class Walk(NamedTuple):
    rows: Sides
    active: Active
    near: WorkingSets
    motion: Motion
    knots: Knots
    cursor: np.ndarray  # one CURSOR record


def begin(design: Design, guess: np.ndarray, start: float, end: float) -> Walk:
    """Set up a walk with every row unused and the fit at ``guess``."""
    n, width = design.features.shape
    d, p = width - 1, design.summed.shape[1]
    n_levels = 2
    while 2 * SMALLEST * GROWTH ** (n_levels - 1) < n:
        n_levels += 1

    drive = np.zeros((2, 2, width))
    drive[1, 0, :d] = -guess[:d]  # no multiplier supports the guess, so the first ramp removes it
    cursor = np.zeros(1, CURSOR)
    cursor[["start", "stop", "end", "quota", "last_row"]] = (start, start, end, SMALLEST, -1)
    capacity = int(np.clip(2**17 // (width + p), 512, 8192))  # small enough to stay in the cache
    return Walk(
        Sides(
            side=np.full(n, UNUSED, dtype=np.int8),
            n_on_side=np.array([0, 0, 0, n]),
            width=np.zeros(n),
            since=np.zeros(n),
            slope=np.zeros((n, 2)),
        ),
        Active(
            rows=np.zeros(width, dtype=np.int64),
            room=np.zeros((width, 2)),
            rate=np.zeros(width),
            q=np.eye(d),
            r=np.zeros((d, d)),
            scratch=np.zeros((2, d)),
        ),
        WorkingSets(
            rows=np.empty((n_levels, n + 1), dtype=np.int32),
            depth=np.full(n, n_levels, dtype=np.int8),
            place=np.empty(n, dtype=np.int32),
            size=np.zeros(n_levels, dtype=np.int64),
            limit=np.append(np.full(n_levels - 1, -1), n),
            center=np.zeros((n_levels, width)),
            radius=np.full(n_levels, np.inf),
            packed=np.empty((width, 8 * (n // 8 + 1 | 1))),  # an odd stride spreads the cache sets
            distance=np.empty(n),
            closing=np.empty(n),
            sample=np.empty(12),
        ),
        Motion(guess.copy(), np.zeros(width), np.zeros(p), drive, np.zeros((2, 2, p)), np.zeros(2)),
        Knots(np.empty(capacity), np.empty((capacity, width + p)), np.empty(capacity, bool)),
        cursor,
    )
