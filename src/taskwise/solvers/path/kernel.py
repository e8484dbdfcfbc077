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
_CACHED_ROWS = 50_000
_WORK_PER_CALL = 200_000_000  # multiplications before returning, so that Ctrl-C is heard


# The active rows


@_vectorized
def _factor_in(features: np.ndarray, active: Active, column: int) -> None:
    """Append active row ``column + 1`` to the factorisation, by a reflection of the null space."""
    q, r, scratch = active.q, active.r, active.scratch
    d = len(q)
    for j in range(d):
        scratch[0, j] = features[active.rows[column + 1], j] - features[active.rows[0], j]
    largest, length = column, 0.0
    for i in range(d):
        total = 0.0
        for j in range(d):
            total += q[i, j] * scratch[0, j]
        r[column, i] = total
        if i >= column:
            length += total * total
            if abs(total) > abs(r[column, largest]):
                largest = i
    if column == d - 1:
        return
    # Reflecting onto the largest entry keeps small columns accurate beside large ones.
    r[column, column], r[column, largest] = r[column, largest], r[column, column]
    for j in range(d):
        q[column, j], q[largest, j] = q[largest, j], q[column, j]
        scratch[1, j] = 0.0
    diagonal = -np.copysign(np.sqrt(length), r[column, column])
    r[column, column] -= diagonal
    for i in range(column, d):
        weight = r[column, i]
        for j in range(d):
            scratch[1, j] += weight * q[i, j]
    scale = 1.0 / (diagonal * r[column, column])
    for i in range(column, d):
        weight = scale * r[column, i]
        for j in range(d):
            q[i, j] += weight * scratch[1, j]
    r[column, column] = diagonal


@_vectorized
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
        for i in range(column + 2):
            r[column, i] = r[column + 1, i]
    for i in range(first, n_columns):
        scale = 1.0 / np.sqrt(r[i, i] * r[i, i] + r[i, i + 1] * r[i, i + 1])
        cos, sin = r[i, i] * scale, r[i, i + 1] * scale
        for column in range(i, n_columns):
            upper, lower = r[column, i], r[column, i + 1]
            r[column, i], r[column, i + 1] = cos * upper + sin * lower, cos * lower - sin * upper
        for j in range(len(q)):
            upper, lower = q[i, j], q[i + 1, j]
            q[i, j], q[i + 1, j] = cos * upper + sin * lower, cos * lower - sin * upper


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
    q, r, rate, projected = active.q, active.r, active.rate, active.scratch
    drive, velocity, features = motion.drive, motion.velocity, design.features
    d, phase, first = len(q), at.ramping, active.rows[0]
    n_columns = at.n_active - 1 if at.n_active else 0
    absorbed = drive[phase, 0, d] + drive[phase, 1, d] if at.n_active else 0.0
    for j in range(d):
        projected[0, j] = drive[phase, 0, j] + drive[phase, 1, j] - absorbed * features[first, j]
        velocity[j] = 0.0
    for i in range(n_columns, d):
        along, size = 0.0, 0.0
        for j in range(d):
            along += q[i, j] * projected[0, j]
            size += abs(q[i, j]) * design.metric[j]
        if abs(along) > _MOVE_NOISE * motion.force[phase] * size:
            for j in range(d):
                velocity[j] += along * q[i, j]
    shift = 0.0
    for j in range(d):
        shift -= features[first, j] * velocity[j]
    velocity[d] = shift if at.n_active else 0.0

    for i in range(n_columns):
        along = 0.0
        for j in range(d):
            along += q[i, j] * projected[0, j]
        projected[1, i] = -along
    rate[0] = -absorbed
    for column in range(n_columns - 1, -1, -1):
        value = projected[1, column] / r[column, column]
        rate[column + 1] = value
        rate[0] -= value
        for i in range(column):
            projected[1, i] -= value * r[column, i]


# The working sets


@_vectorized
def _residual(design: Design, fit: np.ndarray, row: int) -> float:
    total = 0.0
    for j in range(len(fit)):
        total += design.features[row, j] * fit[j]
    return design.target[row] - total


@_vectorized
def _slack(metric: np.ndarray, near: WorkingSets, motion: Motion, level: int, step: float) -> float:
    """Return how far inside the level's ball the fit is after ``step``."""
    total = 0.0
    for j in range(len(metric)):
        offset = (motion.fit[j] - near.center[level, j] + step * motion.velocity[j]) * metric[j]
        total += offset * offset
    return near.radius[level] - np.sqrt(total)


@_inner
def _swap(near: WorkingSets, first: int, second: int) -> None:
    one, other = near.order[first], near.order[second]
    near.order[first], near.order[second] = other, one
    near.position[one], near.position[other] = second, first


@_inner
def _pack(design: Design, near: WorkingSets, row: int, side: int, residual: float) -> None:
    """Copy a row of level 0 to where it is scanned. One that is not at a bound never closes."""
    place = near.position[row]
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
        for place in range(near.size[top] - 1, -1, -1):
            if side[near.order[place]] == UNUSED:
                near.size[top] -= 1
                _swap(near, place, near.size[top])

    keys, n_read = near.closing, near.size[outer + 1]
    # A set too large for the processor's cache is read in the order in which it lies in memory.
    by_row = n_read > _CACHED_ROWS and 64 * n_read > len(side)
    for index in range(len(side) if by_row else n_read):
        row = index if by_row else near.order[index]
        place = near.position[row] if by_row else index
        if place >= n_read:
            continue
        key = abs(_residual(design, motion.fit, row)) / design.reach[row]
        keys[place] = key if side[row] < ACTIVE else -1.0 if side[row] == ACTIVE else np.inf
    for level in range(outer, -1, -1):
        size = near.size[level + 1]
        wanted = at.quota * float(GROWTH) ** level + 2 * at.n_active
        radius = _rough_quantile(keys, size, wanted, near.sample)
        room = _slack(design.metric, near, motion, level + 1, 0.0)
        radius = radius if radius < room else room
        radius = radius if radius > 0 else 0.0
        kept = 0
        for place in range(size):
            if keys[place] <= radius and keys[place] < np.inf:
                keys[place], keys[kept] = keys[kept], keys[place]
                _swap(near, place, kept)
                kept += 1
        near.size[level], near.limit[level] = kept, 2 * kept + SMALLEST
        near.radius[level] = radius
        for j in range(len(motion.fit)):
            near.center[level, j] = motion.fit[j]
    for place in range(near.size[0]):
        row = near.order[place]
        _pack(design, near, row, side[row], _residual(design, motion.fit, row))
    return n_read


@_vectorized
def _next_zero(
    near: WorkingSets, velocity: np.ndarray, speed: float, step: float, skip: int
) -> tuple[float, int]:
    """Return the step to the first residual that reaches zero within ``step``, and its row."""
    packed, closing, size = near.packed, near.closing, near.size[0]
    width = len(velocity)
    for place in range(size):
        closing[place] = 0.0
    for j in range(0, width - 3, 4):
        a, b, c, d = velocity[j], velocity[j + 1], velocity[j + 2], velocity[j + 3]
        for place in range(size):
            closing[place] += (a * packed[j, place] + b * packed[j + 1, place]) + (
                c * packed[j + 2, place] + d * packed[j + 3, place]
            )
    for j in range(width - width % 4, width):
        a = velocity[j]
        for place in range(size):
            closing[place] += a * packed[j, place]
    row = -1
    for place in range(size):
        if near.distance[place] < step * closing[place]:  # noqa: SIM102, the rarer test goes first
            if closing[place] > _RATE_NOISE * speed and near.order[place] != skip:
                step = near.distance[place] / closing[place] if near.distance[place] > 0 else 0.0
                row = near.order[place]
    return step, row


# Events


@_inner
def _accumulate(sums: np.ndarray, phase: int, table: np.ndarray, row: int, amount: float) -> None:
    """Add to a drive, keeping the rounding error, so that it never needs to be summed afresh."""
    for j in range(table.shape[1]):
        old, term = sums[phase, 0, j], amount * table[row, j]
        new = old + term
        added = new - old
        sums[phase, 1, j] += (old - (new - added)) + (term - added)
        sums[phase, 0, j] = new


@_inner
def _push(design: Design, motion: Motion, phase: int, row: int, rate: float, sign: float) -> None:
    """Add a row's rate to a drive, or with a ``sign`` of −1 take it back."""
    if rate != 0:
        _accumulate(motion.drive, phase, design.features, row, sign * rate)
        _accumulate(motion.sum_rates, phase, design.summed, row, sign * rate)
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


@_vectorized
def _advance(
    summed: np.ndarray, slope: np.ndarray, active: Active, motion: Motion, at: Any, step: float
) -> None:
    """Move θ, or the ramp, and the multipliers."""
    phase, sums = at.ramping, motion.sums
    for j in range(len(sums)):
        sums[j] += step * (motion.sum_rates[phase, 0, j] + motion.sum_rates[phase, 1, j])
    elapsed = 0.0 if phase else step
    for slot in range(at.n_active):
        row, change = active.rows[slot], step * active.rate[slot]
        active.room[slot, LOW] += change - elapsed * slope[row, LOW]
        active.room[slot, HIGH] += elapsed * slope[row, HIGH] - change
        for j in range(len(sums)):
            sums[j] += change * summed[row, j]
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
        for level in range(len(near.size) - 1, -1, -1):
            if near.position[row] >= near.size[level]:
                _swap(near, near.position[row], near.size[level])
                near.size[level] += 1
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
        if near.position[row] < near.size[0] <= near.limit[0]:
            _pack(design, near, row, rows.side[row], 0.0)


@_inner
def _record(knots: Knots, motion: Motion, at: Any) -> None:
    theta = at.stop - at.remaining
    knots.theta[at.n_knots] = theta if theta > at.start else at.start
    for j in range(len(motion.fit)):
        knots.state[at.n_knots, j] = motion.fit[j]
    for j in range(len(motion.sums)):
        knots.state[at.n_knots, len(motion.fit) + j] = motion.sums[j]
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
            for j in range(d + 1):
                fit[j] += step * velocity[j]
            for place in range(near.size[0]):
                near.distance[place] -= step * near.closing[place]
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
    before, carried = 0.0, 0.0
    for knot in range(len(theta)):
        following = knot + 1 if knot + 1 < len(theta) else knot
        after = theta[following] - theta[knot]
        after = after if after > 0 else 0.0
        own = np.sqrt(carried + after / 3)
        next_share = after / (6 * own) if own > 0 else 0.0
        for j in range(len(integral)):
            integral[j] += (before + after) / 2 * state[knot, j]
            state[knot, j] = own * state[knot, j] + next_share * state[following, j]
        before, carried = after, after / 3 - next_share * next_share
