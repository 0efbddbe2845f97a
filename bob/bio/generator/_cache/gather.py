"""Records that go from mapped memory straight into a batch."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.nested import Array, Ints, channels_last
from .entry import Entry, read_record
from .layout import length, parts
from .store import MOST_MAPS, Store


class Mapped(Sequence[Any]):
    """Cached records of one layout. Indexing gives a copy of one."""

    def __init__(self, layout_text: str, memories: list[memoryview], starts: list[int]) -> None:
        self._layout = json.loads(layout_text)
        self._parts = [(length(part), part[0] == "interleaved") for part in parts(self._layout)]
        self._memories, self._starts = memories, starts
        #: Stands for all in type, shape and memory order.
        self.first = self[0]

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, place: int) -> Any:  # type: ignore[override]
        return read_record(self._layout, self._memories[place], self._starts[place])

    def copy_into(self, arrays: list[Array], begin: int, end: int) -> None:
        """Fill `arrays`, one for each leaf and in `first`'s memory order, with records `begin` to `end`."""
        memories, starts = self._memories[begin:end], self._starts[begin:end]
        for array, (size, interleaved) in zip(arrays, self._parts, strict=True):
            if not size:
                continue
            target = (channels_last(array) if interleaved else array).data.cast("B")
            at = 0
            for memory, start in zip(memories, starts, strict=True):
                target[at : at + size] = memory[start : start + size]
                at += size
            if len(arrays) > 1:
                starts = [start + size for start in starts]


def gather(
    store: Store, entry_of: Callable[[int], Entry | None], files: Ints, records: Ints
) -> tuple[Mapped, list[Any]] | None:
    """The records and their frame numbers, or `None` unless all are cached, and alike."""
    unique, owners = np.unique(files, return_inverse=True)
    entries: list[Entry] = []
    for file in unique.tolist():
        entry = entry_of(file)
        if entry is None or entry.meta.even_layout is None:
            return None
        if entries and entry.meta.even_layout != entries[0].meta.even_layout:
            return None
        entries.append(entry)
    stops: dict[int, int] = {}
    for entry in entries:
        stops[entry.segment] = max(stops.get(entry.segment, 0), entry.stop)
    if len(stops) > MOST_MAPS or (records >= np.array([entry.meta.size.records for entry in entries])[owners]).any():
        return None
    memories = {segment: store.memory(segment, stop) for segment, stop in stops.items()}
    layout = entries[0].meta.even_layout
    assert layout is not None
    starts = np.array([entry.start for entry in entries])[owners] + records * length(json.loads(layout))
    chosen = [entries[owner] for owner in owners.tolist()]
    frames = [entry.meta.frames[record] for entry, record in zip(chosen, records.tolist(), strict=True)]
    return Mapped(layout, [memories[entry.segment] for entry in chosen], starts.tolist()), frames
