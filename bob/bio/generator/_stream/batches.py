"""Stacks records into batches."""

import abc
import contextlib
import dataclasses
import functools
import numbers
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.buffers import Recycler, empty
from .._base.checks import flag, whole_number
from .._base.errors import ShapeError
from .._base.nested import Array, is_interleaved, leaves, leaves_like, map_leaves, num_bytes, to_arrays
from .._base.spec import Spec, describe, fits
from .._catalog.catalog import Catalog
from .._order.window import Position
from .machine import distributed_rank
from .records import Records
from .targets import stacked_labels

#: A record or a batch as the consumer gets it, and the section and offset at which the pass then stands.
Delivery = tuple[tuple[Any, ...], tuple[int, int]]

# A huge batch_size may just mean "everything". Past this many bytes, a batch grows as its records arrive.
_FIRST_BYTES = 1 << 30


@dataclasses.dataclass(frozen=True)
class Batching:
    """The arguments of `BioGenerator.batches`."""

    size: int
    drop_last: bool = False
    pad: Any = None
    keys: bool = True
    #: What each record must fit, where a framework was promised that.
    specs: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", whole_number("batch_size", self.size))
        object.__setattr__(self, "keys", flag("keys", self.keys))
        if self.pad is not None and (isinstance(self.pad, bool) or not isinstance(self.pad, numbers.Real)):
            raise ValueError(f"pad={self.pad!r} is not valid. Give the number to pad with, such as 0.")

    def count(self, records: int) -> int:
        """The number of batches that so many records make."""
        return records // self.size if self.drop_last else -(-records // self.size)


def batches(
    arriving: Generator[Records, None, None], catalog: Catalog, batching: Batching
) -> Generator[Delivery, None, None]:
    kind = _StackedBatch if batching.pad is None else _PaddedBatch
    recycler = Recycler()
    batch = kind(catalog, batching, recycler)
    position = 0, 0
    with contextlib.closing(arriving):
        for records in arriving:
            done, length = 0, len(records)
            while done < length:
                if not batch.length and length - done > batching.size and batch.can_cut(records):
                    starts = range(done, length - batching.size + 1, batching.size)
                    yield from batch.cut(records, starts)
                    done, batch = starts[-1] + batching.size, kind(catalog, batching, recycler)
                    continue
                rows = range(done, min(length, done + batching.size - batch.length))
                batch.add(records, rows)
                done, position = rows.stop, records.start.after(rows.stop)
                if batch.length == batching.size:
                    yield batch.finish(), position
                    batch = kind(catalog, batching, recycler)
    if batch.length and not batching.drop_last:
        yield batch.finish(), position


def batches_in_step(
    arriving: Generator[Records, None, None], catalog: Catalog, batching: Batching, ends: Iterator[tuple[int, Position]]
) -> Generator[Delivery, None, None]:
    """Batches that end where `Plan.batch_ends` says, so that all ranks take equally many steps.

    A skipped record shortens its own batch, and pulls no later one forward.
    """
    kind = _StackedBatch if batching.pad is None else _PaddedBatch
    recycler = Recycler()
    records: Records | None = None
    done = 0
    with contextlib.closing(arriving):
        for stop, position in ends:
            batch, reached = kind(catalog, batching, recycler), -1
            while reached < stop and (records := records or next(arriving, None)):
                rows = range(done, min(len(records), stop - records.start.offset))
                if rows:
                    batch.add(records, rows)
                    done = rows.stop
                reached = records.start.offset + done
                if done == len(records):
                    records, done = None, 0
            if batch.length:
                yield batch.finish(), position
            elif distributed_rank():
                raise ValueError(
                    "This rank has no record for a step that other ranks may take, and they could wait for it forever. "
                    "A batch of 1 cannot be shortened, and one whose records were all skipped cannot be made. If ranks "
                    "need not keep step, as in most evaluations, pass shard=Shard(remainder='keep'). If records may "
                    "be repeated, as in training, pass shard=Shard(remainder='pad')."
                )
        next(arriving, None)  # The stages before this one report on the pass when it ends.


def as_arrays(data: Any, name: Any) -> Any:
    try:
        return to_arrays(data)
    except (TypeError, ValueError) as error:
        raise ShapeError(
            f"A record of {name} is no array ({error}). Return an array, or a dict or tuple of arrays."
        ) from error


def check_declared(declared: Any, data: Any, name: Any) -> None:
    if not fits(declared, data):
        raise ShapeError(
            f"A record of {name} is {describe(map_leaves(Spec.of, data))}, but the data set is declared as "
            f"{describe(declared)}. Give the loader a size, a color and bits, or declare the axes that vary with "
            "shape=."
        )


class _Batch(abc.ABC):
    """A batch that is being filled."""

    def __init__(self, catalog: Catalog, batching: Batching, recycler: Recycler) -> None:
        self._catalog, self._batching, self._recycler = catalog, batching, recycler
        self.length = 0
        self._labels: list[Any] = []
        self._keys: list[bytes] = []
        self._first_specs: Any = None
        self._first_file = 0

    def add(self, records: Records, rows: range) -> None:
        self._add_data(records, rows)
        self._labels += records.labels[rows.start : rows.stop]
        self._keys += records.keys[rows.start : rows.stop]
        self.length += len(rows)

    def finish(self) -> tuple[Any, ...]:
        return self._assembled(self._data(), self._labels, self._keys)

    def can_cut(self, records: Records) -> bool:
        return self._batching.pad is None and records.data.example() is not None

    def cut(self, records: Records, starts: range) -> Iterator[Delivery]:
        """The whole batches that begin at `starts`, of records that are all alike and so need only one check.

        Copying a batch empties the processor's cache, which makes every line that runs between two batches costly.
        """
        self._admit(records.data.example(), records.files[starts[0]])
        size, (section, offset) = self._batching.size, records.start
        for start in starts:
            stop = start + size
            arrays = self._allocated(size)
            records.data.copy_into(arrays, 0, range(start, stop))
            batch = self._assembled(arrays, records.labels[start:stop], records.keys[start:stop])
            yield batch, (section, offset + stop)

    def _allocated(self, length: int) -> Any:
        specs, recycler = self._first_specs, self._recycler
        if type(specs) is Spec:
            return empty((length, *specs.shape), specs.dtype, specs.interleaved, recycler)  # type: ignore[arg-type]
        return map_leaves(lambda spec: empty((length, *spec.shape), spec.dtype, spec.interleaved, recycler), specs)

    def _assembled(self, data: Any, labels: Sequence[Any], keys: Sequence[bytes]) -> tuple[Any, ...]:
        if not self._batching.keys:
            return data, stacked_labels(labels)
        return data, stacked_labels(labels), np.fromiter(keys, object, len(keys))

    @abc.abstractmethod
    def _add_data(self, records: Records, rows: range) -> None: ...

    @abc.abstractmethod
    def _data(self) -> Any: ...

    def _admit(self, data: Any, file: int) -> Any:
        """`data` as arrays, if it belongs in this batch."""
        item = self._catalog.item(file)
        data = as_arrays(data, item)
        if self._batching.specs is not None:
            check_declared(self._batching.specs, data, item)
        if self._first_specs is None:
            self._first_specs, self._first_file = map_leaves(Spec.of, data), file
            if self._batching.pad is not None:
                self._first_specs = map_leaves(Spec.with_any_length, self._first_specs)
        elif not fits(self._first_specs, data):
            raise ShapeError(
                f"A record of {item} is {describe(map_leaves(Spec.of, data))}, but its batch began with "
                f"{self._catalog.item(self._first_file)}, which is {describe(self._first_specs)}. Give the loader a "
                "size, a color and bits. If only the first axis differs, pass pad=0, or multiple_samples=True for "
                "single frames."
            )
        return data


class _StackedBatch(_Batch):
    """Each record is copied in as it arrives, in the memory order of the first."""

    _arrays: Any = None

    def _add_data(self, records: Records, rows: range) -> None:
        is_one_batch = len(rows) == len(records) == self._batching.size
        if is_one_batch and (whole := records.data.as_batch()) is not None:
            if self._batching.specs is not None:
                self._admit(map_leaves(lambda array: array[0, ...], whole), records.files[0])
            self._arrays = whole
            return
        if (example := records.data.example()) is not None:
            self._make_room(self._admit(example, records.files[rows.start]), self.length + len(rows))
            has_same_memory_order = not self.length or leaves_like(example, self._first_specs) == [
                Spec.of(array) for array in leaves(example)
            ]
            if has_same_memory_order:
                records.data.copy_into(self._arrays, self.length, rows)
                return
        for place, row in enumerate(rows, self.length):
            self._put(place, records.data[row], records.files[row])

    def _put(self, place: int, data: Any, file: int) -> None:
        batch = self._arrays
        # Most records are one plain array like those before, and need none of the checks below.
        is_plain = type(data) is type(batch) is np.ndarray and place < len(batch)
        if is_plain and data.shape == batch.shape[1:] and data.dtype == batch.dtype:
            batch[place, ...] = data
            return
        data = self._admit(data, file)
        self._make_room(data, place + 1)
        for array, leaf in zip(leaves(self._arrays), leaves_like(self._arrays, data), strict=True):
            array[place, ...] = leaf

    def _make_room(self, record: Any, length: int) -> None:
        if self._arrays is None:
            length = min(self._batching.size, max(length, _FIRST_BYTES // (num_bytes(record) + 8)))
            self._arrays = self._allocated(length)
        elif len(leaves(self._arrays)[0]) < length:
            self._arrays = map_leaves(lambda array: _grown(array, min(self._batching.size, 2 * length)), self._arrays)

    def _data(self) -> Any:
        return map_leaves(lambda array: array[: self.length], self._arrays)


def _grown(array: Array, length: int) -> Array:
    grown = empty((length, *array.shape[1:]), array.dtype, is_interleaved(array[0, ...]))
    grown[: len(array)] = array
    return grown


class _PaddedBatch(_Batch):
    """The records are kept until all are there, because only then is the longest known."""

    def __init__(self, catalog: Catalog, batching: Batching, recycler: Recycler) -> None:
        super().__init__(catalog, batching, recycler)
        self._records: list[Any] = []

    def _add_data(self, records: Records, rows: range) -> None:
        self._records += [self._admit(records.data[row], records.files[row]) for row in rows]

    def _data(self) -> Any:
        return padded(self._records, self._batching.pad)


def padded(records: Sequence[Any], pad: Any) -> dict[str, Any]:
    return {"data": map_leaves(functools.partial(_padded, pad), *records), "length": map_leaves(_lengths, *records)}


def _padded(pad: Any, *arrays: Array) -> Array:
    first = arrays[0]
    if not first.ndim:
        return np.stack(arrays)
    if first.dtype.kind in "iu":
        limits = np.iinfo(first.dtype)
        if pad % 1 or not limits.min <= pad <= limits.max:
            raise ValueError(f"pad={pad!r} is not a value of {first.dtype}, the type of the data.")
    rows = empty((len(arrays), max(map(len, arrays)), *first.shape[1:]), first.dtype, is_interleaved(first))
    for row, array in zip(rows, arrays, strict=True):
        row[: len(array)] = array
        row[len(array) :] = b"" if first.dtype.hasobject else pad
    return rows


def _lengths(*arrays: Array) -> Array:
    return np.array([len(array) if array.ndim else 1 for array in arrays], np.int64)
