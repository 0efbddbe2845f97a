"""The entries of one recipe in a cache folder, as one process sees them."""

import contextlib
import errno
import logging
import mmap
import os
import re
import time
import warnings
import weakref
from collections.abc import Iterator
from pathlib import Path

from .._base.errors import BioGeneratorError
from .._base.locks import ProcessLock
from .._readers.protocol import Cursor
from .entry import Entry, Meta, write_records
from .segment import DATA, INDEX, Listing, Row, Writer

logger = logging.getLogger(__name__)

MOST_MAPS = 96  # each holds a descriptor
_REFRESH_SECONDS = 0.5
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)

# The stores that hold maps between passes, oldest first. Few, or a list of generators would use up the descriptors.
_MOST_KEEPERS = 3
_keepers: "weakref.WeakKeyDictionary[Store, None]" = weakref.WeakKeyDictionary()
_keepers_lock = ProcessLock()


class CannotWrite(BioGeneratorError):
    """No fault of the file that was being stored, so never a reason to skip it."""


class ReadOnly(CannotWrite):
    pass


class Store:
    def __init__(self, folder: Path, recipe: str) -> None:
        self.folder, self._recipe = folder, recipe
        self._lock = ProcessLock()
        self._start_afresh()

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        return Store, (self.folder, self._recipe)

    def _start_afresh(self) -> None:
        self._segments: dict[str, int] = {}
        self._listings: list[Listing] = []
        self._entries: dict[bytes, Entry] = {}
        self._metas: dict[tuple[int, int], Meta] = {}
        self._maps: dict[int, memoryview] = {}
        self._idle: list[Writer] = []
        self._writing: set[str] = set()
        self._pid = os.getpid()
        self._refresh_due = 0.0
        self._warned = self.read_only = False

    def begin(self) -> None:
        """Start a pass: see what others wrote, and forget what has gone from the disk."""
        with self._lock:
            if self._pid != os.getpid() or any(listing.has_shrunk() for listing in self._listings):
                self._start_afresh()
            self._refresh()

    def end(self, keep_maps: bool) -> None:
        """Close the files. A map that a pass still reads from closes when that pass lets go of it."""
        with self._lock:
            writers, self._idle = self._idle, []
            self._writing.difference_update(writer.name for writer in writers)
        if self._pid == os.getpid():
            for writer in writers:
                writer.close()
        with _keepers_lock:
            _keepers.pop(self, None)
            if keep_maps:
                _keepers[self] = None
            else:
                self._maps = {}
            for oldest in list(_keepers)[:-_MOST_KEEPERS]:
                del _keepers[oldest]
                oldest._maps = {}

    def find(self, digest: bytes) -> Entry | None:
        entry = self._entries.get(digest)
        if entry is None and time.monotonic() > self._refresh_due:
            with self._lock:
                self._refresh()
            entry = self._entries.get(digest)
        return entry

    def memory(self, segment: int, least: int) -> memoryview:
        """The segment's data, at least `least` bytes of it."""
        memory = self._maps.get(segment)
        if memory is None or len(memory) < least:
            with self._lock, open(self._listings[segment].data_path, "rb") as file:
                maps = self._maps  # `end` may replace them meanwhile
                if len(maps) >= MOST_MAPS:
                    del maps[next(iter(maps))]
                memory = maps[segment] = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return memory

    def add(self, digest: bytes, cursor: Cursor) -> Entry:
        """Store all of `cursor`, or nothing. Its own errors pass through."""
        with self._writer() as writer:

            def append(piece: bytes) -> None:
                with self._writing_errors():
                    writer.append(piece)

            meta = write_records(cursor, append)  # type: ignore[arg-type]
            with self._writing_errors():
                row = writer.commit(digest, meta)
            with self._lock:
                segment = self._segment(writer.name)
                self._listings[segment].note(row)
                return self._enter(segment, row, meta)

    @contextlib.contextmanager
    def _writer(self) -> Iterator[Writer]:
        with self._lock, self._writing_errors():
            self._warn_of_damage()
            writer = self._idle.pop() if self._idle else self._new_writer()
        try:
            yield writer
        except BaseException:
            try:
                writer.abandon()
            except OSError:
                writer.close()
            else:
                self._idle.append(writer)
            raise
        self._idle.append(writer)

    def _new_writer(self) -> Writer:
        try:
            writer = Writer(self.folder, self._recipe)
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise
            if not self.read_only:
                logger.warning("The cache %s cannot be written to, so what it lacks is read uncached.", self.folder)
            self.read_only = True
            raise ReadOnly(f"Cannot write to the cache {self.folder}: {error.strerror}.") from error
        self._writing.add(writer.name)
        return writer

    @contextlib.contextmanager
    def _writing_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise CannotWrite(
                f"Cannot write to the cache {self.folder}: {error.strerror}. What it holds stays valid. "
                "Free some space, or choose another folder."
            ) from error

    def _warn_of_damage(self) -> None:
        damaged = [listing.data_path.stem for listing in self._listings if listing.damaged]
        if damaged and not self._warned:
            self._warned = True
            warnings.warn(
                f"A file of the cache {self.folder} is cut off or missing ({damaged[0]}). What it held is built again.",
                stacklevel=1,
            )

    def _refresh(self) -> None:
        started = time.monotonic()
        ours = re.compile(rf"({self._recipe}-[0-9a-f]{{16}})(?:\{DATA}|\{INDEX})")
        files = os.listdir(self.folder) if self.folder.is_dir() else []
        for name in sorted({match[1] for match in map(ours.fullmatch, files) if match} - self._writing):
            segment = self._segment(name)
            for row in self._listings[segment].new_rows():
                self._enter(segment, row)
        now = time.monotonic()
        self._refresh_due = now + max(_REFRESH_SECONDS, 20 * (now - started))

    def _segment(self, name: str) -> int:
        if name not in self._segments:
            self._segments[name] = len(self._listings)
            self._listings.append(Listing(self.folder, name))
        return self._segments[name]

    def _enter(self, segment: int, row: Row, text: bytes | None = None) -> Entry:
        meta = self._metas.get((segment, row.meta_start))
        if meta is None:
            stop = row.meta_start + row.meta_length
            meta = Meta(text or bytes(self.memory(segment, stop)[row.meta_start : stop]))
            self._metas[segment, row.meta_start] = meta
        entry = self._entries[row.digest] = Entry(segment, row.start, row.stop, meta)
        return entry
