"""Costs by task, and many classes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

import taskwise as tw
from taskwise.solvers.multinomial import fit_multinomial

CLASSES = np.array(["high", "low", "mid"])


def customers(seed, effects, size=8):
    """A column of the customer lets trees tell customers apart, though it means nothing."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(len(effects)), size)
    X = pd.DataFrame({"x": rng.normal(size=len(who)), "age": np.sin(who), "who": who})
    truth = expit(1.5 * X["x"] + effects[who] - 1)
    return X, rng.random(len(who)) < truth, truth


@pytest.mark.parametrize("with_groups", [False, True])
def test_known_groups_get_their_own_level_and_new_ones_the_populations(with_groups, tmp_path):
    effects = np.random.default_rng(0).normal(0, 2, 200)
    X, y, _ = customers(1, effects)
    model = tw.CostPathClassifier(task="who").fit(X, y, groups=X["who"] if with_groups else None)
    X, y, truth = customers(2, effects, 20)
    known = model.predict_proba(X)[:, 1]
    assert log_loss(y, known) < 1.2 * log_loss(y, truth)

    population = expit(1.5 * X[["x"]].to_numpy() + effects - 1).mean(axis=1)
    with pytest.warns(tw.UnseenTaskWarning):
        new = model.predict_proba(X.assign(who=X["who"] + 1000))[:, 1]
    assert np.abs(new - population).mean() < 0.03
    assert model.drivers().index.tolist() == ["who", "x", "age"]
    tw.save(model, tmp_path / "model", rows=False)
    assert_array_equal(tw.load(tmp_path / "model").predict_proba(X)[:, 1], known)


def test_a_task_needs_a_first_stage_and_a_label_in_every_row():
    X, y, _ = customers(0, np.zeros(10))
    with pytest.raises(ValueError, match="first_stage=None would ignore it"):
        tw.CostPathClassifier(task="who", first_stage=None).fit(X, y)
    with pytest.raises(ValueError, match="task column 'who' is missing"):
        tw.CostPathClassifier(task="who").fit(X.assign(who=X["who"].replace(0, np.nan)), y)


def three_classes(seed, n_rows, shops=0.0):
    """The middle class is masked: no line tells it from the other two together."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "noise"])
    X["shop"] = rng.integers(20, size=n_rows)
    scores = [3 * X["a"] + shops * np.sin(X["shop"]), -3 * X["a"], 1 + 1.5 * X["b"] * X["a"]]
    truth = softmax(np.transpose(scores), axis=1)
    y = CLASSES[(truth.cumsum(axis=1) < rng.random((n_rows, 1))).sum(axis=1)]
    return X if shops else X.drop(columns="shop"), y, truth


@pytest.fixture(scope="module")
def many():
    return tw.CostPathClassifier().fit(*three_classes(0, 1600)[:2])


def test_many_classes_get_nearly_their_true_probabilities(many, tmp_path):
    X, y, truth = three_classes(1, 4000)
    chances = many.predict_proba(X)
    line = LogisticRegression().fit(*three_classes(0, 1600)[:2]).predict_proba(X)
    assert log_loss(y, chances) < 1.07 * log_loss(y, truth) < log_loss(y, line)
    assert_array_equal(many.predict(X), CLASSES[chances.argmax(axis=1)])
    drivers = many.drivers()
    assert drivers.index.tolist() == ["a", "b", "noise"]
    assert drivers.loc["a", "label"] == "high"
    tw.save(many, tmp_path / "model")
    for copy in tw.load(tmp_path / "model"), pickle.loads(pickle.dumps(many)):
        assert_array_equal(copy.predict_proba(X), chances)


def test_a_matrix_is_read_by_its_labels_and_may_offer_other_decisions(many):
    X = three_classes(1, 500)[0]
    costs = pd.DataFrame([[0, 9, 2], [1, 0, 1], [1, 4, 0]], CLASSES, CLASSES).assign(refer=0.3)
    expected = (many.predict_proba(X) @ costs).idxmin(axis=1)
    assert set(expected) == {*CLASSES, "refer"}
    assert_array_equal(many.predict(X, costs=costs.iloc[[2, 0, 1], ::-1]), expected)


def test_a_matrix_of_two_classes_decides_as_the_two_amounts_do():
    X, y, _ = customers(0, np.zeros(30))
    model = tw.CostPathClassifier(alpha=1.0, basis="linear").fit(X, y)
    costs = pd.DataFrame([[0, 15], [200, 0]], [False, True], [False, True])
    decided = model.predict(X, costs=costs)
    assert decided.dtype == bool
    assert_array_equal(decided, model.predict(X, false_positive=15, false_negative=200))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: model.predict(X, 0.3), "cost has a meaning only for two classes"),
        (lambda model, X: model.predict(X, budget=0.1), "budget has a meaning only for two"),
        (lambda model, X: model.effects(0.5), "effects has a meaning only for two"),
        (lambda model, X: model.alpha_, "only for two classes"),
        (lambda model, X: model.predict(X, costs=np.eye(3)), "must be a pandas frame"),
        (
            lambda model, X: model.predict(X, costs=pd.DataFrame(1, CLASSES[:2], CLASSES)),
            "no row for the true class 'mid'",
        ),
        (
            lambda model, X: model.predict(X, costs=pd.DataFrame(np.nan, CLASSES, CLASSES)),
            "deciding 'high' for a true 'high' is nan",
        ),
        (
            lambda model, X: tw.CostPathClassifier(pos_label="low").fit(X, np.resize(CLASSES, 60)),
            "pos_label has a meaning only for two",
        ),
        (lambda model, X: tw.CostPathClassifier().fit(X, np.arange(60)), "the limit is 50"),
    ],
)
def test_what_many_classes_cannot_do_says_so(many, call, message):
    with pytest.raises((ValueError, AttributeError), match=message):
        call(many, three_classes(1, 60)[0])


@pytest.mark.parametrize(
    "options",
    [{"task": "shop"}, {"first_stage": LogisticRegression()}, {"first_stage": LinearSVC()}],
)
def test_many_classes_take_a_task_or_any_classifier(options):
    X, y, _ = three_classes(0, 600, shops=3.0)
    model = tw.CostPathClassifier(**options).fit(X, y)
    line, (X, y, _) = LogisticRegression().fit(X, y), three_classes(1, 3000, shops=3.0)
    ratio = log_loss(y, model.predict_proba(X)) / log_loss(y, line.predict_proba(X))
    assert ratio < (0.85 if "task" in options else 1.1)


def test_each_folds_multinomial_fit_is_that_of_its_other_rows():
    """With so many rows the tuned penalty is slight, so scikit-learn's plain fit is the oracle."""
    X, y, _ = three_classes(0, 6000)
    design, folds = np.column_stack([np.ones(6000), X]), np.arange(6000) % 2
    target = 1.0 * (y == CLASSES[:, None])
    fitted = fit_multinomial(
        design, np.zeros(4, int), np.zeros(1, int), target, design[:, 0], folds
    )
    for fold, coefficients in enumerate(fitted):
        oracle = LogisticRegression(C=1e6, tol=1e-8).fit(X[folds != fold], y[folds != fold])
        assert_allclose(
            softmax(design @ coefficients.T, axis=1), oracle.predict_proba(X), atol=4e-3
        )


def test_limits_of_an_effect_allow_for_a_column_that_describes_the_group():
    """Its error rests on 30 groups, not on 600 rows."""
    X, y, _ = customers(0, np.random.default_rng(0).normal(0, 2, 30), 20)
    by_task = tw.CostPathClassifier(task="who").fit(X, y)
    by_groups = tw.CostPathClassifier().fit(X[["x", "age"]], y, groups=X["who"])
    of_independent_rows = 2 * 1.645 * y.std() / np.sqrt(len(y))
    for model in by_task, by_groups:
        effects = model.effects(0.5, coverage=0.9).set_index("term")
        widths = (effects["upper"] - effects["lower"]) * X[["x", "age"]].std()
        assert widths["age"] > 2 * of_independent_rows


def test_positions_name_the_same_columns_once_the_trend_of_a_date_is_dropped():
    X, y, _ = customers(0, np.zeros(20))
    X.insert(0, "day", pd.date_range("2020", periods=len(X)))
    by_name = tw.CostPathClassifier(task="who").fit(X, y).predict_proba(X)
    assert_array_equal(tw.CostPathClassifier(task=3).fit(X, y).predict_proba(X), by_name)
