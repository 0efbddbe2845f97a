"""Decoding one picture with FFmpeg, which keeps the depth that Pillow drops from colour images."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation

from ..._base.nested import Array
from ..limits import MOST_PIXELS
from .common import Decoded, damaged, unsupported

_SWS_FULL_CHR_H_INT, _SWS_ACCURATE_RND = 0x2000, 0x40000
# Interpolate the chroma for each pixel, and round exactly.
_CONVERSION = int(Interpolation.BILINEAR) | _SWS_FULL_CHR_H_INT | _SWS_ACCURATE_RND


def decode_frame(codec_name: str, encoded: bytes, configuration: bytes | None = None) -> av.VideoFrame:
    codec = av.CodecContext.create(codec_name, "r")
    assert isinstance(codec, av.VideoCodecContext)
    codec.thread_count = 1  # FFmpeg's own threads would multiply ours, and they hang in a forked child.
    codec.options = {"err_detect": "explode", "max_pixels": str(MOST_PIXELS)}
    codec.extradata = configuration
    # A packet that is made from a size has the padding that FFmpeg's decoders read into.
    packet = av.Packet(len(encoded))
    packet.update(encoded)
    try:
        frames = codec.decode(packet) + codec.decode(None)
    except av.error.PatchWelcomeError as error:
        raise unsupported("in a variant of its format that FFmpeg lacks", "imagecodecs") from error
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        raise damaged(error.strerror) from error
    if not frames or frames[0].is_corrupt:
        raise damaged("it decodes to no whole picture")
    return frames[0]


def pixels_of(frame: av.VideoFrame) -> Decoded:
    """Grey or RGB at the frame's own depth. A frame of YUV is converted by its colour range and matrix."""
    bits = frame.format.components[0].bits
    white = (1 << bits) - 1
    if frame.format.name.startswith(("gray", "ya")):
        pixels = _samples(frame, 0)[:, :, 0]
        if frame.color_range == ColorRange.MPEG:
            pixels = _full_range(pixels, bits)
    elif frame.format.name.startswith("rgb"):
        pixels = _samples(frame, 0)[:, :, :3]
    else:
        planar = frame.reformat(format="gbrp" if bits == 8 else f"gbrp{bits}le", interpolation=_CONVERSION, threads=1)
        green, blue, red = (_samples(planar, plane) for plane in range(3))
        pixels = np.concatenate([red, green, blue], axis=2)
    return Decoded(pixels.astype(np.uint8 if bits == 8 else np.uint16), white)


def _samples(frame: av.VideoFrame, plane_number: int) -> Array:
    """A view of one plane, as ``(H, W, channels)``."""
    components = [component for component in frame.format.components if component.plane == plane_number]
    wide_type = ">u2" if frame.format.is_big_endian else "<u2"
    plane: Any = frame.planes[plane_number]
    rows = np.frombuffer(plane, "u1" if components[0].bits <= 8 else wide_type).reshape(frame.height, -1)
    return rows[:, : frame.width * len(components)].reshape(frame.height, frame.width, -1)


def _full_range(luma: Array, bits: int) -> Array:
    """Video puts black at 16 and white at 235, counted in 8 bits."""
    fraction = (luma / (1 << (bits - 8)) - 16) / 219
    return np.rint(fraction.clip(0, 1) * ((1 << bits) - 1))
