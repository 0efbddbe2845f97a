"""Descriptions that change when a file's data may have, and are the same in every process."""

import contextlib
import functools
import hashlib
import json
import os
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

from .annotations import annotations_of, delayed_annotations, overriding_database
from .biofiles import attributes
from .entries import Entry, annotation_file
from .origin import Item

_DEEPEST = 8


def file_stamp(path: str | None) -> tuple[Any, ...]:
    if path is None:
        return ()
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return (os.path.abspath(path),)
    return os.path.abspath(path), status.st_size, status.st_mtime_ns


def item_stamp(item: Item) -> tuple[Any, ...]:
    """All that decides what the file's own class loads."""
    origin = item.origin
    stamp = item.key.decode("latin-1"), file_stamp(origin.path), origin.from_bob, describe(origin.video)
    return stamp if origin.direct else (*stamp, own_stamp(item))


def own_stamp(item: Item) -> Any:
    """What code that we do not know could read from the file's object."""
    return describe([attributes(item.biofile), getattr(item.biofile, "_load", None)])


def annotations_stamp(item: Item) -> Any:
    if type(item.biofile) is Entry:
        return _entry_annotations_stamp(item)
    load = delayed_annotations(item.biofile)
    if isinstance(load, functools.partial) and isinstance(path := load.keywords.get("file_name"), str):
        return path, file_stamp(path if os.path.exists(path) else path.partition(":")[0])  # archive:member
    with contextlib.suppress(Exception):  # whoever needs them reports the error
        return json.dumps(annotations_of(item.database, item.biofile), default=describe)
    return None


def _entry_annotations_stamp(item: Item) -> Any:
    if overriding_database(item.database, item.biofile) is None:
        return file_stamp(annotation_file(item.biofile))
    with contextlib.suppress(Exception):  # The loader reports the error.
        return "overridden", describe(annotations_of(item.database, item.biofile))
    return None


def describe(value: Any, depth: int = 0) -> Any:
    """Plain values for plain data, and for functions with what they enclose. Other objects count by their type."""
    if value is None or isinstance(value, str | int | float):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, describe(value.tobytes())
    if isinstance(value, bytes):
        return hashlib.blake2b(value, digest_size=16).hexdigest()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if depth < _DEEPEST:
        if isinstance(value, Mapping):
            return sorted(((str(name), describe(part, depth + 1)) for name, part in value.items()), key=lambda p: p[0])
        if isinstance(value, list | tuple):
            return [describe(part, depth + 1) for part in value]
        if isinstance(value, functools.partial):
            return describe([value.func, value.args, value.keywords], depth + 1)
        if isinstance(value, types.FunctionType):
            return describe(_function_parts(value), depth + 1)
    return getattr(value, "__qualname__", type(value).__qualname__)


def _function_parts(function: types.FunctionType) -> list[Any]:
    """Not its byte code, which differs between Python's versions."""
    enclosed = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            enclosed.append(cell.cell_contents)
    code = function.__code__
    return [function.__qualname__, code.co_names, code.co_consts, function.__defaults__, enclosed]
