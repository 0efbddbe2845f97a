"""From FFmpeg's packets to samples."""

from collections.abc import Sequence
from typing import NamedTuple

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array
from .base import CONVERT, clipped, one_channel

DECODER_OPTIONS = {
    # Its dither is then seeded by each frame, and not by all frames before.
    "ac3": {"cons_noisegen": "1"},
    # It hides damage unless it is told to compare its checksums.
    "flac": {"err_detect": "crccheck+explode"},
}


class SampleFormat(NamedTuple):
    """What all frames of a file must have in common. The container's header may say otherwise."""

    rate: int
    channels: int

    @classmethod
    def of(cls, frame: av.AudioFrame) -> "SampleFormat":
        return cls(frame.sample_rate, frame.layout.nb_channels)

    def check(self, frame: av.AudioFrame) -> None:
        if (other := SampleFormat.of(frame)) != self:
            raise Unreadable(
                f"its sound changes from {self.channels} channels at {self.rate} Hz "
                f"to {other.channels} at {other.rate} Hz",
                CONVERT,
            )


def stores_floats(codec_name: str) -> bool:
    return codec_name.startswith("pcm_f")


def signal_of(frames: Sequence[av.AudioFrame], channel: int | None, clips: bool) -> Array:
    """The samples of consecutive frames, as `Sound.read` gives them."""
    joined = np.concatenate([frame.to_ndarray() for frame in frames], axis=1)
    if not frames[0].format.is_planar:
        joined = joined.reshape(-1, frames[0].layout.nb_channels).T
    signal = one_channel(joined, channel)
    return clipped(signal) if clips else signal


def why_not_decoded(packet: av.Packet | None, seconds: float, error: av.FFmpegError) -> Exception:
    if isinstance(error, MemoryError):
        return error
    if packet is not None and bytes(packet).startswith((b"ID3", b"TAG")):
        return Unreadable(f"it is several files in a row: the tags of one lie at {seconds:.2f} s", CONVERT)
    return Unreadable(f"its sound is damaged or cut off at {seconds:.2f} s ({error.strerror})")
