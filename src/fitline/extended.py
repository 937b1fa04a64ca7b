"""Double-double arrays: about 31 digits, with the operators of a NumPy array.

Elementwise arithmetic follows Dekker (1971). Matrix products follow Ozaki, Ogita, Oishi and Rump (2012): the operands
are cut into slices so short that BLAS multiplies them without rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# A float64 array or an `Extended` one. Code that takes this type runs unchanged in either precision.
Numbers: TypeAlias = Any

ROUNDOFF = 2.0**-53  # the unit roundoff of float64
ALL_SLICES = 3
# The error of a sliced product, relative to the norms of its operands, by the number of slices.
SLICED_ROUNDOFF = {1: 2.0**-71, ALL_SLICES: 2.0**-103}
SLICE_BITS = 26  # two such numbers multiply exactly in float64's 53


class Extended:
    """The unevaluated sum `high + low` of two float64 arrays, where `high` is that sum rounded.

    The other operand of an operator may be an `Extended`, an array or a number. Two scalars may stand for the arrays.
    """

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
        self.high[index] = value.high
        self.low[index] = value.low

    def __neg__(self) -> Extended:
        return Extended(-self.high, -self.low)

    def __abs__(self) -> Extended:
        return Extended(np.abs(self.high), self.low * np.sign(self.high))

    def __add__(self, other: Numbers) -> Extended:
        total = exact_sum(self.high, rounded(other))
        lows = self.low + other.low if isinstance(other, Extended) else self.low
        return exact_sum(total.high, total.low + lows)

    def __sub__(self, other: Numbers) -> Extended:
        return self + -other

    def __rsub__(self, other: Numbers) -> Extended:
        return -self + other

    def __mul__(self, other: Numbers) -> Extended:
        factor = rounded(other)
        high = self.high * factor
        low = _product_error(self.high, factor, high) + self.low * factor
        if isinstance(other, Extended):
            low += self.high * other.low
        # `exact_sum` in fewer steps, which is possible because `high` is the larger.
        total = high + low
        return Extended(total, low - (total - high))

    def __truediv__(self, other: Numbers) -> Extended:
        divisor = extend(other)
        quotient = self.high / divisor.high
        remainder = self - divisor * quotient
        return exact_sum(quotient, remainder.high / divisor.high)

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
        last_bits = values & 0x7FF  # the last 11, so that the other 53 fit in a float64
        return exact_sum((values - last_bits).astype(float), last_bits.astype(float))
    high = values.astype(float, copy=False)
    if values.itemsize > 8:
        return Extended(high, (values - high).astype(float))
    return Extended(high, np.zeros(values.shape))


def rounded(values: Numbers) -> Any:
    """Extended values rounded to float64. Anything else is returned as it is."""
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
    """The roots, in the values' own precision."""
    root = np.sqrt(rounded(values))
    if not isinstance(values, Extended):
        return root
    # One step of Newton's method doubles the digits.
    remainder = values - extend(root) * root
    return exact_sum(root, remainder.high / np.where(root > 0, 2 * root, 1))


def exact_sum(left: Any, right: Any) -> Extended:
    """The sum of two float64 arrays or numbers, with nothing lost (Knuth's TwoSum)."""
    high = left + right
    right_part = high - left  # as much of `right` as reached `high`
    low = left - (high - right_part)
    # low += right - right_part, in place, to save two temporary arrays.
    right_part -= right
    low -= right_part
    return Extended(high, low)


def running_roundoff(terms: Any) -> Any:
    """The error to allow for in a plain float64 sum of this many terms.

    It is linear because the roundings of repeated values lean one way.
    """
    return ROUNDOFF * (3 + terms / 7)


def power_of_two(values: Any) -> Any:
    """The next power of two above each value, or 1 for 0. Scaling by it loses nothing."""
    return np.ldexp(1.0, np.frexp(values)[1])


class Slices(NamedTuple):
    """Values cut into slices, largest first: for any k, `sum(slices[:k]) + remainders[k]` is the values."""

    slices: list[np.ndarray]
    remainders: list[np.ndarray]  # rounded to float64; there is one more of these


def cut(values: Extended, norms: np.ndarray, length: int, count: int) -> Slices:
    """Cut vectors of `length` entries into `count` slices. `norms` are the vectors', and broadcast against the values.

    A slice's norm is at most 2^26 of its units, so by Cauchy-Schwarz an inner product of two slices is exact.
    """
    # Adding this and taking it away again rounds a value to a whole number of units.
    rounder = power_of_two(norms) * (1.5 * 2.0**SLICE_BITS)
    room = _empty_like(values.high, copies=2 * count + 1)
    slices, remainders = room[:count], room[count:-1]
    rest = values.high  # what is left of the high part, exactly
    for piece, remainder in zip(slices, remainders):
        np.add(rest, rounder, out=piece)
        piece -= rounder
        rest = np.subtract(rest, piece, out=room[-1])
        np.add(rest, values.low, out=remainder)
        rounder = rounder * shrinkage(length)
    return Slices(slices=list(slices), remainders=[values.high, *remainders])


def shrinkage(length: int) -> float:
    """A slice's unit over that of the one before, which left half a unit in each entry: a norm of sqrt(length) / 2."""
    return 2.0 ** (math.ceil(math.log2(max(length, 4)) / 2) - 1 - SLICE_BITS)


def sliced_product(left: Sequence[list[Any]], right: Sequence[list[Any]], times: Callable[[Any, Any], Any]) -> Extended:
    """The product of two operands, each given as its slices and its remainders. `times` multiplies a part of each.

    Slices i and j are multiplied exactly where i + j < count. All the rest is so small that float64 will do.
    """
    left_slices, left_remainders = left
    right_slices, right_remainders = right
    count = len(left_slices)
    small = times(left_remainders[count], right_remainders[0])
    for i in range(count):
        small = small + times(left_slices[i], right_remainders[count - i])
    exact = [times(left_slices[i], right_slices[j]) for i in range(count) for j in range(count - i)]
    return _accumulate(exact, small)


def gram(vectors: Extended, count: int = ALL_SLICES) -> Extended:
    """`vectors @ vectors.T` from `count` slices, which must be odd.

    It is `sliced_product` in about half the work, since the product of parts j and i is the transpose of i and j's.
    """
    slices, remainders = cut(vectors, _norms(vectors.high), length=vectors.shape[1], count=count)
    middle = count // 2
    # The product of the remainder with itself is its own transpose, so only half of it is taken.
    half_small = (slices[middle] + 0.5 * remainders[middle + 1]) @ remainders[middle + 1].T
    for i in range(middle):
        half_small += slices[i] @ remainders[count - i].T
    exact = []
    for i in range(middle + 1):
        for j in range(i, count - i):
            product = slices[i] @ slices[j].T
            exact.append(product)
            if i != j:
                exact.append(product.T)
    return _accumulate(exact, half_small + half_small.T)


def _multiply(left: Extended, right: Extended) -> Extended:
    """`left @ right`, for vectors and matrices."""
    rows = rearranged(np.atleast_2d, left)  # (m, length)
    columns = rearranged(np.atleast_2d, right.T)  # (n, length)
    # A product is accurate relative to its operands' norms, so the shared axis is brought to one scale first. An entry
    # that meets only zeros is dropped, so that it does not swell its row's norm.
    largest = np.abs(columns.high).max(axis=0, initial=0)
    scale = power_of_two(largest)
    row_scale = np.where(largest > 0, scale, 0.0)
    rows = rearranged(lambda part: part * row_scale, rows)
    columns = rearranged(lambda part: part / scale, columns)

    row_slices = cut(rows, _norms(rows.high), length=len(scale), count=ALL_SLICES)
    column_slices = cut(columns, _norms(columns.high), length=len(scale), count=ALL_SLICES)
    product = sliced_product(row_slices, column_slices, times=lambda a, b: a @ b.T)
    return rearranged(lambda part: part.reshape(left.shape[:-1] + right.shape[1:]), product)


def _accumulate(exact: list[np.ndarray], small: np.ndarray) -> Extended:
    """The sum of the exact terms and the small one, which also takes what adding the others rounds away."""
    high = exact[0]
    for term in exact[1:]:
        total = exact_sum(high, term)
        high = total.high
        small = small + total.low
    return exact_sum(high, small)


def _empty_like(example: np.ndarray, copies: int) -> np.ndarray:
    """A stack of arrays, each with the example's shape and order in memory.

    It is one allocation, because many of this size would each be handed back to the system and faulted in again.
    """
    if example.ndim == 2 and example.flags.f_contiguous:
        return np.empty((copies, *example.T.shape)).transpose(0, 2, 1)
    return np.empty((copies, *example.shape))


def _norms(vectors: np.ndarray) -> np.ndarray:
    """The norm of each row, as a column."""
    with np.errstate(over="ignore"):
        norms = np.sqrt(np.vecdot(vectors, vectors))
    # Where the entries are themselves sums of squares, their own squares may overflow or vanish.
    if len(extreme := np.flatnonzero((norms < 1e-140) | (norms > 1e140))):
        scales = power_of_two(np.abs(vectors[extreme]).max(axis=1, initial=0))
        norms[extreme] = np.linalg.norm(vectors[extreme] / scales[:, None], axis=1) * scales
    return norms[:, None]


def _product_error(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> np.ndarray:
    """Exactly what was rounded away from `product`, which is `left * right` (Dekker)."""
    left_high, left_low = _halves(left)
    right_high, right_low = _halves(right)
    return (left_high * right_high - product) + left_high * right_low + left_low * right_high + left_low * right_low


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two parts of at most 26 bits each, whose sum is the values (Veltkamp)."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high
