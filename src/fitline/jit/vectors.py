"""A few steps on short arrays in vector registers, with the same bits whether their loop is interpreted or compiled.

LLVM would need `fastmath` to reorder a sum by itself, and the loops that it vectorises are slow to start and to end.
So each step is spelt out twice: in NumPy, and in instructions. All the arrays are contiguous and float64.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from . import Loop

LANES = 8


def dot(left: np.ndarray, right: np.ndarray, vectors: int) -> float:
    """Of the first `vectors` × `LANES` values. Each lane is summed, and then the lanes in pairs."""
    length = vectors * LANES
    lanes = np.add.reduce((left[:length] * right[:length]).reshape(vectors, LANES), initial=0.0).tolist()
    return ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]))


def multiply(left: np.ndarray, right: np.ndarray, vectors: int, target: np.ndarray) -> None:
    length = vectors * LANES
    target[:length] = left[:length] * right[:length]


def subtract_padded(values: np.ndarray, shift: float, length: int, target: np.ndarray) -> None:
    """The first so many values less the shift, and then zeros up to a whole number of vectors."""
    target[:length] = values[:length] - shift
    target[length : length + -length % LANES] = 0.0


def subtract_multiples(target: np.ndarray, factors: np.ndarray, rows: np.ndarray, vectors: int) -> None:
    """From each row of a matrix, that row of another times the factors, in the first `vectors` × `LANES` columns."""
    length = vectors * LANES
    target[:, :length] -= factors[:length] * rows[:, :length]


def subtract_outer(matrix: np.ndarray, factor: float, values: np.ndarray, vectors: int) -> None:
    """From a matrix that is `vectors` × `LANES` wide, the factor times the outer product of the values."""
    matrix -= np.outer(factor * values[: len(matrix)], values[: vectors * LANES])


class VectorLoop(Loop):
    """A loop that calls any of those."""

    def _compile(self) -> Callable[..., Any]:
        _define_instructions()
        return super()._compile()


@cache
def _define_instructions() -> None:
    from llvmlite import ir
    from numba import extending, types
    from numba.core import cgutils

    int32, vector = ir.IntType(32), ir.VectorType(ir.DoubleType(), LANES)
    zeros, lane_numbers = (
        ir.Constant(vector, [0.0] * LANES),
        ir.Constant(ir.VectorType(int32, LANES), list(range(LANES))),
    )

    def shuffled(builder: Any, lanes: Any, order: list[int]) -> Any:
        return builder.shuffle_vector(lanes, lanes, ir.Constant(lane_numbers.type, order))

    def broadcast(builder: Any, value: Any) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, LANES), None)
        return shuffled(builder, builder.insert_element(empty, value, int32(0)), [0] * LANES)

    def product(builder: Any, left: Any, right: Any, index: Any) -> Any:
        return builder.fmul(*(builder.load(builder.gep(start, [index]), align=8) for start in (left, right)))

    def emit_dot(builder: Any, left: Any, right: Any, vectors: Any) -> Any:
        sums = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range(builder, vectors) as loop:
            builder.store(builder.fadd(builder.load(sums), product(builder, left, right, loop.index)), sums)
        lanes = builder.load(sums)
        for distance in (4, 2, 1):
            lanes = builder.fadd(lanes, shuffled(builder, lanes, [lane ^ distance for lane in range(LANES)]))
        return builder.extract_element(lanes, int32(0))

    def emit_multiply(builder: Any, left: Any, right: Any, vectors: Any, target: Any) -> None:
        with cgutils.for_range(builder, vectors) as loop:
            builder.store(product(builder, left, right, loop.index), builder.gep(target, [loop.index]), align=8)

    def emit_subtract(builder: Any, values: Any, shift: Any, length: Any, target: Any) -> None:
        whole = length.type
        with cgutils.for_range(builder, builder.udiv(builder.add(length, whole(LANES - 1)), whole(LANES))) as loop:
            left = builder.trunc(builder.sub(length, builder.mul(loop.index, whole(LANES))), int32)
            is_within = builder.icmp_signed("<", lane_numbers, broadcast(builder, left))
            # A masked load reads nothing beyond the values.
            arguments = builder.gep(values, [loop.index]), int32(8), is_within, zeros
            kind = ir.FunctionType(vector, [argument.type for argument in arguments])
            load = cgutils.get_or_insert_function(builder.module, kind, f"llvm.masked.load.v{LANES}f64.p0")
            shifted = builder.fsub(builder.call(load, arguments), broadcast(builder, shift))
            builder.store(builder.select(is_within, shifted, zeros), builder.gep(target, [loop.index]), align=8)

    def emit_multiples(
        builder: Any, target: Any, factors: Any, rows: Any, vectors: Any, count: Any, width: Any
    ) -> None:
        with cgutils.for_range(builder, count) as row, cgutils.for_range(builder, vectors) as loop:
            start = builder.mul(row.index, width)
            place = builder.gep(target, [builder.add(start, loop.index)])
            taken = product(builder, factors, builder.gep(rows, [start]), loop.index)
            builder.store(builder.fsub(builder.load(place, align=8), taken), place, align=8)

    def emit_multiple(builder: Any, target: Any, factor: Any, values: Any, vectors: Any) -> None:
        factors = broadcast(builder, factor)
        with cgutils.for_range(builder, vectors) as loop:
            place = builder.gep(target, [loop.index])
            taken = builder.fmul(factors, builder.load(builder.gep(values, [loop.index]), align=8))
            builder.store(builder.fsub(builder.load(place, align=8), taken), place, align=8)

    def definition(emit: Callable[..., Any], result: Any, kinds: Any) -> Any:
        """An intrinsic's, in which each array is a pointer to vectors."""

        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def unwrapped(kind: Any, value: Any) -> Any:
                if not isinstance(kind, types.Array):
                    return value
                assert kind.layout == "C" and kind.dtype == types.float64
                return builder.bitcast(context.make_array(kind)(context, builder, value).data, vector.as_pointer())

            return emit(builder, *map(unwrapped, signature.args, arguments))

        return result(*kinds), lower

    intrinsic: Any = extending.intrinsic
    dot_of = intrinsic(lambda _, a, b, c: definition(emit_dot, types.float64, (a, b, types.intp)))
    product_of = intrinsic(lambda _, a, b, c, d: definition(emit_multiply, types.void, (a, b, types.intp, d)))
    rest_of = intrinsic(lambda _, a, b, c, d: definition(emit_subtract, types.void, (a, types.float64, types.intp, d)))
    less_multiples = intrinsic(
        lambda _, a, b, c, d, e, f: definition(emit_multiples, types.void, (a, b, c, *[types.intp] * 3))
    )
    less_multiple = intrinsic(
        lambda _, a, b, c, d: definition(emit_multiple, types.void, (a, types.float64, c, types.intp))
    )

    def less_outer(matrix: Any, factor: Any, values: Any, vectors: Any) -> None:
        for row in range(len(matrix)):
            less_multiple(matrix[row], factor * values[row], values, vectors)

    options: Any = {"jit_options": {"forceinline": True, "_nrt": False}}
    extending.overload(subtract_outer, strict=False, **options)(lambda matrix, factor, values, vectors: less_outer)
    extending.overload(dot, **options)(lambda a, b, c: lambda a, b, c: dot_of(a, b, c))
    extending.overload(multiply, **options)(lambda a, b, c, d: lambda a, b, c, d: product_of(a, b, c, d))
    extending.overload(subtract_padded, **options)(lambda a, b, c, d: lambda a, b, c, d: rest_of(a, b, c, d))
    extending.overload(subtract_multiples, **options)(
        lambda a, b, c, d: lambda a, b, c, d: less_multiples(a, b, c, d, len(a), a.shape[1] // LANES)
    )
