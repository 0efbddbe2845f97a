"""A database that is a table, a row a file."""

import csv
import io
import itertools
import logging
import posixpath
import re
from collections.abc import Iterator
from os import fsdecode
from pathlib import Path

from .._base.kinds import NEWER_EXTENSIONS, split_extension
from .entries import Database, DatabaseRoot, Entry, PathLike

logger = logging.getLogger(__name__)

_PATH_NAMES = ("path", "filename")
_IDENTITY_NAMES = ("subject_id", "subject", "client_id")
_SEPARATORS = ",;\t"
_MOST_TITLE_LINES = 100


class ManifestDatabase(Database):
    """The files that a CSV table lists, in its order.

    It needs the columns ``path`` (or ``filename``) and ``subject_id`` (or ``subject``, ``client_id``). Each column
    becomes an attribute of the entries, in lower case with ``_`` for spaces. All values stay text.

    :param csv_path: A UTF-8 file, separated by commas, semicolons or tabs.
    :param root: Where the paths start. Default: the table's folder.
    :param annotations: A folder of Bob's JSON annotations, laid out as ``root`` is.
    :param add_extension: Added to each path, for tables that list files without their extension, as Bob's do.
    """

    def __init__(
        self,
        csv_path: PathLike,
        root: PathLike | None = None,
        annotations: PathLike | None = None,
        *,
        add_extension: str | None = None,
    ) -> None:
        added = _checked_extension(add_extension)
        table = _Table(Path(fsdecode(csv_path)).expanduser())
        database_root = DatabaseRoot.at(table.path.parent if root is None else root, annotations, table.names)
        entries = []
        first_lines: dict[str, int] = {}
        for line, cells in table.rows():
            name = posixpath.normpath(cells[table.path_column].replace("\\", "/"))
            if (first := first_lines.setdefault(name, line)) != line:
                logger.warning("%s lists %s twice, in lines %d and %d.", table.path, name, first, line)
            path, extension = (name, added) if added else _key_and_extension(name)
            entries.append(Entry(database_root, path, extension, cells[table.identity_column], cells))
        if not entries:
            raise table.error(table.header_line, "no row follows this header. List a file on each line.")
        super().__init__(database_root, entries)


def _checked_extension(extension: str | None) -> str:
    if extension is None:
        return ""
    if not isinstance(extension, str) or not re.fullmatch(r"[^/*,\s]*", extension):
        raise ValueError(f"add_extension={extension!r} is not valid. Use one extension, such as '.png'.")
    return "." + extension if extension[:1].isalnum() else extension


def _key_and_extension(name: str) -> tuple[str, str]:
    """Saved states and caches know a file by its key, so the row a.heic keeps the key a.heic that version 1.0 gave."""
    key, extension = split_extension(name)
    return (name, "") if extension[1:].lower() in NEWER_EXTENSIONS else (key, extension)


def _column_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s_-]+", "_", cell.strip().lower()).replace("file_name", "filename") for cell in cells]


class _Table:
    """A CSV file with its header found and checked. Its errors name the line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._lines = io.StringIO(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise self.error(line, "this is not UTF-8 text. Save the table as 'CSV UTF-8'.") from None
        self.header_line, self._separator, self.names = self._find_header()
        self.path_column = self._column(_PATH_NAMES)
        self.identity_column = self._column(_IDENTITY_NAMES)
        if twice := [name for place, name in enumerate(self.names) if name in self.names[:place]]:
            raise self.error(self.header_line, f"two columns are named {twice[0]!r}. Rename one.")

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {line}: {problem}")

    def _find_header(self) -> tuple[int, str, list[str]]:
        nearest = 1, "no line names both"
        for number, line in enumerate(itertools.islice(self._lines, _MOST_TITLE_LINES), 1):
            for separator in _SEPARATORS:
                names = _column_names(self._split(line, separator))
                found = [not set(names).isdisjoint(wanted) for wanted in (_PATH_NAMES, _IDENTITY_NAMES)]
                if all(found):
                    return number, separator, [name or f"_{place}" for place, name in enumerate(names)]
                if any(found):
                    nearest = number, f"this line has {', '.join(filter(None, names))}"
        raise self.error(
            nearest[0],
            "the header needs a column 'path' (or 'filename') and a column 'subject_id' (or 'subject', 'client_id'), "
            f"separated by commas, semicolons or tabs, but {nearest[1]}.",
        )

    @staticmethod
    def _split(line: str, separator: str) -> list[str]:
        return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])

    def _column(self, wanted: tuple[str, ...]) -> int:
        return next(self.names.index(name) for name in wanted if name in self.names)

    def rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        reader = csv.reader(self._lines, delimiter=self._separator, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells) and not self._repeats_header(cells):
                    yield line, self._checked(line, cells, reader.line_num + self.header_line > line)
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}. Check its quotes.") from None

    def _repeats_header(self, cells: list[str]) -> bool:
        """Whether this row is the header again, as in tables that were joined."""
        at = slice(self.path_column, self.path_column + 1)
        return len("".join(cells[at])) < 12 and _column_names(cells[at]) == self.names[at]

    def _checked(self, line: int, cells: list[str], spans_lines: bool) -> tuple[str, ...]:
        width = len(self.names)
        if spans_lines and any(self._separator in cell.partition("\n")[2] for cell in cells):
            raise self.error(line, "a quote opens here and swallows the rows below. Close it.")
        if any(cells[width:]):
            raise self.error(
                line, f"it has {len(cells)} cells, the header {width}. Quote a cell that holds {self._separator!r}."
            )
        cells += [""] * (width - len(cells))
        for column in (self.path_column, self.identity_column):
            if not cells[column]:
                raise self.error(line, f"its {self.names[column]!r} is empty. Fill it in, or remove the line.")
        return tuple(cells[:width])
