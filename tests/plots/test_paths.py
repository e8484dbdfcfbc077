import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from numpy.testing import assert_allclose
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from taskwise import (
    CostPathClassifier,
    DriftPathClassifier,
    ParametricTaskModel,
    QuantilePathRegressor,
    SharedFeatureRegressor,
)
from taskwise.datasets import load_engel, make_drift
from taskwise.metrics import total_cost
from taskwise.plots import (
    CostCurveDisplay,
    DriversDisplay,
    EffectPathDisplay,
    QuantileFanDisplay,
    RepresentationDisplay,
)

FIXED = {"alpha": 1.0, "basis": "linear", "share": None}


@pytest.fixture(scope="module")
def engel():
    data = load_engel()
    X, y = data[["income"]], data["foodexp"]
    return QuantilePathRegressor(**FIXED).fit(X, y), X, y


@pytest.fixture(scope="module")
def loans():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(200, 12))).add_prefix("$x^$ ")
    y = np.where(2 * X["$x^$ 11"] + generator.logistic(size=200) > 0, "bad", "good")
    X["$x^$ 11"] *= 1000
    return CostPathClassifier(pos_label="bad", alpha=1.0, basis="linear").fit(X, y), X, y


def test_the_fan_on_one_column_is_the_model_s_quantiles(engel, texts):
    model, X, y = engel
    display = QuantileFanDisplay.from_estimator(model, X, y, quantiles=[0.9, 0.5, 0.1])
    fan = display.quantiles
    assert_allclose(fan, model.predict(fan.index.to_frame(), [0.1, 0.5, 0.9]))
    assert_allclose(display.ax_.lines[0].get_ydata(), fan[0.5])
    assert {"income", "foodexp", "median", "10% to 90%", "235 rows"} <= set(texts(display))


def test_the_fan_on_several_columns_pools_their_spread(texts):
    generator = np.random.default_rng(0)
    a, b, noise = generator.normal(size=(3, 1500))
    X = pd.DataFrame({"b": b, "a": a, "side": np.where(b > 0, "$up^$", "down")})
    y = 3 * a + b + noise / 2
    model = QuantilePathRegressor(**FIXED).fit(X, y)

    fan = QuantileFanDisplay.from_estimator(model, X, y).quantiles
    assert fan.index.name == "a"
    truth = 3 * fan.index.to_numpy()[:, None] + np.sqrt(1.25) * norm.ppf(fan.columns)
    assert np.abs(fan - truth).to_numpy().mean() < 0.15

    display = QuantileFanDisplay.from_estimator(model, X, y, feature="side")
    boxes = display.quantiles
    assert_allclose(boxes.loc["down"], np.quantile(y[b <= 0], boxes.columns), atol=0.3)
    assert "$up^$" in texts(display)


def test_the_fan_counts_the_rows_that_it_leaves_out(engel, texts):
    model, X, y = engel
    display = QuantileFanDisplay.from_estimator(model, X, y.mask(y.index < 2, 1e9))
    assert "233 of 235 rows" in texts(display)
    assert display.ax_.get_ylim()[1] < 1e4


def test_a_narrow_range_of_a_logged_target(engel, texts):
    _, X, y = engel
    X = X.assign(day=pd.date_range("2024-01-01", periods=len(X)))
    model = QuantilePathRegressor(quantile_range=(0.4, 0.8), log_target=True, **FIXED).fit(X, y)
    display = QuantileFanDisplay.from_estimator(model, X, y, feature="day")
    assert display.ax_.get_yscale() == "log"
    assert {"42% to 78%", "500", "Mar"} <= set(texts(display))
    path = EffectPathDisplay.from_estimator(model, coverage=None, target_name="food")
    assert "effect on log food" in texts(path)


def test_quantile_effects_have_bootstrap_bands(engel):
    model, at = engel[0], [0.1, 0.5, 0.9]
    display = EffectPathDisplay.from_estimator(model, at=at)
    expected = model.effects(at, 0.9).query("term == 'income'")
    assert display.axes_ == [display.ax_]
    assert_allclose(display.ax_.lines[0].get_ydata(), expected["estimate"])
    band = display.ax_.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose(np.unique(band), np.unique(expected[["lower", "upper"]]))


def test_the_panels_are_the_terms_that_matter_most_whatever_their_units(loans, texts):
    display = EffectPathDisplay.from_estimator(loans[0])
    assert len(display.axes_) == 9
    assert display.axes_[0].get_title("left") == "$x^$ 11"
    assert "effect on the score for bad" in texts(display)


def test_a_slight_effect_looks_slight():
    effects = pd.DataFrame({"term": list("aabb"), "at": [0, 1] * 2, "estimate": [1, 2, 1, 2]})
    large, slight = EffectPathDisplay(effects.assign(spread=[100, 100, 1, 1])).plot().axes_
    assert large.get_ylim()[1] < 3
    assert slight.get_ylim()[1] > 20


def test_effects_over_dates():
    X, y = make_drift(300)
    X["time"] = pd.date_range("2024-01-01", periods=300, tz="America/Lima")
    model = DriftPathClassifier("time", window="40D", **FIXED).fit(X, y)
    days, values = EffectPathDisplay.from_estimator(model, terms="x1").ax_.lines[0].get_data()
    assert f"{dates.num2date(days[0]):%Y-%m-%d %H}" == "2024-01-01 00"
    assert np.corrcoef(values, np.cos(2 * np.pi * (days - days[0]) / 300))[0, 1] > 0.8


def test_effects_of_the_general_form_span_its_range(engel):
    model = ParametricTaskModel(theta_range=(2, 5), **FIXED).fit(*engel[1:])
    at = EffectPathDisplay.from_estimator(model).ax_.lines[0].get_xdata()
    assert (at[0], at[-1]) == (2, 5)


def test_cost_curves_are_the_costs_of_each_rule_s_decisions(loans):
    model, X, y = loans
    weights, costs = np.arange(len(y)) % 3, [0.2, 0.7]
    logistic = LogisticRegression(solver="newton-cholesky").fit(X, y)
    display = CostCurveDisplay.from_estimator(
        model, X, y, costs=costs, baselines={"logistic": logistic}, sample_weight=weights
    )
    for at, cost in enumerate(costs):
        rules = [
            model.predict(X, cost),
            np.where(logistic.predict_proba(X)[:, 0] > cost, "bad", "good"),
            np.full(len(y), "bad" if cost < 0.5 else "good"),
        ]
        totals = [total_cost(y, r, cost, pos_label="bad", sample_weight=weights) for r in rules]
        assert_allclose(
            [line.get_ydata()[at] * weights.sum() for line in display.ax_.lines], totals
        )


def test_the_bars_add_up_to_each_column_s_share(loans, texts):
    model = loans[0]
    display = RepresentationDisplay.from_estimator(model, max_columns=4)
    totals = display.shares.sum(axis=1)
    assert_allclose(totals[:4], model.column_shares_.nlargest(4), atol=0.005)
    assert totals.sum() == pytest.approx(1, abs=0.005)
    assert {"$x^$ 11", "8 others"} <= set(texts(display))


def test_the_bars_of_a_kernel_are_directions_and_of_selection_are_columns(loans):
    _, X, y = loans
    kernel = CostPathClassifier(alpha=1.0, basis="rbf", tol=0.5).fit(X[:40], y[:40])
    assert RepresentationDisplay.from_estimator(kernel).shares.index[0] == "direction 1"
    finite = SharedFeatureRegressor(alpha=1.0, share="variables").fit(
        X, np.outer(X.iloc[:, 3], [1, 2])
    )
    assert RepresentationDisplay.from_estimator(finite).shares.index[0] == "$x^$ 3"


def test_wrong_input_is_named(engel, loans):
    with pytest.raises(ValueError, match="terms holds 'age'; the model's terms are 'intercept'"):
        EffectPathDisplay.from_estimator(engel[0], terms=["age"])
    with pytest.raises(ValueError, match="needs a QuantilePathRegressor, not CostPathClassifier"):
        QuantileFanDisplay.from_estimator(*loans)
    with pytest.raises(ValueError, match="y holds 1; the classes are 'bad', 'good'"):
        CostCurveDisplay.from_estimator(*loans[:2], np.ones(200, dtype=int))


def test_a_long_label_is_whole_where_there_is_room():
    name, levels = "monthly income before tax, in thousands", ["Mixed ethnic background", "Other"]
    table = pd.DataFrame({"importance": [1, 0.1], "se": 0.01, "change": 2.0}, [name, "b"])
    ax = DriversDisplay(table.assign(low=[1, levels[0]], high=[2, levels[1]])).plot().ax_
    assert ax.get_yticklabels()[0].get_text() == name
    assert " to ".join(levels) in ax.texts[1].get_text()
    fan = pd.DataFrame({0.5: [1.0, 2.0]}, pd.CategoricalIndex(levels, levels, name=name))
    ax = QuantileFanDisplay(fan).plot().ax_
    assert [each.get_text() for each in ax.get_xticklabels()] == levels
    assert ax.get_xlabel() == name


def test_the_cost_curve_is_in_money_and_marks_the_users_cost():
    losses = pd.DataFrame({"model": [0.1, 0.2], "one answer": [0.2, 0.3]}, [0.2, 0.5])
    ax = CostCurveDisplay(losses, false_positive=15, false_negative=200).plot().ax_
    curve, *_, mark = ax.get_lines()
    assert_allclose(curve.get_xydata(), [[50, 25], [200, 80]])
    assert mark.get_xdata()[0] == 15
