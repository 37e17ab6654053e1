"""Loads, stores and bit counts for kernels. All honour NUMBA_BOUNDSCHECK, except `prefetch`."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from streamlearn.compiled.kernels import inline, intrinsic
from streamlearn.compiled.lanes import LanesType

PADDING = 64  # spare elements after every buffer, so that a wide load near its end stays inside
_WORD = ir.IntType(64)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    """A pointer to `count` elements from array[index] on."""
    fields = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck and count:
        for reached in index, builder.add(index, index.type(count - 1)):
            cgutils.do_boundscheck(context, builder, reached, fields.nitems)
    return builder.gep(fields.data, [index])


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


@intrinsic
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """array[index : index + count] as lanes."""
    lanes = LanesType(array.dtype, count.literal_value)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], lanes.count)
        return _read(builder, address, context.get_value_type(lanes))

    return lanes(array, types.intp, count), lower


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Write the lanes from array[index] on."""
    assert lanes.dtype == array.dtype, f"cannot store {lanes} in {array}"

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], lanes.count)
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return types.void(array, types.intp, lanes), lower


def _array_over(context: Any, builder: Any, kind: Any, data: Any, count: Any) -> Any:
    element = context.get_data_type(kind.dtype)
    array, size = context.make_array(kind)(context, builder), _WORD(context.get_abi_sizeof(element))
    context.populate_array(
        array, data=data, shape=[count], strides=[size], itemsize=size, meminfo=None
    )
    return array._getvalue()


@intrinsic
def local_floats(typing: Any, count: Any) -> Any:
    """An unset float32 array on the call stack. It must not outlive the function that asks."""
    kind = types.Array(types.float32, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, ir.FloatType(), size=count.literal_value)
        data.align = 64
        return _array_over(context, builder, kind, data, _WORD(count.literal_value))

    return kind(count), lower


@intrinsic
def array_at(typing: Any, address: Any, dtype: Any, count: Any) -> Any:
    """The array of `count` elements at an address, which need not be aligned."""
    kind = types.Array(dtype.dtype, 1, "C", aligned=False)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.inttoptr(args[0], context.get_data_type(kind.dtype).as_pointer())
        return _array_over(context, builder, kind, data, args[2])

    return kind(types.int64, dtype, types.int64), lower


def _read_each(
    context: Any, builder: Any, kind: Any, array: Any, indices: Any, lanes: LanesType
) -> Any:
    """For each index, the lane that starts at array[index]."""
    result, count = context.get_value_type(lanes)(None), lanes.dtype.bitwidth // kind.dtype.bitwidth
    for number in map(cgutils.int32_t, range(lanes.count)):
        index = builder.zext(builder.extract_element(indices, number), _WORD)
        address = _address(context, builder, kind, array, index, count)
        result = builder.insert_element(
            result, _read(builder, address, result.type.element), number
        )
    return result


@intrinsic
def gather(typing: Any, array: Any, indices: Any) -> Any:
    """array[index] in each lane."""
    lanes = LanesType(array.dtype, indices.count)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _read_each(context, builder, array, args[0], args[1], lanes)

    return lanes(array, indices), lower


@intrinsic
def load_word(typing: Any, data: Any, index: Any) -> Any:
    """The eight bytes from data[index] on, as a little-endian int64; lanes of them as uint64."""
    many = isinstance(index, LanesType)
    result = LanesType(types.uint64, index.count) if many else types.int64

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(result, LanesType):
            return _read_each(context, builder, data, args[0], args[1], result)
        return _read(builder, _address(context, builder, data, args[0], args[1], 8), _WORD)

    return result(data, index if many else types.intp), lower


@intrinsic
def store_word(typing: Any, data: Any, index: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, data, args[0], args[1], 8)
        builder.store(args[2], builder.bitcast(address, _WORD.as_pointer()), align=1)

    return types.void(data, types.intp, types.int64), lower


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching array[index] into the cache. Harmless at any index."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], 0)
        flag = cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = flag(0), flag(3), flag(1)
        pointer = builder.bitcast(address, cgutils.voidptr_t)
        builder.call(function, [pointer, for_reading, keep_close, is_data])

    return types.void(array, types.intp), lower


@intrinsic
def rewrite(typing: Any, data: Any, index: Any) -> Any:
    """Write a byte with the value that it has, in one step, so that no other write is lost."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, zero = _address(context, builder, data, args[0], args[1], 1), ir.IntType(8)(0)
        builder.cmpxchg(address, zero, zero, "monotonic")

    return types.void(data, types.intp), lower


@intrinsic
def trailing_zeros(typing: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), lower


@intrinsic
def count_ones(typing: Any, word: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), lower


@inline
def low_bits(count: int) -> int:
    """A mask of the first `count` of 64 bits."""
    return -1 if count >= 64 else (1 << count) - 1
