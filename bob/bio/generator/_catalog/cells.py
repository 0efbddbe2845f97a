"""What a table's cell or a folder's name stands for, however it was typed or saved."""

import unicodedata
from typing import Any

# NIST's and the LDC's lists call the two sides of a telephone call A and B.
_SIDES = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}


def normal_text(text: str) -> str:
    """Without the differences that nobody can see. A Mac stores é as e and an accent, and people type one letter."""
    return unicodedata.normalize("NFC", text.strip())


def is_empty(value: Any) -> bool:
    """pandas has several values for an empty cell."""
    return value is None or (isinstance(value, str) and not value.strip()) or repr(value) in ("nan", "<NA>", "NaT")


def as_identity(value: Any) -> str:
    """pandas turns a column of whole numbers into floats once it has had an empty cell."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else normal_text(str(value))


def channel_number(value: Any) -> int | None:
    """The channel that a cell names. Any other word, such as "phone", names none."""
    name = str(value).strip().lower()
    try:
        number = float(name.replace(",", "."))
    except ValueError:
        return _SIDES.get(name)
    return int(number) if number.is_integer() and number >= 0 else None
