"""Whether packets are missing from a video. Demuxers step over what they cannot parse, without a word."""

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..container import Container, format_name
from .declared_size import matroska_clusters
from .packet_table import PacketTable
from .transport_stream import Survey, survey

_MATROSKA_FRAMING_BYTES = 256  # No more than this lies between two packets of a sound file.
_LONG_STEP = 1.5  # A time step of this many usual ones has room for a lost frame.
_PARSER_DELAY = 3  # FFmpeg flags a packet up to this many rows before the break that it found.


def doubt_about_losses(blob: Blob, container: Container, stream: av.VideoStream, table: PacketTable) -> str | None:
    """Raise `Unreadable` if packets are missing. Where they only may be, tell why."""
    name = format_name(container)
    if name == "mpegts":
        return _doubt_about_transport_stream(blob, stream, table)
    if table.is_corrupt.any():
        raise _flagged_as_corrupt(table)
    elif name in ("mov", "avi"):
        listed = sum(entry.size > 0 for entry in stream.index_entries)
        if len(table.times) < listed:
            raise Unreadable(f"it is cut off or damaged: {len(table.times)} of its {listed} frames are there")
    elif name == "matroska" and len(table.times) > 2:
        _check_matroska_gaps(table)
        _check_matroska_ends(blob, container, stream, table)
    return None


def _flagged_as_corrupt(table: PacketTable) -> Unreadable:
    return Unreadable(f"it is cut off or damaged after {table.is_corrupt.argmax()} frames")


def _check_matroska_gaps(table: PacketTable) -> None:
    times = table.times
    after_gaps = np.flatnonzero(table.gaps[1:] > _MATROSKA_FRAMING_BYTES) + 1
    if not len(after_gaps):
        return
    usual_step = np.median(np.diff(np.sort(times)))
    for row in after_gaps:
        if times[row:].min() - times[:row].max() > _LONG_STEP * usual_step:
            raise Unreadable(f"it is damaged: bytes and time are missing after {row} frames")


def _check_matroska_ends(blob: Blob, container: Container, stream: av.VideoStream, table: PacketTable) -> None:
    """FFmpeg leaves a cluster where it is damaged. In the first or the last one, no gap between packets shows that."""
    if container.duration is None or not stream.time_base:
        return
    times = np.sort(table.times) * float(stream.time_base)
    usual_step = np.median(np.diff(times))
    starts_late = times[0] > usual_step / 2
    ends_early = container.duration / av.time_base - times[-1] > _LONG_STEP * usual_step
    if not starts_late and not ends_early:
        return
    with blob.open() as file:
        clusters = matroska_clusters(file, blob.size())
    if clusters and starts_late and table.start - clusters[0].start > _MATROSKA_FRAMING_BYTES:
        raise Unreadable("it is damaged: bytes and time are missing at its start")
    if clusters and ends_early and clusters[-1].stop - table.read_up_to > _MATROSKA_FRAMING_BYTES:
        raise Unreadable(f"it is damaged: bytes and time are missing after {len(times)} frames")


def _doubt_about_transport_stream(blob: Blob, stream: av.VideoStream, table: PacketTable) -> str | None:
    """Read the file a second time, but only if something about its packets is unusual."""
    steps = np.diff(table.decoding_times)
    after_pauses = np.flatnonzero(steps > _LONG_STEP * np.median(steps)) + 1 if len(steps) else steps
    is_flagged = table.is_corrupt.any()
    if table.is_key[0] and not is_flagged and not len(after_pauses):
        return None
    found = survey(blob, stream.id, int(table.positions[0]))
    joins = _joins(found, table) if is_flagged else []
    if joins is None:
        raise _flagged_as_corrupt(table)
    # FFmpeg merges a frame whose start is destroyed with its neighbour. In MPEG-2, it also merges sound fields.
    count = len(table.times)
    if stream.codec_context.name in ("h264", "hevc", "mpeg4") and count < found.timed_frames:
        raise Unreadable(f"it is damaged: {count} of its {found.timed_frames} frames are there")
    # Where time runs on across a join, nothing can be missing there.
    uneven_joins = [row for row in joins if steps[row - 1] <= 0 or row in after_pauses]
    if not uneven_joins:
        return None
    return f"it may lack frames: its time jumps after {uneven_joins[0]} frames, where MPEG-TS segments were joined"


def _joins(found: Survey, table: PacketTable) -> list[int] | None:
    """The rows where a new segment starts. `None` means that the counter also breaks elsewhere, by a loss."""
    if not found.is_intact:
        return None
    key_rows = {int(table.positions[row]): int(row) for row in np.flatnonzero(table.is_key)}
    joins = []
    for position, counter in found.counter_breaks:
        row = key_rows.get(position)
        if not row:
            return None
        time_restarts = table.decoding_times[row] <= table.decoding_times[row - 1]
        if counter != 0 and not time_restarts:
            return None
        joins.append(row)
    for flagged in np.flatnonzero(table.is_corrupt):
        if not any(0 <= join - flagged <= _PARSER_DELAY for join in joins):
            return None
    return joins
