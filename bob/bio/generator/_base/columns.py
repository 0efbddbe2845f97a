"""Columns of millions of values, held in a few NumPy arrays instead of a Python object each."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from .nested import Array, Ints


def narrowed(numbers: Any) -> Array:
    """Whole numbers from 0, in the smallest type that holds them."""
    numbers = np.asarray(numbers)
    return numbers.astype(np.min_scalar_type(int(numbers.max(initial=0))), copy=False)


class Texts(Sequence[Any]):
    """Strings in one buffer of UTF-8, each followed by a NUL. String i starts at `bounds[i]`."""

    def __init__(self, buffer: Array, bounds: Array) -> None:
        self.buffer, self.bounds = buffer, bounds

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        buffer = np.frombuffer("\0".join([*strings, ""]).encode("utf-8", "surrogateescape"), np.uint8)
        ends = np.flatnonzero(buffer == 0) + 1
        if len(ends) != len(strings):
            raise ValueError(f"{next(one for one in strings if chr(0) in one)!r} holds a NUL, which no name may.")
        return cls(buffer, narrowed(np.concatenate([[0], ends])))

    @classmethod
    def joining(cls, parts: Iterable["Texts"]) -> Self:
        """The strings of all `parts`, one part after the other."""
        buffer = np.concatenate([part.buffer for part in parts])
        return cls(buffer, narrowed(np.concatenate([[0], np.flatnonzero(buffer == 0) + 1])))

    @classmethod
    def stored_in(cls, arrays: Mapping[str, Array], name: str) -> Self:
        return cls(arrays[f"{name}/buffer"], arrays[f"{name}/bounds"])

    def as_arrays(self, name: str) -> dict[str, Array]:
        return {f"{name}/buffer": self.buffer, f"{name}/bounds": self.bounds}

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, row: Any) -> Any:
        return str(self.buffer.data[self.bounds.item(row) : self.bounds.item(row + 1) - 1], "utf-8", "surrogateescape")

    def __iter__(self) -> Iterator[Any]:
        return iter(str(self.buffer.data, "utf-8", "surrogateescape").split("\0")[:-1])

    def joined(self, rows: Ints) -> bytes:
        """The bytes of these strings, each with its NUL."""
        starts = self.bounds[rows].astype(np.int64)
        lengths = self.bounds[rows + 1].astype(np.int64) - starts
        shifts = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self.buffer[np.arange(len(shifts)) + shifts].tobytes()


class JsonTexts(Texts):
    """Values of any type that JSON has, each kept as its text."""

    def __getitem__(self, row: Any) -> Any:
        return json.loads(super().__getitem__(row))

    def __iter__(self) -> Iterator[Any]:
        return iter(json.loads(f"[{','.join(super().__iter__())}]"))


class Decimals(Sequence[str]):
    """Whole numbers from 0, which read as text."""

    def __init__(self, numbers: Array) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        return str(self.numbers.item(row))

    def __iter__(self) -> Iterator[str]:
        return map(str, self.numbers.tolist())

    def joined(self, rows: Ints) -> bytes:
        """As `Texts.joined`."""
        numbers = self.numbers[rows][:, None]
        powers = 10 ** np.arange(len(str(numbers.max(initial=0))), dtype=numbers.dtype)[::-1]
        characters = np.zeros((len(rows), len(powers) + 1), np.uint8)
        characters[:, :-1] = numbers // powers % 10 + ord("0")
        is_written = np.ones(characters.shape, bool)
        is_written[:, :-2] = numbers >= powers[:-1]  # This leaves out the leading zeros.
        return characters[is_written].tobytes()


class Coded(NamedTuple):
    """A column in which values repeat. Row i has the value `values[codes[i]]`, and no two `values` are alike."""

    values: Sequence[Any]
    codes: Array

    @classmethod
    def of(cls, cells: Iterable[Any]) -> "Coded":
        """Of cells that can be hashed."""
        code_of: dict[Any, int] = {}
        codes = narrowed(np.fromiter((code_of.setdefault(cell, len(code_of)) for cell in cells), np.int64))
        return cls(list(code_of), codes)

    @classmethod
    def joining(cls, parts: Sequence["Coded"]) -> "Coded":
        """The rows of all `parts`, one part after the other."""
        merged = cls.of(value for part in parts for value in part.values)
        new_codes = np.split(merged.codes, np.cumsum([len(part.values) for part in parts]))
        return cls(
            merged.values, np.concatenate([new[part.codes] for new, part in zip(new_codes, parts, strict=False)])
        )

    def cell(self, row: int) -> Any:
        return self.values[self.codes.item(row)]

    def first_rows(self) -> Ints:
        """For each of `values`, the first row that has it. That is the number of rows for a value that none has."""
        first = np.full(len(self.values), len(self.codes))
        for begin in range(0, len(self.codes), 1 << 20):
            codes = self.codes[begin : begin + (1 << 20)]
            np.minimum.at(first, codes, np.arange(begin, begin + len(codes)))
        return first
