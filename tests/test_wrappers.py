"""Inside other libraries, and with theirs inside ours, a result is right or refused."""

import importlib.metadata
import threading
from contextlib import ExitStack

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import ThreadpoolController

import taskwise as tw
from taskwise.metrics import money_lost, pinball_loss
from taskwise.solvers import threads

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": RANDOM.normal(size=400)})
Y = pd.Series(RANDOM.random(400) < expit(X["x"]))
LINEAR = {"alpha": 1.0, "basis": "linear"}


@pytest.fixture
def merged():
    left = pd.DataFrame({"id": range(2000), "x": RANDOM.normal(size=2000)})
    left["shop"] = left["id"] % 20
    right = pd.DataFrame({"id": left["id"], "y": 2 * left["x"] + RANDOM.normal(0, 0.3, 2000)})
    right = right.sample(frac=1, random_state=0, ignore_index=True)
    return dd.from_pandas(left, 4).merge(dd.from_pandas(right, 4), on="id")


def test_rows_of_a_merge_on_dask_stay_with_their_targets(merged):
    columns = merged[["x", "shop"]]
    model = tw.AdditiveRegressor("shop", smooth=[], varying=[]).fit(columns, merged["y"])
    whole = merged.compute()
    assert model.score(columns, merged["y"]) == pytest.approx(model.score(whole, whole["y"]))
    assert model.score(whole, whole["y"]) > 0.97
    for y in merged["y"], merged["y"].persist():
        for method in model.score, tw.AdditiveRegressor("shop").fit:
            with pytest.raises(ValueError, match="Persist the whole frame"):
                method(columns.persist(), y)
    held = merged.persist()
    assert model.score(held[["x", "shop"]], held["y"]) > 0.97


def test_series_in_another_order_are_refused_or_warned_of():
    model, ranked = tw.CostPathClassifier(**LINEAR).fit(X, Y), X.sort_values("x")
    amounts = pd.Series(RANDOM.gamma(1, 100, 400))
    with pytest.raises(ValueError, match="index of false_negative is that of X in another order"):
        model.predict(ranked, false_positive=15, false_negative=amounts)
    with pytest.raises(ValueError, match="index of false_positive is that of y"):
        money_lost(Y[ranked.index], Y.to_numpy(), false_positive=amounts, false_negative=1)
    with pytest.warns(tw.DataWarning, match="index of y"):
        model.score(ranked, Y)
    with pytest.warns(tw.DataWarning, match="index of sample_weight"):
        model.fit(ranked, Y[ranked.index], amounts.round() % 3 + 1)
    with pytest.warns(tw.DataWarning, match="another order"):
        pinball_loss(amounts[ranked.index], amounts.to_frame(), [0.5])
    # Labels that are not the same ones leave only the positions to go by.
    model.predict(ranked[:50], false_positive=15, false_negative=amounts[:50])


@pytest.mark.parametrize("ensemble", [VotingClassifier, StackingClassifier, BaggingClassifier])
@pytest.mark.parametrize("pos_label", [1, 2])
def test_a_positive_label_that_an_ensemble_has_recoded_is_refused(ensemble, pos_label):
    member = tw.CostPathClassifier(cost=0.2, pos_label=pos_label, **LINEAR)
    model = ensemble(member, 2) if ensemble is BaggingClassifier else ensemble([("a", member)])
    with pytest.raises(ValueError, match=r"recode labels.*y == label"):
        model.fit(X, Y + 1)


def test_labels_that_are_not_recoded_work_in_an_ensemble():
    member = tw.CostPathClassifier(cost=0.2, pos_label=1, **LINEAR)
    voted = VotingClassifier([("a", member)]).fit(X, Y * 1).predict(X)
    assert np.array_equal(voted, member.fit(X, Y * 1).predict(X))
    with pytest.raises(ValueError, match="cross_val_predict recode labels"):
        cross_val_predict(
            member.set_params(pos_label="no"), X, np.where(Y, "yes", "no"), method="predict_proba"
        )


def scaled():
    return make_pipeline(StandardScaler(), LogisticRegression())


@pytest.mark.parametrize(
    "stage",
    [
        VotingClassifier([("a", scaled()), ("b", LogisticRegression())], voting="soft"),
        StackingClassifier([("a", scaled())], cv=GroupKFold(2)),
        CalibratedClassifierCV(scaled(), cv=GroupKFold(2)),
        make_pipeline(StandardScaler(), CalibratedClassifierCV(LogisticRegression(), cv=2)),
    ],
)
def test_a_first_stage_of_several_models_gets_weights_and_groups(stage):
    # The rows that carry the weight have the opposite slope.
    heavy = np.arange(400) % 4 == 0
    model = tw.CostPathClassifier(first_stage=stage, cv=2)
    model.fit(X, Y ^ heavy, np.where(heavy, 30, 1), groups=np.arange(400) // 10)
    low, high = model.first_stage_.predict_proba(pd.DataFrame({"x": [-2, 2]}))[:, 1]
    assert low > 0.55 > 0.45 > high


@pytest.mark.parametrize(
    "location",
    [
        StackingRegressor([("a", LinearRegression())], cv=GroupKFold(2)),
        GridSearchCV(LinearRegression(), {"positive": [True, False]}, cv=GroupKFold(2)),
    ],
)
def test_a_location_with_folds_of_its_own_gets_the_groups(location):
    model = tw.QuantilePathRegressor(location=location, cv=2, **LINEAR)
    model.fit(X, 2 * X["x"] + RANDOM.normal(size=400), groups=np.arange(400) // 10)
    assert model.drivers().loc["x", "change"] == pytest.approx(2 * 2.56, rel=0.15)


class SharedBlas:
    """One setting that any thread may change."""

    n_threads = 2

    def info(self):
        return [{"num_threads": self.n_threads}]

    def limit(self, limits):
        restore = ExitStack()
        restore.callback(setattr, self, "n_threads", self.n_threads)
        self.n_threads = limits
        restore.restore_original_limits = restore.close
        return restore


def test_blas_is_restored_after_overlapping_calls(monkeypatch):
    blas = SharedBlas()
    monkeypatch.setattr(threads, "_blas", lambda: blas)
    entered, left = threading.Event(), threading.Event()

    def later():
        with threads.using_threads(None):
            entered.set()
            left.wait(10)

    other = threading.Thread(target=later)
    with threads.using_threads(None):
        other.start()
        entered.wait(10)
    left.set()
    other.join()
    assert blas.n_threads == 2


def test_omp_num_threads_holds_where_no_blas_is_found(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threads.using_threads(None):
        workers = threads.map_threads(lambda _: threading.get_ident(), range(4))
    assert set(workers) == {threading.get_ident()}


def test_the_version_is_an_attribute():
    assert tw.__version__ == importlib.metadata.version("taskwise")
