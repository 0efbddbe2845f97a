"""From the options, the seed and the epoch to windows."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from .._base.nested import Ints
from .balanced import Balanced, BalancedDraws
from .mixed import mixed_windows
from .seeds import stable_random
from .shard import Part
from .tape import Stretches, Tape
from .window import STREAMED_RECORDS, Measure, Position, WholeFiles, Window, resumed, window_records

Mode = bool | str | Balanced
MODES = (False, True, "files", "within", "mixed", "uniform")

# Files are counted a section at a time, so the first batch need not wait for a million of them.
_SECTION_FILES = {"mixed": 512, "within": 16}
_WHOLE_FILES = 64


def settle(mode: Mode, single: bool) -> Mode:
    """The one name of what `mode` does. With a record a file, several modes coincide."""
    if single and not isinstance(mode, Balanced):
        return False if mode in (False, "within") else "uniform"
    return "mixed" if mode is True else mode


def needs_counts(mode: Mode, part: Part, single: bool) -> bool:
    """Whether every file must be counted before the first record can leave."""
    in_turns = part.workers > 1 and part.batch_size is not None
    return single or mode == "uniform" or isinstance(mode, Balanced) or part.ranks > 1 or in_turns


def epoch_length(mode: Mode, total: int) -> int:
    return (mode.records or total) if isinstance(mode, Balanced) and total else total


def run_length(mode: Mode) -> int:
    return mode.run_length if isinstance(mode, Balanced) else 1


@dataclasses.dataclass(frozen=True)
class Plan:
    """One part's pass over one epoch."""

    mode: Mode  # settled
    num_files: int
    single: bool
    measure: Measure
    classes: Callable[[], Ints]
    seed: int
    epoch: int
    memory: int
    part: Part

    @property
    def read_ahead_bytes(self) -> int:
        """What is left of `memory` beside open files, and the rest of a window, which is read in any case."""
        if self.single or self.mode in (False, "files"):
            return self.memory
        return self.memory * 3 // (8 if self.mode == "mixed" else 4)

    def windows(self, start: Position) -> Iterator[Window | WholeFiles]:
        if self.mode == "uniform" or isinstance(self.mode, Balanced) or self.single:
            return self._by_record(start.offset)
        files = np.arange(self.num_files)
        if self.mode in ("files", "mixed"):
            self._random("files").shuffle(files)
        if needs_counts(self.mode, self.part, self.single):
            return self._counted(files, start.offset)
        return self._by_section(files[self.part.worker :: self.part.workers], start)

    def _random(self, *purpose: int | str) -> np.random.RandomState:
        return stable_random(self.seed, self.epoch, *purpose)

    def _by_record(self, offset: int) -> Iterator[Window]:
        """Orders in which the record at each place can be computed."""
        files = np.arange(self.num_files)
        if self.single:
            counts, step = np.ones_like(files), STREAMED_RECORDS
        else:
            sizes = self.measure(files)
            counts, step = sizes[:, 0], window_records(self.memory, int(sizes[:, 1].max()))
        tape = Tape(files, counts)
        span = self.part.span(epoch_length(self.mode, tape.total), run_length(self.mode))
        locate = self._locator(tape, counts)
        for begin in range(span.start + offset, span.stop, step):
            located = locate(np.arange(begin, min(begin + step, span.stop)))
            yield Window(*located, streamed=self.single, start=Position(0, begin - span.start))

    def _locator(self, tape: Tape, counts: Ints) -> Callable[[Ints], tuple[Ints, Ints, Ints]]:
        if isinstance(self.mode, Balanced):
            return BalancedDraws(counts, self.classes(), self.mode.run_length, self._random("balanced"))
        permutation = np.arange(tape.total, dtype=np.min_scalar_type(tape.total))
        if self.mode == "uniform":
            self._random("uniform").shuffle(permutation)

        def locate(places: Ints) -> tuple[Ints, Ints, Ints]:
            draws, places = np.divmod(places, tape.total)
            return *tape.locate(permutation[places].astype(np.int64)), draws

        return locate

    def _counted(self, files: Ints, skip_to: int) -> Iterator[Window]:
        """A share of counted files. It is one section, so that equal ranks have equal positions."""
        tape = Tape(files, self.measure(files)[:, 0])
        span = self.part.span(tape.total)
        stretches = tape.cut(span)
        offset = 0
        for section in self._sections(len(stretches)):
            length = int(stretches[section].lengths.sum())
            if offset + length > skip_to:
                windows = self._arrange(stretches[section], self._random("counted", span.start + offset))
                yield from resumed(windows, Position(0, offset), skip_to)
            offset += length

    def _by_section(self, files: Ints, start: Position) -> Iterator[Window | WholeFiles]:
        if self.mode in (False, "files"):
            for first in range(start.section, len(files), _WHOLE_FILES):
                offset = start.offset if first == start.section else 0
                yield WholeFiles(files[first : first + _WHOLE_FILES], Position(first, offset))
            return
        for number, section in list(enumerate(self._sections(len(files))))[start.section :]:
            tape = Tape(files[section], self.measure(files[section])[:, 0])
            windows = self._arrange(tape.cut(range(tape.total)), self._random("section", self.part.worker, number))
            yield from resumed(windows, Position(number, 0), start.offset if number == start.section else 0)

    def _sections(self, count: int) -> list[slice]:
        """Of equal size, or the last one would have few files to mix."""
        sections = -(-count // _SECTION_FILES.get(str(self.mode), _WHOLE_FILES))
        return [slice(count * number // sections, count * (number + 1) // sections) for number in range(sections)]

    def _arrange(self, stretches: Stretches, random: np.random.RandomState) -> Iterator[Window]:
        if not len(stretches):
            return
        sizes = self.measure(stretches.files)
        if self.mode == "mixed":
            yield from mixed_windows(stretches, sizes, self.memory, random)
            return
        shuffled = self.mode == "within"
        rows = np.stack([stretches.files, stretches.starts, stretches.stops, stretches.draws, sizes[:, 1]], axis=1)
        for file, start, stop, draw, record_bytes in rows.tolist():
            records = np.arange(start, stop)
            if shuffled:
                random.shuffle(records)
            step = window_records(self.memory, record_bytes) if shuffled else len(records)
            for begin in range(0, len(records), step):
                piece = records[begin : begin + step]
                yield Window(np.full_like(piece, file), piece, np.full_like(piece, draw), streamed=not shuffled)
