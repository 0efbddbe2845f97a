"""Uncompressed samples, which lie in a row after a header. A window is one read from the file."""

import functools
import io
from typing import NamedTuple

import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array
from .base import Sound, cut_off, one_channel

File = io.RawIOBase | io.BufferedIOBase


class PcmLayout(NamedTuple):
    """What a header says about the samples."""

    rate: int
    channels: int
    #: A NumPy type such as "<i2", or "<i3" or ">i3" for 24 bits, or "ulaw" or "alaw".
    coding: str
    #: The bytes of one value.
    width: int
    #: Where the samples begin in the file.
    offset: int
    #: `None` if they go on to the end of the file, as in a recording that was written to a pipe.
    num_bytes: int | None


class PcmSound(Sound):
    """Reads `file`, which has `size` bytes, and closes it."""

    def __init__(self, file: File, size: int, layout: PcmLayout) -> None:
        self._file, self._layout = file, layout
        self.rate, self.channels = layout.rate, layout.channels
        if self.rate < 1 or self.channels < 1:
            raise Unreadable(f"its header is damaged: it states {self.channels} channels at {self.rate} Hz")
        end = max(size, layout.offset) if layout.num_bytes is None else layout.offset + layout.num_bytes
        if end > size:
            raise cut_off(size, end)
        self._sample_bytes = layout.channels * layout.width
        self.length = (end - layout.offset) // self._sample_bytes
        self.stores_floats = layout.coding[1] == "f"

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        stored = np.empty((stop - start) * self._sample_bytes, np.uint8)
        self._file.seek(self._layout.offset + start * self._sample_bytes)
        missing = stored.data
        while missing:  # An unbuffered file may give less than it was asked for.
            if not (arrived := self._file.readinto(missing)):
                raise Unreadable("it was cut off while it was being read")
            missing = missing[arrived:]
        return one_channel(_values(stored, self._layout.coding).reshape(-1, self.channels).T, channel)

    def close(self) -> None:
        self._file.close()


def _values(stored: Array, coding: str) -> Array:
    if coding in ("ulaw", "alaw"):
        return _g711_table(coding).take(stored)
    if coding[2] != "3":
        return stored.view(coding)
    # NumPy has no type of 24 bits, so they become the high bits of 32.
    widened = np.zeros((len(stored) // 3, 4), np.uint8)
    first = 1 if coding[0] == "<" else 0
    for byte in range(3):
        widened[:, first + byte] = stored[byte::3]
    return widened.view(coding[0] + "i4")


@functools.cache
def _g711_table(coding: str) -> Array:
    """The 16-bit value of each byte of telephone speech. A byte holds a sign, 3 bits of exponent and 4 of mantissa."""
    codes = np.arange(256) ^ (0xFF if coding == "ulaw" else 0xD5)
    exponent, mantissa = (codes >> 4) & 7, codes & 15
    if coding == "ulaw":
        magnitude = ((8 * mantissa + 132) << exponent) - 132
    else:
        magnitude = np.where(exponent == 0, 16 * mantissa + 8, (8 * mantissa + 132) << exponent)
    return np.where(codes & 0x80, -magnitude, magnitude).astype(np.int16)
