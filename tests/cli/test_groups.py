"""The model options, holdouts, families and groupings of ``fit groups``, and what it says."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import taskwise
from taskwise.tables.tasks import held_out
from tests.cli.test_fit import strict_json, table

FIT = "fit groups wards.csv --task ward"
PLAIN = "--linear dose,sex --smooth none --varying none"


@pytest.fixture
def wards(run):
    """Twelve wards, each of three beds seen for eight weeks. Ward 0 is the highest."""
    generator = np.random.default_rng(0)
    ward, bed, week = np.indices((12, 3, 8)).reshape(3, -1)
    n_rows, level = len(ward), np.linspace(1.5, -1.5, 12)[ward]
    frame = pd.DataFrame({"ward": [f"w{each}" for each in ward], "bed": np.array([*"abc"])[bed]})
    frame["week"], frame["dose"] = week, generator.normal(size=n_rows)
    frame["sex"], frame["days"] = (
        generator.choice(["f", "m"], n_rows),
        generator.integers(2, 9, n_rows),
    )
    eta = level + 0.7 * frame["dose"]
    frame["score"] = (
        eta + 0.8 * generator.normal(size=36)[3 * ward + bed] + generator.normal(size=n_rows)
    )
    frame["cured"] = np.where(generator.random(n_rows) < expit(eta), "yes", "no")
    frame["falls"] = generator.poisson(frame["days"] * np.exp(eta - 1))
    frame["good_days"] = generator.binomial(frame["days"], expit(eta))
    frame.to_csv("wards.csv", index=False)
    return frame


def test_the_model_options_give_the_model_that_python_does(run, wards):
    options = "--linear DOSE,sex --smooth none --varying dose --interaction dose:sex --noise common"
    content = strict_json(run(f"{FIT} --target score {options} --coverage 0.8 --save model --json"))
    X = wards[["ward", "dose", "sex"]]
    model = taskwise.AdditiveRegressor(
        "ward", smooth=[], varying=["dose"], interactions=[("dose", "sex")], noise="common"
    ).fit(X, wards["score"])
    columns, summary = ["estimate", "df", "lower"], model.summary(0.8)
    assert_allclose(table(content, "coefficients")[columns], summary.coefficients[columns], 1e-5)
    assert_allclose(table(content, "components")["sd"], summary.components["sd"], 1e-5)
    effects, columns = table(content, "tasks"), ["lower", "adjusted_mean", "rank_upper"]
    assert_allclose(effects[columns], model.task_effects(0.8).loc[effects.index, columns], 1e-5)
    X.to_csv("new.csv", index=False)  # the columns left out of the model are not asked for
    assert_allclose(run("predict model new.csv").csv()["prediction"], model.predict(X), 1e-5)


def test_columns_outside_the_model_are_not_read_and_one_may_be_called_intercept(run, wards):
    slopes = wards["dose"] * np.where(wards["ward"] < "w4", 2, -2)
    awkward = wards.assign(score=wards["score"] + slopes, remark=[*range(287), "n/k"])
    awkward.rename(columns={"dose": "intercept"}).to_csv("wards.csv", index=False)
    options = "--linear intercept --smooth none --varying intercept --json"
    assert (
        table(strict_json(run(f"{FIT} --target score {options}")), "tasks")["slope_intercept"].std()
        > 1
    )


def test_the_terminal_speaks_of_groups_and_explains_both_verdicts(run, wards):
    text = " ".join(run(f"{FIT} --target score {PLAIN}").out.split())
    assert not re.search(r"\btasks?\b", text)
    for words in ["more rows of known groups", "Variance components", "intraclass correlation"]:
        assert words in text
    assert re.search(r'"differs from the average" if [^.]* "outlier" only if', text)


def test_the_next_period_is_each_groups_last_and_is_pointed_to(run, wards):
    command = f"{FIT} --target score --linear week --smooth none --varying none --json"
    assert "--holdout last:week" in " ".join(strict_json(run(command))["findings"])
    wards = wards[(wards["ward"] != "w0") | (wards["week"] < 6)]
    wards.to_csv("wards.csv", index=False)
    content = strict_json(run(f"{command} --holdout last:WEEK"))
    assert "each group's next period" in content["findings"][0]
    means = wards.groupby(["ward", "week"])["score"].mean().groupby("ward").shift()
    last = wards[wards["week"] == wards.groupby("ward")["week"].transform("max")]
    errors = last["score"].to_numpy() - means[pd.MultiIndex.from_frame(last[["ward", "week"]])]
    rmse = table(content, "held_out").loc["last value per ward", "rmse"]
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_new_groups_are_harder_than_more_rows(run, wards):
    command = f"{FIT} --target score {PLAIN} --json"
    rows, groups = (strict_json(run(f"{command} --holdout {kind}")) for kind in ("rows", "groups"))
    assert "Predicting new groups" in groups["findings"][0]
    known, new = (table(each, "held_out")["rmse"] for each in (rows, groups))
    assert known.iloc[0] < 0.9 * known.iloc[1]
    assert new.iloc[0] == pytest.approx(new.iloc[1], rel=0.05)


def test_a_lost_comparison_is_said_before_the_ranking(run, wards):
    slope = np.where(wards["ward"].str[1:].astype(int) % 2, 3, -3)
    wards.assign(score=wards["score"] + slope * wards["dose"]).to_csv("wards.csv", index=False)
    content = strict_json(run(f"{FIT} --target score {PLAIN} --json"))
    assert content["lost_to_baseline"]
    assert "lost to the linear model per ward" in content["findings"][1]
    varying = strict_json(run(f"{FIT} --target score --features dose --smooth none --json"))
    slopes = table(varying, "tasks")["slope_dose"]
    assert_allclose([slopes[slopes < 0].mean(), slopes[slopes > 0].mean()], [-2.3, 3.7], atol=0.3)


def test_codes_are_named_and_quantities_are_not(run, wards):
    generator, n_rows = np.random.default_rng(0), len(wards)
    codes = {"entry": generator.permutation(n_rows), "nurseID": generator.integers(0, 7, n_rows)}
    codes |= {
        "cot": np.arange(n_rows) // 8 + 1,
        "plz": generator.choice([10115, 10437, 13053], n_rows),
    }
    plain = {"paid": generator.integers(0, 900, n_rows), "age": generator.integers(20, 80, n_rows)}
    wards[["ward", "score", "week", "days"]].assign(**codes, **plain).to_csv(
        "wards.csv", index=False
    )
    command = f"{FIT} --target score --smooth none --varying none --json"
    assert strict_json(run(command))["code_like_columns"] == list(codes)
    content = strict_json(run(f"{command} --drop entry,cot --categorical nurseID"))
    assert any(each.startswith("plz looks like an id or a code") for each in content["findings"])


def test_two_classes_are_scored_by_log_loss_and_predicted_with_probabilities(run, wards):
    command = f"{FIT} --target cured {PLAIN} --positive no --json --save model --report page.html"
    content = strict_json(run(command))
    assert (content["family"], content["positive"]) == ("binomial", "no")
    assert table(content, "coefficients").loc["dose", "ratio"] < 1
    X, y = wards[["ward", "dose", "sex"]], wards["cured"]
    test = held_out(len(y), 0, wards["ward"])
    model = taskwise.AdditiveClassifier("ward", smooth=[], varying=[]).fit(X[~test], y[~test])
    chance, truth = model.predict_proba(X[test])[:, 0], y[test] == "no"
    expected = [log_loss(truth, chance), roc_auc_score(truth, chance)]
    assert_allclose(table(content, "held_out").loc["taskwise", ["log_loss", "auc"]], expected, 1e-4)
    assert "Whether the probabilities come true" in Path("page.html").read_text(encoding="utf-8")

    found = run("predict model wards.csv --interval 0.9").csv()
    assert (found["prediction"].eq("no") == found["probability"].gt(0.5)).all()
    assert found["probability"].between(found["lower"], found["upper"]).all()


@pytest.mark.parametrize(
    ("options", "family"),
    [
        ("--target falls --exposure days", "negative_binomial"),
        ("--target good_days --trials days", "binomial"),
    ],
)
def test_the_family_follows_from_exposure_or_trials(run, wards, options, family):
    content = strict_json(run(f"{FIT} {options} {PLAIN} --json --save model"))
    assert content["family"] == family
    ours, *baselines = table(content, "held_out")["mean_deviance"]
    assert ours < min(baselines)
    target, own = options.split()[1], wards[wards["ward"] == "w0"]
    rate = own[target].sum() / own["days"].sum()
    assert table(content, "tasks").loc["w0", "raw_mean"] == pytest.approx(rate)
    found = run("predict model wards.csv").csv()["prediction"]
    assert found.sum() == pytest.approx(wards[target].sum(), rel=0.05)


def test_a_better_family_is_named_only_if_none_was_chosen(run, wards):
    command = f"{FIT} --target falls --linear dose,days --smooth none --varying none"
    assert "With --family negative-binomial" in " ".join(run(command).out.split())
    assert "Another model suits" not in run(f"{command} --family gaussian").out


_VALUES = {
    "--order 1,2,3,4,5": lambda eta, r: (
        np.digitize(2 * eta + r.logistic(size=600), [-3, 0, 1, 2]) + 1
    ),
    "--family beta": lambda eta, r: r.beta(9 * expit(eta - 1), 9 * expit(1 - eta)).clip(
        1e-6, 0.999
    ),
    "--family tweedie": lambda eta, r: r.gamma(2 * r.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
    "--log-target": lambda eta, r: np.exp(eta + r.normal(0, 0.5, 600)),
    "--family student-t": lambda eta, r: eta + r.standard_t(2, 600),
    "--zeros inflated": lambda eta, r: r.poisson(np.exp(eta + 2)) * (r.random(600) < 0.6),
    None: lambda eta, r: eta + r.normal(size=600),
}


@pytest.mark.parametrize("option", _VALUES)
def test_the_family_that_suits_the_values_is_named_and_not_used(run, option):
    generator = np.random.default_rng(0)
    ward, dose = generator.integers(12, size=600), generator.normal(size=600)
    y = _VALUES[option](dose + generator.normal(0, 0.5, 12)[ward], generator)
    pd.DataFrame({"ward": ward, "dose": dose, "y": y}).to_csv("wards.csv", index=False)
    content = strict_json(
        run(
            "fit groups wards.csv --holdout rows --outliers none --json",
            "--formula",
            "y ~ dose + (1 | ward)",
        )
    )
    named = [each for each in content["findings"] if each.startswith("Another model suits")]
    assert content["family"] == "gaussian"
    assert [option in each for each in named] == [True] * bool(option)
    if option == "--family student-t":
        assert any(each.startswith("Heavy tails") for each in content["findings"])


def test_nested_groupings_each_get_a_table(run, wards):
    command = f"fit groups wards.csv --target score {PLAIN} --json"
    content = strict_json(run(f"{command} --task ward/bed --effects effects.csv --save model"))
    assert taskwise.load("model").task == ["ward", ("ward", "bed")]
    assert [each["tasks"] for each in content["groupings"]] == [12, 36]
    effects = pd.read_csv("effects.csv")
    assert effects["grouping"].value_counts().to_dict() == {"ward:bed": 36, "ward": 12}
    assert len(run("predict model wards.csv").csv()) == len(wards)

    crossed = strict_json(run(f"{command} --task ward --task bed"))
    assert len(table(crossed, "tasks:bed")) == 3
    wards.rename(columns={"ward": "ward/bed"}).to_csv("wards.csv", index=False)
    assert strict_json(run(f"{command} --task ward/bed"))["task"] == "ward/bed"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target score --target falls", "--target is given more than once"),
        ("--target score --seed 1 --seed=1", "--seed is given more than once"),
        ("--target score --task ward", "'ward' twice"),
        ("--target score --task ward/cot", "twice"),
        ("--target score --task bed/cot", "no column 'cot'"),
        ("--target score --holdout later", "groups:COL or last:COL"),
        ("--target score --holdout last:sex", "numbers or dates"),
        ("--target score --holdout last:weak", "Did you mean 'week'"),
        ("--target score --linear does", "--linear names 'does'"),
        ("--target score --interaction dose", "age:sex"),
        ("--target score --coverage 95", "between 0 and 1"),
        ("--target score --model svr --varying dose", "--varying needs --model additive"),
        ("--target score --family poisson", "whole numbers"),
        ("--target falls --family binomial", "--trials"),
        ("--target falls --trials days --exposure week", "not both"),
        ("--target falls --family gaussian --exposure days", "does not apply"),
        ("--target falls --exposure week", "'week'"),
        ("--target cured --log-target", "two values"),
        ("--target cured --positive maybe", "'maybe'"),
    ],
)
def test_bad_options_get_status_2_and_one_line(run, wards, options, cause):
    result = run(f"{FIT} {options}")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


def test_every_command_refuses_a_second_value(run):
    for command in [
        "predict a b --output c --output d",
        "fit drift a --time b --time c --target d",
    ]:
        assert "is given more than once" in run(command).err


def test_results_are_printed_and_saved_before_the_diagnostics(run, wards, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    whole = run(f"{FIT} --target score --features dose")
    first, heading, rest = whole.out.partition("\nDiagnostics\n")
    assert "outlier" in rest
    assert "Is each part needed?" in rest
    monkeypatch.setattr("taskwise.jobs.groups.diagnosis.tests_table", interrupted)
    stopped = run(f"{FIT} --target score --features dose --save model.tw")
    assert stopped.status == 130
    assert heading
    assert stopped.out == first
    assert len(taskwise.load("model.tw").tasks_) == 12


def test_a_feature_of_many_categories_reaches_the_baselines_and_predict(run):
    generator = np.random.default_rng(0)
    ward, code = generator.integers(8, size=1_200), generator.integers(150, size=1_200)
    y = 2 * generator.normal(size=150)[code] + generator.normal(size=1_200)
    pd.DataFrame({"ward": ward, "code": code, "y": y}).to_csv("wards.csv", index=False)
    done = run(f"{FIT} --target y --categorical code --holdout rows --save m.tw --json")
    explained = table(strict_json(done), "held_out")["explained_variance"]
    assert explained.min() > 0.6
    Path("new.csv").write_text(f"ward,code\n1,{code[y.argmax()]}\n1,999\n1,\n")
    high, new, gap = run("predict m.tw new.csv").csv()["prediction"]
    assert high > new + 2
    assert new == gap
