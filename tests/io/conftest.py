import io

import openpyxl
import pytest

from taskwise.io.cells import Notation
from taskwise.io.roles import Roles, read_for_fit

ROLES = Roles("sales", task="shop")


@pytest.fixture
def read(tmp_path):
    def read(content, roles=ROLES, *, name="data.csv", kind="numbers", **notation):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        data = read_for_fit(path, roles, Notation(**notation), kind)
        return {name: column.tolist() for name, column in data.X.join(data.y).items()}

    return read


def column_of(*cells):
    """A file whose column x holds these cells."""
    return "shop;x;sales\n" + "".join(f"Elm;{cell};{row}\n" for row, cell in enumerate(cells))


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()
