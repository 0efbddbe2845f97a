"""What passes have learnt about each file."""

from collections.abc import Callable

import numpy as np

from .._base.shared import SharedArray
from .._base.spec import Size

_COUNTED = np.dtype(
    [
        ("size", np.int64, len(Size._fields)),
        # A short form of the fingerprint that the file had when it was counted. 0 means that it was not counted.
        ("fingerprint", np.uint64),
        # One more than the epoch in which counting failed, or else 0.
        ("failed_in", np.int64),
    ]
)
_REMEMBERED = np.dtype([("quick", np.uint64), ("fingerprint", "V16")])


def _short(fingerprint: bytes) -> int:
    """Never 0, which stands for an empty row."""
    return (int.from_bytes(fingerprint[:8], "little") ^ int.from_bytes(fingerprint[8:], "little")) | 1


class FileStats:
    """Columns with a row for each file. With `shared`, `DataLoader` workers and their parent all see the same."""

    def __init__(self, num_files: int, *, has_counts: bool, has_fingerprints: bool, shared: bool) -> None:
        self.shared = shared
        self._counted = SharedArray((num_files if has_counts else 0,), _COUNTED, shared)
        self._remembered = SharedArray((num_files if has_fingerprints else 0,), _REMEMBERED, shared)
        self._skipped = SharedArray((num_files,), np.bool_, shared)
        self._newly_skipped = 0

    def skipped(self) -> list[int]:
        return np.flatnonzero(self._skipped.values).tolist()

    def note_skipped(self, file: int) -> int:
        """How many files this process has noted with this one, or 0 if it was known."""
        if self._skipped.values[file]:
            return 0
        self._skipped.values[file] = True
        self._newly_skipped += 1
        return self._newly_skipped

    def all_counted(self) -> bool:
        return bool(self._counted.values["fingerprint"].all())

    def was_counted(self, file: int) -> bool:
        return bool(self._counted.values["fingerprint"][file])

    def size(self, file: int, fingerprint: bytes, epoch: int) -> Size | None:
        """`None` if the file has changed since it was counted, or if it failed in another epoch and may work now."""
        size, counted_fingerprint, failed_in = self._counted.values[file].item()
        if counted_fingerprint != _short(fingerprint) or failed_in not in (0, epoch + 1):
            return None
        return Size(*size.tolist())

    def note_size(self, file: int, fingerprint: bytes, size: Size, failed_in_epoch: int | None = None) -> None:
        counted = self._counted.values
        counted["size"][file] = size
        counted["failed_in"][file] = 0 if failed_in_epoch is None else failed_in_epoch + 1
        # This comes last, because it tells other processes that the row is complete.
        counted["fingerprint"][file] = _short(fingerprint)

    def forget_size(self, file: int) -> None:
        self._counted.values["fingerprint"][file] = 0

    def remembered_fingerprint(self, file: int, quick: bytes, compute: Callable[[], bytes]) -> bytes:
        """The result of `compute`, which is called again only when `quick` has changed."""
        remembered = self._remembered.values
        if file >= len(remembered):
            return compute()
        if int(remembered["quick"][file]) != _short(quick):
            self.remember_fingerprint(file, quick, compute())
        return bytes(remembered["fingerprint"][file])

    def remember_fingerprint(self, file: int, quick: bytes, fingerprint: bytes) -> None:
        if file < len(remembered := self._remembered.values):
            remembered["fingerprint"][file] = np.void(fingerprint)
            remembered["quick"][file] = _short(quick)
