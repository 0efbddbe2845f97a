"""Which class has each run of a balanced epoch."""

import math

import numpy as np

from .._base.nested import Array, Ints

# These decide the order, and so must never change.
#: From one cycle to the next, a class comes earlier by less than this part of a cycle.
_PARTS_OF_A_CYCLE = 5
_STEPS_IN_A_PART = 4
#: So many cycles are stored. They make a round, and later rounds repeat its moves from where the last one ended.
_MOST_CYCLES = 64


class Turns:
    """The turns of classes that are numbered from 0, and sorted by their `weights`, which are positive.

    Classes of one weight form a group, which goes through cycles that have each of them once. The groups' turns come
    at even intervals, each group's at its own rate. About `runs` turns will be asked for.
    """

    def __init__(self, weights: Array, runs: int, random: np.random.RandomState) -> None:
        distinct, self._first_classes, self._sizes = np.unique(weights, return_index=True, return_counts=True)
        shares = distinct / distinct[-1] * self._sizes
        self._rates = shares / math.fsum(shares)
        self._phases = random.random_sample(len(distinct))
        tables = [
            _cycles(size, int(runs * rate / size) + 1, random)
            for size, rate in zip(self._sizes.tolist(), self._rates.tolist(), strict=True)
        ]
        self._depths = np.array([len(table) - 1 for table in tables])
        self._table_starts = np.cumsum(self._depths * self._sizes) - self._depths * self._sizes
        self._tables = np.concatenate([table[:-1] for table in tables], axis=None)
        #: The class that stands, one round later, where each class stood.
        self._next_round = np.concatenate([table[-1] for table in tables]) + np.repeat(self._first_classes, self._sizes)

    def __call__(self, runs: Ints) -> tuple[Ints, Ints]:
        """The class of each of `runs`, which lie close together, and how many runs that class has had before."""
        first = int(runs.min())
        group, turn = (column[runs - first] for column in self._turns_of_groups(first, int(runs.max()) + 1))
        cycle, member = np.divmod(turn, self._sizes[group])
        rounds, row = np.divmod(cycle, self._depths[group])
        member = self._tables[self._table_starts[group] + row * self._sizes[group] + member]
        rounds[self._sizes[group] <= _PARTS_OF_A_CYCLE] = 0  # So few classes never move.
        return _applied(self._next_round, rounds, self._first_classes[group] + member), cycle

    def _turns_of_groups(self, start: int, stop: int) -> tuple[Ints, Ints]:
        """For the runs from `start` to `stop`: the group, and how many turns that has had before.

        A group's turn n is due at the time `(n + phase) / rate`, and the runs are all turns, sorted by time.
        By any time, each group is less than one turn off its share. So a run's time is near its number.
        """
        margin = len(self._rates) + 1
        before, until = (
            np.ceil(max(time, 0) * self._rates - self._phases).astype(np.int64)
            for time in (start - margin, stop + margin)
        )
        lengths = until - before
        groups = np.repeat(np.arange(len(lengths)), lengths)
        turns = np.arange(len(groups)) + (until - np.cumsum(lengths))[groups]
        by_time = np.argsort((turns + self._phases[groups]) / self._rates[groups], kind="stable")
        chosen = by_time[start - before.sum() : stop - before.sum()]
        return groups[chosen], turns[chosen]


def _cycles(classes: int, wanted: int, random: np.random.RandomState) -> Array:
    """A row for each cycle of a round, with the order of the classes in it, and one for the start of the next round.

    Only one fixed order makes any `classes` runs in a row differ, and then each class keeps its neighbours for good.
    So each cycle is the last one, passed through a shuffle buffer that holds a fifth of it. Any four fifths of a cycle
    then still differ, also across the border of two cycles.
    """
    width = -(-classes // _PARTS_OF_A_CYCLE)
    depth = min(wanted, _MOST_CYCLES) if width > 1 else 1
    table = np.empty((depth + 1, classes), np.min_scalar_type(classes))
    table[:] = order = np.arange(classes)
    for row in table[1:] if width > 1 else ():
        for start in range(0, classes - 1, -(-width // _STEPS_IN_A_PART)):
            random.shuffle(order[start : start + width])
        row[:] = order
    return table


def _applied(permutation: Ints, times: Ints, numbers: Ints) -> Ints:
    """Each of `numbers`, after `permutation` was applied to it its number of `times`. It works by squaring."""
    while times.any():
        numbers = np.where(times & 1, permutation[numbers], numbers)
        permutation, times = permutation[permutation], times >> 1
    return numbers
