"""Files that are either whole or absent."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from .._catalog.entries import PathLike
from .._storage.trees import local_path


@contextlib.contextmanager
def draft_of(path: PathLike) -> Iterator[Path]:
    """A file to write, which then becomes `path`. So no run leaves half the scores, and all ranks may save at once."""
    target = Path(local_path(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to save {target.name} in. Make it first.")
    draft = target.with_name(f"{target.name}.{secrets.token_hex(8)}.tmp")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
