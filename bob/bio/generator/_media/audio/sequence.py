"""Sound that is decoded from its start, because its codec allows no other way that is known to be exact."""

import collections
import contextlib
import itertools
from array import array
from collections.abc import Generator
from typing import NamedTuple

import av
import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array
from ..._base.supervision import stop_if_cancelled
from ..._storage.blob import Blob
from .base import DECODER_BYTES, Sound
from .clock import Clock
from .demuxing import Demuxer
from .frames import DECODER_OPTIONS, SampleFormat, signal_of, stores_floats, why_not_decoded


class Counted(NamedTuple):
    """What decoding a whole file has found out. A pass keeps it for the next time that it opens the file."""

    length: int
    format: SampleFormat
    clock: Clock


def count_by_decoding(blob: Blob) -> Counted:
    length, sample_format = 0, None
    samples, stamps = array("q"), array("q")
    with contextlib.closing(Demuxer(blob)) as demuxer:
        for frame in _frames_of(demuxer):
            if frame.pts is not None:
                samples.append(length)
                stamps.append(frame.pts)
            length, sample_format = length + frame.samples, sample_format or SampleFormat.of(frame)
    if sample_format is None:
        raise Unreadable("it has no samples: it is empty, damaged or cut off")
    return Counted(
        length, sample_format, demuxer.timestamps.clock(sample_format.rate, np.array(samples), np.array(stamps))
    )


class SequentialSound(Sound):
    """Goes forward by decoding on, and back by starting again."""

    open_bytes = 2 * DECODER_BYTES

    def __init__(self, blob: Blob, counted: Counted, codec_name: str) -> None:
        self._blob = blob
        self.length, (self.rate, self.channels), self._clock = counted
        self.stores_floats = stores_floats(codec_name)
        self._frames = _all_frames(blob)
        # The frames of the last read, where the next may begin, and the samples that they cover.
        self._held: collections.deque[av.AudioFrame] = collections.deque()
        self._held_from = self._held_to = 0

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        if start < self._held_from:
            self._rewind()
        try:
            self._drop_before(start)
            while self._held_to < stop:
                if (frame := next(self._frames, None)) is None:
                    raise Unreadable("it has changed while it was being read", "Read it again.")
                self._held.append(frame)
                self._held_to += frame.samples
                self._drop_before(start)
        except BaseException:
            self._rewind()
            raise
        signal = signal_of(self._held, channel, clips=not self.stores_floats)
        return np.array(signal[start - self._held_from : stop - self._held_from])

    def clock(self) -> Clock:
        return self._clock

    def close(self) -> None:
        self._frames.close()
        self._held.clear()

    def _rewind(self) -> None:
        self.close()
        self._frames, self._held_from, self._held_to = _all_frames(self._blob), 0, 0

    def _drop_before(self, start: int) -> None:
        while self._held and self._held_from + self._held[0].samples <= start:
            self._held_from += self._held.popleft().samples


def _all_frames(blob: Blob) -> Generator[av.AudioFrame, None, None]:
    with contextlib.closing(Demuxer(blob)) as demuxer:
        yield from _frames_of(demuxer)


def _frames_of(demuxer: Demuxer) -> Generator[av.AudioFrame, None, None]:
    decoder = demuxer.stream.codec_context
    decoder.thread_count, decoder.options = 1, dict(DECODER_OPTIONS.get(decoder.name, {}))
    position, sample_format, packet = 0, None, None
    try:
        for packet in itertools.chain(demuxer.packets(), [None]):  # `None` asks for what the decoder holds back.
            stop_if_cancelled()
            for frame in decoder.decode(packet):
                sample_format = sample_format or SampleFormat.of(frame)
                sample_format.check(frame)
                position += frame.samples
                yield frame
    except av.FFmpegError as error:
        raise why_not_decoded(packet, position / (decoder.sample_rate or 1), error) from error
