"""The plain decode of a video, from its start to its end."""

import contextlib
import itertools
from collections.abc import Iterator

import av
from av.video.frame import PictureType

from .._base.errors import Unreadable
from .._base.notices import warn_once
from .._base.supervision import stop_if_cancelled
from .container import Source
from .handle import Handle, damaged, first_packet_alone

# These give no picture before their first key frame, and call the packets before it errors.
_NEED_KEY_FRAME = {"av1", "hevc", "mpeg1video", "mpeg2video", "vp8", "vp9"}
_MPEG_SEQUENCE_HEADER = b"\0\0\1\xb3"


def decode_all(handle: Handle, source: Source) -> Iterator[av.VideoFrame]:
    """All frames. A capture from the middle of a stream starts at the first that FFmpeg can decode."""
    count = 0
    packets = handle.rewind(in_sequence=True)
    codec = handle.stream.codec_context.codec.canonical_name
    try:
        first = list(itertools.islice(packets, 1))
        before_key_frame = bool(first) and _starts_midway(source, first[0], codec)
        if before_key_frame and codec in _NEED_KEY_FRAME:
            first, packets = [], itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
        for packet in itertools.chain(first, packets, [None]):
            stop_if_cancelled()
            if packet is not None and packet.is_keyframe:
                before_key_frame = False
            try:
                frames = handle.decode(packet)
            except av.InvalidDataError:
                if before_key_frame and not count:
                    continue
                raise
            for frame in frames:
                if frame.is_corrupt:
                    raise damaged(count)
                if not count and frame.pict_type == PictureType.P and codec not in ("h261", "h264"):
                    _warn_of_made_up_frames(first)
                count += 1
                yield frame
    except av.FFmpegError as error:
        raise damaged(count) from error
    if not count and before_key_frame:
        raise Unreadable("it starts in the middle of a stream, and ends before the next key frame")
    if not count:
        raise Unreadable("none of its frames decodes")


def count_frames(source: Source) -> int:
    with contextlib.closing(Handle(source)) as handle:
        return sum(1 for _ in decode_all(handle, source))


def first_frame(source: Source) -> av.VideoFrame | None:
    """Frame 0, unless it is damaged."""
    with contextlib.closing(Handle(source)) as handle, contextlib.suppress(Unreadable):
        return next(decode_all(handle, source))
    return None


def _starts_midway(source: Source, first: av.Packet, codec: str) -> bool:
    # FFmpeg flags the tail of an MPEG-1 or MPEG-2 picture as a key frame.
    lacks_header = codec in ("mpeg1video", "mpeg2video") and _MPEG_SEQUENCE_HEADER not in bytes(first)
    if first.is_keyframe and not lacks_header:
        return False
    # Some muxers forget to flag the first key frame.
    frame = first_packet_alone(source, skips_frames=False)
    return frame is None or not frame.key_frame


def _warn_of_made_up_frames(first: list[av.Packet]) -> None:
    if first and not first[0].is_keyframe:
        warn_once(
            "A video starts in the middle of a stream, so FFmpeg makes up parts of the frames before its first key "
            "frame. Copy it with 'ffmpeg -i in -c copy out' to leave those out."
        )
