"""When each frame is shown, for a video whose packets do not tell. Finding out takes one plain decode."""

import contextlib
import itertools
import statistics
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._base.memo import Memo
from ..._base.nested import Array, Ints
from ..._storage.blob import Blob
from ..container import Container, format_name
from .handle import Handle
from .sequence import decode_all

# These are bare streams of pictures. FFmpeg makes their times up, at 25 frames a second unless it finds a hint.
_UNTIMED_FORMATS = {"dirac", "dnxhd", "h261", "h263", "h264", "hevc", "m4v", "mjpeg", "mpegvideo", "obu"}
_ENTRY_BYTES = 400

# What this process has learnt, by each blob's stamp. Counts are kept apart, because many more of them fit.
_counts = Memo(16 << 20)
_timelines = Memo(32 << 20)


class Timeline(NamedTuple):
    """What a plain decode of a video found."""

    num_frames: int
    #: The seconds from the first frame to each frame. `None` if the file stores no times.
    seconds: Array | None
    #: Set if the decode ended early. The other fields then describe the frames before the damage.
    damage: Unreadable | None = None


def has_times(container: Container) -> bool:
    return format_name(container) not in _UNTIMED_FORMATS


def in_seconds(times: Ints | Array, time_base: Fraction) -> Array:
    """From the first of `times` on. Dividing last makes each result the nearest float to the exact time."""
    return (times - times[0]).astype(np.float64) * time_base.numerator / time_base.denominator


def remembered_count(blob: Blob) -> int | None:
    return _counts.get(blob.stamp())


def timeline_of(blob: Blob) -> Timeline:
    stamp = blob.stamp()
    if (timeline := _timelines.get(stamp)) is None:
        timeline = _decode_timeline(blob)
        if timeline.damage is None:
            _counts.offer(stamp, timeline.num_frames, _ENTRY_BYTES)
            _timelines.offer(stamp, timeline, _ENTRY_BYTES + 8 * timeline.num_frames)
    return timeline


def _decode_timeline(blob: Blob) -> Timeline:
    shown: list[int | None] = []
    decoded: list[int | None] = []
    damage = None
    with contextlib.closing(Handle(blob)) as handle:
        try:
            for frame in decode_all(handle, blob):
                shown.append(frame.pts)
                decoded.append(frame.dts)
        except Unreadable as error:
            damage = error
        # AVI stores only when each packet is decoded, and so do copies of it. FFmpeg's guesses of when B-frames are
        # shown are then wrong. The right time is that of the packet which pushed the frame out of the decoder.
        is_guessed = format_name(handle.container) == "avi" and any(time is not None for time in decoded)
        times = decoded if is_guessed else min(shown, decoded, key=_count_faults)
        time_base = handle.stream.time_base
        if not has_times(handle.container) or not time_base or all(time is None for time in times):
            return Timeline(len(shown), None, damage)
        return Timeline(len(shown), in_seconds(_ascending(times, _usual_step(times, handle.stream)), time_base), damage)


def _count_faults(times: Sequence[int | None]) -> float:
    """A time that runs backwards is worse than a missing one, which the last frames out of a decoder always have."""
    known = [time for time in times if time is not None]
    if not known:
        return float("inf")
    backwards = sum(later <= earlier for earlier, later in itertools.pairwise(known))
    return backwards + (len(times) - len(known)) / len(times)


def _usual_step(times: Sequence[int | None], stream: av.VideoStream) -> float:
    pairs = itertools.pairwise(times)
    steps = [later - earlier for earlier, later in pairs if earlier is not None and later is not None]
    if forwards := [step for step in steps if step > 0]:
        return statistics.median_low(forwards)
    return float(1 / (stream.guessed_rate * stream.time_base)) if stream.guessed_rate and stream.time_base else 1


def _ascending(times: Sequence[int | None], step: float) -> Array:
    """A frame without a time follows the one before by `step`. So does one where the clock restarts, as at a join."""
    result: list[float] = []
    shift: float | None = None
    for time in times:
        expected = result[-1] + step if result else 0
        if time is None:
            result.append(expected)
            continue
        if shift is None or time + shift <= result[-1]:
            shift = expected - time
        result.append(time + shift)
    return np.array(result)
