"""The scores of attack detection."""

import functools
import math
import types
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from .._base.columns import Coded
from .._base.nested import Array
from .._catalog.biofiles import flatten, name_of
from .._catalog.bonafide import check_unambiguous, truth_of
from .._catalog.entries import PathLike
from .._catalog.labels import By, class_of
from ._outputs import Outputs, rows_for
from ._plot import save_plot
from ._rates import REJECTED, Roc, TooFewTrials
from ._report import Row, groups_in, percent, rejection_notes, report_of
from ._score_files import read_scores, write_scores
from ._templates import Templates, distinct_files

_KINDS = "bona fide", "attack"
# OULU-NPU's test lists tell the type by the label.
_TYPE_OF_LABEL = {"-1": "print", "-2": "replay"}


class AttackScores:
    """A score for each file, where higher means bona fide. A threshold accepts the scores at or above it.

    :param files: The test set. Each file has ``is_bonafide``, and an attack may have an ``attack_type``.
    :param outputs: One number for each file.
    :param attack_type: Another attribute that holds the type, or ``attack_type(file)``.
    :param missing: For a file with no output: ``"error"``, or ``"reject"`` to count it as rejected.
    """

    def __init__(
        self, files: Iterable[Any], outputs: Outputs, *, attack_type: By = None, missing: str = "error"
    ) -> None:
        listed = flatten(files)
        if not listed:
            raise ValueError("files is empty. Check the database's query.")
        distinct, keys = distinct_files(None, listed)
        rows = rows_for(outputs, keys.values, missing)
        if outputs.values[0].size != 1:
            raise ValueError(
                f"An output has the shape {outputs.values.shape[1:]}, but a file needs one score. Make the function "
                "return that of bona fide, such as model(data).softmax(1)[:, 1]."
            )
        values = np.where(rows < 0, REJECTED, outputs.values.ravel()[rows].astype(np.float64))
        self._hold(Templates.of_single_files(keys.values, distinct), values, attack_type)
        self._notes += outputs.notes

    def _hold(self, files: Templates, values: Array, attack_type: By) -> None:
        self._files = files
        #: The scores, in the order of the files.
        self.values = values
        #: For each file, whether it is bona fide.
        self.is_bonafide = _truths(files)
        self._types = Coded.of(_attack_types(files.files, self.is_bonafide, attack_type))
        _refuse_two_spellings(self._types.values)
        has_types = any(self._types.values)
        self._notes = [] if has_types else ["The attacks have no attack_type, so the APCER is that of all together."]

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<AttackScores of {len(self):,} files, of which {self.is_bonafide.sum():,} are bona fide>"

    def eer(self) -> float:
        """The equal error rate of all attacks together, as :meth:`Scores.eer`."""
        return self._roc.eer()

    def threshold(self, bpcer: float | None = None) -> float:
        """The threshold of the EER, as bob.measure finds it. With ``bpcer``, the highest that keeps within that."""
        return self._roc.eer_threshold() if bpcer is None else self._roc.frr_threshold("bpcer", bpcer)

    def apcer(self, threshold: float) -> float:
        """The accepted share of the attack type that is accepted most."""
        return self._decided(threshold).apcer()

    def bpcer(self, threshold: float) -> float:
        """The rejected share of the bona fide files."""
        return self._decided(threshold).bpcer()

    def acer(self, threshold: float) -> float:
        """The mean of the APCER and the BPCER."""
        return self._decided(threshold).acer()

    def hter(self, threshold: float) -> float:
        """The mean of the BPCER and the accepted share of all attacks together."""
        return self._decided(threshold).hter()

    def report(self, dev: "AttackScores | None" = None, by: By = None) -> str:
        """The counts and the rates, as a table.

        :param dev: The development set's scores, whose EER gives the threshold. Default: these scores' own.
        :param by: An attribute of the files, or ``by(file)``. Each of its values gets a column, at the same threshold.
        """
        if not isinstance(dev, AttackScores | None):
            raise TypeError(f"dev={dev!r} is not valid. Give the development set's AttackScores. An attribute is by=.")
        threshold, notes = (self if dev is None else dev).threshold(), self._all_notes()
        if dev is None or dev is self:
            notes.append("The threshold comes from these very scores, which flatters them. Pass dev= for a fair one.")
        else:
            notes += [f"In dev: {note}" for note in rejection_notes(dev.values, dev.is_bonafide, _KINDS)]
            if shared := set(self._files.names) & set(dev._files.names) - {""}:
                notes.append(f"{len(shared):,} of these files' keys are in dev too, such as '{min(shared)}'.")
        rows: dict[str, Row] = {
            "Bona fide files": lambda part: f"{part.is_bonafide.sum():,}",
            "Attack files": lambda part: f"{(~part.is_bonafide).sum():,}",
            "EER": lambda part: percent(Roc(part.values, part.is_bonafide, _KINDS).eer()),
            "Threshold": lambda _: f"{threshold:.6g}",
        }
        for name, rate in (("ACER", _Decided.acer), ("HTER", _Decided.hter), ("BPCER", _Decided.bpcer)):
            rows[name] = functools.partial(_rate_cell, rate)
        rows["APCER"] = functools.partial(_rate_cell, _Decided.apcer)
        for title, is_of_type in groups_in(self._types) if any(self._types.values) else ():
            if not self.is_bonafide[first := is_of_type.argmax()]:
                rows[f"  of {title}"] = functools.partial(_type_cell, self._types.codes[first])
        groups = [] if by is None else groups_in(Coded.of(class_of(file, by) for file in self._files.files))
        parts = [(title, self._decided(threshold, mask)) for title, mask in [("all", slice(None)), *groups]]
        return report_of(rows, parts, notes)

    def plot(self, path: PathLike) -> None:
        """As :meth:`Scores.plot`, for all attacks together."""
        notes = [note for note in self._all_notes() if "APCER" not in note]
        save_plot(path, self._roc, ("Attacks accepted", "Bona fide rejected"), notes)

    def save(self, path: PathLike) -> None:
        """Write the CSV that ``bob pad metrics`` reads."""
        columns = {
            "claimed_id": Coded.of(self._files.identities()),
            "test_label": Coded.of(self._files.names),
            "is_bonafide": Coded.of(self.is_bonafide.tolist()),
            "attack_type": self._types,
        }
        others = {name: Coded.of(values) for name, values in self._files.attributes().items() if name not in columns}
        write_scores(path, columns | others, self.values)

    @classmethod
    def load(cls, path: PathLike, *, attack_type: By = None) -> Self:
        """Read Bob's CSV. A score of ``nan`` is a failure to acquire, which counts as rejected."""
        files, values = [], []
        for where, cells, score in read_scores(path, ["is_bonafide"]):
            if truth_of(cells["is_bonafide"]) is None:
                raise ValueError(f"{where}: its is_bonafide is {cells['is_bonafide']!r}. Write True or False.")
            named = {"subject_id": cells.get("claimed_id"), **cells, "key": cells.get("test_label", "")}
            files.append(types.SimpleNamespace(**named))
            values.append(score)
        scores = cls.__new__(cls)
        scores._hold(Templates.of_single_files([file.key for file in files], files), np.array(values), attack_type)
        return scores

    @functools.cached_property
    def _roc(self) -> Roc:
        return Roc(self.values, self.is_bonafide, _KINDS)

    def _all_notes(self) -> list[str]:
        return self._notes + rejection_notes(self.values, self.is_bonafide, _KINDS)

    def _decided(self, threshold: float, files: Any = slice(None)) -> "_Decided":
        if math.isnan(threshold):
            raise ValueError("The threshold is NaN. Take one from the development set: dev.threshold().")
        return _Decided(self.values[files], self.is_bonafide[files], self._types.codes[files], threshold)


class _Decided:
    """Some files, each accepted or rejected."""

    def __init__(self, values: Array, is_bonafide: Array, type_codes: Array, threshold: float) -> None:
        self.values, self.is_bonafide, self.type_codes = values, is_bonafide, type_codes
        self._is_accepted = (values >= threshold) & (values > REJECTED)

    def accepted(self, files: Array, kind: str = "attack") -> float:
        if not files.any():
            raise TooFewTrials(
                f"There is no {kind} score, so it has no error rate. Check the labels.", f"no {kind} score"
            )
        return float(self._is_accepted[files].mean())

    def apcer(self) -> float:
        is_attack = ~self.is_bonafide
        of_types = [self.accepted(self.type_codes == code) for code in np.unique(self.type_codes[is_attack])]
        return max(of_types) if of_types else self.accepted(is_attack)

    def bpcer(self) -> float:
        return 1 - self.accepted(self.is_bonafide, "bona fide")

    def acer(self) -> float:
        return (self.apcer() + self.bpcer()) / 2

    def hter(self) -> float:
        return (self.accepted(~self.is_bonafide) + self.bpcer()) / 2


def _rate_cell(rate: Any, part: _Decided) -> str:
    return percent(rate(part))


def _type_cell(code: int, part: _Decided) -> str:
    return percent(part.accepted(part.type_codes == code))


def _truths(files: Templates) -> Array:
    labels = Coded.of(getattr(file, "is_bonafide", None) for file in files.files)
    examples = {value: files.names[row] for value, row in zip(labels.values, labels.first_rows(), strict=True)}
    if None in examples:
        raise ValueError(
            f"{name_of(examples[None])} has no is_bonafide. In a manifest, give the column of labels that name."
        )
    try:
        check_unambiguous(examples)
    except ValueError as error:
        # Its remedy is for a label map.
        raise ValueError(f"{str(error).partition(', or say what')[0]}.") from None
    return np.array(list(map(truth_of, labels.values)), bool)[labels.codes]


def _attack_types(files: Sequence[Any], is_bonafide: Array, by: By) -> list[str | None]:
    """`None` for a bona fide file, and empty for an attack of no known type."""
    attacks = [file for file, truth in zip(files, is_bonafide, strict=True) if not truth]
    found = [getattr(file, "attack_type", None) if by is None else class_of(file, by) for file in attacks]
    labels = [str(file.is_bonafide).strip().removesuffix(".0") for file in attacks]
    if not any(found) and "-2" in labels:
        found = list(map(_TYPE_OF_LABEL.get, labels))
    named = ("" if value is None else str(value).strip() for value in found)
    return [None if truth else next(named) for truth in is_bonafide]


def _refuse_two_spellings(attack_types: Iterable[str | None]) -> None:
    """One type that counted as two would change the APCER."""
    first_spellings: dict[str, str] = {}
    for name in filter(None, attack_types):
        first = first_spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            raise ValueError(f"The attack types {first!r} and {name!r} look like one. Spell it in one way.")
