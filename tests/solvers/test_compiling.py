import errno
import os
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress

import numpy as np
import pytest
from numba import NumbaError, config, njit
from numba.core import event

from taskwise.cli import terminal
from taskwise.solvers.compiling import compiled, inner
from taskwise.solvers.path.kernel import OPTIONS
from taskwise.solvers.threads import map_threads, stop_if_cancelled, using_threads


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


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("content", [b"", b"ctaskwise\nRenamed\n."], ids=["empty", "outdated"])
def test_a_cache_that_cannot_be_read_is_replaced(cache, pattern, content):
    compiled()(double)(1)
    (file,) = cache.rglob(pattern)
    file.write_bytes(content)
    assert compiled()(double)(2) == 4
    assert file.read_bytes() != content


def test_a_cache_that_cannot_be_written(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.EFBIG, "File too large")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        assert compiled()(double)(2) == 4
    compiled()(double)(1)
    next(cache.rglob("*.nbi")).write_bytes(b"")
    monkeypatch.setattr(os, "replace", full)
    with pytest.raises(OSError, match=f"Delete the folder '{cache}"):
        compiled()(double)(2)


def test_ctrl_c_stops_a_worker_that_is_compiling_and_it_can_compile_later(cache):
    callee, is_midway = inner()(double), threading.Event()
    function = compiled()(lambda value: callee(value) + 1)

    class Pause(event.Listener):
        def on_start(self, started):
            if started.data["dispatcher"] is callee:
                is_midway.set()
                with suppress(CancelledError):
                    while True:
                        stop_if_cancelled()
                        time.sleep(0.01)

        def on_end(self, _):
            pass

    def work(item):
        if item:
            return function(item)
        is_midway.wait()
        raise KeyboardInterrupt

    with (
        using_threads(2),
        event.install_listener("numba:compile", Pause()),
        pytest.raises(KeyboardInterrupt),
    ):
        map_threads(work, [0, 1])
    assert not function.signatures
    assert function(2) == 5


def test_the_notice_promises_a_faster_run_only_if_there_is_a_cache(cache, monkeypatch, capsys):
    namespace = {}
    exec("def double(value): return 2 * value", namespace)
    for function, is_kept in [(double, True), (namespace["double"], False)]:
        monkeypatch.setattr(terminal, "_noticed", threading.Event())
        with terminal.showing_progress():
            compiled()(function)(1)
        assert ("Later runs will skip this" in capsys.readouterr().err) == is_kept
