"""A list of a sound's packets, and the way back to any of them."""

import collections
import contextlib
import dataclasses
import itertools
import zlib
from array import array
from collections.abc import Iterator

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Ints
from ..._base.supervision import stop_if_cancelled
from ..._storage.blob import Blob
from .demuxing import Demuxer
from .packet_lengths import UNKNOWN, Counter

# The packets of a short file are all kept, which saves seeking. Each takes some memory beside its data.
_MOST_KEPT_BYTES = 1 << 20
_PACKET_OVERHEAD = 512
# Passing over this many packets costs about what a seek does.
_NEAR_PACKETS = 128
# A seek aims this many packets early, because some formats land a little late.
_SEEK_MARGIN = 16
# An encoder's padding lies within this many packets of the end.
_PADDED_PACKETS = 4


@dataclasses.dataclass(frozen=True)
class PacketIndex:
    """Columns with a row for each packet."""

    #: They only guide a seek. Some formats give a packet another timestamp after one.
    timestamps: Ints
    #: By these, each packet that is read is known to be the right one.
    checksums: Ints
    sizes: Ints
    samples: Ints
    #: These tell the decoder how much padding to trim. Read after a seek, Ogg's may tell it wrongly.
    last_packets: list[av.Packet]

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def num_bytes(self) -> int:
        return 4 * self.sizes.nbytes + sum(packet.size + _PACKET_OVERHEAD for packet in self.last_packets)


def scan(demuxer: Demuxer, count_samples: Counter) -> tuple[PacketIndex, list[av.Packet]]:
    """Read all packets, and decode none. Also gives the packets themselves, if they are few."""
    timestamps, checksums, sizes, samples = (array("q") for _ in range(4))
    last_packets: collections.deque[av.Packet] = collections.deque(maxlen=_PADDED_PACKETS)
    kept, room = [], _MOST_KEPT_BYTES
    for packet in demuxer.packets():
        size, count = packet.size, count_samples(packet)
        timestamps.append(packet.pts or 0)
        checksums.append(zlib.crc32(packet))
        sizes.append(size)
        # Only decoding tells what is left of a packet that is to be trimmed.
        samples.append(0 if packet.is_discard else UNKNOWN if packet.has_sidedata("skip_samples") else count)
        last_packets.append(packet)
        room -= size + _PACKET_OVERHEAD
        if room >= 0:
            kept.append(packet)
        else:
            stop_if_cancelled()
    index = PacketIndex(np.array(timestamps), np.array(checksums), np.array(sizes), np.array(samples), [*last_packets])
    return index, kept if room >= 0 else []


class PacketSource:
    """Gives packets by their number. It seeks where that is nearer, and goes through the file where a seek fails."""

    def __init__(self, blob: Blob, demuxer: Demuxer, index: PacketIndex, all_packets: list[av.Packet]) -> None:
        self._blob, self._demuxer, self._index = blob, demuxer, index
        # The last packets that were asked for. The next window often begins among them.
        self._held, self._held_from = all_packets, 0
        self._holds_all = len(all_packets) == len(index)
        # The packets after the held ones. It is `None` while the demuxer stands elsewhere.
        self._following: Iterator[av.Packet] | None = None
        self._can_seek = bool((index.timestamps[_SEEK_MARGIN:] > index.timestamps[:-_SEEK_MARGIN]).all())

    def between(self, first: int, stop: int) -> list[av.Packet]:
        if self._holds_all:
            return self._held[first:stop]
        is_near = self._held_from <= first <= self._held_from + len(self._held) + _NEAR_PACKETS
        is_ahead = self._held_from <= first and not self._can_seek
        if self._following is None or not (is_near or is_ahead):
            self._go_before(first)
        if not self._read_on(first, stop):
            self._go_before(0)
            if not self._read_on(first, stop):
                raise Unreadable("it has changed while it was being read", "Read it again.")
        return self._held[: stop - first]

    def close(self) -> None:
        self._held, self._following = [], None
        self._demuxer.close()

    def _go_before(self, first: int) -> None:
        self._held, self._following = [], None
        if self._can_seek and first > _NEAR_PACKETS:
            with contextlib.suppress(av.FFmpegError):
                self._seek_before(first)
        if self._following is None:
            # Not every format can seek to its very first packet, so the file is opened anew.
            self._demuxer.close()
            self._demuxer = Demuxer(self._blob)
            self._held_from, self._following = 0, self._demuxer.packets()

    def _seek_before(self, first: int) -> None:
        """Go on from the seek until a packet is recognised as one of those just before `first`."""
        near = slice(first - _SEEK_MARGIN, first + 1)
        timestamps, checksums = self._index.timestamps[near], self._index.checksums[near]
        self._demuxer.seek(int(timestamps[0]))
        following = self._demuxer.packets()
        for packet in following:
            timestamp = packet.pts or 0
            if timestamp > timestamps[-1]:
                return
            if timestamp >= timestamps[0] and len(alike := np.flatnonzero(checksums == zlib.crc32(packet))):
                # The packets of a silence are all alike.
                nearest = alike[np.abs(timestamps[alike] - timestamp).argmin()]
                self._held_from, self._following = near.start + int(nearest), itertools.chain([packet], following)
                return

    def _read_on(self, first: int, stop: int) -> bool:
        """Hold the packets from `first` on. Returns whether they are the ones that the index lists."""
        # After an error, the demuxer's place is unknown. So it is put back only after a success.
        following, self._following = self._following, None
        assert following is not None
        next_number = self._held_from + len(self._held)
        held = self._held[first - self._held_from :]
        for number, checksum in enumerate(self._index.checksums[next_number:stop].tolist(), next_number):
            packet = next(following, None)
            if packet is None or zlib.crc32(packet) != checksum:
                return False
            if number >= first:
                from_end = number - len(self._index)
                held.append(self._index.last_packets[from_end] if from_end >= -_PADDED_PACKETS else packet)
        self._held, self._held_from, self._following = held, first, following
        return True
