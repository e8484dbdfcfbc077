"""The small models and commands that stand for what users did with the release of format 1."""

import numpy as np
import pandas as pd

import taskwise as tw
from tests.store.examples import examples, make_rows

_BY_SHOP = "shops.csv --target sales --task shop"
JOBS = {
    "groups": f"groups {_BY_SHOP} --weight count",
    "groups_svr": f"groups {_BY_SHOP} --model svr --features price",
    "groups_backfit": f"groups {_BY_SHOP} --model backfit --features price --outliers t --prune",
    "quantiles": "quantiles shops.csv --target sales --features price,size --log-target",
    "quantiles_by_task": f"quantiles {_BY_SHOP} --features price",
    "costs": "costs classes.csv --target sales --features price,size --positive low",
    "drift": "drift shops.csv --target sales --time day --features price --delay 2d",
    "drift_classes": "drift classes.csv --target sales --time day --features price",
}
PREDICT_OPTIONS = {
    "groups": "--interval 0.8",
    "quantiles": "--quantiles 0.1,0.9 --interval 0.5",
    "costs": "--cost 1:3",
}
BARE = []


def write_files(folder):
    X, y = make_rows()
    X.assign(sales=y + 5, count=_weights()).to_csv(folder / "shops.csv", index=False)
    X.assign(sales=_classes(y)).to_csv(folder / "classes.csv", index=False)


def estimators():
    """By name: an unfitted model, and the arguments of its ``fit``."""
    X, y = make_rows()
    array = np.column_stack([np.arange(len(X)) % 4, X["price"].fillna(0), X["open"]]).astype(float)
    few = X[["shop", "price", "size"]]
    svr, fixed = examples()["svr"], {"alpha": 1.0, "basis": "linear"}
    cases = {
        name: (model, (X, _classes(y) if hasattr(model, "decision_function") else y))
        for name, model in examples().items()
    }
    return cases | {
        "additive_default": (tw.AdditiveRegressor("shop"), (few, y, _weights())),
        "additive_plain": (tw.AdditiveRegressor("shop", smooth=[], varying=[]), (X, y)),
        "additive_array": (tw.AdditiveRegressor(0, linear=[2], smooth=[1]), (array, y)),
        "svr_linear": (tw.MultiTaskSVR("shop", kernel="linear"), (few, y, _weights())),
        "backfit_columns": (
            tw.BackfitRegressor(
                "shop", linear=["size"], smoother=svr, stop="ev", task_variance="standardize"
            ),
            (few, y),
        ),
        "backfit_linear": (tw.BackfitRegressor("shop", linear="all", smooth=[]), (few, y)),
        "quantiles_default": (tw.QuantilePathRegressor(log_target=True), (few, y + 5, _weights())),
        "quantiles_exact": (
            tw.QuantilePathRegressor(location=None, noncrossing=False, share=None, **fixed),
            (array, y),
        ),
        "quantiles_svr": (tw.QuantilePathRegressor(location=svr, **fixed), (few, y)),
        "costs_default": (tw.CostPathClassifier(share="variables"), (few, y > 0.3)),
        "costs_first_class": (tw.CostPathClassifier(pos_label="high", **fixed), (few, _classes(y))),
        "drift_backtest": (
            tw.DriftPathRegressor("day", past_only=True, delay=2, tune_until="2024-02-10"),
            (X[["day", "price"]], y),
        ),
        "drift_array": (tw.DriftPathClassifier(0, window=2.0, alpha=1.0), (array, y > 0.3)),
        "general_margin": (
            tw.ParametricTaskModel(loss_values=(0, 0, 1), residual="margin", **fixed),
            (few, np.where(y > 0.3, 1, -1)),
        ),
        "shared_outputs": (tw.SharedFeatureRegressor(), (few, pd.DataFrame({"a": y, "b": y**2}))),
    }


def _weights():
    return np.resize([1, 2, 1, 3, 1], 60)


def _classes(y):
    return np.where(y > 0.3, "high", "low")
