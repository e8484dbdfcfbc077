import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from taskwise.tables.encoding import Encoding, column_name
from taskwise.tables.inputs import as_frame


def learn(frame, weights=None, **options):
    weights = np.ones(len(frame)) if weights is None else weights
    return Encoding.learn(frame, list(frame.columns), weights, **options)


@pytest.fixture
def mixed():
    return pd.DataFrame(
        {
            "age": [10.0, np.nan, 30.0, 20.0],
            "sex": ["m", "f", "f", "f"],
            "town": ["b", "a", None, "c"],
        }
    )


def test_terms_and_values(mixed):
    encoding = learn(mixed, standardize=False)
    names = ["age", "age[missing]", "sex[m]", "town[a]", "town[b]", "town[c]", "town[missing]"]
    assert [term.name for term in encoding.terms] == names
    assert_allclose(
        encoding.transform(mixed)[1:3], [[20, 1, 0, 1, 0, 0, 0], [30, 0, 0, *[1 / 3] * 3, 1]]
    )
    assert encoding.reference_level("sex") == "f"


def test_weights_equal_repeated_rows(mixed):
    weights = np.array([1, 3, 2, 1])
    repeated = mixed.loc[mixed.index.repeat(weights)]
    assert_allclose(learn(mixed, weights).transform(mixed), learn(repeated).transform(mixed))


def test_polars_and_object_arrays_give_the_same_array(mixed):
    expected = learn(mixed).transform(mixed)
    polars = pl.from_pandas(mixed).with_columns(pl.col("sex").cast(pl.Categorical))
    for table in (polars, mixed.to_numpy(), mixed.to_numpy().tolist()):
        frame = as_frame(table)
        assert_allclose(learn(frame).transform(frame), expected)


def test_unknown_categories_are_average_with_one_warning(mixed):
    new = pd.DataFrame({"age": [20.0], "sex": ["x"], "town": ["z"]})
    with pytest.warns(UserWarning, match="'x' in column 'sex'; 'z' in column 'town'") as caught:
        encoded = learn(mixed).transform(new)
    assert len(caught) == 1
    assert_allclose(encoded[0, 2:6], 0)


def test_constant_and_empty_columns_are_zero():
    frame = pd.DataFrame({"constant": [0.1] * 7, "empty": np.nan, "word": "same"})
    assert not learn(frame).transform(frame).any()


def test_declared_codes_and_categorical_order():
    size = pd.Categorical(["big", "small", "big"], categories=["unused", "small", "big"])
    encoding = learn(pd.DataFrame({"code": [3, 1, 2], "size": size}), categorical=["code"])
    assert [term.name for term in encoding.terms] == ["code[1]", "code[2]", "code[3]", "size[big]"]


def test_dates_count_days_whatever_their_type():
    days = [datetime.date(1970, 1, 3), datetime.date(1970, 2, 1)]
    encoding = learn(pd.DataFrame({"day": days}), standardize=False)
    assert_array_equal(encoding.transform(pd.DataFrame({"day": pd.to_datetime(days)})), [[2], [31]])
    with pytest.raises(ValueError, match="'day' held dates in fit"):
        encoding.transform(pd.DataFrame({"day": [2, 31]}))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"id{row}" for row in range(30)], "'c' has 30 different values.*looks like an id"),
        ([str(row % 15) for row in range(90)] + ["n/a"], "'c' holds numbers, and also 'n/a'"),
        ([f"k{row % 1001}" for row in range(5000)], "'c' has 1,001 categories"),
        ([1.0, np.inf, -np.inf], "'c' is infinite in 2 rows"),
    ],
)
def test_unusable_columns_are_named(values, message):
    with pytest.raises(ValueError, match=message):
        learn(pd.DataFrame({"c": values}))


def test_an_arrays_columns_have_one_name_whichever_integer_pandas_gives():
    assert [column_name(label) for label in (1, np.int64(1), "1")] == ["x1", "x1", "1"]
