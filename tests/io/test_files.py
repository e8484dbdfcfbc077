"""Files as people save them give the same table as a clean one, or a message with the cause."""

import datetime
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from taskwise.io import files
from taskwise.io.cells import Notation, tidy_text, to_numbers
from taskwise.io.roles import Roles, read_for_fit
from tests.cli.conftest import EXACT
from tests.io.conftest import ROLES, column_of, workbook

CLEAN = """\
shop,day,price,kind,sales
Elm,2024-01-31,1.5,big,1200.25
Oak,2024-02-01,-2.25,small,980
Élan,2024-03-13,3,big,2500.5
"""
EXPECTED = {
    "shop": ["Elm", "Oak", "Élan"],
    "day": [pd.Timestamp(day) for day in ("2024-01-31", "2024-02-01", "2024-03-13")],
    "price": [1.5, -2.25, 3.0],
    "kind": ["big", "small", "big"],
    "sales": [1200.25, 980.0, 2500.5],
}


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on data rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "quotes after spaces": CLEAN.replace(",big", ', "big"'),
    "title": 'Sales, by shop\n"Exported:\nMonday";a;b;c;d;e;f;g\n\n' + CLEAN,
    "title with a line break": '"Sales\nby shop"\n' + CLEAN,
    "title with a line break, CRLF": ('"Sales\nby shop",,\n' + CLEAN).replace("\n", "\r\n"),
    "title with a line break in its second cell": ',"Sales\nby shop"\n' + CLEAN,
    "title with a line break, after a space": ' "Sales\nby shop"\n' + CLEAN,
    "no final line end": CLEAN.rstrip(),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_layout_does_not_matter(read, content):
    assert read(content) == EXPECTED


def test_a_title_that_is_the_targets_name(read):
    assert read("Sales\n" + CLEAN, Roles("sales")) == EXPECTED


def test_parquet_with_its_own_types(read, tmp_path):
    frame = pd.DataFrame(EXPECTED).astype({"kind": "category"})
    frame["day"] = frame["day"].dt.date
    frame.set_index("shop").to_parquet(tmp_path / "data.PARQUET")
    assert read(None, name="data.PARQUET") == EXPECTED


def test_workbook_with_notes_a_title_and_a_number_stored_as_text(read):
    rows = [[None, *row] for row in [list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]]
    rows[1][3] = "1,5"
    content = workbook([["Notes"]], [["Sales"], [], *rows])
    assert read(content, name="data.xlsx", decimal=",") == EXPECTED


def test_workbook_labels_times_and_errors(read):
    noon, midnight = datetime.datetime(2024, 1, 2, 12), datetime.datetime(2024, 1, 3)
    rows = [["shop", "x", "sales"], ["007", noon, 1], [7, midnight, 2], ["NA", noon, 3]]
    table = read(workbook(rows), name="data.xlsx")
    assert table["shop"] == ["007", "7", "NA"]
    assert table["x"] == [noon, midnight, noon]
    with pytest.warns(UserWarning, match="Several sheets"):
        read(workbook(rows, rows), name="data.xlsx")
    with pytest.raises(ValueError, match="'sales', row 5: '#DIV/0!' is a spreadsheet error"):
        read(workbook([*rows, [1, noon, "#DIV/0!"]]), name="data.xlsx")


def test_letter_case_of_names(read):
    assert read(CLEAN, Roles("SALES", task="Shop", drop=["DAY"])).keys() == EXPECTED.keys() - {
        "day"
    }
    twice = "shop,Sales,SALES\nElm,1,2\n"
    assert read(twice, Roles("Sales", features=["shop"]))["Sales"] == [1]
    with pytest.raises(ValueError, match="'sales' could be column 'Sales' or 'SALES'"):
        read(twice)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1,5", "2,25", "3"], "row 2: '1,5' is not a number. Pass --decimal ','"),
        (["999", "1,234.5"], "row 3: '1,234.5' .* --thousands ','"),
        (["1.234,5", "2,5"], "row 2: '1.234,5' .* --decimal ',' --thousands '.'"),
        (["1\u00a0234,5", "2,5"], "row 2: .* --decimal ',' --thousands ' '"),
        (["1,234", "5"], "--decimal ',' if the comma marks decimals, or --thousands ','"),
        (["12 kg", "13 kg", "9.5 kg"], "row 2: '12 kg' .* remove the units"),
        (["$12", "-$1,300"], r"row 2: '\$12'"),
        (["12%", "7%"], "row 2: '12%'"),
        (["1", "2", "ten", "3"], "row 4: 'ten' .* --categorical"),
        (["0", "0", "0", "none", "nil"], "row 5: 'none'"),
        (["1", "inf"], "row 3: 'inf'"),
        (["1", "1e999"], "row 3: '1e999' is not a finite"),
    ],
)
def test_numbers_never_become_categories(read, cells, message):
    with pytest.raises(ValueError, match=f"Column 'x'.*{message}"):
        read(column_of(*cells))


@pytest.mark.parametrize(
    ("cell", "notation"),
    [
        ("-1234,5", {"decimal": ","}),
        ("-1,234.5", {"thousands": ","}),
        ("-1.234,5", {"thousands": "."}),
        ("−1\u202f234,5", {"thousands": " ", "decimal": ","}),
        ("-1.2345E+03", {}),
    ],
)
def test_number_options(read, cell, notation):
    assert read(column_of(cell), **notation)["x"] == [-1234.5]


@pytest.mark.parametrize(
    ("cell", "notation"), [("1,5", {"thousands": ","}), ("1.5", {"decimal": ","})]
)
def test_a_wrong_number_option_is_not_obeyed_blindly(read, cell, notation):
    with pytest.raises(ValueError, match="--decimal"):
        read(column_of(cell), **notation)


def test_points_that_may_mark_thousands(read):
    content = column_of("987", "1.234", "2.500", "12.000")
    with pytest.warns(UserWarning, match=r"row 3: '1\.234' .* --thousands"):
        read(content)
    assert read(content, decimal=".")["x"] == [987, 1.234, 2.5, 12]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_are_read_to_the_last_bit(values):
    text = tidy_text(pd.Series(map(repr, values)))
    assert to_numbers(text, Notation(decimal=".")).tolist() == values


@pytest.mark.parametrize(
    "cells", [["y1", "y2"], ["1st", "2nd", "3rd"], ["18-24", "25-34"], ["EU", "NA"], ["1a", "1b"]]
)
def test_codes_with_digits_are_categories(read, cells):
    assert read(column_of(*cells))["x"] == cells


def test_declared_categories_booleans_and_missing_words(read):
    roles = ROLES._replace(categorical=["x"])
    assert read(column_of("01", "1", "3+"), roles)["x"] == ["01", "1", "3+"]
    assert read(column_of("TRUE", "false"))["x"] == [True, False]
    with pytest.warns(UserWarning, match="row 3: 'NA' counts as missing"):
        np.testing.assert_equal(read(column_of("1", "NA", ""))["x"], [1, np.nan, np.nan])
    with pytest.warns(UserWarning, match="both 'big' and 'Big'"):
        read(column_of("big", "Big"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings(read, encoding):
    with pytest.raises(ValueError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == EXPECTED


@pytest.mark.parametrize(
    "spelling",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d/%m/%Y %H:%M"],
)
@pytest.mark.parametrize("time", ["x", None])
def test_dates_in_another_spelling(read, spelling, time):
    days = [pd.Timestamp("2024-05-02"), *EXPECTED["day"]]
    content = column_of(*(day.strftime(spelling) for day in days))
    assert read(content, Roles("sales", time=time))["x"] == days


def test_day_and_month_that_could_swap(read):
    content = column_of("01/01/2024", "01/02/2024")
    with pytest.raises(ValueError, match=r"row 3: '01/02/2024' .* --date-format '%d/%m/%Y'"):
        read(content)
    assert read(content, date_format="%d/%m/%Y")["x"][1] == pd.Timestamp("2024-02-01")
    assert read(content, date_format="%m/%d/%Y")["x"][1] == pd.Timestamp("2024-01-02")


def test_offsets_compact_dates_and_a_stray_date(read):
    times = read(column_of("2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00+02:00"))["x"]
    assert times[1] - times[0] == pd.Timedelta(hours=1)
    compact = read(column_of("20240131"), Roles("sales", time="x"), date_format="%Y%m%d")
    assert compact["x"] == [pd.Timestamp("2024-01-31")]
    with pytest.raises(ValueError, match=r"row 4: '2024-02-30' .* --date-format"):
        read(column_of("2024-01-01", "2024-01-02", "2024-02-30"))


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        (["007", "7", "NA", "7.0"], ["007", "7", "NA", "7.0"]),
        (["7", "12"], [7, 12]),
        (["True", "False"], [True, False]),
        (["1.5", "nan"], ["1.5", "nan"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_task_labels_are_kept_as_typed(read, typed, labels):
    assert read(column_of(*typed), Roles("sales", task="x"))["x"] == labels


def test_rows_without_a_target_are_counted(read):
    with pytest.warns(UserWarning, match=r"Left out 2 rows with an empty target 'sales' .*row 5"):
        assert read(CLEAN + "Elm,2024-01-01,1,big,\n,,x,,NA\n") == EXPECTED


def test_na_as_a_class_or_as_a_gap(read):
    assert read(column_of("NA", "EU"), Roles("x"), kind="labels")["x"] == ["NA", "EU"]
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert read(column_of("0", "NA", "1"), Roles("x"), kind="labels")["x"] == [0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("shop,sales\n\n", "no rows"),
        ("Title\n" + CLEAN.replace("sales", "sale"), "no column 'sales'. Did you mean 'sale'"),
        (CLEAN.replace("kind", "price"), "2 columns are named 'price'"),
        (CLEAN.replace("1.5", "1,5"), "Row 2 has more cells"),
        ("Title\n" + CLEAN + "Elm,,1,big,2\n" * 200 + "a,1,2,3,4,5,6,7\n", "Row 206 has more"),
        (CLEAN.replace("Oak", '"Oak'), "Row 3 opens a quote"),
        ("\ufeff", "is empty"),
        (CLEAN.replace("Oak", ""), r"task column 'shop' is empty in 1 row \(first: row 3"),
        (column_of(*range(12)) + ";;66\n", "Row 14 looks like a row of totals"),
        (column_of(*range(12)) + "Total;;5.5\n", "Row 14 looks like a row of totals"),
        ("shop,sales\nElm,\n", "empty in every row"),
    ],
    ids=range(13),
)
def test_bad_files(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xlsx", "not an xlsx"), ("a.parquet", "not Parquet"), ("a.xls", "Save")],
)
def test_a_file_that_is_not_what_its_name_says(read, name, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, name=name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",shop,sales\n0,Elm,1\n", "Column 1 has no name"),
        ("shop,x,sales\nElm,,1\n", "Column 'x' is empty"),
        ("shop,sales,x\nElm,1,\nElm,2\nElm,3,4\n", "fewer cells than the header: 1, first row 3"),
    ],
)
def test_nothing_is_left_out_in_silence(read, content, message):
    with pytest.warns(UserWarning, match=message):
        read(content)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (Roles("sales", task="SALES"), "two options"),
        (Roles("sales", features=["sales"]), "cannot be one of"),
        (Roles("sales", features=["day"], drop=["kind"]), "not both"),
    ],
)
def test_roles_that_clash(read, roles, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, roles)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS", "MAX_BYTES"])
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_limits(read, tmp_path, monkeypatch, limit, name):
    pd.DataFrame(EXPECTED).to_csv(tmp_path / "data.csv", index=False)
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "data.parquet")
    monkeypatch.setattr(files, limit, 2)
    with pytest.raises(ValueError, match=f"{limit[4:].lower()}, and the limit is 2"):
        read(None, name=name)


def test_a_workbook_that_unpacks_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(ValueError, match="when unpacked"):
        read(workbook([["shop", "sales"]]), name="data.xlsx")


@pytest.mark.parametrize("name", ["school", "cps1988", "wdbc", "radon"])
def test_real_files_are_read_as_pandas_reads_them(data_folder, name):
    expected = pd.read_csv(data_folder / f"{name}.csv", **EXACT)
    target = expected.select_dtypes("number").columns[-1]
    data = read_for_fit(data_folder / f"{name}.csv", Roles(target), Notation())
    found = data.X.join(data.y)[expected.columns].reset_index(drop=True)
    assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


def test_a_very_long_cell(read):
    long = "a" * 200_000
    assert read(f"shop,sales,x\nElm,1,{long}\nElm,2,\n")["x"] == [long, None]


def test_errors_exported_from_a_spreadsheet(read):
    assert read(column_of("a", "#N/A", "b"))["x"] == ["a", None, "b"]
    for others in ("a", "1", "2024-01-31"):
        with pytest.raises(ValueError, match="'x', row 3: '#REF!' is a spreadsheet error"):
            read(column_of(others, "#REF!", others))
