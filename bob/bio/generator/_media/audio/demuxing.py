"""The packets of a file's sound, as FFmpeg cuts them."""

import contextlib
import errno
from collections.abc import Iterator
from typing import Any

import av

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..container import check_not_encrypted, format_name, open_container, packets
from ..formats import HEAD_BYTES, LOAD_AUDIO, identify
from ..video.truncation import check_complete
from . import completeness
from .base import CONVERT
from .clock import Timestamps

# As for video, no format is listed that would read other files or the network.
_FORMATS = "aac,aiff,asf,avi,caf,flac,flv,live_flv,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,nut,ogg,w64,wav"
# These have no container: the frames follow each other.
_BARE_FORMATS = ("aac", "mp3")
# In these, FFmpeg goes on after damage without a word.
_RESUMING_FORMATS = ("matroska", "mpegts")
# These only count their samples, and FFmpeg estimates the timestamps.
_UNTIMED_FORMATS = (*_BARE_FORMATS, "aiff", "caf", "flac", "nistsphere", "ogg", "w64", "wav")
_MOST_PADDING_SECONDS = 0.03


class Demuxer:
    """A file that is open at its best stream of sound."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        with contextlib.ExitStack() as resources:
            source: Any = resources.enter_context(blob.open()) if blob.path is None else blob
            try:
                self._container = resources.enter_context(open_container(source, format_whitelist=_FORMATS))
            except av.FFmpegError as error:
                if isinstance(error, PermissionError | MemoryError) or error.errno in (errno.EMFILE, errno.ENFILE):
                    raise
                raise _why_not_opened(blob, error) from error
            self._format = format_name(self._container)
            self._may_lose_packets = self._format in _RESUMING_FORMATS
            self.stream = self._best_stream()
            self.timestamps = self._timestamps()
            self._resources = resources.pop_all()

    def check_whole(self) -> bool:
        """Raise `Unreadable` if the file is cut off. Returns whether one decoder can read all its packets."""
        if self._format not in ("mp3", "ogg"):
            check_complete(self._blob, self._format)
            return True
        with self._blob.open() as file:
            if self._format == "ogg":
                return not completeness.check_ogg_pages(file, self._blob.size())
            completeness.check_mp3_length(file, self._blob.size())
        return True

    def packets(self) -> Iterator[av.Packet]:
        """From the start, or from where `seek` went, to the end."""
        last = None
        found = packets(self._container, self.stream)  # type: ignore[arg-type]
        try:
            for packet in self._none_lost(found) if self._may_lose_packets else found:
                if last is None:
                    check_not_encrypted(packet)
                else:
                    yield last
                last = packet
        except (av.InvalidDataError, av.EOFError) as error:
            raise Unreadable(f"it is damaged or cut off ({error.strerror})") from error
        if last is not None and self._format in _BARE_FORMATS:
            if not completeness.is_mpeg_frame(bytes(last)):
                return
            completeness.check_last_frame(bytes(last))
        if last is not None:
            yield last

    def seek(self, timestamp: int) -> None:
        self._may_lose_packets = False  # The file has been gone through before.
        self._container.seek(timestamp, stream=self.stream)

    def close(self) -> None:
        self._resources.close()

    def _none_lost(self, found: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """Pass them on. Looking for damage reads the file again, so that is done only if some time has no packet."""
        tick = float(self.stream.time_base or 0)
        first_position, has_gap = None, False
        # Matroska counts from 0, even if FFmpeg has lost its first cluster.
        end = 0 if self._format == "matroska" else (self._container.start_time or 0) / av.time_base
        stated_end = end + (self._container.duration or 0) / av.time_base
        for packet in found:
            start, seconds = end if packet.pts is None else packet.pts * tick, (packet.duration or 0) * tick
            has_gap |= packet.is_corrupt or start - end > seconds / 2
            first_position, end = packet.pos if first_position is None else first_position, start + seconds
            yield packet
        # An encoder's delay and padding count towards the stated duration.
        if first_position is not None and (has_gap or abs(stated_end - end) > _MOST_PADDING_SECONDS):
            completeness.check_none_lost(self._blob, self._format, self.stream.id, first_position)

    def _timestamps(self) -> Timestamps:
        video, first_frame = self._container.streams.best("video"), None
        if video is not None and not video.disposition & av.stream.Disposition.attached_pic:
            first_frame = None if video.start_time is None else float(video.start_time * (video.time_base or 0))
        is_timed = first_frame is not None or self._format not in _UNTIMED_FORMATS
        return Timestamps(float(self.stream.time_base or 0) if is_timed else 0, first_frame)

    def _best_stream(self) -> av.AudioStream:
        stream = max(self._container.streams.audio, key=_preference, default=None)
        if stream is None:
            self.check_whole()  # A header that is cut off can look like a file with no sound.
            if not self._container.streams.video:
                raise Unreadable("it has no sound: it is empty, damaged or cut off")
            raise Unreadable("it is a video with no sound", "Leave it out of the database, or pass on_error='skip'.")
        if stream.codec_context is None:
            raise Unreadable("FFmpeg has no decoder for its sound", CONVERT)
        for other in self._container.streams:
            if other.index != stream.index:
                other.discard = av.stream.Discard.all  # A video's pictures are then not even read.
        return stream


def _preference(stream: av.AudioStream) -> tuple[bool, int]:
    """As the ffmpeg program chooses: a default stream, else one with the most channels, and of those the first."""
    codec = stream.codec_context
    return bool(stream.disposition & av.stream.Disposition.default), 0 if codec is None else codec.channels


def _why_not_opened(blob: Blob, error: av.FFmpegError) -> Unreadable:
    with blob.open() as file:
        found = identify(file.read(HEAD_BYTES))
    if found is not None and found.kind not in ("sound", "video"):
        return Unreadable(f"it is {found.name}, not sound", found.remedy)
    if error.errno == errno.EINVAL and (found is None or found.remedy != LOAD_AUDIO):
        # FFmpeg knows the format, but we do not allow it.
        what = "in a format" if found is None else found.name + ","
        return Unreadable(f"it is {what} which LoadAudio does not read", CONVERT)
    if found is None:
        return Unreadable("it is not sound in any supported format, or is cut off")
    return Unreadable(f"it is {found.name} that is damaged or cut off ({error.strerror})")
