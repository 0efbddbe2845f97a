"""The entries of one recipe in a cache folder, as one process sees them."""

import contextlib
import errno
import logging
import os
import re
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from .._base.errors import BioGeneratorError
from .._base.locks import ProcessLock
from .._catalog.fingerprint import NAME_BYTES
from .._readers.protocol import Cursor
from .description import write_records
from .entry import Entry
from .format import DATA, INDEX, NO_CONTENTS, VERSION
from .segment import Segment
from .writer import Writer

logger = logging.getLogger(__name__)

_REFRESH_SECONDS = 0.5
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)

# The stores that keep their memory maps between passes, oldest first. Only a few do, or a long list of generators
# would use up the descriptors.
_MOST_KEEPERS = 3
_keepers: "weakref.WeakKeyDictionary[Store, None]" = weakref.WeakKeyDictionary()
_keepers_lock = ProcessLock()


class CannotWrite(BioGeneratorError):
    """This is no fault of the file that was being stored, so it is never a reason to skip that file."""


class ReadOnly(CannotWrite):
    """The cache's folder may be read, but not written to."""


class Store:
    """Finds and adds entries. `run` goes into the names of the segments that it writes."""

    def __init__(self, folder: Path, recipe: str, run: str) -> None:
        self.folder, self.recipe, self.run = folder, recipe, run
        #: How many entries have been taken out of use.
        self.drops = 0
        self._lock = ProcessLock()
        self._forget_everything()

    def _forget_everything(self) -> None:
        self._segments: dict[str, Segment] = {}
        self._entries: dict[bytes, tuple[Entry, ...]] = {}
        self._idle_writers: list[Writer] = []
        self._being_written: set[str] = set()
        self._pid = os.getpid()
        self._refresh_due = 0.0
        self._has_warned = self.is_read_only = self.has_earlier_versions = False

    def __reduce__(self) -> tuple[type, tuple[Path, str, str]]:
        return Store, (self.folder, self.recipe, self.run)

    def begin(self) -> None:
        """Start a pass: see what others have written, and forget what has gone from the disk."""
        with self._lock:
            if self._pid != os.getpid():
                self._forget_everything()
            for segment in [segment for segment in self._segments.values() if segment.has_changed()]:
                self._forget(segment)
            self._refresh()

    def end(self, keep_maps: bool) -> None:
        """Close the files that were written to."""
        with self._lock:
            writers, self._idle_writers = self._idle_writers, []
            self._being_written.difference_update(writer.name for writer in writers)
        if self._pid == os.getpid():
            for writer in writers:
                writer.close()
        with _keepers_lock:
            _keepers.pop(self, None)
            if keep_maps:
                _keepers[self] = None
            else:
                self.unmap()
            for oldest in list(_keepers)[:-_MOST_KEEPERS]:
                del _keepers[oldest]
                oldest.unmap()

    def unmap(self) -> None:
        for segment in list(self._segments.values()):
            segment.unmap()

    def candidates(self, digest: bytes) -> Sequence[Entry]:
        """The entries whose digest starts as this one, newest first. They may be of other states of the source."""
        name = digest[:NAME_BYTES]
        is_known = any(entry.holds_for == digest for entry in self._entries.get(name, ()))
        if not is_known and time.monotonic() > self._refresh_due:
            with self._lock:
                self._refresh()
        return self._entries.get(name, ())

    def is_intact(self, entry: Entry, check_data: bool = False) -> bool:
        """Read the entry's description, and check its data if no record has a checksum. Drop it if it is damaged."""
        segment, row = entry.segment, entry.row
        is_sound = (segment.has_record_checksums and not check_data) or segment.matches_checksum(row)
        if is_sound and (description := segment.description(row)):
            entry.description = description
            return True
        self.drop_damaged(entry)
        return False

    def drop_damaged(self, entry: Entry) -> None:
        entry.segment.is_damaged = True
        self.drop(entry)

    def drop(self, entry: Entry) -> None:
        entry.is_approved = False
        with self._lock:
            self.drops += 1
            others = tuple(other for other in self._entries.pop(entry.name, ()) if other is not entry)
            if others:
                self._entries[entry.name] = others

    def add(
        self, digest: bytes, cursor: Cursor, mode: int, contents: Callable[[], bytes | None] | None = None
    ) -> Entry:
        """Store all of `cursor`, or nothing, in files of that `mode`. Its own errors pass through.

        The digest of the source's `contents` is taken last, so that it can tell of a change during the reading.
        """
        with self._writer(mode) as writer:

            def append(piece: bytes) -> None:
                with self._writing_errors():
                    writer.append(piece)

            text = write_records(cursor, append)  # type: ignore[arg-type]
            source_contents = (contents and contents()) or NO_CONTENTS
            with self._writing_errors():
                row = writer.commit(digest, text, source_contents)
            with self._lock:
                segment = self._segment(writer.name)
                segment.note(row)
                entry = Entry(segment, row)
                entry.description, entry.is_approved = segment.described_as(row, text), True
                entry.skip_checks()
                self._entries[entry.name] = entry, *self._entries.get(entry.name, ())
                return entry

    def _segment(self, name: str) -> Segment:
        if name not in self._segments:
            self._segments[name] = Segment(self.folder, name)
        return self._segments[name]

    def _forget(self, segment: Segment) -> None:
        """A pass that holds some of its entries can still read them."""
        del self._segments[segment.name]
        for entries in list(self._entries.values()):
            for entry in entries:
                if entry.segment is segment:
                    self.drop(entry)

    def _refresh(self) -> None:
        started = time.monotonic()
        ours = re.compile(rf"({self.recipe}-[0-9a-f]{{16}})(?:\{DATA}|\{INDEX})")
        files = os.listdir(self.folder) if self.folder.is_dir() else []
        for name in sorted({match[1] for match in map(ours.fullmatch, files) if match} - self._being_written):
            segment = self._segment(name)
            for row in segment.new_rows():
                self.has_earlier_versions |= segment.version < VERSION
                entry = Entry(segment, row)
                entries = (entry, *self._entries.get(entry.name, ()))
                self._entries[entry.name] = entries if len(entries) == 1 else tuple(sorted(entries, key=_age))
        # Listing a large folder again and again must not take more than a twentieth of the time.
        now = time.monotonic()
        self._refresh_due = now + max(_REFRESH_SECONDS, 20 * (now - started))

    @contextlib.contextmanager
    def _writer(self, mode: int) -> Iterator[Writer]:
        with self._lock, self._writing_errors():
            self._warn_of_damage()
            writer = self._usable_writer(mode)
        try:
            yield writer
        except BaseException:
            try:
                writer.abandon()
            except OSError:
                writer.close()
            else:
                self._idle_writers.append(writer)
            raise
        self._idle_writers.append(writer)

    def _usable_writer(self, mode: int) -> Writer:
        for writer in [writer for writer in reversed(self._idle_writers) if writer.mode == mode]:
            self._idle_writers.remove(writer)
            if writer.is_on_disk():
                return writer
            writer.close()
        try:
            writer = Writer(self.folder, self.recipe, self.run, mode)
        except OSError as error:
            if error.errno not in _READ_ONLY:
                raise
            if not self.is_read_only:
                logger.warning("The cache %s cannot be written to, so what it lacks is read uncached.", self.folder)
            self.is_read_only = True
            raise ReadOnly(f"Cannot write to the cache {self.folder}: {error.strerror}.") from error
        self._being_written.add(writer.name)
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
        if self._has_warned:
            return
        if damaged := next((segment for segment in self._segments.values() if segment.is_damaged), None):
            self._has_warned = True
            warnings.warn(
                f"A file of the cache {self.folder} is changed, cut off or missing ({damaged.name}). "
                "What it held is built again.",
                stacklevel=1,
            )


def _age(entry: Entry) -> tuple[int, int]:
    return -entry.segment.version, -entry.segment.modified_ns
