"""Exact Shapley values of an ensemble: its additive terms, its kernel and its trees."""

import numpy as np
import pandas as pd

from ...inspection.explanations import Parts, sum_by_owner
from ...solvers.shapley import gaussian_factors, product_shapley
from ...solvers.trees.shapley import tree_shapley
from ...tables.schema import Schema
from .ensemble import Ensemble
from .inputs import KERNEL, SmoothBasis

_CHUNK = 8_192  # rows expanded at once
_KERNEL_CELLS = 200_000  # rows times centres times players, at once


def explain_ensemble(
    ensemble: Ensemble, x: np.ndarray, background: np.ndarray, owners: np.ndarray, n_owners: int
) -> Parts:
    """Explain the scores of encoded rows, where ``owners`` numbers the player of each term."""
    basis, coefficients = ensemble.basis, ensemble.coefficients.mean(axis=0)
    is_kernel = basis.families[basis.blocks] == KERNEL
    is_kernel[0] = False  # the constant
    additive = coefficients[~is_kernel]
    terms = np.append(basis.terms, np.tile(basis.terms[basis.bent], basis.n_waves))
    means = basis.expand(background)[:, : len(additive)].mean(axis=0)
    values = [
        sum_by_owner(((design - means) * additive)[:, 1:], owners[terms], n_owners)
        for start in range(0, len(x), _CHUNK)
        for design in [basis.expand(x[start : start + _CHUNK])[:, : len(additive)]]
    ]
    parts = Parts(float(means @ additive), np.vstack(values))
    if basis.kernel is not None:
        kernel = _kernel_parts(basis, coefficients[is_kernel], x, background, owners, n_owners)
        parts = parts.plus(kernel)
    if ensemble.forests:
        columns = ensemble.columns
        arguments = columns.binned(x), columns.binned(background), owners[columns.spans[:, 0]]
        for trees in ensemble.forests:
            parts = parts.plus(Parts(*tree_shapley(trees, *arguments, n_owners)))
    return parts


def with_codes(
    x: np.ndarray, background: np.ndarray, owners: np.ndarray, grouped: Schema, frame: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Extend the three by the code of each grouping, which the trees see after the terms."""
    random, spread = np.random.default_rng(0), (np.arange(len(background)) + 0.5) / len(background)
    typical = [random.permutation(np.floor(spread * len(each))) for each in grouped.groupings]
    tasks = frame.columns.get_indexer([each.columns[-1] for each in grouped.groupings])
    codes = grouped.levels(frame, warn=False)
    return (
        np.column_stack([x, codes]),
        np.column_stack([background, *typical]),
        np.append(owners, tasks),
    )


def _kernel_parts(
    basis: SmoothBasis,
    coefficients: np.ndarray,
    x: np.ndarray,
    background: np.ndarray,
    owners: np.ndarray,
    n_owners: int,
) -> Parts:
    """A Gaussian kernel is a product over the players, so each centre is a game like a leaf."""
    assert basis.kernel is not None
    centres, gamma = basis.kernel.landmarks, basis.kernel.gamma
    heights, owners = basis.kernel.projection @ coefficients, owners[basis.terms]
    players = np.unique(owners)

    def factors(rows: np.ndarray) -> np.ndarray:
        masks = [owners == player for player in players]
        return gaussian_factors(basis.points(rows[:, basis.terms]), centres, gamma, masks)

    means, values = factors(background).mean(axis=1, keepdims=True), np.zeros((len(x), n_owners))
    step = max(_KERNEL_CELLS // means.size, 1)
    for start in range(0, len(x), step):
        rows = slice(start, start + step)
        values[rows, players] = product_shapley(factors(x[rows]), means, heights)
    return Parts(float(means.prod(axis=0)[0] @ heights), values)
