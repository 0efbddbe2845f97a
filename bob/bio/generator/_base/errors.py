"""The library's exceptions.

Each is built from one string, as torch needs to raise a worker's error again in its parent.
"""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import Any, NoReturn

from .kinds import KINDS, split_extension


class BioGeneratorError(Exception):
    """The base of this library's errors."""


class LoadError(BioGeneratorError):
    """A file is missing, damaged, or not what its loader reads. ``on_error="skip"`` passes over these."""


class ShapeError(BioGeneratorError):
    """A record's shape, type or nesting does not fit its batch, or what was declared."""


class StateError(BioGeneratorError):
    """A saved position is damaged, or belongs to other files or other options."""


class Unreadable(Exception):
    """A cause and a remedy, from code that does not know which file it works on."""

    def __init__(self, cause: str, remedy: str = "Replace the file, or leave it out with on_error='skip'.") -> None:
        super().__init__(f"{cause}. {remedy}")


def blame(error: Exception, what: str) -> Exception:
    """Return the `LoadError` that names `what` as the subject of `error`.

    A machine that is out of memory or descriptors is no fault of the file. Those errors come back as they are,
    so that good files are never skipped for them.
    """
    if isinstance(error, BioGeneratorError | MemoryError | ImportError):
        return error
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        return error
    if isinstance(error, Unreadable):
        detail = str(error)
    elif isinstance(error, FileNotFoundError):
        detail = _missing_file(error)
    elif isinstance(error, NotADirectoryError):
        detail = (
            f"the path {error.filename} leads through a file. Check the database's root. A member of an archive has no "
            "path: a load_data of your own gets its content from file.read_bytes()."
        )
    else:
        detail = f"{type(error).__name__}: {error}. Check the file and its loader, or pass on_error='skip'."
    blamed = LoadError(f"Cannot load {what}: {detail}")
    blamed.__cause__ = error
    return blamed


def _missing_file(error: FileNotFoundError) -> str:
    """Name the file that is there, if only the extension is wrong."""
    missing = f"there is no file {error.filename or error}"
    path = error.filename
    if isinstance(path, str) and os.path.islink(path):
        return f"{missing}: it is a link to {os.readlink(path)}, which is missing. Restore that, or remove the link."
    if isinstance(path, str) and os.path.isdir(os.path.dirname(path) or "."):
        if extension := _extension_on_disk(path):
            return (
                f"{missing}, but there is {path}{extension}. For a manifest, pass add_extension={extension!r}, or "
                f"--add-extension {extension} to a command. For a database of Bob's, set its extension."
            )
        stem, listed = split_extension(path)
        extension = _extension_on_disk(stem)
        if listed and (extension or os.path.isfile(stem)):
            return f"{missing}, but there is {stem}{extension}. Check the listed extension, and add_extension=."
    return f"{missing}. Check the database's root directory and extension (for a manifest, root= and add_extension=)."


def _extension_on_disk(stem: str) -> str:
    """A known extension with which `stem` names a file, or else the empty string."""
    for extension in (*KINDS, *map(str.upper, KINDS)):
        if os.path.isfile(f"{stem}.{extension}"):
            return f".{extension}"
    return ""


def raise_from_users_code(error: Exception, call: str, file: str) -> NoReturn:
    """Raise `error` again, with a note of where it came from."""
    if isinstance(error, StopIteration):
        # Whatever iterates around the call would take it for the end, and silently lose the rest.
        raise RuntimeError(f"{call} raised StopIteration, on {file}.") from error
    error.add_note(f"It happened in {call}, on {file}.")
    raise error


@contextlib.contextmanager
def closed_on_failure(resource: Any) -> Iterator[None]:
    try:
        yield
    except BaseException:
        resource.close()
        raise


@contextlib.contextmanager
def needs_extra(extra: str, module: str) -> Iterator[None]:
    """Turn the absence of `module` into an error that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise ModuleNotFoundError(
            f"{module} is not installed. Install bob.bio.generator with its '{extra}' extra: "
            f"pip install '.[{extra}]' in its folder.",
            name=module,
        ) from error
