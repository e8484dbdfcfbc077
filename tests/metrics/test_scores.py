import pytest

from taskwise.metrics import explained_variance, pinball_loss, total_cost


def test_explained_variance_counts_bias():
    assert explained_variance([0, 2], [0.5, 2.5]) == pytest.approx(0.75)


def test_pinball_loss_by_hand():
    assert pinball_loss([1.0], [[0.0, 3.0]], [0.1, 0.9]) == pytest.approx((0.1 + 0.2) / 2)
    with pytest.raises(ValueError, match="one column for each of the 19 quantiles"):
        pinball_loss([1.0], [[0.0, 3.0]])


def test_total_cost_by_hand():
    truth, decisions = ["bad", "good"], [["good", "bad"], ["good", "good"]]
    assert total_cost(truth, decisions, [0.2, 0.7]) == pytest.approx(0.2)
    assert total_cost(truth, decisions, [0.2, 0.7], pos_label="bad") == pytest.approx(0.8)
    assert total_cost(truth, decisions, [0.2, 0.7], sample_weight=[3, 1]) == pytest.approx(0.6)
    with pytest.raises(ValueError, match="needs two classes"):
        total_cost(truth, decisions, [0.2, 0.7], pos_label="yes")
