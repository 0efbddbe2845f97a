"""Requests the small remote files of a task all at once, before the first of them is decoded."""

import concurrent.futures
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from .blob import Blob
from .parts import Part, ReadAt, Source
from .remote import RemoteSource, Request
from .server import in_background

# A larger file takes so long to arrive and to decode that the wait for its first byte hardly counts.
_LARGEST_FILE = 1 << 20
_MOST_BYTES_AHEAD = 32 << 20
# Members of one archive share a request where the bytes between them cost less than another request would.
_LARGEST_GAP = 64 << 10
_LARGEST_REQUEST = 4 << 20


def is_remote(blob: Blob) -> bool:
    return isinstance(blob, Part) and blob.source.path is None


def learn_versions(blobs: Iterable[Blob]) -> None:
    """Asks for those of the remote `blobs` all at once, where no listing has told them. A failure shows later."""
    sources = [blob.source for blob in blobs if isinstance(blob, Part)]
    unknown = [source for source in sources if isinstance(source, RemoteSource) and not source.has_known_size()]
    if unknown:
        concurrent.futures.wait([in_background(source.stamp) for source in unknown])


@contextlib.contextmanager
def fetching(blobs: Iterable[Blob]) -> Iterator[None]:
    """Makes each remote one of `blobs` read from a request that is under way. A failure shows when it is read."""
    requests: list[Request] = []
    room = _MOST_BYTES_AHEAD
    by_source: dict[RemoteSource, list[Part]] = {}
    for blob in blobs:
        if not (isinstance(blob, Part) and isinstance(blob.source, RemoteSource)):
            continue
        if blob.length is None and not blob.source.has_known_size():
            requests.append(Request(blob.source, 0, _LARGEST_FILE, may_end_early=True))
            blob.source = _FetchedStart(blob.source, requests[-1])
        elif 0 < (length := _length(blob)) <= min(_LARGEST_FILE, room):
            room -= length
            by_source.setdefault(blob.source, []).append(blob)
    for source, parts in by_source.items():
        for start, stop, neighbours in _neighbourhoods(parts):
            requests.append(Request(source, start, stop - start))
            for part in neighbours:
                part.source = _Fetched(source, requests[-1])
    try:
        yield
    finally:
        for request in requests:
            request.cancel()


def _length(part: Part) -> int:
    return part.source.size() if part.length is None else part.length


def _neighbourhoods(parts: list[Part]) -> Iterator[tuple[int, int, list[Part]]]:
    neighbours: list[Part] = []
    start = stop = 0
    for part in sorted(parts, key=lambda part: part.start):
        if neighbours and (part.start - stop > _LARGEST_GAP or part.start - start > _LARGEST_REQUEST):
            yield start, stop, neighbours
            neighbours = []
        if not neighbours:
            start = part.start
        stop = max(stop, part.start + _length(part))
        neighbours.append(part)
    yield start, stop, neighbours


class _Fetched(Source):
    """A source of which some bytes are coming with `request`."""

    def __init__(self, source: Source, request: Request) -> None:
        self._source, self._start, self._request, self.name = source, request.start, request, source.name

    def read(self, start: int, length: int) -> bytes:
        if not self._holds(start, length):
            return self._source.read(start, length)
        return self._request.take()[start - self._start : start - self._start + length]

    def reader(self, start: int, length: int) -> ReadAt:
        return super().reader(start, length) if self._holds(start, length) else self._source.reader(start, length)

    def size(self) -> int:
        return self._source.size()

    def stamp(self) -> tuple[Any, ...]:
        return self._source.stamp()

    def index_key(self) -> Any:
        return self._source.index_key()

    def _holds(self, start: int, length: int) -> bool:
        return self._start <= start and start + length <= self._start + len(self._request.take())


class _FetchedStart(_Fetched):
    """An object of unknown size. If it is small, the answer tells the size too."""

    def size(self) -> int:
        fetched = len(self._request.take())
        return fetched if fetched < _LARGEST_FILE else self._source.size()
