"""What passes have learnt about the files. `DataLoader` workers share it with their parent."""

import logging

import numpy as np

from .._base.errors import LoadError
from .._base.shared import SharedArray
from .._base.spec import Size
from .._catalog.origin import Item

logger = logging.getLogger(__name__)


class Ledger:
    def __init__(self, num_files: int, counted: bool, shared: bool) -> None:
        #: A row a file: its `Size`, then the stamp that it had when it was counted. 0 is not counted.
        self.sizes = SharedArray((num_files if counted else 0, len(Size._fields) + 1), shared=shared)
        self._skipped = SharedArray((num_files,), np.bool_, shared)

    def skipped(self) -> list[int]:
        return np.flatnonzero(self._skipped.values).tolist()

    def is_counted(self) -> bool:
        return bool(self.sizes.values[:, -1].all())

    def note_size(self, file: int, size: Size, stamp: int) -> None:
        row = self.sizes.values[file]
        row[:-1] = size
        row[-1] = stamp  # last, as it tells other processes that the row is there

    def note_empty(self, file: int, item: Item) -> None:
        logger.warning("%s yields no record: its length, the selection, the clips or the crop leave none.", item)
        self._skipped.values[file] = True

    def note_failure(self, file: int, error: Exception, on_error: str) -> None:
        """Raise `error`, unless the policy is to skip it."""
        if on_error != "skip" or not isinstance(error, LoadError):
            raise error
        logger.warning("Skipped: %s", error)
        self._skipped.values[file] = True
