"""The order "mixed": shuffled batches from files that are each read once, from start to end.

The files queue in lanes, and each lane has one file open. Think of a section as running from time 0 to time 1. Each
lane moves at the pace that makes it end at time 1. A window holds the records that all lanes pass in a short span of
that time, shuffled.
"""

import bisect
from collections.abc import Iterator

import numpy as np

from .._base.nested import Array, Ints
from .base import EpochInputs
from .by_file import FileOrder
from .stretches import Stretches
from .window import RECORD_OVERHEAD, Window, window_bytes

# These are part of the order, so they must never change.
MOST_LANES = 128
_FIRST_WINDOW_ENDS = 1 / 8, 3 / 8, 7 / 8  # in units of a full window


class MixedOrder(FileOrder):
    """Many files in every batch, with no seek."""

    name = "mixed"
    shuffles_files = True
    reopens_files = False
    depends_on_memory = True
    section_files = 512

    def arrange(self, inputs: EpochInputs, stretches: Stretches, random: np.random.RandomState) -> Iterator[Window]:
        lengths, sizes = stretches.lengths, inputs.sizes(stretches.files)
        record_bytes = sizes.record_bytes + RECORD_OVERHEAD
        weights = (lengths * record_bytes).astype(float)
        begins, durations = _timetable(weights, _affordable_lanes(sizes.open_bytes + record_bytes, inputs.memory))
        # Without a random phase, the only record of each short file would fall in the first window.
        phases = random.random_sample(len(lengths))
        ends = _WindowEnds(weights.sum() / window_bytes(inputs.memory, int(record_bytes.max())))

        def due_by(window: int) -> Ints:
            """How many records of each stretch are due by the end of a window."""
            if (time := ends[window]) >= 1:
                return lengths
            return np.clip(np.ceil((time - begins) / durations * lengths - phases), 0, lengths).astype(np.int64)

        done, window = np.zeros_like(lengths), 0
        while done.sum() < lengths.sum():
            due = due_by(window)
            if due.sum() == done.sum():
                # In very little memory nearly all windows are empty, so search for the next one that is not.
                window = bisect.bisect_right(range(len(ends)), done.sum(), window, key=lambda w: due_by(w).sum())
                due = due_by(window)
            taken = due - done
            owners = np.repeat(np.arange(len(lengths)), taken)
            numbers = (stretches.starts + done)[owners] + _count_up(taken)
            shuffled = _spread(owners, taken, random)
            done, window = due, window + 1
            yield Window(
                stretches.files[owners[shuffled]],
                numbers[shuffled],
                stretches.draws[owners[shuffled]],
                continuing=frozenset(stretches.files[(done > 0) & (done < lengths)].tolist()),
            )


class _WindowEnds:
    """The time at which each window ends.

    The windows are equally long, except that a long section starts with short ones. No batch can leave before the
    first window is read.
    """

    def __init__(self, full_windows: float) -> None:
        first = _FIRST_WINDOW_ENDS if full_windows > 4 else ()
        self._first = [end / full_windows for end in first]
        self._equal_from = self._first[-1] if first else 0.0
        self._equal_windows = int(np.ceil(full_windows - (first[-1] if first else 0)))

    def __len__(self) -> int:
        return len(self._first) + self._equal_windows

    def __getitem__(self, window: int) -> float:
        if window < len(self._first):
            return self._first[window]
        step = window - len(self._first) + 1
        if step >= self._equal_windows:
            return 1.0
        return self._equal_from + (1 - self._equal_from) * step / self._equal_windows


def _affordable_lanes(open_bytes: Ints, memory: int) -> int:
    """How many files fit in half of `memory`, even if the largest ones are open together."""
    largest_first = np.cumsum(np.sort(open_bytes)[::-1])
    return int(np.clip(np.searchsorted(largest_first, memory // 2, side="right"), 1, MOST_LANES))


def _timetable(weights: Array, lanes: int) -> tuple[Array, Array]:
    """When each file opens, and for how long.

    Each file goes to one lane, because splitting a file would need an extra seek.
    """
    before = np.cumsum(weights) - weights
    lane = np.arange(len(weights))
    if len(weights) > lanes:
        lane = ((before + weights / 2) * lanes / weights.sum()).astype(np.int64)
    lane_weights = np.bincount(lane, weights)
    lane_before = np.cumsum(lane_weights) - lane_weights
    return (before - lane_before[lane]) / lane_weights[lane], weights / lane_weights[lane]


def _spread(owners: Ints, taken: Ints, random: np.random.RandomState) -> Ints:
    """A random order in which each file's records lie evenly apart, so that a batch meets as many files as it can."""
    shuffled = np.lexsort((random.random_sample(len(owners)), owners))
    turns = (_count_up(taken) + random.random_sample(len(owners))) / taken[owners]
    return shuffled[np.argsort(turns, kind="stable")]


def _count_up(lengths: Ints) -> Ints:
    """The numbers from 0 to n - 1 for each n in `lengths`, in one array."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
