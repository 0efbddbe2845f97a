"""Which frames and samples of a stream belong to each frame of the leader. It is arithmetic on times alone."""

from typing import NamedTuple

import numpy as np

from ..._base.nested import Array, Ints
from ..._media.audio.clock import Clock

# Matroska and FLV round their times to a millisecond.
_ROUNDING_SECONDS = 0.001
# Two frames that lie more than so many usual intervals apart have lost one between them.
_GAP_INTERVALS = 1.6
# A record's sound may be longer or shorter than its frames by half a frame, or else by this share.
_MOST_STRETCH = 0.1


class Match(NamedTuple):
    """For each frame of the leader, a frame or a sample of another stream."""

    numbers: Ints
    #: False where the stream has none at that time. The number there means nothing.
    is_covered: Array


def frame_interval(seconds: Array) -> float:
    """How long a frame usually lasts. It is 0 for a single frame."""
    if not len(steps := np.diff(seconds)) or not steps.any():
        return 0.0
    usual = steps[steps <= _GAP_INTERVALS * np.median(steps[steps > 0])]
    # Files of one nominal rate must get one result, however their times were rounded.
    whole = max(1, round(1 / usual.mean()))
    for interval in (1 / whole, 1.001 / whole):
        if abs(usual.sum() - interval * len(usual)) <= _ROUNDING_SECONDS:
            return interval
    return float(usual.mean())


def nearest_frames(wanted: Array, leaders_interval: float, seconds: Array) -> Match:
    """Of the frames at `seconds`. Of two that are equally near, it is the earlier."""
    interval = frame_interval(seconds)
    numbers = np.searchsorted((seconds[:-1] + seconds[1:]) / 2, wanted - 1e-9)
    is_near = np.abs(seconds[numbers] - wanted) <= max(interval, leaders_interval) / 2 + _ROUNDING_SECONDS
    # Where the rate is uneven, a frame that lasts longer also reaches further.
    is_no_gap = np.concatenate([[False], np.diff(seconds) <= _GAP_INTERVALS * interval, [False]])
    return Match(numbers, is_near | is_no_gap[np.searchsorted(seconds, wanted)])


def windows_at(wanted: Array, width: int, tolerance: float, clock: Clock, length: int) -> Match:
    """The first samples of windows of `width`, in a sound of `length`. Each starts on time, and has no gap.

    Sound seldom starts and ends with the picture to the very sample, so a window may move by `tolerance` seconds.
    """
    starts = np.clip(clock.sample_at(wanted), 0, max(0, length - width))
    lasts, seconds = starts + width - 1, (width - 1) / clock.rate
    is_on_time = np.abs(clock.time_of(starts) - wanted) <= tolerance + _ROUNDING_SECONDS
    # A recorder whose true rate is not the stated one makes many small jumps, which are no gaps.
    gaps = np.cumsum(np.abs(np.diff(clock.times - clock.before, prepend=0)) > tolerance + _ROUNDING_SECONDS)
    is_unbroken = gaps[clock.stretch_of(starts)] == gaps[clock.stretch_of(lasts)]
    ends_on_time = lasts_as_long(clock.time_of(lasts) - wanted, seconds, tolerance)
    return Match(starts, is_on_time & is_unbroken & ends_on_time & (width <= length))


def lasts_as_long(durations: Array, seconds: float, tolerance: float) -> Array:
    return np.abs(durations - seconds) <= max(tolerance, _MOST_STRETCH * seconds) + _ROUNDING_SECONDS
