"""A record as bytes, and the JSON that says how to get it back. doc/cache.rst describes both."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base.nested import Array, channels_first, channels_last, is_interleaved

#: ``[kind, details...]``, nested as the record is.
Layout = list[Any]
_SEQUENCES = {"list": list, "tuple": tuple}


class NotStorable(Exception):
    pass


def encode(data: Any, pieces: list[Array]) -> Layout:
    """Append the record's bytes to `pieces`."""
    if type(data) is dict and all(type(name) in (str, int) for name in data):
        return ["dict", [[name, encode(part, pieces)] for name, part in data.items()]]
    if type(data) in (list, tuple):
        return [type(data).__name__, [encode(part, pieces) for part in data]]
    if type(data) in (str, bytes):
        pieces.append(np.frombuffer(data if type(data) is bytes else data.encode("utf-8", "surrogatepass"), np.uint8))
        return [type(data).__name__, len(pieces[-1])]
    if isinstance(data, np.generic):
        kind = "scalar"
    elif type(data) in (bool, int, float):
        kind = "number"
    elif type(data) in (np.ndarray, np.memmap):
        kind = "interleaved" if is_interleaved(data) else "array"
    else:
        raise NotStorable(f"a {type(data).__name__}")
    array = np.asarray(data)
    if array.dtype.kind in "OV":
        raise NotStorable(f"an array of {array.dtype}")
    pieces.append(np.ascontiguousarray(channels_last(array) if kind == "interleaved" else array).ravel().view(np.uint8))
    return [kind, array.dtype.str, list(array.shape)]


def decode(layout: Layout, take: Callable[[int], Array]) -> Any:
    """`take(n)` gives a copy of the next n bytes."""
    kind = layout[0]
    if kind == "dict":
        return {name: decode(part, take) for name, part in layout[1]}
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](decode(part, take) for part in layout[1])
    if kind in ("str", "bytes"):
        raw = take(layout[1]).tobytes()
        return raw if kind == "bytes" else raw.decode("utf-8", "surrogatepass")
    flat, shape = take(length(layout)).view(layout[1]), layout[2]
    if kind == "interleaved":
        return channels_first(flat.reshape(*shape[:-3], *shape[-2:], shape[-3]))
    return flat.reshape(shape) if kind == "array" else flat[0] if kind == "scalar" else flat.item()


def parts(layout: Layout) -> Iterator[Layout]:
    """The record's leaves, in the order of their bytes."""
    if layout[0] == "dict":
        return (leaf for _, part in layout[1] for leaf in parts(part))
    return (leaf for part in layout[1] for leaf in parts(part)) if layout[0] in _SEQUENCES else iter([layout])


def length(layout: Layout) -> int:
    return sum(
        leaf[1] if leaf[0] in ("str", "bytes") else np.dtype(leaf[1]).itemsize * math.prod(leaf[2])
        for leaf in parts(layout)
    )


def is_batchable(layout: Layout) -> bool:
    """Whether the record's bytes are those of its row in a batch."""
    if layout[0] == "dict":
        return all(is_batchable(part) for _, part in layout[1])
    if layout[0] == "tuple":
        return bool(layout[1]) and all(map(is_batchable, layout[1]))
    return layout[0] in ("array", "interleaved") and np.dtype(layout[1]).kind in "biuf" and np.dtype(layout[1]).isnative
