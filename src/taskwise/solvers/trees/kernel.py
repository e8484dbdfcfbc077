"""The compiled loops that grow and evaluate trees.

A tree is a list of splits. Every row starts in leaf 0, and split k moves some rows of one leaf to
the new leaf k + 1. Applying a split is then one pass over bytes with no branch, which for small
trees is several times faster than walking each row down from the root.

A split is four integers: the leaf, the column, a cut and a kind. A number moves if its bin is above
the cut, and the kind says whether the gaps move too. A category moves if its bit is set in row
``cut`` of a table of subsets.
"""

from typing import NamedTuple, Self

import numpy as np

from ..bare import bare
from ..compiling import compiled, inner

UNUSED, GAPS_STAY, GAPS_MOVE, SUBSET = 0, 1, 2, 3
HUBER, LOGISTIC, GAMMA, QUADRATIC = 0, 1, 2, 3

BLOCK = 4_096  # rows that are evaluated together, and stay in the processor's cache
_TIE_MARGIN = 1 + 1e-7  # of two cuts with no row between them the first wins, whatever the rounding
_CATEGORY_PENALTY = 10.0  # in rows: a subset is chosen from very many, so it overfits more


class Scratch(NamedTuple):
    """The arrays in which trees are grown. The compiled loops allocate nothing themselves."""

    rows: np.ndarray  # of the tree, leaf by leaf
    spare: np.ndarray
    pairs: np.ndarray  # each row's gradient and curvature
    ordered: np.ndarray  # those of one leaf, in its order
    histograms: np.ndarray  # (n_leaves, n_columns, n_bins, 2)
    slot: np.ndarray  # where each leaf's histogram is
    spans: np.ndarray  # and its rows
    sums: np.ndarray
    gains: np.ndarray
    best: np.ndarray  # each leaf's best column, cut and kind
    moving: np.ndarray  # and the bins that would move
    order: np.ndarray  # of a column's categories
    keys: np.ndarray  # by which they are sorted
    leaves: np.ndarray  # of a block of rows

    @classmethod
    def new(cls, n_rows: int, n_leaves: int, n_columns: int, n_bins: int) -> Self:
        return cls(
            rows=np.empty(n_rows + 1, np.uint32),
            spare=np.empty(n_rows + 1, np.uint32),
            pairs=np.empty((n_rows, 2)),
            ordered=np.empty((n_rows, 2)),
            histograms=np.empty((n_leaves, n_columns, n_bins, 2)),
            slot=np.empty(n_leaves, np.int64),
            spans=np.empty((n_leaves, 2), np.int64),
            sums=np.empty((n_leaves, 2)),
            gains=np.empty(n_leaves),
            best=np.empty((n_leaves, 3), np.int64),
            moving=np.empty((n_leaves, 256), np.uint8),
            order=np.empty(256, np.int64),
            keys=np.empty(256),
            leaves=np.empty(BLOCK, np.uint8),
        )


@compiled(nogil=True)
def add_trees(
    binned: np.ndarray,
    splits: np.ndarray,
    subsets: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Add to each row's score the value of its leaf in each tree, with ``leaves`` as scratch."""
    _add_trees(*bare((binned, splits, subsets, values, scores, leaves)))


@inner()
def _add_trees(
    binned: np.ndarray,
    splits: np.ndarray,
    subsets: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for start in range(0, len(scores), BLOCK):
        total = scores[start : start + BLOCK]
        size = len(total)
        for tree in range(len(splits)):
            for i in range(size):
                leaves[i] = 0
            for k in range(splits.shape[1]):
                kind, cut = splits[tree, k, 3], splits[tree, k, 2]
                if kind == UNUSED:
                    break
                old, new = np.uint8(splits[tree, k, 0]), np.uint8(k + 1)
                bins = binned[splits[tree, k, 1]][start:]
                if kind == SUBSET:
                    subset = subsets[cut]
                    for i in range(size):
                        moves = (subset[bins[i] >> 3] >> (bins[i] & 7)) & (leaves[i] == old)
                        leaves[i] += moves * (new - old)
                else:
                    # Taking 1 from a byte turns the gaps' bin 0 into 255, above every cut.
                    shift = np.uint8(kind == GAPS_MOVE)
                    limit = np.uint8(cut - shift)
                    for i in range(size):
                        above = np.uint8(bins[i] - shift) > limit
                        leaves[i] = new if above & (leaves[i] == old) else leaves[i]
            leaf_values = values[tree]
            for i in range(size):
                total[i] += leaf_values[leaves[i]]


@compiled(nogil=True, error_model="numpy")
def grow_trees(
    binned: np.ndarray,
    sizes: np.ndarray,
    is_category: np.ndarray,
    target: np.ndarray,
    curvatures: np.ndarray,
    weights: np.ndarray,
    train: np.ndarray,
    loss: int,
    settings: tuple[float, float, float, float, float],
    row_draws: np.ndarray,
    columns: np.ndarray,
    state: np.ndarray,
    scores: np.ndarray,
    splits: np.ndarray,
    subsets: np.ndarray,
    values: np.ndarray,
    scratch: Scratch,
) -> None:
    """Fill ``splits``, ``subsets`` and ``values`` with trees, and add them to all ``scores``.

    Tree t sees ``columns[t]``, and a share ``row_draws[t]`` of the rows ``train``. Under the
    quadratic loss a row's gradient is ``target + curvatures × score``; no other reads the latter.
    """
    binned, sizes, is_category, columns = bare((binned, sizes, is_category, columns))
    target, curvatures, weights, train = bare((target, curvatures, weights, train))
    row_draws, state, scores, scratch = bare((row_draws, state, scores, scratch))
    splits, subsets, values = bare((splits, subsets, values))
    rate, min_hessian, penalty, clip, noise = settings
    rows, pairs, sums = scratch.rows, scratch.pairs, scratch.sums
    slot, spans, gains = scratch.slot, scratch.spans, scratch.gains
    n_leaves = values.shape[1]

    for tree in range(len(splits)):
        n_rows, seen = 0, columns[tree]
        for i in range(len(train)):
            rows[n_rows] = train[i]
            n_rows += _uniform(state) < row_draws[tree]
        squares, curvature = 0.0, 1e-300
        for i in range(n_rows):
            row = rows[i]
            if loss == QUADRATIC:
                gradient, hessian = target[row] + curvatures[row] * scores[row], curvatures[row]
            else:
                gradient, hessian = _derivatives(loss, target[row], scores[row], clip)
            pairs[row, 0], pairs[row, 1] = weights[row] * gradient, weights[row] * hessian
            squares += weights[row] * gradient * gradient
            curvature += weights[row] * hessian
        null_gain = noise * squares / curvature  # times the gain of a split that is due to chance
        slot[0], spans[0, 0], spans[0, 1] = 0, 0, n_rows

        leaf, new = 0, 0
        while True:
            _count_sides(binned, seen, sizes, scratch, leaf, new)
            for each in range(leaf, new + 1, new - leaf + (new == leaf)):  # those that changed
                histogram = scratch.histograms[slot[each], 0]
                sums[each, 0], sums[each, 1], gains[each] = 0.0, 0.0, 0.0
                for b in range(sizes[seen[0]]):
                    sums[each, 0] += histogram[b, 0]
                    sums[each, 1] += histogram[b, 1]
                if sums[each, 1] >= 2 * min_hessian and new + 1 < n_leaves:
                    gains[each] = _best_split(
                        scratch, each, seen, sizes, is_category,
                        min_hessian, penalty, null_gain, state,
                    )  # fmt: skip
            leaf = 0
            for each in range(new + 1):
                if gains[each] > gains[leaf]:
                    leaf = each
            if gains[leaf] <= 0 or new + 1 == n_leaves:
                break

            split, best, moving = splits[tree, new], scratch.best[leaf], scratch.moving[leaf]
            split[0], split[1], split[2], split[3] = leaf, best[0], best[1], best[2]
            if split[3] == SUBSET:
                split[2] = tree * (n_leaves - 1) + new
                for b in range(sizes[split[1]]):
                    subsets[split[2], b >> 3] |= moving[b] << (b & 7)
            new += 1
            start, stop = spans[leaf, 0], spans[leaf, 1]
            middle = start + _partition(rows[start:stop], binned[split[1]], moving, scratch.spare)
            spans[leaf, 1], spans[new, 0], spans[new, 1] = middle, middle, stop

        for each in range(new + 1):
            values[tree, each] = -rate * sums[each, 0] / (sums[each, 1] + penalty)
        one = slice(tree, tree + 1)
        _add_trees(binned, splits[one], subsets, values[one], scores, scratch.leaves)


@inner()
def _uniform(state: np.ndarray) -> float:
    """Draw from [0, 1) by Knuth's linear congruential generator, the same in every version."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@inner(error_model="numpy")
def _derivatives(loss: int, target: float, score: float, clip: float) -> tuple[float, float]:
    """Return the loss's gradient in the score, and its curvature or the expected value of that."""
    if loss == LOGISTIC:
        probability = 1 / (1 + np.exp(-score))
        return probability - target, probability * (1 - probability)
    gradient = score - target if loss == HUBER else 1 - target * np.exp(-score)
    return -clip if gradient < -clip else clip if gradient > clip else gradient, 1.0


@inner()
def _count_sides(
    binned: np.ndarray, columns: np.ndarray, sizes: np.ndarray, scratch: Scratch, old: int, new: int
) -> None:
    """Make the histograms of the two sides of a split, or that of the root if both are 0.

    Only the smaller side is counted. The larger is what remains of the parent.
    """
    spans, slot = scratch.spans, scratch.slot
    is_smaller = spans[old, 1] - spans[old, 0] < spans[new, 1] - spans[new, 0]
    small, large = (old, new) if is_smaller else (new, old)
    slot[large] = slot[old]
    slot[small] = new
    few, rest = scratch.histograms[new], scratch.histograms[slot[large]]
    members = scratch.rows[spans[small, 0] : spans[small, 1]]
    _fill_histogram(binned, columns, sizes, members, scratch.pairs, scratch.ordered, few)
    for j in range(len(columns) if new else 0):
        for b in range(sizes[columns[j]]):
            _add_pair(rest[j, b], -few[j, b, 0], -few[j, b, 1])


@inner()
def _add_pair(pair: np.ndarray, gradient: float, hessian: float) -> None:
    pair[0], pair[1] = pair[0] + gradient, pair[1] + hessian


@inner()
def _fill_histogram(
    binned: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    rows: np.ndarray,
    pairs: np.ndarray,
    ordered: np.ndarray,
    histogram: np.ndarray,
) -> None:
    """Sum the gradients and curvatures of ``rows`` in each bin of each column."""
    for i in range(len(rows)):
        ordered[i, 0], ordered[i, 1] = pairs[rows[i], 0], pairs[rows[i], 1]
    for j in range(len(columns)):
        for b in range(sizes[columns[j]]):
            histogram[j, b, 0], histogram[j, b, 1] = 0.0, 0.0
    # Four columns at a time: in one of few values, each addition would wait for the one before.
    whole = len(columns) // 4 * 4
    for j in range(0, whole, 4):
        b0, b1 = binned[columns[j]], binned[columns[j + 1]]
        b2, b3 = binned[columns[j + 2]], binned[columns[j + 3]]
        s0, s1, s2, s3 = histogram[j], histogram[j + 1], histogram[j + 2], histogram[j + 3]
        for i in range(len(rows)):
            row, gradient, hessian = rows[i], ordered[i, 0], ordered[i, 1]
            _add_pair(s0[b0[row]], gradient, hessian)
            _add_pair(s1[b1[row]], gradient, hessian)
            _add_pair(s2[b2[row]], gradient, hessian)
            _add_pair(s3[b3[row]], gradient, hessian)
    for j in range(whole, len(columns)):
        bins, sums = binned[columns[j]], histogram[j]
        for i in range(len(rows)):
            _add_pair(sums[bins[rows[i]]], ordered[i, 0], ordered[i, 1])


@inner()
def _partition(rows: np.ndarray, bins: np.ndarray, moving: np.ndarray, spare: np.ndarray) -> int:
    """Put the rows that stay before those that move, each in order, and count the former."""
    stayed, moved = 0, 0
    for i in range(len(rows)):
        row = rows[i]
        rows[stayed], spare[moved] = row, row
        moved += moving[bins[row]]
        stayed = i + 1 - moved
    for i in range(moved):
        rows[stayed + i] = spare[i]
    return stayed


@inner(error_model="numpy")
def _best_split(
    scratch: Scratch,
    leaf: int,
    columns: np.ndarray,
    sizes: np.ndarray,
    is_category: np.ndarray,
    min_hessian: float,
    penalty: float,
    null_gain: float,
    state: np.ndarray,
) -> float:
    """Return a leaf's best gain. Set its column, cut and kind in ``best``, and the bins that move.

    Only some cuts of a number are tried, from a random start, and each column's gain gets some
    noise. The trees then differ more from each other, and their sum is smoother.
    """
    histogram, order, keys = scratch.histograms[scratch.slot[leaf]], scratch.order, scratch.keys
    best, moving = scratch.best[leaf], scratch.moving[leaf]
    gradient, hessian = scratch.sums[leaf, 0], scratch.sums[leaf, 1]
    whole = gradient * gradient / (hessian + penalty)
    top, top_gain = -np.inf, 0.0
    for j in range(len(columns)):
        sums, size = histogram[j], sizes[columns[j]]
        gain, cut, kind, n_present = 0.0, 0, UNUSED, 0
        if is_category[columns[j]]:
            extra = penalty + _CATEGORY_PENALTY * min_hessian / 5
            for b in range(size):  # an insertion sort by shrunken mean gradient
                if sums[b, 1] > 1e-9 * hessian:
                    key, at = (
                        (sums[b, 0] - gradient * sums[b, 1] / hessian) / (sums[b, 1] + extra),
                        n_present,
                    )
                    while at and keys[at - 1] > key:
                        keys[at], order[at] = keys[at - 1], order[at - 1]
                        at -= 1
                    keys[at], order[at] = key, b
                    n_present += 1
            g, h, mass = 0.0, 0.0, 0.0
            for at in range(n_present - 1):
                g, h = g + sums[order[at], 0], h + sums[order[at], 1]
                if min_hessian <= h <= hessian - min_hessian:
                    tried = (
                        g * g / (h + penalty)
                        + (gradient - g) ** 2 / (hessian - h + penalty)
                        - whole
                    )
                    if tried > gain * _TIE_MARGIN:
                        gain, cut, kind, mass = tried, at, SUBSET, h
            gain -= null_gain * 0.5 * (n_present - 2)
        else:
            stride = 1 + size // 12
            first = 1 + int(_uniform(state) * stride)
            has_gaps = sums[0, 1] > 1e-9 * hessian
            for way in range(GAPS_STAY, GAPS_STAY + 1 + has_gaps):
                g, h = (sums[0, 0], sums[0, 1]) if way == GAPS_STAY else (0.0, 0.0)
                due = first
                for b in range(1, size):
                    g, h = g + sums[b, 0], h + sums[b, 1]
                    if b == due or b == size - 1:
                        due += stride
                        if min_hessian <= h <= hessian - min_hessian:
                            tried = g * g / (h + penalty) + (gradient - g) ** 2 / (
                                hessian - h + penalty
                            )
                            if tried - whole > gain * _TIE_MARGIN:
                                gain, cut, kind = tried - whole, b, way
        ranked = gain + null_gain * 4 * _uniform(state)
        if kind != UNUSED and gain > 0 and ranked > top:
            top, top_gain = ranked, gain
            best[0], best[1], best[2] = columns[j], cut, kind
            if kind == SUBSET:
                for b in range(size):  # categories absent here join the larger side
                    moving[b] = 2 * mass < hessian
                for at in range(n_present):
                    moving[order[at]] = at > cut
    if top_gain > 0 and best[2] != SUBSET:
        for b in range(sizes[best[0]]):
            moving[b] = b > best[1]
        moving[0] = best[2] == GAPS_MOVE
    return top_gain
