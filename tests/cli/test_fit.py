import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import taskwise
from taskwise.cli import terminal
from taskwise.progress import stage

GROUPS = "fit groups shops.csv --target sales --task shop"


def strict_json(result):
    assert result.status == 0, result.err
    return json.loads(result.out, parse_constant=pytest.fail)


def table(content, key):
    frame = pd.DataFrame(content["tables"][key])
    return frame.set_index(frame.columns[0])


def test_groups_finds_what_was_planted(run, shops):
    result = run(f"{GROUPS} --json --effects effects.csv")
    content = strict_json(result)
    assert (content["format_version"], content["rows"], content["tasks"]) == (1, 160, 5)
    ours, pooled, _ = table(content, "held_out")["explained_variance"]
    assert ours > 0.9 > pooled
    assert table(content, "coefficients").loc["price", "estimate"] == pytest.approx(2, abs=0.15)
    assert list(table(content, "tests").index) == ["linear", "smooth", "tasks"]
    effects = pd.read_csv("effects.csv", dtype={"shop": str}, keep_default_na=False)
    assert effects["shop"][0] == "007"
    assert set(effects["shop"]) == set(shops["shop"])
    assert run(f"{GROUPS} --json").out == result.out
    assert run(f"{GROUPS} --json --seed 1").out != result.out


@pytest.mark.parametrize(
    ("options", "estimator"),
    [("--model svr --outliers kde", "MultiTaskSVR"), ("--model backfit", "BackfitRegressor")],
)
def test_other_models(run, shops, options, estimator):
    content = strict_json(run(f"{GROUPS} {options} --json --save model"))
    assert content["model"] == type(taskwise.load("model")).__name__ == estimator
    assert table(content, "held_out")["explained_variance"].iloc[0] > 0.85


def test_pruning_saves_the_model_without_the_flagged_task(run, shops):
    shops["shop"] = np.arange(len(shops)) % 16
    shops["sales"] = shops["price"] + np.random.default_rng(1).normal(size=len(shops))
    shops.loc[shops["shop"] == 3, "sales"] += 15
    shops.to_csv("shops.csv", index=False)
    content = strict_json(run(f"{GROUPS} --prune --json --save model"))
    assert content["outliers"] == content["pruning"]["dropped"] == [3]
    assert 3 not in taskwise.load("model").tasks_


def test_the_report_says_what_the_terminal_says(run, shops):
    shops.assign(times=np.arange(160) % 3).to_csv("shops.csv", index=False)
    content = strict_json(run(f"{GROUPS} --weight times --json --report report.html"))
    assert content["findings"][0] in Path("report.html").read_text(encoding="utf-8")


def test_columns_and_weights_reach_the_model(run, shops):
    shops = shops.assign(code=np.arange(160) % 3, times=np.arange(160) % 4, note="x")
    shops.to_csv("shops.csv", index=False)
    options = "--features PRICE,code --categorical code --weight times --save model"
    assert run(f"{GROUPS} {options}").status == 0
    X = shops[["shop", "price", "code"]]
    expected = taskwise.AdditiveRegressor("shop", categorical=["code"])
    expected.fit(X, shops["sales"], sample_weight=shops["times"])
    np.testing.assert_allclose(taskwise.load("model").predict(X), expected.predict(X))


def test_a_model_can_be_saved_without_its_rows(run, shops):
    command = "fit quantiles shops.csv --target sales --features price --save-without-rows"
    assert "Add --save MODEL" in run(command).err
    assert run(f"{command} --save model").status == 0
    assert len(run("predict model shops.csv --interval 0.9").csv()) == len(shops)
    with pytest.raises(ValueError, match="saved without them"):
        taskwise.load("model").effects([0.5], coverage=0.9)


def test_one_task_and_tasks_of_two_rows(run, shops):
    shops.assign(shop="Elm").to_csv("shops.csv", index=False)
    assert "only one shop" in run(GROUPS).out
    shops.assign(shop=np.arange(160) // 2).to_csv("shops.csv", index=False)
    assert "On 40 rows held out" in run(GROUPS).out


def test_more_columns_than_rows(run, shops):
    extra = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 24))).add_prefix("z")
    shops.head(20).join(extra).to_csv("shops.csv", index=False)
    content = strict_json(run(f"{GROUPS} --json"))
    assert "could not be tested" in " ".join(content["findings"])
    assert len(table(content, "tasks")) == 5


def test_quantiles_per_task_on_the_log_scale(run, shops):
    content = strict_json(
        run("fit quantiles shops.csv --target sales --task shop --log-target --json")
    )
    ours, line, constant, _ = table(content, "held_out")["pinball_loss"]
    assert ours < 1.05 * line < 0.7 * constant  # the line knows the shops too
    assert content["gap"] <= 1e-3
    assert table(content, "drivers").loc["price", "50%"] > 0
    assert table(content, "tasks").index[0] == "007"


def test_costs_names_the_positive_class(run, shops):
    shops.assign(sales=np.where(shops["sales"] > 22, 1, 2)).to_csv("shops.csv", index=False)
    content = strict_json(
        run("fit costs shops.csv --target sales --categorical shop --positive 1 --json")
    )
    assert content["positive"] == 1
    assert "sales = 1" in content["findings"][0]
    ours, logistic, constant, boosted = table(content, "held_out")["mean_cost"]
    assert max(ours, logistic, boosted) < constant / 2
    assert table(content, "drivers").loc["price", "change"] > 0


def test_drift_is_scored_forward_in_time(run):
    X, y = taskwise.datasets.make_drift(300)
    X["time"] = pd.date_range("2024-01-01", periods=300).strftime("%d/%m/%Y")
    X.assign(y=y).sample(frac=1, random_state=0).to_csv("drift.csv", index=False)
    command = "fit drift drift.csv --target y --time time --json"
    ours, logistic, last, sliding = table(strict_json(run(command)), "held_out")["accuracy"]
    assert min(ours, sliding) > logistic + 0.1
    assert last == 0  # the labels alternate
    content = strict_json(run(f"{command} --delay 1d"))
    assert table(content, "held_out")["accuracy"].iloc[2] == 1


def test_drift_of_a_number(run):
    X, _ = taskwise.datasets.make_drift(200)
    X.assign(y=X["x1"] * X["time"]).to_csv("drift.csv", index=False)
    content = strict_json(run("fit drift drift.csv --target y --time time --json"))
    ours, linear, last, sliding = table(content, "held_out")["mean_absolute_error"]
    assert max(ours, sliding) < linear < last


def test_markup_and_control_codes_stay_text(run, shops):
    labels = {"007": "[red]a[/]", "7": "\x1b[31mb", "NA": ":smile:", "Elm": "=1+1", "Oak": "$x^$"}
    shops["shop"] = shops["shop"].map(labels)
    shops.rename(columns={"price": "[/bold]<script>"}).to_csv("shops.csv", index=False)
    result = run(f"{GROUPS} --effects effects.csv")
    for text in ["[red]a[/]", r"\x1b[31mb", ":smile:", "=1+1", "$x^$", "[/bold]<script>"]:
        assert text in result.out
    assert "\x1b" not in result.out
    assert "'=1+1" in Path("effects.csv").read_text()


def test_rows_without_a_target_are_counted_on_standard_error(run, shops):
    shops.loc[:2, "sales"] = np.nan
    shops.to_csv("shops.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    result = run(f"{GROUPS} --json --decimal , --encoding utf-16")
    assert strict_json(result)["rows"] == 157
    said = [line for line in result.err.splitlines() if "Left out" in line]
    assert said == ["Warning: Left out 3 rows with an empty target 'sales' (first: row 2)."]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit groups shops.csv --target sale --task shop", "Did you mean 'sales'"),
        ("fit groups shops.csv --target shop --task size", "or exactly two classes"),
        ("fit groups shops.csv --target flag --task shop --model svr", "two values"),
        ("fit groups shops.csv --target sales", "Missing option '--task'"),
        ("fit groups nothing.csv --target sales --task shop", "does not exist"),
        (f"{GROUPS} --model forest", "'forest'"),
        (f"{GROUPS} --weight price", "negative"),
        (f"{GROUPS} --save shops.csv", "overwritten"),
        (f"{GROUPS} --report no/report.html", "no folder"),
        (f"{GROUPS} --encoding klingon", "--encoding"),
        ("fit quantiles shops.csv --target price --drop shop --log-target", "row 3"),
        ("fit costs shops.csv --target shop --cost 1:2", "two classes"),
        ("fit costs shops.csv --target size --drop shop --positive huge", "'big'"),
        (
            "fit drift shops.csv --target sales --time price --drop shop --delay 3d",
            "units of 'price'",
        ),
        ("fit drift shops.csv --target sales --time shop", "Column 'shop'"),
        ("predict shops.csv shops.csv", "not a taskwise model"),
        ("predict nothing shops.csv", "No such file"),
    ],
)
def test_bad_input_gets_status_2_and_one_line(run, shops, command, cause):
    shops.assign(flag=np.arange(160) % 2).to_csv("shops.csv", index=False)
    result = run(command)
    assert (result.status, result.out) == (2, "")
    assert result.err.count("\n") == 1
    assert cause in result.err


def test_demo_fits_80_columns(run):
    result = run("demo")
    assert (result.status, result.err) == (0, "")
    assert "7,185 rows, 160 groups" in result.out
    assert "Quantiles of foodexp" in result.out
    assert max(map(len, result.out.splitlines())) <= 80


@pytest.mark.parametrize(
    "command",
    [
        "",
        "demo",
        "fit",
        "fit groups",
        "fit quantiles",
        "fit costs",
        "fit drift",
        "predict",
        "update",
    ],
)
def test_help_has_examples(run, command):
    result = run(f"{command} --help")
    assert result.status == 0
    assert f"taskwise {command}" in result.out.partition("Examples:")[2]


def test_help_version_and_completion_load_nothing_heavy():
    code = """
import os, sys
from taskwise.cli import main
main(["--version"]), main(["fit", "groups", "--help"])
assert not {"numpy", "pandas", "sklearn", "numba", "matplotlib"} & set(sys.modules)
os.environ.update(_TASKWISE_COMPLETE="complete_bash", COMP_WORDS="taskwise fit qu", COMP_CWORD="2")
main([])
"""
    lines = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=os.environ
    ).splitlines()
    assert lines[0].startswith("taskwise 0.")
    assert lines[-1] == "quantiles"


def test_compilation_is_announced_once(capsys, monkeypatch):
    from numba import njit

    monkeypatch.setattr(terminal, "_noticed", threading.Event())
    with terminal.showing_progress():
        njit(lambda: 1)()
        njit(lambda: 2)()
    assert capsys.readouterr().err.count("Compiling") == 1


def test_a_long_fit_writes_its_stage_to_a_log(monkeypatch):
    lines = queue.Queue()
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", 0.01)
    monkeypatch.setattr(terminal, "say", lines.put)
    with terminal.showing_progress(), stage("Fitting"), stage("Boosting", 3) as advance:
        advance()
        seen = iter(lambda: lines.get(timeout=30), None)
        assert any(line.endswith("s: Fitting > Boosting (1 of 3)") for line in seen)


def test_the_location_is_chosen_on_the_command_line(run, shops):
    content = strict_json(
        run("fit quantiles shops.csv --target sales --task shop --location trees --json")
    )
    assert content["location"] == "trees"
    assert table(content, "drivers").index.tolist() == ["price", "shop", "size"]
