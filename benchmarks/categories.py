"""The three defaults on a feature of many categories, beside linear models on its indicators."""

import warnings

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_pinball_loss, mean_squared_error
from sklearn.preprocessing import OneHotEncoder

from taskwise import AdditiveRegressor, CostPathClassifier, QuantilePathRegressor
from taskwise.warnings import UnseenCategoryWarning

from .harness import Row, Section, Settings, Table

_ROWS, _NEW_ROWS, _LEVEL = 20_000, 10_000, 0.9


def _losses(n_levels: int) -> list[Row]:
    random, n_rows = np.random.default_rng(0), _ROWS + _NEW_ROWS
    code, x = random.integers(n_levels, size=n_rows), random.normal(size=n_rows)
    X = pd.DataFrame({"code": [f"c{each}" for each in code], "x": x})
    eta = random.normal(0, 1.5, n_levels)[code] + x
    amount, label = random.normal(eta), random.random(n_rows) < expit(eta)
    old, new = slice(_ROWS), slice(_ROWS, None)
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, ["code"]), remainder="passthrough").fit(X[old])
    known, unknown = columns.transform(X[old]), columns.transform(X[new])
    line = Ridge().fit(known, amount[old])
    shift = np.quantile(amount[old] - line.predict(known), _LEVEL)
    with warnings.catch_warnings(action="ignore", category=UnseenCategoryWarning):
        means = AdditiveRegressor().fit(X[old], amount[old]).predict(X[new])
        quantiles = QuantilePathRegressor().fit(X[old], amount[old]).predict(X[new], _LEVEL)
        chances = CostPathClassifier().fit(X[old], label[old]).predict_proba(X[new])
    logistic = LogisticRegression(max_iter=500).fit(known, label[old]).predict_proba(unknown)
    losses = {
        "`AdditiveRegressor`, squared error": [
            mean_squared_error(amount[new], each)
            for each in (means, line.predict(unknown), eta[new])
        ],
        "`QuantilePathRegressor`, pinball loss at 0.9": [
            mean_pinball_loss(amount[new], each, alpha=_LEVEL)
            for each in (quantiles, line.predict(unknown) + shift, eta[new] + ndtri(_LEVEL))
        ],
        "`CostPathClassifier`, log loss": [
            log_loss(label[new], each) for each in (chances, logistic, expit(eta[new]))
        ],
    }
    names = "Ours", "One-hot", "The truth"
    return [
        {"Categories": n_levels, "Model": model} | dict(zip(names, map(float, each), strict=True))
        for model, each in losses.items()
    ]


def _table(_: Settings) -> Table:
    note = (
        f"Losses on {_NEW_ROWS:,} new rows, after {_ROWS:,} with one number and one category whose "
        "effects have a standard deviation of 1.5. The peers are scikit-learn's untuned ridge and "
        "logistic regressions; the quantile adds that of the ridge's residuals."
    )
    return Table("", note, [*_losses(900), *_losses(5_000)])


SECTION = Section("Features of many categories", 19, {"losses": _table}, threads=1)
