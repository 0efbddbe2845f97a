"""The order that draws every label equally often."""

import dataclasses
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.checks import optional_number, whole_number
from .._base.nested import Ints
from .base import Classes, EpochInputs
from .by_record import Locator, RecordOrder


@dataclasses.dataclass(frozen=True)
class Balanced:
    """A ``shuffle`` that draws all labels equally often, in runs of one label.

    A run comes from different files where its label has enough of them. A batch of P runs holds P labels, if
    there are that many.

    :param run_length: Records of one label in a row.
    :param by: An attribute's name, or ``by(biofile)``, to balance instead of the labels.
    :param records: The length of an epoch. Default: as many records as the data has.
    """

    run_length: int = 1
    by: str | Callable[[Any], Any] | None = None
    records: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "run_length", whole_number("run_length", self.run_length))
        object.__setattr__(self, "records", optional_number("records", self.records))
        if not (self.by is None or isinstance(self.by, str) or callable(self.by)):
            raise TypeError(f"by={self.by!r} is not valid. Use an attribute's name, or a callable: by(biofile).")


class BalancedOrder(RecordOrder):
    """The order that a `Balanced` asks for."""

    name = "balanced"
    covers_each_record_once = False

    def __init__(self, options: Balanced) -> None:
        self._options = options
        self.run_length = options.run_length

    def locator(self, inputs: EpochInputs) -> Locator:
        return _Draws(inputs.counts(), self._classes(inputs), self.run_length, inputs.random("balanced"))

    def epoch_length(self, inputs: EpochInputs) -> int:
        total = inputs.total_records()
        return (self._options.records or total) if total else 0

    def description(self, classes: Classes) -> Any:
        digest = hashlib.blake2b(classes(self._options.by).astype("<i8").tobytes(), digest_size=8).hexdigest()
        return {"run_length": self.run_length, "records": self._options.records, "classes": digest}

    def stand_in_groups(self, inputs: EpochInputs) -> Ints:
        return self._classes(inputs)

    def _classes(self, inputs: EpochInputs) -> Ints:
        if "classes" not in inputs.memo:
            inputs.memo["classes"] = inputs.classes(self._options.by)
        return inputs.memo["classes"]


class _Draws:
    """One epoch's endless sequence. The classes take turns, and so do a class's files and a file's records.

    The classes keep one order through the whole epoch. Only that makes any P runs in a row differ, whatever P is.
    """

    def __init__(self, counts: Ints, classes: Ints, run_length: int, random: np.random.RandomState) -> None:
        files = random.permutation(np.flatnonzero(counts))
        present, turns = np.unique(classes[files], return_inverse=True)
        turns = random.permutation(len(present))[turns]
        self._files = files[np.argsort(turns, kind="stable")]
        self._class_sizes = np.bincount(turns)
        self._class_starts = np.cumsum(self._class_sizes) - self._class_sizes
        self._counts = counts
        self._starts = np.cumsum(counts) - counts
        self._records = np.zeros(counts.sum(), np.int32)
        for file in np.flatnonzero(counts > 1):
            self._records[self._starts[file] : self._starts[file] + counts[file]] = random.permutation(counts[file])
        self._run_length = run_length

    def __call__(self, places: Ints) -> tuple[Ints, Ints, Ints]:
        run, in_run = np.divmod(places, self._run_length)
        cycle, turn = np.divmod(run, len(self._class_sizes))
        visit, member = np.divmod(cycle * self._run_length + in_run, self._class_sizes[turn])
        files = self._files[self._class_starts[turn] + member]
        draws, record = np.divmod(visit, self._counts[files])
        return files, self._records[self._starts[files] + record].astype(np.int64), draws
