import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from taskwise.tables.data import Data
from taskwise.tables.formulas.coding import Block, code_formula
from taskwise.tables.formulas.learning import Learner, tally_derived
from taskwise.tables.formulas.terms import read_formula
from taskwise.tables.partitions import read_rows
from taskwise.tables.response import Response
from taskwise.tables.schema import Schema
from taskwise.tables.tallies import Tally

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=120),
        "x": RNG.gamma(3, size=120),
        "z": RNG.normal(2000, 5, size=120),
        "k": RNG.integers(1, 4, 120),
        "a": RNG.choice(["p", "q", "r"], 120),
        "b": RNG.choice(["no", "yes"], 120),
        "c": RNG.choice(["u", "v", "w"], 120),
    }
)
FORMULAS = [
    "a * b * x",
    "a:b + b + a",
    "a / b / x",
    "b / a",
    "b:x + a",
    "0 + a * x",
    "x + b + a - 1",
    "-1 + x:a + z",
    "a:b",
    "(a + b + x)^2 - a:b",
    "(a + x) * (b + c)",
    "(a + b) / x + c %in% a",
    ". - k",
    ".^2 - c:k",
    "x + (z - 1) + 1 - (x - z)",
    "x * z + I(x^2) + I((z - 2000)/10 - -x^2):b",
    "poly(x, 3) * b + poly(z, degree = 2):a",
    "poly(x, 2, raw = TRUE) + poly(z, 1)",
    "scale(log(x)) * scale(z, scale = FALSE) + scale(k, center = FALSE) + I(x - mean(x)):a",
    "sqrt(x) + exp(-x) + log(x + 1, 2) + sin(2 * pi * x) + I(x/sd(x)) + pmax(x, 2)",
]


def code(text, rows=None):
    rows = rows or Data.read(FRAME, FRAME.y)
    formula, learner = read_formula(text, rows.frame.columns), Learner(rows, is_weighted=True)
    derived = [each for variable in formula.variables for each in learner.derive(variable)]
    parts = rows.collect(lambda data: tally_derived(derived, data, data.weights, None))
    return code_formula(formula, derived, [Tally.merge(each) for each in zip(*parts, strict=True)])


def names(coding, positions=None):
    return [coding.encoding.terms[at].name for at in positions or coding.linear]


@pytest.fixture(scope="module")
def model_matrices(run_r, tmp_path_factory):
    FRAME.to_csv(path := tmp_path_factory.mktemp("formulas") / "frame.csv", index=False)
    calls = [f"write.csv(model.matrix(y ~ {f}, d), row.names = FALSE); cat('@')" for f in FORMULAS]
    printed = run_r(f"d <- read.csv('{path}', stringsAsFactors = TRUE)\n" + "\n".join(calls))
    return [pd.read_csv(io.StringIO(each)) for each in printed.split("@")[:-1]]


@pytest.mark.parametrize(("at", "text"), list(enumerate(FORMULAS)))
def test_columns_are_those_of_model_matrix_but_for_centring(model_matrices, at, text):
    theirs, coding = model_matrices[at], code(f"y ~ {text}")
    has_intercept = read_formula(text, FRAME.columns).fixed.has_intercept
    spelt = [name.replace("[", "").replace("]", "") for name in names(coding)]
    assert ["(Intercept)"] * has_intercept + spelt == list(theirs.columns)

    scales = [coding.encoding.terms[at].scale for at in coding.linear]
    ours = coding.encoding.transform(FRAME)[:, list(coding.linear)] * scales
    theirs = theirs.to_numpy()
    for j, difference in enumerate((ours - theirs[:, int(has_intercept) :]).T, has_intercept):
        earlier = theirs[:, :j] / np.linalg.norm(theirs[:, :j], axis=0)
        left = difference - earlier @ np.linalg.lstsq(earlier, difference)[0]
        assert_allclose(left, 0, atol=1e-9 * np.abs(theirs[:, j]).max())


def test_factor_makes_the_column_itself_a_category():
    assert names(code("factor(k) * b")) == ["k[2]", "k[3]", "b[yes]", "k[2]:b[yes]", "k[3]:b[yes]"]
    assert names(code("relevel(a, ref = 'r') + factor(k, levels = c(3, 2))")) == [
        *["a[p]", "a[q]"],
        *["k[2]", "k[1]"],
    ]
    both = code("factor(k) + (k | a)")
    assert names(both) == ["k[2]", "k[3]"]
    assert names(both, both.blocks[0][0].slopes) == ["k"]


def test_comparisons_are_categories():
    coding = code("I(x > 2 & a == 'q')")
    assert names(coding) == ['I(x > 2 & a == "q")[True]']
    flags = (FRAME.x > 2) & (FRAME.a == "q")
    assert_allclose(coding.encoding.transform(FRAME)[:, 0], flags - flags.mean())


def test_random_terms():
    formula = read_formula("y ~ x + (x | a/b) + (1 | c:a) + (0 + z | b:a)", FRAME.columns)
    assert formula.groupings == (("a",), ("a", "b"), ("c", "a"))
    apart, written_out = code("x + (x || a)"), code("x + (0 + x | a) + (1 | a)")
    assert apart.blocks == written_out.blocks == ((Block(True, ()), Block(False, (1,))),)
    assert_allclose(apart.encoding.transform(FRAME)[:, 1], FRAME.x / FRAME.x.std(ddof=0))
    whole = code("(0 + b | a)")
    assert names(whole, whole.blocks[0][0].slopes) == ["b[no]", "b[yes]"]


def test_a_dot_leaves_out_columns_with_other_roles():
    formula = read_formula("log(x) ~ . + offset(z) + (1 | a:b)", FRAME.columns, reserved=["y"])
    assert [term[0].name for term in formula.fixed.terms] == ["k", "c"]


def test_a_curve_brings_its_lines():
    coding = code("s(x, by = b) + s(log(z), k = 5) + k")
    assert [curve.name for curve in coding.curves] == ["s(x):b[no]", "s(x):b[yes]", "s(log(z))"]
    assert names(coding, coding.lines) == ["x:b[no]", "x:b[yes]", "log(z)"]


def test_trials_need_no_successes_where_they_are_written_as_a_difference():
    assert read_formula("cbind(k, z - k) ~ x", FRAME.columns).columns == ["x", "z"]
    assert read_formula("cbind(k, z) ~ x", FRAME.columns).columns == ["x", "k", "z"]


def test_partitions_and_frequencies_learn_what_the_rows_would():
    dd = pytest.importorskip("dask.dataframe")
    text, copies = "poly(x, 3) * a + scale(log(z))", FRAME.loc[FRAME.index.repeat(FRAME.k)]
    expected = code(text, Data.read(copies, copies.y)).encoding.transform(FRAME)
    parts = dd.from_pandas(FRAME.sort_values("a"), npartitions=4, sort=False)
    coding = code(text, read_rows(parts, parts.y, parts.k))
    assert_allclose(coding.encoding.transform(FRAME), expected, atol=1e-8)


def test_backticks_dots_and_other_scripts_in_names():
    formula = read_formula(
        "`my y` ~ Sepal.Length:`a + b` + größe", ["my y", "Sepal.Length", "a + b", "größe"]
    )
    assert formula.columns == ["größe", "Sepal.Length", "a + b"]


@pytest.mark.parametrize(
    ("text", "message", "marked"),
    [
        ("y ~ x + Z", "not a column. Did you mean 'z'", "Z"),
        ("y ~ x + (1 | a", "never closed", "("),
        ("y ~ x +", "lacks a term at its end", ""),
        ("y ~ x z", "lacks an operator", "z"),
        ("y ~ x + 2", "Arithmetic goes inside I", "2"),
        ("y ~ x ~ z", "stray|one ~|cannot stand", "y ~ x"),
        ("y ~ ns(x, 3)", r"Write s\(x\)", "ns(x, 3)"),
        ("y ~ poly(x, 1.5)", "whole number", "1.5"),
        ("y ~ s(x, z)", "cannot take this argument", "z"),
        ("y ~ s(a, bs = 're')", r"\(1 \| group\)", "'re'"),
        ("y ~ a * s(x)", "by = a", "s(x)"),
        ("y ~ x * (1 | a)", "by itself", "1 | a"),
        ("y ~ (1 | a + b)", "A grouping is", "a + b"),
        ("y ~ (1 | a) + (x | a)", "repeats an effect", "x | a"),
        ("y ~ ar1(k | a) + ar1(x | a)", "one process", "ar1(x | a)"),
        ("y ~ ar1(k + x | a)", "one column of times", "k + x"),
        ("y ~ ar1(k | a/b)", "one grouping", "a/b"),
        ("y ~ (1 | a) + ar1(k)", "whose series", "ar1(k)"),
        ("y ~ x:ar1(k | a)", "term by itself", "ar1(k | a)"),
        ("y ~ x + y", "on the right", "y"),
        ("y ~ 0", "neither", "0"),
        ("y ~ I(__import__('os'))", "no function __import__", "__import__('os')"),
        ("y ~ x[0]", "cannot hold", "["),
    ],
)
def test_an_error_points_at_the_term(text, message, marked):
    with pytest.raises(ValueError, match=message) as caught:
        read_formula(text, FRAME.columns)
    *_, line, pointer = str(caught.value).splitlines()
    assert line[pointer.index("^") : len(pointer)] == marked


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(y)", r"log\(y\) is not a finite number in \d+ rows, such as where y = -"),
        ("log(a)", "'a' must hold numbers"),
        ("poly(k, 3)", "more than 3 different values"),
        ("s(a)", "needs numbers"),
        ("relevel(a, 'x')", "its levels are 'p', 'q', 'r'"),
        ("I(x > 0)", "only the level True"),
    ],
)
def test_rows_that_a_term_cannot_take(text, message):
    with pytest.raises(ValueError, match=message):
        code(text)


def test_formulas_past_the_limits_are_refused():
    labels = [f"x{k}" for k in range(2000)]
    assert len(read_formula(" + ".join(labels), labels).fixed.terms) == 2000
    for text in (".^9", " * ".join(labels[:40])):
        with pytest.raises(ValueError, match="limit of 5,000 terms"):
            read_formula(text, labels)
    for text in ("(" * 5000 + "x1", "-" * 5000 + "x1", ":".join(labels)):
        with pytest.raises(ValueError, match="nested more than"):
            read_formula(text, labels)


@given(st.lists(st.sampled_from([*"xay01.~+-*/:^|(),= `'", "||", "I(", "s(", "poly(", "log("])))
def test_any_text_is_read_or_refused_with_a_message(pieces):
    try:
        formula = read_formula("".join(pieces), FRAME.columns)
    except ValueError as error:
        refusal = str(error)
        assert refusal.endswith("^")
    else:
        assert set(formula.columns) <= set(FRAME.columns)


def read_with(text, X, y=None, weights=None):
    formula = read_formula(text, X.columns, has_y=y is not None)
    response = Response(formula.response.name, formula.response.expression, tuple(formula.columns))
    return read_rows(X, y, weights, Schema(tuple(formula.columns), response=response))


def test_the_target_is_the_left_side_however_it_is_given():
    X, logs = FRAME.drop(columns="x"), np.log(FRAME.x)
    for given_ in [(FRAME,), (FRAME, FRAME.x), (FRAME, logs), (X, FRAME.x)]:
        rows = read_with("log(x) ~ z", *given_)
        assert_allclose(rows.y, logs)
        assert_allclose(read_with("log(x) ~ z", *rows.arguments).y, logs)
    with pytest.raises(ValueError, match=r"y is neither log\(x\) nor a column in it"):
        read_with("log(x) ~ z", FRAME, FRAME.y)


def test_rows_with_a_gap_in_a_column_of_the_formula_are_dropped():
    dd = pytest.importorskip("dask.dataframe")
    gaps = FRAME.assign(x=FRAME.x[5:], a=FRAME.a[:-40], y=FRAME.y.mask(FRAME.k == 1), z=np.nan)
    weights, kept = (FRAME.c != "u") * 1.0, gaps[["x", "a", "y"]].notna().all(axis=1)
    rows = read_with("y ~ x + (1 | a)", gaps, weights=weights)
    assert rows.mask.tolist() == (kept & (weights > 0)).tolist()
    parts = read_with("y ~ x + (1 | a)", dd.from_pandas(gaps, npartitions=4))
    assert_allclose(np.concatenate(parts.collect(lambda data: data.y)), gaps.y[kept])
    with pytest.raises(ValueError, match="Every row has a gap"):
        read_with("y ~ z", gaps)
