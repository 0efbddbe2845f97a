"""What a file's records are made from, in terms that are the same in every process."""

import contextlib
import functools
import hashlib
import json
import os
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._storage.blob import FileBlob
from .annotations import annotations_of, delayed_annotations, overriding_database
from .biofiles import attributes
from .domains import unwrapped
from .entries import Entry, annotation_file
from .origin import Item

_DEEPEST = 8


class Costly(functools.partial[Any]):
    """A part whose function may fetch the whole file, which a cache is there to avoid."""


class Inputs(NamedTuple):
    """What a reader says about one file. Caches store a digest of the parts, so their order must stay."""

    #: JSON in which a `Blob` stands for each file that is read. A part that only the user's code can tell is a
    #: function that gives it.
    parts: tuple[Any, ...]
    #: Whether our own code reads the files, so that the parts are all that decides the number of records.
    is_decoded_by_us: bool

    def plus(self, *parts: Any) -> "Inputs":
        return Inputs((*self.parts, *parts), self.is_decoded_by_us)


def file_inputs(item: Item) -> Inputs:
    """All that decides what the file's own class loads."""
    origin = item.origin
    inputs = Inputs(
        (item.key.decode("latin-1"), origin.blob or (), origin.from_bob, describe(origin.video)), origin.direct
    )
    if segment := item.segment:
        inputs = inputs.plus(segment)
    return inputs if origin.direct else inputs.plus(attributes_input(item))


def attributes_input(item: Item) -> Any:
    """What code that we do not know could read from the file's object."""
    return describe([attributes(item.biofile), getattr(unwrapped(item.biofile), "_load", None)])


def annotations_input(item: Item) -> Any:
    """The file that the annotations lie in, or else a function that loads them."""
    file = unwrapped(item.biofile)
    if type(file) is Entry:
        if overriding_database(item.database, file) is None:
            return () if (path := annotation_file(file)) is None else FileBlob(path)
    elif (name := _bobs_annotation_name(item)) is not None:
        return name, FileBlob(name if os.path.exists(name) else name.partition(":")[0])
    return functools.partial(_loaded_annotations, item)


def _loaded_annotations(item: Item) -> Any:
    with contextlib.suppress(Exception):  # Whoever needs the annotations reports the error.
        annotations = annotations_of(item.database, item.biofile)
        if type(unwrapped(item.biofile)) is Entry:
            return "overridden", describe(annotations)
        return json.dumps(annotations, default=describe)
    return None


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
