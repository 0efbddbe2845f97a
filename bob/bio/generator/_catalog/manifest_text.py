"""A manifest's text as rows of cells, however people have typed or saved it."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

PATH_NAMES = ("path", "filename")
IDENTITY_NAMES = ("subject_id", "subject", "client_id")
_SEPARATORS = ",;\t"
_MOST_TITLE_LINES = 100
_EXTENSION = re.compile(r"\w\.[A-Za-z]\w{1,4}\s*$")
_SLASH = re.compile(r"[/\\]")
_HEADER_WORD = re.compile(r"((file|image|img|video|audio)_?)?(path|name|id|file)?s?")

ColumnNames = Sequence[str | None] | Mapping[str, str] | None


def column_names(cells: Sequence[str | None]) -> list[str]:
    """A column without a name is named by its place. That starts with an underscore, so it is no attribute."""
    names = [re.sub(r"[\s_-]+", "_", (cell or "").strip().lower()).replace("file_name", "filename") for cell in cells]
    return [name or f"_{place}" for place, name in enumerate(names)]


def column_of(names: Sequence[str], wanted: tuple[str, ...]) -> int | None:
    return next((names.index(name) for name in wanted if name in names), None)


def is_comment(text: str) -> bool:
    """A spreadsheet's error, such as #N/A, is none: its row would be lost unnoticed."""
    return re.match(r"\s*#(?![A-Z]+[/!?])", text) is not None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}, line {line}: this is not UTF-8 text. Save the table as 'CSV UTF-8'.") from None


class ManifestText:
    """A table with its columns named. Its errors name the line."""

    def __init__(self, path: Path, columns: ColumnNames) -> None:
        self.path = path
        self._lines = io.StringIO(read_text(path))
        first_lines = list(itertools.islice(self._lines, 2 * _MOST_TITLE_LINES))
        self._separators = _SEPARATORS if columns is None else _SEPARATORS + " "
        self._has_header = columns is None or isinstance(columns, Mapping)
        self._header: list[str] = []
        if columns is None or isinstance(columns, Mapping):
            self.header_line, self._separator, self.names = self._find_header(first_lines, _renaming(columns or {}))
        else:
            self.names = _given_names(columns)
            self.header_line, self._separator = self._find_first_row(first_lines)
        self._lines.seek(sum(map(len, first_lines[: self.header_line])))
        self.path_column = column_of(self.names, PATH_NAMES) or 0
        self.identity_column = column_of(self.names, IDENTITY_NAMES)
        if twice := [name for place, name in enumerate(self.names) if name in self.names[:place]]:
            raise self.error(self.header_line, f"two columns are named {twice[0]!r}. Rename one.")
        if isinstance(columns, Mapping):
            self._refuse_overruled(_renaming(columns))

    def error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {max(1, line)}: {problem}")

    def _refuse_overruled(self, renaming: dict[str, str]) -> None:
        """Several names stand for the path, or the identity. The table's own must not win over one that was given."""
        for role, wanted in (("path", PATH_NAMES), ("identity", IDENTITY_NAMES)):
            column, renamed = column_of(self.names, wanted), column_of(list(renaming.values()), wanted)
            if column is not None and renamed is not None and self.names[column] not in renaming.values():
                raise self.error(
                    self.header_line,
                    f"both {self.names[column]!r} and {list(renaming)[renamed]!r} would be the {role}. In columns=, "
                    f"give {self.names[column]!r} another name too.",
                )

    def _find_header(self, lines: list[str], renaming: dict[str, str]) -> tuple[int, str, list[str]]:
        """The first line that names the path and the identity. Without one, the first that names the path."""
        candidates, nearest = [], (1, "no line names it")
        for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
            for separator in self._separators:
                own = column_names(_split(line, separator))
                names = [renaming.get(name, name) for name in own]
                has_identity = column_of(names, IDENTITY_NAMES) is not None
                if column_of(names, PATH_NAMES) is not None and renaming.keys() <= set(own):
                    candidates.append((not has_identity, len(own) == 1, number, separator, names, own))
                elif has_identity or not renaming.keys().isdisjoint(own):
                    nearest = number, f"this line has {', '.join(name for name in own if name[0] != '_')}"
        if not candidates:
            wanted = "a column 'path' (or 'filename')" + "".join(f", one named {name!r}" for name in renaming)
            raise self.error(
                nearest[0],
                f"the header needs {wanted}, separated by commas, semicolons or tabs, but {nearest[1]}. For other "
                "names, or a list with no header, pass columns=.",
            )
        _, _, number, separator, names, self._header = min(candidates, key=lambda candidate: candidate[:3])
        return number, separator, names

    def _find_first_row(self, lines: list[str]) -> tuple[int, str]:
        """How many lines come before the rows of a list that should have no header, and its separator."""
        lines = [line if not is_comment(line) else "" for line in lines]

        def lines_that_fit(separator: str) -> int:
            return sum(len(_without_empty_end(_split(line, separator))) == len(self.names) for line in lines)

        def splits_most_lines(separator: str) -> bool:
            widths = [len(_split(line, separator)) for line in lines if line.strip()]
            return 2 * sum(width > 1 for width in widths) > len(widths)

        separator = max(self._separators, key=lines_that_fit)
        if not lines_that_fit(separator):
            # The rows have another number of cells than `columns`. Only their own separator can show that.
            separator = max(self._separators, key=splits_most_lines)
        rows = [_split(line, separator) for line in lines]
        at = column_of(self.names, PATH_NAMES) or 0
        paths = [cells[at].strip() if at < len(cells) else "" for cells in rows]
        first = _lines_before_rows(rows, paths)
        for number, (cells, path) in enumerate(zip(rows[:first], paths, strict=False), 1):
            if path and _is_header_word(path):
                self._header = column_names(cells)
            elif len(_without_empty_end(cells)) == len(self.names):
                raise self.error(
                    number,
                    f"it has a cell for each column, but {path!r} does not look like the other paths. If the line is "
                    "a title or a header, start it with #. If it is a row, complete its path.",
                )
        return first, separator

    def rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        lines = map(_spaced, self._lines) if self._separator == " " else self._lines
        reader = csv.reader(self._with_loose_quotes_escaped(lines), delimiter=self._separator, skipinitialspace=True)
        line = self.header_line + 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                is_remark = not self._has_header and is_comment("".join(cells[:1]))
                if any(cells) and not is_remark and not self._repeats_header(cells):
                    yield line, self._checked(line, cells, reader.line_num + self.header_line > line)
                line = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise self.error(line, f"{error}. Check its quotes.") from None

    def _with_loose_quotes_escaped(self, lines: Iterable[str]) -> Iterable[str]:
        """Many tables with tabs know no quoting. If each line is a whole row, no cell goes on in the next line."""
        if self._separator != "\t":
            return lines
        listed = list(lines)
        if all(line.count("\t") >= len(self.names) - 1 for line in listed if line.strip()):
            return (_escaped(line, len(self.names)) if '"' in line else line for line in listed)
        return listed

    def _repeats_header(self, cells: list[str]) -> bool:
        """Whether this row is the header again, as in tables that were joined."""
        at = slice(self.path_column, self.path_column + 1)
        return len("".join(cells[at])) < 20 and bool(cells[at]) and column_names(cells[at]) == self._header[at]

    def _checked(self, line: int, cells: list[str], spans_lines: bool) -> tuple[str, ...]:
        width = len(self.names)
        if spans_lines and any(self._separator in cell.partition("\n")[2] for cell in cells):
            raise self.error(line, "a quote opens here and swallows the rows below. Close it.")
        # Where spaces separate the cells, an empty one cannot be seen, and all after it would shift.
        if any(cells[width:]) or (self._separator == " " and len(_without_empty_end(cells)) < width):
            counts = (
                f"{len(_without_empty_end(cells))} cells, {'the header' if self._has_header else 'columns='} {width}"
            )
            remedy = "" if self._has_header else "Name each column in columns=. "
            raise self.error(line, f"it has {counts}. {remedy}Quote a cell that holds {self._separator!r}.")
        cells += [""] * (width - len(cells))
        for column in (self.path_column, self.identity_column):
            if column is not None and not cells[column]:
                raise self.error(line, f"its {self.names[column]!r} is empty. Fill it in, or remove the line.")
        return tuple(cells[:width])


def _split(line: str, separator: str) -> list[str]:
    line = _spaced(line) if separator == " " else line
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])


def _escaped(line: str, width: int) -> str:
    """`line` itself if its quotes enclose whole cells. Otherwise they are text, and come back quoted as such."""
    with contextlib.suppress(csv.Error):
        if len(next(csv.reader([line], delimiter="\t", skipinitialspace=True, strict=True))) >= width:
            return line
    return "\t".join('"{}"'.format(cell.replace('"', '""')) for cell in line.rstrip("\n").split("\t")) + "\n"


def _spaced(line: str) -> str:
    """Where spaces separate the columns, tabs do too."""
    return line.replace("\t", " ")


def _without_empty_end(cells: list[str]) -> list[str]:
    return list(itertools.dropwhile(lambda cell: not cell.strip(), reversed(cells)))[::-1]


def _lines_before_rows(rows: list[list[str]], paths: list[str]) -> int:
    """Copies of a list often gain a title or a header. Those lack what most paths have: an extension, or a slash."""
    listed = [path for path in paths if path and not _is_header_word(path)]
    for mark in (_EXTENSION, _SLASH):
        if listed and 2 * sum(mark.search(path) is not None for path in listed) >= len(listed):
            return next(number for number, cells in enumerate(rows) if any(map(mark.search, cells)))
    return next((number + 1 for number, path in enumerate(paths) if path and _is_header_word(path)), 0)


def _is_header_word(cell: str) -> bool:
    """Whether a header would call its column of paths so."""
    return _HEADER_WORD.fullmatch(column_names([cell])[0]) is not None


def _renaming(columns: Mapping[str, str]) -> dict[str, str]:
    if not all(isinstance(name, str) for pair in columns.items() for name in pair):
        raise TypeError(f"columns={columns!r} is not valid. Map the file's names to ours: {{'image_id': 'path'}}.")
    return dict(zip(column_names(list(columns)), column_names(list(columns.values())), strict=True))


def _given_names(columns: Sequence[str | None]) -> list[str]:
    listed = re.split(r"\s*,\s*|\s+", columns.strip()) if isinstance(columns, str) else list(columns)
    names = column_names(listed) if all(isinstance(name, str | None) for name in listed) else []
    if column_of(names, PATH_NAMES) is None:
        raise ValueError(
            f"columns={columns!r} is not valid. Name each column, one of them 'path': ['path', 'subject_id']."
        )
    return names
