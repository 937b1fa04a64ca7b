"""Double-double arrays: about 31 digits, with the operators of a NumPy array.

Elementwise arithmetic follows Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and Rump (2012): the operands
are cut into slices so short that BLAS multiplies them without rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# A float64 array or an `Extended` one. Code that takes this type runs unchanged in either precision.
Numbers: TypeAlias = Any

ROUNDOFF = 2.0**-53
ALL_SLICES = 3
# The error of a sliced product, relative to the norms of its operands, by the number of slices.
SLICED_ROUNDOFF = {1: 2.0**-71, ALL_SLICES: 2.0**-103}


class Extended:
    """The unevaluated sum `high + low` of two float64 arrays, where `high` is that sum rounded."""

    __slots__ = ("high", "low")
    __array_ufunc__ = None  # makes `array + extended` call the reflected operator here

    def __init__(self, high: Any, low: Any) -> None:
        self.high = high
        self.low = low

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.high)

    @property
    def ndim(self) -> int:
        return np.ndim(self.high)

    @property
    def T(self) -> Extended:
        return Extended(self.high.T, self.low.T)

    def copy(self) -> Extended:
        return Extended(self.high.copy(), self.low.copy())

    def __len__(self) -> int:
        return len(self.high)

    def __float__(self) -> float:
        return float(self.high)

    def __getitem__(self, index: Any) -> Extended:
        return Extended(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: Numbers) -> None:
        value = extend(value)
        self.high[index], self.low[index] = value.high, value.low

    def __neg__(self) -> Extended:
        return Extended(-self.high, -self.low)

    def __abs__(self) -> Extended:
        return Extended(np.abs(self.high), self.low * np.sign(self.high))

    def __add__(self, other: Numbers) -> Extended:
        total = exact_sum(self.high, rounded(other))
        return exact_sum(total.high, total.low + (self.low + other.low if isinstance(other, Extended) else self.low))

    def __sub__(self, other: Numbers) -> Extended:
        return self + -other

    def __rsub__(self, other: Numbers) -> Extended:
        return -self + other

    def __mul__(self, other: Numbers) -> Extended:
        factor = rounded(other)
        high = self.high * factor
        (a, b), (c, d) = _halves(self.high), _halves(factor)
        low = ((a * c - high) + a * d + b * c) + b * d + self.low * factor
        if isinstance(other, Extended):
            low += self.high * other.low
        total = high + low
        return Extended(total, low - (total - high))

    def __truediv__(self, other: Numbers) -> Extended:
        divisor = extend(other)
        first = self.high / divisor.high
        return exact_sum(first, (self - divisor * first).high / divisor.high)

    def __rtruediv__(self, other: Numbers) -> Extended:
        return extend(other) / self

    def __matmul__(self, other: Numbers) -> Extended:
        return _multiply(self, extend(other))

    def __rmatmul__(self, other: Numbers) -> Extended:
        return _multiply(extend(other), self)

    __radd__ = __add__
    __rmul__ = __mul__


def extend(values: Numbers) -> Extended:
    """The same values in extended precision, with every bit of a 64-bit integer or a long double."""
    if isinstance(values, Extended):
        return values
    values = np.asarray(values)
    if values.dtype.kind in "iu" and values.itemsize == 8:
        tail = values & 0x7FF
        return exact_sum((values - tail).astype(float), tail.astype(float))
    high = values.astype(float, copy=False)
    return Extended(high, (values - high).astype(float) if values.itemsize > 8 else np.zeros(values.shape))


def rounded(values: Numbers) -> Any:
    return values.high if isinstance(values, Extended) else values


def like(example: Numbers, values: Numbers) -> Numbers:
    """The values, in the example's precision."""
    return extend(values) if isinstance(example, Extended) else rounded(values)


def rearranged(function: Callable[..., Any], *arrays: Numbers) -> Numbers:
    """Apply a function that only moves values about, such as a concatenation, in either precision."""
    if not any(isinstance(array, Extended) for array in arrays):
        return function(*arrays)
    pairs = [extend(array) for array in arrays]
    return Extended(function(*(pair.high for pair in pairs)), function(*(pair.low for pair in pairs)))


def square_root(values: Numbers) -> Numbers:
    root = np.sqrt(rounded(values))
    if not isinstance(values, Extended):
        return root
    return exact_sum(root, (values - extend(root) * root).high / np.where(root > 0, 2 * root, 1))


def exact_sum(left: Any, right: Any) -> Extended:
    high = left + right
    part = high - left
    low = left - (high - part)
    part -= right
    low -= part
    return Extended(high, low)


def running_roundoff(terms: Any) -> Any:
    """The error to allow for in a plain float64 sum.

    It is linear because the roundings of repeated values lean one way.
    """
    return ROUNDOFF * (3 + terms / 7)


def power_of_two(values: Any) -> Any:
    """The next power of two above each value, or 1 for 0. Scaling by it loses nothing."""
    return np.ldexp(1.0, np.frexp(values)[1])


def cut(values: Extended, norms: Any, length: int, count: int) -> tuple[list[Any], list[Any]]:
    """Slices of vectors of `length` entries, and the remainder after 0, 1, ... `count` of them.

    A slice's norm is at most 2^26 of its units, so by Cauchy-Schwarz an inner product of two slices is exact.
    """
    pivot = power_of_two(norms) * (1.5 * 2.0**26)
    # One allocation, because many of this size would each be handed back to the system and faulted in again.
    transposed = values.ndim == 2 and values.high.flags.f_contiguous
    room = np.empty((2 * count + 1, *values.shape[:: -1 if transposed else 1]))
    room = room.transpose(0, 2, 1) if transposed else room
    rest = values.high
    for piece, remainder in zip(room[:count], room[count:]):
        np.subtract(np.add(rest, pivot, out=piece), pivot, out=piece)
        rest = np.subtract(rest, piece, out=room[-1])
        np.add(rest, values.low, out=remainder)
        pivot = pivot * 2.0 ** (math.ceil(math.log2(max(length, 4)) / 2) - 27)
    return list(room[:count]), [values.high, *room[count:-1]]


def sliced_product(left: tuple[list[Any], list[Any]], right: tuple[list[Any], list[Any]], times: Any) -> Extended:
    """The sum of `times(a, b)` over the pairs of slices and remainders that matter."""
    count = len(left[0])
    small = times(left[1][count], right[1][0])
    for i in range(count):
        small = small + times(left[0][i], right[1][count - i])
    return _accumulate([times(left[0][i], right[0][j]) for i in range(count) for j in range(count - i)], small)


def gram(vectors: Extended, count: int = ALL_SLICES) -> Extended:
    """`vectors @ vectors.T`, in about half the work of a general product. `count` is odd."""
    slices, remainders = cut(vectors, _norms(vectors.high), vectors.shape[1], count)
    middle = count // 2
    small = (slices[middle] + 0.5 * remainders[middle + 1]) @ remainders[middle + 1].T
    for i in range(middle):
        small += slices[i] @ remainders[count - i].T
    exact = []
    for i in range(middle + 1):
        for j in range(i, count - i):
            product = slices[i] @ slices[j].T
            exact += [product] if i == j else [product, product.T]
    return _accumulate(exact, small + small.T)


def _multiply(left: Extended, right: Extended) -> Extended:
    rows, columns = rearranged(np.atleast_2d, left), rearranged(np.atleast_2d, right.T)
    # A product is accurate relative to its operands' norms, so the shared axis is brought to one scale first.
    largest = np.abs(columns.high).max(axis=0, initial=0)
    scale = power_of_two(largest)
    rows = rearranged(lambda part: part * (scale * (largest > 0)), rows)
    columns = rearranged(lambda part: part / scale, columns)
    first, second = (cut(side, _norms(side.high), len(scale), ALL_SLICES) for side in (rows, columns))
    product = sliced_product(first, second, lambda a, b: a @ b.T)
    return rearranged(lambda part: part.reshape(left.shape[:-1] + right.shape[1:]), product)


def _accumulate(exact: list[Any], small: Any) -> Extended:
    high = exact[0]
    for term in exact[1:]:
        total = exact_sum(high, term)
        high, small = total.high, small + total.low
    return exact_sum(high, small)


def _norms(vectors: Any) -> Any:
    return np.sqrt(np.vecdot(vectors, vectors))[:, None]


def _halves(values: Any) -> tuple[Any, Any]:
    scaled = values * 134217729.0
    high = scaled - (scaled - values)
    return high, values - high
