"""A video as numbered frames. Frame i is the i-th of one plain decode, however it is reached."""

import functools
import os
from collections.abc import Iterator, Sequence

import av
import numpy as np

from .._base.errors import Unreadable
from .._base.supervision import stop_if_cancelled
from .container import Source
from .frame import Converter, FramePicture
from .handle import Handle, damaged
from .index import format_name, scan
from .seeking import IndexMismatch, Seeker
from .truncation import check_complete

# Reference frames, frames waiting for their turn and side tables. x264's defaults take about ten.
_DECODER_FRAMES = 12
_DECODER_BYTES = 1 << 20
_INDEX_BYTES_A_FRAME = 200


class Video:
    def __init__(self, source: Source, upright: bool = True, gray: bool = False, prefers_planes: bool = False) -> None:
        self._source = source
        self._converter = Converter(upright, gray, prefers_planes)
        self._handle = Handle(source)
        try:
            container, stream = self._handle.container, self._handle.stream
            check_complete(source, format_name(container))
            codec = stream.codec_context
            assert codec.format is not None
            self.stored_shape = codec.height, codec.width
            self.pixel_format = codec.format.name
            self.frame_bytes = codec.height * codec.width * codec.format.padded_bits_per_pixel // 8
            self._index = scan(container, stream)
        except BaseException:
            self.close()
            raise
        #: The number of frames, or `None` while only decoding can tell.
        self.known_count = None if self._index is None else len(self._index)
        self._seeker = None if self._index is None else Seeker(self._handle, self._index)
        self._sequence: Iterator[av.VideoFrame] | None = None
        self._next_in_sequence = 0
        self._damaged_from: int | None = None
        self.open_bytes = (
            _DECODER_FRAMES * self.frame_bytes
            + _DECODER_BYTES
            + _INDEX_BYTES_A_FRAME * (self.known_count or 0)
            + (len(source) if isinstance(source, bytes) else 0)
        )

    def count(self) -> int:
        if self.known_count is None:
            if isinstance(self._source, bytes):
                self.known_count = _count_by_decoding(self._source)
            else:
                status = os.stat(self._source)
                self.known_count = _remembered_count(os.path.abspath(self._source), status.st_size, status.st_mtime_ns)
        return self.known_count

    def pictures(self, numbers: Sequence[int]) -> Iterator[FramePicture]:
        """The frames with these ascending numbers. Where the count is unknown, stops at the video's end."""
        for number in numbers:
            frame = self._frame(int(number), numbers)
            if frame is None:
                return
            yield FramePicture(frame, self._converter)

    def keeps_steady_time(self) -> bool:
        """Whether resampling to its nominal rate, as the ffmpeg program does, leaves each frame at its number."""
        container, stream = self._handle.container, self._handle.stream
        rate = stream.guessed_rate
        if len(container.streams.video) > 1 or not rate or not stream.time_base:
            return False
        if self._index is None:
            return False
        seconds = self._index.frame_times * float(stream.time_base) - (container.start_time or 0) / av.time_base
        # ffmpeg repeats or drops a frame from half a period of drift on.
        return bool(np.abs(seconds * float(rate) - np.arange(len(seconds))).max() < 0.25)

    def close(self) -> None:
        self._seeker = self._sequence = None
        self._handle.close()

    @functools.cached_property
    def _is_merely_odd(self) -> bool:
        return self._handle.refuses_only_strictly()

    def _frame(self, number: int, wanted: Sequence[int]) -> av.VideoFrame | None:
        if self._seeker is not None:
            try:
                return self._seeker.frame(number, wanted)
            except IndexMismatch:
                self._seeker = None
            except Unreadable:
                if not self._is_merely_odd:
                    raise
                self._seeker = None
        frame = self._in_sequence(number)
        count = self.known_count
        if count is not None and (frame is None or (number == count - 1 and self._in_sequence(count) is not None)):
            raise Unreadable(f"it is damaged: it does not decode to the {count} frames that it lists")
        return frame

    def _in_sequence(self, number: int) -> av.VideoFrame | None:
        if self._damaged_from is not None and number >= self._damaged_from:
            raise damaged(self._damaged_from)
        if self._sequence is None or number < self._next_in_sequence:
            self._sequence, self._next_in_sequence = _decode_all(self._handle), 0
        try:
            for frame in self._sequence:
                self._next_in_sequence += 1
                if self._next_in_sequence > number:
                    return frame
        except Unreadable:
            self._sequence, self._damaged_from = None, self._next_in_sequence
            raise
        return None


def _decode_all(handle: Handle) -> Iterator[av.VideoFrame]:
    count = 0
    packets = handle.rewind(in_sequence=True)
    try:
        while True:
            stop_if_cancelled()
            packet = next(packets, None)
            for frame in handle.decode(packet):
                if frame.is_corrupt:
                    raise damaged(count)
                count += 1
                yield frame
            if packet is None:
                break
    except av.FFmpegError as error:
        raise damaged(count) from error
    if not count:
        raise Unreadable("none of its frames decodes")


def _count_by_decoding(source: Source) -> int:
    handle = Handle(source)
    try:
        return sum(1 for _ in _decode_all(handle))
    finally:
        handle.close()


@functools.lru_cache(maxsize=1 << 14)
def _remembered_count(path: str, size: int, modified: int) -> int:
    return _count_by_decoding(path)
