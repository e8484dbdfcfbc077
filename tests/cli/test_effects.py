import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import taskwise

FORMULA = "pain ~ income + arm * visit + (1 | patient)"


@pytest.fixture
def trial(run):
    """The drug lowers pain by 2 at the last visit alone. Saved as trial.csv."""
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    frame = pd.DataFrame({"patient": patient, "visit": ["1w", "4w", "8w"] * 60})
    frame["arm"] = np.where(patient % 2, "drug", "control")
    frame["income"] = rng.normal(40_000, 9_000, 60).round(1)[patient]
    mean = frame.income / 9_000 - 2 * (frame.arm.eq("drug") & frame.visit.eq("8w"))
    frame["pain"] = rng.normal(mean + rng.normal(size=60)[patient], 0.5)
    frame.to_csv("trial.csv", index=False)
    return frame


def findings(run, *arguments):
    done = run("fit groups trial.csv --json", *arguments)
    assert done.status == 0, done.err
    return json.loads(done.out)


def test_a_formula_leads_with_the_effect_and_prints_what_python_gives(run, trial):
    found = findings(run, "--formula", FORMULA, "--save", "m", "--report", "r.html")
    expected = taskwise.load("m").contrasts("arm", by="visit")
    pd.testing.assert_frame_equal(pd.DataFrame(found["tables"]["contrasts"]), expected)
    assert expected["estimate"].tolist() == pytest.approx([0, 0, -2], abs=0.6)
    assert found["findings"][2].startswith("At visit 8w, with arm drug rather than control, pain")
    assert " lower (95% interval of the change -2." in found["findings"][2]
    assert not any("highest for patient" in sentence for sentence in found["findings"])
    with open("r.html", encoding="utf-8") as file:
        page = file.read()
    titles = ["How pain follows visit and arm", "The effect of arm, by visit", "Held-out score"]
    assert sorted(titles, key=page.index) == titles


def test_without_a_question_the_columns_that_matter_are_named(run, trial):
    sentences = findings(run, "--target", "pain", "--task", "patient")["findings"]
    assert any(each.startswith("With income 10,000 higher, pain is on") for each in sentences)
    asked = ["--contrast", "ARM", "--by", "visit", "--outliers", "none"]
    found = findings(run, "--target", "pain", "--task", "patient", "--smooth", "none", *asked)
    assert "no interaction of arm with visit" in found["findings"][3]
    assert found["tables"]["tasks"][0]["harm"] is None


def test_a_ratio_is_given_for_a_step_that_shows(run, trial):
    chance = expit(trial.income / 9_000 - 4.5)
    trial.assign(pain=np.random.default_rng(1).random(180) < chance).to_csv("trial.csv")
    slope = findings(run, "--formula", "pain ~ income")["tables"]["coefficients"][1]
    assert slope["ratio_for_step"].startswith(f"{np.exp(10_000 * slope['estimate']):.2f} (")
    assert slope["ratio_for_step"].endswith(" per 10,000")


def test_gaps_decimal_commas_and_derived_columns_from_file_to_prediction(run, trial):
    trial = trial.assign(patient=trial.patient[2:].astype("Int64"), income=trial.income[:-3])
    trial.assign(remark="12 kg").to_csv("trial.csv", sep=";", decimal=",", index=False)
    formula = "I(pain / 2) ~ log(income) + arm + (1 | patient)"
    found = findings(run, "--formula", formula, "--decimal", ",", "--ml", "--save", "m")
    assert "5 rows with a missing value had to be left out." in found["findings"]
    expected = taskwise.AdditiveRegressor(formula=formula, reml=False).fit(trial)
    assert found["log_likelihood"] == pytest.approx(expected.summary().log_likelihood)
    assert found["tables"]["held_out"][0]["explained_variance"] > 0.5
    new = trial.dropna()[["patient", "arm", "income"]]
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    predicted = run("predict m new.csv --decimal ,").csv()["prediction"]
    np.testing.assert_allclose(predicted, expected.predict(new), rtol=1e-6)


@pytest.mark.parametrize(
    "naming",
    ["--categorical arm", "--features arm,income", "--linear arm,income", "--contrast arm"],
)
def test_part_of_a_grouping_becomes_a_feature_when_it_is_named(run, trial, naming):
    trial.assign(block=trial.patient // 6).drop(columns="patient").to_csv("trial.csv", index=False)
    options = "--target pain --task block/arm --smooth none --varying none --outliers none"
    found = findings(run, *options.split(), *naming.split())
    assert "arm[drug]" in [row["term"] for row in found["tables"]["coefficients"]]
    assert not any("no effect of its own" in note for note in found["notes"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--formula", "pain ~ arm + incom"], "'income'?"),
        (["--formula", "pain ~ arm + incom"], "\n    pain ~ arm + incom\n" + " " * 17 + "^^^^^\n"),
        (["--formula", FORMULA, "--task", "patient"], "Leave out --task"),
        (["--formula", FORMULA, "--target", "pain"], "Name the target once"),
        (["--formula", FORMULA, "--smooth", "none"], "says all that --smooth would"),
        (["--formula", FORMULA, "--by", "visit"], "--contrast COL"),
        (["--formula", FORMULA, "--contrast", "dose"], "--contrast names 'dose'"),
        (["--formula", "pain ~ arm", "--prune"], "the formula has none"),
        (["--target", "pain"], "or --formula"),
    ],
)
def test_refusals(run, trial, arguments, message):
    done = run("fit groups trial.csv", *arguments)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_a_number_under_a_function_is_told_by_two_of_its_values(run, trial):
    weeks = trial.visit.str[0].astype(int)
    trial.assign(week=weeks).to_csv("trial.csv", index=False)
    found = findings(run, "--formula", "pain ~ I(week > 4) + (1 | patient)")
    change = trial.pain[weeks <= 4].mean() - trial.pain[weeks > 4].mean()
    assert found["findings"][0].startswith(
        f"With week 8 rather than 1, pain is on average {change:.3f} lower"
    )


def test_a_date_that_separates_the_classes_is_not_said_to_have_no_effect(run):
    row = np.arange(200)
    days = pd.date_range("2020-01-01", periods=200)
    pd.DataFrame({"g": row % 10, "day": days, "y": row // 170}).to_csv("trial.csv", index=False)
    found = findings(run, "--target", "y", "--task", "g", "--holdout", "rows")
    assert "No column has a clear effect." not in found["findings"]
    assert not any(1e9 < (row["df"] or 0) < np.inf for row in found["tables"]["terms"])


def test_successes_and_failures_are_successes_out_of_trials(run, trial):
    good = np.random.default_rng(1).binomial(10, expit(trial.income / 9_000 - 4.5))
    trial.assign(good=good, bad=10 - good, n=10).to_csv("trial.csv", index=False)
    first, second = (
        findings(run, "--formula", f"cbind(good, {failures}) ~ income + (1 | patient)")
        for failures in ("bad", "n - good")
    )
    assert first["findings"] == second["findings"]
    assert first["findings"][0].startswith(
        "As income rises, the probability of good rises at an average rate of"
    )
