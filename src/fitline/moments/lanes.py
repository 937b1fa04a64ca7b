"""A vector register as a Numba type, and reads from raw addresses.

LLVM's own vectoriser needs `fastmath` to reorder a sum, which would also erase compensation and NaN checks.

An `@intrinsic` runs while a kernel is being compiled. It is given the Numba types of its arguments, and returns its
signature and a function that emits its LLVM instructions. A kernel calls it without the first argument, `typing`.
Those for arithmetic also take single float64 values.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import models, register_model

from ..jit import compiled

# Buffers are laid out by the width, so it is read from the target that keys Numba's cache, which need not be the host.
_, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
WIDTH = 8 if "+avx512f" in _FEATURES.split(",") else 4
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_ZEROS = ir.Constant(_VECTOR, [0.0] * WIDTH)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_MASK = ir.VectorType(ir.IntType(1), WIDTH)

_Values: TypeAlias = Sequence[ir.Value]
_Definition: TypeAlias = tuple[Signature, Callable[[BaseContext, ir.IRBuilder, Signature, _Values], ir.Value | None]]

# A type checker cannot know that callers leave out `typing`.
intrinsic: Any = extending.intrinsic
# Two decorators for functions that only compiled code calls. The second also copies the body into each caller.
subroutine = partial(compiled, no_cpython_wrapper=True)
inlined = partial(subroutine, forceinline=True)


class Lanes(types.Type):
    """`WIDTH` float64 values that are computed on together."""


lanes = Lanes("Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _define(signature: Signature, emit: Callable[..., ir.Value | None]) -> _Definition:
    """An intrinsic whose instructions come from `emit(builder, *arguments)`."""
    return signature, lambda context, builder, signature, arguments: emit(builder, *arguments)


def _shuffle(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, order: list[int]) -> ir.Value:
    """The lanes that `order` names, where those of `right` are numbered from `WIDTH`."""
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT32, WIDTH), order))


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, arguments: _Values) -> ir.Value:
    """Call one of LLVM's own functions."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


def _type_name(value: ir.Value) -> str:
    return f"v{WIDTH}f64" if value.type == _VECTOR else "f64"


def _pointer_into(
    context: BaseContext, builder: ir.IRBuilder, array_type: types.Array, array: ir.Value, index: ir.Value
) -> ir.Value:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


@intrinsic
def zeros(typing: Context) -> _Definition:
    return _define(lanes(), lambda builder: _ZEROS)


@intrinsic
def broadcast(typing: Context, value: types.Float) -> _Definition:
    """The value in every lane."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        vector = builder.insert_element(ir.Constant(_VECTOR, None), value, _INT32(0))
        return _shuffle(builder, vector, vector, [0] * WIDTH)

    return _define(lanes(types.float64), emit)


@intrinsic
def load(typing: Context, array: types.Array, index: types.Integer) -> _Definition:
    """`array[index : index + WIDTH]` of a contiguous float64 array, with no check of the bounds."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> ir.Value:
        return builder.load(_pointer_into(context, builder, array, *arguments), align=8)

    return lanes(array, types.intp), emit


@intrinsic
def store(typing: Context, array: types.Array, index: types.Integer, value: Lanes) -> _Definition:
    """The reverse of `load`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> None:
        target, position, vector = arguments
        builder.store(vector, _pointer_into(context, builder, array, target, position), align=8)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def add(typing: Context, left: Lanes, right: Lanes) -> _Definition:
    return _define(left(left, left), ir.IRBuilder.fadd)


@intrinsic
def subtract(typing: Context, left: Lanes, right: Lanes) -> _Definition:
    return _define(left(left, left), ir.IRBuilder.fsub)


@intrinsic
def multiply(typing: Context, left: Lanes, right: Lanes) -> _Definition:
    return _define(left(left, left), ir.IRBuilder.fmul)


@intrinsic
def product_error(typing: Context, left: Lanes, right: Lanes, product: Lanes) -> _Definition:
    """Exactly what was rounded away from `product`, which is `left * right`."""

    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value, product: ir.Value) -> ir.Value:
        return _call(builder, f"llvm.fma.{_type_name(left)}", left.type, [left, right, builder.fneg(product)])

    return _define(left(left, left, left), emit)


@intrinsic
def multiply_add(typing: Context, left: Lanes, right: Lanes, addend: Lanes) -> _Definition:
    """`left * right + addend`, rounded only once where the processor can do that."""

    def emit(builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
        return _call(builder, f"llvm.fmuladd.{_type_name(operands[0])}", operands[0].type, operands)

    return _define(left(left, left, left), emit)


@intrinsic
def weigh(typing: Context, value: Lanes, weight: Lanes) -> _Definition:
    """The product, but 0 wherever the weight is 0, even for a NaN."""

    def emit(builder: ir.IRBuilder, value: ir.Value, weight: ir.Value) -> ir.Value:
        weightless = builder.fcmp_ordered("==", weight, _ZEROS)
        return builder.select(weightless, _ZEROS, builder.fmul(value, weight))

    return _define(lanes(lanes, lanes), emit)


@intrinsic
def lanes_not_numbers(typing: Context, value: Lanes) -> _Definition:
    """A bit for each lane, from the lowest, which is set if it holds NaN."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return _as_bits(builder, builder.fcmp_unordered("uno", value, value))

    return _define(types.uint64(lanes), emit)


@intrinsic
def lanes_positive(typing: Context, value: Lanes) -> _Definition:
    """A bit for each lane, from the lowest, which is set if it is above 0."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return _as_bits(builder, builder.fcmp_ordered(">", value, _ZEROS))

    return _define(types.uint64(lanes), emit)


def _as_bits(builder: ir.IRBuilder, mask: ir.Value) -> ir.Value:
    return builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), _INT64)


@intrinsic
def without_lanes(typing: Context, value: Lanes, bits: types.Integer) -> _Definition:
    """With 0 in each lane whose bit is set."""

    def emit(builder: ir.IRBuilder, value: ir.Value, bits: ir.Value) -> ir.Value:
        return builder.select(builder.bitcast(builder.trunc(bits, ir.IntType(WIDTH)), _MASK), _ZEROS, value)

    return _define(lanes(lanes, types.uint64), emit)


@intrinsic
def count_bits(typing: Context, bits: types.Integer) -> _Definition:
    return _define(types.int64(types.uint64), ir.IRBuilder.ctpop)


@intrinsic
def read_bits(typing: Context, place: types.Integer) -> _Definition:
    """64 bits, from a place that is eight times an address, plus a bit of that byte. It touches 16 bytes."""

    def emit(builder: ir.IRBuilder, place: ir.Value) -> ir.Value:
        wide = ir.IntType(128)
        bits = builder.load(builder.inttoptr(builder.lshr(place, _INT64(3)), wide.as_pointer()), align=1)
        return builder.trunc(builder.lshr(bits, builder.zext(builder.and_(place, _INT64(7)), wide)), _INT64)

    return _define(types.uint64(types.int64), emit)


@intrinsic
def add_atomically(typing: Context, array: types.Array, index: types.Integer, amount: types.Integer) -> _Definition:
    """Add to an int64 that threads share, and give what it was. What a thread wrote before is then seen by the next."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> ir.Value:
        counters, position, step = arguments
        data = context.make_array(array)(context, builder, counters).data
        return builder.atomic_rmw("add", builder.gep(data, [position]), step, "seq_cst")

    return types.int64(array, types.intp, types.int64), emit


@intrinsic
def total(typing: Context, value: Lanes) -> _Definition:
    """The sum of the lanes, taken pairwise."""

    def emit(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
        distance = WIDTH // 2
        while distance:
            partners = _shuffle(builder, vector, vector, [lane ^ distance for lane in range(WIDTH)])
            vector = builder.fadd(vector, partners)
            distance //= 2
        return builder.extract_element(vector, _INT32(0))

    return _define(types.float64(lanes), emit)


@intrinsic
def add_neighbours(typing: Context, left: Lanes, right: Lanes) -> _Definition:
    """Two sums in one vector: `[left[0] + left[1], right[0] + right[1], left[2] + left[3], ...]`."""

    def emit(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        even: list[int] = []
        for lane in range(0, WIDTH, 2):
            even += (lane, WIDTH + lane)
        odd = [lane + 1 for lane in even]
        return builder.fadd(_shuffle(builder, left, right, even), _shuffle(builder, left, right, odd))

    return _define(lanes(lanes, lanes), emit)


@intrinsic
def transpose(
    typing: Context, source: types.Integer, step: types.Integer, target: types.Integer, target_step: types.Integer
) -> _Definition:
    """Copy a square of `WIDTH` vectors from one address to another, transposed. The steps are bytes between vectors."""

    def emit(builder: ir.IRBuilder, source: ir.Value, step: ir.Value, target: ir.Value, target_step: ir.Value) -> None:
        vectors = [builder.load(pointer, align=8) for pointer in _pointers(builder, source, step, _VECTOR)]
        _store_transposed(builder, vectors, target, target_step)

    return _define(types.void(types.intp, types.intp, types.intp, types.intp), emit)


def _pointers(builder: ir.IRBuilder, start: ir.Value, step: ir.Value, to: ir.Type) -> list[ir.Value]:
    """`WIDTH` of them, `step` bytes apart."""
    addresses = (builder.add(start, builder.mul(step, step.type(index))) for index in range(WIDTH))
    return [builder.inttoptr(address, to.as_pointer()) for address in addresses]


def _store_transposed(builder: ir.IRBuilder, vectors: _Values, target: ir.Value, step: ir.Value) -> None:
    distance = WIDTH // 2
    while distance:  # swap the off-diagonal squares of this size
        low = [lane - distance + WIDTH if lane & distance else lane for lane in range(WIDTH)]
        high = [lane + WIDTH if lane & distance else lane + distance for lane in range(WIDTH)]
        vectors = [
            _shuffle(builder, vectors[index & ~distance], vectors[index | distance], high if index & distance else low)
            for index in range(WIDTH)
        ]
        distance //= 2
    for vector, pointer in zip(vectors, _pointers(builder, target, step, _VECTOR)):
        builder.store(vector, pointer, align=8)


@inlined
def add_compensated(sums: np.ndarray, at: int, term: Lanes) -> None:
    """Add to the vector of sums at `at`, and keep what the addition rounds away in the next vector (Kahan)."""
    before = load(sums, at)
    after = add(before, term)
    lost = add(subtract(before, after), term)
    store(sums, at, after)
    store(sums, at + WIDTH, add(load(sums, at + WIDTH), lost))


@intrinsic
def size_of(typing: Context, example: types.Number) -> _Definition:
    """The bytes in a value of `example`'s type."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> ir.Value:
        return context.get_constant(types.intp, context.get_abi_sizeof(context.get_value_type(example)))

    return types.intp(example), emit


@intrinsic
def read(typing: Context, address: types.Integer, stride: types.Type, example: types.Number) -> _Definition:
    """`WIDTH` values of `example`'s type, `stride` bytes apart, as float64. A stride of None means adjacent values."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> ir.Value:
        start, step, _ = arguments
        element_type = context.get_value_type(example)
        vector_type = ir.VectorType(element_type, WIDTH)
        if stride == types.none:
            vector = builder.load(builder.inttoptr(start, vector_type.as_pointer()), align=1)
        else:
            vector = ir.Constant(vector_type, None)
            for lane, pointer in enumerate(_pointers(builder, start, step, element_type)):
                vector = builder.insert_element(vector, builder.load(pointer, align=1), _INT32(lane))
        return _in_float64(builder, vector)

    return lanes(types.intp, stride, example), emit


@intrinsic
def read_spaced(
    typing: Context, address: types.Integer, spacing: types.Integer, example: types.Number
) -> _Definition | None:
    """`read`, by whole vectors, of values that lie a small constant `spacing` apart. Those between are not touched."""
    if not isinstance(spacing, types.IntegerLiteral):
        return None  # and Numba asks again with the constant itself
    step = spacing.literal_value

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> ir.Value:
        span_type = ir.VectorType(context.get_value_type(example), WIDTH * step)
        wanted = ir.Constant(ir.VectorType(ir.IntType(1), WIDTH * step), ([1] + [0] * (step - 1)) * WIDTH)
        span = _masked_load(builder, builder.inttoptr(arguments[0], span_type.as_pointer()), span_type, wanted)
        return _in_float64(builder, _shuffle(builder, span, span, list(range(0, WIDTH * step, step))))

    return lanes(types.intp, spacing, example), emit


def _masked_load(builder: ir.IRBuilder, pointer: ir.Value, vector_type: ir.VectorType, wanted: ir.Value) -> ir.Value:
    """With zeros in the lanes that are not wanted, whose memory is not touched."""
    name = f"llvm.masked.load.v{vector_type.count}{vector_type.element.intrinsic_name}.p0"
    alignment, otherwise = _INT32(1), ir.Constant(vector_type, None)
    return _call(builder, name, vector_type, [pointer, alignment, wanted, otherwise])


def _in_float64(builder: ir.IRBuilder, vector: ir.Value) -> ir.Value:
    if isinstance(vector.type.element, ir.IntType):
        return builder.sitofp(vector, _VECTOR)
    return vector if vector.type == _VECTOR else builder.fpext(vector, _VECTOR)


def _read_first(builder: ir.IRBuilder, pointer: ir.Value, vector_type: ir.VectorType, count: ir.Value) -> ir.Value:
    """The first `count` values at the pointer as float64, and then zeros. No memory after them is touched."""
    wanted = ir.Constant(_MASK, None)
    for lane in range(WIDTH):
        wanted = builder.insert_element(wanted, builder.icmp_signed(">", count, count.type(lane)), _INT32(lane))
    return _in_float64(builder, _masked_load(builder, pointer, vector_type, wanted))


@intrinsic
def transpose_shifted(
    typing: Context,
    source: types.Integer,
    step: types.Integer,
    target: types.Integer,
    target_step: types.Integer,
    shifts: types.Integer,
    columns: types.Integer,
    example: types.Number,
) -> _Definition:
    """`transpose`, from rows of only so many `columns` of `example`'s type, less the values at the address `shifts`.

    The target's vectors after those columns are set to zeros.
    """

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: _Values) -> None:
        source, step, target, target_step, shifts, columns, _ = arguments
        row_type = ir.VectorType(context.get_value_type(example), WIDTH)
        shift = _read_first(builder, builder.inttoptr(shifts, _VECTOR.as_pointer()), _VECTOR, columns)
        rows = [_read_first(builder, each, row_type, columns) for each in _pointers(builder, source, step, row_type)]
        _store_transposed(builder, [builder.fsub(row, shift) for row in rows], target, target_step)

    return types.void(*[types.intp] * 6, example), emit


@intrinsic
def prefetch(typing: Context, address: types.Integer) -> _Definition:
    """Start to bring an address into the second-level cache. Any address is allowed."""

    def emit(builder: ir.IRBuilder, address: ir.Value) -> None:
        pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
        for_reading, second_level, data_cache = _INT32(0), _INT32(2), _INT32(1)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, second_level, data_cache])

    return _define(types.void(types.intp), emit)
