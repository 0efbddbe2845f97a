"""When each sample is heard. A file's time 0 is its first frame, or its first sample if it has no picture."""

from typing import Any, NamedTuple

import numpy as np

from ..._base.nested import Array

# Recorders stamp their packets a little unevenly, and Vorbis by a rule of its own. That is no gap.
_JITTER_SECONDS = 0.015
# Matroska and FLV round their times to a millisecond.
_ROUNDING_SECONDS = 0.0011
_ZERO = np.zeros(1)


class Clock(NamedTuple):
    """The samples form *stretches*, within each of which they follow each other evenly. Most sounds are one."""

    rate: int
    #: For each stretch, the seconds of sound that come before it.
    before: Array = _ZERO
    #: For each stretch, its time in the file.
    times: Array = _ZERO

    def stretch_of(self, samples: Any) -> Any:
        return self.before.searchsorted((samples + 0.5) / self.rate, "right") - 1

    def time_of(self, samples: Any) -> Any:
        stretch = self.stretch_of(samples)
        return self.times[stretch] + (samples / self.rate - self.before[stretch])

    def sample_at(self, times: Any) -> Any:
        """Before the sound or in a gap, it is the next sample to be heard. It may lie past the end."""
        stretch = np.maximum(0, np.searchsorted(self.times, times, "right") - 1)
        played = self.before[stretch] + np.maximum(0, times - self.times[stretch])
        return np.rint(np.minimum(played, np.append(self.before[1:], np.inf)[stretch]) * self.rate).astype(np.int64)


class Timestamps(NamedTuple):
    """How a container's timestamps become seconds."""

    #: 0 for a format that only counts samples.
    tick: float
    #: The seconds at which the first frame is shown, if the file has a picture.
    first_frame: float | None

    def clock(self, rate: int, samples: Array, stamps: Array) -> Clock:
        """From the first sample and the timestamp of each packet that has one."""
        if len(samples) > 1:
            # The encoder's delay is trimmed from the first packet, whose timestamp may not tell that.
            samples, stamps = samples[1:], stamps[1:]
        if not self.tick or not len(samples):
            return Clock(rate)
        played, seconds = samples / rate, stamps * self.tick
        # Where the timestamps start again, as at a join, the sound just goes on. So do a video's frames.
        steps = np.diff(seconds)
        seconds[1:] += np.cumsum(np.where(steps < 0, np.diff(played) - steps, 0))
        delays = seconds - played
        delays -= delays[0] if self.first_frame is None else self.first_frame
        if abs(delays[0]) < _ROUNDING_SECONDS:
            delays[0] = 0
        before = np.append(0, played[(firsts := _where_changed(delays))[1:]])
        return Clock(rate, before, before + delays[firsts])


def _where_changed(delays: Array) -> list[int]:
    """Each stretch is compared with its own first packet, so that a slow drift is followed too."""
    firsts = [0]
    if np.ptp(delays) > _JITTER_SECONDS:
        listed = delays.tolist()
        for packet, delay in enumerate(listed):
            if abs(delay - listed[firsts[-1]]) > _JITTER_SECONDS:
                firsts.append(packet)
    return firsts
