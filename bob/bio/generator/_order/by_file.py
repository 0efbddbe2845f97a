"""Orders that put the files in a row, and rearrange records only among neighbouring files.

They need no seek, and with one rank they can start before the files are counted.
"""

import abc
from collections.abc import Iterator

import numpy as np

from .._base.nested import Ints
from .base import EpochInputs, Order
from .stretches import Concatenation, Stretches
from .window import Position, WholeFiles, Window, numbered


class FileOrder(Order):
    """An order that takes the files a section at a time. A subclass overrides `arrange`."""

    shuffles_files = False
    #: The most files that `arrange` gets at once. It is part of the order, so it must never change.
    section_files: int

    @abc.abstractmethod
    def arrange(self, inputs: EpochInputs, stretches: Stretches, random: np.random.RandomState) -> Iterator[Window]:
        """Yield every record of `stretches` once."""

    def windows(self, inputs: EpochInputs, span: range, skip: int) -> Iterator[Window]:
        files = self._file_order(inputs)
        stretches = Concatenation(files, inputs.sizes(files).records).stretches(span)
        offset = 0
        for section in self._sections(len(stretches)):
            length = int(stretches[section].lengths.sum())
            if offset + length > skip:
                random = inputs.random("counted", span.start + offset)
                yield from numbered(self.arrange(inputs, stretches[section], random), Position(0, offset), skip)
            offset += length

    def uncounted_sections(self, inputs: EpochInputs, worker: int = 0, workers: int = 1) -> list[Ints]:
        """The files of each section. In release 1.0, each of a `DataLoader`'s workers took every so many files."""
        files = self._file_order(inputs)[worker::workers]
        return [files[section] for section in self._sections(len(files))]

    def uncounted_windows(self, inputs: EpochInputs, start: Position) -> Iterator[Window | WholeFiles]:
        """The records from `start` on. Each section is counted only when it is reached."""
        return self.sectioned_windows(inputs, start)

    def sectioned_windows(
        self, inputs: EpochInputs, start: Position, worker: int = 0, workers: int = 1
    ) -> Iterator[Window]:
        """As `uncounted_windows`, but always with each record named."""
        sections = self.uncounted_sections(inputs, worker, workers)
        for number in range(start.section, len(sections)):
            section = Concatenation(sections[number], inputs.sizes(sections[number]).records)
            if section.total:
                stretches = section.stretches(range(section.total))
                windows = self.arrange(inputs, stretches, inputs.random("section", worker, number))
                yield from numbered(windows, Position(number, 0), start.offset if number == start.section else 0)

    def _file_order(self, inputs: EpochInputs) -> Ints:
        files = np.arange(inputs.num_files)
        if self.shuffles_files:
            inputs.random("files").shuffle(files)
        return files

    def _sections(self, count: int) -> list[slice]:
        """Sections are equally large, because a short last one would have few files to mix."""
        sections = -(-count // self.section_files)
        return [slice(count * number // sections, count * (number + 1) // sections) for number in range(sections)]
