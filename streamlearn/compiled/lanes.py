"""Short vectors for kernels, as generic LLVM vectors: portable to any CPU that Numba targets.

Arithmetic, shifts and comparisons work lane by lane and keep the lanes' type, so uint32 lanes wrap
at 32 bits. A scalar operand is converted to that type. Comparisons give boolean lanes.
"""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from streamlearn.compiled.kernels import intrinsic

Lanes = Any  # how Python annotations name a vector


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    order = list(order)
    indices = ir.Constant(ir.VectorType(cgutils.int32_t, len(order)), order)
    return builder.shuffle_vector(first, second, indices)


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    """`value` as `lanes`: a scalar is repeated."""
    if isinstance(kind, LanesType):
        assert kind == lanes, f"cannot mix {kind} and {lanes}"
        return value
    empty = context.get_value_type(lanes)(None)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return _shuffle(builder, first, empty, [0] * lanes.count)


def _lanes_among(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _define(function: Any, signed: str, unsigned: str, floating: str, sign: str = "") -> None:
    """Give lanes a binary operator, from the names of LLVM's instructions for it."""

    def typer(left: Any, right: Any) -> Any:
        lanes = _lanes_among(left, right)
        return LanesType(types.boolean, lanes.count) if lanes is not None and sign else lanes

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _lanes_among(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        operands = [_spread(context, builder, value, kind, lanes) for value, kind in pairs]
        integer = signed if getattr(lanes.dtype, "signed", False) else unsigned
        instruction = getattr(builder, floating if lanes.dtype in types.real_domain else integer)
        return instruction(sign, *operands) if sign else instruction(*operands)

    type_callable(function)(lambda context: typer)
    for left, right in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, left, right)(lower)


for _name, *_instructions in (
    ("add", "add", "add", "fadd"),
    ("sub", "sub", "sub", "fsub"),
    ("mul", "mul", "mul", "fmul"),
    ("truediv", "", "", "fdiv"),
    ("and", "and_", "and_", ""),
    ("or", "or_", "or_", ""),
    ("xor", "xor", "xor", ""),
    ("lshift", "shl", "shl", ""),
    ("rshift", "ashr", "lshr", ""),
):
    _define(getattr(operator, f"__{_name}__"), *_instructions)
    _define(getattr(operator, f"__i{_name}__"), *_instructions)
for _name, _sign in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), "icmp_signed", "icmp_unsigned", "fcmp_ordered", _sign)


@type_callable(operator.invert)
def _type_invert(context: Any) -> Any:
    return lambda value: _lanes_among(value)


@lower_builtin(operator.invert, LanesType)
def _lower_invert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.xor(args[0], ir.Constant(args[0].type, -1))


def _count(literal: Any) -> int:
    if not isinstance(literal, types.IntegerLiteral):
        raise TypeError("the number of lanes must be a constant")
    return literal.literal_value


@intrinsic
def splat(typing: Any, value: Any, dtype: Any, count: Any) -> Any:
    """`count` lanes of `dtype`, all holding `value`."""
    lanes = LanesType(dtype.dtype, _count(count))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[0], value, lanes)

    return lanes(value, dtype, count), lower


@intrinsic
def lane(typing: Any, lanes: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return lanes.dtype(lanes, types.intp), lower


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Choose lane by lane. One of `yes` and `no` may be a scalar."""
    lanes = _lanes_among(yes, no)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = _spread(context, builder, args[1], yes, lanes)
        return builder.select(args[0], chosen, _spread(context, builder, args[2], no, lanes))

    return lanes(mask, yes, no), lower


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """Boolean lanes as an integer: bit i is lane i."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), lower


@intrinsic
def convert(typing: Any, lanes: Any, dtype: Any) -> Any:
    """Each lane's value in another type; integers are cut or widened, floats cut towards zero."""
    old, new = lanes.dtype, dtype.dtype
    result = LanesType(new, lanes.count)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if old in types.real_domain and new in types.real_domain:
            instruction = builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc
        elif old in types.real_domain or new in types.real_domain:
            instruction = builder.fptosi if old in types.real_domain else builder.sitofp
        elif new.bitwidth < getattr(old, "bitwidth", 1):
            instruction = builder.trunc
        else:
            instruction = builder.sext if getattr(old, "signed", False) else builder.zext
        return instruction(args[0], context.get_value_type(result))

    return result(lanes, dtype), lower


@intrinsic
def view(typing: Any, value: Any, dtype: Any) -> Any:
    """The same bits, of lanes or of a scalar, read as another type of the same width."""
    result = LanesType(dtype.dtype, value.count) if isinstance(value, LanesType) else dtype.dtype

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(result))

    return result(value, dtype), lower


@intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.sqrt.v{lanes.count}f{lanes.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return lanes(lanes), lower


@intrinsic
def halves(typing: Any, lanes: Any) -> Any:
    """The lower and the upper half of the lanes."""
    count = lanes.count // 2
    result = types.UniTuple(LanesType(lanes.dtype, count), 2)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts = [_shuffle(builder, args[0], args[0], range(at, at + count)) for at in (0, count)]
        return context.make_tuple(builder, result, parts)

    return result(lanes), lower


@intrinsic
def join(typing: Any, low: Any, high: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], range(2 * low.count))

    return LanesType(low.dtype, 2 * low.count)(low, low), lower


@intrinsic
def permute(typing: Any, lanes: Any, order: Any) -> Any:
    """Lane i of the result is lanes[order[i]]."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = args[0]
        for number in map(cgutils.int32_t, range(lanes.count)):
            chosen = builder.extract_element(args[0], builder.extract_element(args[1], number))
            result = builder.insert_element(result, chosen, number)
        return result

    return lanes(lanes, order), lower
