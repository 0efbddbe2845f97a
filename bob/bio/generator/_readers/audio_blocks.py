"""A whole sound in a cache, from which each epoch cuts other windows. It is stored as records of one length."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.nested import Array
from .._base.spec import Size
from .._catalog.inputs import Inputs
from .._catalog.origin import Item
from .._media.audio.clock import Clock
from .audio_files import SAMPLE_BYTES, AudioFiles, Track
from .protocol import Cursor, Epoch, Reader, Record, RecordTime

# It is in the recipe, so a cache that was made with another is never read.
_BLOCK_SAMPLES = 1 << 13
# Each read of a lossy or resampled sound has a fixed cost, so many blocks are read at once.
_SPAN_SAMPLES = 128 * _BLOCK_SAMPLES


class BlockReader(Reader):
    """Opens the files of `files` as blocks. `options` is their recipe, which says nothing of any window."""

    def __init__(self, files: AudioFiles, options: dict[str, Any]) -> None:
        self._files, self._options = files, options
        self.traits = files.traits._replace(one_record_per_file=False, draws_at_random=False)

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        return _Blocks(self._files.open_track(item))

    def recipe(self) -> Any:
        return {**self._options, "block_samples": _BLOCK_SAMPLES}

    def inputs(self, item: Item) -> Inputs:
        return self._files.inputs(item)


class _Blocks(Cursor):
    """Record i is block i. The last one may be shorter."""

    borrows_buffer = True

    def __init__(self, track: Track) -> None:
        self._track = track
        self.count = -(-track.length // _BLOCK_SAMPLES)
        self.open_bytes = track.open_bytes + SAMPLE_BYTES * min(track.length, _SPAN_SAMPLES)
        self._span_start, self._span = -1, np.zeros(0, np.float32)

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        for record in records:
            offset = record * _BLOCK_SAMPLES % _SPAN_SAMPLES
            if (start := record * _BLOCK_SAMPLES - offset) != self._span_start:
                self._span = self._track.read(start, min(start + _SPAN_SAMPLES, self._track.length))
                self._span_start = start
            yield record, self._span[offset : offset + _BLOCK_SAMPLES]

    def times(self, records: Sequence[int]) -> list[RecordTime]:
        """Each block's first sample, and as its `times` the part of the clock that it needs. A cache stores these."""
        clock, starts = self._track.clock(), np.array(self._track.samples[::_BLOCK_SAMPLES])
        firsts, lasts = clock.stretch_of(starts), clock.stretch_of(starts + _BLOCK_SAMPLES - 1)
        offsets, columns = np.arange((lasts - firsts).max() + 1), np.array([clock.before, clock.times])
        parts = (columns[:, np.minimum(firsts[block] + offsets, lasts[block])] for block in records)
        return [RecordTime(times=part, start_sample=starts[block]) for block, part in zip(records, parts, strict=True)]

    def size(self) -> Size:
        """No order plans with this. A cache stores it, so its last field can tell the length of the whole sound."""
        return Size(self.count or 0, SAMPLE_BYTES * _BLOCK_SAMPLES, SAMPLE_BYTES * self._track.length)

    def close(self) -> None:
        self._track.close()


class BlockSignal:
    """Joins the blocks that a `BlockReader` gives, or a cache around one. It closes `blocks`."""

    def __init__(self, blocks: Cursor, rate: int) -> None:
        self._blocks, self.rate, self.open_bytes = blocks, rate, blocks.open_bytes
        self.length = blocks.size().open_bytes // SAMPLE_BYTES

    def read(self, start: int, stop: int) -> Array:
        numbers = range(start // _BLOCK_SAMPLES, -(-stop // _BLOCK_SAMPLES))
        parts = []
        for number, (_, block) in zip(numbers, self._blocks.read(numbers), strict=True):
            begins = number * _BLOCK_SAMPLES
            parts.append(block[max(0, start - begins) : stop - begins])
        return np.concatenate(parts)

    def time_of(self, sample: int) -> RecordTime:
        times = self._blocks.times([block := min(sample, self.length - 1) // _BLOCK_SAMPLES])
        assert times is not None and times[0].start_sample is not None
        in_file = int(times[0].start_sample) + sample - block * _BLOCK_SAMPLES
        return RecordTime(times=float(Clock(self.rate, *times[0].times).time_of(in_file)), start_sample=in_file)

    def close(self) -> None:
        self._blocks.close()
