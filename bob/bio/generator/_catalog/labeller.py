"""From what `biofile_to_label` returns to the whole numbers of the stream."""

import numbers
import warnings
from collections.abc import Callable
from typing import Any

from .._base.errors import raise_from_users_code
from .biofiles import name_of


def no_label(biofile: Any) -> int:
    return -1


class Labeller:
    """Takes labels as `int`, and warns the first time that drops a fraction or merges two texts."""

    def __init__(self) -> None:
        self._warned = False
        self._spellings: dict[int, str] = {}

    def label(self, biofile_to_label: Callable[[Any], Any], biofile: Any) -> int:
        try:
            label = biofile_to_label(biofile)
        except Exception as error:
            raise_from_users_code(error, "biofile_to_label(biofile)", name_of(biofile))
        return label if type(label) is int else self.as_int(label, biofile)

    def as_int(self, label: Any, biofile: Any) -> int:
        try:
            whole = int(label)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"The label of {name_of(biofile)} is {label!r}, not a whole number. "
                "LabelMap.fit(biofiles) makes a biofile_to_label that numbers classes."
            ) from None
        if not self._warned and isinstance(label, numbers.Real) and whole != label:
            self._warned = True
            warnings.warn(f"Labels are whole numbers: {label!r} becomes {whole}.", stacklevel=2)
        if not self._warned and isinstance(label, str) and self._spellings.setdefault(whole, label) != label:
            self._warned = True
            warnings.warn(
                f"The labels {self._spellings[whole]!r} and {label!r} both become {whole}. "
                "LabelMap.fit(biofiles) keeps them apart.",
                stacklevel=2,
            )
        return whole
