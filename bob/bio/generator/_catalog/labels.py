"""From identities, or any other attribute, to class numbers."""

import json
import os
import re
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .._base.checks import optional_number
from .._base.errors import raise_from_users_code
from .biofiles import attributes, flatten, identity_of, is_attack_sample, key_of, key_text, name_of
from .bonafide import BASIC_SPELLINGS, SPELLINGS, check_unambiguous, mislabelled, truth_of
from .entries import PathLike

By = str | Callable[[Any], Any] | None

_FORMAT = "bob.bio.generator label map"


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
            raise AttributeError
    except AttributeError:
        raise ValueError(
            f"'{key_text(key_of(biofile))}' has no {by or 'identity'}. "
            f"Set by= to a callable, or to one of its attributes: {', '.join(attributes(biofile)) or 'it has none'}."
        ) from None
    if by == "is_bonafide":
        return BASIC_SPELLINGS.get(str(value).lower(), _plain(value))
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def natural_order(value: Any) -> tuple[Any, ...]:
    """`None` first, then numbers, then text, in which s2 comes before s10."""
    if value is None or isinstance(value, int | float):
        return value is not None, value or 0
    parts = re.split(r"([0-9]+)", str(value))
    return 2, [int(part) if place % 2 else part for place, part in enumerate(parts)], str(value)


class LabelMap:
    """A ``biofile_to_label`` that numbers classes from 0. Make one with :meth:`fit` or :meth:`load`."""

    def __init__(self, classes: Iterable[Any], by: By = None, unknown: int | None = None) -> None:
        #: The classes, by label.
        self.classes = list(classes)
        self._labels = {value: label for label, value in enumerate(self.classes)}
        self._by = by
        self._unknown = optional_number("unknown", unknown, None)
        # How is_bonafide is read, if the files spell it in a way that version 1 of the format gets wrong.
        self._spellings: dict[str, bool] | None = None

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
        classes = {class_of(biofile, by) for biofile in files}
        if all(isinstance(value, bool) for value in classes):
            classes = {False, True}
        ordered = sorted(classes, key=natural_order)
        if by == "is_bonafide" and ordered != [False, True]:
            check_unambiguous({class_of(biofile, by): key_text(key_of(biofile)) for biofile in reversed(files)})
            if len(ordered) != 2 or mislabelled(ordered):
                labels = cls([False, True], by, unknown)
                labels._spellings = SPELLINGS
                return labels
        return cls(ordered, by, unknown)

    def __call__(self, biofile: Any) -> int:
        value = class_of(biofile, self._by)
        if self._spellings is not None and (truth := truth_of(value, self._spellings)) is not None:
            value = truth
        label = self._labels.get(value, self._unknown)
        if label is None:
            raise ValueError(
                f"'{key_text(key_of(biofile))}' is of class {value!r}, which is not among the {len(self)} classes of "
                "this LabelMap. Fit it on all files, or with unknown=-1."
            )
        return label

    def __len__(self) -> int:
        return len(self.classes)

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
            classes, saved_by, unknown = map(_plain, saved["classes"]), saved["by"], saved["unknown"]
            spellings = dict(saved["spellings"]) if saved["version"] == 2 else None
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{name} is not a label map of version 1 or 2 ({error}).") from error
        if by is None and isinstance(saved_by, dict):
            raise ValueError(f"{name} was fitted with a callable. Pass it again: LabelMap.load(path, by=...).")
        labels = cls(classes, by or saved_by, unknown)
        labels._spellings = spellings
        if len(labels._labels) < len(labels):
            twice = next(value for label, value in enumerate(labels.classes) if labels._labels[value] != label)
            raise ValueError(f"{name} lists the class {twice!r} twice, so its label is unclear. Fit the map again.")
        if saved_by == "is_bonafide" and (wrong := mislabelled(labels.classes)):
            value, label = wrong[0]
            warnings.warn(
                f"{name} gives is_bonafide={value!r} the label {label}, and keeps doing so. "
                "Fit a new map to get 1 for bona fide and 0 for attacks.",
                stacklevel=2,
            )
        return labels
