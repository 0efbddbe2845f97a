"""The data of consecutive records, however it is held."""

import abc
from typing import Any


class Rows(abc.ABC):
    """A column of records' data. A subclass that knows more about its rows can put them into a batch faster."""

    @abc.abstractmethod
    def __getitem__(self, row: int) -> Any:
        """One record's data, which the caller may keep and change."""

    def as_batch(self) -> Any:
        """All rows as one array, or as dicts and tuples of arrays. `None` unless they are stacked already."""
        return None

    def example(self) -> Any:
        """A record that stands for all rows in type, shape and memory order. `None` if they may differ."""
        return None

    def copy_into(self, batch: Any, at: int, rows: range) -> None:
        """Copy `rows` to the places from `at` on in `batch`, which is laid out as `example()` is."""
        raise NotImplementedError


class ListedRows(Rows):
    """Each record as its reader gave it."""

    def __init__(self, records: list[Any]) -> None:
        self._records = records

    def __getitem__(self, row: int) -> Any:
        return self._records[row]
