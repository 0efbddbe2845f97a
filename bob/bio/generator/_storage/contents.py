"""Tells by its bytes whether a file is the same, where its stamp says that it may not be."""

import hashlib
import json

from .._base.memo import RecentMemo
from .blob import Blob, FrameFolder

_DIGESTS, _ENTRY_BYTES = RecentMemo(8 << 20), 512


def content_digest(blob: Blob) -> str:
    """Caches and the receipts of annotations store it."""
    if isinstance(blob, FrameFolder):
        return hashlib.sha256(json.dumps(list(map(content_digest, blob.frames))).encode()).hexdigest()
    with blob.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]


def remembered_digest(blob: Blob) -> str:
    """As `content_digest`, but once for the many items that may lie in one file."""
    stamp = blob.stamp()
    if (digest := _DIGESTS.get(stamp)) is None:
        _DIGESTS.offer(stamp, digest := content_digest(blob), _ENTRY_BYTES)
    return digest
