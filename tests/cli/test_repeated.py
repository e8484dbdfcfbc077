"""``--time`` and ``--noise-by``."""

import pandas as pd
import pytest

import taskwise
from tests.grouped.test_serial import panel

FIT = "fit groups visits.csv --target y --task id --linear x --smooth none --varying none"
QUICK = "--outliers none --save model"


@pytest.fixture
def visits(run):
    data = panel().assign(t=lambda d: (7 * d.t).round().astype(int))
    data["day"] = pd.Timestamp("2024-03-01") + pd.to_timedelta(data.t, "D")
    data.to_csv("visits.csv", index=False)
    return data


@pytest.mark.parametrize(
    ("flags", "time", "noise"),
    [
        ("--time T --noise-by kind --holdout rows", "t", ["kind"]),
        ("--noise-by factor(KIND) --holdout rows", None, ["factor(kind)"]),
        ("--time t --categorical t --holdout rows", "t", "auto"),
        ("--holdout last:day", "day", "auto"),
        ("--holdout last:day --time none", None, "auto"),
    ],
)
def test_the_flags_reach_the_saved_model(run, visits, flags, time, noise):
    result = run(f"{FIT} {QUICK} {flags}")
    assert result.status == 0, result.err
    model = taskwise.load("model")
    assert (model.time, model.noise) == (time, noise)
    assert ("Serial correlation within" in " ".join(result.out.split())) == (time is not None)
    assert len(run("predict model visits.csv").csv()) == len(visits)


def test_a_formula_reads_the_columns_of_its_process_and_its_noise(run, visits):
    flags = f"fit groups visits.csv {QUICK} --holdout last:day --noise-by kind --formula"
    assert run(flags, "y ~ x + ar1(day | id)").status == 0
    terms = taskwise.load("model").summary().components["term"].tolist()
    assert terms == ["ar1", "residual", "kind[a]", "kind[b]", "kind[c]"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--time week", "week"),
        ("--time kind", "'kind' must hold numbers or dates"),
        ("--noise-by kind --noise per-task", "not both"),
        ("--noise-by kind --family gamma", "only to --family gaussian"),
    ],
)
def test_wrong_flags_are_named(run, visits, flags, message):
    result = run(f"{FIT} {flags}")
    assert result.status
    assert message in " ".join(result.err.split())


@pytest.mark.parametrize("flags", ["--time day --holdout rows", "--holdout last:day"])
def test_quarters_are_read_as_their_first_days(run, visits, flags):
    quarters = pd.Period("2000Q1") + visits.t.to_numpy()
    predictions = []
    for spelling in ("%Y Q%q", "%Y-%m-%d"):
        days = pd.PeriodIndex(quarters).asfreq("D", "start").strftime(spelling)
        visits.assign(day=days).to_csv("visits.csv", index=False)
        result = run(f"{FIT} {QUICK} {flags} --drop t")
        assert result.status == 0, result.err
        predictions.append(run("predict model visits.csv").csv().iloc[:, -1])
    pd.testing.assert_series_equal(*predictions)
