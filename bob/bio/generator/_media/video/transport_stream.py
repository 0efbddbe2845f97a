"""What the headers of an MPEG-TS file's packets say about damage. FFmpeg reads them, but does not pass them on.

Such a file is a row of small *transport packets* of one size. Each starts with a sync byte, and has a counter that
runs from 0 to 15 within its stream.
"""

import dataclasses
import io
import itertools
from collections.abc import Iterator

import numpy as np

from ..._base.nested import Array
from ..._base.supervision import stop_if_cancelled
from ..._storage.blob import Blob

SYNC = 0x47
PACKET_SIZES = (188, 192, 204)
_PACKETS_A_READ = 1 << 12
_IS_FAULTY, _STARTS_UNIT = 0x80, 0x40  # These are bits of a header's second byte.
_HAS_ADAPTATION, _HAS_PAYLOAD = 0x20, 0x10  # These are bits of its fourth byte.
_PROGRAM_TABLE_ID = 0
_RANDOM_ACCESS = 0x40
_HAS_TIME = 0x80


@dataclasses.dataclass
class Survey:
    """What one pass over the headers found for one stream."""

    #: Whether every packet has its sync byte, and none is marked as faulty.
    is_intact: bool = True
    #: The position and the counter of each packet that does not follow on from the one before.
    counter_breaks: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    #: How many frames start with a time stamp of their own. Others may have none.
    timed_frames: int = 0


def survey(blob: Blob, stream_id: int, start: int) -> Survey:
    """Go through the file from the packet at `start`."""
    found = Survey()
    last_counter = last_time = None
    with blob.open() as file:
        size = _packet_size(file, start)
        for position, rows in _blocks(file, start, size):
            sync, high, low, flags = rows[:, :4].T.astype(int)
            if (sync != SYNC).any() or (high & _IS_FAULTY).any():
                found.is_intact = False
            is_ours = (high & 0x1F) << 8 | low == stream_id
            ours = np.flatnonzero(is_ours & (flags & _HAS_PAYLOAD > 0))  # The counter passes over empty packets.
            if not len(ours):
                continue
            counters = flags[ours] & 0x0F
            steps = np.diff(counters, prepend=counters[0] - 1 if last_counter is None else last_counter) % 16
            for at in np.flatnonzero(steps != 1):
                found.counter_breaks.append((position + int(ours[at]) * size, int(counters[at])))
            last_counter = counters[-1]
            for row in ours[high[ours] & _STARTS_UNIT > 0]:
                time = _time_stamp(rows[row].tobytes())
                if time is not None and time != last_time:
                    found.timed_frames += 1
                    last_time = time
    return found


def loses_sync_before(blob: Blob, position: int) -> bool:
    """Whether the file starts with sound packets, but has a broken one before the packet at `position`.

    Unknown bytes at the very start prove nothing, because some recorders put a header of their own there.
    """
    with blob.open() as file:
        size = _packet_size(file, position)
        for block_position, rows in _blocks(file, position % size, size):
            in_step = rows[: max(0, position - block_position) // size, 0] == SYNC
            if len(in_step) < 2 or (block_position < size and not in_step[:2].all()):
                return False
            if not in_step.all():
                return True
    return False


def first_frame_position(blob: Blob, stream_id: int, latest: int) -> int:
    """Where the stream's first frame starts. If that one is destroyed, FFmpeg gives the later position `latest`.

    The search begins at the table of programs, because FFmpeg may pass over sound frames that come before it.
    """
    with blob.open() as file:
        size = _packet_size(file, latest)
        for position, rows in itertools.islice(_blocks(file, latest % size, size), 1):
            sync, high, low = rows[:, :3].T.astype(int)
            ids = np.where((sync == SYNC) & (high & _STARTS_UNIT > 0), (high & 0x1F) << 8 | low, -1)
            is_after_table = np.logical_or.accumulate(ids == _PROGRAM_TABLE_ID)
            starts = np.flatnonzero(is_after_table & (ids == stream_id))
            if len(starts):
                return min(latest, position + int(starts[0]) * size)
    return latest


def marks_key_frame(blob: Blob, position: int) -> bool:
    """Whether the packet at `position` says that decoding can start there."""
    with blob.open() as file:
        for _, rows in _blocks(file, position, _packet_size(file, position)):
            sync, _, _, flags, adaptation_length, adaptation_flags = rows[0, :6].tolist()
            has_adaptation = sync == SYNC and flags & _HAS_ADAPTATION and adaptation_length
            return bool(has_adaptation and adaptation_flags & _RANDOM_ACCESS)
    return False


def _sync_offset(size: int) -> int:
    """A packet of 192 bytes has a time of 4 bytes before its header."""
    return 4 if size == 192 else 0


def _packet_size(file: io.BufferedIOBase, position: int) -> int:
    file.seek(position)
    sample = file.read(4096)
    return max(PACKET_SIZES, key=lambda size: sample[_sync_offset(size) :: size].count(SYNC))


def _blocks(file: io.BufferedIOBase, position: int, size: int) -> Iterator[tuple[int, Array]]:
    """Yield many packets at a time, with the position of the first. Each is a row that starts at its sync byte."""
    file.seek(position)
    while len(data := file.read(size * _PACKETS_A_READ)) >= size:
        stop_if_cancelled()
        rows = np.frombuffer(data, np.uint8, len(data) // size * size).reshape(-1, size)
        yield position, rows[:, _sync_offset(size) :]
        position += len(data)


def _time_stamp(packet: bytes) -> bytes | None:
    """The presentation time, still encoded, in the PES header that starts the packet's payload."""
    payload = packet[5 + packet[4] :] if packet[3] & _HAS_ADAPTATION else packet[4:]
    if len(payload) >= 14 and payload.startswith(b"\0\0\1") and payload[7] & _HAS_TIME:
        return payload[9:14]
    return None
