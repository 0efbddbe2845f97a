"""A sound at another rate."""

import math

import numpy as np

from ..._base.errors import needs_extra
from ..._base.nested import Array
from .base import Sound, clipped
from .clock import Clock

# How far soxr's filter reaches to each side, with room to spare, in samples of the lower rate.
_FILTER_REACH = 256


class ResampledSound(Sound):
    """Resamples only what is read, with enough samples around it that the filter does not notice the cuts."""

    def __init__(self, original: Sound, rate: int) -> None:
        with needs_extra("audio", "soxr"):
            import soxr

        self._original, self._resample = original, soxr.resample
        self.rate, self.channels = rate, original.channels
        self.open_bytes, self.stores_floats = original.open_bytes, original.stores_floats
        # A half is rounded up, and no sound shrinks to nothing.
        self.length = max(1, (2 * original.length * rate + original.rate) // (2 * original.rate))
        # An old and a new sample fall on the same instant once in each period. A cut anywhere else would shift the
        # result by a fraction of a sample.
        periods_a_second = math.gcd(rate, original.rate)
        self._old_period, self._new_period = original.rate // periods_a_second, rate // periods_a_second
        self._margin = math.ceil(_FILTER_REACH * max(1, rate / original.rate))

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        original = self._original
        first_period = max(0, start - self._margin) // self._new_period
        old_stop = min(original.length, math.ceil((stop + self._margin) * original.rate / self.rate))
        around = original.read(first_period * self._old_period, old_stop, channel)
        # soxr continues a signal with silence anyway. With some more of it, its rounding cannot cost the last sample.
        around = np.concatenate([around, np.zeros(1 + original.rate // self.rate, np.float32)])
        skipped = start - first_period * self._new_period
        signal = self._resample(around, original.rate, self.rate, "HQ")[skipped : skipped + stop - start].copy()
        return signal if self.stores_floats else clipped(signal)

    def clock(self) -> Clock:
        return self._original.clock()._replace(rate=self.rate)

    def close(self) -> None:
        self._original.close()
