import numpy as np
import pandas as pd
import pytest

from benchmarks.school import as_fractions, read_school
from reproduce.mz_table1 import blend_on_test_rows, one_loop
from taskwise.metrics import explained_variance


def test_the_papers_protocol_on_the_first_standard_split(data_folder):
    X, y = read_school(data_folder)
    X, y = as_fractions(X), y.to_numpy(float)
    test = pd.read_csv(data_folder / "school_splits.csv").iloc[:, 0].to_numpy(bool)
    singles = [one_loop(coupling).fit(X[~test], y[~test]).predict(X[test]) for coupling in (0, 0.1)]
    blend = blend_on_test_rows(*singles, y[test], X["school"][test].to_numpy())
    best_single = max(explained_variance(y[test], single) for single in singles)
    # Looking at the test rows is worth more than a point.
    assert explained_variance(y[test], blend) > best_single + 0.01 > 0.36


def test_algorithm_4_finds_each_schools_exact_weight():
    first, second, y = np.ones(2), np.zeros(2), np.array([0.25, 3.0])
    assert blend_on_test_rows(first, second, y, np.array([7, 9])) == pytest.approx([0.25, 1.0])
