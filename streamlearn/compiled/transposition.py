"""Turning rows of lanes into columns."""

from typing import Any

from llvmlite import ir

from streamlearn.compiled.kernels import intrinsic


@intrinsic
def transposed(typing: Any, rows: Any) -> Any:
    """Four vectors of eight lanes, as two 4×4 matrices side by side."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def mix(first: Any, second: Any, order: tuple[int, ...]) -> Any:
            places = ir.VectorType(ir.IntType(32), 8)([*order, *(k + 4 for k in order)])
            return builder.shuffle_vector(first, second, places)

        a, b, c, d = (builder.extract_value(args[0], k) for k in range(4))
        pairs = [(mix(a, b, its), mix(c, d, its)) for its in ((0, 8, 1, 9), (2, 10, 3, 11))]
        columns = [mix(*pair, its) for pair in pairs for its in ((0, 1, 8, 9), (2, 3, 10, 11))]
        return context.make_tuple(builder, rows, columns)

    return rows(rows), lower
