"""Reading Python's objects from a `brief` kernel, through the functions of CPython's stable ABI.

An object is its `id`, and the caller keeps it alive. Nothing here runs Python code, so no other
thread can change an object while the kernel reads it.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from streamlearn.compiled.kernels import intrinsic

DICT, LIST, STR, INT, FLOAT, BOOL, NONE, OTHER = range(8)
_TYPE_OBJECTS = {
    DICT: "PyDict_Type",
    LIST: "PyList_Type",
    STR: "PyUnicode_Type",
    INT: "PyLong_Type",
    FLOAT: "PyFloat_Type",
    BOOL: "PyBool_Type",
}
_TYPE_OFFSET = object.__basicsize__ - 8  # ob_type ends the header of every object
_ADD_DOT_0 = 2  # Py_DTSF_ADD_DOT_0
_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t


def _call_c(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _call(builder: Any, name: str, result: Any, address: Any, *more: Any) -> Any:
    """Call a C function on the object at `address`. An object that it returns is an address."""
    value = _call_c(builder, name, result, builder.inttoptr(address, _POINTER), *more)
    return builder.ptrtoint(value, _WORD) if result is _POINTER else value


def _copy(context: Any, builder: Any, kind: Any, data: Any, at: Any, text: Any, size: Any) -> None:
    start = context.make_array(kind)(context, builder, data).data
    cgutils.raw_memcpy(builder, builder.gep(start, [at]), text, size, 1)


def _plain_function(name: str, result: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, name, context.get_value_type(result), *args)

    return result(types.int64), lower


@intrinsic
def kind_of(typing: Any, address: Any) -> Any:
    """Its exact type; a subclass, which may behave differently, is OTHER."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        value = builder.inttoptr(args[0], python.pyobj)
        is_none = builder.icmp_unsigned("==", value, python.borrow_none())
        kind = builder.select(is_none, _WORD(NONE), _WORD(OTHER))
        ob_type = builder.add(args[0], _WORD(_TYPE_OFFSET))
        its_type = builder.load(builder.inttoptr(ob_type, python.pyobj.as_pointer()))
        for number, name in _TYPE_OBJECTS.items():
            matches = builder.icmp_unsigned("==", its_type, python.get_c_object(name))
            kind = builder.select(matches, _WORD(number), kind)
        return kind

    return types.int64(types.int64), lower


@intrinsic
def next_item(typing: Any, address: Any, place: Any) -> Any:
    """A dict's next place, key and value, starting from place 0. The key is 0 at the end."""
    result = types.UniTuple(types.int64, 3)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = [cgutils.alloca_once_value(builder, its) for its in (args[1], _WORD(0), _WORD(0))]
        _call(builder, "PyDict_Next", cgutils.int32_t, args[0], *found)
        return context.make_tuple(builder, result, [builder.load(its) for its in found])

    return result(types.int64, types.int64), lower


@intrinsic
def list_length(typing: Any, address: Any) -> Any:
    return _plain_function("PyList_Size", types.int64)


@intrinsic
def list_item(typing: Any, address: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "PyList_GetItem", _POINTER, *args)

    return types.int64(types.int64, types.int64), lower


@intrinsic
def float_value(typing: Any, address: Any) -> Any:
    return _plain_function("PyFloat_AsDouble", types.float64)


@intrinsic
def int_value(typing: Any, address: Any) -> Any:
    """The value of an int or a bool, and whether it fits an int64."""
    result = types.Tuple([types.int64, types.boolean])

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        overflow = cgutils.alloca_once(builder, cgutils.int32_t)
        value = _call(builder, "PyLong_AsLongLongAndOverflow", _WORD, args[0], overflow)
        fits = cgutils.is_null(builder, builder.load(overflow))
        return context.make_tuple(builder, result, [value, fits])

    return result(types.int64), lower


@intrinsic
def copy_text(typing: Any, address: Any, data: Any, at: Any, room: Any) -> Any:
    """Copy a str to data[at], if it fits `room`. Returns its length, or −1 if it has no UTF-8."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        python, text = context.get_python_api(builder), builder.inttoptr(args[0], _POINTER)
        is_encoded, source, length = python.string_as_string_and_size(text)
        with cgutils.if_unlikely(builder, builder.not_(is_encoded)):
            python.err_clear()
        with builder.if_then(builder.and_(is_encoded, builder.icmp_signed("<=", length, args[3]))):
            _copy(context, builder, data, args[1], args[2], source, length)
        return builder.select(is_encoded, length, _WORD(-1))

    return types.int64(types.int64, data, types.int64, types.int64), lower


@intrinsic
def spell_float(typing: Any, value: Any, data: Any, at: Any) -> Any:
    """Write a float as `repr` does, in at most 24 bytes. Returns its length; −1 without memory."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        style = ir.IntType(8)(ord("r")), cgutils.int32_t(0), cgutils.int32_t(_ADD_DOT_0)
        text = _call_c(builder, "PyOS_double_to_string", _POINTER, args[0], *style, _POINTER(None))
        length = cgutils.alloca_once_value(builder, _WORD(-1))
        with builder.if_else(cgutils.is_null(builder, text)) as (failed, spelled):
            with failed:
                context.get_python_api(builder).err_clear()
            with spelled:
                builder.store(_call_c(builder, "strlen", _WORD, text), length)
                _copy(context, builder, data, args[1], args[2], text, builder.load(length))
                _call_c(builder, "PyMem_Free", ir.VoidType(), text)
        return builder.load(length)

    return types.int64(types.float64, data, types.int64), lower
