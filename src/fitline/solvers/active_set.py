"""The exact minimum of b'Hb/2 − c'b + l1 |b|₁ + l2 |b|₂² / 2, along a grid of alphas, by an active-set method.

With the signs of the slopes known, the minimum is a linear solve. So the method heads for it, drops a slope that
reaches 0 on the way, and on arriving admits the columns that break the optimality conditions. One Cholesky factor of
the active columns is kept up to date throughout.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..jit import helper
from ..jit.vectors import VectorLoop
from .inner_product import inner_product

ROUNDING = 1e-14  # of a gradient, relative to what it would be if nothing in it cancelled
_BATCH = 32  # columns admitted at once
_WEAK_PIVOT = 1e-9  # a column with less than this share of its variance left depends on the active ones
_LEAST_PIVOT = 1e-13
_ROUNDS = 200  # at one alpha, beyond one for each column


class ActiveSet(NamedTuple):
    """Where the method stands. Its arrays may have room for more columns than there are."""

    size: np.ndarray  # (1,): how many columns are active
    ridge: np.ndarray  # (1,): the l2 that the factor was made with
    members: np.ndarray  # the active columns, in the factor's order
    factor: np.ndarray  # upper triangular U, with U'U = H + ridge × I on the members
    slopes: np.ndarray  # by column
    signs: np.ndarray  # by column; 0 for one that is not active
    downhill: np.ndarray  # by column: c − Hb
    effects: np.ndarray  # by member: U' \ (minus the objective's gradient)
    move: np.ndarray  # by member: U \ effects
    entering: np.ndarray  # the columns about to be admitted
    new_columns: np.ndarray  # a row for each of those: its column of U

    @classmethod
    def empty(cls, room: int) -> ActiveSet:
        slopes, signs, downhill, effects, move = np.zeros((5, room))
        return cls(
            size=np.zeros(1, np.int64),
            ridge=np.zeros(1),
            members=np.zeros(room, np.int64),
            factor=np.empty((room, room)),
            slopes=slopes,
            signs=signs,
            downhill=downhill,
            effects=effects,
            move=move,
            entering=np.zeros(_BATCH, np.int64),
            new_columns=np.empty((_BATCH, room)),
        )

    @classmethod
    def at(cls, slopes: np.ndarray) -> ActiveSet:
        """To go on from the minimum at a larger alpha."""
        state, members = cls.empty(len(slopes)), np.flatnonzero(slopes)
        state.size[0], state.ridge[0] = len(members), -1.0  # so that the factor is made afresh
        state.members[: len(members)], state.slopes[:], state.signs[:] = members, slopes, np.sign(slopes)
        return state

    def with_room(self, room: int) -> ActiveSet:
        larger, size, old_room = ActiveSet.empty(room), self.size[0], len(self.slopes)
        larger.factor[:size, :size] = self.factor[:size, :size]
        larger.members[:old_room] = self.members
        larger.slopes[:old_room] = self.slopes
        larger.signs[:old_room] = self.signs
        return larger._replace(size=self.size, ridge=self.ridge)

    def follow(
        self,
        hessian: np.ndarray,
        covariances: np.ndarray,
        variance: float,
        alphas: np.ndarray,
        l1_ratio: float,
        positive: bool,
    ) -> np.ndarray:
        """A row of slopes for each alpha in turn, up to the first whose minimum rounding keeps it from finding.

        The columns are those of `covariances`, and `hessian` may have room for more.
        """
        count = len(covariances)
        path, spreads = np.empty((len(alphas), count)), np.sqrt(hessian.diagonal()[:count])
        cost = (hessian, covariances, spreads, math.sqrt(variance))
        l1s, l2s = alphas * float(l1_ratio), alphas * (1.0 - l1_ratio)
        return path[: _follow(10 * len(alphas) * count**2, cost, l1s, l2s, bool(positive), self, path)]


def approach(alpha_max: float, alpha: float) -> np.ndarray:
    """Alphas that fall fourfold and end at this one. It is quicker to follow them than to start there."""
    steps = min(int(math.log(alpha_max / alpha, 4)), 20) if alpha_max > alpha > 0 else 0
    return alpha * 4.0 ** np.arange(steps, -1, -1)


@VectorLoop
def _follow(
    cost: tuple[np.ndarray, np.ndarray, np.ndarray, float],
    l1s: np.ndarray,
    l2s: np.ndarray,
    positive: bool,
    state: ActiveSet,
    path: np.ndarray,
) -> int:
    hessian, covariances, spreads, target_spread = cost
    count = len(covariances)
    _set_downhill(hessian, covariances, state)
    is_checked = True  # whether the active columns' gradients were computed, and not just taken to be 0
    for index in range(len(l1s)):
        l1, l2 = l1s[index], l2s[index]
        for attempt in range(_ROUNDS + count):
            gross = target_spread
            for place in range(state.size[0]):
                gross += abs(state.slopes[state.members[place]]) * spreads[state.members[place]]
            # A factor with a larger ridge still leads downhill, so a large one is kept for as long as that is quicker.
            if state.ridge[0] < l2 or (state.ridge[0] > l2 and attempt >= state.size[0] // 64):
                _factorise(hessian, l2, state)
            is_stationary = _set_effects(state, l1, l2, spreads, ROUNDING * gross)
            settled = state.size[0]
            if is_stationary or attempt > 0 or settled == 0:
                entering = _choose_entering(state, count, l1, positive, spreads, 4 * ROUNDING * gross)
                if is_stationary and entering == 0:
                    if is_checked:
                        break
                    _set_downhill(hessian, covariances, state)
                    is_checked = True
                    continue
                _admit(hessian, state, entering, l1)
            _head_for_minimum(state, settled)
            is_checked = 2 * state.size[0] < count or state.ridge[0] != l2
            if is_checked:
                _set_downhill(hessian, covariances, state)
            else:
                _set_downhill_at_minimum(hessian, covariances, state, l1)
        else:
            return index
        for column in range(count):
            path[index, column] = state.slopes[column]
    return len(l1s)


@helper
def _set_downhill(hessian: np.ndarray, covariances: np.ndarray, state: ActiveSet) -> None:
    downhill, members, slopes, size = state.downhill[: len(covariances)], state.members, state.slopes, state.size[0]
    for column in range(len(downhill)):
        downhill[column] = covariances[column]
    for place in range(0, size - 3, 4):
        a, b, c, d = members[place], members[place + 1], members[place + 2], members[place + 3]
        rows = (hessian[a], hessian[b], hessian[c], hessian[d])
        _subtract_four(downhill, rows, (slopes[a], slopes[b], slopes[c], slopes[d]))
    for place in range(size - size % 4, size):
        _subtract(downhill, hessian[members[place]], slopes[members[place]])


@helper
def _set_downhill_at_minimum(hessian: np.ndarray, covariances: np.ndarray, state: ActiveSet, l1: float) -> None:
    """The active columns' is then known, so this is the quicker where they are most of the columns."""
    slopes = state.slopes[: len(covariances)]
    for column in range(len(slopes)):
        if state.signs[column] == 0:
            state.downhill[column] = covariances[column] - inner_product(slopes, hessian[column])
        else:
            state.downhill[column] = l1 * state.signs[column] + state.ridge[0] * slopes[column]


@helper
def _set_effects(state: ActiveSet, l1: float, l2: float, spreads: np.ndarray, rounding: float) -> bool:
    """Returns whether the gradient of every active slope is 0, to rounding."""
    is_stationary, size = True, state.size[0]
    for place in range(size):
        column = state.members[place]
        state.effects[place] = state.downhill[column] - l1 * state.signs[column] - l2 * state.slopes[column]
        if not abs(state.effects[place]) <= rounding * spreads[column]:
            is_stationary = False
    if is_stationary:
        for place in range(size):
            state.effects[place] = 0.0
    else:
        for first in range(0, size, 4):
            _forward_step(state.factor, first, state.effects[:size])
    return is_stationary


@helper
def _choose_entering(
    state: ActiveSet, count: int, l1: float, positive: bool, spreads: np.ndarray, rounding: float
) -> int:
    """The columns that most break the optimality conditions, worst first. Returns how many there are."""
    entering, downhill, found = state.entering, state.downhill, 0
    for column in range(count):
        pull = downhill[column] if positive else abs(downhill[column])
        if pull > l1 + rounding * spreads[column] and state.signs[column] == 0:
            place = found
            while place > 0 and abs(downhill[entering[place - 1]]) < pull:
                if place < _BATCH:
                    entering[place] = entering[place - 1]
                place -= 1
            if place < _BATCH:
                entering[place] = column
            found = min(found + 1, _BATCH)
    return found


@helper
def _admit(hessian: np.ndarray, state: ActiveSet, entering: int, l1: float) -> None:
    """A column that depends on the active ones enters alone. The move then trades it for one of them."""
    settled = state.size[0]
    _start_new_columns(hessian, state, entering)
    for index in range(entering):
        column, place = state.entering[index], state.size[0]
        is_weak = _finish_new_column(hessian, state, index)
        if is_weak and place > settled:
            return
        state.signs[column] = 1.0 if state.downhill[column] > 0 else -1.0
        pull = state.downhill[column] - l1 * state.signs[column]
        known = inner_product(state.new_columns[index][:place], state.effects)
        state.effects[place] = (pull - known) / state.factor[place, place]
        state.size[0] += 1
        if is_weak:
            return


@helper
def _factorise(hessian: np.ndarray, l2: float, state: ActiveSet) -> None:
    size = state.size[0]
    state.size[0], state.ridge[0] = 0, l2
    for first in range(0, size, _BATCH):
        entering = min(_BATCH, size - first)
        for index in range(entering):
            state.entering[index] = state.members[first + index]
        _start_new_columns(hessian, state, entering)
        for index in range(entering):
            _finish_new_column(hessian, state, index)
            state.size[0] += 1


@helper
def _start_new_columns(hessian: np.ndarray, state: ActiveSet, entering: int) -> None:
    """Their entries in the rows that the factor has already, from one pass over it."""
    size = state.size[0]
    for index in range(entering):
        covariances, new = hessian[state.entering[index]], state.new_columns[index]
        for place in range(size):
            new[place] = covariances[state.members[place]]
    for first in range(0, size, 4):
        for index in range(entering):
            _forward_step(state.factor, first, state.new_columns[index][:size])


@helper
def _finish_new_column(hessian: np.ndarray, state: ActiveSet, index: int) -> bool:
    """Put it after the active ones, which include the earlier ones of its batch. Returns whether its pivot is weak."""
    size, column, new = state.size[0], state.entering[index], state.new_columns[index]
    for earlier in range(index):
        place = size - index + earlier
        remainder = hessian[column, state.members[place]] - inner_product(state.new_columns[earlier][:place], new)
        new[place] = remainder / state.factor[place, place]
    variance = hessian[column, column] + state.ridge[0]
    pivot = variance - inner_product(new[:size], new)
    for place in range(size):
        state.factor[place, size] = new[place]
    state.factor[size, size] = math.sqrt(max(pivot, _LEAST_PIVOT * variance))
    state.members[size] = column
    return pivot < _WEAK_PIVOT * variance


@helper
def _head_for_minimum(state: ActiveSet, settled: int) -> None:
    """Move to the minimum with the present signs. The members after the `settled` ones have only just entered."""
    members, slopes, move = state.members, state.slopes, state.move
    while state.size[0] > settled:  # any that would leave 0 on the wrong side goes at once, which is cheap
        size = state.size[0]
        _back_solve(state, settled)
        for place in range(size - 1, settled - 1, -1):
            if move[place] * state.signs[members[place]] < 0:
                _drop(state, place)
        if state.size[0] == size:
            break
    while True:
        _back_solve(state, 0)
        share, leaving = 1.0, -1  # the share of the move at which the first slope reaches 0
        for place in range(state.size[0]):
            column = members[place]
            if move[place] * state.signs[column] < 0 and abs(slopes[column]) <= share * abs(move[place]):
                share, leaving = abs(slopes[column] / move[place]), place
        for place in range(state.size[0]):
            slopes[members[place]] += share * move[place]
            state.effects[place] *= 1 - share
        if leaving < 0:
            return
        _drop(state, leaving)


@helper
def _drop(state: ActiveSet, leaving: int) -> None:
    """Take a member's column out of the factor, and make that triangular again by Givens rotations."""
    factor, effects, last = state.factor, state.effects, state.size[0] - 1
    state.slopes[state.members[leaving]] = state.signs[state.members[leaving]] = 0.0
    for place in range(last + 1):
        row = factor[place][max(leaving, place - 1) : last + 1]
        for entry in range(len(row) - 1):
            row[entry] = row[entry + 1]
    for place in range(leaving, last):
        state.members[place] = state.members[place + 1]
        upper, lower = factor[place][place:last], factor[place + 1][place:last]
        length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for entry in range(len(upper)):
            above, below = upper[entry], lower[entry]
            upper[entry], lower[entry] = cosine * above + sine * below, cosine * below - sine * above
        above, below = effects[place], effects[place + 1]
        effects[place], effects[place + 1] = cosine * above + sine * below, cosine * below - sine * above
    state.size[0] = last


@helper
def _forward_step(factor: np.ndarray, first: int, values: np.ndarray) -> None:
    """Four rows' part, from the `first`, in solving U'x = values in place."""
    stop = min(first + 4, len(values))
    for place in range(first, stop):
        values[place] /= factor[place, place]
        for later in range(place + 1, stop):
            values[later] -= factor[place, later] * values[place]
    if stop < len(values):
        rows = (factor[first][stop:], factor[first + 1][stop:], factor[first + 2][stop:], factor[first + 3][stop:])
        _subtract_four(values[stop:], rows, (values[first], values[first + 1], values[first + 2], values[first + 3]))


@helper
def _back_solve(state: ActiveSet, first: int) -> None:
    """The move of the members from the `first` on."""
    factor, size, move = state.factor, state.size[0], state.move
    for place in range(size - 1, first - 1, -1):
        known = inner_product(move[place + 1 : size], factor[place][place + 1 :])
        move[place] = (state.effects[place] - known) / factor[place, place]


@helper
def _subtract(values: np.ndarray, row: np.ndarray, multiple: float) -> None:
    for entry in range(len(values)):
        values[entry] -= multiple * row[entry]


@helper
def _subtract_four(values: np.ndarray, rows: tuple[np.ndarray, ...], multiples: tuple[float, ...]) -> None:
    first, second, third, fourth = rows
    a, b, c, d = multiples
    for entry in range(len(values)):
        values[entry] -= (a * first[entry] + b * second[entry]) + (c * third[entry] + d * fourth[entry])
