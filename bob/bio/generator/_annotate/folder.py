"""The folder that annotations are written to: which file gets which name, and what is there already."""

import contextlib
import json
import os
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

from .._base.errors import Unreadable
from .._catalog.annotations import annotation_names
from .._catalog.inputs import attributes_input
from .._catalog.origin import Item
from .receipts import Receipt, SourceState, digest_of, receipt_path

#: Of a file, in the usual file systems.
_LONGEST_NAME = 255


class AnnotationFolder:
    """Gives each of `biofiles` a JSON file of its own, below `folder`."""

    def __init__(self, folder: Any, database: Any, biofiles: Sequence[Any]) -> None:
        self.path = os.path.abspath(os.path.expanduser(os.fsdecode(folder)))
        #: The numbers of the files, with each file once: Bob's protocols list some several times.
        self.files: list[int] = []
        #: The names that a loader falls back on, but that more than one file would read.
        self._shared: set[str] = set()
        owners: dict[str, int] = {}
        fallbacks: set[str] = set()
        for file, biofile in enumerate(biofiles):
            name, *others = annotation_names(biofile)
            if (owner := owners.setdefault(name, file)) != file:
                _check_is_one_file(Item(database, biofiles[owner]), Item(database, biofile), name)
                continue
            self.files.append(file)
            self._shared.update(fallbacks.intersection(others))
            fallbacks.update(others)
        #: Those that are another file's own name: a.mp4.png would fall back on the annotations of a.mp4.
        self._taken = {name for name in fallbacks if name in owners}

    def existing(self, item: Item) -> str | None:
        """The path of the annotations that a loader would read for this file, if there are any."""
        name, *others = annotation_names(item.biofile)
        if os.path.lexists(path := self._path_of(name)):
            return path
        for other in others:
            if other not in self._taken and os.path.lexists(found := self._path_of(other)):
                if other in self._shared:
                    raise Unreadable(
                        f"{found} may be its annotations, or those of another file with the same key",
                        f"If they are this file's, rename them to {path}.",
                    )
                return found
        return None

    def discard_if_stale(self, item: Item, state_of: Callable[[Item, SourceState], SourceState | None]) -> bool:
        """Delete the annotations that we wrote for a source that has been replaced since. Returns whether it did."""
        path = self._path_of(annotation_names(item.biofile)[0])
        receipt = Receipt.beside(path) if os.path.isfile(path) else None
        if receipt is None or (state := state_of(item, receipt.source)) in (None, receipt.source):
            return False
        assert state is not None
        if state.content == receipt.source.content:
            with contextlib.suppress(OSError):  # This only saves reading the source in the next run.
                receipt._replace(source=state).save(path)
            return False
        if state.location != receipt.source.location:
            raise Unreadable(
                f"{path} was made from another file of the same key, which lay elsewhere",
                "Annotate each database into a folder of its own. If that file is gone, delete its annotations.",
            )
        if digest_of(Path(path).read_bytes()) != receipt.annotations:
            raise Unreadable(
                f"it was replaced after it was annotated, and {path} has been edited",
                f"Delete that to annotate the file again. If it is right, delete {receipt_path(path)} instead.",
            )
        os.remove(path)
        return True

    def write(self, item: Item, annotations: Any, source: SourceState | None) -> bool:
        """Returns whether it was written, which it is not if annotations have appeared there meanwhile."""
        path = Path(self._path_of(annotation_names(item.biofile)[0]))
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only a complete file gets its real name, so a killed run leaves none that would pass for done.
        draft = path.with_name(f".{secrets.token_hex(8)}.draft")
        content = json.dumps(annotations).encode("ascii")
        try:
            with open(draft, "xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if self.existing(item):
                return False
            if source is None:
                receipt_path(str(path)).unlink(missing_ok=True)
            else:
                Receipt(digest_of(content), source).save(str(path))
            draft.replace(path)
            return True
        finally:
            with contextlib.suppress(FileNotFoundError):
                draft.unlink()

    def _path_of(self, name: str) -> str:
        parts = PurePath(name)
        if ".." in parts.parts or parts.anchor:
            raise Unreadable(
                f"its annotations would be {name}.json, which leads out of {self.path}",
                "List the file by a path without '..', below a root that holds it.",
            )
        if len(os.fsencode(parts.name + ".json")) > _LONGEST_NAME:
            raise Unreadable(f"with .json added, its name is over {_LONGEST_NAME} bytes long", "Give it a shorter one.")
        return os.path.join(self.path, name + ".json")


def _check_is_one_file(first: Item, second: Item, name: str) -> None:
    if (first.origin.path or attributes_input(first)) != (second.origin.path or attributes_input(second)):
        raise ValueError(
            f"{first} and {second} are different files, but the annotations of both would be {name}.json. "
            "Annotate each database into a folder of its own, or give the files different keys."
        )
