"""From what users give as a source to a `Blob`."""

import os
from typing import Any

import numpy as np

from .._base.errors import Unreadable
from .blob import Blob, BytesBlob, FileBlob

_LONGEST_PATH = 4096
_SIGNATURES_WITHOUT_NUL = (b"YUV4MPEG2", *(b"P%d%c" % (kind, space) for kind in range(1, 7) for space in b" \n\r"))


def as_blob(source: Any, name: str | None = None) -> Blob:
    """`source` is a path, encoded bytes, a binary file object, or a `Blob`. Warnings call bytes by `name`."""
    if isinstance(source, str | os.PathLike):
        return FileBlob(os.fsdecode(source))
    if isinstance(source, Blob):
        return source
    if isinstance(source, np.ndarray):
        return as_blob(source.tobytes() if source.dtype == np.uint8 else source.item(), name)
    if isinstance(source, bytes):
        return FileBlob(os.fsdecode(source)) if _is_path(source) else BytesBlob(source, name)
    if isinstance(source, bytearray | memoryview):
        return BytesBlob(bytes(source), name)
    if hasattr(source, "read"):
        if hasattr(source, "seekable") and source.seekable():
            source.seek(0)
        if isinstance(encoded := source.read(), bytes):
            return BytesBlob(encoded, name)
    raise Unreadable(f"its source is a {type(source).__name__}", "Give a path, encoded bytes or a binary file object.")


def _is_path(source: bytes) -> bool:
    """tf.data hands paths over as bytes too. Unlike an encoded file, a path is short and holds no NUL."""
    if not 0 < len(source) < _LONGEST_PATH or b"\0" in source:
        return False
    return not source.startswith(_SIGNATURES_WITHOUT_NUL) or os.path.exists(source)
