"""Bob's score files: a CSV table with a row for each trial."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._base.columns import Coded
from .._base.nested import Array
from .._catalog.cells import normal_text
from .._catalog.entries import PathLike
from .._catalog.manifest_text import column_names, read_text
from .._storage.trees import local_path
from ._rates import REJECTED
from ._saving import draft_of

_ROWS_AT_ONCE = 1 << 16
_MOST_TITLE_LINES = 100
# A spreadsheet would run the first kind as a formula. Bob reads with pandas, to which the others mean "no value", so
# that such an identity would never match itself. An apostrophe in front keeps them all text.
_NEEDS_APOSTROPHE = re.compile(r"'*([=+@\t\r-].*|N/?A|n/a|<NA>|NULL|null|NaN|nan|None|#N/?A.*|1\.#(IND|QNAN))", re.S)


def write_scores(path: PathLike, columns: dict[str, Coded], values: Array) -> None:
    texts = [(np.array([_escaped(value) for value in one.values], object), one.codes) for one in columns.values()]
    with draft_of(path) as draft, open(draft, "w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*map(_escaped, columns), "score"])
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scores = np.where(values[rows] == REJECTED, np.nan, values[rows]).tolist()  # Bob's failure to acquire
            writer.writerows(zip(*(cells[codes[rows]] for cells, codes in texts), scores, strict=True))


def _escaped(value: Any) -> str:
    text = "" if value is None else str(value)
    return "'" + text if _NEEDS_APOSTROPHE.fullmatch(text) else text


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _NEEDS_APOSTROPHE.fullmatch(cell) else cell


class ScoreRow(NamedTuple):
    """A line of a score file. `where` names it for a message."""

    where: str
    cells: dict[str, str]
    score: float


def read_scores(path: PathLike, needed: Sequence[str]) -> Iterator[ScoreRow]:
    """The rows of a file that has the column `score`, and those `needed`, none of which may be empty."""
    file = Path(local_path(path))
    lines, needed = io.StringIO(read_text(file)), [*needed, "score"]
    header_line, separator, header = _find_header(file, lines, needed)
    names, has_rows = column_names(header), False
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{file}, line {header_line}: two columns are named {twice[0]!r}. Rename one.")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            where = f"{file}, line {header_line + reader.line_num}"
            texts = [normal_text(cell).replace("\N{NO-BREAK SPACE}", " ") for cell in row]
            if row == header or not any(texts):
                continue  # Files that were joined have the header again.
            if any(texts[len(names) :]):
                raise ValueError(f"{where}: it has more cells than the header. Quote a cell that holds {separator!r}.")
            cells = dict.fromkeys(names, "") | dict(zip(names, map(_unescaped, texts), strict=False))
            if empty := [name for name in needed if not cells[name]]:
                remedy = "A failed trial's is nan" if empty == ["score"] else "Fill it in, or remove the line"
                raise ValueError(f"{where}: its {empty[0]!r} is empty. {remedy}.")
            has_rows = True
            yield ScoreRow(where, cells, _score(where, cells.pop("score"), has_decimal_comma=separator != ","))
    except csv.Error as error:
        raise ValueError(f"{file}, line {header_line + reader.line_num}: {error}. Check its quotes.") from None
    if not has_rows:
        raise ValueError(f"{file}, line {header_line}: no score follows.")


def _find_header(file: Path, lines: Iterable[str], needed: list[str]) -> tuple[int, str, list[str]]:
    for number, line in zip(range(1, _MOST_TITLE_LINES), lines, strict=False):
        for separator in ",;\t":
            header = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
            if set(needed) <= set(column_names(header)):
                return number, separator, header
    raise ValueError(
        f"{file} has no header with the columns {', '.join(needed)}. Scores.load reads the files of 'bob bio', and "
        "AttackScores.load those of 'bob pad'."
    )


def _score(where: str, text: str, has_decimal_comma: bool) -> float:
    try:
        score = float(text.replace(",", ".") if has_decimal_comma else text)
    except ValueError:
        score = math.inf
    if score == math.inf:
        raise ValueError(f"{where}: its score {text!r} is not a number. A failed trial's score is nan.")
    return REJECTED if math.isnan(score) else score
