import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from taskwise import QuantilePathRegressor
from taskwise.jobs.dispatch import findings_for
from taskwise.jobs.holdout import against, hold_out
from taskwise.jobs.uses import Use
from taskwise.plots import DriversDisplay
from taskwise.tables.clustering import standard_error
from taskwise.tables.data import Data


def rows(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"state": rng.choice(list("abcdefgh"), n), "size": rng.uniform(0, 4, n)})
    return X, pd.Series(0.01 + X["size"] ** 2 * rng.gamma(16, 1 / 16, n), name="price")


def test_the_findings_lead_with_the_column_that_matters_and_its_change():
    X, y = rows(90)
    findings = findings_for(QuantilePathRegressor().fit(X, y), X, y)
    drivers, scores = findings.tables["drivers"].frame, findings.tables["held_out"]
    assert drivers["column"].tolist() == ["size", "state"]
    assert drivers["change"][0] == pytest.approx(
        np.ptp(X["size"].quantile([0.1, 0.9]) ** 2), rel=0.2
    )
    assert findings.sentences[3].startswith("What matters most is size: from ")
    assert "boosted trees" in scores.frame["model"].tolist()
    assert scores.note.startswith("On all 90 rows")
    assert not {"effects", "shared"} & set(findings.tables)

    table = findings.model.drivers()
    for display in (DriversDisplay(table), DriversDisplay(findings.model.compare_quantiles())):
        names = [each.get_text() for each in display.plot().ax_.get_yticklabels()]
        assert names == display.table.index.tolist()
    bars = DriversDisplay.from_estimator(findings.model).ax_.patches
    assert [bar.get_width() for bar in bars] == table["importance"].tolist()
    pyplot.close("all")


def test_a_negative_quantile_of_a_positive_target_and_a_redundant_column_are_noted():
    X, y = rows(90)
    X["twice"] = 2 * X["size"]
    model = QuantilePathRegressor(alpha=100.0, basis="linear").fit(X, y)
    said = " ".join(findings_for(model, X, y).sentences)
    assert "--log-target" in said
    assert "other columns: size and twice" in said


def test_few_rows_are_all_scored_and_copies_do_not_shrink_the_error():
    data = Data.read(*rows(100))
    scoring = hold_out(data, Use("rows"), 0)
    assert np.array_equal(np.concatenate([test.y for _, test in scoring.splits]), scoring.test.y)
    assert sorted(scoring.test.y) == sorted(data.y)
    assert len(hold_out(Data.read(*rows(2000)), Use("rows"), 0).test) == 500
    copies = data.take(np.repeat(np.arange(100), 10))
    expected = data.y.std(ddof=1) / 10
    assert [standard_error(each.y, each) for each in (data, copies)] == pytest.approx(
        [expected] * 2
    )
    error = 0.2 * expected / data.y.mean()  # a fixed gain, over an uncertain baseline
    words = against(data.y - 0.2 * data.y.mean(), data.y, data)
    assert words == f"20.0% (± {error:.1%}) less than"
    assert against(1.01 * data.y[::-1], data.y, data).startswith("about the same (+1.0% ± ")
