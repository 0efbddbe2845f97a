"""The library's exceptions.

Each is built from one string, as torch needs to raise a worker's error again in its parent.
"""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any, NoReturn

from .kinds import KINDS, split_extension

#: The HTTP statuses that blame the file. All others blame the request or the server.
NOT_FOUND = (404, 410)
_MACHINE_ERRNOS = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOSPC)
_NETWORK_ERRNOS = (errno.ESTALE, errno.ENOTCONN, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_NETWORK_PACKAGES = ("aiohttp", "botocore", "http", "httpx", "requests", "socket", "ssl", "urllib")
_MOST_CAUSES = 8


class BioGeneratorError(Exception):
    """The base of this library's errors."""


class LoadError(BioGeneratorError):
    """A file is missing, damaged, or not what its loader reads. ``on_error="skip"`` passes over these."""


class ServerError(BioGeneratorError):
    """A server refuses, fails or cannot be reached. That is no file's fault, so ``on_error="skip"`` stops too."""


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

    Trouble with the machine, the network or a server is no fault of the file. It never becomes a `LoadError`, so that
    good files are never skipped for it.
    """
    if isinstance(error, BioGeneratorError | MemoryError | ImportError):
        return error
    if isinstance(error, OSError) and error.errno in _MACHINE_ERRNOS:
        return error
    if _is_trouble_with_a_server(error):
        trouble = ServerError(f"Cannot reach {what}: {type(error).__name__}: {error}. Check its server or mount.")
        trouble.__cause__ = error
        return trouble
    if isinstance(error, Unreadable):
        detail = str(error)
    elif isinstance(error, FileNotFoundError) and not _leads_through_a_file(error.filename):
        detail = _missing_file(error)
    elif isinstance(error, FileNotFoundError | NotADirectoryError):
        detail = (
            f"the path {error.filename} leads through a file. Check the database's root. A member of an archive has no "
            "path: a load_data of your own gets its content from file.read_bytes()."
        )
    else:
        detail = f"{type(error).__name__}: {error}. Check the file and its loader, or pass on_error='skip'."
    blamed = LoadError(f"Cannot load {what}: {detail}")
    blamed.__cause__ = error
    return blamed


def _leads_through_a_file(path: Any) -> bool:
    """Windows has no error of its own for that."""
    return isinstance(path, str) and any(map(os.path.isfile, PurePath(path).parents))


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error`, the error that it was raised from, and so on."""
    for _ in range(_MOST_CAUSES):
        if error is not None:
            yield error
            error = error.__cause__


def answer_behind(error: Exception) -> tuple[int, dict[str, str]]:
    """The HTTP status and headers that an error of aiohttp, urllib, requests, httpx or botocore has. 0 for none."""
    for cause in causes(error):
        answer: Any = getattr(cause, "response", cause)
        if isinstance(answer, dict):
            metadata = answer.get("ResponseMetadata", {})
            status, headers = metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders")
        else:
            status = getattr(answer, "status_code", None) or getattr(answer, "status", None)
            headers = getattr(answer, "headers", None)
        if isinstance(status, int) and status >= 400:
            return status, {name.lower(): value for name, value in (headers or {}).items()}
    return 0, {}


def _is_trouble_with_a_server(error: Exception) -> bool:
    """For a network file system, and for a `load_data` that makes requests of its own."""
    if status := answer_behind(error)[0]:
        return status not in NOT_FOUND
    return any(
        isinstance(cause, ConnectionError | TimeoutError)
        or (isinstance(cause, OSError) and cause.errno in _NETWORK_ERRNOS)
        or type(cause).__module__.partition(".")[0].rstrip("23") in _NETWORK_PACKAGES
        for cause in causes(error)
    )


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
