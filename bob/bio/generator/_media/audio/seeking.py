"""Sound that can be decoded from any packet on: MP3, AAC, AC-3, Vorbis, Opus, and the lossless codecs."""

import collections
from collections.abc import Iterator
from typing import NamedTuple

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array, Ints
from ..._base.supervision import stop_if_cancelled
from ..._storage.blob import Blob
from .base import CONVERT, DECODER_BYTES, Sound
from .clock import Clock
from .demuxing import Demuxer
from .frames import DECODER_OPTIONS, SampleFormat, signal_of, stores_floats, why_not_decoded
from .packet_index import PacketIndex, PacketSource
from .packet_lengths import UNKNOWN

#: A packet's number, and what it decodes to.
_Decoded = tuple[int, list[av.AudioFrame]]

# A lossy packet builds on the ones before it. So a new decoder gets these first, and their samples are dropped.
_WARM_UP_PACKETS = {"aac": 2, "ac3": 2, "mp2": 2, "mp3": 2, "opus": 2, "vorbis": 2}
# Opus predicts from all that came before, and forgets a wrong start only little by little.
_OPUS_WARM_UP_SAMPLES = 24_000
# An MP3 frame may keep its data in the frames before it. These are how far back, and the bytes of each frame's own
# headers, for one channel and for two, which do not count.
_MPEG_1_BYTES, _MPEG_2_BYTES = (511, 23, 38), (255, 15, 23)
_LEAST_MPEG_1_RATE = 32000
# A long read holds this many packets at once.
_PACKETS_AT_ONCE = 128
# AAC's decoder makes up the noise of some bands, from a generator that runs on from the decoder's start. So for a
# window to equal the whole file, both must start their decoders at the same packets, which lie this far apart. This
# decides the samples, and must never change.
_AAC_RESTART_PACKETS = 512


class Measured(NamedTuple):
    """All that opening a file has found out. A pass keeps it for the next time that it opens the file."""

    packets: PacketIndex
    #: Packet i holds the samples from `bounds[i]` to `bounds[i + 1]`.
    bounds: Ints
    format: SampleFormat
    clock: Clock


class SeekingSound(Sound):
    """Where a decoder starts depends only on the read, so a window is the same whichever were read before it.

    It closes `demuxer`. Before the first read, call `measure` or `adopt`.
    """

    def __init__(self, blob: Blob, demuxer: Demuxer, index: PacketIndex, all_packets: list[av.Packet]) -> None:
        codec = demuxer.stream.codec_context
        self._decoder_name, self._codec = codec.name, codec.codec.canonical_name
        self._settings = codec.extradata, codec.sample_rate, codec.layout
        self._index, self._packets = index, PacketSource(blob, demuxer, index, all_packets)
        self._first_audible, self._timestamps = 0, demuxer.timestamps
        # For AAC: the decoder that is under way, and the last that it gave, where the next window may begin.
        self._running: Iterator[_Decoded] = iter(())
        self._recent: collections.deque[_Decoded] = collections.deque(maxlen=_PACKETS_AT_ONCE)
        self.stores_floats = stores_floats(self._codec)
        self.open_bytes = 3 * DECODER_BYTES + 2 * index.num_bytes

    def measure(self) -> Measured | None:
        """Decode the first packets and the last, from which FFmpeg trims the encoder's delay and padding.

        `None` if they show that the index is wrong, or if they do not decode.
        """
        samples, count = self._index.samples.copy(), len(self._index)
        last_ones = count - len(self._index.last_packets)
        try:
            for number, frames in self._decoded(0, count):
                samples[number] = _length(frames)
                if frames:
                    sample_format, self._first_audible = SampleFormat.of(frames[0]), number
                    break
            else:
                return None
            for number, frames in self._decoded(last_ones, count):
                samples[number] = _length(frames)
        except _PacketFailed:
            return None
        if (samples == UNKNOWN).any() or (last_ones and samples[last_ones] != self._index.samples[last_ones]):
            return None
        bounds, stamps = np.concatenate([[0], np.cumsum(samples)]), self._index.timestamps
        # The index has 0 for a packet without a timestamp.
        is_known = (samples > 0) & ((stamps != 0) | (np.maximum.accumulate(stamps) <= 0))
        clock = self._timestamps.clock(sample_format.rate, bounds[:-1][is_known], stamps[is_known])
        return Measured(self._index, bounds, sample_format, clock)

    def adopt(self, measured: Measured) -> None:
        _, self._bounds, self._format, self._clock = measured
        (self.rate, self.channels), self.length = self._format, int(self._bounds[-1])
        self._first_audible = int(np.searchsorted(self._bounds, 0, side="right")) - 1

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        bounds = self._bounds
        first, last = (np.searchsorted(bounds, [start, stop - 1], side="right") - 1).tolist()
        expected = np.diff(bounds[first : last + 2]).tolist()
        parts: list[Array] = []
        waiting: list[av.AudioFrame] = []
        decode = self._decoded_from_restart if self._codec == "aac" else self._decoded
        try:
            for number, frames in decode(first, last + 1):
                for frame in frames:
                    self._format.check(frame)
                if _length(frames) != expected[number - first]:
                    at = f"{bounds[number] / self.rate:.2f} s"
                    raise Unreadable(f"its packet at {at} holds another number of samples than it states", CONVERT)
                waiting += frames
                if len(waiting) >= _PACKETS_AT_ONCE or number == last:
                    parts.append(signal_of(waiting, channel, clips=not self.stores_floats))
                    waiting = []
        except _PacketFailed as failed:
            raise why_not_decoded(failed.packet, bounds[failed.number] / self.rate, failed.error) from failed.error
        skipped = start - int(bounds[first])
        parts[-1] = parts[-1][: len(parts[-1]) - (int(bounds[last + 1]) - stop)]
        parts[0] = parts[0][skipped:]
        return np.concatenate(parts)

    def clock(self) -> Clock:
        return self._clock

    def close(self) -> None:
        self._running, self._recent = iter(()), collections.deque()
        self._packets.close()

    def _decoded_from_restart(self, first: int, stop: int) -> Iterator[_Decoded]:
        """As `_decoded`, but from the last restart before `first`. The last read's decoder goes on if it can."""
        restart, recent = first - first % _AAC_RESTART_PACKETS, self._recent
        if not recent or first < recent[0][0] or restart > recent[-1][0] + 1:
            recent.clear()
            self._running = self._decoded_to_the_end(restart)
        yield from [decoded for decoded in recent if first <= decoded[0] < stop]
        try:
            while not recent or recent[-1][0] + 1 < stop:
                recent.append(decoded := next(self._running))
                if decoded[0] >= first:
                    yield decoded
        except BaseException:
            recent.clear()  # The decoder may have failed, so the next read starts another.
            raise

    def _decoded_to_the_end(self, restart: int) -> Iterator[_Decoded]:
        for begin in range(restart, len(self._index), _AAC_RESTART_PACKETS):
            yield from self._decoded(begin, min(begin + _AAC_RESTART_PACKETS, len(self._index)))

    def _decoded(self, first: int, stop: int) -> Iterator[_Decoded]:
        """These packets, from a new decoder."""
        decoder = self._new_decoder()
        for begin in range(self._warm_up_from(first), stop, _PACKETS_AT_ONCE):
            stop_if_cancelled()
            for number, packet in enumerate(self._packets.between(begin, min(begin + _PACKETS_AT_ONCE, stop)), begin):
                try:
                    frames = decoder.decode(packet)
                    if number == len(self._index) - 1:
                        frames += decoder.decode(None)  # This asks for what the decoder has held back.
                except av.FFmpegError as error:
                    raise _PacketFailed(number, packet, error) from error
                if number >= first:
                    yield number, frames

    def _new_decoder(self) -> av.AudioCodecContext:
        """Flushing an old one would not do, because AAC's keeps the state of its noise generator."""
        decoder = av.CodecContext.create(self._decoder_name, "r")
        assert isinstance(decoder, av.AudioCodecContext)
        decoder.extradata, decoder.sample_rate, decoder.layout = self._settings
        decoder.thread_count, decoder.options = 1, dict(DECODER_OPTIONS.get(self._codec, {}))
        return decoder

    def _warm_up_from(self, first: int) -> int:
        """The packet at which a decoder must start, to give packet `first` as a decoder of the whole file does."""
        if first <= self._first_audible:
            return 0  # The very first packet tells the decoder how much to trim from those after it.
        begin = max(0, first - _WARM_UP_PACKETS.get(self._codec, 0))
        if self._codec == "opus":
            return _back_by(_OPUS_WARM_UP_SAMPLES, self._index.samples, begin)
        if self._codec == "mp3":
            _, rate, layout = self._settings
            reservoir, *headers = _MPEG_1_BYTES if rate >= _LEAST_MPEG_1_RATE else _MPEG_2_BYTES
            return _back_by(reservoir, self._index.sizes, begin, less=headers[layout.nb_channels > 1])
        return begin


def _back_by(amount: int, column: Ints, packet: int, less: int = 0) -> int:
    """The packet from which on `column` adds up to `amount` before `packet`. Each value counts as `less` less."""
    while packet and amount > 0:
        packet -= 1
        amount -= max(1, int(column[packet]) - less)
    return packet


class _PacketFailed(Exception):
    """Says which packet the decoder refused."""

    def __init__(self, number: int, packet: av.Packet, error: av.FFmpegError) -> None:
        self.number, self.packet, self.error = number, packet, error


def _length(frames: list[av.AudioFrame]) -> int:
    return sum(frame.samples for frame in frames)
