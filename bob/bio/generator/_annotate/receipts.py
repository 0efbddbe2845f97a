"""The hidden file beside each JSON file that we wrote. It tells that this is ours, and what it was made from.

Bob reads every key of a video's annotations as a frame, so this cannot stand in the JSON itself.
"""

import contextlib
import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from .._storage.blob import Blob
from .._storage.urls import is_url

_VERSION = 1


class SourceState(NamedTuple):
    """Digests of an image or a video. Not even its name is kept in the clear, because that may hold a secret."""

    #: Of the source's bytes, so that a data set that was copied or packed anew keeps its annotations.
    content: str
    #: Of what the file system or the server says of the source. While that holds, the source need not be read.
    stamp: str | None
    #: Of its path. That tells a file that was replaced from another database's file of the same key.
    location: str


class Receipt(NamedTuple):
    """What was written, and from what."""

    #: The digest of the JSON file's bytes.
    annotations: str
    source: SourceState

    @classmethod
    def beside(cls, annotations: str) -> "Receipt | None":
        """`None` also for one that is damaged or of a later version: such annotations are not ours to replace."""
        try:
            stored = json.loads(receipt_path(annotations).read_bytes())
            source = SourceState(*(stored[name] for name in SourceState._fields))
            return cls(stored["annotations"], source) if stored["version"] == _VERSION else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def save(self, annotations: str) -> None:
        stored = {"version": _VERSION, "annotations": self.annotations, **self.source._asdict()}
        receipt_path(annotations).write_text(json.dumps(stored))


def receipt_path(annotations: str) -> Path:
    """`.a.mp4.src` for `a.mp4.json`. It is no longer than that name, and no search for JSON files finds it."""
    path = Path(annotations)
    return path.with_name(f".{path.name.removesuffix('.json')}.src")


def digest_of(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else json.dumps(value).encode()).hexdigest()


def location_digest(path: str | None, folder: str) -> str:
    """A local path counts from the `folder` of annotations, so that both can be moved together."""
    if path is not None and not is_url(path):
        with contextlib.suppress(ValueError):  # Two drives have no path between them.
            path = os.path.relpath(path, folder)
    return digest_of(path)


def stamp_digest(blob: Blob) -> str | None:
    """`None` where nothing is sure to change with the content."""
    return digest_of(blob.stamp()) if blob.has_sure_stamp() else None
