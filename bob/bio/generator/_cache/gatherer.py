"""Reads the records of many entries at once."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.nested import Ints, channels_last, leaves_like
from .._base.rows import Rows
from .._readers.protocol import RecordPlace
from .description import read_record
from .layout import length, parts
from .places import Columns, place_in
from .store import Entry


class MappedRows(Rows):
    """Cached records of one layout, which go from mapped memory straight into a batch."""

    def __init__(self, layout_text: str, memories: list[memoryview], starts: list[int]) -> None:
        self._layout = json.loads(layout_text)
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
        for array, (size, interleaved) in zip(leaves_like(self._example, batch), self._parts, strict=True):
            if not size:
                continue
            target = (channels_last(array) if interleaved else array).data.cast("B")
            part_starts = [start + part_offset for start in starts] if part_offset else starts
            place = at * size
            for memory, start in zip(memories, part_starts, strict=True):
                target[place : place + size] = memory[start : start + size]
                place += size
            part_offset += size


class CacheGatherer:
    """Serves a window without the pool's threads, if all its records are cached and alike."""

    def __init__(
        self,
        entry_of: Callable[[int], Entry | None],
        known_places: Callable[[Entry, int], Columns | None],
        remembers_entries: bool,
    ) -> None:
        self._entry_of, self._known_places, self._remembers_entries = entry_of, known_places, remembers_entries
        self._entries: dict[int, Entry] = {}

    def count(self, file: int) -> int | None:
        entry = self._entry(file)
        return None if entry is None else entry.description.size.records

    def gather(self, files: Ints, numbers: Ints) -> tuple[list[Any], Rows] | None:
        distinct, owners = np.unique(files, return_inverse=True)
        entries: list[Entry] = []
        memories: list[memoryview] = []
        layout = None
        for file in distinct.tolist():
            if (entry := self._entry(file)) is None:
                return None
            layout = layout or entry.description.even_layout
            if layout is None or entry.description.even_layout != layout or (memory := _mapped(entry)) is None:
                return None
            entries.append(entry)
            memories.append(memory)
        counts = np.array([entry.description.size.records for entry in entries])
        if layout is None or (numbers >= counts[owners]).any():
            return None
        starts = np.array([entry.row.start for entry in entries])[owners] + numbers * length(json.loads(layout))
        frames_of, owner_list = [entry.description.frames for entry in entries], owners.tolist()
        frames = [frames_of[owner][number] for owner, number in zip(owner_list, numbers.tolist(), strict=True)]
        return frames, MappedRows(layout, [memories[owner] for owner in owner_list], starts.tolist())

    def places(self, files: Ints, numbers: Ints) -> list[RecordPlace] | None:
        """`None` if a source file would have to be opened for them."""
        known = {}
        for file in np.unique(files).tolist():
            if (entry := self._entry(file)) is None or (columns := self._known_places(entry, file)) is None:
                return None
            known[file] = columns, entry.description.frames
        places = []
        for file, number in zip(files.tolist(), numbers.tolist(), strict=True):
            columns, frames = known[file]
            if number >= len(frames):
                return None
            places.append(place_in(columns, number) if columns else RecordPlace(frames[number]))
        return places

    def _entry(self, file: int) -> Entry | None:
        entry = self._entries.get(file) or self._entry_of(file)
        if entry is not None and self._remembers_entries:
            self._entries[file] = entry
        return entry


def _mapped(entry: Entry) -> memoryview | None:
    try:
        return entry.segment.mapped(entry.row.stop)
    except FileNotFoundError:  # Opening the entry will notice that too, and build it again.
        return None
