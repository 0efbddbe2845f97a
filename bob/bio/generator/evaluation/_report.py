"""Reports: a row for each rate, and a column for each group of trials."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._base.columns import Coded
from .._base.nested import Array
from .._catalog.labels import natural_order
from ._rates import REJECTED, TooFewTrials
from ._templates import MIXED

#: Gives a row's cell for one group of trials.
Row = Callable[[Any], str]


def percent(rate: float) -> str:
    return f"{100 * rate:.3f}%"


def groups_in(column: Coded) -> list[tuple[str, Array]]:
    """Each value of some trial, in natural order, with a mask of its trials."""
    ordered = sorted(enumerate(column.values), key=lambda pair: (pair[1] == MIXED, natural_order(pair[1])))
    masks = (("(none)" if value in (None, "") else str(value), column.codes == code) for code, value in ordered)
    return [(title, mask) for title, mask in masks if mask.any()]


def rejection_notes(values: Array, is_genuine: Array, names: tuple[str, str]) -> list[str]:
    rejected = is_genuine[values == REJECTED]
    counts = f"{rejected.sum():,} {names[0]} and {(~rejected).sum():,} {names[1]} trials"
    return [f"{counts} have no score, and count as rejected."] if len(rejected) else []


def report_of(rows: Mapping[str, Row], groups: Sequence[tuple[str, Any]], notes: Iterable[str]) -> str:
    table = [["", *(title for title, _ in groups)]] if len(groups) > 1 else []
    table += [[name, *(_cell(row, group) for _, group in groups)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for name, *cells in table]
    return "\n".join([*lines, *(f"Note: {note}" for note in notes)])


def _cell(row: Row, group: Any) -> str:
    try:
        return row(group)
    except TooFewTrials as error:
        return error.in_short
