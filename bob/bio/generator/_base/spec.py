"""The types and shapes of a stream's data."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from .errors import ShapeError
from .nested import Array, Ints, is_interleaved, map_leaves, nesting


class Size(NamedTuple):
    """What an order knows about a file.

    The two byte counts are estimates. They decide the shuffled orders, so a reader must never change how it makes
    them. The memory budget uses `Cursor.open_bytes`, which is free to improve.
    """

    records: int
    record_bytes: int
    #: What the file holds between reads, while it is open.
    open_bytes: int


class Sizes(NamedTuple):
    """The `Size` of each of some files, as columns."""

    records: Ints
    record_bytes: Ints
    open_bytes: Ints


@dataclasses.dataclass(frozen=True)
class Spec:
    """One array of a record. Nested data has nested specs. `None` in `shape` is an axis that varies."""

    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    interleaved: bool = False

    @classmethod
    def of(cls, array: Array) -> "Spec":
        return cls(array.dtype, array.shape, is_interleaved(array))

    def __str__(self) -> str:
        return f"{self.dtype} {self.shape}"

    @property
    def num_bytes(self) -> int:
        """The size of one such array. No axis may vary."""
        return math.prod(self.shape) * self.dtype.itemsize  # type: ignore[arg-type]

    def admits(self, dtype: np.dtype[Any], shape: tuple[int, ...]) -> bool:
        if dtype != self.dtype or len(shape) != len(self.shape):
            return False
        return all(declared in (None, actual) for declared, actual in zip(self.shape, shape, strict=True))

    def with_any_length(self) -> "Spec":
        return dataclasses.replace(self, shape=(None, *self.shape[1:])) if self.shape else self


def describe(specs: Any) -> str:
    return str(map_leaves(str, specs, plain=True))


def declare(specs: Any, shape: Any, name: str) -> Any:
    """Put the user's `shape` in place of the probed one, which must fit it."""

    def declared(spec: Spec, axes: Any) -> Spec:
        result = dataclasses.replace(spec, shape=tuple(axes))
        if not result.admits(spec.dtype, spec.shape):  # type: ignore[arg-type]
            raise ValueError(axes)
        return result

    try:
        return map_leaves(declared, specs, shape)
    except (TypeError, ValueError, KeyError):
        raise ShapeError(
            f"shape={shape!r} does not fit the first record, of {name}, which is {describe(specs)}. "
            "Give one record's axes, nested as its data is, with None for those that vary."
        ) from None


def fits(specs: Any, data: Any) -> bool:
    if nesting(specs) != nesting(data):
        return False
    verdicts: list[bool] = []
    map_leaves(lambda spec, array: verdicts.append(spec.admits(array.dtype, array.shape)), specs, data)
    return all(verdicts)
