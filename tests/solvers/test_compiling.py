from taskwise.solvers.compiling import compiled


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
