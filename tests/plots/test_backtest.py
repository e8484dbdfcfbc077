import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

from taskwise import DriftPathRegressor
from taskwise.paths.core.family import Sample
from taskwise.paths.drift.backtest import refit_windows
from taskwise.paths.drift.timeline import Timeline
from taskwise.plots import BacktestDisplay, EffectPathDisplay
from tests.paths.test_drift import turning


def test_the_picture_shows_each_forecasters_error_and_no_constant_gets_a_panel():
    X, y = turning(400)
    X["constant"] = 0.1
    model = DriftPathRegressor("t", window="adaptive", past_only=True, delay=2).fit(X, y)
    display = BacktestDisplay.from_estimator(model, X, y, test_size=0.5)
    ours, sliding, last = (line.get_ydata() for line in display.ax_.lines)
    assert_allclose(ours, np.abs(model.predict(X) - y)[200:].reshape(8, -1).mean(axis=1))
    assert_allclose(last, np.abs(y[200:] - y[197:-3]).reshape(8, -1).mean(axis=1))
    assert sliding.mean() < last.mean() / 2
    assert "constant" not in set(EffectPathDisplay.from_estimator(model).effects["term"])


def test_a_model_that_has_seen_ahead_is_not_flattered():
    noise = np.random.default_rng(0).normal(size=200)
    X = pd.DataFrame({"t": np.arange(200)})
    model = DriftPathRegressor("t", window=1.5, alpha=1.0).fit(X, noise)
    assert np.abs(model.predict(X) - noise).mean() < 0.01
    assert BacktestDisplay.from_estimator(model, X, noise).errors["taskwise"].mean() > 0.8


@pytest.mark.parametrize("classifies", [False, True])
def test_the_sliding_baseline_fits_what_scikit_learn_does(classifies):
    X, y = turning(300)
    x, y = np.insert(X.to_numpy()[:, :3], 0, 1, axis=1), np.sign(y) if classifies else y
    rows = Sample(x, y, np.ones(300), extra=(np.arange(300.0) // 2,))
    family = DriftPathRegressor("t", window=9, alpha=1.0).fit(X[:9], y[:9]).model_.family
    line = Timeline.of(x, rows, family)[0]._replace(classifies=classifies)
    at, fits = refit_windows(line, 32, 100)
    window = slice(2 * at[5] - 62, 2 * at[5] + 2)
    peer = LogisticRegression(C=10, tol=1e-8) if classifies else Ridge(0.1)
    peer.fit(x[window, 1:], y[window])
    assert_allclose(fits[5], np.append(peer.intercept_, peer.coef_), atol=0.01)
