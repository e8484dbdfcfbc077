import io
import zipfile

import numpy as np
import pytest

from tests.io.conftest import ROLES, workbook

HEAD = ["shop", "x", "sales"]
SHEET = "xl/worksheets/sheet2.xml"


def edited(content, *changes):
    """The workbook with ``old`` replaced by ``new`` in the member ``name``, or in all of them."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(result, "w") as target:
        for member in source.namelist():
            text = source.read(member).decode().replace("<v></v>", "<v/>").replace(" />", "/>")
            for name, old, new in changes:
                assert old in text or name != member
                text = text.replace(old, new) if name in (member, None) else text
            target.writestr(member, text)
    return result.getvalue()


@pytest.fixture
def read_book(read):
    return lambda content, roles=ROLES: read(content, roles, name="data.xlsx")


def test_not_available_is_missing(read_book):
    with pytest.warns(UserWarning, match="row 3: '#N/A' counts as missing"):
        table = read_book(workbook([HEAD, ["a", 1.5, 1], ["a", "#N/A", 2]]))
    np.testing.assert_equal(table["x"], [1.5, np.nan])
    assert read_book(workbook([HEAD, ["a", "big", 1], ["a", "#N/A", 2]]))["x"] == ["big", None]


def test_an_error_among_labels_is_refused_unless_the_column_is_dropped(read_book):
    content = workbook([HEAD, ["a", "big", 1], ["a", "#REF!", 2]])
    with pytest.raises(ValueError, match="'x', row 3: '#REF!'"):
        read_book(content)
    assert read_book(content, ROLES._replace(drop=["x"]))["sales"] == [1, 2]


def test_formulas(read_book):
    content = workbook([HEAD, ["a", 0, 1], ["a", "=B2*2", 2]])
    zero = (SHEET, "<v/>", "<v>0</v>")
    for never_calculated in (content, edited(content, zero)):
        with pytest.raises(ValueError, match=r"'x', row 3 .* never calculated. Open .* save it"):
            read_book(never_calculated)
    saved = ("xl/workbook.xml", 'fullCalcOnLoad="1"', "")
    assert read_book(edited(content, zero, saved))["x"] == [0, 0]
    empty_text = edited(content, (SHEET, 'r="B3"', 'r="B3" t="str"'), saved)
    np.testing.assert_equal(read_book(empty_text)["x"], [0, np.nan])


def test_a_sheet_that_understates_its_size(read_book):
    content = edited(workbook([HEAD, ["a", 1, 1], ["a", 2, 2]]), (SHEET, "A1:C3", "A1:C2"))
    assert read_book(content)["x"] == [1, 2]


STRICT = [
    (None, f"http://schemas.openxmlformats.org/{old}", f"http://purl.oclc.org/ooxml/{new}")
    for old, new in [
        ("spreadsheetml/2006/main", "spreadsheetml/main"),
        ("officeDocument/2006/relationships", "officeDocument/relationships"),
    ]
]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ([(SHEET, "</sheetData>", "")], "damaged"),
        ([(SHEET, "<v>1</v>", "<v>one</v>")], "damaged"),
        ([("xl/styles.xml", "<fill><patternFill/></fill>", "<fill/>")], "styles"),
        ([("xl/styles.xml", "<cellStyle ", '<cellStyle xxid="1" ')], "styles"),
        (STRICT, "Strict Open XML"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read_book, changes, cause):
    with pytest.raises(ValueError, match=f"{cause}.* save it as"):
        read_book(edited(workbook([HEAD, ["a", 1, 1]]), *changes))
