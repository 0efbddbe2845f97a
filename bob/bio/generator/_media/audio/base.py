"""What all decoders of sound have in common."""

import abc
import functools
import io
from typing import Any

import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array
from .clock import Clock

File = io.RawIOBase | io.BufferedIOBase

CONVERT = "Convert it to WAV or FLAC with the ffmpeg program."
#: About what a decoder holds while its file is open.
DECODER_BYTES = 1 << 20


class Sound(abc.ABC):
    """An open file of sound. A *sample* is one instant, whatever the number of channels."""

    #: Samples a second.
    rate: int
    channels: int
    #: The number of samples.
    length: int
    #: The file that it has taken over, and will close. FFmpeg opens its own.
    file: File | None = None
    #: The memory that it holds between reads.
    open_bytes = 0
    #: Whether the file stores floats, which may lie outside -1 to 1 on purpose.
    stores_floats = False

    @abc.abstractmethod
    def read(self, start: int, stop: int, channel: int | None) -> Array:
        """These samples of one channel, or with `None` of the mean of all, as a new `float32` array.

        The result depends on the arguments alone, and never on what was read before.
        """

    def clock(self) -> Clock:
        return Clock(self.rate)

    @abc.abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> "Sound":
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()


def one_channel(by_channel: Array, channel: int | None) -> Array:
    """From `(channels, samples)` of any type to `(samples,)` of `float32`. An integer's range becomes -1 to 1."""
    rows = by_channel if channel is None else by_channel[channel : channel + 1]
    signal = rows[0].astype(np.float32)
    # `mean` may add in another order for another length, and then a window would differ from the whole file.
    for row in range(1, len(rows)):
        signal += rows[row]
    kind = rows.dtype.kind
    full_scale = 1 if kind == "f" else 1 << (8 * rows.dtype.itemsize - 1)
    if kind == "u":
        signal -= full_scale * len(rows)
    if full_scale * len(rows) != 1:
        signal *= _reciprocal(full_scale * len(rows))
    return signal


@functools.cache
def _reciprocal(number: int) -> Array:
    """NumPy multiplies sooner by an array than by one of Python's numbers."""
    return np.array(1 / number, np.float32)


def clipped(signal: Array) -> Array:
    """Lossy decoding and resampling can overshoot the range that the recording had."""
    return np.clip(signal, -1, 1, out=signal)


def read_at(file: File, at: int, length: int) -> bytes:
    file.seek(at)
    return file.read(length) or b""


def no_samples() -> Unreadable:
    return Unreadable("it is empty: it has no samples")


def cut_off(size: int, declared: int) -> Unreadable:
    return Unreadable(f"it is cut off: it has {size:,} of at least {declared:,} bytes")
