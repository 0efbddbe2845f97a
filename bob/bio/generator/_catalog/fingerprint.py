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

from .._storage.blob import FileBlob
from .annotations import annotations_of, delayed_annotations, overriding_database
from .biofiles import attributes
from .domains import unwrapped
from .entries import Entry, annotation_file
from .origin import Item

_DEEPEST = 8


def file_stamp(path: str | None) -> tuple[Any, ...]:
    return () if path is None else FileBlob(path).stamp()


def item_stamp(item: Item) -> tuple[Any, ...]:
    """All that decides what the file's own class loads."""
    origin = item.origin
    stored_stamp = origin.stored.stamp() if origin.stored else file_stamp(origin.path)
    stamp = item.key.decode("latin-1"), stored_stamp, origin.from_bob, describe(origin.video)
    return stamp if origin.direct else (*stamp, own_stamp(item))


def own_stamp(item: Item) -> Any:
    """What code that we do not know could read from the file's object."""
    return describe([attributes(item.biofile), getattr(unwrapped(item.biofile), "_load", None)])


def annotations_stamp(item: Item) -> Any:
    if not annotations_need_loading(item):
        path = annotations_path(item)
        return (
            file_stamp(path)
            if type(unwrapped(item.biofile)) is Entry
            else (_bobs_annotation_name(item), file_stamp(path))
        )
    with contextlib.suppress(Exception):  # Whoever needs the annotations reports the error.
        annotations = annotations_of(item.database, item.biofile)
        if type(unwrapped(item.biofile)) is Entry:
            return "overridden", describe(annotations)
        return json.dumps(annotations, default=describe)
    return None


def annotations_need_loading(item: Item) -> bool:
    """Whether they come from code, so that no file's size and time can tell if they have changed."""
    if type(unwrapped(item.biofile)) is Entry:
        return overriding_database(item.database, unwrapped(item.biofile)) is not None
    return _bobs_annotation_name(item) is None


def annotations_path(item: Item) -> str | None:
    """The file that the annotations are read from, if that is known."""
    if type(unwrapped(item.biofile)) is Entry:
        return annotation_file(unwrapped(item.biofile))
    name = _bobs_annotation_name(item)
    return name if name is None or os.path.exists(name) else name.partition(":")[0]


def _bobs_annotation_name(item: Item) -> str | None:
    """A path, or "archive:member"."""
    load = delayed_annotations(unwrapped(item.biofile))
    name = load.keywords.get("file_name") if isinstance(load, functools.partial) else None
    return name if isinstance(name, str) else None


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
