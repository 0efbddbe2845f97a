"""The uncompressed samples of WAV, Wave64 and SPHERE. libsndfile says how they are coded, and a window is one read.

libsndfile is shown only the header. Given the file, it would also look for tags at its end, which in an archive or on
a server costs more than the window. And it takes nearly twice as long to open a file and read a window.
"""

import functools
import io
import re
import struct
from typing import NamedTuple

import numpy as np
import soundfile

from ..._base.errors import Unreadable
from ..._base.nested import Array
from .base import CONVERT, File, Sound, one_channel
from .extent import Extent
from .sndfile import Decoder

# The bytes of one value, by libsndfile's name for its type.
_WIDTHS = {
    "PCM_S8": 1,
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
_DECOMPRESS = "Convert it with the LDC's program sph2pipe: sph2pipe -f wav in.sph out.wav."


class Coding(NamedTuple):
    """What a header says about the samples."""

    rate: int
    channels: int
    subtype: str
    #: "<" or ">".
    byte_order: str
    #: The bytes that one value takes in the file.
    width: int


@functools.lru_cache(64)
def wav_coding(format_chunk: bytes, is_big_endian: bool) -> Coding | None:
    """The files of a database have few different chunks of this kind, so libsndfile is rarely asked."""
    order, signature = (">", b"RIFX") if is_big_endian else ("<", b"RIFF")
    chunk = format_chunk + bytes(len(format_chunk) % 2)
    header = struct.pack(f"{order}4sI8sI", signature, 20 + len(chunk), b"WAVEfmt ", len(chunk))
    coding = _coding(header + chunk + b"data" + bytes(4))
    # Where a sample has room for four bytes of each channel, libsndfile guesses from the values, and can make noise.
    if coding and coding.width == 3 and struct.unpack_from(f"{order}12xH", chunk)[0] == 4 * coding.channels:
        return coding._replace(width=4)
    return coding


def sphere_coding(header: bytes) -> Coding | None:
    if packed := re.search(rb"\nsample_(?:coding|byte_format) .*(shorten|wavpack|shortpack)", header):
        what = packed[1].decode()
        raise Unreadable(f"it is a SPHERE file compressed with {what}, which is not supported", _DECOMPRESS)
    if b"\nchannels_interleaved -s5 FALSE" in header:  # FFmpeg would mix them up.
        raise Unreadable("it is a SPHERE file with one channel after the other, which is not supported", _DECOMPRESS)
    header = header.replace(b"\nend_head", b"\nchannel_count -i 1\nend_head")  # It counts if there is none before it.
    # Both libraries know the order of bytes only as it is spelt for 16 bits.
    return _coding(re.sub(rb"(?<=sample_byte_format -s[34] )(?:(01)23?|3?2(10))", rb"\1\2", header))


def _coding(header: bytes) -> Coding | None:
    """`None` if the samples are compressed, or if libsndfile does not understand the header."""
    try:
        with Decoder(io.BytesIO(header)) as decoder:
            subtype, order = decoder.subtype, ">" if decoder.endian == "BIG" else "<"
            width = _WIDTHS.get(subtype)
            return Coding(decoder.samplerate, decoder.channels, subtype, order, width) if width else None
    except soundfile.LibsndfileError:
        return None


class PcmSound(Sound):
    """Reads `file`, and closes it."""

    file: File

    def __init__(self, file: File, extent: Extent, coding: Coding) -> None:
        self.file, self._offset, self._coding = file, extent.start, coding
        self.rate, self.channels = coding.rate, coding.channels
        self._sample_bytes = coding.channels * coding.width
        self.length = (extent.stop - extent.start) // self._sample_bytes
        self.stores_floats = coding.subtype in ("FLOAT", "DOUBLE")

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        stored = np.empty((stop - start) * self._sample_bytes, np.uint8)
        self.file.seek(self._offset + start * self._sample_bytes)
        missing = stored.data
        while missing:  # An unbuffered file may give less than it was asked for.
            if not (arrived := self.file.readinto(missing)):
                raise Unreadable("it was cut off while it was being read")
            missing = missing[arrived:]
        return one_channel(self._values(stored).reshape(-1, self.channels).T, channel)

    def close(self) -> None:
        self.file.close()

    def _values(self, stored: Array) -> Array:
        _, _, subtype, order, width = self._coding
        if width == 1:
            return _value_of_each_byte(subtype).take(stored)
        if width == 3:
            # NumPy has no type of 24 bits, so they become the high bits of 32.
            widened = np.zeros((len(stored) // 3, 4), np.uint8)
            for byte in range(3):
                widened[:, byte + (order == "<")] = stored[byte::3]
            return widened.view(f"{order}i4")
        values = stored.view(_numpy_type(order, self.stores_floats, width))
        if subtype == "PCM_24" and (values & 0xFF).any():
            remedy = f"{CONVERT} Tell that how the samples are stored."
            raise Unreadable("its header states 24 bits in 4 bytes, but they are not the high three", remedy)
        return values


@functools.cache
def _numpy_type(order: str, is_float: bool, width: int) -> np.dtype:
    return np.dtype(f"{order}{'f' if is_float else 'i'}{width}")


@functools.cache
def _value_of_each_byte(subtype: str) -> Array:
    with Decoder(io.BytesIO(bytes(range(256))), "r", 8000, 1, subtype, format="RAW") as decoder:
        return decoder.read(256, "int16")
