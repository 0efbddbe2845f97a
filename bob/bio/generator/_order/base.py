"""What every order is given, and what it must answer."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base.columns import Coded
from .._base.nested import Ints
from .._base.spec import Sizes
from .seeds import stable_random
from .window import Window

#: Takes an attribute's name, a callable or `None` (the label), and gives each file's class.
Classes = Callable[[Any], Coded]


@dataclasses.dataclass(frozen=True)
class EpochInputs:
    """All that an order may depend on. Files are numbered from 0, as they are listed."""

    num_files: int
    one_record_per_file: bool
    #: Gives the sizes of some files. It counts those that were not counted yet, so ask only for what is needed.
    sizes: Callable[[Ints], Sizes]
    classes: Classes
    seed: int
    epoch: int
    memory: int
    #: An order may keep here what it has computed for this epoch.
    memo: dict[str, Any] = dataclasses.field(default_factory=dict)

    def random(self, *purpose: int | str) -> np.random.RandomState:
        """Random numbers that depend only on the seed, the epoch and `purpose`, so every rank draws the same."""
        return stable_random(self.seed, self.epoch, *purpose)

    def counts(self) -> Ints:
        """The number of records of every file."""
        if self.one_record_per_file:
            return np.ones(self.num_files, np.int64)
        return self.sizes(np.arange(self.num_files)).records

    def total_records(self) -> int:
        return self.num_files if self.one_record_per_file else int(self.counts().sum())


class Order(abc.ABC):
    """Decides which records an epoch has, and when each comes. It is arithmetic, and reads no file.

    An epoch is a row of places, from 0 to its length. Each rank gets a span of them, and asks the order
    for that span's windows. A saved position is only an offset into those windows, so what an order yields must never
    change once it is released. Subclass `RecordOrder` or `FileOrder`, not this class.
    """

    #: Stands for the order in a saved state.
    name: str | bool
    #: Spans start at multiples of this many records.
    run_length = 1
    #: Whether each file is read from start to end before the next, so that nothing is held to be shuffled.
    sequential = False
    #: Whether a file is opened anew for each window that has records of it.
    reopens_files = True
    #: Whether another `memory` gives another order.
    depends_on_memory = False
    #: Whether an epoch holds each record once. If so, a record's second draw is padding.
    covers_each_record_once = True
    #: Whether `description` can find a mistake only in the classes of all files. Otherwise one file is tried first.
    checks_all_classes = False

    @abc.abstractmethod
    def windows(self, inputs: EpochInputs, span: range, skip: int) -> Iterator[Window]:
        """The records of `span`, without the first `skip`. Their positions count from the span's start."""

    def epoch_length(self, inputs: EpochInputs) -> int:
        """The number of places, before padding."""
        return inputs.total_records()

    def description(self, classes: Classes) -> Any:
        """What a state stores, as JSON, to tell this order from all others."""
        return self.name

    def stand_in_groups(self, inputs: EpochInputs) -> Ints:
        """A group for each file. The record that stands in for a damaged one is taken from its group, if possible."""
        return np.zeros(inputs.num_files, np.int64)
