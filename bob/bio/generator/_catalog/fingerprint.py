"""The one answer to whether a file's records may have changed."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

from .._storage.blob import Blob
from .inputs import Inputs
from .origin import Item


class Fingerprint:
    """The conclusions from a reader's `Inputs` for one item. It is made anew whenever the file is looked at."""

    __slots__ = ("_answered", "_parts", "digest", "is_decoded_by_us", "item")

    def __init__(self, item: Item, inputs: Inputs) -> None:
        self.item, (self._parts, self.is_decoded_by_us) = item, inputs
        self._answered = None if any(map(callable, self._parts)) else self._parts
        #: It changes when the records may have.
        self.digest: bytes
        if self._answered is not None or item.stats is None:
            self.digest = self.digest_by(_stamp)
        else:
            # What only the user's code can tell is asked once in a run, and again when another part has changed.
            others = digest([part for part in self._parts if not callable(part)], 8, _stamp)
            self.digest = item.stats.remembered_fingerprint(item.number, others, lambda: self.digest_by(_stamp))

    @property
    def runs_users_code(self) -> bool:
        """Whether the records depend on code or files that no fingerprint can see."""
        video = self.item.origin.video
        return not self.is_decoded_by_us or bool(video and video.transform)

    def digest_by(self, describe_blob: Callable[[Blob], Any]) -> bytes:
        if self._answered is None:
            self._answered = tuple(part() if callable(part) else part for part in self._parts)
        return digest(self._answered, 16, describe_blob)

    def blobs(self) -> list[Blob]:
        """The files that are read."""
        found: list[Blob] = []
        self.digest_by(found.append)
        return found

    def has_sure_stamps(self) -> bool:
        """Whether `digest` is sure to change with the files' bytes, so that it may be relied on in a later run."""
        return all(blob.has_sure_stamp() for blob in self.blobs())


def digest(value: Any, size: int, describe_blob: Callable[[Blob], Any] | None = None) -> bytes:
    text = json.dumps(value, sort_keys=True, default=describe_blob)
    return hashlib.blake2b(text.encode(), digest_size=size).digest()


def _stamp(blob: Blob) -> Any:
    return blob.stamp()
