"""A decoded video frame as a picture. It is cropped and scaled as YUV, so only the result is converted."""

import functools
import struct

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from ..._base.buffers import Recycler, empty
from ..._base.errors import Unreadable
from ..._base.nested import Array
from ..._base.supervision import frame_recycler
from ..blur import blurred
from ..deep import deep_pixels, in_16_bits, is_deep, is_gray
from ..geometry import Orientation, Rect, Shape
from ..picture import ArrayPicture

_SWS_FULL_CHR_H_INT = 0x2000  # Without this flag, pairs of pixels share a colour.
# swscale widens a bilinear filter when it shrinks, so it does not alias.
_SCALING = int(Interpolation.BILINEAR) | _SWS_FULL_CHR_H_INT
_SMALL_PIXELS = 1 << 16
# Each format maps to its twin without subsampling, and to how many rows and columns share a chroma sample.
_PLANAR = {
    f"{family}{name}p": (f"{family}444p", rows, columns)
    for family in ("yuv", "yuvj")
    for name, rows, columns in (("420", 2, 2), ("422", 1, 2), ("444", 1, 1))
}

# For worker processes and `decode_video`. If two whole frames are freed at once, the allocator may return their pages
# to the system, and fetching them again for each frame can take longer than decoding it.
_frames_outside_pools = Recycler(most_free_blocks=2)

# swscale knows these colour matrices: RGB, BT.709, none, FCC, BT.601 twice, SMPTE 240 and BT.2020.
_KNOWN_MATRICES = frozenset((0, 1, 2, 4, 5, 6, 7, 9))
_RESERVED, _BT601, _BT2020, _BT2020_CONSTANT_LUMINANCE = 3, 5, 9, 10
_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 with constant luminance", 14: "ICtCp"}


class Converter:
    """Converts and crops the frames of one video. It keeps the scaler and the buffers from frame to frame."""

    def __init__(self, orientation: Orientation | None, gray: bool, prefers_planes: bool, strict: bool) -> None:
        self._gray, self._prefers_planes, self._strict = gray, prefers_planes, strict
        self._part_kind: tuple[int, int, str] | None = None
        self._orientation = orientation  # If it is `None`, the first frame's orientation is used.
        self._reformatter = VideoReformatter()

    def orientation(self, frame: av.VideoFrame) -> Orientation:
        if self._orientation is None:
            self._orientation = read_orientation(frame)
        return self._orientation

    def replace_unknown_matrix(self, frame: av.VideoFrame) -> None:
        """Take the nearest matrix that swscale knows. The reserved number names none, and so counts as no tag."""
        matrix = frame.colorspace
        if self._strict and matrix != _RESERVED and not is_gray(frame.format):
            raise Unreadable(
                f"it is tagged with the colour matrix {_MATRIX_NAMES.get(matrix, matrix)}, which FFmpeg cannot convert",
                "If the tag is a mistake, or the colours may be off, pass strict=False.",
            )
        frame.colorspace = _BT2020 if matrix == _BT2020_CONSTANT_LUMINANCE else _BT601

    def convert(self, frame: av.VideoFrame, size: Shape | None = None, may_be_planes: bool = True) -> Array:
        """swscale writes planes twice as fast as it writes pixels, so the result may be a view of planes."""
        in_planes = may_be_planes and not self._gray
        in_planes = in_planes and (size is not None or (self._prefers_planes and _has_fast_planes(frame)))
        height, width = size or (None, None)
        converted = self._reformatter.reformat(
            frame,
            width,
            height,
            "gray" if self._gray else "gbrp" if in_planes else "rgb24",
            interpolation=_SCALING if size else None,
            dst_color_range=ColorRange.JPEG if self._gray else None,
            threads=1,
        )
        if in_planes:
            return _joined(converted)
        pixels = converted.to_ndarray()
        # With nothing to convert, this is the decoder's own buffer, which later frames may be predicted from.
        return pixels.copy() if converted is frame else pixels

    def cut(self, frame: av.VideoFrame, rect: Rect) -> av.VideoFrame:
        """Copy `rect` of a planar frame. If it splits chroma samples they are doubled first, so no colour shifts."""
        name = frame.format.name
        full_format, rows, columns = _PLANAR[name]
        aligned = not (rect.top % rows or rect.bottom % rows or rect.left % columns or rect.right % columns)
        height, width = rect.shape
        if self._part_kind != (kind := (width, height, name if aligned else full_format)):
            self._part_kind, self._part = kind, av.VideoFrame(*kind)
            self._part_planes = _planes(self._part)
        self._part.colorspace, self._part.color_range = frame.colorspace, frame.color_range
        (luma, *chromas), (luma_out, *chromas_out) = _planes(frame), self._part_planes
        luma_out[:] = rect.of(luma)
        covering = Rect(rect.top // rows, rect.left // columns, -(-rect.bottom // rows), -(-rect.right // columns))
        for chroma, out in zip(chromas, chromas_out, strict=True):
            samples = covering.of(chroma)
            if aligned:
                out[:] = samples
                continue
            # Multiplying by 0x0101 writes each byte twice, which doubles the columns.
            doubled = np.multiply(samples, 0x0101, dtype=np.uint16, order="C").view(np.uint8)
            doubled = doubled[:, rect.left % 2 :][:, :width]
            for row in range(rows):
                out[row::rows] = doubled[(rect.top % rows + row) // rows :][: len(out[row::rows])]
        return self._part


def _joined(frame: av.VideoFrame) -> Array:
    green, blue, red = _planes(frame)
    shape = 3, *red.shape
    if red.size < _SMALL_PIXELS:
        joined = np.empty(shape, np.uint8)
    else:
        joined = empty(shape, red.dtype, recycler=frame_recycler() or _frames_outside_pools)
    joined[0], joined[1], joined[2] = red, green, blue
    return joined.transpose(1, 2, 0)


def _has_fast_planes(frame: av.VideoFrame) -> bool:
    name = frame.format.name
    return name in _PLANAR and _planes_equal_pixels(
        frame.width, frame.height, name, frame.colorspace, frame.color_range
    )


@functools.lru_cache(maxsize=256)
def _planes_equal_pixels(width: int, height: int, name: str, colorspace: int, color_range: int) -> bool:
    """Whether swscale rounds alike for both, which depends on the frame, the processor and FFmpeg's version."""
    frame, random = av.VideoFrame(width, height, name), np.random.default_rng(0)
    frame.colorspace, frame.color_range = colorspace, color_range
    for plane in _planes(frame):
        plane[:] = random.integers(256, size=plane.shape, dtype=np.uint8)
    planes, pixels = (VideoReformatter().reformat(frame, format=to, threads=1) for to in ("gbrp", "rgb24"))
    return np.array_equal(_joined(planes), pixels.to_ndarray())


def read_orientation(frame: av.VideoFrame) -> Orientation:
    # Side data ties its frame into a reference cycle, so it is read from a tiny copy. `rotation` misses mirroring.
    tiny = VideoReformatter().reformat(frame, 8, 8, "gray", interpolation=Interpolation.POINT, threads=1)
    matrix = tiny.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    xx, xy, _, yx, yy = struct.unpack_from("=5i", bytes(matrix))
    if abs(xy) > abs(xx):
        return Orientation(True, xy < 0, yx < 0)
    return Orientation(False, yy < 0, xx < 0)


def _planes(frame: av.VideoFrame) -> list[Array]:
    return [
        np.ndarray((plane.height, plane.width), np.uint8, memoryview(plane), strides=(plane.line_size, 1))
        for plane in frame.planes
    ]


class FramePicture:
    """A decoded frame, which is converted only when its pixels are asked for."""

    def __init__(self, frame: av.VideoFrame, converter: Converter) -> None:
        if frame.colorspace not in _KNOWN_MATRICES:
            converter.replace_unknown_matrix(frame)
        self._frame, self._converter = frame, converter
        self._orientation = converter.orientation(frame)
        self.stored_shape = frame.height, frame.width
        self.shape = self._orientation.turn(self.stored_shape)

    def pixels(self) -> Array:
        return self._orientation.apply(self._converter.convert(self._frame))

    def in_16_bits(self, color: str) -> ArrayPicture:
        if not is_deep(self._frame.format):
            return ArrayPicture(in_16_bits(self.pixels(), color))
        return ArrayPicture(in_16_bits(self._orientation.apply(deep_pixels(self._frame, color == "gray")), color))

    def blurred(self, rect: Rect, zoom: float) -> Array:
        """The planes are blurred before they are converted, because those of colour are often coarse enough."""
        stored = self._orientation.stored(rect, self.shape)
        wider = stored.rounded_up(self.stored_shape)
        if not self._can_cut(wider):
            return ArrayPicture(self.pixels()).blurred(rect, zoom)
        part = self._converter.cut(self._frame, wider)
        for plane in _planes(part):
            blurred(plane, zoom * plane.shape[0] / part.height, zoom * plane.shape[1] / part.width, plane)
        pixels = self._converter.convert(part, may_be_planes=False)
        top, left = stored.top - wider.top, stored.left - wider.left
        return self._orientation.apply(pixels[top : top + stored.shape[0], left : left + stored.shape[1]])

    def scaled(self, rect: Rect, size: Shape) -> Array:
        frame = self._frame
        if rect.shape != self.shape:
            if not self._can_cut(rect):
                return ArrayPicture(self.pixels()).scaled(rect, size)
            frame = self._converter.cut(frame, self._orientation.stored(rect, self.shape))
        return self._orientation.apply(self._converter.convert(frame, self._orientation.turn(size)))

    def _can_cut(self, rect: Rect) -> bool:
        return self._frame.format.name in _PLANAR and self._frame.planes[0].line_size > 0 and min(rect.shape) >= 8
