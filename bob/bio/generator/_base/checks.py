"""Checks of option values, made at construction."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def one_of(name: str, value: Any, allowed: Sequence[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in allowed):
        raise ValueError(f"{name}={value!r} is not valid. Use one of {', '.join(map(repr, allowed))}.")


def flag(name: str, value: Any) -> bool:
    """NumPy's booleans are accepted too."""
    if isinstance(value, np.bool_):
        return bool(value)
    one_of(name, value, (False, True))
    return value


def whole_number(name: str, value: Any, least: int | None = 1, unit: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or (least is not None and int(value) < least):
        bound = "" if least is None else f", at least {least}"
        raise ValueError(f"{name}={value!r} is not valid. Use a whole number{unit and f' of {unit}'}{bound}.")
    return int(value)


def optional_number(name: str, value: Any, least: int | None = 1) -> int | None:
    return None if value is None else whole_number(name, value, least)


def known_options(given: Iterable[str], known: Sequence[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"There is no option {name!r}. The options are {', '.join(known)}.")


def optional_callable(name: str, value: Any, signature: str) -> None:
    if isinstance(value, type) and value.__module__.startswith("bob.bio.generator"):
        raise TypeError(f"{name} is the class {value.__name__}. Pass an instance of it.")
    if value is not None and not callable(value):
        raise TypeError(f"{name}={value!r} is not valid. Use a callable: {name}({signature}).")
