"""From identities, or any other attribute, to class numbers."""

import bisect
import collections
import contextlib
import functools
import itertools
import json
import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import optional_number
from .._base.columns import Coded, Decimals
from .._base.errors import raise_from_users_code
from .biofiles import attributes, flatten, identity_of, is_attack_sample, key_of, key_text, name_of
from .bonafide import BASIC_SPELLINGS, SPELLINGS, check_unambiguous, mislabelled, truth_of
from .cells import normal_text
from .entries import PathLike, UnknownIdentity
from .tables import LazyFiles

By = str | Callable[[Any], Any] | None

_FORMAT = "bob.bio.generator label map"
_NUMBER = r"(?:0|[1-9][0-9]{,17})"


def class_of(biofile: Any, by: By) -> Any:
    """The value that decides a file's class, in a form that JSON keeps."""
    if callable(by):
        try:
            return _plain(by(biofile))
        except Exception as error:
            raise_from_users_code(error, "by(biofile)", name_of(biofile))
    try:
        value = identity_of(biofile) if by is None else getattr(biofile, by)
        if by is None and value is None:
            raise AttributeError(biofile.client_id)  # A file that knows why it has none says so.
    except UnknownIdentity:
        raise
    except AttributeError:
        raise ValueError(
            f"'{key_text(key_of(biofile))}' has no {by or 'identity'}. "
            f"Set by= to a callable, or to one of its attributes: {', '.join(attributes(biofile)) or 'it has none'}."
        ) from None
    return _as_class(value, by)


def classes_in_column(biofiles: Sequence[Any], by: By) -> Coded | None:
    """What `class_of` gives for all files, without making their objects. `None` where only those can tell.

    Two of its values may be equal, and some may be of no file.
    """
    column = biofiles.column(by) if isinstance(biofiles, LazyFiles) and not callable(by) else None
    if column is None:
        return None
    if by != "is_bonafide" and isinstance(column.values, Decimals):
        return column
    values = [_as_class(value, by) for value in column.values]
    lacks_identities = by is None and None in values and (column.codes == values.index(None)).any()
    return None if lacks_identities else Coded(values, column.codes)


def classes_of(biofiles: Sequence[Any], by: By) -> Coded:
    """What `class_of` gives for all files. The values stand in the order of their first files."""
    if (column := classes_in_column(biofiles, by)) is None:
        return Coded.of(class_of(biofile, by) for biofile in biofiles)
    first_rows = column.first_rows()
    in_order = np.argsort(first_rows)[: np.count_nonzero(first_rows < len(biofiles))]
    merged = Coded.of(map(column.values.__getitem__, in_order.tolist()))
    codes = np.zeros(len(first_rows), merged.codes.dtype)
    codes[in_order] = merged.codes
    return Coded(merged.values, codes[column.codes])


def _as_class(value: Any, by: By) -> Any:
    if by == "is_bonafide":
        return BASIC_SPELLINGS.get(str(value).lower(), _plain(value))
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return normal_text(value)
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def natural_order(value: Any) -> tuple[Any, ...]:
    """`None` first, then numbers, then text, in which s2 comes before s10."""
    if value is None or isinstance(value, int | float):
        return value is not None, value or 0
    parts = re.split(r"([0-9]+)", str(value))
    return 2, [int(part) if place % 2 else part for place, part in enumerate(parts)], str(value)


def in_natural_order(classes: Collection[Any]) -> list[Any]:
    # The largest sets have millions of identities, which are all numbers. Those sort ten times faster as such.
    if set(map(type, classes)) == {str} and re.fullmatch(f"(?:{_NUMBER},)*+", ",".join([*classes, ""])):
        with contextlib.suppress(ValueError):
            return sorted(classes, key=int)
    return sorted(classes, key=natural_order)


class _NumberedClasses(Decimals):
    """Ascending numbers in place of a dict from their texts to labels, which would take 200 bytes for each."""

    def get(self, value: Any, default: int | None) -> int | None:
        if not (isinstance(value, str) and re.fullmatch(_NUMBER, value)):
            return default
        label = bisect.bisect_left(self.numbers, int(value))
        return label if label < len(self) and self[label] == value else default


class LabelMap:
    """A ``biofile_to_label`` that numbers classes from 0. Make one with :meth:`fit` or :meth:`load`."""

    def __init__(self, classes: Iterable[Any], by: By = None, unknown: int | None = None) -> None:
        self._labels: dict[Any, int] | _NumberedClasses
        if isinstance(classes, _NumberedClasses):
            self._labels = classes
        else:
            self.classes, self._labels = list(classes), {}
            for label, value in enumerate(self.classes):
                # A saved map may list one name in two forms. That person gets the first of the two labels.
                self._labels.setdefault(_plain(value), label)
        self._by = by
        self._unknown = optional_number("unknown", unknown, None)
        # How is_bonafide is read, if the files spell it in a way that version 1 of the format gets wrong.
        self._spellings: dict[str, bool] | None = None

    @functools.cached_property
    def classes(self) -> list[Any]:
        """The classes, by label."""
        return list(self._labels)

    @classmethod
    def fit(cls, biofiles: Iterable[Any], by: By = None, unknown: int | None = None) -> "LabelMap":
        """Number the classes of ``biofiles`` in natural order (s2 before s10), whatever the order of the files.

        :param by: An attribute's name, or ``by(biofile)``. Default: the identity. Attack detection samples must
            name it. ``False`` is always 0 and ``True`` 1, and ``"is_bonafide"`` gives bona fide 1, also
            where it is spelled ``+1`` and ``-1`` or ``real`` and ``spoof``.
        :param unknown: The label of classes that ``biofiles`` lacks. Default: they are an error.
        """
        files = flatten(biofiles)
        if not files:
            raise ValueError("There are no files to take classes from. Check the database's query.")
        if by is None and is_attack_sample(files[0]):
            raise ValueError(
                "These are attack detection samples. Say what the label is: "
                "by='is_bonafide', by='attack_type' or by='subject'."
            )
        if (column := classes_in_column(files, by)) is None:
            classes: Collection[Any] = {class_of(biofile, by) for biofile in files}
        else:
            first_rows = column.first_rows()
            is_present = first_rows < len(files)
            if isinstance(column.values, Decimals) and column.values.numbers.min() >= 0:
                return cls(_NumberedClasses(np.unique(column.values.numbers[is_present])), by, unknown)
            # A set would lose their order, and sorting is quick only where little is out of order.
            classes = dict.fromkeys(itertools.compress(column.values, is_present.tolist()))
            files = files[np.sort(first_rows[is_present])]  # One file of each class is enough from here on.
        if all(isinstance(value, bool) for value in classes):
            classes = {False, True}
        ordered = in_natural_order(classes)
        if by == "is_bonafide" and ordered != [False, True]:
            check_unambiguous({class_of(biofile, by): key_text(key_of(biofile)) for biofile in reversed(files)})
            if len(ordered) != 2 or mislabelled(ordered):
                labels = cls([False, True], by, unknown)
                labels._spellings = SPELLINGS
                return labels
        return cls(ordered, by, unknown)

    def __call__(self, biofile: Any) -> int:
        value = class_of(biofile, self._by)
        label = self._label_of(value)
        if label is None:
            raise ValueError(
                f"'{key_text(key_of(biofile))}' is of class {value!r}, which is not among the {len(self)} classes of "
                "this LabelMap. Fit it on all files, or with unknown=-1."
            )
        return label

    def _label_of(self, value: Any) -> int | None:
        if self._spellings is not None and (truth := truth_of(value, self._spellings)) is not None:
            value = truth
        return self._labels.get(value, self._unknown)

    def __len__(self) -> int:
        return len(self._labels if isinstance(self._labels, _NumberedClasses) else self.classes)

    def __repr__(self) -> str:
        return f"<LabelMap of {len(self)} classes>"

    def save(self, path: PathLike) -> None:
        """Write the map as JSON. A callable ``by`` is not stored."""
        saved = {
            "format": _FORMAT,
            "version": 1,
            "by": {"callable": True} if callable(self._by) else self._by,
            "unknown": self._unknown,
            "classes": self.classes,
        }
        if self._spellings is not None:
            saved |= {"version": 2, "spellings": self._spellings}
        text = json.dumps(saved, indent=1)
        draft = Path(f"{os.fsdecode(path)}.{os.getpid()}.tmp")  # every rank may be saving the same map
        draft.write_text(text, encoding="utf-8")
        draft.replace(os.fsdecode(path))

    @classmethod
    def load(cls, path: PathLike, by: By = None) -> "LabelMap":
        """Read a saved map. One that was fitted with a callable needs it again, as ``by``."""
        name = os.fsdecode(path)
        try:
            saved = json.loads(Path(name).read_bytes())
            if saved["format"] != _FORMAT or saved["version"] not in (1, 2):
                raise ValueError(f"it is a {saved['format']} of version {saved['version']}")
            classes = [_plain(value) if isinstance(value, list) else value for value in saved["classes"]]
            saved_by, unknown = saved["by"], saved["unknown"]
            spellings = dict(saved["spellings"]) if saved["version"] == 2 else None
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{name} is not a label map of version 1 or 2 ({error}).") from error
        if by is None and isinstance(saved_by, dict):
            raise ValueError(f"{name} was fitted with a callable. Pass it again: LabelMap.load(path, by=...).")
        labels = cls(classes, by or saved_by, unknown)
        labels._spellings = spellings
        if twice := [value for value, count in collections.Counter(classes).items() if count > 1]:
            raise ValueError(f"{name} lists the class {twice[0]!r} twice, so its label is unclear. Fit the map again.")
        if saved_by == "is_bonafide" and (wrong := mislabelled(labels.classes)):
            value, label = wrong[0]
            warnings.warn(
                f"{name} gives is_bonafide={value!r} the label {label}, and keeps doing so. "
                "Fit a new map to get 1 for bona fide and 0 for attacks.",
                stacklevel=2,
            )
        return labels


def labels_in_column(biofiles: Sequence[Any], biofile_to_label: Any) -> Coded | None:
    """All files' labels, with an array as the values. `None` where `biofile_to_label` must be called for each."""
    if type(biofile_to_label) is not LabelMap or (column := classes_in_column(biofiles, biofile_to_label._by)) is None:
        return None
    known = biofile_to_label._labels
    if isinstance(known, _NumberedClasses) and isinstance(column.values, Decimals):
        is_known = np.isin(column.values.numbers, known.numbers)
        places = np.searchsorted(known.numbers, column.values.numbers)
        if biofile_to_label._unknown is None and not is_known.all() and not is_known[column.codes].all():
            return None  # The call will name the file.
        return Coded(np.where(is_known, places, biofile_to_label._unknown or 0), column.codes)  # type: ignore[arg-type]
    labels = list(map(biofile_to_label._label_of, column.values))
    if None in labels:
        is_unknown = np.array([label is None for label in labels])
        if is_unknown[column.codes].any():
            return None  # The call will name the file.
        labels = [label or 0 for label in labels]
    return Coded(np.array(labels, np.int64), column.codes)  # type: ignore[arg-type]
