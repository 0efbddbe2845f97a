"""Who is calling.

A trainer tells a data set neither its epoch, nor its batch size, nor that it will split the data among its ranks. But
it is on the stack when it starts a pass, so we look there.
"""

import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any


def calls_in(*modules: str, of_all_threads: bool = False) -> Iterator[FrameType]:
    """The running calls of code in `modules` or below them, innermost first. A fork also has those of its parent."""
    innermost = sys._current_frames() if of_all_threads else {threading.get_ident(): sys._getframe(1)}
    frame: FrameType | None
    for frame in innermost.values():
        while frame is not None:
            if str(frame.f_globals.get("__name__")).startswith(modules):
                yield frame
            frame = frame.f_back


def caller(*modules: str, methods: tuple[str, ...] = (), classes: tuple[str, ...] = ()) -> Any:
    """The innermost object with a running method in `modules`, or `None`. `methods` and `classes` narrow the search."""
    for frame in calls_in(*modules):
        if not methods or frame.f_code.co_name in methods:
            found = frame.f_locals.get("self")
            if found is not None and (not classes or type(found).__name__ in classes):
                return found
    return None
