"""Which terms the default can afford, from the sizes of all rows. Named ones are always fitted."""

from typing import NamedTuple

import numpy as np

from .census import MAX_PRODUCTS, Census
from .terms import MAX_SLOPES, Part, Structure

# A step of a fit takes time in proportion to all effects times their features and the shared ones.
# Those may number this many, or this many a row. Where the levels alone use that up, a quarter as
# many are still to be had. Curves stop at the last figure, for their memory.
_SIZE, _SIZE_A_ROW, _CURVES_SIZE = 2**23, 400, 2**26
# Crossed groupings may have this many pairs of effects that meet, or so many times the baseline's.
# A level's curves take far more steps to tune, so they have less room.
_PRODUCTS, _PRODUCTS_GROWTH, _CURVES_PRODUCTS = 2**21, 6, 2**18
# The crossed effects are solved for once for each shared feature: this many in all, or a row.
_SOLVED, _SOLVED_A_ROW = 2**20, 50


class Budget(NamedTuple):
    census: Census
    baseline: Structure

    def allows_shared(self, structure: Structure) -> bool:
        """Whether crossed groupings leave room for so many shared features."""
        census = self.census
        crossing = (census.meetings + census.meetings.T).any(axis=0)
        sizes = np.multiply(census.n_levels, structure.widths) * crossing
        solved = sizes.sum() - sizes[np.argmax(census.n_levels * crossing)]
        most = max(_SOLVED, _SOLVED_A_ROW * census.counts[0].sum())
        return bool(solved * len(structure.designs[0].shared_blocks) <= most)

    def allows(self, structure: Structure, g: int, part: Part) -> bool:
        """Of a ``structure`` that has just gained this part of grouping g."""
        census, is_curve = self.census, part.basis is not None
        width = structure.widths[g] + len(structure.designs[0].shared_blocks)
        size = np.dot(census.n_levels, structure.widths) * width
        most = max(_SIZE, _SIZE_A_ROW * census.counts[0].sum())
        # A kernel takes many features at once, and would leave the curves no room.
        most /= 4 if part.kind == "kernel" else 1
        most = max(most, np.dot(census.n_levels, self.baseline.widths) * width + most / 4)
        products = min(_PRODUCTS_GROWTH * census.products(self.baseline.widths), MAX_PRODUCTS)
        products = _CURVES_PRODUCTS if is_curve else max(products, _PRODUCTS)
        return bool(
            structure.designs[g].n_random_linear <= 1 + MAX_SLOPES
            and size <= (min(most, _CURVES_SIZE) if is_curve else most)
            and census.products(structure.widths) <= products
            and self.allows_shared(structure)
        )
