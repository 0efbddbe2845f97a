"""How a task transforms records, and writes them to their rows."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.nested import Array, copy_arrays, leaves, leaves_like, map_leaves, num_bytes, to_arrays
from .._base.spec import Spec, fits
from .._base.supervision import stop_if_cancelled
from .._order.seeds import record_random
from .._order.window import RECORD_OVERHEAD
from .._readers.protocol import Epoch, RecordTime
from .blocks import BlockAddress, BlockLayout, Memory
from .budget import GROUP_BYTES, GROUP_RECORDS
from .finishing import run_transform
from .job import Job

# For a smaller row, mapping its pages in advance costs as much as it saves.
_LEAST_PREPARED_BYTES = 128 << 10


class Destination(NamedTuple):
    """Record i of a task goes into row `rows[i]`, which counts on from one of `blocks` to the next."""

    blocks: Sequence[BlockAddress]
    rows: Sequence[int]
    is_untransformed: bool = False


@dataclasses.dataclass(slots=True)
class TaskResult:
    """What became of a task's records. The dicts go by a record's index in the task."""

    #: One for each record that the task has got to.
    frames: list[Any] = dataclasses.field(default_factory=list)
    keys: list[bytes] = dataclasses.field(default_factory=list)
    times: dict[int, RecordTime] = dataclasses.field(default_factory=dict)
    #: The data that has no row, or did not fit it.
    loose: dict[int, Any] = dataclasses.field(default_factory=dict)
    loose_bytes: int = 0
    load_errors: dict[int, Exception] = dataclasses.field(default_factory=dict)
    transform_errors: dict[int, Exception] = dataclasses.field(default_factory=dict)
    #: The files that had another number of records than was counted.
    miscounted: set[int] = dataclasses.field(default_factory=set)
    #: Whether it has ended early. If not, fewer records than were asked for mean that the file has ended.
    is_cut_short: bool = False
    #: Whether its last error leaves nothing more to read in that file.
    has_file_ended: bool = False


class Loaded(NamedTuple):
    """A record that was read, and has yet to be written."""

    #: Its index in its task.
    at: int
    data: Any
    #: Whether `data` may be overwritten when the next record is made.
    is_borrowed: bool
    file: int
    draw: int


class BlockWriter:
    """Writes to the blocks of one layout. With `converts`, a record may be made of arrays to fit."""

    def __init__(self, memory: Memory, layout: BlockLayout | None, converts: bool) -> None:
        self._memory, self._layout, self._converts = memory, layout, converts
        self._arrays_by_address: dict[BlockAddress, Any] = {}

    def rows_of(self, destination: Destination | None) -> list[Array] | None:
        """The row of each record, for a cursor to write into. `None` unless a record is one array."""
        if destination is None or self._layout is None or type(self._layout.specs) is not Spec:
            return None
        blocks, length = destination.blocks, self._layout.rows
        rows = [self._arrays(blocks[row // length])[row % length, ...] for row in destination.rows]
        if self._layout.specs.num_bytes >= _LEAST_PREPARED_BYTES:
            for row in rows:
                self._memory.prepare(row)
        return rows

    def read(self, block: BlockAddress, row: int) -> Any:
        return map_leaves(lambda array: np.array(array[row], order="K"), self._arrays(block))

    def write_all(self, records: Iterable[Loaded], destination: Destination | None, result: TaskResult) -> None:
        """Those that do not fit their rows go into `result.loose`."""
        for index, data, is_borrowed, _, _ in records:
            if destination is None or not self._write(data, destination, destination.rows[index]):
                result.loose[index] = copy_arrays(data) if is_borrowed else data
                result.loose_bytes += num_bytes(data) + RECORD_OVERHEAD

    def _arrays(self, block: BlockAddress) -> Any:
        assert self._layout is not None
        if block not in self._arrays_by_address:
            self._arrays_by_address[block] = self._layout.arrays_at(block, self._memory)
        return self._arrays_by_address[block]

    def _write(self, data: Any, destination: Destination, row: int) -> bool:
        """Whether the record fitted its row."""
        if self._layout is None:
            return False
        block, row = divmod(row, self._layout.rows)
        arrays = self._arrays(destination.blocks[block])
        if type(data) is type(arrays) is np.ndarray and data.shape == arrays.shape[1:] and data.dtype == arrays.dtype:
            arrays[row] = data
            return True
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


def transformed(records: Iterable[Loaded], job: Job, epoch: Epoch, result: TaskResult) -> Iterator[Loaded]:
    """An error goes into `result` instead. A transform may use its buffer again, so its data counts as borrowed.

    A few records are read, then all their generators are made, and then all are transformed. Taking turns for each
    record would push each step's code out of the processor's caches, which makes seeding three times as slow.
    """
    for group in _in_groups(records):
        generators = [
            record_random(epoch.seed, epoch.number, result.keys[record.at], result.frames[record.at], record.draw)
            for record in group
        ]
        for (index, data, _, file, draw), rng in zip(group, generators, strict=True):
            stop_if_cancelled()
            try:
                data = run_transform(job, data, rng, file)
            except Exception as error:
                result.transform_errors[index] = error
            else:
                yield Loaded(index, data, True, file, draw)


def _in_groups(records: Iterable[Loaded]) -> Iterator[list[Loaded]]:
    group: list[Loaded] = []
    held_bytes = 0
    for record in records:
        group.append(record._replace(data=copy_arrays(record.data)) if record.is_borrowed else record)
        held_bytes += num_bytes(record.data)
        if len(group) == GROUP_RECORDS or held_bytes >= GROUP_BYTES:
            yield group
            group.clear()
            held_bytes = 0
    yield group
