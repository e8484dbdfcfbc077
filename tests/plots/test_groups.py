import itertools
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from taskwise import AdditiveRegressor, BackfitRegressor, MultiTaskSVR, task_influence
from taskwise.diagnostics.cutoffs import kde_cutoff, t_cutoff
from taskwise.plots import (
    InfluenceDensityDisplay,
    TaskCurvesDisplay,
    TaskEffectsDisplay,
    TaskInfluenceDisplay,
)

AWKWARD = ["<script>", "[red]", "$x^$", "_hidden", "=1+1"]


def make_shops(labels, size=25):
    generator = np.random.default_rng(0)
    codes = np.repeat(np.arange(len(labels)), size)
    price, idle = generator.normal(size=(2, len(codes)))
    X = pd.DataFrame({"shop": pd.Index(labels)[codes], "idle": idle, "$price^$": price})
    return X, pd.Series(codes / len(labels) * 4 + 2 * price + generator.normal(size=len(X)) / 3)


@pytest.fixture(scope="module")
def shops():
    X, y = make_shops(AWKWARD)
    return AdditiveRegressor("shop", smooth=[]).fit(X, y), X, y


def test_importing_the_displays_does_not_import_matplotlib():
    code = "import sys, taskwise.plots, taskwise.report.html; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_each_row_shows_its_own_task_s_effect_and_interval(shops):
    model = shops[0]
    ax = TaskEffectsDisplay.from_estimator(model, coverage=0.5).ax_
    effects = model.task_effects(0.5).loc[[label.get_text() for label in ax.get_yticklabels()]]
    assert effects["effect"].is_monotonic_decreasing
    values, rows = ax.lines[1].get_data()
    assert_allclose(values, effects["effect"].iloc[rows])
    segments = np.array(ax.collections[0].get_segments())
    assert_allclose(segments[:, :, 0], effects[["lower", "upper"]].iloc[rows])


def test_awkward_names_stay_text(shops, texts):
    model, X, y = shops
    for display in (
        TaskEffectsDisplay.from_estimator(model, highlight="$x^$", target_name="$y^$"),
        TaskCurvesDisplay.from_estimator(model, X, target_name="$y^$"),
        TaskInfluenceDisplay.from_estimator(model, X, y),
    ):
        assert set(AWKWARD) <= set(texts(display))


@pytest.mark.parametrize("width", [3.6, 7])
@pytest.mark.parametrize("n_tasks", [3, 30, 31, 3000])
def test_names_neither_overlap_nor_leave_the_figure(n_tasks, width):
    values = np.random.default_rng(0).normal(size=n_tasks)
    names = [f"The regional branch office with the number {at}" for at in range(n_tasks)]
    effects = pd.DataFrame({"effect": values, "lower": values - 1, "upper": values + 1}, names)
    display = TaskEffectsDisplay(effects, highlight=names[:3])
    figure = Figure((width, display.height(width)), layout="constrained")
    ax = display.plot(figure.add_subplot()).ax_
    figure.draw_without_rendering()
    labels = ax.get_yticklabels() if n_tasks <= 30 else list(ax.texts)
    assert len({label.get_text() for label in labels}) == (n_tasks if n_tasks <= 30 else 6)
    assert any(label.get_text().endswith(f" {values.argmax()}") for label in labels)
    artists = [*labels, ax.xaxis.label, ax.get_legend()]
    boxes = [
        (getattr(a, "get_bbox_patch", lambda: None)() or a).get_window_extent() for a in artists
    ]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_plot_draws_on_the_axes_given_and_leaves_the_settings_alone(shops):
    before = dict(matplotlib.rcParams)
    ax = Figure().add_subplot()
    display = TaskEffectsDisplay(shops[0].task_effects())
    assert display.plot(ax) is display
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert dict(matplotlib.rcParams) == before


def test_influence_shows_both_cutoffs_and_the_flagged_tasks():
    X, y = make_shops(pd.date_range("2024-01-01", periods=40), size=10)
    influence = task_influence(AdditiveRegressor("shop", smooth=[]).fit(X, y), X, y, tests=False)
    drop = influence.table["ev_drop"]
    cutoffs = [t_cutoff(drop, 0.2), kde_cutoff(drop, 0.2, "biweight")]
    options = {"method": "kde", "significance": 0.2, "kernel": "biweight"}

    ax = TaskInfluenceDisplay(influence, **options).plot().ax_
    _, flagged, *lines = ax.lines
    assert len(flagged.get_ydata())
    assert_allclose(flagged.get_ydata(), np.sort(drop[drop < cutoffs[1]]))
    assert_allclose([line.get_ydata()[0] for line in lines], cutoffs)
    assert ax.texts[0].get_text() == f"{drop.idxmin():%Y-%m-%d}"

    at, height = InfluenceDensityDisplay(influence, **options).plot().ax_.lines[0].get_data()
    tail = at <= cutoffs[1]
    assert np.trapezoid(height, at) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(height[tail], at[tail]) == pytest.approx(0.2, abs=0.01)


def test_curves_are_the_model_s_predictions_over_each_task_s_own_range(shops):
    model, X, _ = shops
    display = TaskCurvesDisplay.from_estimator(model, X)
    grid = display.curves.index
    assert grid.name == "$price^$"
    rows = pd.DataFrame({"shop": "[red]", "idle": X["idle"].median(), "$price^$": grid})
    parts = model.decompose(rows)
    assert_allclose(display.shared, parts["linear"] + parts["shared"])
    drawn = display.curves["[red]"].notna().to_numpy()
    assert_allclose(display.curves["[red]"][drawn], model.predict(rows)[drawn])
    own = X.loc[X["shop"] == "[red]", "$price^$"]
    assert_allclose(grid[drawn][[0, -1]], [own.min(), own.max()], atol=grid[1] - grid[0])


def test_thinned_curves_keep_the_extremes_and_the_highlighted(shops):
    model, X, _ = shops
    display = TaskCurvesDisplay.from_estimator(model, X, max_tasks=2, highlight="$x^$")
    assert set(display.curves) == {"<script>", "$x^$", "=1+1"}


@pytest.mark.parametrize(
    "column",
    [
        lambda x: pd.Timestamp("2024-06-01", tz="Asia/Tokyo") + pd.to_timedelta(90 * x, "D"),
        lambda x: (pd.Timestamp("2024-06-01") + pd.to_timedelta(90 * x, "D")).dt.date,
        lambda x: pd.to_timedelta(x, "D"),
        lambda x: pd.cut(x, 3, labels=["$low^$", "mid", "high"]),
        lambda x: x > 0,
        lambda x: x.round().astype("Int64").mask(x.index < 5),
    ],
    ids=["zoned", "date", "duration", "category", "boolean", "gaps"],
)
def test_curves_run_along_any_kind_of_column(column, texts):
    X, y = make_shops([1, 2, 3])
    X = X.assign(price=column(X.pop("$price^$")))
    display = TaskCurvesDisplay.from_estimator(AdditiveRegressor("shop", smooth=[]).fit(X, y), X)
    assert "price" in texts(display)
    assert display.shared.is_monotonic_increasing
    assert np.ptp(display.shared) > 2


@pytest.mark.parametrize(
    "model",
    [
        MultiTaskSVR(0, kernel="linear", coupling=0.5, C=1, epsilon=0.1),
        BackfitRegressor(0, smoother=LinearRegression()),
    ],
    ids=["svr", "backfit"],
)
def test_curves_of_other_models_on_arrays(model):
    X, y = make_shops([1, 2, 3])
    display = TaskCurvesDisplay.from_estimator(model.fit(X.to_numpy(), y), X.to_numpy())
    assert display.ax_.get_xlabel() == "x2"
    unseen = np.array([[9, X["idle"].median(), price] for price in display.shared.index])
    with pytest.warns(UserWarning, match="not seen in fit"):
        assert_allclose(display.shared, model.predict(unseen))


def test_wrong_input_is_named(shops):
    model, X, y = shops
    with pytest.raises(ValueError, match="highlight holds 'Elm'"):
        TaskEffectsDisplay.from_estimator(model, highlight="Elm")
    with pytest.raises(
        ValueError,
        match="needs an AdditiveRegressor or an AdditiveClassifier, not LinearRegression",
    ):
        TaskEffectsDisplay.from_estimator(LinearRegression())
    with pytest.raises(NotFittedError):
        TaskEffectsDisplay.from_estimator(AdditiveRegressor("shop"))
    with pytest.raises(ValueError, match="Did you mean 'idle'"):
        TaskCurvesDisplay.from_estimator(model, X, feature="idel")
    with pytest.raises(ValueError, match="is the task column"):
        TaskCurvesDisplay.from_estimator(model, X, feature="shop")
    with pytest.raises(ValueError, match="method must be one of"):
        TaskInfluenceDisplay.from_estimator(model, X, y, method="worst")
