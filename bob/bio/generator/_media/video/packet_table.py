"""One pass over a video's packets, without decoding them."""

import array
import dataclasses
from typing import Any

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Ints
from ..._base.supervision import stop_if_cancelled
from ..container import Container, check_not_encrypted, format_name, packets

NO_TIME = -(1 << 63)
_COLUMNS = 7
_MPEG4_EMPTY_FRAME_BYTES = 10  # A "not coded" frame is no larger, and gives no picture.

#: By the name of a kind of side data, the packets that carry it: (row, av.packet.PacketSideData), ascending.
SideData = dict[str, list[tuple[int, Any]]]


@dataclasses.dataclass(frozen=True)
class PacketTable:
    """The packets of one video stream. Each array is indexed by a packet's *row*, its rank in decoding order."""

    times: Ints
    decoding_times: Ints
    is_key: Ints
    #: An edit list may hide a packet's frame.
    is_hidden: Ints
    is_corrupt: Ints
    #: Where each packet lies in the file.
    positions: Ints
    #: The most bytes that lay between two packets of any stream, since the row before.
    gaps: Ints
    first: av.Packet
    #: Where the first packet of any stream starts in the file, and where the last one ends.
    start: int
    end: int
    #: Like `end`, but it also counts packets that share one position, and Matroska's data beside a packet.
    read_up_to: int
    #: What a decoder keeps for all later frames, and a seek would pass over.
    side_data: SideData
    #: Whether each packet gives one frame, under the same codec parameters.
    is_regular: bool


def read_packets(container: Container, stream: av.VideoStream) -> PacketTable:
    codec = stream.codec_context.codec.canonical_name
    has_palette = stream.codec_context.pix_fmt == "pal8"
    is_matroska = format_name(container) == "matroska"
    cells = array.array("q")
    side_data: SideData = {}
    first = None
    is_regular = True
    read_up_to = start = end = gap = 0
    for packet in packets(container):
        stop_if_cancelled()
        position, size = packet.pos or 0, packet.size
        if not end:
            start = position
        gap = max(gap, position - read_up_to)
        end = position + size
        read_up_to = max(read_up_to, position) + size
        if packet.stream_index != stream.index:
            continue
        if is_matroska:
            # The alpha channel of VP8 and VP9 lies beside the packet.
            read_up_to += packet.get_sidedata("matroska_block_additional").data_size
        row = len(cells) // _COLUMNS
        time = NO_TIME if packet.pts is None else packet.pts
        decoding_time = time if packet.dts is None else packet.dts
        cells.extend((time, decoding_time, packet.is_keyframe, packet.is_discard, packet.is_corrupt, position, gap))
        gap = 0
        is_regular = is_regular and _is_regular(packet, codec, row)
        if has_palette:
            _keep(packet, row, "palette", side_data)
            if codec == "rawvideo":
                _check_fills_frame(size, stream.codec_context, row)
        if first is None:
            first = packet
            check_not_encrypted(packet)
            _keep(packet, row, "new_extradata", side_data)
    if first is None:
        raise Unreadable("its video stream has no frame")
    columns = np.frombuffer(cells, np.int64).reshape(-1, _COLUMNS).T
    times, decoding_times, is_key, is_hidden, is_corrupt, positions, gaps = (column.copy() for column in columns)
    return PacketTable(
        times=times,
        decoding_times=decoding_times,
        is_key=is_key,
        is_hidden=is_hidden,
        is_corrupt=is_corrupt,
        positions=positions,
        gaps=gaps,
        first=first,
        start=start,
        end=end,
        read_up_to=read_up_to,
        side_data=side_data,
        is_regular=is_regular,
    )


def _keep(packet: av.Packet, row: int, name: Any, side_data: SideData) -> None:
    if packet.has_sidedata(name):
        side_data.setdefault(name, []).append((row, packet.get_sidedata(name)))


def _check_fills_frame(size: int, codec: av.VideoCodecContext, row: int) -> None:
    """FFmpeg would fill the rest of an uncompressed palette frame with whatever is in memory."""
    if size * 8 < codec.height * codec.width * codec.bits_per_coded_sample:
        raise Unreadable(f"it is damaged or cut off: frame {row} is too short for an uncompressed picture")


def _is_regular(packet: av.Packet, codec: str, row: int) -> bool:
    if codec == "vp8":
        return bool(memoryview(packet)[0] & 0x10)  # This is the header's "show frame" bit.
    if codec == "mpeg4":
        return packet.size > _MPEG4_EMPTY_FRAME_BYTES
    return row == 0 or not (packet.is_keyframe and packet.has_sidedata("new_extradata"))
