"""What the default chooses by leave-one-out errors, and how well its intervals cover."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from taskwise import AdditiveRegressor, DataWarning
from taskwise.grouped.shapes import learn_rough_curve, learn_warp


def counts(seed, n_groups=80, size=4):
    """Counts whose spread grows with the group's level, twice over, and their true means."""
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), size)
    mean = np.exp(0.7 + 1.5 * rng.normal(size=n_groups))[group]
    X = pd.DataFrame({"group": group, "x": rng.normal(size=len(group))})
    return X, *rng.poisson(mean * rng.gamma(8, 1 / 8, (2, len(group)))), mean


def lines(seed, noise, n_groups=30, size=12):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), size)
    X = pd.DataFrame({"group": group, "x": rng.normal(size=len(group))})
    mean = X["x"] + rng.normal(size=n_groups)[group]
    return X, mean + rng.normal(size=len(group)) * np.resize(noise, n_groups)[group]


def covered(model, X, y, coverage=0.9):
    lower, upper = model.predict_interval(X, coverage).T
    return (lower <= y) & (y <= upper)


@pytest.mark.parametrize("seed", range(3))
def test_the_highest_groups_are_not_explained_away_as_noisy(seed):
    X, y, _, mean = counts(seed)
    default = AdditiveRegressor("group").fit(X, y).predict(X)
    plain = AdditiveRegressor("group", smooth=[], varying=[]).fit(X, y).predict(X)
    by_task = AdditiveRegressor("group", noise="per_task", trees=False).fit(X, y).predict(X)
    highest = mean >= np.quantile(mean, 0.96)
    assert default[highest].mean() > 0.95 * plain[highest].mean() > by_task[highest].mean()


def test_intervals_of_counts_cover_both_the_high_and_the_low_groups():
    inside, high = [], []
    for seed in range(4):
        X, y, new, mean = counts(seed)
        inside += [covered(AdditiveRegressor("group").fit(X, y), X, new)]
        high += [mean > np.quantile(mean, 0.8)]
    inside, high = np.concatenate(inside), np.concatenate(high)
    assert 0.87 < inside.mean() < 0.94
    assert min(inside[high].mean(), inside[~high].mean()) > 0.8


def test_skewed_noise_gets_skewed_limits():
    rng = np.random.default_rng(0)
    X, mean = lines(0, 0.0, size=60)
    y, new = mean.to_numpy() + rng.exponential(size=(2, len(X)))
    lower, upper = AdditiveRegressor("group").fit(X, y).predict_interval(X).T
    assert np.mean(new < lower) == pytest.approx(0.05, abs=0.02)
    assert np.mean(new > upper) == pytest.approx(0.05, abs=0.02)


def test_intervals_widen_with_the_coverage_past_the_largest_error():
    X, y = lines(0, 1.0, n_groups=8, size=5)
    model = AdditiveRegressor("group").fit(X, y)
    with pytest.warns(DataWarning, match="99% interval needs at least 99 training rows.* had 40"):
        limits = [model.predict_interval(X[:1], c)[0] for c in (0.5, 0.9, 0.95, 0.97, 0.99)]
    assert np.all(np.diff(limits, axis=0) * [-1, 1] > 0)


def test_other_families_warn_of_too_few_rows_for_an_interval():
    X, y, *_ = counts(0, n_groups=5, size=3)
    model = AdditiveRegressor("group", smooth=[], varying=[], family="poisson")
    with pytest.warns(DataWarning, match="95% interval needs at least 19 training rows"):
        model.fit(X, y + 1).predict_interval(X, 0.95)


@pytest.mark.filterwarnings("ignore:A 95% interval needs")
@pytest.mark.parametrize("options", [{}, {"smooth": [], "varying": []}], ids=["default", "plain"])
def test_intervals_from_a_few_rows_cover(options):
    inside = []
    for seed in range(25):
        X, y = lines(seed, 1.0, n_groups=3, size=40)
        few = X.index % 40 < 3
        model = AdditiveRegressor("group", **options).fit(X[few], y[few])
        inside += [covered(model, X[~few], y[~few], 0.95)]
    assert np.mean(inside) > 0.91


@pytest.mark.parametrize(("noise", "chosen"), [(1.0, "common"), ([0.2, 2.0], "per_task")])
def test_auto_names_the_noise_that_it_chose(noise, chosen):
    X, y = lines(0, noise)
    assert AdditiveRegressor("group").fit(X, y).noise_ == chosen


def test_a_named_noise_is_obeyed():
    X, y = lines(0, [0.2, 2.0])
    assert AdditiveRegressor("group", noise="common").fit(X, y).noise_ == "common"
    plain = AdditiveRegressor("group", smooth=[], varying=[])
    assert plain.fit(X, y).noise_ == "common"
    assert plain.set_params(noise="per_task").fit(X, y).noise_ == "per_task"
    with pytest.raises(ValueError, match=r"noise must be.*'per_task'"):
        plain.set_params(noise="each").fit(X, y)


def test_one_wild_group_does_not_buy_every_group_a_curve():
    """Its rows lie on a smooth path by chance, and the next ones do not."""
    X, y = lines(1, 1.0, n_groups=40, size=3)
    X["x"] = np.tile([-1.0, 0.0, 1.0], 40)
    y[:3] += [-9.0, 0.0, 9.0]
    moved = AdditiveRegressor("group").fit(X, y).decompose(X)["task"].to_numpy().reshape(40, 3)
    assert np.ptp(moved[1:], axis=1).max() < 0.3


@pytest.mark.parametrize(
    "options",
    [{}, {"smooth": [], "varying": ["sample"], "noise": "common"}],
    ids=["default", "plain"],
)
def test_a_category_with_one_row_for_each_cell_is_left_out_of_varying(options):
    rng = np.random.default_rng(0)
    plate, sample = np.divmod(np.arange(144), 6)
    y = rng.normal(0, 0.8, 24)[plate] + rng.normal(0, 2, 6)[sample] + rng.normal(0, 0.55, 144)
    X = pd.DataFrame({"plate": plate, "sample": np.array(list("ABCDEF"))[sample]})
    summary = AdditiveRegressor("plate", **options).fit(X, y).summary()
    table = summary.components
    # Only one who asked for the slope is told.
    assert any("left out of varying" in note for note in summary.notes) == bool(options)
    assert table.sd.iloc[-1] == pytest.approx(0.55, rel=0.15)
    assert not table.term.str.startswith("sample").any()


def test_curves_of_one_shape_are_correlated():
    rng = np.random.default_rng(0)
    group, time = np.divmod(np.arange(400), 10)
    y = rng.normal(size=40)[group] * (0.1 + time**2 / 20) + rng.normal(0, 0.2, 400)
    model = AdditiveRegressor("group").fit(pd.DataFrame({"group": group, "time": time}), y)
    assert model.summary().correlations["correlation"].iloc[0] < -0.5


def test_series_of_shocks_get_a_rough_curve():
    rng = np.random.default_rng(0)
    group, year = np.divmod(np.arange(800), 20)
    y = rng.normal(size=(40, 20)).cumsum(axis=1).ravel() + rng.normal(0, 0.1, 800)
    model = AdditiveRegressor("group").fit(pd.DataFrame({"group": group, "year": year}), y)
    assert "rough task curve of year" in set(model.summary().components["term"])


def test_intervals_widen_past_the_end_of_a_curve():
    rng = np.random.default_rng(0)
    group, year = np.divmod(np.arange(1500), 15)
    y = rng.normal(size=(100, 15)).cumsum(axis=1).ravel() + rng.normal(0, 0.1, 1500)
    X, past = pd.DataFrame({"group": group, "year": year}), year < 12
    inside = covered(AdditiveRegressor("group").fit(X[past], y[past]), X, y)
    assert min(inside[year == later].mean() for later in (12, 13, 14)) > 0.83


def test_a_rough_curve_has_a_random_walks_covariance():
    x = np.array([0.0, 1.0, 1.5, 4.0, 9.0])
    features = learn_rough_curve(x, np.ones(5), rank=12).transform(x)
    distances = np.sum((features[:, None] - features) ** 2, axis=2)
    assert_allclose(distances / distances[0, 1], np.abs(x[:, None] - x), atol=1e-12)


def test_only_a_skewed_column_is_warped_and_it_keeps_its_order():
    normal, ones = np.sort(np.random.default_rng(0).normal(size=2000)), np.ones(2000)
    assert learn_warp(normal, ones) is None
    skewed = (np.exp(normal) - np.exp(normal).mean()) / np.exp(normal).std()
    warped = skewed + learn_warp(skewed, ones).transform(skewed)[:, 0]
    assert np.all(np.diff(warped) > 0)
    assert np.corrcoef(warped, normal)[0, 1] > np.corrcoef(skewed, normal)[0, 1] + 0.1


def walks(seed, n_groups, length, decay, noise):
    """Training and test rows of series whose shocks and noise share a scale that differs."""
    rng = np.random.default_rng(seed)
    group, time = np.indices((n_groups, length)).reshape(2, -1)
    lags = np.subtract.outer(np.arange(length), np.arange(length))
    paths = rng.normal(size=(n_groups, length)) @ np.tril(decay ** np.abs(lags)).T
    y = rng.lognormal(0, 0.8, n_groups)[group] * (paths.ravel() + rng.normal(0, noise, len(time)))
    X, is_test = pd.DataFrame({"group": group, "time": time}), rng.random(len(time)) < 0.2
    y += 3 * rng.normal(size=n_groups)[group]
    return (X[~is_test], y[~is_test]), (X[is_test], y[is_test])


def error_over_one_noise(train, test, **options):
    models = [
        AdditiveRegressor("group", noise=noise, trees=False, **options).fit(*train)
        for noise in ("auto", "common")
    ]
    auto, common = (np.mean((each.predict(test[0]) - test[1]) ** 2) for each in models)
    return models[0], auto / common


def test_quiet_groups_do_not_hide_the_curves_of_noisy_ones():
    assert error_over_one_noise(*walks(1, 150, 24, decay=0.9, noise=0.3))[1] < 1.02


@pytest.mark.parametrize("seed", [1, 4])
def test_noise_by_group_does_not_displace_a_process(seed):
    model, ratio = error_over_one_noise(*walks(seed, 300, 7, decay=0.4, noise=1), time="time")
    assert model.noise_ == "per_task"
    assert model.summary().autocorrelation > 0.2
    assert ratio < 1.02


def test_noise_by_group_keeps_the_variances_of_a_process_that_a_sample_chose(monkeypatch):
    monkeypatch.setattr("taskwise.grouped.sampling._SAMPLE_ROWS", 1_100)
    train, _ = walks(4, 300, 7, decay=0.4, noise=1)
    auto, common = (
        AdditiveRegressor("group", time="time", noise=noise, trees=False).fit(*train)
        for noise in ("auto", "common")
    )
    assert auto.noise_ == "per_task"
    assert auto.summary().autocorrelation == pytest.approx(common.summary().autocorrelation)
    assert auto.summary().autocorrelation > 0.2


def test_idle_curves_of_a_wide_table_stay_out_of_the_search(monkeypatch):
    monkeypatch.setattr("taskwise.grouped.candidates._UNTESTED_SIZE", 100_000)
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2_000, 20))).add_prefix("x").assign(g=np.arange(2_000) % 50)
    y = np.sin(2 * X["x3"]) + rng.normal(0, 0.5, len(X))
    design = AdditiveRegressor("g", trees=False).fit(X, y).model_.structure.designs[0]
    assert "curve of x3" in [part.name for part in design.curves]
    assert len(design.curves) <= 2
