"""The ways in which tables spell `is_bonafide`. Their cells are text, and to Python the text "False" is true."""

import re
from collections.abc import Collection, Mapping
from typing import Any

#: The spellings that every label map of version 1 reads. To such a map, any other spelling is a class of its own.
BASIC_SPELLINGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_BONA_FIDE = ("true", "t", "yes", "y", "1", "bonafide", "real", "live", "genuine")
# OULU-NPU's lists have -1 for a print and -2 for a replay.
_ATTACK = ("false", "f", "no", "n", "0", "-1", "-2", "attack", "spoof", "fake")
#: All spellings, in the form that `_normalised` gives.
SPELLINGS = dict.fromkeys(_BONA_FIDE, True) | dict.fromkeys(_ATTACK, False)


def truth_of(value: Any, spellings: Mapping[str, bool] = SPELLINGS) -> bool | None:
    """Whether `value` means bona fide. `None` if it is none of the `spellings`."""
    return spellings.get(_normalised(value))


def _normalised(value: Any) -> str:
    """So that +1, 1.0 and 1,0 are all "1", and Bona-Fide is "bonafide"."""
    text = str(value).strip().lower()
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return re.sub(r"^bona[ _-]fide$", "bonafide", text)
    return str(int(number)) if number.is_integer() else text


def check_unambiguous(examples: Mapping[Any, str]) -> None:
    """`examples` has each value of `is_bonafide`, with the key of a file that has it."""
    remedy = "Correct the value, or say what it means: by=lambda file: file.is_bonafide == ..."
    for value, key in examples.items():
        if truth_of(value) is None:
            raise ValueError(
                f"The is_bonafide of '{key}' is {value!r}, which could mean bona fide or attack. Bona fide is one of "
                f"{', '.join(_BONA_FIDE)}, and an attack one of {', '.join(_ATTACK)}. {remedy}"
            )
    negative = [value for value in examples if _normalised(value) in ("-1", "-2")]
    if negative and any(_normalised(value) in ("0", "false") for value in examples):
        raise ValueError(
            f"The is_bonafide of '{examples[negative[0]]}' is {negative[0]!r}, while other files have 0 or False. "
            f"So it could mean an attack or a missing label. {remedy}"
        )


def mislabelled(classes: Collection[Any]) -> list[tuple[Any, int]]:
    """The classes of a label map that mean bona fide and are not 1, or an attack and are not 0, with their labels."""
    return [(value, label) for label, value in enumerate(classes) if truth_of(value) not in (None, label)]
