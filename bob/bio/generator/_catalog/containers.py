"""Data that holds several samples: Bob's three video containers, sequences and iterators."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Unreadable

#: A frame's number in its video. Containers of stills may have file names instead.
Frame = int | str


class Listed(NamedTuple):
    """Sample `i` is `data[rows[i]]`, and is called `frames[i]`."""

    data: Any
    rows: Sequence[int]
    frames: Sequence[Frame]


def frame_name(index: Any) -> Frame:
    text = index.decode("utf-8", "replace") if isinstance(index, bytes) else str(index)
    return int(text) if text.isdecimal() and str(int(text)) == text else text


def is_video_as_array(data: Any) -> bool:
    return all(hasattr(data, name) for name in ("path", "indices", "transform", "reader"))


def _is_frame_container(data: Any) -> bool:
    return hasattr(data, "add") and (hasattr(data, "_frames") or hasattr(data, "as_array"))


def is_container(data: Any) -> bool:
    return _is_frame_container(data) or (hasattr(data, "indices") and not callable(data.indices))


def listed(data: Any, indices: Sequence[Any] | None = None) -> Listed:
    """Bob leaves `None` where it found no face."""
    rows: Sequence[int] = range(len(data))
    if isinstance(data, list | tuple) or (isinstance(data, np.ndarray) and data.dtype.hasobject):
        rows = [row for row in rows if data[row] is not None]
    return Listed(data, rows, rows if indices is None else [frame_name(indices[row]) for row in rows])


def samples_in(data: Any) -> Listed | Iterator[tuple[Frame, Any]]:
    if is_video_as_array(data):
        # Which frame it gives can depend on the ones asked for before, so it is only ever read front to back.
        return ((frame_name(index), data[row]) for row, index in enumerate(data.indices))
    if _is_frame_container(data):
        rows = list(data)
        return listed([row[1] for row in rows], [row[0] for row in rows])
    if is_container(data) and hasattr(data, "data"):
        return listed(data.data, data.indices)
    if isinstance(data, Mapping | str | bytes) or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        raise _not_samples(f"a {type(data).__name__}")
    if isinstance(data, np.ndarray | np.generic) and not data.ndim:
        raise _not_samples("a single number")
    if isinstance(data, np.ndarray | Sequence):
        return listed(data)
    return ((row, sample) for row, sample in enumerate(data) if sample is not None)


def _not_samples(what: str) -> Unreadable:
    return Unreadable(
        f"multiple_samples=True, but its data is {what}",
        "Return a sequence or an iterator of samples, or pass multiple_samples=False.",
    )


def numbered_samples(data: Any) -> Iterator[tuple[Frame, Any]]:
    samples = samples_in(data)
    if isinstance(samples, Listed):
        return zip(samples.frames, map(samples.data.__getitem__, samples.rows), strict=True)
    return samples
