"""Records that workers have written into a block."""

from typing import Any

import numpy as np

from ..._base.nested import leaves, leaves_like, map_leaves
from ..._base.rows import Rows


class SharedRows(Rows):
    """`arrays` has a row for each record, except those in `loose` and those whose transform raised `errors`."""

    def __init__(self, arrays: Any, loose: dict[int, Any], errors: dict[int, Exception]) -> None:
        self._arrays, self._loose, self._errors = arrays, loose, errors

    def __getitem__(self, row: int) -> Any:
        if row in self._errors:
            raise self._errors[row]
        if row in self._loose:
            return self._loose[row]
        # A copy, because one record that is kept must not keep its whole block.
        return map_leaves(lambda array: np.array(array[row], order="K"), self._arrays)

    def as_batch(self) -> Any:
        return None if self._loose or self._errors else self._arrays

    def example(self) -> Any:
        return None if self._loose or self._errors else map_leaves(lambda array: array[0, ...], self._arrays)

    def copy_into(self, batch: Any, at: int, rows: range) -> None:
        for source, target in zip(leaves(self._arrays), leaves_like(self._arrays, batch), strict=True):
            target[at : at + len(rows)] = source[rows.start : rows.stop]
