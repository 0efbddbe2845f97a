"""The "mixed" order: shuffled batches from files that are each read once, front to back.

Files queue in lanes, one open file a lane. All lanes run from time 0 to time 1, each at the pace that its length
asks for, so every window holds a slice of every lane and all lanes end together.
"""

from collections.abc import Iterator

import numpy as np

from .._base.nested import Array, Ints
from .tape import Stretches
from .window import RECORD_OVERHEAD, Window, places, window_bytes

# Each lane holds a descriptor, and macOS allows a process 256.
MOST_LANES = 128


def mixed_windows(stretches: Stretches, sizes: Ints, memory: int, random: np.random.RandomState) -> Iterator[Window]:
    lengths = stretches.lengths
    record_bytes = sizes[:, 1] + RECORD_OVERHEAD
    weights = (lengths * record_bytes).astype(float)
    begins, durations = _schedule(weights, _affordable_lanes(sizes[:, 2] + record_bytes, memory))
    # Without a phase, the only record of each short file would fall in the first window.
    phases = random.random_sample(len(lengths))
    done = np.zeros_like(lengths)
    for time in _window_ends(weights.sum() / window_bytes(memory, int(record_bytes.max()))):
        due = np.clip(np.ceil((time - begins) / durations * lengths - phases), 0, lengths).astype(np.int64)
        due = lengths if time >= 1 else due
        taken = due - done
        owners = np.repeat(np.arange(len(lengths)), taken)
        records = (stretches.starts + done)[owners] + places(taken)
        order = _spread(owners, taken, random)
        done = due
        yield Window(
            stretches.files[owners[order]],
            records[order],
            stretches.draws[owners[order]],
            continuing=frozenset(stretches.files[(done > 0) & (done < lengths)].tolist()),
        )


def _affordable_lanes(costs: Ints, memory: int) -> int:
    """How many files may be open, even if the dearest ones are open together."""
    dearest_first = np.cumsum(np.sort(costs)[::-1])
    return int(np.clip(np.searchsorted(dearest_first, memory // 2, side="right"), 1, MOST_LANES))


def _schedule(weights: Array, lanes: int) -> tuple[Array, Array]:
    """When each file opens, and for how long. Lanes part between files, as a cut inside one would cost a seek."""
    before = np.cumsum(weights) - weights
    lane = np.arange(len(weights))
    if len(weights) > lanes:
        lane = ((before + weights / 2) * lanes / weights.sum()).astype(np.int64)
    lane_weights = np.bincount(lane, weights)
    lane_before = np.cumsum(lane_weights) - lane_weights
    return (before - lane_before[lane]) / lane_weights[lane], weights / lane_weights[lane]


def _window_ends(windows: float) -> Iterator[float]:
    """Equal windows, except that a long run starts with small ones: no batch leaves before the first is read."""
    ramp = (1 / 8, 3 / 8, 7 / 8) if windows > 4 else (0,)
    yield from (end / windows for end in ramp if end)
    steps = int(np.ceil(windows - ramp[-1]))
    start = ramp[-1] / windows
    yield from (start + (1 - start) * step / steps for step in range(1, steps))
    yield 1.0


def _spread(owners: Ints, taken: Ints, random: np.random.RandomState) -> Ints:
    """A random order in which each file's records lie evenly apart, so that a batch meets as many files as it can."""
    shuffled = np.lexsort((random.random_sample(len(owners)), owners))
    turns = (places(taken) + random.random_sample(len(owners))) / taken[owners]
    return shuffled[np.argsort(turns, kind="stable")]
