"""The first stage of the cost classifier."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import taskwise as tw
from taskwise import CostPathClassifier
from tests.paths.test_costs import FIXED, logistic


def churn(n, seed=0):
    """Those on the basic plan leave when they call often; age has a mild linear effect."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "noise": rng.normal(size=n),
            "age": rng.normal(40, 10, n),
            "calls": rng.poisson(2, n).astype(float),
            "plan": rng.choice(["basic", "plus", "pro"], n),
        }
    )
    truth = expit(4 * (X["calls"] > 2) * (X["plan"] == "basic") - 0.06 * (X["age"] - 40) - 2.5)
    X.loc[::17, "noise"] = np.nan
    return X, np.where(rng.random(n) < truth, "leaves", "stays"), truth.to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return CostPathClassifier(pos_label="leaves").fit(*churn(2000)[:2])


def test_the_default_finds_an_interaction_and_decides_by_its_probability(fitted):
    X, _, truth = churn(2000, seed=1)
    chance, costs = fitted.predict_proba(X)[:, 0], np.linspace(0.05, 0.95, 19)
    assert fitted.first_stage_kind_ in ("trees", "blend")
    assert np.abs(chance - truth).mean() < 0.03
    assert_array_equal(fitted.predict(X, costs) == "leaves", chance[:, None] > costs)
    assert_allclose(fitted.decision_function(X, 0.3), 0.3 - chance)
    assert fitted.gap_ <= fitted.tol
    assert set(fitted.column_shares_.index) == set(X.columns)


def test_drivers_put_the_true_columns_first_with_their_change_in_probability(fitted):
    for at in (None, 0.3):
        drivers = fitted.drivers(at)
        assert set(drivers.index[:2]) == {"calls", "plan"}
        assert drivers.loc["noise", "importance"] < 2 * drivers.loc["noise", "se"] + 1e-4
    assert drivers.loc["plan", "high"] == "basic"
    assert drivers.loc["plan", "change"] == pytest.approx(0.32 * 0.7, abs=0.05)
    assert drivers.loc["age", "change"] < -0.05


def test_drivers_of_the_papers_model():
    X, y, _ = logistic(400)
    drivers = CostPathClassifier(**FIXED).fit(X, y).drivers()
    assert drivers.index.tolist() == ["x0", "x1", "x2"]
    assert drivers["change"].iloc[0] > 0.5 > 0 > drivers["change"].iloc[1]


def test_effects_are_on_the_probability_and_their_limits_hold_the_truth(fitted):
    effects = fitted.effects(0.5, coverage=0.99).set_index("term")
    truth = churn(50_000)[2]
    slopes = {"age": -0.06 * np.mean(truth * (1 - truth)), "noise": 0.0}
    for term, slope in slopes.items():
        assert effects.loc[term, "lower"] < slope < effects.loc[term, "upper"]
    assert effects.loc["age", "upper"] < 0


def test_a_rare_class_is_calibrated():
    model = CostPathClassifier().fit(*logistic(12_000, shift=-7)[:2])
    X, _, truth = logistic(20_000, shift=-7, seed=1)
    chance = model.predict_proba(X)[:, 1]
    for low, high in (1e-4, 1e-3), (1e-3, 1e-2), (1e-2, 1e-1):
        band = (low < chance) & (chance < high)
        assert 0.55 < truth[band].mean() / chance[band].mean() < 1.8


@pytest.mark.parametrize(
    "option",
    [{"alpha": 1.0}, {"basis": "linear"}, {"share": None}, {"solver": "alternate"},
     {"standardize": False}, {"noncrossing": False}],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::taskwise.ConvergenceWarning")
def test_an_option_that_fixes_the_path_turns_the_first_stage_off(option):
    X, y, _ = logistic(20)
    assert CostPathClassifier(cv=2, **option).fit(X[:, :1], y).first_stage_kind_ is None


def test_trees_can_be_asked_for_beside_a_fixed_path():
    X, y, _ = churn(400)
    model = CostPathClassifier(first_stage="trees", noncrossing=False, cv=3, **FIXED).fit(X, y)
    assert (model.first_stage_kind_, model.alpha_) == ("trees", 1.0)
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("classifier", [GaussianNB(), LinearSVC(), KNeighborsClassifier(25)])
def test_any_classifier_is_calibrated_out_of_fold(classifier):
    X, y, _ = logistic(800)
    new, _, truth = logistic(2000, seed=1)
    model = CostPathClassifier(first_stage=classifier, pos_label=False)
    model.fit(np.tile(X, 3), y)  # repeated columns make naive Bayes far too sure
    assert type(model.first_stage_) is type(classifier)
    assert np.abs(model.predict_proba(np.tile(new, 3))[:, 1] - truth).mean() < 0.07


def test_a_grouped_classifier_as_the_first_stage_is_saved_and_read(tmp_path):
    X, y, _ = churn(400)
    grouped = tw.AdditiveClassifier("plan", smooth=[], varying=[])
    tw.save(CostPathClassifier(first_stage=grouped, cv=2).fit(X, y), tmp_path / "model")
    assert set(tw.load(tmp_path / "model").drivers().index[:2]) == {"calls", "plan"}


@pytest.mark.parametrize(
    ("first_stage", "message"),
    [("forest", "'auto', 'trees', None"), (DummyRegressor(), "predict_proba or decision_function")],
)
def test_bad_first_stages(first_stage, message):
    with pytest.raises(ValueError, match=message):
        CostPathClassifier(first_stage=first_stage).fit(*logistic(30)[:2])


def test_a_saved_model_predicts_alike_and_without_rows_refuses_drivers(fitted, tmp_path):
    X = churn(50, seed=2)[0]
    tw.save(fitted, tmp_path / "whole")
    tw.save(fitted, tmp_path / "bare", rows=False)
    whole, bare = tw.load(tmp_path / "whole"), tw.load(tmp_path / "bare")
    assert_array_equal(bare.predict_proba(X), fitted.predict_proba(X))
    assert whole.effects(0.5).equals(fitted.effects(0.5))
    for refused in (bare.drivers, lambda: bare.effects(0.5)):
        with pytest.raises(ValueError, match="needs the training rows"):
            refused()


@pytest.mark.parametrize("how", ["repeated", "counts", "precisions"])
def test_copies_and_the_scale_of_the_weights_change_nothing(how):
    X, y, _ = logistic(150)
    model = CostPathClassifier(weight_kind="precision" if how == "precisions" else "frequency")
    if how == "repeated":
        model.fit(np.tile(X, (10, 1)), np.tile(y, 10))
    else:
        model.fit(X, y, np.full(150, 10 if how == "counts" else 1 / 150))
    assert_allclose(model.predict_proba(X), CostPathClassifier().fit(X, y).predict_proba(X), 1e-4)


@pytest.mark.parametrize("options", [{}, {"cv": GroupKFold(4)}])
def test_groups_stay_whole_so_that_near_copies_teach_nothing(options):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(60), 8)
    X = rng.normal(size=(60, 3))[patient] + 0.01 * rng.normal(size=(480, 3))
    model = CostPathClassifier(**options).fit(X, (rng.random(60) < 0.5)[patient], groups=patient)
    chances = model.predict_proba(rng.normal(size=(2000, 3)))
    assert log_loss(rng.random(2000) < 0.5, chances) < 0.8


def test_a_table_of_a_few_cells_gives_their_rates():
    X = pd.DataFrame({"arm": list("aabbcc")})
    model = CostPathClassifier().fit(X, [0, 1] * 3, sample_weight=[900, 100, 500, 500, 200, 800])
    assert_allclose(model.predict_proba(X[::2])[:, 1], [0.1, 0.5, 0.8], atol=0.02)


def test_small_clusters_of_one_class_are_learned_from_few_rows():
    rng = np.random.default_rng(0)
    centers, labels = rng.normal(size=(40, 12)), np.arange(40) % 2
    X, new = (np.tile(centers, (4, 1)) + 0.3 * rng.normal(size=(160, 12)) for _ in range(2))
    model = CostPathClassifier().fit(X, np.tile(labels, 4))
    assert log_loss(np.tile(labels, 4), model.predict_proba(new)) < 0.05
