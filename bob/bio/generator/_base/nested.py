"""A record's data: an array, or dicts and tuples of arrays."""

import collections
import copy
import dataclasses
import types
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


def map_leaves(function: Callable[..., Any], data: Any, *others: Any, plain: bool = False) -> Any:
    """Apply `function` to each leaf of `data`, and to what stands at its place in `others`.

    Named tuples and `OrderedDict`s keep their type, unless `plain` is set.
    """
    if isinstance(data, np.ndarray):
        return function(data, *others)
    if isinstance(data, Mapping):
        mapped = {
            name: map_leaves(function, part, *(other[name] for other in others), plain=plain)
            for name, part in data.items()
        }
        return collections.OrderedDict(mapped) if isinstance(data, collections.OrderedDict) and not plain else mapped
    if _is_branch(data):
        parts = [map_leaves(function, *same_place, plain=plain) for same_place in zip(data, *others, strict=True)]
        return tuple(parts) if plain else _tuple_like(data, parts)
    return function(data, *others)


def _tuple_like(model: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return model._make(parts) if hasattr(model, "_make") else tuple(parts)


def leaves(data: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, data)
    return found


def leaves_like(model: Any, data: Any) -> list[Any]:
    """The leaves of `data`, in the order of `model`'s. Two dicts may hold the same names in different orders."""
    found: list[Any] = []
    map_leaves(lambda _, leaf: found.append(leaf), model, data)
    return found


def nesting(data: Any) -> Any:
    """The dicts and tuples of `data`, without their contents. It is equal for records that nest alike."""
    return map_leaves(lambda _: "array", data, plain=True)


def _to_array(leaf: Any) -> Array:
    if type(leaf) is np.ndarray and leaf.dtype.kind in "biuf" and leaf.dtype.isnative:
        return leaf
    array = np.asarray(leaf)
    if array.dtype.kind in "US":
        # NumPy's own text types drop trailing NULs, so the values are taken from `leaf` again.
        return np.asarray(np.frompyfunc(_as_bytes, 1, 1)(np.array(leaf, object)), object)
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


def _as_bytes(text: Any) -> bytes:
    return bytes(text) if isinstance(text, bytes) else str(text).encode()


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
    """Copy all in `data` that someone could write to, and leave its types as they are."""
    if isinstance(data, np.ndarray):
        return np.array(data, order="K", subok=not isinstance(data, np.memmap))
    if type(data) is dict:
        return {name: copy_arrays(part) for name, part in data.items()}
    if isinstance(data, tuple):
        return _tuple_like(data, [copy_arrays(part) for part in data])
    if type(data) is list:
        return [copy_arrays(part) for part in data]
    if isinstance(data, int | float | str | bytes | np.generic):
        return data
    if hasattr(data, "clone") and hasattr(data, "__torch_function__"):
        return data.clone()
    if isinstance(data, bytearray) or (hasattr(type(data), "__array_interface__") and hasattr(data, "copy")):
        return data.copy()  # such as Pillow's images
    return _copy_container(data)


def _copy_container(data: Any) -> Any:
    if isinstance(data, dict | collections.UserDict):
        copied = copy.copy(data)
        for name, part in data.items():
            copied[name] = copy_arrays(part)
        return copied
    if isinstance(data, types.SimpleNamespace):
        return types.SimpleNamespace(**copy_arrays(vars(data)))
    if dataclasses.is_dataclass(data) and not isinstance(data, type):
        duplicate = copy.copy(data)
        for field in dataclasses.fields(data):
            object.__setattr__(duplicate, field.name, copy_arrays(getattr(data, field.name)))
        return duplicate
    return data


def same_data(one: Any, other: Any) -> bool:
    """Whether two records have the same nesting, types and values. The order of a dict's entries does not matter."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(same_data(part, other[name]) for name, part in one.items())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same_data, one, other))
    one, other = np.asarray(one), np.asarray(other)
    return (one.dtype, one.shape) == (other.dtype, other.shape) and one.tobytes() == other.tobytes()


def is_interleaved(array: Array) -> bool:
    """Whether `array` is a channel-first view of channel-last memory, as decoders give it."""
    return array.ndim >= 3 and array.shape[-3] > 1 and array.strides[-3] == array.itemsize


def channels_first(array: Array) -> Array:
    return array.swapaxes(-1, -3).swapaxes(-1, -2)


def channels_last(array: Array) -> Array:
    return array.swapaxes(-1, -3).swapaxes(-2, -3)
