"""One small model of each estimator. The released files were fitted from these: keep them."""

from pathlib import Path

import numpy as np
import pandas as pd

import taskwise as tw

FROZEN = Path(__file__).parents[1] / "release" / "format1"  # holds a file for each example


def make_rows(n_rows=60):
    """Rows with every kind of column: labels, numbers with gaps, categories, booleans and dates."""
    generator = np.random.RandomState(0)  # unlike default_rng, its stream is fixed for good
    X = pd.DataFrame(
        {
            "shop": np.resize(["007", "7", "NA"], n_rows),
            "day": pd.date_range("2024-01-01", periods=n_rows),
            "price": generator.normal(size=n_rows),
            "size": generator.choice(["small", "medium", "large"], n_rows),
            "open": generator.rand(n_rows) < 0.5,
        }
    )
    y = np.sin(2 * X["price"]) + (X["shop"] == "7") + 0.3 * generator.normal(size=n_rows)
    X.loc[4, "price"] = np.nan
    return X, y.rename("sales")


def examples():
    """Unfitted models by the name of their file."""
    svr = tw.MultiTaskSVR("shop", coupling=0.1, gamma=0.1, C=1.0, epsilon=0.1)
    additive = tw.AdditiveRegressor("shop", smooth=["price"], varying=["price"])
    window = pd.Timedelta(days=20)
    return {
        "additive": additive,
        "svr": svr,
        "backfit": tw.BackfitRegressor("shop", smoother=svr),
        "blend": tw.BlendRegressor([("additive", additive), ("svr", svr)], "shop", cv=2),
        "quantiles": tw.QuantilePathRegressor(alpha=1.0, basis="linear"),
        "task_quantiles": tw.QuantilePathRegressor(task="shop", alpha=1.0, basis="spline"),
        "costs": tw.CostPathClassifier(alpha=1.0, basis="rbf"),
        "drift_classifier": tw.DriftPathClassifier("day", window=window, alpha=1.0, basis="linear"),
        "drift_regressor": tw.DriftPathRegressor("day", window=window, alpha=1.0, basis="linear"),
        "general": tw.ParametricTaskModel(alpha=1.0, basis="linear"),
        "shared_regressor": tw.SharedFeatureRegressor("shop", alpha=1.0),
        "shared_classifier": tw.SharedFeatureClassifier("shop", alpha=1.0),
    }


def fit(model):
    X, y = make_rows()
    return model.fit(
        X, np.where(y > 0.3, "high", "low") if hasattr(model, "decision_function") else y
    )


def outputs(model):
    """All that a model says about the rows, by method."""
    X, _ = make_rows()
    if isinstance(model, tw.ForecastRegressor):
        X = X[-2:].assign(day=X["day"][-2:] + pd.Timedelta(days=2))
    methods = ["predict", "predict_interval", "predict_proba", "decision_function"]
    results = {
        name: np.asarray(getattr(model, name)(X)) for name in methods if hasattr(model, name)
    }
    return {
        name: each.astype(str) if each.dtype == object else each for name, each in results.items()
    }
