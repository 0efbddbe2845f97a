"""How many samples each packet holds, without decoding it. Timestamps cannot tell: they are rounded, or have gaps."""

import re
from collections.abc import Callable
from fractions import Fraction

import av

#: Is given a stream's packets in order, and gives the samples of each, or `UNKNOWN`.
Counter = Callable[[av.Packet], int]
UNKNOWN = -1

# The samples in an Opus frame at 48 kHz, by the first five bits of its packet (RFC 6716, section 3.1).
_OPUS_FRAMES = 3 * (480, 960, 1920, 2880) + 2 * (480, 960) + 4 * (120, 240, 480, 960)
_AC3_FRAME = 1536
_FLAC_HEADER_BYTES = 34
_VORBIS_MODE_BITS = 41
_MOST_VORBIS_MODES = 64


def counter_for(stream: av.AudioStream) -> Counter | None:
    """`None` for a codec whose packets cannot be counted so, or that cannot start in the middle of a file."""
    codec = stream.codec_context
    name, frame_size = codec.codec.canonical_name, codec.frame_size
    if frame_size and (name in ("mp2", "mp3") or (name == "aac" and codec.profile == "LC")):
        return lambda packet: frame_size
    if name == "opus":
        return _OpusCounter()
    if name == "vorbis":
        return _VorbisCounter.of(codec.extradata or b"")
    if name == "ac3":
        return lambda packet: _AC3_FRAME
    if name == "flac" and (block := _flac_block(codec.extradata or b"")):
        return lambda packet: block
    if name in ("alac", "flac") and codec.sample_rate and stream.time_base == Fraction(1, codec.sample_rate):
        return lambda packet: packet.duration or 0
    if codec.channels and (pcm := re.fullmatch(r"pcm_(?:[suf](\d+)(?:le|be)?|alaw|mulaw)", name)):
        sample_bytes = codec.channels * int(pcm[1] or 8) // 8
        return lambda packet: packet.size // sample_bytes
    return None


def _flac_block(header: bytes) -> int:
    """The samples in each packet but the last, or 0 if they vary. The header starts with the least and the most."""
    is_constant = len(header) == _FLAC_HEADER_BYTES and header[:2] == header[2:4]
    return int.from_bytes(header[:2], "big") if is_constant else 0


class _OpusCounter:
    """A packet's first bytes state its frames and their length."""

    def __init__(self) -> None:
        self._first_band: int | None = None

    def __call__(self, packet: av.Packet) -> int:
        start = bytes(memoryview(packet)[:2]).ljust(2, b"\0")
        # In each of the two narrow bands, FFmpeg holds a few samples back, and gives them when the band changes.
        band = min(start[0] >> 5, 2)
        self._first_band = band if self._first_band is None else self._first_band
        frames = (1, 2, 2, start[1] & 63)[start[0] & 3]
        return frames * _OPUS_FRAMES[start[0] >> 3] if band == self._first_band else UNKNOWN


class _VorbisCounter:
    """A packet names its mode, and a mode has short blocks or long ones. Neighbouring blocks overlap by half."""

    def __init__(self, block_of_mode: list[int]) -> None:
        self._block_of_mode, self._previous_block = block_of_mode, 0
        self._mode_mask = (1 << (len(block_of_mode) - 1).bit_length()) - 1

    @classmethod
    def of(cls, headers: bytes) -> "_VorbisCounter | None":
        at = headers.find(b"\x01vorbis") + 28
        if not 28 <= at < len(headers) or not (is_long := _vorbis_modes(headers)):
            return None
        short, long = 1 << (headers[at] & 15), 1 << (headers[at] >> 4)
        return cls([long if flag else short for flag in is_long])

    def __call__(self, packet: av.Packet) -> int:
        mode = memoryview(packet)[0] >> 1 & self._mode_mask
        previous, self._previous_block = self._previous_block, self._block_of_mode[mode % len(self._block_of_mode)]
        return (previous + self._previous_block) // 4


def _vorbis_modes(headers: bytes) -> list[int]:
    """Whether each mode has long blocks.

    The modes end the last header, after tables that are laborious to parse. So they are read backwards, as FFmpeg does
    it. A mode is its flag, 32 zero bits and a byte. Six bits before the first mode hold their number less one.
    """
    bits = int.from_bytes(headers[-512:], "little")
    at = bits.bit_length() - 1  # The last bit that is set only marks the end.
    flags: list[int] = []
    modes: list[int] = []
    while at >= _VORBIS_MODE_BITS + 6 and len(flags) < _MOST_VORBIS_MODES:
        at -= _VORBIS_MODE_BITS
        if bits >> (at + 1) & 0xFFFFFFFF:
            break
        flags.insert(0, bits >> at & 1)
        if bits >> (at - 6) & 63 == len(flags) - 1:
            modes = list(flags)
    return modes
