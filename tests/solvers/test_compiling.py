import numpy as np
import pytest
from numba import NumbaError, njit

from taskwise.solvers.compiling import compiled
from taskwise.solvers.path.kernel import OPTIONS


def double(value):
    return 2 * value


def test_a_function_is_cached_where_it_can_be():
    assert compiled()(double).stats.cache_path is not None


def test_a_function_with_no_place_for_a_cache_still_runs():
    # numba finds no folder for code without a file, as for a read-only package and home.
    namespace = {}
    exec("def double(value): return 2 * value", namespace)
    function = compiled(nogil=True)(namespace["double"])
    assert function(2) == 4
    assert function.stats.cache_path is None


def test_the_private_option_of_the_path_kernel_still_turns_reference_counting_off():
    # Without its runtime, which does the counting, numba cannot allocate.
    with pytest.raises(NumbaError, match="NRT required but not enabled"):
        njit(**OPTIONS)(lambda size: np.empty(size).size)(3)
