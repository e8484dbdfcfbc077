"""Parquet as other programs write it. Each case is read in memory, and as for a cluster."""

import datetime
from decimal import Decimal

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from taskwise.io import parquet
from taskwise.io.cells import Notation
from taskwise.io.folders import read_for_cluster
from taskwise.io.roles import Roles, read_for_fit

AS_FEATURE, AS_TASK = Roles("y"), Roles("y", task="x")
AS_CATEGORY = Roles("y", categorical=["x"])


@pytest.fixture
def write(tmp_path):
    def write(name, x=None, **options):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        columns = {"y": [1.0, 2.0, 4.0]} | ({} if x is None else {"x": x})
        pq.write_table(pa.table(columns), path, **options)

    return write


@pytest.fixture(params=["memory", "cluster"])
def read_x(request, tmp_path):
    def read_x(roles=AS_FEATURE, name=""):
        if request.param == "memory":
            X = read_for_fit(tmp_path / name, roles, Notation()).X
        else:
            with dask.config.set(scheduler="synchronous"):
                X = read_for_cluster(tmp_path / name, roles, Notation()).X.compute()
        assert list(X) == ["x"]
        return [None if pd.isna(value) else value for value in X["x"].tolist()]

    return read_x


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (pa.array([1, 2, 3]), pa.array([1.5, 2, 3])),
        (pa.array([1, 2, 3], pa.float32()), pa.array([1_700_000_001, 2, 3])),
        (pa.array([1, 2, 3], pa.int8()), pa.array([1000, 2, 3])),
        (pa.array([Decimal("1.5")] * 3), pa.array([1000, 2, 3])),
        (pa.array([Decimal("1.5")] * 3), pa.array([Decimal("10.25")] * 3)),
        (pa.nulls(3), pa.array(["a", "b", "a"])),
        (pa.array(["a", "b", "a"]).dictionary_encode(), pa.array(["c", "a", "a"], pa.large_utf8())),
        (pa.array(list("aba")).dictionary_encode(), pa.array(list("cca")).dictionary_encode()),
    ],
)
def test_types_widen(write, read_x, first, second):
    write("a.parquet", first)
    write("b.parquet", second)
    assert read_x() == first.to_pylist() + second.to_pylist()


@pytest.mark.parametrize("first", [[True, False, True], ["a", "b", "c"]])
def test_a_number_against_another_kind_names_both_parts(write, read_x, first):
    write("a.parquet", first)
    write("b.parquet", [5, 0, 1])
    with pytest.raises(ValueError, match=r"'x' is \w+ in .*a.parquet', but int64 in .*b.parquet"):
        read_x()


def test_ids_are_not_rounded_to_fit_another_parts_floats(write, read_x):
    write("a.parquet", [1.0, 2.0, 3.0])
    write("b.parquet", [2**53 + 1, 0, 1])
    with pytest.raises(ValueError, match=r"b\.parquet', and cannot be read exactly"):
        read_x(AS_TASK)


def test_folder_names_are_kept_as_typed(write, read_x):
    for name in ("007", "7", "a%2Fb"):
        write(f"x={name}/part.parquet")
    assert read_x(AS_TASK) == list(np.repeat(["007", "7", "a/b"], 3))


def test_years_in_folder_names_are_numbers_and_a_null_folder_is_missing(write, read_x):
    for name in ("2023", "2024", "__HIVE_DEFAULT_PARTITION__"):
        write(f"x={name}/part.parquet")
    assert read_x() == [2023] * 3 + [2024] * 3 + [None] * 3


def test_a_folders_column_that_is_also_in_the_files(write, read_x):
    write("x=7/part.parquet", [7, 7, 7])
    assert read_x(AS_TASK) == [7, 7, 7]


@pytest.mark.parametrize("given", ["run=5", "run=5/part.parquet"])
def test_folders_above_the_path_give_no_column(write, read_x, given):
    write("run=5/part.parquet", [1, 2, 3])
    assert read_x(name=given) == [1, 2, 3]


@pytest.mark.parametrize("start", [2**53, 10**25])
@pytest.mark.parametrize("scale", [0, 10])
def test_long_decimal_ids_stay_apart(write, read_x, start, scale):
    ids = [0, start, start + 1]
    write("a.parquet", pa.array(map(Decimal, ids), pa.decimal128(38, scale)))
    assert read_x(AS_TASK) == ids


def test_decimals_with_a_fraction_get_the_nearest_float(write, read_x):
    write("a.parquet", pa.array(map(Decimal, ["0.3", "1e-7", "12"]), pa.decimal128(20, 9)))
    assert read_x() == [0.3, 1e-7, 12]


def test_long_ids_with_a_gap_stay_apart(write, read_x):
    write("a.parquet", [2**53, None, 2**53 + 1])
    assert read_x(AS_CATEGORY) == [2**53, None, 2**53 + 1]


def test_text_stored_as_bytes(write, read_x):
    write("a.parquet", [b"a", b"b", b"a"])
    assert read_x(AS_TASK) == ["a", "b", "a"]


def test_the_last_date_as_int96(write, read_x):
    days = [datetime.datetime(year, 12, 31) for year in (2023, 2024, 9999)]
    write("a.parquet", days, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_x() == days


def test_parts_and_row_groups_come_in_the_order_written(write, read_x, monkeypatch):
    monkeypatch.setattr(parquet, "_PART_BYTES", 1)
    for part in (1, 2, 10):
        write(f"part.{part}.parquet", [part, part + 0.25, part + 0.5], row_group_size=2)
    assert read_x() == [1, 1.25, 1.5, 2, 2.25, 2.5, 10, 10.25, 10.5]


def test_a_named_range_index_is_a_column(read_x, tmp_path):
    pd.DataFrame({"y": [1, 2, 4]}, pd.RangeIndex(5, 8, name="x")).to_parquet(tmp_path / "a.parquet")
    assert read_x() == [5, 6, 7]
