"""One stream of a `LoadStreams`: where its file lies, how its errors are worded, and how it joins the others."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..._base.errors import Unreadable, blame
from ..._base.locks import ProcessLock
from ..._base.spec import Size
from ..._catalog.biofiles import attributes
from ..._catalog.cells import is_empty
from ..._catalog.origin import Item
from ..._catalog.siblings import row_segment, sibling
from ..audio import LoadAudio
from ..cursors import Around
from ..protocol import Cursor, Record
from ..video import LoadVideo, VideoReader

PathOption = str | Callable[[Any], Any]
#: How the causes of two errors begin.
NO_PATH, OUT_OF_STEP = "it has no path", "it is out of step"

# A user's function may read from one open table, so threads call it one at a time.
_finding_path = ProcessLock()


class Part:
    """A stream's options, and the reader that opens its files.

    A row's start and end cut it if `is_cut`. A stream that follows a video is opened whole, and goes by that video.
    """

    def __init__(self, name: str, loader: Any, path: PathOption | None, offset: float, is_cut: bool) -> None:
        self.name, self.loader, self.path, self.offset, self._is_cut = name, loader, path, offset, is_cut
        self.is_video, self.is_sound = isinstance(loader, LoadVideo), isinstance(loader, LoadAudio)
        self.reader: Any = VideoReader(loader, False) if self.is_video else loader._reader(False)

    def file_of(self, item: Item) -> "StreamFile":
        with _blaming(lambda: f"the stream {self.name!r} of {item}"):
            segment = row_segment(item) if self._is_cut else None
            return StreamFile(self, sibling(item, self._path_of(item.biofile), segment), item)

    def _path_of(self, biofile: Any) -> str | None:
        if self.path is None:
            return None
        if callable(self.path):
            with _finding_path:
                path = self.path(biofile)
            cause = "its function gave none"
        elif not hasattr(biofile, self.path):
            there = ", ".join(attributes(biofile)) or "none"
            path, cause = None, f"the file has no attribute {self.path!r} (it has {there})"
        else:
            path, cause = getattr(biofile, self.path), f"the attribute {self.path!r} is empty"
        if is_empty(path):
            raise Unreadable(f"{NO_PATH}: {cause}", "Check paths=, or leave the capture out with on_error='skip'.")
        return os.fsdecode(path)


class StreamFile:
    """A stream of the capture `capture`. `item` is its own file."""

    def __init__(self, part: Part, item: Item, capture: Item) -> None:
        self.part, self.item, self.capture = part, item, capture

    def __str__(self) -> str:
        path = self.item.blob or self.item.origin.path
        own = "" if path == self.capture.origin.path else f" ({path})"
        return f"the stream {self.part.name!r}{own} of {self.capture}"

    def blamed(self) -> contextlib.AbstractContextManager[None]:
        """An error inside names this stream and its file."""
        return _blaming(self.__str__)


@contextlib.contextmanager
def _blaming(name: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise blame(error, name())  # noqa: B904 (`blame` sets the cause)


class Named(Around):
    """One stream's cursor. Each record is a dict with the stream's name, and each error has that name too."""

    def __init__(self, inner: Cursor, file: StreamFile) -> None:
        super().__init__(inner, inner.count or 0)
        self._file = file

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        with self._file.blamed():
            for frame, data in self._inner.read(records):
                yield frame, {self._file.part.name: data}

    def size(self) -> Size:
        with self._file.blamed():
            return self._inner.size()


class Together(Around):
    """Joins the dicts that have the same number in `cursors`, in the order of `names`. The first cursor leads."""

    def __init__(self, cursors: list[Cursor], names: list[str], close: Callable[[], Any]) -> None:
        super().__init__(cursors[0], cursors[0].count or 0)
        self._cursors, self._names, self._close = cursors, names, close
        self.open_bytes, self.open_files = sum(cursor.open_bytes for cursor in cursors), len(names)

    def read(self, records: Sequence[int]) -> Iterator[Record]:
        for each in zip(*(cursor.read(records) for cursor in self._cursors), strict=True):
            joined = {name: data for _, part in each for name, data in part.items()}
            yield each[0][0], {name: joined[name] for name in self._names}

    def size(self) -> Size:
        sizes = [cursor.size() for cursor in self._cursors]
        return Size(sizes[0].records, sum(one.record_bytes for one in sizes), sum(one.open_bytes for one in sizes))

    def close(self) -> None:
        self._close()
