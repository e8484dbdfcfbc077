"""Bare arrays: an address and a shape, for compiled loops that are handed dozens of arrays.

numba passes an array as seven words or more, counts references to it, and lets each index be
negative. In a kernel of many small functions that is most of the code, so most of the time to
compile it. A bare array has ``len``, ``shape``, whole indices from 0 and, for reading, slices
of its first axis with no step. Nothing is checked.
"""

import operator
from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.extending import (
    lower_builtin,
    make_attribute_wrapper,
    models,
    register_model,
    type_callable,
)

Arrays = TypeVar("Arrays")


def bare(arrays: Arrays) -> Arrays:
    """In compiled code, make a C-ordered array bare, or each one in a tuple.

    The caller must keep them alive, as it does a kernel's arguments.
    """
    return arrays


class Bare(types.Array):
    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(dtype, ndim, "C", name=f"bare({dtype}, {ndim}d)")

    def copy(self, dtype: Any = None, ndim: int | None = None, **_: Any) -> "Bare":
        """numba finds the type of a part of an array in this way."""
        return Bare(dtype or self.dtype, self.ndim if ndim is None else ndim)

    def can_convert_to(self, context: Any, other: Any) -> None:
        return None


@register_model(Bare)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Bare) -> None:
        shape = types.UniTuple(types.intp, kind.ndim)
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("shape", shape)])


def _bared(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = list(map(_bared, kind))
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    if isinstance(kind, types.Array) and kind.layout != "C":
        raise TypeError(f"Only a C-ordered array can be made bare, not {kind}.")
    return Bare(kind.dtype, kind.ndim) if isinstance(kind, types.Array) else kind


def _convert(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        converted = [_convert(context, builder, *member) for member in members]
        return context.make_tuple(builder, _bared(kind), converted)
    if not isinstance(kind, types.Array):
        return value
    model = context.data_model_manager[kind]
    fields = [model.get(builder, value, name) for name in ("data", "shape")]
    return cgutils.make_anonymous_struct(builder, fields)


type_callable(bare)(lambda context: lambda arrays: _bared(arrays))


@lower_builtin(bare, types.Any)
def _lower_bare(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _convert(context, builder, signature.args[0], arguments[0])


def _address(builder: Any, array: Any, ndim: int, indices: list[Any]) -> Any:
    """The address of the first element that has these leading indices."""
    offset = indices[0]
    for axis in range(1, ndim):
        offset = builder.mul(offset, builder.extract_value(array, [1, axis]))
        if axis < len(indices):
            offset = builder.add(offset, indices[axis])
    return builder.gep(builder.extract_value(array, 0), [offset], inbounds=True)


def _indexed(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (array, index), (kind, kinds) = arguments[:2], signature.args[:2]
    given = [(index, kinds)]
    if isinstance(kinds, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, index), kinds, strict=True))
    indices = [context.cast(builder, *each, types.intp) for each in given]
    return _address(builder, array, kind.ndim, indices)


def _shape(builder: Any, array: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, builder.extract_value(array, 1))


@lower_builtin(operator.getitem, Bare, types.Integer)
@lower_builtin(operator.getitem, Bare, types.BaseTuple)
def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, result = _indexed(context, builder, signature, arguments), signature.return_type
    if not isinstance(result, Bare):
        return context.unpack_value(builder, result, address)
    shape = cgutils.pack_array(builder, _shape(builder, arguments[0])[-result.ndim :])
    return cgutils.make_anonymous_struct(builder, [address, shape])


@lower_builtin(operator.getitem, Bare, types.slice2_type)
def _slice(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (length, *rest), ends = _shape(builder, arguments[0]), arguments[1]
    start, stop = builder.extract_value(ends, 0), builder.extract_value(ends, 1)
    stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
    address = _address(builder, arguments[0], signature.args[0].ndim, [start])
    shape = cgutils.pack_array(builder, [builder.sub(stop, start), *rest])
    return cgutils.make_anonymous_struct(builder, [address, shape])


@lower_builtin(operator.setitem, Bare, types.Any, types.Any)
def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    array, index, value = signature.args
    if (len(index) if isinstance(index, types.BaseTuple) else 1) != array.ndim:
        raise TypeError("A bare array is written one element at a time.")
    value = context.cast(builder, arguments[2], value, array.dtype)
    address = _indexed(context, builder, signature, arguments)
    context.pack_value(builder, array.dtype, value, address)


@lower_builtin(len, Bare)
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_value(arguments[0], [1, 0])


make_attribute_wrapper(Bare, "shape", "shape")
