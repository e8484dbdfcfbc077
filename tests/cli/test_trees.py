"""``fit groups --trees``."""

import pytest

import taskwise
from taskwise.datasets import load_hsb82


@pytest.mark.parametrize("choice", ["on", "off"])
def test_the_flag_insists_and_the_output_says_what_trees_add(run, choice):
    load_hsb82()[["school", "ses", "sx", "m_ach"]][:600].to_csv("rows.csv", index=False)
    flags = f"--trees {choice} --outliers none --save m.tw"
    result = run(f"fit groups rows.csv --target m_ach --task school {flags}")
    assert result.status == 0, result.err
    assert taskwise.load("m.tw").trees_ == ("Boosted trees" in result.out) == (choice == "on")
