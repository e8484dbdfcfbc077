import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from taskwise import AdditiveRegressor
from taskwise.plots import MeansDisplay


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=90), "z": rng.normal(size=90)})
    data["arm"], data["visit"] = rng.choice(["$a$", "b"], 90), rng.choice(list("pqr"), 90)
    data["y"] = rng.normal(data.x + (data.arm == "b"))
    return AdditiveRegressor(formula="y ~ arm * visit + s(x) + z").fit(data)


def test_a_category_has_a_point_and_an_interval_for_each_mean(model):
    ax, means = (
        MeansDisplay.from_estimator(model, "visit", by="arm").ax_,
        model.means("visit", by="arm"),
    )
    assert_allclose(np.concatenate([line.get_ydata() for line in ax.lines]), means["estimate"])
    ends = np.concatenate([each.get_segments() for each in ax.collections])[:, :, 1]
    assert_allclose(ends, means[["lower", "upper"]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["arm = $a$", "arm = b"]
    ax.figure.canvas.draw()


def test_a_number_has_a_curve_with_a_band(model):
    ax, means = (
        MeansDisplay.from_estimator(model, "x", coverage=0.8).ax_,
        model.means("x", coverage=0.8),
    )
    assert_allclose(ax.lines[0].get_xydata(), means[["x", "estimate"]])
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == means["upper"].max()
    assert "80% band" in ax.get_ylabel().replace("\n", " ")


def test_too_many_series_are_refused(model):
    with pytest.raises(ValueError, match="by gives 50 series"):
        MeansDisplay.from_estimator(model, "arm", by="z")
