"""The order that draws every label equally often, or in given proportions."""

import dataclasses
import hashlib
import math
import numbers
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import optional_number, whole_number
from .._base.columns import Coded
from .._base.errors import LoadError
from .._base.nested import Array, Ints
from .base import Classes, EpochInputs
from .by_record import Locator, RecordOrder
from .turns import Turns

_MOST_NAMED = 5


@dataclasses.dataclass(frozen=True)
class Balanced:
    """A ``shuffle`` that draws all labels equally often, in runs of one label.

    A run comes from different files where its label has enough of them. A batch of P runs holds P labels, if P is
    at most four fifths of the labels, rounded down, plus one. Which labels meet changes from batch to batch.

    :param run_length: Records of one label in a row.
    :param by: An attribute's name, or ``by(biofile)``, to balance instead of the labels.
    :param records: The length of an epoch. Default: as many records as the data has.
    :param weights: A number for each value of ``by``, or else for each label, such as ``{"oulu": 3, "casia": 1}``.
        The classes are drawn in these proportions, and 0 leaves one out. A heavy class may have several runs in a
        batch.
    """

    run_length: int = 1
    by: str | Callable[[Any], Any] | None = None
    records: int | None = None
    weights: Mapping[Any, float] | None = dataclasses.field(default=None, hash=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "run_length", whole_number("run_length", self.run_length))
        object.__setattr__(self, "records", optional_number("records", self.records))
        if not (self.by is None or isinstance(self.by, str) or callable(self.by)):
            raise TypeError(f"by={self.by!r} is not valid. Use an attribute's name, or a callable: by(biofile).")
        if self.weights is not None:
            object.__setattr__(self, "weights", _checked_weights(self.weights))


def _checked_weights(weights: Any) -> dict[Any, float]:
    if not hasattr(weights, "items"):
        raise TypeError(
            f"weights is a {type(weights).__name__}. Use a dict with a number for each class, such as "
            "{'oulu': 3, 'casia': 1}, or dict(enumerate(weights)) for a list by label."
        )
    checked = {}
    for name, weight in weights.items():
        if not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
            raise ValueError(f"The weight of {name!r} is {weight!r}. Use a finite number, at least 0.")
        # The files' classes are spelled in this way too.
        checked[unicodedata.normalize("NFC", name.strip()) if isinstance(name, str) else name] = float(weight)
    if not any(checked.values()):
        raise ValueError("weights has no number above 0, so there is nothing to draw. Give a class a positive weight.")
    return checked


class BalancedOrder(RecordOrder):
    """The order that a `Balanced` asks for."""

    name = "balanced"
    covers_each_record_once = False

    def __init__(self, options: Balanced) -> None:
        self._options = options
        self.run_length = options.run_length
        self.checks_all_classes = options.weights is not None

    def locator(self, inputs: EpochInputs) -> Locator:
        classes = self._classes(inputs)
        runs = self.epoch_length(inputs) // self.run_length
        counts, weights = inputs.counts(), self._weights(classes)
        return _Draws(counts, self._numbers(classes), weights, self.run_length, runs, inputs.random("balanced"))

    def epoch_length(self, inputs: EpochInputs) -> int:
        total = inputs.total_records()
        return (self._options.records or total) if total else 0

    def description(self, classes: Classes) -> Any:
        options, column = self._options, classes(self._options.by)
        described = {"run_length": self.run_length, "records": options.records}
        weights = {} if options.weights is None else {"weights": _digest(self._weights(column), "<f8")}
        return {**described, "classes": _digest(self._numbers(column), "<i8"), **weights}

    def stand_in_groups(self, inputs: EpochInputs) -> Ints:
        return self._numbers(self._classes(inputs))

    def _classes(self, inputs: EpochInputs) -> Coded:
        if "classes" not in inputs.memo:
            inputs.memo["classes"] = inputs.classes(self._options.by)
        return inputs.memo["classes"]

    def _numbers(self, classes: Coded) -> Ints:
        """A number for each file's class. A label is its own."""
        return np.asarray(classes.values, np.int64)[classes.codes] if self._options.by is None else classes.codes

    def _weights(self, classes: Coded) -> Array:
        """The weight of each file's class."""
        if (weights := self._options.weights) is None:
            return np.broadcast_to(1.0, len(classes.codes))
        values = np.asarray(classes.values).tolist() if self._options.by is None else classes.values
        present = dict.fromkeys(values[code] for code in np.flatnonzero(np.bincount(classes.codes)).tolist())
        if unknown := [name for name in weights if name not in present]:
            remedy = "Its keys are labels, unless by= names an attribute." if self._options.by is None else "Check it."
            raise ValueError(
                f"weights names {_some(unknown)}, which no file has. The classes are {_some(list(present))}. {remedy}"
            )
        if missing := [name for name in present if name not in weights]:
            raise ValueError(f"weights lacks {_some(missing)}. Give each class a weight, with 0 to leave it out.")
        return np.array([weights.get(value, 0.0) for value in values])[classes.codes]


def _digest(column: Array, dtype: str) -> str:
    return hashlib.blake2b(column.astype(dtype).tobytes(), digest_size=8).hexdigest()


def _some(names: Sequence[Any]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


class _Draws:
    """One epoch's endless sequence. The classes take turns, and so do a class's files and a file's records."""

    def __init__(
        self, counts: Ints, classes: Ints, weights: Array, run_length: int, runs: int, random: np.random.RandomState
    ) -> None:
        files = random.permutation(np.flatnonzero((counts > 0) & (weights > 0)))
        if not len(files):
            raise LoadError("No class whose weight is above 0 has a record. Check its files, and the weights.")
        _, examples, classes = np.unique(classes[files], return_index=True, return_inverse=True)
        # The classes get new numbers: by weight, and at random among those of one weight.
        class_weights = weights[files[examples]]
        in_order = np.lexsort((random.permutation(len(examples)), class_weights))
        classes = np.argsort(in_order)[classes]
        self._files = files[np.argsort(classes, kind="stable")]
        self._class_sizes = np.bincount(classes)
        self._class_starts = np.cumsum(self._class_sizes) - self._class_sizes
        self._counts = counts
        self._starts = np.cumsum(counts) - counts
        self._records = np.zeros(counts.sum(), np.int32)
        for file in np.flatnonzero(counts > 1):
            self._records[self._starts[file] : self._starts[file] + counts[file]] = random.permutation(counts[file])
        self._run_length = run_length
        self._turns = Turns(class_weights[in_order], runs, random)

    def __call__(self, places: Ints) -> tuple[Ints, Ints, Ints]:
        runs, in_run = np.divmod(places, self._run_length)
        classes, earlier_runs = self._turns(runs)
        visit, member = np.divmod(earlier_runs * self._run_length + in_run, self._class_sizes[classes])
        files = self._files[self._class_starts[classes] + member]
        draws, record = np.divmod(visit, self._counts[files])
        return files, self._records[self._starts[files] + record].astype(np.int64), draws
