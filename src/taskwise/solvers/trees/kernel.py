"""The compiled loops that grow and evaluate trees.

A tree is a list of splits. Every row starts in leaf 0, and split k moves some rows of one leaf to
the new leaf k + 1. Applying a split is then one pass over bytes with no branch, which for small
trees is several times faster than walking each row down from the root.

A split is four integers: the leaf, the column, a cut and a kind. A number moves if its bin is above
the cut, and the kind says whether the gaps move too. A category moves if its bit is set in row
``cut`` of a table of subsets.
"""

import numpy as np

from ..compiling import compiled

UNUSED, GAPS_STAY, GAPS_MOVE, SUBSET = 0, 1, 2, 3
HUBER, LOGISTIC, GAMMA, QUADRATIC = 0, 1, 2, 3

_BLOCK = 4_096  # rows that are evaluated together, and stay in the processor's cache
_TIE_MARGIN = 1 + 1e-7  # of two cuts with no row between them the first wins, whatever the rounding
_CATEGORY_PENALTY = 10.0  # in rows: a subset is chosen from very many, so it overfits more


@compiled(nogil=True)
def add_trees(
    binned: np.ndarray,
    splits: np.ndarray,
    subsets: np.ndarray,
    values: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Add to each row's score the value of its leaf in each tree."""
    leaves = np.empty(_BLOCK, np.uint8)
    for start in range(0, len(scores), _BLOCK):
        total = scores[start : start + _BLOCK]
        size = len(total)
        for tree in range(len(splits)):
            leaves[:size] = 0
            for k in range(splits.shape[1]):
                kind, cut = splits[tree, k, 3], splits[tree, k, 2]
                if kind == UNUSED:
                    break
                old, new = np.uint8(splits[tree, k, 0]), np.uint8(k + 1)
                bins = binned[splits[tree, k, 1], start : start + size]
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
) -> None:
    """Fill ``splits``, ``subsets`` and ``values`` with trees, and add them to all ``scores``.

    Tree t sees ``columns[t]``, and a share ``row_draws[t]`` of the rows ``train``. Under the
    quadratic loss a row's gradient is ``target + curvatures × score``; no other reads the latter.
    """
    rate, min_hessian, penalty, clip, noise = settings
    n_leaves, width = values.shape[1], columns.shape[1]
    rows, spare = np.empty(len(train) + 1, np.uint32), np.empty(len(train) + 1, np.uint32)
    pairs, ordered = np.empty((len(target), 2)), np.empty((len(train), 2))
    histograms = np.empty((n_leaves, width, sizes.max(), 2))
    slot = np.empty(n_leaves, np.int64)  # where each leaf's histogram is
    spans = np.empty((n_leaves, 2), np.int64)  # and its rows
    sums, gains = np.empty((n_leaves, 2)), np.empty(n_leaves)
    best = np.empty((n_leaves, 3), np.int64)
    moving = np.empty((n_leaves, 256), np.uint8)

    for tree in range(len(splits)):
        n_rows = 0
        for row in train:
            rows[n_rows] = row
            n_rows += _uniform(state) < row_draws[tree]
        squares, curvature = 0.0, 1e-300
        for row in rows[:n_rows]:
            if loss == QUADRATIC:
                gradient, hessian = target[row] + curvatures[row] * scores[row], curvatures[row]
            else:
                gradient, hessian = _derivatives(loss, target[row], scores[row], clip)
            pairs[row, 0], pairs[row, 1] = weights[row] * gradient, weights[row] * hessian
            squares += weights[row] * gradient * gradient
            curvature += weights[row] * hessian
        null_gain = noise * squares / curvature  # times the gain of a split that is due to chance
        _fill_histogram(binned, columns[tree], sizes, rows[:n_rows], pairs, ordered, histograms[0])
        slot[0], spans[0, 0], spans[0, 1] = 0, 0, n_rows

        leaf, new = 0, 0
        while True:
            for each in range(leaf, new + 1, max(new - leaf, 1)):  # the two that have changed
                histogram = histograms[slot[each]]
                sums[each, 0], sums[each, 1] = 0.0, 0.0
                for b in range(sizes[columns[tree, 0]]):
                    sums[each, 0] += histogram[0, b, 0]
                    sums[each, 1] += histogram[0, b, 1]
                gains[each] = 0.0
                if sums[each, 1] >= 2 * min_hessian and new + 1 < n_leaves:
                    gains[each] = _best_split(
                        histogram, columns[tree], sizes, is_category, sums[each],
                        min_hessian, penalty, null_gain, state, best[each], moving[each],
                    )  # fmt: skip
            leaf = 0
            for each in range(new + 1):
                if gains[each] > gains[leaf]:
                    leaf = each
            if gains[leaf] <= 0 or new + 1 == n_leaves:
                break

            split = splits[tree, new]
            split[0], split[1], split[2], split[3] = (
                leaf,
                best[leaf, 0],
                best[leaf, 1],
                best[leaf, 2],
            )
            if split[3] == SUBSET:
                split[2] = tree * (n_leaves - 1) + new
                for b in range(sizes[split[1]]):
                    subsets[split[2], b >> 3] |= moving[leaf, b] << (b & 7)
            new += 1
            start, stop = spans[leaf, 0], spans[leaf, 1]
            middle = start + _partition(rows[start:stop], binned[split[1]], moving[leaf], spare)
            spans[leaf, 1], spans[new, 0], spans[new, 1] = middle, middle, stop

            # Only the smaller side is counted. The larger is what remains of the parent.
            small, large = (leaf, new) if middle - start < stop - middle else (new, leaf)
            slot[large] = slot[leaf]
            slot[small] = new
            few, rest = histograms[new], histograms[slot[large]]
            members = rows[spans[small, 0] : spans[small, 1]]
            _fill_histogram(binned, columns[tree], sizes, members, pairs, ordered, few)
            for j in range(width):
                whole, part = rest[j].reshape(-1), few[j].reshape(-1)
                for b in range(2 * sizes[columns[tree, j]]):
                    whole[b] -= part[b]

        for each in range(new + 1):
            values[tree, each] = -rate * sums[each, 0] / (sums[each, 1] + penalty)
        add_trees(binned, splits[tree : tree + 1], subsets, values[tree : tree + 1], scores)


@compiled(nogil=True)
def _uniform(state: np.ndarray) -> float:
    """Draw from [0, 1) by Knuth's linear congruential generator, the same in every version."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return np.int64(state[0] >> np.uint64(11)) * 2.0**-53


@compiled(nogil=True, error_model="numpy")
def _derivatives(loss: int, target: float, score: float, clip: float) -> tuple[float, float]:
    """Return the loss's gradient in the score, and its curvature or the expected value of that."""
    if loss == LOGISTIC:
        probability = 1 / (1 + np.exp(-score))
        return probability - target, probability * (1 - probability)
    gradient = score - target if loss == HUBER else 1 - target * np.exp(-score)
    return min(max(gradient, -clip), clip), 1.0


@compiled(nogil=True)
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
    flat = ordered.reshape(-1)
    for j in range(len(columns)):
        sums = histogram[j].reshape(-1)
        for b in range(2 * sizes[columns[j]]):
            sums[b] = 0.0
    # Four columns at a time: in one of few values, each addition would wait for the one before.
    whole, one, two = len(columns) // 4 * 4, np.uint64(1), np.uint64(2)
    for j in range(0, whole, 4):
        b0, b1 = binned[columns[j]], binned[columns[j + 1]]
        b2, b3 = binned[columns[j + 2]], binned[columns[j + 3]]
        s0, s1 = histogram[j].reshape(-1), histogram[j + 1].reshape(-1)
        s2, s3 = histogram[j + 2].reshape(-1), histogram[j + 3].reshape(-1)
        for i in range(len(rows)):
            row, gradient, hessian = rows[i], flat[2 * i], flat[2 * i + 1]
            a0, a1, a2, a3 = two * b0[row], two * b1[row], two * b2[row], two * b3[row]
            s0[a0], s0[a0 + one] = s0[a0] + gradient, s0[a0 + one] + hessian
            s1[a1], s1[a1 + one] = s1[a1] + gradient, s1[a1 + one] + hessian
            s2[a2], s2[a2 + one] = s2[a2] + gradient, s2[a2 + one] + hessian
            s3[a3], s3[a3 + one] = s3[a3] + gradient, s3[a3 + one] + hessian
    for j in range(whole, len(columns)):
        bins, sums = binned[columns[j]], histogram[j].reshape(-1)
        for i in range(len(rows)):
            at = two * bins[rows[i]]
            sums[at], sums[at + one] = sums[at] + flat[2 * i], sums[at + one] + flat[2 * i + 1]


@compiled(nogil=True)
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


@compiled(nogil=True, error_model="numpy")
def _best_split(
    histogram: np.ndarray,
    columns: np.ndarray,
    sizes: np.ndarray,
    is_category: np.ndarray,
    total: np.ndarray,
    min_hessian: float,
    penalty: float,
    null_gain: float,
    state: np.ndarray,
    best: np.ndarray,
    moving: np.ndarray,
) -> float:
    """Return a leaf's best gain. Set its column, cut and kind in ``best``, and the bins that move.

    Only some cuts of a number are tried, from a random start, and each column's gain gets some
    noise. The trees then differ more from each other, and their sum is smoother.
    """
    gradient, hessian = total[0], total[1]
    whole = gradient * gradient / (hessian + penalty)
    top, top_gain = -np.inf, 0.0
    order, keys = np.empty(256, np.int64), np.empty(256)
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
                moving[:size] = 2 * mass < hessian  # categories absent here join the larger side
                for at in range(n_present):
                    moving[order[at]] = at > cut
    if top_gain > 0 and best[2] != SUBSET:
        for b in range(sizes[best[0]]):
            moving[b] = b > best[1]
        moving[0] = best[2] == GAPS_MOVE
    return top_gain
