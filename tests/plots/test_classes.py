import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import LinearSVC

from taskwise import CostPathClassifier
from taskwise.metrics.probabilities import calibration_table
from taskwise.plots import CalibrationDisplay, GainsDisplay
from tests.paths.test_costs import FIXED, logistic


@pytest.fixture(scope="module")
def loans():
    X, y, _ = logistic(600, shift=-2)
    y = np.where(y, "$bad$", "good")
    return CostPathClassifier(pos_label="$bad$", **FIXED).fit(X, y), X, y


def test_the_intervals_hold_true_probabilities_nine_times_in_ten():
    held = []
    for seed in range(60):
        _, y, truth = logistic(2000, shift=-3, seed=seed)
        bins = calibration_table(y, truth, np.ones(2000))
        held += list(bins["predicted"].between(bins["lower"], bins["upper"]))
    assert 0.87 < np.mean(held) < 0.94


def test_calibration_bins_add_up_to_the_weighted_rows(loans):
    model, X, y = loans
    weights = np.arange(len(y)) % 3
    display = CalibrationDisplay.from_estimator(model, X, y, sample_weight=weights)
    bins = display.bins
    assert bins["n"] @ bins["observed"] == pytest.approx(weights @ (y == "$bad$"))
    assert bins["n"] @ bins["predicted"] == pytest.approx(weights @ model.predict_proba(X)[:, 0])
    assert display.ax_.get_xlabel() == "predicted probability of $bad$"
    display.figure_.canvas.draw()


def test_gains_agree_with_a_budget_and_with_the_auc(loans):
    model, X, y = loans
    blind, positive = DummyClassifier().fit(X, y), y == "$bad$"
    curves = GainsDisplay.from_estimator(model, X, y, baselines={"blind": blind}).gains
    flagged = model.predict(X, budget=0.1) == "$bad$"
    assert curves.loc[0.1, "taskwise"] == pytest.approx(flagged[positive].mean())
    assert_allclose(curves["blind"], curves.index)
    auc, rate = roc_auc_score(positive, model.predict_proba(X)[:, 0]), positive.mean()
    area = np.trapezoid(curves["taskwise"], curves.index)
    assert area == pytest.approx(rate / 2 + (1 - rate) * auc, abs=2e-3)


@pytest.mark.parametrize("display", [CalibrationDisplay, GainsDisplay])
def test_wrong_models_and_labels_are_refused(display, loans):
    model, X, y = loans
    with pytest.raises(ValueError, match="needs predict_proba, which LinearSVC lacks"):
        display.from_estimator(LinearSVC(), X, y)
    with pytest.raises(ValueError, match="y holds True"):
        display.from_estimator(model, X, np.full(len(y), True))
