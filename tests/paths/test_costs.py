import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from taskwise import CostPathClassifier
from taskwise.metrics import cost_scorer

FIXED = {"alpha": 1.0, "basis": "linear"}


def logistic(n, shift=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    probability = expit(2 * X[:, 0] - X[:, 1] + shift)
    return X, rng.random(n) < probability, probability


def test_each_cost_is_libsvms_weighted_machine():
    X, y, _ = logistic(150)
    model = CostPathClassifier(share=None, standardize=False, noncrossing=False, **FIXED).fit(X, y)
    for cost in (0.171, 0.523, 0.811):
        weights = {False: cost, True: 1 - cost}
        machine = SVC(kernel="linear", C=0.5, class_weight=weights, tol=1e-9).fit(X, y)
        assert_allclose(model.decision_function(X, cost), machine.decision_function(X), atol=1e-5)


@pytest.mark.parametrize(("alpha", "optimum"), [(0.1, 8.961), (10, 24.952)])
def test_known_optima_on_wdbc(alpha, optimum):
    model = CostPathClassifier(alpha=alpha, basis="linear").fit(
        *load_breast_cancer(return_X_y=True)
    )
    assert model.objective_ == pytest.approx(optimum, rel=2e-3)
    assert model.gap_ <= 1e-3


def test_known_optimum_on_german_credit(read_data):
    X = read_data("german_numer")
    model = CostPathClassifier(alpha=10, basis="linear").fit(X.drop(columns="label"), X["label"])
    assert model.objective_ == pytest.approx(175.151, rel=2e-3)


def test_the_papers_alternation_stalls_and_says_so():
    model = CostPathClassifier(alpha=10, basis="linear", solver="alternate")
    with pytest.warns(ConvergenceWarning, match="can stall"):
        model.fit(*load_breast_cancer(return_X_y=True))
    assert model.objective_ == pytest.approx(27.182, rel=2e-3)
    assert model.gap_ >= 1 - 24.952 / model.objective_


def test_flip_points_are_probabilities_and_decisions_are_nested():
    model = CostPathClassifier(basis="linear").fit(*logistic(1500)[:2])
    X, _, truth = logistic(500, seed=1)
    probability = model.predict_proba(X)[:, 1]
    # At extreme costs a linear hinge calls every row alike, so only the middle is calibrated.
    assert np.abs(probability - truth)[np.abs(truth - 0.5) < 0.3].mean() < 0.035
    costs = np.linspace(0.05, 0.95, 50)
    assert_array_equal(model.predict(X, costs), probability[:, None] > costs)
    assert_allclose(model.decision_function(X, 0.3), probability - 0.3)


def test_the_default_basis_bends_when_it_must():
    X, y = make_circles(120, noise=0.12, factor=0.5, random_state=0)
    model = CostPathClassifier(first_stage=None, cv=3).fit(X, y)
    assert model.basis_ != "linear"
    assert model.score(*make_circles(500, noise=0.12, factor=0.5, random_state=1)) > 0.93


def test_a_rare_class_widens_the_range_and_is_ranked_without_ties():
    X, y, _ = logistic(3000, shift=-6)
    model = CostPathClassifier(**FIXED).fit(X, y)
    assert model.cost_range_[0] < y.mean() / 5 < 0.005
    new, labels, truth = logistic(3000, shift=-6, seed=1)
    probability = model.predict_proba(new)[:, 1]
    assert len(np.unique(probability)) == 3000
    assert roc_auc_score(labels, probability) > roc_auc_score(labels, truth) - 0.02


@pytest.mark.parametrize("labels", [("1", "2"), ("no", "yes"), (False, True), (3, 7)])
def test_labels_come_back_as_given(labels):
    X, y, _ = logistic(80)
    given = np.array(labels)[y.astype(int)]
    predicted = CostPathClassifier(**FIXED).fit(X, given).predict(X)
    assert predicted.dtype == given.dtype
    assert np.mean(predicted == given) > 0.7


def test_pos_label_decides_what_a_cost_means():
    X, y, _ = logistic(200)
    labels = np.where(y, "bad", "good")
    bad = CostPathClassifier(pos_label="bad", share=None, **FIXED).fit(X, labels)
    good = CostPathClassifier(share=None, **FIXED).fit(X, labels)
    assert np.mean(bad.predict(X, 0.1) == "bad") > 0.65 > np.mean(good.predict(X, 0.1) == "bad")
    assert_allclose(bad.predict_proba(X), good.predict_proba(X), atol=1e-6)
    assert -1.5 < cross_val_score(bad, X, labels, scoring=cost_scorer, cv=2).mean() < 0


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("aaaa", {}, "only one class, 'a'"),
        ("abca", {"cost": 0.3}, "has 3: 'a', 'b', 'c'"),
        ("abab", {"pos_label": "c"}, "pos_label='c' is not one of the classes 'a', 'b'"),
        ("abab", {"cost": 5}, "cost must be a number between 0 and 1"),
    ],
)
def test_bad_labels_and_costs(labels, options, message):
    with pytest.raises(ValueError, match=message):
        CostPathClassifier(**options).fit(np.eye(4), list(labels))


def test_tuning_survives_a_class_of_one_row():
    X, _, _ = logistic(12)
    assert np.isfinite(CostPathClassifier().fit(X, np.arange(12) == 3).predict_proba(X)).all()
