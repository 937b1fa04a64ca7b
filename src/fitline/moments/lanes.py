"""A vector register as a Numba type, and reads from raw addresses.

LLVM's own vectoriser needs `fastmath` to reorder a sum, which would also erase compensation and NaN checks.
"""

from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

WIDTH = 8 if binding.get_host_cpu_features().get("avx512f") else 4
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)
# Callers do not pass the first argument, `typing`, which a type checker cannot know.
intrinsic: Any = extending.intrinsic


class Lanes(types.Type):
    """`WIDTH` float64 values that are computed on together."""


lanes = Lanes("Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _element(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, WIDTH), order))


@intrinsic
def zeros(typing: Any) -> Any:
    return lanes(), lambda *_: ir.Constant(_VECTOR, [0.0] * WIDTH)


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _shuffle(
            builder, builder.insert_element(ir.Constant(_VECTOR, None), arguments[0], _INDEX(0)), [0] * WIDTH
        )

    return lanes(types.float64), build


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_element(context, builder, array, *arguments), align=8)

    return lanes(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _element(context, builder, array, *arguments[:2]), align=8)

    return types.void(array, types.intp, lanes), build


@intrinsic
def multiply_add(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64"), arguments
        )

    return lanes(lanes, lanes, lanes), build


@intrinsic
def add(typing: Any, left: Any, right: Any) -> Any:
    return lanes(lanes, lanes), lambda context, builder, signature, arguments: builder.fadd(*arguments)


@intrinsic
def subtract(typing: Any, left: Any, right: Any) -> Any:
    return lanes(lanes, lanes), lambda context, builder, signature, arguments: builder.fsub(*arguments)


@intrinsic
def weigh(typing: Any, value: Any, weight: Any) -> Any:
    """The product, but 0 wherever the weight is 0, even for a NaN."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.Constant(_VECTOR, [0.0] * WIDTH)
        return builder.select(builder.fcmp_ordered("==", arguments[1], zero), zero, builder.fmul(*arguments))

    return lanes(lanes, lanes), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, step = arguments[0], WIDTH // 2
        while step:
            vector = builder.fadd(vector, _shuffle(builder, vector, [lane ^ step for lane in range(WIDTH)]))
            step //= 2
        return builder.extract_element(vector, _INDEX(0))

    return types.float64(lanes), build


@intrinsic
def halve(typing: Any, left: Any, right: Any) -> Any:
    """The sums of neighbouring lanes, with those of `left` and `right` taking turns."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = [lane // 2 * 2 + lane % 2 * WIDTH for lane in range(WIDTH)]
        orders = (ir.Constant(ir.VectorType(_INDEX, WIDTH), [lane + odd for lane in first]) for odd in (0, 1))
        return builder.fadd(*(builder.shuffle_vector(*arguments, order) for order in orders))

    return lanes(lanes, lanes), build


@intrinsic
def read(typing: Any, address: Any, stride: Any, example: Any) -> Any:
    """`WIDTH` values of `example`'s type, `stride` bytes apart, as float64. A stride of None means adjacent values."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = context.get_value_type(example)
        kind = ir.VectorType(element, WIDTH)
        if stride == types.none:
            vector = builder.load(builder.inttoptr(arguments[0], kind.as_pointer()), align=1)
        else:
            vector = ir.Constant(kind, None)
            for lane in range(WIDTH):
                place = builder.add(arguments[0], builder.mul(arguments[1], arguments[1].type(lane)))
                value = builder.load(builder.inttoptr(place, element.as_pointer()), align=1)
                vector = builder.insert_element(vector, value, _INDEX(lane))
        if isinstance(example, types.Integer):
            return builder.sitofp(vector, _VECTOR)
        return vector if example == types.float64 else builder.fpext(vector, _VECTOR)

    return lanes(types.intp, stride, example), build


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start to bring an address into the second-level cache. Any address is allowed."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(types.intp), build
