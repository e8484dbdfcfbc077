"""Every family and kind of grouping: a few seeds of benchmarks/groups_diagnostics.py."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import d2_log_loss_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks.groups_diagnostics import FAMILIES, KINDS, Case, deletion_errors, fit_quietly
from taskwise import (
    AdditiveClassifier,
    AdditiveRegressor,
    component_tests,
    prune_tasks,
    task_influence,
)

pytestmark = pytest.mark.filterwarnings("ignore:There are only:taskwise.DataWarning")


def fitted(case, seed=0, planted=0.0, absent="smooth", plain=True, integration="laplace"):
    X, y = case.simulate(seed, planted, absent)
    return fit_quietly(case.model(plain=plain).set_params(integration=integration), X, y), X, y


@pytest.mark.parametrize(
    ("family", "kind"),
    [
        *(("gaussian", kind) for kind in KINDS if kind != "single"),
        *zip(FAMILIES[1:] * 2, [*KINDS, "outer", "crossing", "single"], strict=True),
    ],
)
def test_deletions_match_refits(family, kind):
    case = Case(family, kind, n_levels=16, slope_sd=0.3 * (kind == "inner"))
    errors = deletion_errors(*fitted(case, planted=2.0), case.grouping, most=3)
    assert errors.max() < (1e-4 if family == "gaussian" else 0.2)


@pytest.mark.parametrize("kind", ["single", "crossing"])
def test_deletions_match_refits_under_expectation_propagation(kind):
    case = Case("binomial", kind, n_levels=24, n_rows=4, sd=2.0)
    model, X, y = fitted(case, integration="auto")
    assert model.model_.is_propagated
    assert deletion_errors(model, X, y, case.grouping, most=3).max() < 1


def test_deletions_match_refits_with_curves_and_with_long_levels():
    case = Case("binomial", n_levels=4, n_rows=200)
    assert deletion_errors(*fitted(case, absent=None, plain=False), "a").max() < 0.2


@pytest.mark.parametrize("kind", ["single", "inner"])
def test_many_levels_need_no_refits(kind, monkeypatch):
    monkeypatch.setattr("taskwise.solvers.linearised.deletion._NESTED_REFIT_ROWS", 0)
    given = fitted(Case("binomial", kind, n_levels=600, n_rows=5, intercept=-1.0, sd=1.5))
    assert deletion_errors(*given, "a", most=6).max() < 0.7
    monkeypatch.setattr("taskwise.solvers.linearised.deletion._CORRECTION_ROWS", 0)
    assert deletion_errors(*given, "a", most=6).max() > 1  # the downdate alone is not enough


def test_harm_holds_out_no_inner_level_whole(monkeypatch):
    seen = []

    def harm(fit, g, folds, n_folds, only):
        seen.extend(
            fit.problem.tables.collect(lambda table, fold: (table.rows.levels, fold), folds)
        )
        return np.zeros((2, fit.problem.n_levels[g]))

    monkeypatch.setattr("taskwise.diagnostics.downdate.harm", harm)
    task_influence(*fitted(Case("gaussian", "outer", n_rows=2)), grouping="outer")
    ((levels, folds),) = seen
    assert (pd.Series(folds).groupby(levels[:, 0]).nunique() == 2).all()


def test_repeated_rows_are_still_the_model_s_rows():
    case = Case("gamma", n_levels=12)
    X, y = case.simulate(0)
    model = case.model(plain=False).fit(X, y)
    copies = X.loc[X.index.repeat(3)], np.repeat(y, 3)
    once, thrice = (model, X, y), (case.model(plain=False).fit(*copies), *copies)
    tables = [task_influence(*each, tests=False).table["ev_drop"] for each in (once, thrice)]
    assert_allclose(*tables, atol=2e-3)
    assert_allclose(
        component_tests(*thrice)["statistic"], component_tests(*once)["statistic"], rtol=0.1
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_planted_levels_are_found(family):
    case = Case(family, "crossing", n_levels=40, n_rows=20, sd=0.3, intercept=0.5, trials=5)
    model, X, y = fitted(case, planted=2.5)
    assert task_influence(model, X, y, grouping="b").outliers() == [0, 1]


def test_a_level_with_wild_counts_fails_the_noise_test():
    case = Case("poisson", n_rows=30, intercept=2.0)
    X, y = case.simulate(0)
    y[:30] = np.random.default_rng(0).poisson(y[:30] * np.tile([0.2, 1.8], 15))
    table = task_influence(case.model().fit(X, y), X, y).table
    assert table["p_noise"].lt(1e-3).tolist() == [True] + [False] * 39


@pytest.mark.parametrize(
    "case",
    [Case("binomial", n_levels=100, n_rows=5), Case("poisson", n_levels=100, intercept=-3.0)],
    ids=["five binary rows", "rare events"],
)
def test_small_counts_give_no_small_p_values(case):
    p_values = task_influence(*fitted(case)).table["p_value"]
    assert p_values.min() > 1e-3
    assert (p_values < 0.05).mean() < 0.06


def test_a_level_that_bends_the_shared_slope_is_harmful_and_pruned():
    case = Case("poisson", n_levels=6, n_rows=80, intercept=2.0, sd=0.2)
    X, y = case.simulate(0)
    X.loc[X["a"] == 0, "x"] *= -1
    model = case.model().set_params(family="negative_binomial").fit(X, y)
    assert task_influence(model, X, y).outliers("harm") == [0]
    pruning = prune_tasks(model, X, y, method="harm", cv=2)
    assert pruning.dropped == [0]
    assert pruning.gain > 2 * pruning.gain_se
    assert "deviance explained" in str(pruning)
    assert 0 not in pruning.model.tasks_


def test_a_classifier_is_scored_by_deviance_on_its_own_labels():
    X, y = Case("binomial", "inner", n_levels=20).simulate(0)
    X, labels = X[["outer", "a", "x"]].assign(a=X["a"] % 4), np.where(y > 0, "bad", "good")
    model = AdditiveClassifier(["outer", ("outer", "a")], smooth=[], varying=[], pos_label="bad")
    influence = task_influence(model.fit(X, labels), X, labels, grouping="outer:a")
    assert influence.ev == pytest.approx(d2_log_loss_score(labels, model.predict_proba(X)), 1e-4)
    assert influence.table.index[:2].tolist() == ["0:0", "0:1"]
    assert (
        component_tests(model, X, labels, grouping=("outer", "a")).loc["linear", "p_value"] < 0.01
    )
    pipeline = make_pipeline(FunctionTransformer(), model).fit(X, labels)
    pruning = prune_tasks(
        pipeline, X, labels, method="t", significance=0.3, grouping="outer:a", cv=2
    )
    assert pruning.dropped
    assert (
        pruning.model[-1].task_effects(grouping="outer:a").index.intersection(pruning.dropped).empty
    )


def test_a_log_target_is_questioned_on_the_scale_of_its_logarithm():
    X, y = Case("gamma", n_levels=16, sd=0.3).simulate(0, planted=5.0)
    X, options = X[["a", "x"]], {"smooth": [], "varying": []}
    logged = AdditiveRegressor("a", log_target=True, **options).fit(X, y), X, y
    plain = AdditiveRegressor("a", **options).fit(X, np.log(y)), X, np.log(y)
    assert_allclose(task_influence(*logged).table, task_influence(*plain).table, atol=1e-8)
    assert_allclose(component_tests(*logged), component_tests(*plain))
    gains = [prune_tasks(*each, cv=2).gain for each in (logged, plain)]
    assert gains[0] == pytest.approx(gains[1]) != 0


def test_weights_are_frequencies():
    case = Case("negative_binomial", "crossed", n_levels=12)
    X, y = case.simulate(0)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    rows, model = np.repeat(np.arange(len(y)), weights), case.model().fit(X, y, weights)
    for question in (lambda *given, **more: task_influence(*given, **more).table, component_tests):
        weighted, repeated = (
            question(model, X, y, sample_weight=weights),
            question(model, X.iloc[rows], y[rows]),
        )
        same = weighted.columns.difference(["harm", "harm_se"])
        assert_allclose(weighted[same], repeated[same], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("absent", ["linear", "smooth", "tasks"])
@pytest.mark.parametrize(("family", "kind"), [("binomial", "crossed"), ("gaussian", "outer")])
def test_the_absent_part_is_told_from_the_others(family, kind, absent):
    case = Case(family, kind, n_levels=80, trials=4, sd=0.8)
    model, X, y = fitted(case, 1, absent=absent, plain=False)
    table = component_tests(model, X, y, grouping=case.grouping)
    assert table.loc[absent, "p_value"] > 0.02
    assert table.drop(absent)["p_value"].max() < 0.02


def test_bad_requests_are_explained():
    model, X, y = fitted(Case("poisson", "crossed", n_levels=8))
    with pytest.raises(ValueError, match="'c' is not one of the model's groupings: 'a'"):
        task_influence(model, X, y, grouping="c")
    with pytest.raises(ValueError, match="a poisson model can leave out only those"):
        task_influence(model, X, y, task="outer")
    with pytest.raises(ValueError, match="only one of them"):
        prune_tasks(model, X, y, task="a", grouping="b")
    for rows in [(X, y[::-1]), (X[1:], y[1:]), (X.assign(b=X["b"] + 1), y)]:
        with pytest.raises(ValueError, match="not the rows that the model was fitted on"):
            task_influence(model, *rows)
