"""SharedFeatureRegressor and SharedFeatureClassifier against Eq. 1 solved as a norm penalty."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from taskwise import SharedFeatureClassifier, SharedFeatureRegressor
from taskwise.solvers.sharing import learn_representation
from taskwise.solvers.sharing.finite import Entries, Pooling, squared_tasks
from tests.oracles import minimise

ESTIMATORS = [SharedFeatureRegressor, SharedFeatureClassifier]
NORMS = {
    "subspace": cp.normNuc,
    "variables": lambda B: cp.sum(cp.norm(B, 2, axis=0)),
    None: lambda B: cp.norm(B, "fro"),
}


def planted(seed, n=40, d=5, n_tasks=4, noise=0.5):
    """Rows, and every task's target on each, from slopes that span two dimensions."""
    rng = np.random.default_rng(seed)
    x, subspace = rng.normal(size=(n, d)) + 0.5, np.linalg.qr(rng.normal(size=(d, 2)))[0]
    slopes = subspace @ rng.normal(size=(2, n_tasks))
    return x, (x - 0.5) @ slopes + noise * rng.normal(size=(n, n_tasks)), subspace


def pose(way, hinge, seed=0):
    """Return ``task`` and the arguments of ``fit``, then x and the (n, T) targets and weights."""
    x, targets, _ = planted(seed)
    targets = np.sign(targets) if hinge else targets
    rng = np.random.default_rng(seed)
    counts, tasks = rng.choice([0, 1, 1, 3], len(x)), np.arange(len(x)) % 4
    given = {"X": x, "y": targets, "sample_weight": counts}
    uses = np.ones_like(targets)
    if way == "column":
        uses = np.eye(4)[tasks]
        given |= {"X": np.column_stack([tasks, x]), "y": (targets * uses).sum(axis=1)}
    elif way == "weights":
        uses = rng.random(targets.shape) * (rng.random(targets.shape) < 0.6)
        given |= {"y": targets[:, 0], "task_weights": uses}
        targets = np.tile(targets[:, :1], 4)
    return 0 if way == "column" else None, given, (x, targets, uses * counts[:, None])


def equation_1(intercepts, slopes, x, targets, weights, hinge, share, alpha):
    """The objective with the best D put in, as a cvxpy expression."""
    fits = cp.vstack([x @ slopes[t] + intercepts[t] for t in range(targets.shape[1])]).T
    penalty = alpha / targets.shape[1] * cp.square(NORMS[share](slopes))
    if hinge:
        return cp.sum(cp.multiply(weights, cp.pos(1 - cp.multiply(targets, fits)))) + penalty
    return cp.sum_squares(cp.multiply(np.sqrt(weights), targets - fits)) + penalty


def optimum(x, targets, *rest):
    intercepts, slopes = cp.Variable(targets.shape[1]), cp.Variable((targets.shape[1], x.shape[1]))
    objective = equation_1(intercepts, slopes, x, targets, *rest)
    minimise(objective / targets.size)
    return objective.value


@pytest.mark.parametrize("way", ["column", "outputs", "weights"])
@pytest.mark.parametrize("share", list(NORMS))
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_gap_bounds_the_distance_to_the_optimum(estimator, share, way):
    hinge = estimator is SharedFeatureClassifier
    task, given, data = pose(way, hinge)
    for alpha in 0.5, 8.0:
        least = optimum(*data, hinge, share, alpha)
        for tol in 0.1, 1e-3:
            model = estimator(task, alpha=alpha, share=share, tol=tol, standardize=False)
            model.fit(**given)
            reached = equation_1(model.intercept_, model.coef_, *data, hinge, share, alpha).value
            assert model.gap_ <= tol
            assert least * (1 - 1e-6) <= reached <= model.objective_ * (1 + 1e-6)
            assert model.objective_ * (1 - model.gap_) <= least * (1 + 1e-6)


@pytest.mark.parametrize("share", ["subspace", "variables"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_alternation_never_rises_and_warns_of_its_true_gap(estimator, share):
    hinge = estimator is SharedFeatureClassifier
    _, given, data = pose("outputs", hinge)
    least, objectives = optimum(*data, hinge, share, 8.0), []
    for max_iter in range(1, 6):
        model = estimator(
            alpha=8.0, share=share, solver="alternate", max_iter=max_iter, standardize=False
        )
        with pytest.warns(ConvergenceWarning, match="above the optimum"):
            model.set_params(tol=1e-9).fit(**given)
        assert model.objective_ * (1 - model.gap_) <= least * (1 + 1e-6)
        objectives.append(model.objective_)
    assert objectives[0] == pytest.approx(optimum(*data, hinge, None, 8.0 * 5))  # D = I / d
    assert (np.diff(objectives) < 0).all()


def test_planted_subspace_and_variables_are_found():
    x, targets, subspace = planted(1, n=100, d=8, n_tasks=12, noise=0.2)
    model = SharedFeatureRegressor().fit(x, targets)
    assert model.direction_shares_[:2].sum() > 0.9
    assert np.linalg.svd(subspace.T @ model.directions_.to_numpy()[:, :2])[1].min() > 0.98

    targets = x[:, [1, 4]] @ subspace.T + 0.2 * np.random.default_rng(2).normal(size=(100, 8))
    shares = SharedFeatureRegressor(share="variables").fit(x, targets).column_shares_
    assert shares.iloc[[1, 4]].sum() > 0.9
    assert shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_tuned_sharing_beats_separate_fits_on_new_rows(estimator):
    x, targets, _ = planted(0, n=330, d=12, n_tasks=20)
    targets = targets > 0 if estimator is SharedFeatureClassifier else targets
    errors = {}
    for share in "subspace", None:
        predicted = estimator(share=share).fit(x[:30], targets[:30]).predict(x[30:])
        errors[share] = np.mean((1.0 * predicted - targets[30:]) ** 2)
    assert errors["subspace"] < 0.95 * errors[None]


def table(estimator, n=72):
    """Three interleaved tasks with the same model, on numbers and a category."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "shop": np.resize(["a", "b", "c"], n),
            "price": 10 + 3 * rng.normal(size=n),
            "size": rng.normal(size=n),
            "kind": rng.choice(["x", "y", "z"], n),
        }
    )
    y = (X["price"] - 10) / 3 + (X["kind"] == "y") + 0.5 * rng.normal(size=n)
    return X, (y > 0.3).astype(int) if estimator is SharedFeatureClassifier else y


def fits(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
class TestData:
    def test_coefficients_and_effects_are_in_the_columns_units(self, estimator):
        X, y = table(estimator)
        X = X.drop(columns="kind")
        model = estimator("shop", alpha=1).fit(X, y)
        codes = model.tasks_.get_indexer(X["shop"])
        by_hand = model.intercept_[codes] + (model.coef_[codes] * X[["price", "size"]]).sum(axis=1)
        assert_allclose(fits(model, X), by_hand, atol=1e-9)
        effects = model.effects("b", coverage=0.9).set_index("term")
        assert_allclose(effects["estimate"], [model.intercept_[1], *model.coef_[1]], atol=1e-9)
        assert 0 < effects.loc["price", "lower"] < model.coef_[1, 0] < effects.loc["price", "upper"]
        with pytest.raises(ValueError, match="at holds 'q'"):
            model.effects("q")

    def test_unseen_task_gets_the_mean_model(self, estimator):
        X, y = table(estimator)
        model = estimator("shop", alpha=1).fit(X, y)
        with pytest.warns(UserWarning, match="1 task not seen in fit: 'new'"):
            unseen = fits(model, X.assign(shop="new"))
        assert_allclose(unseen, np.mean([fits(model, X.assign(shop=s)) for s in "abc"], axis=0))

    def test_one_row_other_column_order_and_unseen_category(self, estimator):
        X, y = table(estimator)
        model = estimator("shop", alpha=1).fit(X, y)
        assert_allclose(fits(model, X.iloc[[5], ::-1]), fits(model, X)[[5]])
        shares = X["kind"].value_counts(normalize=True)
        average = sum(share * fits(model, X.assign(kind=kind)) for kind, share in shares.items())
        with pytest.warns(UserWarning, match="count as average") as caught:
            assert_allclose(fits(model, X.assign(kind="w")), average, atol=1e-9)
        assert len(caught) == 1

    def test_tiny_tasks_survive_tuning(self, estimator):
        X, y = table(estimator)
        X.loc[:5, "shop"] = ["one", "two", "two", "three", "three", "three"]
        model = estimator("shop").fit(X, y)
        assert model.score(X[6:], y[6:]) > 0.7
        # Eq. 1 leaves intercepts free, so a single row sets the level and no slope.
        model.set_params(alpha=1.0).fit(X, y)
        assert_allclose(model.coef_[model.tasks_.get_loc("one")], 0, atol=1e-9)
        lonely = estimator("shop", alpha=1.0).fit(X.assign(shop=np.arange(len(X))), y)
        assert_allclose(lonely.predict(X.assign(shop=np.arange(len(X)))), y)

    def test_single_task_is_a_pooled_fit(self, estimator):
        X, y = table(estimator)
        model = estimator("shop", alpha=2).fit(X.assign(shop="a"), y)
        pooled = estimator(alpha=2, share=None).fit(X.drop(columns="shop"), y.to_frame())
        assert model.objective_ == pytest.approx(pooled.objective_, rel=1e-3)

    def test_identical_tasks_share_one_direction(self, estimator):
        X, y = table(estimator)
        model = estimator("shop").fit(pd.concat([X.assign(shop=s) for s in "abc"]), np.tile(y, 3))
        assert_allclose(model.coef_, model.coef_[[0, 0, 0]], atol=1e-6)
        assert model.direction_shares_.iloc[0] > 0.999

    def test_degenerate_missing_and_too_many_columns(self, estimator):
        X, y = table(estimator, n=30)
        noise = pd.DataFrame(np.random.default_rng(1).normal(size=(30, 32))).add_prefix("noise")
        X = X.assign(flat=1.0, twin=X["price"], total=X["price"] + X["size"]).join(noise)
        X.loc[:3, "size"] = np.nan
        model = estimator("shop", alpha=10).fit(X, y)
        assert np.isfinite(fits(model, X)).all()
        assert model.column_shares_["flat"] == pytest.approx(0, abs=1e-6)
        assert model.column_shares_["twin"] == pytest.approx(model.column_shares_["price"], 1e-3)

    @pytest.mark.parametrize(
        "labels",
        [
            pd.Series([30, 20, 10]),
            pd.Series([1, "1", 2.5], dtype=object),
            pd.Series(pd.Categorical(["z", "y", "x"], categories=["unused", "z", "y", "x"])),
            pd.Series(pd.to_datetime(["2020-01-03", "2020-01-02", "2020-01-01"])),
        ],
        ids=["numbers", "mixed", "categorical", "dates"],
    )
    def test_relabelling_tasks_changes_nothing(self, estimator, labels):
        X, y = table(estimator)
        renamed = X.assign(shop=labels[np.arange(len(X)) % 3].reset_index(drop=True))
        model, plain = (estimator("shop", cv=2).fit(rows, y) for rows in (renamed, X))
        assert set(model.tasks_) == set(model.effects()["at"]) == set(labels)
        assert_allclose(fits(model, renamed), fits(plain, X), atol=1e-4)

    def test_row_order_changes_nothing(self, estimator):
        X, y = table(estimator)
        order = np.argsort(X["shop"].to_numpy())
        model = estimator("shop", cv=2).fit(X.iloc[order], y.iloc[order])
        assert_allclose(fits(model, X), fits(estimator("shop", cv=2).fit(X, y), X), atol=1e-9)

    def test_weights_drop_and_repeat_rows(self, estimator):
        X, y = table(estimator)
        counts = np.random.default_rng(1).choice([0, 1, 3], len(X))
        rows = np.repeat(X.index, counts)
        weighted = estimator("shop", alpha=1).fit(X, y, counts)
        repeated = estimator("shop", alpha=1).fit(X.loc[rows], y[rows])
        assert_allclose(fits(weighted, X), fits(repeated, X), atol=1e-9)

    def test_missing_values_and_ids_are_refused_by_name(self, estimator):
        X, y = table(estimator)
        model, holes = estimator("shop", alpha=1), X.index < 2
        with pytest.raises(ValueError, match=r"target 'sold' is missing .* 2 rows"):
            model.fit(X, y.mask(holes).rename("sold"))
        with pytest.raises(ValueError, match=r"task column 'shop' is missing .* 2 rows"):
            model.fit(X.assign(shop=X["shop"].mask(holes)), y)
        with pytest.raises(ValueError, match=r"sample_weight is missing .* 2 rows"):
            model.fit(X, y, np.where(holes, np.inf, 1))
        with pytest.raises(ValueError, match=r"'code' .* looks like an id"):
            model.fit(X.assign(code=[f"row{row}" for row in X.index]), y)
        with pytest.raises(ValueError, match=r"target 'late' is missing .* 2 rows"):
            estimator().fit(X, pd.DataFrame({"early": y, "late": y.mask(holes)}))

    def test_tasks_must_be_given_in_exactly_one_way(self, estimator):
        X, y = table(estimator)
        two, uses = np.column_stack([y, y]), np.ones((len(X), 2))
        for task, target, weights in (None, y, None), ("shop", two, None), ("shop", y, uses):
            with pytest.raises(ValueError, match="exactly one way"):
                estimator(task).fit(X, target, task_weights=weights)
        with pytest.raises(ValueError, match="exactly one way"):
            estimator().fit(X, two, task_weights=uses)
        with pytest.raises(ValueError, match="one column of X, not a list"):
            estimator(["shop", "kind"]).fit(X, y)

    def test_task_weights_keep_their_names_and_are_checked(self, estimator):
        X, y = table(estimator)
        uses = pd.DataFrame({"near": np.linspace(0, 1, len(X)), "far": 1.0})
        model = estimator().fit(X, y, task_weights=uses)
        assert list(model.tasks_) == ["near", "far"]
        assert model.predict(X).shape == (len(X), 2)
        for bad, reason in [
            (uses[1:], r"shape \(72, n_tasks\), not \(71, 2\)"),
            (uses["far"], r"shape \(72, n_tasks\)"),
            (uses.assign(far=-1.0), "negative, or zero in every row, for these tasks: 'far'"),
            (uses.assign(far=0.0), "negative, or zero in every row, for these tasks: 'far'"),
            (uses.assign(far=np.nan), r"task 'far' is missing .* 72 rows"),
        ]:
            with pytest.raises(ValueError, match=reason):
                model.fit(X, y, task_weights=bad)

    def test_score_works_with_task_weights(self, estimator):
        X, y = table(estimator)
        model = estimator(alpha=1).fit(X, y, task_weights=np.ones((len(X), 2)))
        assert model.score(X, np.column_stack([y, y])) > 0.7


def test_without_sharing_each_task_is_a_ridge():
    x, targets, _ = planted(0)
    model = SharedFeatureRegressor(alpha=6, share=None, standardize=False).fit(x, targets)
    assert_allclose(model.predict(x), Ridge(6 / 4).fit(x, targets).predict(x))


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1e-6, 0), (1, 1e9)])
def test_default_predictions_follow_the_units_of_the_target(scale, shift):
    X, y = table(SharedFeatureRegressor)
    moved = SharedFeatureRegressor("shop").fit(X, scale * y + shift).predict(X)
    expected = SharedFeatureRegressor("shop").fit(X, y).predict(X)
    assert_allclose((moved - shift) / scale, expected, atol=1e-4)


def test_constant_and_exactly_linear_targets():
    X, _ = table(SharedFeatureRegressor)
    model = SharedFeatureRegressor("shop").fit(X, np.full(len(X), 0.1))
    assert_allclose(model.predict(X), 0.1)
    assert model.gap_ == 0
    assert_allclose(model.fit(X, 2 * X["price"]).predict(X), 2 * X["price"], atol=1e-3)


@pytest.mark.parametrize("share", ["subspace", "variables"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_ties_and_repeated_rows_are_solved_to_the_optimum(estimator, share):
    rng, hinge = np.random.default_rng(0), estimator is SharedFeatureClassifier
    x = rng.integers(0, 2, (60, 3)).astype(float)
    targets = x + rng.integers(0, 2, x.shape)
    targets = np.where(targets > [0, 1, 0], 1.0, -1.0) if hinge else targets
    model = estimator(alpha=1, share=share, standardize=False).fit(x, targets)
    least = optimum(x, targets, np.ones_like(x), hinge, share, 1)
    assert model.objective_ == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("labels", [("1", "2"), ("no", "yes"), (False, True), (-1, 1)])
def test_labels_come_back_as_given(labels):
    X, y = table(SharedFeatureClassifier)
    labels = np.array(labels)
    expected = labels[SharedFeatureClassifier("shop", alpha=1).fit(X, y).predict(X)]
    predicted = SharedFeatureClassifier("shop", alpha=1).fit(X, labels[y]).predict(X)
    assert_array_equal(predicted, expected, strict=True)
    both = np.column_stack([labels[y], labels[1 - y]])
    predicted = SharedFeatureClassifier(alpha=1).fit(X, both).predict(X)
    assert predicted.dtype == both.dtype
    assert np.mean(predicted == both) > 0.8


def test_one_class_or_three_are_refused_but_a_task_may_have_one():
    X, y = table(SharedFeatureClassifier)
    model = SharedFeatureClassifier("shop")
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, 0 * y)
    with pytest.raises(ValueError, match="3 classes"):
        model.fit(X, X["kind"])
    model.fit(X, y.mask(X["shop"] == "a", 0).mask(X["shop"] == "c", 1))
    assert set(model.predict(X.assign(shop="a"))) == {0}
    assert set(model.predict(X.assign(shop="c"))) == {1}


def test_rare_class_is_ranked_with_balanced_weights():
    X, signal = table(SharedFeatureRegressor, n=600)
    y = signal > signal.quantile(0.98)
    model = SharedFeatureClassifier("shop").fit(X, y, np.where(y, 49, 1))
    ranks = pd.Series(model.decision_function(X)).rank(pct=True)
    assert ranks[y].mean() > 0.9
    assert ranks.nunique() > 0.95 * len(X)  # only rows on the margin tie


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_tasks_of_three_rows_are_pooled_by_default(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"task": np.resize(np.arange(60), 600), "x": rng.normal(size=600)})
    y = X["x"] + 0.3 * rng.normal(size=60)[X["task"]] + rng.normal(size=600)
    y = y > 0 if estimator is SharedFeatureClassifier else y
    model = estimator("task").fit(X[:180], y[:180])
    free = estimator("task", alpha=model.alpha_).fit(X[:180], y[:180])
    assert model.pooling_.levels > 0 == free.pooling_.levels
    assert model.score(X[180:], y[180:]) > free.score(X[180:], y[180:]) + 0.05


def test_the_pooled_objective_is_solved_to_its_optimum():
    x, targets, _ = planted(0, n=12, n_tasks=6)
    targets += 2 * x[:, :1]
    entries = Entries(np.arange(72) // 12, np.arange(72) % 12, targets.T.ravel(), np.ones(72))
    learned = learn_representation(
        squared_tasks(x, entries, 6, Pooling(2.0, True)), 0.5, "subspace"
    )

    levels, slopes = cp.Variable(6), cp.Variable((7, 5))  # the last are the common ones
    rows, wanted = np.vstack([x, x.mean(0)]), np.vstack([targets, np.full(6, targets.mean())])
    errors = [wanted[:, t] - levels[t] - rows @ (slopes[t] + slopes[6]) for t in range(6)]
    objective = sum(np.append(np.ones(12), 2.0) @ cp.square(each) for each in errors)
    objective += 0.5 * cp.square(cp.normNuc(slopes))
    minimise(objective / 72)
    assert -1e-6 < 1 - objective.value / learned.fit.objective < learned.gap + 1e-6 < 2e-3
