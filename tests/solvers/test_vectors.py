import numpy as np
import pytest
from numba import njit

from taskwise.solvers.bare import bare
from taskwise.solvers.vectors import add_exactly, add_scaled, dot, rotate, set_scaled


def use_all(rows, size):
    rows = bare(rows)
    set_scaled(rows[0][:size], 0.3, rows[1])
    add_scaled(rows[1][:size], -1.7, rows[2])
    rotate(rows[2][:size], rows[3][:size], 0.6, 0.8)
    add_exactly(rows[4][:size], rows[5][:size], 1e-20, rows[6])
    return dot(rows[0][:size], rows[3])


use_all_compiled = njit(use_all)


@pytest.mark.parametrize("size", [0, 1, 3, 4, 5, 8, 11])
def test_compiled_vectors_equal_numpys_and_touch_nothing_beyond_their_length(size):
    expected = np.random.default_rng(size).normal(size=(7, 12))
    expected[5] = 0.0
    found = expected.copy()
    assert use_all_compiled(found, size) == pytest.approx(use_all(expected, size), rel=1e-12)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    np.testing.assert_array_equal(found[5, :size], 1e-20 * found[6, :size])  # all that was lost
