"""Random windows that are played faster or slower, which shifts their pitch too."""

from collections.abc import Sequence

import numpy as np

from .._base.nested import Array
from .._media.audio.base import Sound, clipped
from .._media.audio.resampling import ResampledSound
from .audio_windows import Signal, Windows, random_numbers
from .protocol import Epoch, RecordTime


class _Relabelled(Sound):
    """A signal's samples, as if they were recorded at another rate."""

    channels = 1
    # This keeps the resampler from clipping, since the signal may be of floats that lie beyond 1 on purpose.
    stores_floats = True

    def __init__(self, signal: Signal, rate: int) -> None:
        self._signal, self.rate, self.length = signal, rate, signal.length
        #: Whether the last samples that were read lie between -1 and 1.
        self.was_in_range = True

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        samples = self._signal.read(start, stop)
        self.was_in_range = bool(np.abs(samples).max() <= 1)
        return samples

    def close(self) -> None:
        self._signal.close()


class _SpedUp:
    """A signal at another speed, and at its own rate."""

    def __init__(self, signal: Signal, speed: float) -> None:
        self._signal, self._speed = signal, speed
        self._source = _Relabelled(signal, max(1, round(signal.rate * speed)))
        self._sound = ResampledSound(self._source, signal.rate)
        self.rate, self.length, self.open_bytes = signal.rate, self._sound.length, signal.open_bytes

    def read(self, start: int, stop: int) -> Array:
        samples = self._sound.read(start, stop, None)
        return clipped(samples) if self._source.was_in_range else samples

    def time_of(self, sample: int) -> RecordTime:
        return self._signal.time_of(round(self._speed * sample))

    def close(self) -> None:
        self._source.close()


class WindowsAtSpeeds(Windows):
    """Each record is a window of `signal` at a speed of its own. `draws` has the speeds and the starts at those."""

    def __init__(self, signal: Signal, draws: list[tuple[float, int]], width: int, repeats: bool) -> None:
        self._draws = sorted(draws, key=lambda draw: draw[0] * draw[1])
        super().__init__(signal, [round(speed * start) for speed, start in self._draws], width, repeats)

    def window(self, record: int) -> Array:
        speed, start = self._draws[record]
        return self._cut(at_speed(self._signal, speed), start)

    def times(self, records: Sequence[int]) -> list[RecordTime]:
        each = zip(records, super().times(records), strict=True)
        return [time._replace(speed=self._draws[record][0]) for record, time in each]


def at_speed(signal: Signal, speed: float) -> Signal:
    return signal if speed == 1 else _SpedUp(signal, speed)


def random_draws(
    signal: Signal, speeds: Sequence[float], count: int, width: int, epoch: Epoch, key: bytes
) -> list[tuple[float, int]]:
    """A speed and a start for each window. One seed must keep these in every release."""
    last_starts = {speed: max(0, at_speed(signal, speed).length - width) for speed in speeds}
    chosen = [speeds[number % len(speeds)] for number in random_numbers(b"speeds", count, epoch, key)]
    places = random_numbers(b"windows", count, epoch, key)
    return [(speed, place % (last_starts[speed] + 1)) for speed, place in zip(chosen, places, strict=True)]
