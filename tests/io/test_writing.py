import csv

import pandas as pd
import pytest

from taskwise.io.writing import atomic_write, write_csv


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    path = tmp_path / "out"
    path.write_bytes(b"old")

    def interrupted():
        with atomic_write(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_links_and_permissions_survive(tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
    assert real.read_bytes() == b"new"
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("name", "message"), [(".", "is a folder"), ("no/out", "no folder")])
def test_impossible_paths(tmp_path, name, message):
    with pytest.raises(ValueError, match=message):
        write_csv(pd.DataFrame({"x": [1]}), tmp_path / name)


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", "a\r=1", "-1.5", "-1,5", "é", None]
    write_csv(pd.DataFrame({"=name": cells, "x": -0.1}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        text, numbers = zip(*csv.reader(file), strict=True)
    assert text == (
        *("'=name", "'=1+1", "'+A1", "'-1+1", "'@SUM(A1)", "'\t=1"),
        *("a\r=1", "-1.5", "-1,5", "é", ""),
    )
    assert set(numbers[1:]) == {"-0.1"}
