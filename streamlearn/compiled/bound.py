"""Kernels that are called in a tenth of a microsecond, for work on single rows.

An ordinary call finds the type of every argument and converts each array. `bind` does that once:
it stores the fixed arguments as the kernel holds them, and later calls pass only their address.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core import types
from numba.extending import NativeValue, models, register_model, unbox

from streamlearn.compiled import Array
from streamlearn.compiled.kernels import intrinsic, kernel

P = ParamSpec("P")
R = TypeVar("R")
Pack = Any  # how Python annotations name the fixed arguments

_PACK_WORDS = 1024
_FREE_TYPES = {int: types.int64, float: types.float64}
_entry_points: dict[tuple[Any, int], Callable[..., Any]] = {}


class PackType(types.Opaque):
    def __init__(self, members: Any) -> None:
        self.types = tuple(members)
        super().__init__(f"Pack{self.types}")


register_model(PackType)(models.OpaqueModel)


@unbox(PackType)
def _unbox_pack(kind: Any, address: Any, boxing: Any) -> Any:
    return NativeValue(boxing.pyapi.long_as_voidptr(address))


def brief(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that keeps the GIL: it can read Python's objects, and never waits to get it back."""
    dispatcher: Any = kernel(function)
    dispatcher.targetoptions["nogil"] = False
    return cast(Callable[P, R], dispatcher)


@intrinsic
def unpack(typing: Any, pack: Any) -> Any:
    """The arguments that were given to `bind`, as a tuple."""
    members = types.Tuple(pack.types)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(args[0], context.get_data_type(members).as_pointer())
        return context.unpack_value(builder, members, address)

    return members(pack), lower


@intrinsic
def _write(typing: Any, memory: Any, members: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        layout = context.get_data_type(members)
        assert context.get_abi_sizeof(layout) <= 8 * _PACK_WORDS
        address = context.make_array(memory)(context, builder, args[0]).data
        context.pack_value(builder, members, args[1], builder.bitcast(address, layout.as_pointer()))
        digest = hashlib.sha256(str(members).encode()).digest()
        return context.get_constant(types.int64, int.from_bytes(digest[:7], "little"))

    return types.int64(memory, members), lower


@brief
def _pack(memory: Array, members: tuple[Any, ...]) -> int:
    """Returns a digest of the members' types, which Python would take far longer to find."""
    return _write(memory, members)


def bind(function: Callable[..., R], *fixed: Any) -> Callable[..., R]:
    """`function` with its first argument a `Pack` of `fixed`. Its others are ints and floats."""
    dispatcher: Any = function
    memory = np.empty(_PACK_WORDS, np.int64)
    key = dispatcher, _pack(memory, fixed)
    if key not in _entry_points:
        _, *free = inspect.signature(dispatcher.py_func).parameters.values()
        signature = PackType(numba.typeof(fixed)), *(_FREE_TYPES[its.annotation] for its in free)
        _entry_points[key] = dispatcher.compile(signature)
    bound = functools.partial(_entry_points[key], memory.ctypes.data)
    bound.__dict__["kept alive"] = memory, fixed
    return bound
