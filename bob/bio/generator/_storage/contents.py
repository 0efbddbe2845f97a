"""Tells by its bytes whether a file is the same, where its stamp says that it may not be."""

import hashlib
import json

from .blob import Blob, FrameFolder


def content_digest(blob: Blob) -> str:
    """Caches and the receipts of annotations store it."""
    if isinstance(blob, FrameFolder):
        return hashlib.sha256(json.dumps(list(map(content_digest, blob.frames))).encode()).hexdigest()
    with blob.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[arg-type]
