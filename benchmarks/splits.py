"""The train and test rows on which every model is compared."""

import numpy as np
import pandas as pd

from taskwise.tables.tasks import rank_within_tasks


def held_out(n_rows: int, seed: int, task: pd.Series | np.ndarray | None = None) -> np.ndarray:
    """Mark a random quarter of each task's rows, rounded down, as test rows."""
    codes = np.zeros(n_rows, dtype=int) if task is None else pd.factorize(task)[0]
    ranks = rank_within_tasks(codes, np.random.default_rng(seed).random(n_rows))
    return ranks >= np.ceil(0.75 * np.bincount(codes))[codes]
