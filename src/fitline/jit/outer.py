"""One more step like those of `vectors`, spelt out in NumPy and in instructions, with the same bits both ways."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .vectors import LANES, VectorLoop


def subtract_outer(matrix: np.ndarray, factor: float, values: np.ndarray, vectors: int) -> None:
    """From a matrix that is `vectors` × `LANES` wide, the factor times the outer product of the values."""
    matrix -= np.outer(factor * values[: len(matrix)], values[: vectors * LANES])


class OuterLoop(VectorLoop):
    """A loop that calls it."""

    def _compile(self) -> Callable[..., Any]:
        _define_instructions()
        return super()._compile()


@cache
def _define_instructions() -> None:
    from llvmlite import ir
    from numba import extending, types
    from numba.core import cgutils

    int32, vector = ir.IntType(32), ir.VectorType(ir.DoubleType(), LANES)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row, values = (context.make_array(signature.args[at])(context, builder, arguments[at]).data for at in (0, 2))
        factor = builder.insert_element(ir.Constant(vector, None), arguments[1], int32(0))
        factors = builder.shuffle_vector(factor, factor, ir.Constant(ir.VectorType(int32, LANES), None))
        with cgutils.for_range(builder, arguments[3]) as loop:
            target, source = (
                builder.gep(builder.bitcast(each, vector.as_pointer()), [loop.index]) for each in (row, values)
            )
            taken = builder.fmul(factors, builder.load(source, align=8))
            builder.store(builder.fsub(builder.load(target, align=8), taken), target, align=8)

    intrinsic: Any = extending.intrinsic
    less_multiple = intrinsic(lambda _, a, b, c, d: (types.void(a, types.float64, c, types.intp), lower))

    def by_rows(matrix: Any, factor: Any, values: Any, vectors: Any) -> None:
        for i in range(len(matrix)):
            less_multiple(matrix[i], factor * values[i], values, vectors)

    options: Any = {"jit_options": {"forceinline": True, "_nrt": False}}
    extending.overload(subtract_outer, strict=False, **options)(lambda matrix, factor, values, vectors: by_rows)
