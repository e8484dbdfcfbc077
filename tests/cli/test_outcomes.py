"""The flags of ``fit groups`` for ordered classes, links, excess zeros and further families."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import taskwise
from benchmarks.outcomes_simulated import GRADES, KINDS, PLAIN

FIT = "fit groups rows.csv --target y --task group --smooth none --varying none"
FLAGS = {
    "ordinal": ("--order poor,fair,good,best", "shares per group", "poor|fair"),
    "cloglog": ("--trials n --link cloglog", "log loss", "the cloglog of y"),
    "inflated_negative_binomial": ("--zeros inflated --zero-columns x", "deviance", "zero:x"),
    "hurdle_gamma": ("--zeros hurdle --zero-columns X", "hurdle gamma", "zero:x"),
    "beta": ("--family beta", "deviance", "precision"),
    "beta_binomial": ("--family beta-binomial --trials n", "log loss", "precision"),
    "tweedie": ("--family tweedie --exposure n", "deviance", "Power:"),
    "student_t": ("--family student-t", "mean absolute error", "degrees of freedom"),
}


def write(name):
    X, y = KINDS[name].simulate(0, 20, 20)
    X.assign(y=y).to_csv("rows.csv", index=False)
    return X, y


@pytest.mark.parametrize("name", FLAGS)
def test_each_outcome_is_fitted_scored_saved_and_predicted(run, name):
    (flags, *words), (X, y) = FLAGS[name], write(name)
    report = "--report r.html" if name in ("ordinal", "hurdle_gamma") else "--outliers none"
    result = run(f"{FIT} {flags} --save m.tw {report}")
    assert result.status == 0, result.err
    text = " ".join(result.out.split())
    assert all(word in text for word in words), result.out
    assert "could not" not in text, result.out
    assert "lost to" not in text or "no more than chance" in text
    assert Path("r.html").exists() == report.startswith("--report")
    ours = KINDS[name].fit(X, y, **PLAIN)
    assert_allclose(
        taskwise.load("m.tw").summary().coefficients.estimate,
        ours.summary().coefficients.estimate,
        atol=1e-4,
    )
    table = run("predict m.tw rows.csv --interval 0.8 --explain 1").csv()
    if name == "ordinal":
        assert_allclose(table[[f"probability_{c}" for c in ours.classes_]], ours.predict_proba(X))
        assert table[["prediction", "lower", "upper"]].isin(GRADES).all(axis=None)
    else:
        assert_allclose(table.prediction, ours.predict(X), rtol=1e-4)
    assert run("check m.tw rows.csv").status == 0


@pytest.mark.parametrize("labels", [[1, 2, 3, 5], ["None", "Mild", "Bad", "Worse"]])
def test_an_order_matches_labels_as_typed_and_gaps_are_left_out(run, labels):
    X, y = write("ordinal")
    y = np.array([str(labels[GRADES.index(each)]) for each in y], dtype=object)
    y[:3] = "NA"
    X.assign(y=y).to_csv("rows.csv", index=False)
    order = ", ".join(map(str, [*labels, 6])).lower()
    formula = "y ~ arm + x + (1 | group)"
    result = run("fit groups rows.csv --contrast arm --formula", formula, "--order", order)
    assert result.status == 0, result.err
    assert "Left out 3 rows" in result.err
    text = " ".join(result.out.split())
    assert f"{labels[0]}|{labels[1]}" in text
    assert "the rank of y is on average" in text
    assert "No row has the class" in text


def test_a_formula_reads_the_columns_of_the_zeros(run):
    write("hurdle_poisson")
    flags = "--family poisson --zeros hurdle --zero-columns x --outliers none"
    result = run(f"fit groups rows.csv {flags} --formula", "y ~ arm + (1 | group)")
    assert result.status == 0, result.err
    assert "zero:x" in result.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "--order"),
        ("--order poor", "from lowest to highest"),
        ("--order poor,fair,good", "has 'best', which order lacks"),
        ("--order poor,fair --family poisson", "leave out --family"),
        ("--order poor,fair --zeros hurdle", "not both"),
        ("--zero-columns x", "needs --zeros"),
        ("--family tweedie --zeros hurdle", "--zeros does not apply"),
        ("--family poisson --link probit", "--link does not apply"),
    ],
)
def test_flags_that_do_not_fit_are_refused(run, flags, message):
    write("ordinal")
    result = run(f"{FIT} {flags}")
    assert result.status != 0
    assert message in " ".join(result.err.split())
