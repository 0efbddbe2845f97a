"""Archives that a user's code opened before its process was forked.

Forked processes share the position of each open file. When two workers read one zip or tar, each moves the other's
position, and they get each other's bytes.
"""

import contextlib
import functools
import inspect
import io
import os
import tarfile
import types
import zipfile
from collections.abc import Iterator
from typing import Any

# An archive is usually a global or an attribute, a step or two from the function that reads it.
_MOST_STEPS = 5
_MOST_MEMBERS = 256

_reopened: set[tuple[int, int]] = set()


def reopen_archives(*roots: Any) -> None:
    """Give this process a position of its own in each zip and tar that `roots` refer to."""
    seen: set[int] = set()
    found = list(roots)
    for _ in range(_MOST_STEPS):
        current, found = [value for value in found if id(value) not in seen], []
        seen.update(map(id, current))
        for value in current:
            if isinstance(value, zipfile.ZipFile | tarfile.TarFile):
                _reopen(value.fp if isinstance(value, zipfile.ZipFile) else value.fileobj)
            else:
                found += _referred_to_by(value)


def _referred_to_by(value: Any) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        with contextlib.suppress(ValueError):  # One of its variables has no value yet.
            variables = inspect.getclosurevars(value)
            yield from (*variables.nonlocals.values(), *variables.globals.values())
        yield from value.__defaults__ or ()
    elif isinstance(value, types.MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, dict | list | tuple):
        if len(value) <= _MOST_MEMBERS:
            yield from value.values() if isinstance(value, dict) else value
    elif not isinstance(value, type | types.ModuleType):
        yield from getattr(value, "__dict__", {}).values()


def _reopen(file: Any) -> None:
    if not isinstance(file, io.BufferedReader) or file.closed or (os.getpid(), file.fileno()) in _reopened:
        return
    # The link in /proc leads to the very file that is open, even if that was renamed. Other systems have only the name.
    link = f"/proc/self/fd/{file.fileno()}"
    with contextlib.suppress(OSError, TypeError), open(link if os.path.exists(link) else file.name, "rb") as own:
        if os.path.sameopenfile(own.fileno(), file.fileno()):
            os.dup2(own.fileno(), file.fileno(), inheritable=False)
            # This empties the file's buffer. Both kinds of archive seek before each read.
            file.seek(0, os.SEEK_END)
            _reopened.add((os.getpid(), file.fileno()))
