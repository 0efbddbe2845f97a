"""IJB-B and IJB-C, as InsightFace ships them: images in `loose_crop`, and three lists in `meta`."""

import codecs
import io
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._base.columns import Coded
from .._base.errors import LoadError
from .._base.nested import Array
from .._catalog.entries import Entry, PathLike
from .._catalog.faces import FIVE_POINTS
from .._catalog.manifest import ManifestDatabase
from .._storage.urls import moved_to, place_of
from ._templates import Templates

#: Each list's name, the types of its columns, and what a message calls those.
_LISTS: dict[str, tuple[Any, str]] = {
    "face_tid_mid": (
        [("name", object), ("template", np.int32), ("medium", np.int64)],
        "an image and two whole numbers",
    ),
    "name_5pts_score": ([("name", object), ("points", float, (5, 2)), ("score", float)], "an image and 11 numbers"),
    "template_pair_label": ([("templates", np.int32, 2), ("label", np.int8)], "two templates and a label"),
}
_PLAIN_SEPARATORS = bytes.maketrans(b',;"\r', b"   \n")
_LINES_AT_ONCE = 1 << 12
_MOST_TEMPLATE_NUMBER = 1 << 27


class IjbDatabase(ManifestDatabase):
    """Its files' annotations are the five points of the list."""

    #: By a file's name, its row in `points`. Those are (x, y).
    rows: dict[str, int]
    points: Array

    def annotations(self, entry: Entry) -> Any:
        points = self.points[self.rows[entry.make_path()]].tolist()
        return {name: (y, x) for name, (x, y) in zip(FIVE_POINTS, points, strict=True)}


class _List:
    """One of the lists, as an array. NumPy reads it, because one has 15 million lines."""

    def __init__(self, name: str, content: bytes, dtype: Any, layout: str) -> None:
        self._name, self._dtype = name, dtype
        self._content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").translate(_PLAIN_SEPARATORS)
        rows = self._parsed(self._content)
        if rows is None or not len(rows):
            line, text = self._first_malformed()
            raise ValueError(f"{name}, line {line}: it reads {text[:80]!r}. Each line is {layout}.")
        self.rows: Array = rows

    def refuse(self, is_wrong: Array, problem: str) -> None:
        if is_wrong.any():
            line, text = next(itertools.islice(self._lines(), int(is_wrong.argmax()), None))
            raise ValueError(f"{self._name}, line {line}: it reads {text[:80]!r}, but {problem}")

    def _parsed(self, content: bytes) -> Array | None:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # NumPy 1 only warns of a fraction where a whole number belongs.
            try:
                return np.loadtxt(io.BytesIO(content), self._dtype, comments=None, ndmin=1, encoding="utf-8")
            except (ValueError, OverflowError, Warning):
                return None

    def _lines(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(io.BytesIO(self._content), 1):
            if line.strip():
                yield number, line.decode(errors="replace").strip()

    def _first_malformed(self) -> tuple[int, str]:
        """NumPy's own error counts only the lines that hold a row."""
        lines = self._lines()
        while some := list(itertools.islice(lines, _LINES_AT_ONCE)):
            if self._parsed("\n".join(text for _, text in some).encode("ascii", "replace")) is None:
                return next(line for line in some if self._parsed(line[1].encode("ascii", "replace")) is None)
        return next((line for line in self._lines() if not line[1].isascii()), (1, ""))


def read_ijb(folder: PathLike) -> tuple[IjbDatabase, Templates, Array, Array]:
    """The database, the templates, their numbers as ``(trials, 2)``, and whether each trial is genuine."""
    place = place_of(folder)
    inner, (media, faces, pairs) = _read_lists(place)
    names, scores, points = media.rows["name"], faces.rows["score"], faces.rows["points"]
    both = min(len(names), len(scores))
    faces.refuse(faces.rows["name"][:both] != names[:both], "the list of templates has another image in that row.")
    for one, other in ((media, "landmarks"), (faces, "templates")):
        one.refuse(np.arange(len(one.rows)) >= both, f"the list of {other} has ended. Get the whole lists again.")
    faces.refuse(~(np.isfinite(points).all(axis=(1, 2)) & np.isfinite(scores)), "all its numbers must be finite.")
    images = Coded.of(names)
    firsts = images.first_rows()
    faces.refuse((points != points[firsts[images.codes]]).any(axis=(1, 2)), "that image had other points before.")
    rows = [{"path": name} for name in images.values]
    database = IjbDatabase.from_rows(rows, moved_to(place, f"{inner}/loose_crop"))
    files = database.objects()
    database.rows, database.points = {file.make_path(): row for row, file in enumerate(files)}, points[firsts]
    numbers, templates = _templates(media, scores, files, images.codes)
    # A table from a template's name to its number is far quicker than a search. Its last entry catches all others.
    places = np.full(numbers[-1] + 2, -1, np.int32)
    places[numbers] = np.arange(len(numbers))
    trials, labels = places.take(pairs.rows["templates"].view(np.uint32), mode="clip"), pairs.rows["label"]
    pairs.refuse(np.minimum(trials[:, 0], trials[:, 1]) < 0, "the list of templates lacks one of these two.")
    pairs.refuse((labels != 0) & (labels != 1), "its label must be 1 or 0.")
    return database, templates, trials, labels == 1


def _read_lists(place: str) -> tuple[str, list[_List]]:
    """Also the folder that holds `meta`, which in an archive may lie deeper than `place`."""
    paths = [{"path": f"meta/{prefix}_{name}.txt"} for prefix in ("ijbb", "ijbc") for name in _LISTS]
    meta = ManifestDatabase.from_rows(paths, place)
    files = meta.objects()
    sets = [one for one in (files[:3], files[3:]) if _exists(one[0])]
    if len(sets) != 1:
        raise ValueError(
            f"{meta.original_directory} has {'both' if sets else 'neither'} of meta/ijbb_face_tid_mid.txt and "
            "meta/ijbc_face_tid_mid.txt. Give the folder of one set, which holds meta and loose_crop."
        )
    return meta.original_directory, [
        _List(file.make_path(meta.original_directory), file.read_bytes(), *layout)
        for file, layout in zip(sets[0], _LISTS.values(), strict=True)
    ]


def _exists(file: Entry) -> bool:
    try:
        file.read_bytes()
    except (FileNotFoundError, LoadError):
        return False
    return True


def _templates(media: _List, scores: Array, files: Any, file_of_row: Array) -> tuple[Array, Templates]:
    """An image counts by its detector's score, and the images of one medium together count as one."""
    listed, medium = media.rows["template"], media.rows["medium"]
    media.refuse((listed < 0) | (listed > _MOST_TEMPLATE_NUMBER), f"templates go from 0 to {_MOST_TEMPLATE_NUMBER:,}.")
    order = np.lexsort((medium, listed))
    listed, medium = listed[order], medium[order]
    numbers, starts = np.unique(listed, return_index=True)
    medium_of_row = np.cumsum(np.r_[False, (np.diff(listed) != 0) | (np.diff(medium) != 0)])
    weights = scores[order] / np.bincount(medium_of_row)[medium_of_row]
    names = list(map(str, numbers.tolist()))
    return numbers, Templates(names, files, file_of_row[order].astype(np.int64), np.r_[starts, len(order)], weights)
