"""Exact Shapley values of sums of trees.

Each player owns some columns. A player that is left out of a coalition takes its values from a
background row drawn at random, independently of the other players. A leaf is then a product as in
``solvers.shapley``: o_j is 1 if the row meets the leaf's conditions on player j, and p_j is the
share of the background that does. The values depend on a row only by the pattern of its o_j, so a
leaf computes each pattern once.
"""

from functools import cache

import numpy as np

from ..compiling import compiled
from ..shapley import quadrature
from .boosting import Trees
from .kernel import GAPS_MOVE, SUBSET, UNUSED

_MOST_PLAYERS = 63  # on the way to one leaf, each of which has a bit of a pattern
_CACHED = 1_024  # patterns of one leaf
_BLOCK = 2_048  # rows


def tree_shapley(
    trees: Trees, binned: np.ndarray, background: np.ndarray, players: np.ndarray, n_players: int
) -> tuple[float, np.ndarray]:
    """Return the expected score, and each player's part of each row's, as (n_rows, n_players).

    ``binned`` and ``background`` have shape (n_columns, n_rows), and ``players`` (n_columns,).
    """
    trees.predict(background[:, :1].copy())  # which refuses splits on columns that are not there
    n_folds, n_trees, n_leaves = trees.values.shape
    if min(n_leaves - 1, n_players) > _MOST_PLAYERS:
        raise ValueError(f"Trees of {n_leaves} leaves are too large to explain.")
    splits = trees.splits.reshape(n_folds * n_trees, n_leaves - 1, 4).astype(np.int32)
    values = trees.values.reshape(-1, n_leaves).astype(float) / n_folds
    parts, expected = np.zeros((binned.shape[1], n_players)), 0.0
    for start in range(0, len(parts), _BLOCK):
        both = np.ascontiguousarray(np.hstack([binned[:, start : start + _BLOCK], background]))
        block = parts[start : start + _BLOCK]
        expected = _add_parts(both, splits, trees.subsets, values, players, *_rules(), block)
    return expected, parts


@cache
def _rules() -> np.ndarray:
    """Return the nodes and the weights of each rule, in the row of its size."""
    most = (_MOST_PLAYERS + 1) // 2
    rules = np.zeros((2, most + 1, most))
    for size in range(1, most + 1):
        rules[:, size, :size] = quadrature(size)
    return rules


@compiled(nogil=True)
def _add_parts(
    binned: np.ndarray,
    splits: np.ndarray,
    subsets: np.ndarray,
    values: np.ndarray,
    players: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
) -> float:
    """Add to ``parts``, and return the expected score. The background follows the rows."""
    n_rows, n_all, n_leaves = len(parts), binned.shape[1], values.shape[1]
    # For each leaf: the players on its way, and for each row a bit for each that it fails.
    members, depths = np.zeros((n_leaves, n_leaves), np.int64), np.zeros(n_leaves, np.int64)
    patterns = np.zeros((n_leaves, n_all), np.int64)
    keys, table = np.empty(_CACHED, np.int64), np.empty((_CACHED, n_leaves))
    shares, expected = np.empty(n_leaves), 0.0
    for tree in range(len(splits)):
        n_used = _split_rows(binned, splits[tree], subsets, players, members, depths, patterns)
        for leaf in range(n_used):
            depth, pattern, own = depths[leaf], patterns[leaf], members[leaf]
            for k in range(depth):
                failed = 0
                for i in range(n_rows, n_all):
                    failed += (pattern[i] >> k) & 1
                shares[k] = 1 - failed / (n_all - n_rows)
            value, size = values[tree, leaf], (depth + 1) // 2
            expected += value * np.prod(shares[:depth])
            keys[: 1 << min(depth, 10)] = -1
            for i in range(n_rows):
                at = pattern[i] & (_CACHED - 1)
                if keys[at] != pattern[i]:
                    keys[at] = pattern[i]
                    rule = nodes[size, :size], weights[size, :size]
                    _product_game(pattern[i], shares[:depth], value, *rule, table[at])
                for k in range(depth):
                    parts[i, own[k]] += table[at, k]
    return expected


@compiled(nogil=True)
def _split_rows(
    binned: np.ndarray,
    splits: np.ndarray,
    subsets: np.ndarray,
    players: np.ndarray,
    members: np.ndarray,
    depths: np.ndarray,
    patterns: np.ndarray,
) -> int:
    """Fill in the last three for the leaves of one tree, and return their number."""
    depths[0], patterns[0] = 0, 0
    moves = np.empty(binned.shape[1], np.uint8)
    for k in range(len(splits)):
        old, column, cut, kind = splits[k, 0], splits[k, 1], splits[k, 2], splits[k, 3]
        if kind == UNUSED or old > k:
            return k + 1
        slot, bins = 0, binned[column]
        while slot < depths[old] and members[old, slot] != players[column]:
            slot += 1
        members[old, slot], depths[old] = players[column], max(depths[old], slot + 1)
        members[k + 1], depths[k + 1] = members[old], depths[old]
        if kind == SUBSET:
            for i in range(len(bins)):
                moves[i] = (subsets[cut, bins[i] >> 3] >> (bins[i] & 7)) & 1
        else:
            for i in range(len(bins)):
                moves[i] = (bins[i] > cut) | ((bins[i] == 0) & (kind == GAPS_MOVE))
        stayed, moved = patterns[old], patterns[k + 1]
        for i in range(len(bins)):
            moved[i] = stayed[i] | (np.int64(moves[i] ^ 1) << slot)
        for i in range(len(bins)):
            stayed[i] |= np.int64(moves[i]) << slot
    return len(splits) + 1


@compiled(nogil=True)
def _product_game(
    pattern: int,
    shares: np.ndarray,
    value: float,
    nodes: np.ndarray,
    weights: np.ndarray,
    parts: np.ndarray,
) -> None:
    parts[: len(shares)] = 0.0
    for q in range(len(nodes)):
        t, product = nodes[q], value * weights[q]
        for k in range(len(shares)):
            product *= shares[k] * (1 - t) + t * (1 - ((pattern >> k) & 1))
        for k in range(len(shares)):
            if (pattern >> k) & 1:
                parts[k] -= product / (1 - t)
            else:
                parts[k] += product * (1 - shares[k]) / (shares[k] * (1 - t) + t)
