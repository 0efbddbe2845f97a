"""From the names of files to the rows of a `FolderDatabase`: keys, identities and attributes."""

import collections
import functools
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from .._base.kinds import kind_of
from .cells import as_identity
from .domains import IDENTITIES
from .patterns import NamePattern

# The words with which data sets name their parts, their kinds of files and their sessions.
_NO_PERSON = re.compile(
    r"(?<![a-z])(train(ing)?|test(ing)?|dev(el(opment)?)?|val(id(ation)?)?|eval(uation)?|enrol+(ment)?|gallery|probe"
    r"|wav|flac|aac|mp4|audio|image|img|photo|face|frame|video|clip|file|data|colou?r|rgb|depth|mask|session)"
    r"(sets?|s)?(?![a-z])",
    re.IGNORECASE,
)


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


def without_sound_tracks(files: list[Found], passed_over: collections.Counter[str]) -> list[Found]:
    """A sound that has a video's name, or lies among its frames, is no sample of its own. Any other mix is refused."""
    is_sound = {extension: kind_of(extension) == "audio" for extension in {file.extension for file in files}}
    if all(is_sound.values()) or not any(is_sound.values()):
        return files
    sounds = [file for file in files if is_sound[file.extension]]
    others = [file for file in files if not is_sound[file.extension]]
    videos = {file.path for file in others if kind_of(file.extension) in ("video", None)}
    for sound in sounds:
        if sound.path not in videos and posixpath.dirname(sound.path) not in videos:
            raise ValueError(
                f"There are both recordings ({len(sounds):,}, such as {sound.path}{sound.extension}) and images, "
                f"videos or arrays ({len(others):,}, such as {others[0].path}{others[0].extension}). Say which are "
                f"the samples, for instance with extensions={sound.extension!r}."
            )
    passed_over.update(sound.extension.lower() for sound in sounds)
    return others


def identity_field(pattern: NamePattern | None) -> int | None:
    fields = pattern.fields if pattern else []
    return next((fields.index(name) for name in IDENTITIES if name in fields), None)


def wrapper_of(files: list[Found]) -> str:
    """The folders, with a last slash, that all files lie in. An archive often wraps its content in one."""
    paths = [file.path for file in files]
    return posixpath.commonprefix([min(paths), max(paths)]).rpartition("/")[0] + "/" if paths else "/"


def rows_of(files: Iterable[Found], pattern: NamePattern | None, wrapper: str = "") -> tuple[list[Row], list[str]]:
    """Also gives the files whose identity nothing tells."""
    rows, strays = [], []
    field = identity_field(pattern)
    identity_of = functools.cache(as_identity)  # The files of an identity share one string.
    for file in files:
        cells = pattern.cells(file.path, file.extension or pattern.extension) if pattern else ()
        if wrapper:
            file = file._replace(path=file.path.removeprefix(wrapper))
        folder, slash, _ = file.path.partition("/")
        if field is not None or slash or not file.extension:
            identity = folder if field is None else cells[field]
            rows.append(Row(file, identity_of(identity), cells))
        elif pattern:
            rows.append(Row(file, None, cells))
        else:
            strays.append(file.path + file.extension)
    return rows, strays


def identity_doubt(rows: list[Row], root: str) -> str | None:
    """Why the folders in `root` should not be taken for people. `None` if nothing speaks against it."""
    folders = sorted({row.identity for row in rows if row.identity is not None})
    no_people = [folder for folder in folders if _NO_PERSON.search(folder)]
    if len(folders) == 1 and (no_people or any(row.found.path.count("/") > 1 for row in rows)):
        problem = f"all lie in its folder {folders[0]!r}, which seems to wrap the data set"
    elif no_people and 2 * len(no_people) >= len(folders):
        problem = f"its folders {', '.join(map(repr, no_people[:4]))} seem to split the data set"
    else:
        return None
    return (
        f"The identities of the files in {root} are unknown: {problem}. Give the folder that holds a folder for each "
        "identity as the root. Or say which part of each path is the identity, as in pattern='{subject_id}/{}'."
    )
