"""A first stage's counterpart to the columns' shares of a representation."""

import numpy as np
import pandas as pd

from ..core.tuning import thin
from .ensemble import Rows
from .inputs import KERNEL


def additive_shares(rows: Rows, names: list[str], scores: np.ndarray) -> pd.Series:
    """Return each column's part in an additive summary of a score.

    ``names`` gives the column of each term, and ``scores`` are of the rows ``rows.sample``.
    """
    basis = rows.basis
    additive = basis.families[basis.blocks[1:]] != KERNEL
    few = thin(len(scores), 5_000)
    design = rows.design[few, 1:][:, additive]
    design, scores = design - design.mean(axis=0), scores[few]
    gram = design.T @ design
    slopes = np.linalg.solve(gram + 0.01 * len(design) * np.eye(len(gram)), scores @ design)
    terms = np.append(basis.terms, np.tile(basis.terms[basis.bent], basis.n_waves))
    owners, columns = np.array(names, dtype=object)[terms], list(dict.fromkeys(names))
    sizes = np.array(
        [np.std(design[:, owners == name] @ slopes[owners == name]) for name in columns]
    )
    shares = sizes / sizes.sum() if sizes.sum() > 1e-9 else np.zeros(len(columns))
    return pd.Series(shares, pd.Index(columns, name="column"), name="share")
