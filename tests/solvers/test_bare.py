from typing import NamedTuple

import numpy as np
import pytest
from numba import njit

from taskwise.solvers.bare import bare


class Pair(NamedTuple):
    cube: np.ndarray
    bytes: np.ndarray


def mix(pair, out):
    pair, out = bare((pair, out))
    for i in range(len(pair.cube)):
        plane, tail = pair.cube[i], pair.cube[1:][0, 2][1:99]
        out[i, 0] = plane[2, 1] + pair.cube[i, 1][pair.bytes[i]] + plane.shape[1]
        out[i, 1] = tail[len(tail) - 1] + len(pair.cube[:i]) + len(pair.bytes[1:2])


def test_bare_arrays_are_indexed_as_numpy_does():
    pair = Pair(np.random.default_rng(0).normal(size=(3, 4, 5)), np.array([4, 0, 2], np.uint8))
    expected, found = np.zeros((3, 2)), np.zeros((3, 2))
    mix(pair, expected)
    njit(mix)(pair, found)
    assert expected.all()
    np.testing.assert_array_equal(found, expected)


def test_an_array_with_gaps_between_its_elements_is_refused():
    with pytest.raises(Exception, match="Only a C-ordered array"):
        njit(lambda values: bare(values)[1])(np.arange(6.0)[::2])
