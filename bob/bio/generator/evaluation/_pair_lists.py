"""Lists of pairs of files: LFW's, CALFW's and CPLFW's, VoxCeleb's and Kaldi's."""

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.columns import Coded
from .._base.kinds import split_extension
from .._base.nested import Array
from .._catalog.bonafide import truth_of
from .._catalog.cells import normal_text
from .._catalog.entries import PathLike
from .._catalog.manifest import ManifestDatabase
from .._catalog.manifest_text import ManifestText, is_comment, read_text
from ._templates import distinct_files

_FOLDS = 10
_LABELS = {"1": True, "target": True, "true": True, "0": False, "-1": False, "nontarget": False, "false": False}


class Pair(NamedTuple):
    """A trial, and the line that lists it."""

    line: int
    reference: str
    probe: str
    is_genuine: bool


class PairList(NamedTuple):
    """`identities` has those of the files, if the list tells them."""

    path: Path
    pairs: list[Pair]
    folds: Array | None
    identities: dict[str, str]

    def files_in(self, root: Any, annotations: PathLike | None) -> tuple[Any, Sequence[Any], Array]:
        """The database, its files that the list names, and the numbers of those as ``(trials, 2)``."""
        names, codes = Coded.of(name for pair in self.pairs for name in (pair.reference, pair.probe))
        if not hasattr(root, "objects"):
            rows = [{"path": one} | ({"subject_id": self.identities[one]} if self.identities else {}) for one in names]
            database = ManifestDatabase.from_rows(rows, root, annotations)
            return database, database.objects(), codes.reshape(-1, 2)
        if annotations is not None:
            raise ValueError("root is a database, which has annotations of its own. Leave annotations= out.")
        files, keys = distinct_files(root, root.objects())
        numbers = {normal_text(key): number for number, key in enumerate(keys.values)}
        found = [numbers.get(name, numbers.get(split_extension(name)[0])) for name in names]
        if None in found:
            name = names[found.index(None)]
            line = next(pair.line for pair in self.pairs if name in (pair.reference, pair.probe))
            raise _error(
                self.path,
                line,
                f"the database has no file '{name}' ({found.count(None):,} of the {len(names):,} are missing). Its "
                f"keys are such as '{keys.values[0]}'. Check its root.",
            )
        used, places = Coded.of(found)
        return root, [files[number] for number in used], places[codes].reshape(-1, 2)


def _error(path: Path, line: int, problem: str) -> ValueError:
    return ValueError(f"{path}, line {line}: {problem}")


def read_labelled_pairs(path: Path) -> PairList:
    """The label comes first, as in VoxCeleb, or last, as in Kaldi. So the middle cell always names a file."""
    text = ManifestText(path, ["first", "path", "last"])
    try:
        rows = list(text.rows())
    except ValueError as error:
        # The manifest's remedy is for its own options.
        raise ValueError(re.sub(r", columns= 3\. Name.*?\. ", ", not two files and a label. ", str(error))) from None
    if not rows:
        raise _error(path, 1, "there is no trial. List two files and a label on each line.")
    truth, name_in = functools.cache(functools.partial(truth_of, spellings=_LABELS)), functools.cache(_name)
    firsts, lasts = (sum(truth(cells[column]) is not None for _, cells in rows) for column in (0, 2))
    if firsts == lasts == len(rows):
        raise _error(path, rows[0][0], "in all lines, both ends could be the label. Write target and nontarget.")
    pairs = []
    for line, cells in rows:
        label, reference, probe = cells if firsts > lasts else (cells[2], *cells[:2])
        if (is_genuine := truth(label)) is None or not reference or not probe:
            raise _error(
                path,
                line,
                f"it reads {' '.join(cells).strip()!r}. A trial is two files, with a label before or after them, as in "
                "the other lines: 1 or 0, or target or nontarget.",
            )
        pairs.append(Pair(line, name_in(reference), name_in(probe), is_genuine))
    return PairList(path, pairs, None, _first_folders(pairs))


def _name(cell: str) -> str:
    return posixpath.normpath(normal_text(cell).replace("\\", "/"))


def _first_folders(pairs: list[Pair]) -> dict[str, str]:
    """Each file's first folder, if those are the identities, as the labels tell."""
    folders = {name: name.partition("/")[0] for pair in pairs for name in (pair.reference, pair.probe)}
    agree = all((folders[pair.reference] == folders[pair.probe]) == pair.is_genuine for pair in pairs)
    return folders if agree and all(folder not in ("", name) for name, folder in folders.items()) else {}


def read_lfw(path: Path) -> PairList:
    """A line of CALFW or CPLFW has a file and a number. One of LFW has more cells, but for its header."""
    rows = list(_cells_by_line(path))
    if rows and len(rows[0][1]) == 2 and split_extension(rows[0][1][0])[1]:
        return _read_calfw(path, rows)
    header_line, header = 0, list[str]()
    if rows and len(rows[0][1]) <= 2 and all(map(str.isdecimal, rows[0][1])):
        header_line, header = rows.pop(0)
    pairs = [_lfw_pair(path, line, cells) for line, cells in rows]
    if not pairs:
        raise _error(path, header_line + 1, "there is no pair.")
    identities = {name: name.partition("/")[0] for pair in pairs for name in (pair.reference, pair.probe)}
    if header:
        folds, half = (1, *map(int, header))[-2:]
        if len(pairs) != 2 * half * folds:
            problem = f"it announces {2 * half * folds:,} pairs, but {len(pairs):,} follow. Get the whole list again."
            raise _error(path, header_line, problem)
    else:
        half = max(1, len(pairs) // (2 * _FOLDS))
        has_ten_folds = [pair.is_genuine for pair in pairs] == ([True] * half + [False] * half) * _FOLDS
        folds = _FOLDS if has_ten_folds else 1
    if folds == 1:
        return PairList(path, pairs, None, identities)
    for start in range(0, len(pairs), 2 * half):
        if (matches := sum(pair.is_genuine for pair in pairs[start : start + 2 * half])) != half:
            problem = f"the fold that starts here has {matches} matches, not {half}. Restore the order of the lines."
            raise _error(path, pairs[start].line, problem)
    return PairList(path, pairs, np.arange(len(pairs)) // (2 * half), identities)


def _cells_by_line(path: Path) -> Iterator[tuple[int, list[str]]]:
    """No name in these lists holds a space, a comma or a quote."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = re.findall(r'[^\s,;"]+', normal_text(line))
        if cells and not is_comment(cells[0]):
            yield number, cells


def _lfw_pair(path: Path, line: int, cells: list[str]) -> Pair:
    is_genuine = len(cells) == 3
    full = [*cells[:2], cells[0], cells[2]] if is_genuine else cells
    if len(full) != 4 or not all(map(str.isdecimal, full[1::2])) or (not is_genuine and full[0] == full[2]):
        raise _error(
            path,
            line,
            f"it reads {' '.join(cells)!r}. A match is a name and two numbers, and any other pair is two names with a "
            "number each. Start a title with #.",
        )
    reference, probe = (f"{name}/{name}_{int(number):04}.jpg" for name, number in (full[:2], full[2:]))
    return Pair(line, reference, probe, is_genuine)


def _read_calfw(path: Path, rows: list[tuple[int, list[str]]]) -> PairList:
    for line, cells in rows:
        if len(cells) != 2 or not cells[1].isdecimal():
            raise _error(path, line, f"it reads {' '.join(cells)!r}. Each line is a file and a whole number.")
    pairs = []
    for (line, first), (_, second) in zip(rows[::2], rows[1::2], strict=False):
        if int(first[1]) != int(second[1]):
            raise _error(path, line, "it makes a pair with the next line, but their labels differ. Is a line missing?")
        pairs.append(Pair(line, _name(first[0]), _name(second[0]), int(first[1]) != 0))
    is_genuine = np.array([pair.is_genuine for pair in pairs], bool)
    if len(rows) % 2 or 2 * is_genuine.sum() != len(pairs):
        raise _error(
            path,
            rows[-1][0],
            f"the list ends after {len(rows):,} files, with {is_genuine.sum():,} matches and {(~is_genuine).sum():,} "
            "other pairs. It should have equally many of both. Get the whole list again.",
        )
    # Each fold takes a tenth of the matches, and a tenth of the others.
    places, half = np.where(is_genuine, np.cumsum(is_genuine), np.cumsum(~is_genuine)) - 1, len(pairs) // 2
    names = (name for pair in pairs for name in (pair.reference, pair.probe))
    identities = {name: re.sub(r"_\d+\.\w+$", "", posixpath.basename(name)) for name in names}
    return PairList(path, pairs, None if half % _FOLDS else places * _FOLDS // half, identities)
