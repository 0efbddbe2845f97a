"""The plain decode of a video, from its start to its end."""

import contextlib
import itertools
import re
from collections.abc import Iterator

import av

from ..._base.errors import Unreadable
from ..._base.supervision import stop_if_cancelled
from ..._storage.blob import Blob
from ..container import format_name
from .handle import Handle, damaged, first_packet_alone

# These give no picture before their first key frame, and call the packets before it errors.
_NEED_KEY_FRAME = {"av1", "hevc", "mpeg1video", "mpeg2video", "vp8", "vp9"}
# These have no list of their key frames, and can be read from any byte on.
_STREAM_FORMATS = {"h264", "hevc", "m4v", "mpeg", "mpegts", "mpegvideo"}
# In such a stream, a key frame comes with the codec's parameters. These are their start codes.
_SEQUENCE_HEADERS = {
    "h264": rb"\x00\x00\x01[\x27\x47\x67]",
    "hevc": rb"\x00\x00\x01\x40",
    "mpeg1video": rb"\x00\x00\x01\xb3",
    "mpeg2video": rb"\x00\x00\x01\xb3",
}


def decode_all(handle: Handle, blob: Blob) -> Iterator[av.VideoFrame]:
    """All frames. A capture from the middle of a stream starts at the first that FFmpeg can decode."""
    yield from decode_packets(handle, blob, handle.rewind(in_sequence=True))


def decode_packets(handle: Handle, blob: Blob, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
    """The frames of `packets`, which must begin with the video's first packet."""
    count = 0
    codec = handle.stream.codec_context.codec.canonical_name
    try:
        first = list(itertools.islice(packets, 1))
        before_key_frame = bool(first) and starts_midway(handle, blob, first[0])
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
                count += 1
                yield frame
    except av.FFmpegError as error:
        raise damaged(count) from error
    if not count and before_key_frame:
        raise Unreadable("it starts in the middle of a stream, and ends before the next key frame")
    if not count:
        raise Unreadable("none of its frames decodes")


def first_frame(blob: Blob) -> av.VideoFrame | None:
    """Frame 0, unless it is damaged."""
    with contextlib.closing(Handle(blob)) as handle, contextlib.suppress(Unreadable):
        return next(decode_all(handle, blob))
    return None


def hidden_start_is_sound(blob: Blob) -> bool:
    """Whether the first frames, which an edit list hides, decode well. A lenient decoder drops them unchecked."""
    with contextlib.closing(Handle(blob)) as handle, contextlib.suppress(av.FFmpegError):
        hidden = itertools.takewhile(lambda packet: packet.is_discard, handle.rewind(in_sequence=True))
        # A copy of a packet lacks the flag that hides it.
        copies = itertools.chain((av.Packet(bytes(packet)) for packet in hidden), [None])
        return not any(frame.is_corrupt for packet in copies for frame in handle.decode(packet))
    return False


def starts_midway(handle: Handle, blob: Blob, first: av.Packet) -> bool:
    """Whether the first packet was never a key frame. A damaged key frame loses its flag too, but is no such start."""
    if format_name(handle.container) in _STREAM_FORMATS:
        codec = handle.stream.codec_context.codec.canonical_name
        header = _SEQUENCE_HEADERS.get(codec)
        if header is not None and re.search(header, bytes(first)):
            return False
        # FFmpeg flags the tail of an MPEG-1 or MPEG-2 picture as a key frame.
        if first.is_keyframe and codec not in ("mpeg1video", "mpeg2video"):
            return False
    elif first.is_keyframe or _is_listed_as_key(handle.stream, first):
        return False
    # Some muxers forget to flag the first key frame.
    frame = first_packet_alone(blob, skips_frames=False)
    return frame is None or not frame.key_frame


def _is_listed_as_key(stream: av.VideoStream, first: av.Packet) -> bool:
    entry = next(iter(stream.index_entries), None)
    return entry is not None and entry.is_keyframe and entry.timestamp in (first.pts, first.dts)
