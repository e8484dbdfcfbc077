"""Decisions in money, and within a budget."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import get_scorer, roc_auc_score

from taskwise import CostPathClassifier, DataWarning
from taskwise.metrics import money_lost, total_cost
from tests.paths.test_costs import FIXED, logistic


@pytest.fixture(scope="module")
def loans():
    X, y, _ = logistic(300)
    y = np.where(y, "bad", "good")
    return CostPathClassifier(pos_label="bad", **FIXED).fit(X, y), X, y


@pytest.mark.parametrize("noncrossing", [True, False])
def test_scores_are_above_zero_for_the_later_class_whatever_is_positive(loans, noncrossing):
    _, X, y = loans
    model = CostPathClassifier(pos_label="bad", noncrossing=noncrossing, **FIXED).fit(X, y)
    assert get_scorer("roc_auc")(model, X, y) > 0.8
    assert_array_equal(model.decision_function(X, 0.3) > 0, model.predict(X, 0.3) == "good")
    assert_array_equal(model.predict(X, false_positive=3, false_negative=7), model.predict(X, 0.3))


def test_calibration_keeps_the_ranking_when_the_first_class_is_positive(loans):
    model, X, y = loans
    calibrated = CalibratedClassifierCV(model, method="isotonic", cv=2).fit(X, y)
    assert roc_auc_score(y, calibrated.predict_proba(X)[:, 1]) > 0.8


def test_each_row_gets_the_cheaper_decision_at_its_own_costs(loans):
    model, X, _ = loans
    chance, balance = model.predict_proba(X)[:, 0], np.geomspace(0.01, 1e5, len(X))
    decided = model.predict(X, false_positive=15, false_negative=pd.Series(balance))
    assert_array_equal(decided == "bad", chance * balance > (1 - chance) * 15)
    assert (model.predict(X, false_positive=0, false_negative=0) == "good").all()


@pytest.mark.parametrize("budget", [3, 0.3, 0.39, 3.0])
def test_a_budget_buys_the_best_set_of_rows(loans, budget):
    model, X = loans[0], loans[1][:10]
    chance, miss = model.predict_proba(X)[:, 0], np.arange(10) * 40.0
    saving = chance * miss - (1 - chance) * 15
    flagged = model.predict(X, false_positive=15, false_negative=miss, budget=budget) == "bad"
    assert flagged.sum() == 3
    assert_allclose(saving[flagged].sum(), max(map(sum, combinations(saving, 3))))


def test_a_budget_is_not_spent_at_a_loss_unless_there_are_no_costs(loans):
    model, X, _ = loans
    assert_array_equal(model.predict(X, 0.8, budget=1.0), model.predict(X, 0.8))
    chance, flagged = model.predict_proba(X[:100])[:, 0], model.predict(X[:100], budget=0.29)
    assert_array_equal(flagged == "bad", chance >= np.sort(chance)[-29])
    assert [np.sum(model.predict(X, budget=size) == "bad") for size in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"false_positive": 1}, "Give both"),
        ({"cost": 0.2, "false_positive": 1, "false_negative": 2}, "not both"),
        ({"false_positive": [1, 2], "false_negative": 2}, "each of the 300 rows"),
        ({"false_positive": -1, "false_negative": 2}, "false_positive is -1"),
        ({"false_positive": 1, "false_negative": [None] + 299 * [1]}, "is nan in 1 row"),
        ({"false_positive": "fee", "false_negative": 2}, "must hold amounts, not 'fee'"),
        ({"budget": 2.5}, "share of the rows"),
        ({"budget": -1}, "share of the rows"),
        ({"budget": 5, "cost": [0.2, 0.4]}, "one cost"),
    ],
)
def test_bad_amounts(loans, arguments, message):
    with pytest.raises(ValueError, match=message):
        loans[0].predict(loans[1], **arguments)


def test_a_cost_for_each_row_is_pointed_to_the_amounts(loans):
    with pytest.warns(DataWarning, match="false_positive=cost"):
        assert loans[0].predict(loans[1], np.full(300, 0.2)).shape == (300, 300)


def test_money_lost_adds_up_both_errors():
    y, said = np.array(["bad", "bad", "good", "good"]), np.array(["bad", "good", "bad", "good"])
    prices = {"false_positive": 15, "false_negative": [100, 200, 300, 400]}
    assert money_lost(y, said, pos_label="bad", **prices) == 215
    assert money_lost(y, said == "bad", pos_label="bad", **prices) == 215
    assert money_lost(y, said, **prices) == 315
    assert money_lost(y == "bad", said == "bad", sample_weight=[1, 2, 3, 4], **prices) == 445
    assert money_lost(y != "bad", said != "bad", pos_label=False, **prices) == 215
    assert money_lost([0, 0], [0, 0], false_positive=1, false_negative=9) == 0
    assert money_lost(y, said, false_positive=0.2, false_negative=0.8) == total_cost(y, said, 0.2)
    for scores in (np.linspace(0, 1, 4), np.array(["yes", "no", "yes", "no"])):
        with pytest.raises(ValueError, match="two classes"):
            money_lost(y, scores, **prices)
    with pytest.raises(ValueError, match="pos_label='Bad'"):
        money_lost(y, said, pos_label="Bad", **prices)
