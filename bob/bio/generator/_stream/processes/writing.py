"""How a worker transforms records, and writes them to their rows."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._base.nested import copy_arrays, leaves, leaves_like, map_leaves, num_bytes, to_arrays
from ..._base.spec import fits
from ..._base.supervision import stop_if_cancelled
from ..._order.seeds import record_random
from ..._readers.protocol import Epoch
from ..finishing import run_transform
from ..job import Job
from ..places import frame_of
from .arena import BlockLayout, SharedFile
from .budget import GROUP_BYTES, GROUP_RECORDS
from .messages import PackedError, Targets, Written
from .packing import Packer

# For a smaller row, mapping its pages in advance costs as much as it saves.
_LEAST_PREPARED_BYTES = 128 << 10


class Loaded(NamedTuple):
    """A record that was read, and has yet to be written."""

    #: Its place in its task.
    place: int
    data: Any
    file: int
    key: bytes
    draw: int


class Blocks:
    """The blocks of one layout in shared memory. With `converts`, a record may be made of arrays to fit."""

    def __init__(self, shared: SharedFile, layout: BlockLayout | None, converts: bool) -> None:
        self._shared, self._layout, self._converts = shared, layout, converts
        self._arrays_by_slot: dict[int, Any] = {}

    def arrays(self, slot: int) -> Any:
        """`None` if these records have no rows."""
        if self._layout is None or self._layout.is_packed:
            return None
        if slot not in self._arrays_by_slot:
            self._arrays_by_slot[slot] = self._layout.arrays(self._shared.bytes_at(slot, self._layout.num_bytes))
        return self._arrays_by_slot[slot]

    def read(self, slot: int, row: int) -> Any:
        return map_leaves(lambda array: np.array(array[row], order="K"), self.arrays(slot))

    def write_all(
        self, records: Iterable[tuple[int, Any]], targets: Targets, written: Written, copies_loose: bool = False
    ) -> None:
        """Takes each record's place and data. Those that do not fit their rows go into `written.loose`."""
        packer = self._packer(targets)
        for place, data in records:
            if not self._write(data, targets.slots[place], targets.rows[place]):
                loose = data if packer is None else packer.packed(data)
                written.loose[place] = copy_arrays(loose) if copies_loose else loose

    def _packer(self, targets: Targets) -> Packer | None:
        """Packed blocks serve files that are one record, so a task's rows are consecutive and in one block."""
        layout = self._layout
        if layout is None or not layout.is_packed:
            return None
        block, row_bytes = self._shared.bytes_at(targets.slots[0], layout.num_bytes), layout.specs.num_bytes
        return Packer(block, targets.rows[0] * row_bytes, (targets.rows[-1] + 1) * row_bytes)

    def _write(self, data: Any, slot: int, row: int) -> bool:
        """Whether the record fitted its row."""
        if (arrays := self.arrays(slot)) is None:
            return False
        if type(data) is type(arrays) is np.ndarray and data.shape == arrays.shape[1:] and data.dtype == arrays.dtype:
            if data.nbytes >= _LEAST_PREPARED_BYTES:
                self._shared.prepare(arrays[row])
            arrays[row] = data
            return True
        assert self._layout is not None
        data = self._as_arrays(data, self._layout.specs)
        if data is None or not fits(self._layout.specs, data):
            return False
        for array, part in zip(leaves(arrays), leaves_like(arrays, data), strict=True):
            array[row] = part
        return True

    def _as_arrays(self, data: Any, specs: Any) -> Any:
        """`None` if the record could not be given back from a block as it is."""
        if self._converts:
            with contextlib.suppress(TypeError, ValueError):  # The batch will say what is wrong with it.
                return to_arrays(data)
            return None
        is_plain = all(type(part) is np.ndarray for part in leaves(data))
        return data if is_plain and _containers(data) == _containers(specs) else None


def _containers(data: Any) -> Any:
    """The types of a record's dicts and tuples, and the order of their parts."""
    if isinstance(data, dict):
        return type(data), [(name, _containers(part)) for name, part in data.items()]
    return (type(data), [_containers(part) for part in data]) if isinstance(data, tuple) else None


def transformed(records: Iterable[Loaded], job: Job, epoch: Epoch, written: Written) -> Iterator[tuple[int, Any]]:
    """Each record's place and its transformed data. An error goes into `written` instead.

    A few records are read, then all their generators are made, and then all are transformed. Taking turns for each
    record would push each step's code out of the processor's caches, which makes seeding three times as slow.
    """
    for group in _in_groups(records):
        generators = [
            record_random(epoch.seed, epoch.number, record.key, frame_of(written.frames[record.place]), record.draw)
            for record in group
        ]
        for record, rng in zip(group, generators, strict=True):
            stop_if_cancelled()
            try:
                data = run_transform(job, record.data, rng, record.file)
            except Exception as error:
                written.transform_errors[record.place] = PackedError.of(error)
            else:
                yield record.place, data


def _in_groups(records: Iterable[Loaded]) -> Iterator[list[Loaded]]:
    group: list[Loaded] = []
    held_bytes = 0
    for record in records:
        group.append(record)
        held_bytes += num_bytes(record.data)
        if len(group) == GROUP_RECORDS or held_bytes >= GROUP_BYTES:
            yield group
            group.clear()
            held_bytes = 0
    yield group
