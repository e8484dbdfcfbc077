"""The structure of a model that a formula writes out."""

from dataclasses import replace

import numpy as np

from ..solvers.mixed.grouping import MAX_CORRELATED
from ..solvers.mixed.rows import Rows
from ..tables.bases import SplineBasis
from ..tables.formulas.coding import Block, Coding, Curve
from .shapes import learn_warp
from .terms import LEVEL, NO_TERMS, Design, Part, Structure

_CURVE_RANK = 24


def written_structure(
    coding: Coding, names: list[str], rows: Rows | None, *, restricted: bool
) -> Structure:
    """``names`` are the groupings'. The bases of any curves follow ``rows``."""
    effects = [
        _effects(coding, each, name) for each, name in zip(coding.blocks, names, strict=True)
    ]
    designs, sizes = zip(*effects or [(Design(NO_TERMS), 0)], strict=True)
    curves = () if rows is None else tuple(_curve(each, rows) for each in coding.curves)
    linear = replace(NO_TERMS, terms=np.array(coding.linear, dtype=int))
    shared = replace(designs[0], linear=linear, curves=curves)
    return Structure((shared, *designs[1:]), sizes, restricted, coding.has_intercept)


def _effects(coding: Coding, blocks: tuple[Block, ...], name: str) -> tuple[Design, int]:
    """A grouping's design, and how many of its first effects are correlated."""
    first, *others = sorted(blocks, key=lambda block: block.size == 1)
    if any(block.size > 1 for block in others):
        raise ValueError(
            f"The formula gives {name!r} two separate sets of correlated effects, and a grouping "
            "can have one. Join them in one term, or make one of them uncorrelated with ||."
        )
    parts = []
    for block in (first, *others):
        parts += [LEVEL] * (block.has_level and block is not first)
        for at in block.slopes:
            parts.append(
                Part(f"slope of {coding.encoding.terms[at].name}", "linear", np.array([at]))
            )
    design = Design(NO_TERMS, random_slopes=tuple(parts), starts_with_level=first.has_level)
    return design, first.size if 1 < first.size <= MAX_CORRELATED else 0


def _curve(curve: Curve, rows: Rows) -> Part:
    warp = learn_warp(rows.x[:, curve.x], rows.weight)
    part = Part(curve.name, "curve", np.array([curve.x]), warps=(warp,), by=curve.by)
    rank = _CURVE_RANK if curve.k is None else min(curve.k - 2, _CURVE_RANK)
    basis = SplineBasis.learn(part.inputs(rows.x)[:, 0], rows.weight, rank=rank)
    if not basis.rank:
        raise ValueError(
            f"{curve.name} needs at least three different values. Write it without s()."
        )
    return replace(part, basis=basis)
