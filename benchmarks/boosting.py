"""The peers LightGBM and GPBoost for a set of tasks, tuned on a quarter of the training rows."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from taskwise.tables.tasks import held_out

_LEAVES = (4, 16, 64)
_COMMON = {"learning_rate": 0.05, "min_data_in_leaf": 5, "verbose": -1}
_MOST_ROUNDS, _PATIENCE = 1000, 20

# Trains on some rows for some rounds, stopping early on others if given; returns the rounds that
# it kept and a function that predicts.
Trainer = Callable[..., tuple[int, Callable[[pd.DataFrame], np.ndarray]]]


def _tuned(fit: Trainer, train: pd.DataFrame, target: str, task: str) -> Any:
    check = held_out(len(train), 1, train[task], or_any_spare=True)
    trials = []
    for leaves in _LEAVES:
        rounds, predict = fit(train[~check], leaves, _MOST_ROUNDS, train[check])
        trials.append(
            (np.mean((predict(train[check]) - train[target][check]) ** 2), leaves, rounds)
        )
    return fit(train, *min(trials)[1:], None)[1]


def _as_categories(train: pd.DataFrame, test: pd.DataFrame, task: str) -> list[pd.DataFrame]:
    both = pd.concat([train, test])
    both = both.astype(dict.fromkeys([task, *both.select_dtypes(exclude="number")], "category"))
    return [both[: len(train)], both[len(train) :]]


def lightgbm(train: pd.DataFrame, test: pd.DataFrame, target: str, task: str) -> np.ndarray:
    """The task is one more categorical column."""
    import lightgbm as lgb

    def fit(rows: pd.DataFrame, leaves: int, rounds: int, check: pd.DataFrame | None) -> Any:
        data, stopping = lgb.Dataset(rows.drop(columns=target), rows[target]), {}
        if check is not None:
            stopping["valid_sets"] = [data.create_valid(check.drop(columns=target), check[target])]
            stopping["callbacks"] = [lgb.early_stopping(_PATIENCE, verbose=False)]
        # By default a task of under ten rows is never split on.
        settings = _COMMON | {"num_leaves": leaves, "min_data_per_group": 3, "cat_smooth": 3}
        model = lgb.train(settings, data, rounds, **stopping)
        return model.best_iteration or rounds, lambda new: model.predict(new.drop(columns=target))

    train, test = _as_categories(train, test, task)
    return _tuned(fit, train, target, task)(test)


def gpboost(train: pd.DataFrame, test: pd.DataFrame, target: str, task: str) -> np.ndarray:
    """Trees for the shared part, and a random intercept for each task."""
    import gpboost as gpb

    def features(rows: pd.DataFrame) -> np.ndarray:
        return pd.get_dummies(rows.drop(columns=[target, task])).to_numpy(float)

    def groups(rows: pd.DataFrame) -> np.ndarray:
        return rows[task].cat.codes.to_numpy()

    def fit(rows: pd.DataFrame, leaves: int, rounds: int, check: pd.DataFrame | None) -> Any:
        effects = gpb.GPModel(group_data=groups(rows))
        data, stopping = gpb.Dataset(features(rows), rows[target].to_numpy(float)), {}
        if check is not None:
            effects.set_prediction_data(group_data_pred=groups(check))
            valid = data.create_valid(features(check), check[target].to_numpy(float))
            stopping = {"valid_sets": [valid], "early_stopping_rounds": _PATIENCE}
        settings = _COMMON | {"num_leaves": leaves, "metric": "mse"}
        model = gpb.train(settings, data, rounds, effects, verbose_eval=False, **stopping)

        def predict(new: pd.DataFrame) -> np.ndarray:
            return model.predict(features(new), group_data_pred=groups(new))["response_mean"]

        return model.best_iteration or rounds, predict

    train, test = _as_categories(train, test, task)
    # Its steps shrink with the noise's variance, so the learning rate suits a standardised target.
    center, scale = train[target].mean(), train[target].std()
    train = train.assign(**{target: (train[target] - center) / scale})
    with warnings.catch_warnings(action="ignore"):
        return center + scale * _tuned(fit, train, target, task)(test)
