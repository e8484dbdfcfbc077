"""What prediction needs of a fit, and the mean and variance of η for any rows."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from . import kernels
from .expansion import Expansion, Start
from .factor import sandwich
from .fit import Fit
from .grouping import Root
from .table import Table

# In floats. It takes hundreds of levels to pass this, and by then θ is known so much better than
# any level's effects that the covariance between the two no longer matters.
_COUPLING_SIZE = 2**23


class Posterior(NamedTuple):
    """θ = mean + root @ e, and u_l = random_mean[l] − coupling[l] @ e + N(0, random_covariance[l]).

    Here e is standard normal. The last entry of each array by level is the prior, so that the
    code −1 stands for a new level.
    """

    mean: np.ndarray  # (p,)
    root: np.ndarray  # (p, p)
    random_mean: np.ndarray  # (m + 1, q)
    random_covariance: np.ndarray  # (m + 1, q, q)
    coupling: np.ndarray | None  # (m + 1, q, p)
    random_dof: np.ndarray  # (q,): each feature's effective degrees of freedom, over all levels

    def random_part(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of ``features @ u_l`` for each level that was fitted."""
        variance = features @ self.random_covariance @ features
        if self.coupling is not None:
            variance += np.sum((features @ self.coupling) ** 2, axis=1)
        return self.random_mean[:-1] @ features, np.maximum(variance[:-1], 0.0)


class PairCovariance(NamedTuple):
    """The covariance, given θ, between the effects of two groupings' levels."""

    first: int
    second: int
    keys: np.ndarray  # sorted: first level × the second's number of levels + second level
    covariance: np.ndarray  # (n_keys + 1, q, q′); the last serves fitted levels that never met


class Effects(NamedTuple):
    """A ``Posterior`` for each grouping, all with the same θ, and the covariances between them."""

    groupings: tuple[Posterior, ...]
    between: tuple[PairCovariance, ...]
    # For each grouping, (m + 1, q): the posterior mean less the mode that ``random_mean`` holds.
    skews: tuple[np.ndarray, ...]


def effects_of(fit: Fit, root: np.ndarray, dof: Sequence[np.ndarray]) -> Effects:
    """``root @ root.T`` is the covariance of θ."""
    problem = fit.problem
    sizes = problem.n_levels
    coupled = [
        m < 200 or m * grouping.width * len(root) <= _COUPLING_SIZE
        for m, grouping in zip(sizes, problem.groupings, strict=True)
    ]
    work = partial(_shard_effects, fit.roots, fit.mean - fit.origin, root, coupled, sizes)
    levels, pairs = zip(*problem.tables.collect(work, fit.expansions), strict=True)
    groupings, skews = [], []
    for g, (m, prior) in enumerate(zip(sizes, fit.variances.random, strict=True)):
        mean, covariance = np.zeros((m + 1, len(prior))), np.tile(prior, (m + 1, 1, 1))
        coupling = np.zeros((m + 1, len(prior), len(root))) if coupled[g] else None
        skews.append(np.zeros_like(mean))
        for labels, *fields in (shard[g] for shard in levels):
            for whole, piece in zip((mean, skews[g], covariance, coupling), fields, strict=True):
                if whole is not None:
                    whole[labels] = piece
        mean *= prior.diagonal() > 0  # a variance of zero was solved as a tiny one
        groupings.append(Posterior(fit.mean, root, mean, covariance, coupling, dof[g]))
    between = []
    for g, h in combinations(range(len(sizes)), 2):
        keys, blocks, totals = zip(*(shard[g, h] for shard in pairs), strict=True)
        met, known = np.concatenate(keys), np.concatenate(blocks)
        rest = (sum(totals) - known.sum(axis=0)) / max(sizes[g] * sizes[h] - len(met), 1)
        order = np.argsort(met)
        between.append(PairCovariance(g, h, met[order], np.concatenate([known[order], rest[None]])))
    return Effects(tuple(groupings), tuple(between), tuple(skews))


def _shard_effects(
    roots: Sequence[Root],
    shift: np.ndarray,
    root: np.ndarray,
    coupled: Sequence[bool],
    sizes: Sequence[int],
    table: Table,
    expansion: Expansion,
) -> tuple[list[tuple], dict[tuple[int, int], tuple]]:
    factors, split, factor = [each.factor for each in roots], table.layout.split, expansion.factor
    moves = factor.backward(expansion.overlap @ np.column_stack([shift, root][: 1 + any(coupled)]))
    means = split(table.transform(factors, expansion.mode - moves[:, :1]))
    skews = split(table.transform(factors, expansion.skew))
    couplings = split(table.transform(factors, moves))
    levels, pairs = [], {}
    covariances = (
        factor.covariances(precise=True) if table.layout.iterated else expansion.covariances
    )
    for (g, h, _, met), whitened in zip(table.pairs, covariances, strict=True):
        blocks = sandwich(factors[g], whitened, factors[h])
        if g == h:
            coupling = couplings[g][:, :, 1:] if coupled[g] else None
            levels.append((table.labels[g], means[g][:, :, 0], skews[g][:, :, 0], blocks, coupling))
            continue
        ones = np.zeros((table.layout.size, len(factors[h])))
        split(ones)[h][:] = factors[h].T
        total = factors[g] @ split(factor.solve(ones))[g].sum(axis=0)
        first, second = table.labels[g][met[0]], table.labels[h][met[1]]
        if g < h:
            pairs[g, h] = first * sizes[h] + second, blocks, total
        else:
            pairs[h, g] = second * sizes[g] + first, blocks.mT, total.T
    return levels, pairs


def start_at(means: Sequence[np.ndarray], table: Table) -> Start:
    """A shard's start, from each grouping's effects by level."""
    effects = np.empty((table.layout.size, 1))
    for own, mean, labels in zip(table.layout.split(effects), means, table.labels, strict=True):
        own[:, :, 0] = mean[labels]
    return Start(effects)


def random_parts(
    means: Sequence[np.ndarray], features: Sequence[np.ndarray], levels: np.ndarray
) -> np.ndarray:
    """Each grouping's z·u, as (n, groupings). The level −1 is one not seen in fit."""
    each = zip(means, features, levels.T, strict=True)
    return np.column_stack([np.vecdot(z, mean[codes]) for mean, z, codes in each])


def effect_variance(
    effects: Effects, features: Sequence[np.ndarray], levels: np.ndarray
) -> np.ndarray:
    """The posterior variance of η, were θ known."""
    total = np.zeros(len(levels))
    sizes = [len(posterior.random_mean) - 1 for posterior in effects.groupings]
    for posterior, z, codes in zip(effects.groupings, features, levels.T.copy(), strict=True):
        kernels.add_forms(codes, z, z, _plain(posterior.random_covariance), total)
    for g, h, keys, covariance in effects.between:
        wanted = levels[:, g] * sizes[h] + levels[:, h]
        at = np.searchsorted(keys, wanted)
        at[keys[np.minimum(at, len(keys) - 1)] != wanted] = len(keys)
        twice = 2.0 * ((levels[:, g] >= 0) & (levels[:, h] >= 0))[:, None]
        kernels.add_forms(at, twice * features[g], features[h], _plain(covariance), total)
    return np.maximum(total, 0.0)


def shared_variance(
    effects: Effects, shared: np.ndarray, features: Sequence[np.ndarray], levels: np.ndarray
) -> np.ndarray:
    """What not knowing θ adds to that variance, given the rows' ``shared`` features."""
    loading = shared @ effects.groupings[0].root
    for posterior, z, codes in zip(effects.groupings, features, levels.T.copy(), strict=True):
        if posterior.coupling is not None:
            kernels.add_effects(codes, -z, _plain(posterior.coupling), loading)
    return np.vecdot(loading, loading)


def _plain(array: np.ndarray) -> np.ndarray:
    """Any other layout, as of an array read from a file, would be compiled for afresh."""
    return np.require(array, requirements=("C", "W"))
