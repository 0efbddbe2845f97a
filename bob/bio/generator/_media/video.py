"""A video as numbered frames. Frame i is the i-th of one plain decode, however it is reached."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence

import av
import numpy as np

from .._base.errors import Unreadable, closed_on_failure
from .bitstream import starts_without_idr, states_orientation
from .container import Source, format_name
from .frame import Converter, FramePicture, warn_of_lost_depth
from .handle import Handle, damaged, first_packet_alone
from .index import Index, build_index
from .packet_loss import check_none_lost
from .packet_table import read_packets
from .seeking import IndexMismatch, Seeker
from .sequence import count_frames, decode_all, first_frame, hidden_start_is_sound
from .truncation import check_complete, check_last_packet

# These make up `open_bytes`, on which the shuffled orders depend: changing one changes every seed's stream.
# The frames are reference frames, frames waiting for their turn and side tables. x264's defaults take about ten.
_DECODER_FRAMES = 12
_DECODER_BYTES = 1 << 20
_INDEX_BYTES_A_FRAME = 200


class Video:
    """Reaches each frame by a seek where the packets allow an index, and else by decoding from the start."""

    def __init__(self, source: Source, upright: bool = True, gray: bool = False, prefers_planes: bool = False) -> None:
        self._source = source
        self._converter = Converter(upright, gray, prefers_planes)
        self._handle = Handle(source)
        self._seeker: Seeker | None = None
        self._sequence: Iterator[av.VideoFrame] | None = None
        self._next_in_sequence = 0
        self._damaged_from: int | None = None
        with closed_on_failure(self):
            codec = self._handle.stream.codec_context
            assert codec.format is not None
            self.stored_shape = codec.height, codec.width
            self.pixel_format = codec.format.name
            self.frame_bytes = codec.height * codec.width * codec.format.padded_bits_per_pixel // 8
            self._index = self._scan()
            warn_of_lost_depth(codec.format)
        #: The number of frames, or `None` while only decoding can tell.
        self.known_count = None if self._index is None else len(self._index)
        if self._index is not None and self._index.can_seek:
            self._seeker = Seeker(self._handle, self._index)
        self.open_bytes = (
            _DECODER_FRAMES * self.frame_bytes
            + _DECODER_BYTES
            + _INDEX_BYTES_A_FRAME * (self.known_count or 0)
            + (len(source) if isinstance(source, bytes) else 0)
        )

    def count(self) -> int:
        if self.known_count is None:
            if isinstance(self._source, bytes):
                self.known_count = count_frames(self._source)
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

    def _scan(self) -> Index | None:
        """Read all packets, check that none is missing, and index them if they allow it."""
        source, container, stream = self._source, self._handle.container, self._handle.stream
        check_complete(source, format_name(container))
        try:
            table = read_packets(container, stream)
        except av.InvalidDataError as error:
            raise Unreadable("it is damaged or cut off between two frames") from error
        check_last_packet(source, format_name(container), table.end)
        check_none_lost(source, container, stream, table)
        index = build_index(container, stream, table)
        if states_orientation(table.first, stream.codec_context) and (frame := first_frame(source)) is not None:
            self._converter.orientation(frame)  # The converter keeps the orientation of the first frame that it sees.
        if index is not None and starts_without_idr(table.first, stream.codec_context):
            return self._adapt_to_cut(index)
        return index

    def _adapt_to_cut(self, index: Index) -> Index | None:
        """After a cut, H.264 frames mention ones that are gone. That is harmless, but a strict decoder refuses it."""
        frame = first_frame(self._source)
        if frame is not None and frame.pts != index.frame_times[0]:
            return None  # With intra refresh, the first packets only build up the picture and give no frame.
        if not hidden_start_is_sound(self._source):
            return index  # The strict decoder reports the damage.
        self._handle.close()
        self._handle = Handle(self._source, skips_frames=False)
        return dataclasses.replace(index, can_skip=False)

    @functools.cached_property
    def _is_merely_odd(self) -> bool:
        """Whether only a strict decoder refuses the first packet: some muxers labelled x264's note as a picture."""
        strict, lenient = (first_packet_alone(self._source, skips_frames) for skips_frames in (True, False))
        return strict is None and lenient is not None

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
            self._sequence, self._next_in_sequence = decode_all(self._handle, self._source), 0
        try:
            for frame in self._sequence:
                self._next_in_sequence += 1
                if self._next_in_sequence > number:
                    return frame
        except Unreadable:
            self._sequence, self._damaged_from = None, self._next_in_sequence
            raise
        return None


@functools.lru_cache(maxsize=1 << 14)
def _remembered_count(path: str, size: int, modified: int) -> int:
    return count_frames(path)
