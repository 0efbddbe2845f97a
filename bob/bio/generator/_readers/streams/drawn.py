"""All ticks of a capture's videos, which are the same in every epoch. Random frames and clips are drawn from them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._base.errors import closed_on_failure
from ..._base.nested import Ints
from ..._base.spec import Size
from ..._catalog.inputs import Inputs
from ..._catalog.origin import Item
from ..._order.selection import ClipTable
from ..cursors import Around, Clips
from ..protocol import Cursor, Epoch, Reader, Record, RecordTime
from .parts import Part
from .videos import Timeline, Videos


class AllTicks(Reader):
    """Record 0 is the `Timeline`, so that a cache has that too. The frames of each tick that has all of them follow."""

    def __init__(self, streams: Reader, videos: list[Part]) -> None:
        self._streams, self._videos = streams, videos
        self.traits = streams.traits._replace(one_record_per_file=False, draws_at_random=False)

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        with closed_on_failure(videos := Videos([part.file_of(item) for part in self._videos])):
            return _WithTimeline(videos.cursor(np.flatnonzero(_is_stored(videos.timeline)), None), videos.timeline)

    def recipe(self) -> Any:
        return {**self._streams.recipe(), "all_ticks": True}

    def inputs(self, item: Item) -> Inputs:
        return self._streams.inputs(item)


def _is_stored(timeline: Timeline) -> Any:
    return np.logical_and.reduce([timeline.has_face, *timeline.covered.values()])


class _WithTimeline(Cursor):
    def __init__(self, frames: Cursor, timeline: Timeline) -> None:
        self._frames, self._timeline = frames, timeline
        self.count, self.open_bytes = 1 + (frames.count or 0), frames.open_bytes

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        if len(records) and records[0] == 0:
            yield None, {name: value for name, value in self._timeline._asdict().items() if value is not None}
        yield from self._frames.read([record - 1 for record in records if record])

    def size(self) -> Size:
        return self._frames.size()._replace(records=self.count or 0)

    def close(self) -> None:
        self._frames.close()


class StoredVideos:
    """Does what `Videos` does, from a cursor of `AllTicks` or of a cache around that. It closes the cursor."""

    def __init__(self, all_ticks: Cursor) -> None:
        self._all_ticks, self.close = all_ticks, all_ticks.close
        with closed_on_failure(all_ticks):
            self.timeline = Timeline(**next(all_ticks.read([0]))[1])

    def cursor(self, ticks: Ints, clips: ClipTable | None) -> Cursor:
        frames = _AtTicks(self._all_ticks, self.timeline, ticks)
        return frames if clips is None else Clips(frames, clips)


class _AtTicks(Around):
    def __init__(self, all_ticks: Cursor, timeline: Timeline, ticks: Ints) -> None:
        super().__init__(all_ticks, len(ticks))
        self._timeline, self._ticks, self._records = timeline, ticks, np.cumsum(_is_stored(timeline))[ticks]

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        return self._inner.read(self._records[np.asarray(records, np.int64)].tolist())

    def times(self, records: Sequence[int]) -> list[RecordTime]:
        frames, seconds, ticks = self._timeline.frames, self._timeline.seconds, self._ticks[list(records)]
        return [RecordTime(frames.item(tick), None if seconds is None else float(seconds[tick])) for tick in ticks]

    def cheap_starts(self) -> Ints:
        return np.zeros(0, np.int64)

    def size(self) -> Size:
        return self._inner.size()._replace(records=len(self._ticks))
