"""The encoded files in one column of a Parquet table.

Parquet is made to be read by row groups, so a random row would cost a hundred others or many more. But where the column
is not compressed, each file lies in the table as it is, and is read as a range of bytes. Any other row group is
unpacked once, into the index folder.
"""

import contextlib
import functools
import hashlib
import io
import posixpath
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base.columns import narrowed
from .._base.errors import BioGeneratorError, Unreadable, needs_extra
from .._base.nested import Array
from .._base.progress import SlowProgress
from .parts import Part, ReadAt, Source, seekable_file
from .pieces import read_piece, stem_of_pieces

# Raise this when the same row group gives other pieces.
_REVISION = 1
_ROWS_AT_ONCE = 16
_BUFFER_BYTES = 1 << 20
#: Each file follows its length, and the first of a page follows that page's header too.
_LENGTH_BYTES, _PAGE_HEADER_BYTES = 4, 1 << 16
# A row group on a server is held in memory up to this size, so that it is not fetched twice.
_MOST_HELD_BYTES = 256 << 20
_NO_BYTES = "its row holds no bytes", "Write the table with its files embedded, as push_to_hub does."


def import_pyarrow() -> Any:
    with needs_extra("parquet", "pyarrow"):
        import pyarrow
        import pyarrow.parquet
    return pyarrow


@contextlib.contextmanager
def opened_table(source: Source, read_at: ReadAt | None = None) -> Iterator[Any]:
    """pyarrow's `ParquetFile`. Whatever it finds wrong is `Unreadable`."""
    pyarrow = import_pyarrow()
    try:
        with seekable_file(read_at or source.read, source.size(), source.name) as file:
            # Reading ahead would hold whole row groups, and its threads do not survive a fork.
            options = {"buffer_size": _BUFFER_BYTES, "pre_buffer": False, "page_checksum_verification": True}
            yield pyarrow.parquet.ParquetFile(file, metadata=_footer(source), **options)
    except (BioGeneratorError, MemoryError):
        raise
    except (pyarrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # pyarrow's own have no number.
            raise
        reason = " ".join(str(error).split())
        raise Unreadable(f"it is no Parquet file, or is damaged or cut off ({reason})", "Download it again.") from error


@functools.lru_cache(16)
def _footer(source: Source) -> Any:
    with seekable_file(source.read, source.size(), source.name) as file:
        return import_pyarrow().parquet.read_metadata(file)


def locate_files(source: Source, column: str) -> dict[str, Array]:
    """For each row, the arguments of `stored_file`. `column` is the path of the bytes, such as ``image.bytes``."""
    footer = _footer(source)
    place = [footer.schema.column(number).path for number in range(footer.num_columns)].index(column)
    places = [np.zeros((0, 3), np.int64)]
    with SlowProgress(f"Listing {posixpath.basename(source.name)}", source.size()) as progress:
        for group in range(footer.num_row_groups):
            count, chunk = footer.row_group(group).num_rows, footer.row_group(group).column(place)
            places.append(np.stack([np.full(count, group + 1), np.arange(count), np.zeros(count, np.int64)], 1))
            if count and chunk.compression == "UNCOMPRESSED":
                for row, start, length in _ranges(source, column, group, chunk):
                    places[-1][row] = 0, start, length
                progress.reach(chunk.data_page_offset)
            elif count:
                stem_of_pieces(source)  # Once here, and not in each worker.
    return dict(zip(("groups", "starts", "lengths"), map(narrowed, np.concatenate(places).T), strict=True))


def _ranges(source: Source, column: str, group: int, chunk: Any) -> Iterator[tuple[int, int, int]]:
    """The row, start and length of each file that is found in the table, by comparing it with what pyarrow reads."""
    at = (chunk.has_dictionary_page and chunk.dictionary_page_offset) or chunk.data_page_offset
    read_at = _holding(source, at, chunk.total_compressed_size)
    starts: dict[bytes, int] = {}  # A dictionary holds equal files only once.
    repeated_bytes = 0  # Once the dictionary is full, they are written again, and may lie before the next file.
    with seekable_file(read_at, source.size(), source.name) as file:
        for row, content in enumerate(_contents(source, column, group, read_at)):
            stored = len(content).to_bytes(_LENGTH_BYTES, "little") + content
            digest = hashlib.sha256(content).digest() if chunk.has_dictionary_page else b""
            if not content or digest in starts:
                repeated_bytes += len(stored)
                yield row, starts.get(digest, 0), len(content)
                continue
            for gap in (0, min(_PAGE_HEADER_BYTES + repeated_bytes, _MOST_HELD_BYTES)):
                file.seek(at)
                if (found := file.read(gap + len(stored)).find(stored)) >= 0:
                    at, repeated_bytes = at + found + len(stored), 0
                    if digest:
                        starts[digest] = at - len(content)
                    yield row, at - len(content), len(content)
                    break


def _holding(source: Source, start: int, length: int) -> ReadAt:
    if source.path is not None or length > _MOST_HELD_BYTES:
        return source.read
    with seekable_file(source.reader(start, length), length, source.name) as file:
        held = file.read(length)
    return lambda at, count: (
        held[at - start : at - start + count] if 0 <= at - start < length else source.read(at, count)
    )


def _contents(source: Source, column: str, group: int, read_at: ReadAt | None = None) -> Iterator[bytes]:
    """A row that has no bytes gives empty ones."""
    with opened_table(source, read_at) as table:
        missing = table.metadata.row_group(group).num_rows
        for batch in table.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False):
            if (missing := missing - len(batch)) < 0:
                break
            for cell in batch.column(0).to_pylist():
                yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""
    if missing:
        raise Unreadable(f"its row group {group} does not have the rows that it states", "Download it again.")


def stored_file(source: Source, column: str, name: str, group: int, start: int, length: int) -> Part:
    """With `group` 0, it is a range of the table. Otherwise it is the row `start` of the row group `group` - 1."""
    if group:
        return _Unpacked(source, name, column, group - 1, start)
    return Part(source, name, start, length) if length else _Empty(source, name, start, 0)


class _Empty(Part):
    """A row without a file."""

    def open(self) -> io.BufferedIOBase:
        return io.BytesIO(self.read())

    def size(self) -> int:
        return len(self.read())

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        raise Unreadable(*_NO_BYTES)


class _Unpacked(_Empty):
    """A file of a compressed row group. It has no range in the table that could be fetched ahead."""

    def __init__(self, source: Source, name: str, column: str, group: int, row: int) -> None:
        super().__init__(source, name, row, 0)
        self._column, self._group = column, group

    def stamp(self) -> Any:
        return *super().stamp(), self._column, self._group

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        self.source.size()  # This raises if the table has changed since it was listed.
        unpack = functools.partial(_contents, self.source, self._column, self._group)
        purpose = f"parquet{_REVISION}-{hashlib.sha256(self._column.encode()).hexdigest()[:16]}-{self._group}"
        return read_piece(self.source, purpose, self.start, unpack) or super().read()
