"""Writers that are killed, or that meet."""

import os
import subprocess
import sys
import threading

import pytest

from taskwise.cli.destinations import check_destinations
from taskwise.io.locks import exclusive
from taskwise.io.writing import atomic_write

KILLED = """
import os, sys
from taskwise.io.writing import atomic_write
with atomic_write(sys.argv[1]):
    os._exit(9)
"""


def test_the_next_write_clears_the_draft_of_a_killed_one_but_not_of_a_living_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "a"], check=False)
    assert len(os.listdir(tmp_path)) == 1
    with atomic_write(tmp_path / "a") as slow:
        with atomic_write(tmp_path / "b") as quick:
            quick.write(b"b")
        slow.write(b"a")
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a": "a", "b": "b"}


def test_no_change_to_a_file_is_lost_to_another(tmp_path):
    (path := tmp_path / "count").write_text("0")

    def add_ten():
        for _ in range(10):
            with exclusive(path, lambda: None), atomic_write(path) as file:
                file.write(b"%d" % (int(path.read_text()) + 1))

    threads = [threading.Thread(target=add_ten) for _ in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert path.read_text() == "40"


def test_an_output_may_not_be_the_input_under_another_name(tmp_path):
    (tmp_path / "rows.csv").touch()
    (tmp_path / "ROWS.csv").hardlink_to(tmp_path / "rows.csv")  # as a disk that ignores case has it
    for outputs in (["ROWS.csv"], ["out", "OUT"]):
        with pytest.raises(ValueError, match="named twice"):
            check_destinations([tmp_path / each for each in outputs], [tmp_path / "rows.csv"])
