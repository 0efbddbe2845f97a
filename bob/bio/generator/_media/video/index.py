"""Where each frame of a video lies, found from its packets without decoding them."""

import bisect
import dataclasses
import functools
from typing import Any

import av
import numpy as np

from ..._base.nested import Ints
from ..container import Container, format_name
from .packet_table import NO_TIME, PacketTable, SideData

# These containers store each packet's time, and these codecs give one frame a packet. The tests decode each.
# Whether a video has an index changes its planned size, so adding a name here changes shuffled orders.
_TIMED_FORMATS = {"avi", "flv", "ivf", "matroska", "mov", "mpegts", "nut"}
_INTRA_CODECS = {"ffv1", "huffyuv", "mjpeg", "png", "prores", "rawvideo"}
_INDEXED_CODECS = _INTRA_CODECS | {"av1", "h264", "hevc", "mpeg2video", "mpeg4", "vp8", "vp9"}
_SKIPPING_CODECS = {"h264", "hevc", "mpeg2video", "mpeg4"}
_PROGRESSIVE = (0, 1)  # These are AV_FIELD_UNKNOWN and AV_FIELD_PROGRESSIVE.


@dataclasses.dataclass(frozen=True)
class Index:
    """A packet's *row* is its rank in decoding order, and a frame's *number* its rank in display order."""

    #: By row, when each packet is shown.
    times: Ints
    #: By row, the earlier of that time and the decoding time.
    seek_times: Ints
    #: By row, each packet's frame number. It is -1 if an edit list hides the frame.
    numbers: Ints
    #: By number, each frame's row.
    rows: Ints
    #: By number, the row from which to decode.
    keys: Ints
    #: By number, the highest number that the frame may be predicted from.
    horizons: Ints
    side_data: SideData
    #: Whether frames that nothing refers to can be left undecoded.
    can_skip: bool
    #: If this is false, the index only counts the frames.
    can_seek: bool

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def frame_times(self) -> Ints:
        return self.times[self.rows]

    @functools.cached_property
    def rows_by_time(self) -> dict[int, int]:
        return {time: row for row, time in enumerate(self.times.tolist())}

    def restore_side_data(self, packet: av.Packet, row: int, starts_run: bool) -> None:
        """Give a packet the palette and codec parameters that hold at its row.

        A demuxer hands those out only once, and after a seek it may hand out the ones of another row.
        """
        name: Any
        for name, carriers in self.side_data.items():
            latest = bisect.bisect_right(carriers, row, key=lambda carrier: carrier[0]) - 1
            if latest < 0:
                continue
            carried_at, data = carriers[latest]
            if starts_run or carried_at == row or packet.has_sidedata(name):
                packet.set_sidedata(data)


def build_index(container: Container, stream: av.VideoStream, table: PacketTable) -> Index | None:
    """`None` means that only decoding in sequence tells which frame is which."""
    one_frame_each = stream.codec_context.codec.canonical_name in _INDEXED_CODECS and table.is_regular
    if not one_frame_each or not table.is_key[0] or not _times_tell_order(container, stream, table):
        return None
    times, key_rows = table.times, np.flatnonzero(table.is_key)
    shown = np.flatnonzero(table.is_hidden == 0)
    rows = shown[np.argsort(times[shown])]
    if not len(rows) or times[rows[0]] < times[0] or _reorders(times[key_rows]):
        return None  # Frames that precede the first key frame may not decode.
    numbers = np.full(len(times), -1)
    numbers[rows] = np.arange(len(rows))
    # In an open GOP, a frame that follows a key frame but is shown before it needs the key frame before.
    by_time = np.searchsorted(times[key_rows], times[rows], side="right")
    by_row = np.searchsorted(key_rows, rows, side="right")
    # Where joined segments overlap in time, sorting by time would interleave their frames.
    overlaps = format_name(container) == "mpegts" and _reorders(table.decoding_times)
    return Index(
        times=times,
        seek_times=np.minimum(times, table.decoding_times),
        numbers=numbers,
        rows=rows,
        keys=key_rows[np.minimum(by_time, by_row) - 1],
        horizons=np.maximum.accumulate(numbers)[rows],
        side_data=table.side_data,
        can_skip=_reorders(times) and _skips_safely(stream),
        can_seek=not overlaps,
    )


def _times_tell_order(container: Container, stream: av.VideoStream, table: PacketTable) -> bool:
    codec, name, times = stream.codec_context, format_name(container), table.times
    if name not in _TIMED_FORMATS or NO_TIME in times or len(np.unique(times)) < len(times):
        return False
    if codec.name in ("h264", "hevc", "mpeg2video") and getattr(codec, "field_order", 0) not in _PROGRESSIVE:
        return False  # Each field may have its own packet.
    if not codec.has_b_frames or (name == "mov" and (times != table.decoding_times).all()):
        return True
    # If the codec may reorder frames but the times never do, those may be decoding times.
    return name != "avi" and _reorders(times)


def _reorders(times: Ints) -> bool:
    return bool((np.diff(times) < 0).any())


def _skips_safely(stream: av.VideoStream) -> bool:
    codec = stream.codec_context
    if codec.name != "hevc":
        return codec.name in _SKIPPING_CODECS
    # With several temporal layers, higher ones refer to the frames that FFmpeg calls non-reference.
    header = codec.extradata or b""
    return len(header) > 21 and header[0] == 1 and header[21] >> 3 & 7 == 1
