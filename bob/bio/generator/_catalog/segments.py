"""The part of a recording or a video that a table's row stands for."""

import datetime
import re
from typing import Any, NamedTuple

from .._base.errors import Unreadable
from .._base.kinds import kind_of
from .cells import is_empty

# Lists round their times, and codecs trim their files. Kaldi allows as much.
_MOST_OVERSHOOT = 0.5
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d\d?)?)", re.IGNORECASE)


class Segment(NamedTuple):
    """From `start` up to `end`, in seconds. An `end` of `None` is the file's."""

    start: float
    end: float | None

    @classmethod
    def of_cells(cls, start: Any, end: Any) -> "Segment | None":
        """`None` for the whole file. Raises a `ValueError` that goes on from the name of the row."""
        first = 0.0 if is_empty(start) else _seconds("start", start)
        is_open = is_empty(end) or re.fullmatch(r"-1([.,]0*)?", str(end).strip())
        last = None if is_open else _seconds("end", end)
        if last is not None and last <= first:
            raise ValueError(f"its end, {end}, is not after its start, {start}. Both count from the file's start.")
        return None if first == 0 and last is None else cls(first, last)

    def __str__(self) -> str:
        return f"{self.start:.12g}-" + ("" if self.end is None else f"{self.end:.12g}")

    def check_within(self, seconds: float) -> None:
        """For a file that lasts so long."""
        if self.start >= seconds:
            bound = f"start, {self.start:.12g},"
        elif self.end is not None and self.end > seconds + _MOST_OVERSHOOT:
            bound = f"end, {self.end:.12g},"
        else:
            return
        raise Unreadable(
            f"its {bound} lies past the end of the file, which lasts {seconds:.3f} seconds",
            "Give start and end in seconds, not in samples, frames or milliseconds.",
        )


def has_time(name: str) -> bool:
    """Whether `start` and `end` bound the file of this name. For a still image they are attributes like any other."""
    return kind_of(name) != "image"


def no_times() -> Unreadable:
    return Unreadable(
        "its start and end are seconds, but it has no times. Folders of frames, arrays and raw streams store none",
        "Make a video file of it. Or rename those columns, and cut it in a load_data of your own.",
    )


def _seconds(name: str, value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if not (found := _TIME.fullmatch(str(value).strip().replace(",", "."))):
        raise ValueError(f"its {name}, {value!r}, is no time. Give seconds from 0 on, such as 62.5 or 0:01:02.5.")
    hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return 3600 * hours + 60 * minutes + seconds
