"""``taskwise check``, and ``predict --explain``."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def saved(run, shops):
    shops = pd.concat([shops.assign(price=shops["price"] + at / 100) for at in range(3)])
    shops["sales"] += np.random.default_rng(0).normal(size=len(shops))
    shops = shops.rename(columns={"size": "<b>size"})
    shops[::2].to_csv("old.csv", index=False)
    command = "fit quantiles old.csv --target sales --categorical shop --save m --save-without-rows"
    assert run(command).status == 0
    return shops[1::2].reset_index(drop=True)


def test_rows_like_the_old_pass_with_or_without_their_targets(run, saved):
    saved.assign(sales=saved["sales"].mask(saved.index < 40)).to_csv("new.csv", index=False)
    result = run("check m new.csv")
    assert (result.status, result.err) == (0, "")
    assert result.out.startswith("Check of 240 new rows: no problems")
    assert "On the 200 rows with a value of sales" in result.out
    saved.drop(columns="sales").to_csv("new.csv", index=False)
    assert "No row has a value of sales" in run("check m new.csv").out
    assert run("check m new.csv --target paid").status == 2


def test_a_problem_gives_status_one_and_a_page(run, saved):
    broken = saved.assign(price=100 * saved["price"], **{"<b>size": ""})
    broken.rename(columns={"sales": "paid"}).to_csv("new.csv", index=False)
    result = run("check m new.csv --target paid --json --report check.html")
    content = json.loads(result.out)
    assert result.status == 1
    assert [each.split(" is ")[0] for each in content["problems"][:3]] == [
        "Column 'price'",
        "Column '<b>size'",
        "The pinball loss",
    ]
    assert {each["column"]: each["missing"] for each in content["tables"]["columns"]}[
        "<b>size"
    ] == 1
    page = Path("check.html").read_text()
    assert "price: a problem" in page
    assert "<b>size" not in page
    assert "'<b>size' is empty in 240 rows" in run("predict m new.csv").err


def test_predict_gives_each_rows_main_reasons_in_words(run, saved):
    saved.assign(price=[2.0, -2.0] * 120).to_csv("new.csv", index=False)
    table = run("predict m new.csv --explain 2").csv()
    assert table.columns[-3:].tolist() == ["prediction", "reason_1", "reason_2"]
    assert table["reason_1"][0].startswith("price is 2, which raises the prediction by ")
    assert table["reason_1"][1].startswith("price is -2, which lowers the prediction by ")
    best = table[table["shop"] == "007"]
    assert (best["reason_1"] + best["reason_2"]).str.contains("shop is 007, which raises").all()
