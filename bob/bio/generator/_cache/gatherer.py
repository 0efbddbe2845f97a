"""Reads the records of many entries at once."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.nested import Array, Ints, channels_last, leaves_like
from .._base.rows import Rows
from .._readers.protocol import RecordTime
from .description import read_record
from .entry import DamagedEntry, Entry
from .layout import length, parts
from .segment import SegmentData
from .store import Store
from .table import EntryTable, Files
from .times import TimeStore, time_in


class MappedRows(Rows):
    """Cached records of one layout, which go from mapped memory straight into a batch."""

    def __init__(self, layout: Any, memories: list[memoryview], starts: list[int]) -> None:
        self._layout = layout
        self._parts = [(length(part), part[0] == "interleaved") for part in parts(self._layout)]
        self._memories, self._starts = memories, starts
        self._example = self[0]

    def __getitem__(self, row: int) -> Any:
        return read_record(self._layout, self._memories[row], self._starts[row])

    def example(self) -> Any:
        return self._example

    def copy_into(self, batch: Any, at: int, rows: range) -> None:
        memories, starts = self._memories[rows.start : rows.stop], self._starts[rows.start : rows.stop]
        part_offset = 0
        arrays = [batch] if type(batch) is np.ndarray else leaves_like(self._example, batch)
        for array, (size, interleaved) in zip(arrays, self._parts, strict=True):
            if not size:
                continue
            target = (channels_last(array) if interleaved else array).data.cast("B")
            part_starts = [start + part_offset for start in starts] if part_offset else starts
            offset = at * size
            for memory, start in zip(memories, part_starts, strict=True):
                target[offset : offset + size] = memory[start : start + size]
                offset += size
            part_offset += size


class StoredFrames(Sequence[Any]):
    """The frame numbers of gathered records. They are looked up when asked for, which most passes never do."""

    def __init__(self, entries: Array, numbers: Ints) -> None:
        self.entries, self.numbers = entries, numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        return self.entries[row].description.frames[self.numbers[row]]

    def __iter__(self) -> Iterator[Any]:
        pairs = zip(self.entries.tolist(), self.numbers.tolist(), strict=True)
        return (entry.description.frames[number] for entry, number in pairs)


class StoredTimes(Sequence[RecordTime]):
    """The times of gathered records. Each is made when it is asked for, as a window may be large."""

    def __init__(self, frames: StoredFrames) -> None:
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, row: Any) -> Any:
        columns = self._frames.entries[row].times
        return time_in(columns, self._frames.numbers[row]) if columns else RecordTime(self._frames[row])


class Gatherer:
    """Serves a window without any worker, if all its records are cached and alike. Else its methods give `None`."""

    def __init__(self, table: EntryTable, source: Files, store: Store, times: TimeStore) -> None:
        self._table, self._source, self._store, self._times = table, source, store, times

    def count(self, file: int) -> int | None:
        found = self._table.find(np.array([file]), self._source)
        return None if found is None else int(found[0]["count"][0])

    def gather(self, files: Ints, numbers: Ints) -> tuple[Any, Rows] | None:
        """The frame numbers and the data of record `numbers[i]` of `files[i]`, for each i."""
        if not len(files) or (found := self._table.find(files, self._source)) is None:
            return None
        where, entries = found
        layout_text = self._table.layouts[where["layout"][0]]
        if layout_text is None or (where["layout"] != where["layout"][0]).any() or (numbers >= where["count"]).any():
            return None
        if (memories := self._mapped(where)) is None:
            return None
        if not self._are_intact(files, entries.tolist(), numbers.tolist(), memories):
            return None
        layout = json.loads(layout_text)
        starts = where["start"] + numbers * length(layout)
        return StoredFrames(entries, numbers), MappedRows(layout, memories, starts.tolist())

    def times(self, files: Ints, frames: Any) -> StoredTimes | None:
        """Of the records whose `frames` came from `gather`."""
        distinct, rows = np.unique(files, return_index=True)
        for file, entry in zip(distinct.tolist(), frames.entries[rows], strict=True):
            if entry.times is None and self._times.known(entry, self._source.item_of(file)) is None:
                return None
        return StoredTimes(frames)

    def _are_intact(self, files: Ints, entries: list[Entry], numbers: list[int], memories: list[memoryview]) -> bool:
        """Checks the records that this process has not used yet."""
        if all(map(Entry.is_checked, entries, numbers)):
            return True
        for row, (entry, number, memory) in enumerate(zip(entries, numbers, memories, strict=True)):
            try:
                entry.read(SegmentData(memory), number)
            except DamagedEntry:
                self._store.drop_damaged(entry)
                self._table.forget(files.item(row))
                return False
        return True

    def _mapped(self, where: Array) -> list[memoryview] | None:
        """The memory map of each record's segment."""
        segments = self._table.segments
        needed_bytes = np.zeros(len(segments), np.int64)
        np.maximum.at(needed_bytes, where["segment"], where["stop"])
        memories = np.empty(len(segments), object)
        for segment in np.flatnonzero(needed_bytes).tolist():
            try:
                memories[segment] = memory = segments[segment].mapped(int(needed_bytes[segment]))
            except FileNotFoundError:  # Opening the entry will notice that too, and build it again.
                return None
            if memory is None:
                return None
        return memories[where["segment"]].tolist()
