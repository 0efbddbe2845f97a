"""A video as numbered frames. Frame i is the i-th of one plain decode, however it is reached."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import av
import numpy as np

from ..._base.errors import BioGeneratorError, Unreadable, closed_on_failure
from ..._base.memo import Memo
from ..._base.nested import Array, Ints
from ..._storage.blob import Blob
from ..geometry import Orientation
from .frame import Converter, FramePicture
from .handle import Handle, damaged, first_packet_alone
from .scan import Scan, scan
from .seeking import IndexMismatch, Seeker
from .sequence import decode_all
from .timeline import Timeline, has_times, in_seconds, remembered_count, timeline_of

# What the memory budget counts for an open video. A decoder holds reference frames, frames that wait for their turn
# and side tables, which with x264's defaults come to about ten frames. Orders do not depend on these numbers.
_DECODER_FRAMES = 12
_DECODER_BYTES = 1 << 20
_INDEX_BYTES_A_FRAME = 200


class Video:
    """Reaches each frame by a seek where the packets allow an index, and else by decoding from the start.

    `scans` keeps the index from one opening of a video to the next.
    """

    def __init__(
        self,
        blob: Blob,
        upright: bool = True,
        gray: bool = False,
        prefers_planes: bool = False,
        scans: Memo | None = None,
        strict: bool = True,
    ) -> None:
        self._blob = blob
        self._handle = Handle(blob)
        self._seeker: Seeker | None = None
        self._sequence: Iterator[av.VideoFrame] | None = None
        self._next_in_sequence = 0
        self._damaged_from: int | None = None
        # After a read of the blob has failed, the open container would take that place for the video's end.
        self._failure: BioGeneratorError | None = None
        with closed_on_failure(self):
            codec = self._handle.stream.codec_context
            assert codec.format is not None
            self.stored_shape = codec.height, codec.width
            self.pixel_format = codec.format
            self.frame_bytes = codec.height * codec.width * codec.format.padded_bits_per_pixel // 8
            scanned = self._scan(scans)
            if strict and scanned.doubt:
                raise Unreadable(
                    scanned.doubt,
                    "If it was recorded like that, pass strict=False. The frames that decode are then numbered from 0.",
                )
            self._index = scanned.index
            if scanned.needs_lenient_decoder:
                self._handle.close()
                self._handle = Handle(blob, skips_frames=False)
        self._converter = Converter(scanned.orientation if upright else Orientation(), gray, prefers_planes, strict)
        #: The number of frames, or `None` while only decoding can tell.
        self.known_count = None if self._index is None else len(self._index)
        if self._index is not None and self._index.can_seek:
            self._seeker = Seeker(self._handle, self._index)
        self.open_bytes = (
            _DECODER_FRAMES * self.frame_bytes
            + _DECODER_BYTES
            + _INDEX_BYTES_A_FRAME * (self.known_count or 0)
            + blob.held_bytes
        )

    def count(self) -> int:
        if self.known_count is None:
            self.known_count = remembered_count(self._blob)
        if self.known_count is None:
            if self._timeline.damage is not None:
                raise self._timeline.damage
            self.known_count = self._timeline.num_frames
        return self.known_count

    def seconds(self) -> Array | None:
        """The time of each frame, from the first. Without an index, this decodes the video, as far as it is sound."""
        container, time_base = self._handle.container, self._handle.stream.time_base
        if self._index is not None and self._index.can_seek and time_base:
            return in_seconds(self._index.frame_times, time_base)
        return self._timeline.seconds if has_times(container) else None

    def pictures(self, numbers: Sequence[int]) -> Iterator[FramePicture]:
        """The frames with these ascending numbers. Where the count is unknown, stops at the video's end."""
        for number in numbers:
            if self._failure is not None:
                raise self._failure
            try:
                frame = self._frame(int(number), numbers)
            except BioGeneratorError as error:
                self._failure = error
                raise
            if frame is None:
                return
            yield FramePicture(frame, self._converter)

    def key_frames(self) -> Ints:
        """The numbers of the frames at which a seek can land."""
        if self._index is None or self._seeker is None:
            return np.zeros(0, np.int64)
        return np.unique(np.maximum(0, self._index.numbers[self._index.keys]))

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

    def _scan(self, scans: Memo | None) -> Scan:
        if scans is None:
            return scan(self._blob, self._handle)
        key = self._blob.stamp()
        if (found := scans.get(key)) is None:
            found = scan(self._blob, self._handle)
            scans.offer(key, found, _INDEX_BYTES_A_FRAME * (10 + len(found.index or ())))
        return found

    @functools.cached_property
    def _timeline(self) -> Timeline:
        return timeline_of(self._blob)

    @functools.cached_property
    def _is_merely_odd(self) -> bool:
        """Whether only a strict decoder refuses the first packet: some muxers labelled x264's note as a picture."""
        strict, lenient = (first_packet_alone(self._blob, skips_frames) for skips_frames in (True, False))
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
            self._sequence, self._next_in_sequence = decode_all(self._handle, self._blob), 0
        try:
            for frame in self._sequence:
                self._next_in_sequence += 1
                if self._next_in_sequence > number:
                    return frame
        except Unreadable:
            self._sequence, self._damaged_from = None, self._next_in_sequence
            raise
        return None


def resampled_seconds(blob: Blob, count: int) -> Array | None:
    """The times of the `count` frames that the ffmpeg program gives, which lie on the video's nominal rate."""
    with contextlib.closing(Handle(blob)) as handle:
        stream, file_start = handle.stream, (handle.container.start_time or 0) / av.time_base
        if not (rate := stream.guessed_rate) or not count:
            return None
        late = 0 if stream.start_time is None else float(stream.start_time * (stream.time_base or 0)) - file_start
    # Where the sound starts earlier, copies of the first frame fill the time before it.
    return in_seconds(np.arange(count), 1 / rate) - (late if late * rate >= 0.5 else 0)
