"""A record's data: an array, or dicts and tuples of arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Ints = npt.NDArray[np.int64]


def _is_plain(data: Any) -> bool:
    """Whether `data` is a number, or lists and tuples of nothing else."""
    if isinstance(data, list | tuple):
        return all(map(_is_plain, data))
    return isinstance(data, int | float | np.number | np.bool_)


def _is_branch(data: Any) -> bool:
    return isinstance(data, tuple) and not _is_plain(data)


def map_leaves(function: Callable[..., Any], data: Any, *others: Any) -> Any:
    """Apply `function` to each leaf of `data`, and to what stands at its place in `others`."""
    if isinstance(data, np.ndarray):
        return function(data, *others)
    if isinstance(data, Mapping):
        return {name: map_leaves(function, part, *(other[name] for other in others)) for name, part in data.items()}
    if _is_branch(data):
        return tuple(map_leaves(function, *parts) for parts in zip(data, *others, strict=True))
    return function(data, *others)


def leaves(data: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, data)
    return found


def nesting(data: Any) -> Any:
    """The dicts and tuples of `data`, without their contents: equal for records that nest alike."""
    return map_leaves(lambda _: "array", data)


def _to_array(leaf: Any) -> Array:
    if type(leaf) is np.ndarray and leaf.dtype.kind in "biuf" and leaf.dtype.isnative:
        return leaf
    array = np.asarray(leaf)
    if array.dtype.kind in "US":
        return (np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array).astype(object)
    if array.dtype.kind == "O" and not all(isinstance(value, bytes) for value in array.flat):
        raise TypeError(f"a {type(leaf).__name__} is not an array, a number or text")
    first = leaf
    while isinstance(first, list | tuple) and first:
        first = first[0]
    if type(first) in (int, float):
        if array.dtype.kind == "f":
            return array.astype(np.float32)
        if np.array_equal(narrow := array.astype(np.int32), array):
            return narrow
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def to_arrays(data: Any) -> Any:
    """Make each leaf an array, by TensorFlow's rule: Python's floats are float32, and its ints int32."""
    return map_leaves(_to_array, data)


def num_bytes(data: Any) -> int:
    if isinstance(data, np.ndarray):
        return data.nbytes
    if isinstance(data, Mapping):
        return sum(map(num_bytes, data.values()))
    if isinstance(data, list | tuple):
        return sum(map(num_bytes, data))
    if isinstance(data, str | bytes):
        return len(data)
    return int(getattr(data, "nbytes", 8))


def copy_arrays(data: Any) -> Any:
    """Copy the arrays in `data`, and leave its types as they are."""
    if isinstance(data, np.ndarray):
        return np.array(data, order="K")
    if type(data) is dict:
        return {name: copy_arrays(part) for name, part in data.items()}
    if type(data) in (list, tuple):
        return type(data)(map(copy_arrays, data))
    return data


def is_interleaved(array: Array) -> bool:
    """Whether `array` is a channel-first view of channel-last memory, as decoders give it."""
    return array.ndim >= 3 and array.shape[-3] > 1 and array.strides[-3] == array.itemsize


def channels_first(array: Array) -> Array:
    return array.swapaxes(-1, -3).swapaxes(-1, -2)


def channels_last(array: Array) -> Array:
    return array.swapaxes(-1, -3).swapaxes(-2, -3)
