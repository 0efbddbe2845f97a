"""Videos that do not start with a key frame. They are captures from the middle of a stream, or are damaged.

Either way the frames are numbered from a later point than the user may think, so this never passes in silence.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import av
from av.video.frame import PictureType

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..container import format_name
from . import transport_stream
from .handle import Handle
from .packet_table import PacketTable
from .sequence import decode_packets, starts_midway

# Frames that follow the first key frame but are shown before it are lost too. They lie within this many packets.
_REORDER_PACKETS = 16


class _Start(NamedTuple):
    """What decoding the start of a video showed."""

    lost_packets: int
    has_made_up_frames: bool


def doubt_about_start(blob: Blob, handle: Handle, table: PacketTable) -> str | None:
    """Raise `Unreadable` if the container shows that the start is damaged. Otherwise, tell what is missing."""
    if table.is_key[0] and not starts_midway(handle, blob, table.first):
        return None
    start = _decode_start(blob)
    if start is None or not (start.lost_packets or start.has_made_up_frames):
        return None
    if format_name(handle.container) == "mpegts" and _transport_stream_shows_damage(blob, handle.stream.id, table):
        raise Unreadable("it is damaged at its start")
    effects = []
    if start.lost_packets:
        effects.append(f"{start.lost_packets} of its leading packets gave no frame")
    if start.has_made_up_frames:
        effects.append("FFmpeg makes up parts of the frames before its first key frame")
    return f"it starts in the middle of a stream, or its start is damaged: {', and '.join(effects)}"


def _decode_start(blob: Blob) -> _Start | None:
    """Decode a little past the first frame. `None` means that there is none, which reading the video will report."""
    frame_count = shown_packets = 0
    is_made_up = False

    def leading(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        nonlocal shown_packets
        packets_left = _REORDER_PACKETS
        for packet in packets:
            shown_packets += not packet.is_discard
            yield packet
            if frame_count:
                packets_left -= 1
            if not packets_left:
                return

    with contextlib.closing(Handle(blob)) as handle, contextlib.suppress(Unreadable):
        packets = handle.rewind(in_sequence=True)
        codec = handle.stream.codec_context.name
        for frame in decode_packets(handle, blob, leading(packets)):
            if not frame_count:
                is_made_up = _is_made_up(frame, codec)
            frame_count += 1
    if not frame_count:
        return None
    return _Start(max(0, shown_packets - frame_count), is_made_up)


def _is_made_up(first: av.VideoFrame, codec: str) -> bool:
    """Whether the first frame is predicted from one that is not there, or is a blank that stands in for it."""
    if codec in ("h261", "h264"):
        return False  # H.261 calls every frame predicted, and H.264 gives no frame until it is whole.
    return not first.key_frame and first.pict_type in (PictureType.P, PictureType.NONE)


def _transport_stream_shows_damage(blob: Blob, stream_id: int, table: PacketTable) -> bool:
    first = int(table.positions[0])
    if transport_stream.loses_sync_before(blob, first):
        return True
    if not transport_stream.marks_key_frame(blob, transport_stream.first_frame_position(blob, stream_id, first)):
        return False
    # Some muxers mark every frame, and then the mark means nothing.
    predicted = table.positions[(table.is_key == 0) & (table.positions > first)]
    return len(predicted) > 0 and not transport_stream.marks_key_frame(blob, int(predicted[0]))
