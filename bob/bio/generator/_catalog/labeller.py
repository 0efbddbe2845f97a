"""From what `biofile_to_label` returns to the whole numbers of the stream."""

from collections.abc import Callable
from typing import Any

from .._base.errors import raise_from_users_code
from .biofiles import name_of


def no_label(biofile: Any) -> int:
    return -1


class Labeller:
    """Takes labels as `int`, unless that would drop a fraction or merge two texts."""

    def __init__(self) -> None:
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
            if hasattr(label, "__float__") and float(label) % 1:
                raise ValueError(label)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"The label of {name_of(biofile)} is {label!r}, not a whole number. "
                "LabelMap.fit(biofiles) makes a biofile_to_label that numbers classes, and record_to_target= gives "
                "any other target."
            ) from None
        if isinstance(label, str) and self._spellings.setdefault(whole, label.strip()) != label.strip():
            raise ValueError(
                f"The labels {self._spellings[whole]!r} and {label!r}, of {name_of(biofile)}, would both become "
                f"{whole}. LabelMap.fit(biofiles) keeps them apart. If they are one class, return int(label)."
            )
        return whole
