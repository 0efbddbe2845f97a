"""From the names of files to the rows of a `FolderDatabase`: keys, identities, attributes and folders of frames."""

import collections
import posixpath
from collections.abc import Iterable
from typing import NamedTuple

from .._base.kinds import kind_of
from .domains import IDENTITIES
from .labels import natural_order
from .patterns import NamePattern


class Found(NamedTuple):
    """A file or a folder of frames, which has no extension. `members` are the numbers of its files."""

    path: str
    extension: str
    members: tuple[int, ...]


class Row(NamedTuple):
    """What becomes an entry."""

    found: Found
    identity: str | None
    cells: tuple[str, ...]


def without_stray_sound(files: list[Found], passed_over: collections.Counter[str]) -> list[Found]:
    """Sound files beside images or videos are mostly their sound tracks, and are no samples of their own."""
    is_sound = {extension: kind_of(extension) == "audio" for extension in {file.extension for file in files}}
    if all(is_sound.values()) or not any(is_sound.values()):
        return files
    passed_over.update(file.extension.lower() for file in files if is_sound[file.extension])
    return [file for file in files if not is_sound[file.extension]]


def with_frame_folders(files: list[Found]) -> list[Found]:
    """Each folder's images become one video, which stands where the first of them stood. Other files stay."""
    groups: dict[str | int, list[Found]] = {}
    for place, file in enumerate(files):
        is_frame = "/" in file.path and kind_of(file.extension) == "image"
        groups.setdefault(posixpath.dirname(file.path) if is_frame else place, []).append(file)
    return [_video(folder, group) if isinstance(folder, str) else group[0] for folder, group in groups.items()]


def _video(folder: str, frames: list[Found]) -> Found:
    frames = sorted(frames, key=lambda frame: natural_order(frame.path))
    if len(extensions := sorted({frame.extension.lower() for frame in frames})) > 1:
        raise ValueError(
            f"The folder {folder} holds images of the kinds {' and '.join(extensions)}, which would be mixed into one "
            "video. Choose one with extensions=."
        )
    return Found(folder, "", tuple(frame.members[0] for frame in frames))


def identity_field(pattern: NamePattern | None) -> int | None:
    fields = pattern.fields if pattern else []
    return next((fields.index(name) for name in IDENTITIES if name in fields), None)


def wrapper_of(files: list[Found]) -> str:
    """The folders, with a last slash, that all files lie in. An archive often wraps its content in one."""
    paths = [file.path for file in files]
    return posixpath.commonprefix([min(paths), max(paths)]).rpartition("/")[0] + "/" if paths else "/"


def rows_of(files: Iterable[Found], pattern: NamePattern | None, wrapper: str = "") -> tuple[list[Row], list[str]]:
    """Also gives the files that are left out, because nothing tells their identity."""
    rows, strays = [], []
    field = identity_field(pattern)
    identities: dict[str, str] = {}  # The files of an identity share one string.
    for file in files:
        cells = pattern.cells(file.path, file.extension or pattern.extension) if pattern else ()
        if wrapper:
            file = file._replace(path=file.path.removeprefix(wrapper))
        folder, slash, _ = file.path.partition("/")
        if field is not None or slash or not file.extension:
            identity = folder if field is None else cells[field]
            rows.append(Row(file, identities.setdefault(identity, identity), cells))
        elif pattern:
            rows.append(Row(file, None, cells))
        else:
            strays.append(file.path + file.extension)
    return rows, strays
