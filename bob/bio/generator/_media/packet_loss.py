"""Whether packets are missing from a video. Demuxers step over what they cannot parse, without a word."""

from collections.abc import Iterator

import av
import numpy as np

from .._base.errors import Unreadable
from .._base.supervision import stop_if_cancelled
from .._storage.blob import Blob
from .container import Container, format_name
from .packet_table import PacketTable
from .truncation import TS_PACKET_SIZES, TS_SYNC

_MATROSKA_FRAMING = 256  # bytes between two packets, at the most
_TS_PACKETS_A_READ = 1 << 12
_PARSER_DELAY = 3  # FFmpeg flags a packet up to this many places before the break that it found.


def check_none_lost(blob: Blob, container: Container, stream: av.VideoStream, table: PacketTable) -> None:
    name = format_name(container)
    flagged = np.flatnonzero(table.is_corrupt)
    if len(flagged) and not (name == "mpegts" and _is_only_joined(blob, stream, table)):
        raise Unreadable(f"it is cut off or damaged after {flagged[0]} frames")
    if name in ("mov", "avi"):
        listed = sum(entry.size > 0 for entry in stream.index_entries)
        if len(table.times) < listed:
            raise Unreadable(f"it is cut off or damaged: {len(table.times)} of its {listed} frames are there")
    elif name == "matroska" and len(table.times) > 2:
        _check_matroska_gaps(table)


def _check_matroska_gaps(table: PacketTable) -> None:
    times = table.times
    for place in np.flatnonzero(table.gaps[1:] > _MATROSKA_FRAMING) + 1:
        usual_step = np.median(np.diff(np.sort(times)))
        if times[place:].min() - times[:place].max() > 1.5 * usual_step:
            raise Unreadable(f"it is damaged: bytes and time are missing after {place} frames")


def _is_only_joined(blob: Blob, stream: av.VideoStream, table: PacketTable) -> bool:
    """Whether an MPEG-TS file's packet counter breaks only where a new segment starts. Elsewhere, packets were lost."""
    key_places = {int(table.positions[place]): int(place) for place in np.flatnonzero(table.is_key)}
    joins = []
    for position, counter in _counter_breaks(blob, stream.id, int(table.positions[0])):
        place = key_places.get(position)
        if not place:
            return False
        time_restarts = table.decoding_times[place] <= table.decoding_times[place - 1]
        if counter != 0 and not time_restarts:
            return False
        joins.append(place)
    flagged = np.flatnonzero(table.is_corrupt)
    return all(any(0 <= join - place <= _PARSER_DELAY for join in joins) for place in flagged)


def _counter_breaks(blob: Blob, stream_id: int, start: int) -> Iterator[tuple[int, int]]:
    """(position, counter) of each of the stream's MPEG-TS packets that does not follow on from the one before.

    A packet that is out of step or marked as faulty gives the position -1.
    """
    with blob.open() as file:
        file.seek(start)
        head = file.read(_TS_PACKETS_A_READ)
        # A packet of 192 bytes starts with a time of 4 bytes.
        layouts = [(size, 4 if size == 192 else 0) for size in TS_PACKET_SIZES]
        size, sync_at = max(layouts, key=lambda layout: head[layout[1] :: layout[0]].count(TS_SYNC))
        file.seek(start)
        previous = None
        while len(data := file.read(size * _TS_PACKETS_A_READ)) >= size:
            stop_if_cancelled()
            rows = np.frombuffer(data, np.uint8, len(data) // size * size).reshape(-1, size)
            sync, high, low, flags = rows[:, sync_at : sync_at + 4].T.astype(int)
            if (sync != TS_SYNC).any() or (high & 0x80).any():
                yield -1, 0
            # Only packets with a payload are counted.
            ours = np.flatnonzero(((high & 0x1F) << 8 | low == stream_id) & (flags & 0x10 > 0))
            counters = flags[ours] & 0x0F
            if len(counters):
                steps = np.diff(counters, prepend=counters[0] - 1 if previous is None else previous) % 16
                for at in np.flatnonzero(steps != 1):
                    yield start + int(ours[at]) * size, int(counters[at])
                previous = counters[-1]
            start += len(data)
