"""The orders `False` and "files"."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .base import EpochInputs
from .by_file import FileOrder
from .stretches import Stretches
from .window import Position, WholeFiles, Window


class ListedOrder(FileOrder):
    """The files as they are listed, each from start to end."""

    name: str | bool = False
    sequential = True
    reopens_files = False
    section_files = 64

    def arrange(self, inputs: EpochInputs, stretches: Stretches, random: np.random.RandomState) -> Iterator[Window]:
        for file, start, stop, draw in zip(
            stretches.files, stretches.starts, stretches.stops, stretches.draws, strict=True
        ):
            numbers = np.arange(start, stop)
            yield Window(np.full_like(numbers, file), numbers, np.full_like(numbers, draw), sequential=True)

    def uncounted_sections(self, inputs: EpochInputs, worker: int = 0, workers: int = 1) -> Any:
        """Each file is a section of its own."""
        return self._file_order(inputs)[worker::workers, None]

    def uncounted_windows(self, inputs: EpochInputs, start: Position) -> Iterator[Window | WholeFiles]:
        """No file needs counting, because each is simply read to its end."""
        yield WholeFiles(self._file_order(inputs)[start.section :], start)


class ShuffledFilesOrder(ListedOrder):
    """The files at random, each from start to end."""

    name = "files"
    shuffles_files = True
