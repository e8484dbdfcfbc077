"""Arithmetic on short bare vectors, four numbers at a time.

The loops that LLVM makes by itself test for overlap, and take sixteen numbers at a time or one, so
on a dozen they are slow, and they are slow to compile. Each function here runs over the length of
its first argument. Its Python body says what it does; compiled code uses the version below it.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from .bare import Bare

_WIDTH = 4
_ONE, _MANY = ir.DoubleType(), ir.VectorType(ir.DoubleType(), _WIDTH)
_FUSED = ("contract",)


class _Lanes:
    """Writes the code for one number of each vector, or for several side by side."""

    def __init__(self, builder: Any, index: Any, kind: Any) -> None:
        self.builder, self.index, self.kind = builder, index, kind

    def _address(self, vector: Any) -> Any:
        first = self.builder.gep(self.builder.extract_value(vector, 0), [self.index], inbounds=True)
        return self.builder.bitcast(first, self.kind.as_pointer())

    def load(self, vector: Any) -> Any:
        return self.builder.load(self._address(vector), align=8)

    def store(self, vector: Any, value: Any) -> None:
        self.builder.store(value, self._address(vector), align=8)

    def times(self, number: Any, value: Any, flags: tuple[str, ...] = _FUSED) -> Any:
        if self.kind is _MANY:
            one, number = number, _MANY(ir.Undefined)
            for lane in range(_WIDTH):
                number = self.builder.insert_element(number, one, cgutils.int32_t(lane))
        return self.builder.fmul(number, value, flags=flags)

    def plus(self, one: Any, other: Any) -> Any:
        return self.builder.fadd(one, other, flags=_FUSED)


def _sweep(builder: Any, vector: Any, write: Callable[[_Lanes], None]) -> None:
    length = builder.extract_value(vector, [1, 0])
    whole = builder.and_(length, length.type(-_WIDTH))
    zero = length.type(0)
    for start, stop, step, kind in [(zero, whole, _WIDTH, _MANY), (whole, length, 1, _ONE)]:
        with cgutils.for_range_slice(builder, start, stop, length.type(step)) as (index, _):
            write(_Lanes(builder, index, kind))
            body = builder.block
        body.terminator.set_metadata("llvm.loop", _as_written(builder.module))


def _as_written(module: Any) -> Any:
    """The note on a loop that keeps LLVM from unrolling or widening it. It must refer to itself."""
    hint = module.add_metadata(["llvm.loop.disable_nonforced"])
    note = ir.MDValue(module, [], name=str(len(module.metadata)))
    note.operands = (note, hint)
    return note


def _compiled_as(function: Callable[..., Any], result: Any = types.none) -> Callable[..., Any]:
    """Register the code of ``function``, whose arguments are bare vectors and floats."""
    allowed = (Bare(types.float64, 1), types.float64)

    def register(write: Callable[..., Any]) -> None:
        @wraps(function)  # numba reads the parameters from it
        def result_type(*kinds: Any) -> Any:
            return result if all(kind in allowed for kind in kinds) else None

        type_callable(function)(lambda context: result_type)
        lower_builtin(function, types.VarArg(types.Any))(
            lambda context, builder, signature, arguments: write(builder, *arguments)
        )

    return register


def dot(x: np.ndarray, y: np.ndarray) -> float:
    return x @ y[: len(x)]


@_compiled_as(dot, types.float64)
def _dot(builder: Any, x: Any, y: Any) -> Any:
    sums = {kind: cgutils.alloca_once_value(builder, kind(None)) for kind in (_MANY, _ONE)}

    def write(at: _Lanes) -> None:
        product = builder.fmul(at.load(x), at.load(y), flags=_FUSED)
        builder.store(at.plus(builder.load(sums[at.kind]), product), sums[at.kind])

    _sweep(builder, x, write)
    many = builder.load(sums[_MANY])
    a, b, c, d = (builder.extract_element(many, cgutils.int32_t(lane)) for lane in range(_WIDTH))
    total = builder.fadd(builder.fadd(a, c), builder.fadd(b, d))
    return builder.fadd(total, builder.load(sums[_ONE]))


def set_scaled(total: np.ndarray, scale: float, x: np.ndarray) -> None:
    total[:] = scale * x[: len(total)]


@_compiled_as(set_scaled)
def _set_scaled(builder: Any, total: Any, scale: Any, x: Any) -> None:
    _sweep(builder, total, lambda at: at.store(total, at.times(scale, at.load(x))))


def add_scaled(total: np.ndarray, scale: float, x: np.ndarray) -> None:
    total += scale * x[: len(total)]


@_compiled_as(add_scaled)
def _add_scaled(builder: Any, total: Any, scale: Any, x: Any) -> None:
    def write(at: _Lanes) -> None:
        at.store(total, at.plus(at.load(total), at.times(scale, at.load(x))))

    _sweep(builder, total, write)


def add_exactly(total: np.ndarray, error: np.ndarray, scale: float, x: np.ndarray) -> None:
    """Like ``add_scaled``, and add what the sum loses in rounding to ``error``."""
    term = scale * x[: len(total)]
    new = total + term
    added = new - total
    error += (total - (new - added)) + (term - added)
    total[:] = new


@_compiled_as(add_exactly)
def _add_exactly(builder: Any, total: Any, error: Any, scale: Any, x: Any) -> None:
    plus, minus = builder.fadd, builder.fsub

    def write(at: _Lanes) -> None:
        old, term = at.load(total), at.times(scale, at.load(x), flags=())
        new = plus(old, term)
        added = minus(new, old)
        lost = plus(minus(old, minus(new, added)), minus(term, added))
        at.store(error, plus(at.load(error), lost))
        at.store(total, new)

    _sweep(builder, total, write)


def rotate(x: np.ndarray, y: np.ndarray, cos: float, sin: float) -> None:
    x[:], y[:] = cos * x + sin * y, cos * y - sin * x


@_compiled_as(rotate)
def _rotate(builder: Any, x: Any, y: Any, cos: Any, sin: Any) -> None:
    def write(at: _Lanes) -> None:
        upper, lower = at.load(x), at.load(y)
        at.store(x, at.plus(at.times(cos, upper), at.times(sin, lower)))
        at.store(y, builder.fsub(at.times(cos, lower), at.times(sin, upper), flags=_FUSED))

    _sweep(builder, x, write)
