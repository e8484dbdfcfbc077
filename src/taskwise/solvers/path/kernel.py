"""The compiled walk from one event of the path to the next.

The dual has one multiplier a_i in [low_i, high_i] a row, with Σ a_i = 0 and w = Σ a_i z_i. Sides
with a non-zero residual sit at a bound and drive the solution as their bounds move; the few active
rows absorb what they can, and the rest moves w in their null space. An event is a residual reaching
zero, a multiplier reaching a bound, or a break in the bounds.

A jump in the bounds, the start included, is applied at once. What it breaks of the two equations
above is then worked off over a *ramp*: the same walk, with θ standing still.

These functions share one file because numba's cache misses edits to a callee in another.
"""

from typing import Any

import numpy as np

from ..bare import bare
from ..compiling import compiled, inner
from ..vectors import add_exactly, add_scaled, dot, rotate, set_scaled
from .problem import Breaks
from .state import (
    ACTIVE,
    GROWTH,
    HIGH,
    LOW,
    SMALLEST,
    UNUSED,
    Active,
    Design,
    Knots,
    Motion,
    Sides,
    WorkingSets,
)

# Nothing here allocates, so reference counting is off: with it, a path takes 37% longer. `_nrt` is
# private to numba, so a test checks that it still has this effect.
OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_inner = inner(**OPTIONS, fastmath=False)
_vectorized = inner(**OPTIONS, fastmath={"reassoc", "contract"})

_MOVE_NOISE = 1e-14  # of the force: a smaller gradient in w is rounding
_RATE_NOISE = 1e-12  # likewise for a multiplier nearing its bound, or a residual nearing zero
_WORK_PER_CALL = 200_000_000  # multiplications before returning, so that Ctrl-C is heard


# The active rows


@_inner
def _factor_in(features: np.ndarray, active: Active, column: int) -> None:
    """Append active row ``column + 1`` to the factorisation, by a reflection of the null space."""
    q, r, vector = active.q, active.r[column], active.scratch[0]
    d = len(q)
    set_scaled(vector, 1.0, features[active.rows[column + 1]])
    add_scaled(vector, -1.0, features[active.rows[0]])
    for i in range(d):
        r[i] = dot(vector, q[i])
    if column == d - 1:
        return
    # Reflecting onto the largest entry keeps small columns accurate beside large ones.
    largest = column
    for i in range(column + 1, d):
        if abs(r[i]) > abs(r[largest]):
            largest = i
    r[column], r[largest] = r[largest], r[column]
    for j in range(d):
        q[column, j], q[largest, j] = q[largest, j], q[column, j]
    diagonal = -np.copysign(np.sqrt(dot(r[column:], r[column:])), r[column])
    r[column] -= diagonal
    set_scaled(vector, r[column], q[column])
    for i in range(column + 1, d):
        add_scaled(vector, r[i], q[i])
    scale = 1.0 / (diagonal * r[column])
    for i in range(column, d):
        add_scaled(q[i], scale * r[i], vector)
    r[column] = diagonal


@_inner
def _factor_out(active: Active, n_active: int, slot: int) -> None:
    """Remove the active row in ``slot``, and restore the triangle by rotations."""
    q, r = active.q, active.r
    for i in range(slot, n_active - 1):
        active.rows[i] = active.rows[i + 1]
        active.room[i, LOW] = active.room[i + 1, LOW]
        active.room[i, HIGH] = active.room[i + 1, HIGH]
    n_columns = n_active - 2
    if slot == 0:  # differences are now taken from the second row
        for column in range(1, n_columns + 1):
            r[column, 0] -= r[0, 0]
    first = slot - 1 if slot else 0
    for column in range(first, n_columns):
        set_scaled(r[column], 1.0, r[column + 1])
    for i in range(first, n_columns):
        scale = 1.0 / np.sqrt(r[i, i] * r[i, i] + r[i, i + 1] * r[i, i + 1])
        cos, sin = r[i, i] * scale, r[i, i + 1] * scale
        for column in range(i, n_columns):
            upper, lower = r[column, i], r[column, i + 1]
            r[column, i], r[column, i + 1] = cos * upper + sin * lower, cos * lower - sin * upper
        rotate(q[i], q[i + 1], cos, sin)


@_inner
def _refactor(features: np.ndarray, active: Active, n_active: int) -> None:
    for i in range(len(active.q)):
        for j in range(len(active.q)):
            active.q[i, j] = i == j
    for column in range(n_active - 1):
        _factor_in(features, active, column)


@_vectorized
def _find_direction(design: Design, active: Active, motion: Motion, at: Any) -> None:
    """Set the velocity of the fit and the rates of the active multipliers."""
    q, r, rate, velocity = active.q, active.r, active.rate, motion.velocity
    pull, along = active.scratch[0], active.scratch[1]
    drive, first = motion.drive[at.ramping], design.features[active.rows[0]]
    d, n_columns = len(q), at.n_active - 1 if at.n_active else 0
    absorbed = drive[0, d] + drive[1, d] if at.n_active else 0.0
    set_scaled(pull, 1.0, drive[0])
    add_scaled(pull, 1.0, drive[1])
    add_scaled(pull, -absorbed, first)
    for i in range(d):
        along[i], velocity[i] = dot(pull, q[i]), 0.0
    for i in range(n_columns, d):
        size = 0.0
        for j in range(d):
            size += abs(q[i, j]) * design.metric[j]
        if abs(along[i]) > _MOVE_NOISE * motion.force[at.ramping] * size:
            add_scaled(velocity[:d], along[i], q[i])
    velocity[d] = -dot(velocity[:d], first) if at.n_active else 0.0

    rest = -absorbed
    for column in range(n_columns - 1, -1, -1):
        value = along[column] * (-1.0 / r[column, column])
        rate[column + 1] = value
        rest -= value
        add_scaled(along[:column], value, r[column])
    rate[0] = rest


# The working sets


@_inner
def _residual(design: Design, fit: np.ndarray, row: int) -> float:
    return design.target[row] - dot(fit, design.features[row])


@_vectorized
def _slack(metric: np.ndarray, near: WorkingSets, motion: Motion, level: int, step: float) -> float:
    """Return how far inside the level's ball the fit is after ``step``."""
    total = 0.0
    for j in range(len(metric)):
        offset = (motion.fit[j] - near.center[level, j] + step * motion.velocity[j]) * metric[j]
        total += offset * offset
    return near.radius[level] - np.sqrt(total)


@_inner
def _pack(design: Design, near: WorkingSets, row: int, side: int, residual: float) -> None:
    """Copy a row of level 0 to where it is scanned. One that is not at a bound never closes."""
    place = near.place[row]
    sign = ((side == HIGH) - (side == LOW)) / design.reach[row]
    for j in range(len(near.packed)):
        near.packed[j, place] = sign * design.features[row, j]
    near.distance[place] = sign * residual


@_inner
def _rough_quantile(values: np.ndarray, size: int, wanted: float, sample: np.ndarray) -> float:
    """Return a threshold that about ``wanted`` of ``values[:size]`` are below."""
    if 1.5 * wanted >= size:
        return np.inf
    for i in range(len(sample)):
        sample[i] = np.inf
    for place in range(0, size, int(wanted / len(sample))):
        i = len(sample) - 1
        if values[place] < sample[i]:
            while i > 0 and sample[i - 1] > values[place]:
                sample[i] = sample[i - 1]
                i -= 1
            sample[i] = values[place]
    return sample[len(sample) - 1]


@_inner
def _refresh(design: Design, side: np.ndarray, near: WorkingSets, motion: Motion, at: Any) -> int:
    """Choose level 0 anew, and any outer level that is nearly spent. Return the rows read."""
    if at.n_served < 12:
        at.quota *= 1.2 if at.n_served else 1.5
        at.quota = at.quota if at.quota < len(side) + SMALLEST else len(side) + SMALLEST
    elif at.n_served > 60 and at.quota > SMALLEST:
        at.quota *= 0.85
    at.n_served = 0
    top, outer = len(near.size) - 1, 0
    for level in range(1, top):
        radius = near.radius[level]
        spent = radius < np.inf and _slack(design.metric, near, motion, level, 0.0) <= radius / 5
        if spent or near.size[level] > near.limit[level]:
            outer = level
    if outer == top - 1:
        kept = 0
        for place in range(near.size[top]):
            row = near.rows[top, kept] = near.rows[top, place]
            near.depth[row] = top + (side[row] == UNUSED)
            kept += side[row] != UNUSED
        near.size[top] = kept

    keys, n_read = near.closing, near.size[outer + 1]
    for place in range(n_read):
        row = near.rows[outer + 1, place]
        key = abs(_residual(design, motion.fit, row)) / design.reach[row]
        keys[place] = key if side[row] < ACTIVE else -1.0 if side[row] == ACTIVE else np.inf
    for level in range(outer, -1, -1):
        size = near.size[level + 1]
        wanted = at.quota * float(GROWTH) ** level + 2 * at.n_active
        radius = _rough_quantile(keys, size, wanted, near.sample)
        room = _slack(design.metric, near, motion, level + 1, 0.0)
        radius = radius if radius < room else room
        radius = radius if radius > 0 else 0.0
        kept, source, chosen = 0, near.rows[level + 1], near.rows[level]
        for place in range(size):
            row, key = source[place], keys[place]
            is_near = (key <= radius) & (key < np.inf)
            chosen[kept], keys[kept], near.depth[row] = row, key, level + 1 - is_near
            kept += is_near
        near.size[level], near.limit[level] = kept, 2 * kept + SMALLEST
        near.radius[level] = radius
        set_scaled(near.center[level], 1.0, motion.fit)
    for place in range(near.size[0]):
        row = near.rows[0, place]
        near.place[row] = place
        _pack(design, near, row, side[row], _residual(design, motion.fit, row))
    return n_read


@_inner
def _next_zero(
    near: WorkingSets, velocity: np.ndarray, speed: float, step: float, skip: int
) -> tuple[float, int]:
    """Return the step to the first residual that reaches zero within ``step``, and its row."""
    size = near.size[0]
    closing = near.closing[:size]
    set_scaled(closing, velocity[0], near.packed[0])
    for j in range(1, len(velocity)):
        add_scaled(closing, velocity[j], near.packed[j])
    row = -1
    for place in range(size):
        if near.distance[place] < step * closing[place]:  # noqa: SIM102, the rarer test goes first
            if closing[place] > _RATE_NOISE * speed and near.rows[0, place] != skip:
                step = near.distance[place] / closing[place] if near.distance[place] > 0 else 0.0
                row = near.rows[0, place]
    return step, row


# Events


@_inner
def _push(design: Design, motion: Motion, phase: int, row: int, rate: float, sign: float) -> None:
    """Add a row's rate to a drive, or with a ``sign`` of −1 take it back.

    The rounding error is kept, so that a drive never needs to be summed afresh.
    """
    if rate != 0:
        drive, sums = motion.drive[phase], motion.sum_rates[phase]
        add_exactly(drive[0], drive[1], sign * rate, design.features[row])
        add_exactly(sums[0], sums[1], sign * rate, design.summed[row])
        motion.force[phase] = abs(motion.force[phase] + sign * abs(rate))


@_inner
def _halt(motion: Motion, phase: int) -> None:
    motion.force[phase] = 0.0
    for part in range(2):
        for j in range(len(motion.fit)):
            motion.drive[phase, part, j] = 0.0
        for j in range(len(motion.sums)):
            motion.sum_rates[phase, part, j] = 0.0


@_inner
def _set_side(rows: Sides, row: int, side: int) -> None:
    rows.n_on_side[rows.side[row]] -= 1
    rows.n_on_side[side] += 1
    rows.side[row] = side


@_inner
def _next_bound(rows: Sides, active: Active, force: float, at: Any) -> tuple[float, int, int]:
    """Return the step to the first multiplier that meets a bound, with its slot and that side."""
    step, leaving, bound = at.remaining, -1, 0
    for slot in range(at.n_active):
        row = active.rows[slot]
        for side in range(2):
            closing = active.rate[slot] - (0.0 if at.ramping else rows.slope[row, side])
            closing = closing if side == HIGH else -closing
            room = active.room[slot, side]
            # Only rounding could send a row straight back through the bound that it came from.
            if (
                room < step * closing
                and closing > _RATE_NOISE * force
                and not (row == at.last_row and side == at.last_side)
            ):
                step, leaving, bound = room / closing if room > 0 else 0.0, slot, side
    if at.n_active == 1 and leaving == 0:
        # Releasing the last row sends the intercept to a row on the other side. There may be none,
        # or only rounding may ask for it, as a window empties or comes to hold one class.
        length = 1.0 if at.ramping else at.stop - at.start
        if rows.n_on_side[1 - bound] == 0 or at.remaining - step < 1e-13 * length:
            return at.remaining, -1, 0
    return step, leaving, bound


@_inner
def _advance(
    summed: np.ndarray, slope: np.ndarray, active: Active, motion: Motion, at: Any, step: float
) -> None:
    """Move θ, or the ramp, and the multipliers."""
    phase, sums = at.ramping, motion.sums
    add_scaled(sums, step, motion.sum_rates[phase, 0])
    add_scaled(sums, step, motion.sum_rates[phase, 1])
    elapsed = 0.0 if phase else step
    for slot in range(at.n_active):
        row, change = active.rows[slot], step * active.rate[slot]
        active.room[slot, LOW] += change - elapsed * slope[row, LOW]
        active.room[slot, HIGH] += elapsed * slope[row, HIGH] - change
        add_scaled(sums, change, summed[row])
    at.remaining -= step


@_inner
def _apply_break(
    design: Design,
    breaks: Breaks,
    rows: Sides,
    active: Active,
    near: WorkingSets,
    motion: Motion,
    at: Any,
) -> None:
    """Give one row its new bounds, and add any jump of its multiplier to the ramp."""
    index = at.next_break
    at.next_break += 1
    row, slope, jump = breaks.row[index], breaks.slope, breaks.jump
    side = rows.side[row]
    unused = breaks.width[index] == 0 and slope[LOW, index] == 0 and slope[HIGH, index] == 0
    if side == UNUSED:
        if unused:
            return
        residual = _residual(design, motion.fit, row)
        side = HIGH if residual >= 0 else LOW
        _set_side(rows, row, side)
        if near.depth[row]:
            near.place[row] = near.size[0]
        for level in range(near.depth[row]):
            if near.size[level] <= near.limit[level]:
                near.rows[level, near.size[level]] = row
                near.size[level] += 1
        near.depth[row] = 0
        if near.size[0] <= near.limit[0]:
            _pack(design, near, row, side, residual)
    elif side != ACTIVE:
        _push(design, motion, 0, row, rows.slope[row, side], -1.0)
    rows.width[row], rows.since[row] = breaks.width[index], at.stop
    rows.slope[row, LOW], rows.slope[row, HIGH] = slope[LOW, index], slope[HIGH, index]

    if side == ACTIVE:
        slot = 0
        while active.rows[slot] != row:
            slot += 1
        change = 0.0
        if jump[LOW, index] != 0 or jump[HIGH, index] != 0:
            below = active.room[slot, LOW] - jump[LOW, index]
            above = active.room[slot, HIGH] + jump[HIGH, index]
            change = -below if below < 0 else above if above < 0 else 0.0
            active.room[slot, LOW], active.room[slot, HIGH] = below + change, above - change
        if unused:
            _factor_out(active, at.n_active, slot)
            at.n_active -= 1
    else:
        change = jump[side, index]
        _push(design, motion, 0, row, rows.slope[row, side], 1.0)
    _push(design, motion, 1, row, change, 1.0)
    if unused:
        _set_side(rows, row, UNUSED)
        if near.depth[row] == 0 and near.size[0] <= near.limit[0]:
            _pack(design, near, row, rows.side[row], 0.0)


@_inner
def _record(knots: Knots, motion: Motion, at: Any) -> None:
    theta = at.stop - at.remaining
    knots.theta[at.n_knots] = theta if theta > at.start else at.start
    state, width = knots.state[at.n_knots], len(motion.fit)
    set_scaled(state[:width], 1.0, motion.fit)
    set_scaled(state[width:], 1.0, motion.sums)
    is_new = at.n_knots == 0
    for j in range(width if at.n_knots else 0):
        is_new |= motion.fit[j] != knots.state[at.n_knots - 1, j]
    knots.is_new[at.n_knots] = is_new
    at.n_knots += 1


@compiled(**OPTIONS)
def follow_events(
    design: Design,
    breaks: Breaks,
    rows: Sides,
    active: Active,
    near: WorkingSets,
    motion: Motion,
    knots: Knots,
    cursor: np.ndarray,
) -> None:
    """Walk on until the end, or until ``knots`` is full or a fraction of a second has passed."""
    design, breaks, rows, active, near, motion, knots = bare(
        (design, breaks, rows, active, near, motion, knots)
    )
    at = cursor[0]
    fit, velocity, d = motion.fit, motion.velocity, len(active.q)
    work = 0
    while at.n_knots < len(knots.theta) and work < _WORK_PER_CALL:
        at.n_steps += 1
        work += (near.size[0] + 4 * d + 100) * (d + 4)

        if at.remaining <= 0:
            at.last_row, at.remaining = -1, 0.0
            first = at.n_steps == 1
            if not at.ramping and (first or at.stop < at.end):
                while at.next_break < len(breaks.row) and breaks.theta[at.next_break] <= at.stop:
                    _apply_break(design, breaks, rows, active, near, motion, at)
                if first or motion.force[1] > 0:
                    at.ramping, at.remaining = 1, 1.0
                    continue
            at.ramping = 0
            _halt(motion, 1)
            if rows.n_on_side[UNUSED] == len(rows.side):  # an empty window keeps the intercept
                _halt(motion, 0)
                for j in range(d):
                    fit[j] = 0.0
            _record(knots, motion, at)
            if at.stop >= at.end:
                at.done = 1
                return
            at.start = at.stop
            at.stop = breaks.theta[at.next_break] if at.next_break < len(breaks.row) else at.end
            at.remaining = at.stop - at.start
            continue

        if near.size[0] > near.limit[0]:
            at.n_served = 60
            work += _refresh(design, rows.side, near, motion, at) * (d + 20)
        if at.n_updates > 200 + 4 * d:
            at.n_updates = 0
            _refactor(design.features, active, at.n_active)

        # With no active row to keep Σ a_i at zero, the intercept slides until it meets one.
        force = motion.force[at.ramping]
        excess = motion.drive[at.ramping, 0, d] + motion.drive[at.ramping, 1, d]
        sliding = (
            at.n_active == 0
            and abs(excess) > _MOVE_NOISE * force
            and rows.n_on_side[HIGH if excess > 0 else LOW] > 0
        )
        if sliding:
            for j in range(d):
                velocity[j] = 0.0
            velocity[d] = 1.0 if excess > 0 else -1.0
            step, leaving, bound = 1e150, -1, 0
        else:
            _find_direction(design, active, motion, at)
            step, leaving, bound = _next_bound(rows, active, force, at)

        speed, entering, spent = 0.0, -1, False
        for j in range(d + 1):
            speed += (velocity[j] * design.metric[j]) * (velocity[j] * design.metric[j])
        if speed > 0:
            speed = np.sqrt(speed)
            step, entering = _next_zero(near, velocity, speed, step, -1 if sliding else at.last_row)
            spent = near.radius[0] < np.inf and _slack(design.metric, near, motion, 0, step) < 0
            if spent:
                step = _slack(design.metric, near, motion, 0, 0.0) / speed
                step = step if step > 0 else 0.0
            add_scaled(fit, step, velocity)
            add_scaled(near.distance[: near.size[0]], -step, near.closing)
        if not sliding:
            _advance(design.summed, rows.slope, active, motion, at, step)
        if spent:
            work += _refresh(design, rows.side, near, motion, at) * (d + 20)
            continue

        if entering >= 0:
            row, slot = entering, at.n_active
            side = HIGH if rows.side[row] == HIGH else LOW
            age = at.stop - rows.since[row] - (0.0 if at.ramping else at.remaining)
            width = rows.width[row] + age * (rows.slope[row, HIGH] - rows.slope[row, LOW])
            active.rows[slot], active.room[slot, side], active.room[slot, 1 - side] = row, 0, width
            if slot:
                _factor_in(design.features, active, slot - 1)
            at.n_active += 1
            _set_side(rows, row, ACTIVE)
        elif leaving >= 0:
            row, side = active.rows[leaving], bound
            _factor_out(active, at.n_active, leaving)
            at.n_active -= 1
            _set_side(rows, row, side)
        if entering >= 0 or leaving >= 0:
            _push(design, motion, 0, row, rows.slope[row, side], -1.0 if entering >= 0 else 1.0)
            _pack(design, near, row, rows.side[row], 0.0)
            at.last_row, at.last_side = row, side
            at.n_updates += 1
        at.n_served += 1
        if not at.ramping:
            _record(knots, motion, at)


@compiled(**OPTIONS)
def fold(theta: np.ndarray, state: np.ndarray, integral: np.ndarray) -> None:
    """Add ∫ u dθ to ``integral``, and overwrite the knots U of u by R, where RᵀR = ∫ u uᵀ dθ.

    As u is piecewise linear, that is UᵀMU with M tridiagonal, so R is M's Cholesky factor times U.
    """
    theta, state, integral = bare((theta, state, integral))
    before, carried = 0.0, 0.0
    for knot in range(len(theta)):
        following = knot + 1 if knot + 1 < len(theta) else knot
        after = theta[following] - theta[knot]
        after = after if after > 0 else 0.0
        own = np.sqrt(carried + after / 3)
        next_share = after / (6 * own) if own > 0 else 0.0
        add_scaled(integral, (before + after) / 2, state[knot])
        set_scaled(state[knot], own, state[knot])
        add_scaled(state[knot], next_share, state[following])
        before, carried = after, after / 3 - next_share * next_share
