"""The default first stage: a location and a scale for each row, over which the path is curved."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..stage.ensemble import Rows
from ..stage.inputs import KERNEL
from ..stage.location_scale import LocationScale, Placed
from .location import Kept, Location


@dataclass(frozen=True, eq=False)
class Staged:
    ensembles: LocationScale
    base: Location | None  # the additive model of the tasks, which the ensembles correct
    limits: np.ndarray  # (2, 2): the path is not extrapolated beyond these inputs
    kept: Kept | None

    def inputs(self, placed: Placed) -> np.ndarray:
        """Return what the path sees of each row."""
        return np.clip(path_inputs(placed), *self.limits)


def path_inputs(placed: Placed) -> np.ndarray:
    return np.column_stack([placed.location, np.log(placed.scale)])


def no_base(n_rows: int) -> Placed:
    return Placed(np.zeros(n_rows), np.ones(n_rows))


def spread_shares(rows: Rows, names: list[str], log_spread: np.ndarray) -> pd.Series:
    """Return each column's part in an additive summary of the rows' log spreads.

    ``names`` gives the column of each term, and ``log_spread`` is of the rows ``rows.sample``.
    """
    basis = rows.basis
    additive = basis.families[basis.blocks[1:]] != KERNEL
    design = rows.design[:5_000, 1:][:, additive]
    design, log_spread = design - design.mean(axis=0), log_spread[:5_000]
    gram = design.T @ design
    slopes = np.linalg.solve(gram + 0.01 * len(design) * np.eye(len(gram)), log_spread @ design)
    terms = np.append(basis.terms, np.tile(basis.terms[basis.bent], basis.n_waves))
    owners, columns = np.array(names, dtype=object)[terms], list(dict.fromkeys(names))
    sizes = np.array(
        [np.std(design[:, owners == name] @ slopes[owners == name]) for name in columns]
    )
    shares = sizes / sizes.sum() if sizes.sum() > 1e-9 else np.zeros(len(columns))
    return pd.Series(shares, pd.Index(columns, name="column"), name="share")
