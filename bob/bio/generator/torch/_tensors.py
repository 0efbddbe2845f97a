"""Records and batches in the forms that torch takes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._base.nested import Array, map_leaves, to_arrays
from .._catalog.biofiles import key_text
from .._stream.batches import Batching, as_arrays, padded
from .._stream.targets import stacked_labels


def as_tensors(batch: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([_as_tensor(part) if type(part) is np.ndarray else map_leaves(_as_tensor, part) for part in batch])


def as_pinned_tensors(batch: tuple[Any, ...]) -> tuple[Any, ...]:
    return map_leaves(lambda leaf: leaf.pin_memory() if torch.is_tensor(leaf) else leaf, as_tensors(batch))


def _as_tensor(array: Array) -> Any:
    return array.tolist() if array.dtype.hasobject else torch.from_numpy(array)


def collatable_record(record: tuple[Any, ...]) -> tuple[Any, Any, bytes]:
    data, label, key = record
    return map_leaves(_collatable, as_arrays(data, key_text(key))), label, key


def _collatable(array: Array) -> Any:
    """torch refuses negative strides, read-only memory and arrays of text."""
    if array.dtype.hasobject:
        return array.tolist()
    return array if array.flags.writeable and min(array.strides, default=0) >= 0 else array.copy()


@dataclasses.dataclass(frozen=True)
class Collate:
    """The `collate_fn` of `loader()`, which makes its batches without it.

    Trainers build new loaders from a loader's attributes. With this, theirs give the same batches.
    """

    batching: Batching

    def __call__(self, records: Sequence[tuple[Any, Any, bytes]]) -> tuple[Any, ...]:
        data, labels, keys = zip(*records, strict=True)
        arrays, pad = list(map(to_arrays, data)), self.batching.pad
        stacked = map_leaves(lambda *rows: np.stack(rows), *arrays) if pad is None else padded(arrays, pad)
        batch = as_tensors((stacked, stacked_labels(labels)))
        return (*batch, list(keys)) if self.batching.keys else batch
