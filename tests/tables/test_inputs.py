import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from taskwise.tables.data import Data
from taskwise.tables.inputs import find_column, find_columns
from taskwise.tables.schema import Schema
from taskwise.tables.tasks import TaskIndex, task_folds

FRAME = pd.DataFrame({"school": ["a", "b", "a"], "age": [1.0, 2.0, 3.0]}, index=[7, 7, 2])


def test_rows_of_zero_weight_are_dropped():
    rows = Data.read(FRAME, [4, 5, 6], [2, 0, 1])
    assert rows.frame["age"].tolist() == [1, 3]
    assert rows.y.tolist() == [4, 6]


def test_columns_are_matched_by_name_and_arrays_by_position():
    schema, expected = Schema(("school", "age")), FRAME.reset_index(drop=True)
    for table in (FRAME.assign(extra=0)[["extra", "age", "school"]], FRAME.to_numpy()):
        assert schema.read(table).equals(expected)
    with pytest.raises(ValueError, match="lacks 1 column seen in fit: 'age'"):
        schema.read(FRAME[["school"]])


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        (pd.Series([1, np.nan, np.inf], name="score"), None, "'score' is missing.* in 2 rows"),
        (["1", "2", "high"], None, "must hold numbers.*'high'"),
        ([1, 2], None, "has 2 values, but X has 3 rows"),
        ([1, 2, 3], [1, np.nan, 1], "sample_weight is missing.* in 1 row"),
        ([1, 2, 3], [1, -1, 1], "sample_weight is negative in 1 row"),
        ([1, 2, 3], [0, 0, 0], "zero in every row"),
    ],
)
def test_bad_targets_and_weights(y, weights, message):
    with pytest.raises(ValueError, match=message):
        Data.read(FRAME, y, weights)


def test_finding_columns():
    assert find_column(FRAME, -1, "task") == "age"
    assert find_columns(FRAME, "all", "linear", exclude=["school"]) == ["age"]
    with pytest.raises(ValueError, match="Did you mean 'school'"):
        find_column(FRAME, "Schol", "task")
    with pytest.raises(ValueError, match="one column of X, not a list"):
        find_column(FRAME, ["school"], "task")


def test_task_labels_never_merge():
    column = pd.Series([1, "1", "007", 7, 1], name="store")
    tasks = TaskIndex.learn(column)
    assert len(tasks) == 4
    assert tasks.labels[tasks.codes(column)].tolist() == column.tolist()
    with pytest.warns(UserWarning, match="'store' holds 1 task not seen in fit: '7'"):
        assert tasks.codes(pd.Series(["7"], name="store")).tolist() == [-1]
    with pytest.raises(ValueError, match=r"'store' is missing.* in 1 row"):
        TaskIndex.learn(pd.Series(["a", None], name="store"))


def test_folds_are_even_and_ignore_task_numbers():
    codes = np.random.default_rng(0).integers(30, size=100)
    folds = task_folds(codes, 5, 0)
    table = pd.crosstab(codes, folds)
    assert (table.max(axis=1) - table.min(axis=1)).max() == 1
    assert table.sum().tolist() == [20] * 5
    assert_array_equal(task_folds(29 - codes, 5, 0), folds)
