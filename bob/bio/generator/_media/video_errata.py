"""The videos whose frames a cache of format 1 may hold wrongly. Their entries must be built again."""

import contextlib

import av

from .._base.errors import Unreadable
from .._storage.blob import Blob
from .bitstream import starts_without_idr, states_orientation
from .container import format_name, packets
from .handle import Handle
from .packet_loss import check_none_lost
from .packet_table import read_packets
from .sequence import first_frame
from .truncation import CHECKED_BY_PACKETS, check_complete, check_last_packet


def was_misread(blob: Blob) -> bool:
    """Whether a cache of format 1 may hold a wrong result for this video. It may hold:

    - black or garbled frames, where the palette or the codec's parameters come with the first packet;
    - frames that are not turned, where only the H.264 or HEVC stream says how to turn them;
    - frames under wrong numbers, where an H.264 stream with intra refresh was cut;
    - too few frames, of a file that is cut off or has lost packets;
    - one tile of a tiled photo.

    Ordinary files are not decoded, and of an MP4 only the start is read. A file that cannot be opened at all, such as
    a missing one, raises `OSError`.
    """
    try:
        with contextlib.closing(Handle(blob)) as handle:
            name = format_name(handle.container)
            check_complete(blob, name)
            if name in (*CHECKED_BY_PACKETS, "matroska", "mpegts"):
                table = read_packets(handle.container, handle.stream)
                check_last_packet(blob, name, table.end)
                check_none_lost(blob, handle.container, handle.stream, table)
                first: av.Packet | None = table.first
            else:
                first = next(packets(handle.container, handle.stream), None)
            return first is None or _starts_unusually(blob, first, handle.stream.codec_context)
    except (Unreadable, av.InvalidDataError):
        return True


def _starts_unusually(blob: Blob, first: av.Packet, codec: av.VideoCodecContext) -> bool:
    if codec.name == "rawvideo" and codec.pix_fmt == "pal8" and first.has_sidedata("palette"):
        return True
    if first.has_sidedata("new_extradata") or states_orientation(first, codec):
        return True
    if first.is_keyframe and starts_without_idr(first, codec):
        frame = first_frame(blob)
        return frame is None or _withholds_frames(blob, frame)
    return False


def _withholds_frames(blob: Blob, frame: av.VideoFrame) -> bool:
    """Whether a packet that is to be shown comes before `frame`, the first that decodes."""
    with contextlib.closing(Handle(blob)) as handle:
        table = read_packets(handle.container, handle.stream)
    shown = table.times[table.is_hidden == 0]
    return frame.pts is not None and bool(((table.times[0] <= shown) & (shown < frame.pts)).any())
