"""The peer CatBoost: the mean of three folds' models, each stopped early on its own fold."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.model_selection import KFold, StratifiedKFold

from .mixed_data import Case

METHOD = (
    "CatBoost has each grouping as a category, and is the mean of three folds' models of up to "
    "1,000 rounds at rate 0.06, each stopped early."
)
_LOSSES = {
    "gaussian": "RMSE",
    "binary": "Logloss",
    "binomial": "CrossEntropy",
    "poisson": "Poisson",
    "negative_binomial": "Poisson",
    "gamma": "Tweedie:variance_power=1.9",
}


def fold_scores(
    X: pd.DataFrame,
    y: np.ndarray,
    new: pd.DataFrame,
    loss: str,
    categories: Sequence[str] = (),
    *,
    rate: float = 0.06,
    n_models: int = 3,
    weight: np.ndarray | None = None,
    offset: np.ndarray | None = None,
) -> np.ndarray:
    """Each fold's scores of the ``new`` rows, on the link's scale and without any offset."""
    from catboost import CatBoost, Pool

    categories = list(dict.fromkeys([*categories, *X.select_dtypes(exclude="number")]))
    X, new = (
        each.assign(**{c: each[c].map(str).astype(str) for c in categories}) for each in (X, new)
    )
    rows = Pool(X, y, categories, weight=weight, baseline=offset)
    options = {"loss_function": loss, "iterations": 1_000, "learning_rate": rate}
    options |= {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    folds = (StratifiedKFold if loss == "Logloss" else KFold)(3, shuffle=True, random_state=0)
    scores = []
    for train, stop in list(folds.split(X, y))[:n_models]:
        model = CatBoost(options)
        model.fit(rows.slice(train), eval_set=rows.slice(stop), early_stopping_rounds=50)
        scores.append(model.predict(new[X.columns], thread_count=1))
    return np.array(scores)


def probabilities(
    X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, categories: Sequence[str] = ()
) -> np.ndarray:
    """Of the label 1."""
    return expit(fold_scores(X, y, new, "Logloss", categories)).mean(axis=0)


def quantiles(X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, levels: np.ndarray) -> np.ndarray:
    loss = "MultiQuantile:alpha=" + ",".join(f"{level:g}" for level in levels)
    return np.sort(fold_scores(X, y, new, loss, rate=0.12).mean(axis=0))


def means(case: Case, train: pd.DataFrame, test: pd.DataFrame, n_models: int = 3) -> np.ndarray:
    """The mean of each test row's target, under the loss nearest to the case's family."""
    groupings = [name for columns in case.columns() for name in columns]
    X, y = train[[*case.features(train), *groupings]], train[case.target].to_numpy(float)
    size, new_size = (
        each[case.size].to_numpy(float) if case.size else np.ones(len(each))
        for each in (train, test)
    )
    fit = partial(
        fold_scores, new=test, loss=_LOSSES[case.family], categories=groupings, n_models=n_models
    )
    if case.family == "gaussian":
        return fit(X, y).mean(axis=0)
    if case.family in ("binary", "binomial"):
        scores = fit(X, y / size, weight=size)
        return new_size * expit(scores).mean(axis=0)
    rate = y.sum() / size.sum()
    scores = fit(X, y, offset=np.log(rate * size))
    return rate * new_size * np.exp(scores).mean(axis=0)
