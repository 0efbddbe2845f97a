"""Records as users get them: transformed, with their labels and keys."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from .._catalog.biofiles import as_key
from .._order.seeds import record_random
from .._order.window import Position
from .._readers.protocol import Epoch
from .job import Job

T = TypeVar("T")
#: What a consumer gets, and the section and offset at which the pass stands once it has.
Placed = tuple[tuple[Any, Any, Any], tuple[int, int]]


class Block(NamedTuple):
    """Consecutive records."""

    data: Sequence[Any]
    labels: Sequence[int]
    keys: Sequence[bytes]
    files: Sequence[int]
    start: Position


class Namer:
    def __init__(self, job: Job, epoch: Epoch) -> None:
        self._job, self._epoch = job, epoch
        self._labels: dict[int, int] = {}
        self._keys: dict[int, bytes] = {}

    def block(
        self, files: Sequence[int], draws: Sequence[int], frames: Sequence[Any], data: Sequence[Any], start: Position
    ) -> Block:
        job = self._job
        if job.single:
            labels, keys = list(map(job.files.label, files)), list(map(job.files.key, files))
        else:
            # Once a file, so that all its records have one label.
            for file in dict.fromkeys(files):
                if file not in self._keys:
                    self._labels[file], self._keys[file] = job.files.label(file), job.files.key(file)
            labels, keys = list(map(self._labels.__getitem__, files)), list(map(self._keys.__getitem__, files))
        if job.options.transform is not None:
            data = _Transformed(job, self._epoch, data, list(zip(files, keys, frames, draws, strict=True)))
        if job.options.frame_keys and not job.single:
            keys = [b"%s_%s" % (key, as_key(frame)) for key, frame in zip(keys, frames, strict=True)]
        return Block(data, labels, keys, files, start)


class _Transformed(Sequence[Any]):
    """Transforms a record when it is asked for, on the consumer's thread: a user's code need not be thread-safe."""

    def __init__(self, job: Job, epoch: Epoch, data: Sequence[Any], origins: list[tuple[int, bytes, Any, int]]) -> None:
        self._job, self._epoch, self._data, self._origins = job, epoch, data, origins

    def __len__(self) -> int:
        return len(self._origins)

    def __getitem__(self, place: int) -> Any:  # type: ignore[override]
        file, *identity = self._origins[place]
        transform = self._job.options.transform
        assert transform is not None
        try:
            data = transform(self._data[place], record_random(*self._epoch, *identity))  # type: ignore[arg-type]
            if data is None:
                raise TypeError("transform returned None. Make it return the data.")
        except Exception as error:
            error.add_note(f"It happened in transform(data, rng), on {self._job.files.item(file)}.")
            raise
        return data


def records(blocks: Generator[Block, None, None]) -> Generator[Placed, None, None]:
    with contextlib.closing(blocks):
        for data, labels, keys, _, (section, offset) in blocks:
            for place, key in enumerate(keys):
                yield (data[place], labels[place], key), (section, offset + place + 1)


def with_last(items: Iterator[T]) -> Iterator[tuple[T, bool]]:
    """Each item, and whether it is the last. For consumers that count, and so never ask for the end."""
    for item in items:
        try:
            for following in items:
                yield item, False
                item = following
        except Exception:
            yield item, False
            raise
        yield item, True
