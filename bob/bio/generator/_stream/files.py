"""The files of a stream, with their labels and keys."""

import dataclasses
import functools
import hashlib
import numbers
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.errors import BioGeneratorError
from .._base.nested import Ints
from .._catalog.biofiles import as_key, key_of, key_text
from .._catalog.containers import Frame, frame_name
from .._catalog.fingerprint import file_stamp
from .._catalog.labels import By, class_of
from .._catalog.origin import Item


class KeyClash(BioGeneratorError, LookupError):
    pass


def no_label(biofile: Any) -> int:
    return -1


class Labeller:
    """Takes labels as `int`, and warns the first time that drops a fraction or merges two texts."""

    def __init__(self) -> None:
        self._warned = False
        self._spellings: dict[int, str] = {}

    def __call__(self, label: Any, biofile: Any) -> int:
        if type(label) is int:
            return label
        try:
            whole = int(label)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(
                f"The label of '{key_text(key_of(biofile))}' is {label!r}, not a whole number. "
                "LabelMap.fit(biofiles) makes a biofile_to_label that numbers classes."
            ) from None
        if not self._warned and isinstance(label, numbers.Real) and whole != label:
            self._warned = True
            warnings.warn(f"Labels are whole numbers: {label!r} becomes {whole}.", stacklevel=2)
        if not self._warned and isinstance(label, str) and self._spellings.setdefault(whole, label) != label:
            self._warned = True
            warnings.warn(
                f"The labels {self._spellings[whole]!r} and {label!r} both become {whole}. "
                "LabelMap.fit(biofiles) keeps them apart.",
                stacklevel=2,
            )
        return whole


@dataclasses.dataclass(frozen=True)
class Files:
    database: Any
    biofiles: Sequence[Any]
    biofile_to_label: Callable[[Any], Any]
    labeller: Labeller
    labels: Sequence[Any] | None = None  # a subclass's own
    keys: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.biofiles)

    def item(self, file: int) -> Item:
        return Item(self.database, self.biofiles[file])

    def label(self, file: int) -> int:
        biofile = self.biofiles[file]
        return self.labeller(self.biofile_to_label(biofile) if self.labels is None else self.labels[file], biofile)

    def key(self, file: int) -> bytes:
        return key_of(self.biofiles[file]) if self.keys is None else as_key(self.keys[file])

    def classes(self, by: By) -> Ints:
        """A number for each file's class: its label, or its value of `by`."""
        if by is None:
            if self.labels is None and self.biofile_to_label is no_label:
                raise ValueError(
                    "Balanced needs labels. Pass biofile_to_label=LabelMap.fit(biofiles), or Balanced(by=...)."
                )
            return np.fromiter(map(self.label, range(len(self))), np.int64, len(self))
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(class_of(biofile, by), len(seen)) for biofile in self.biofiles], np.int64)

    @functools.cached_property
    def keys_digest(self) -> str:
        digest = hashlib.blake2b(digest_size=8)
        for file in range(len(self)):
            digest.update(self.key(file) + b"\0")
        return digest.hexdigest()

    @functools.cached_property
    def total_bytes(self) -> int:
        return sum(sum(file_stamp(self.item(file).origin.path)[1:2]) for file in range(len(self)))

    @functools.cached_property
    def by_key(self) -> dict[bytes, list[int]]:
        table: dict[bytes, list[int]] = {}
        for file in range(len(self)):
            table.setdefault(self.key(file), []).append(file)
        return table

    def lookup(self, key: Any, has_frame: bool) -> tuple[Any, Frame | None]:
        key = key.numpy() if hasattr(key, "numpy") else key
        key = as_key(key.item() if isinstance(key, np.ndarray | np.generic) else key)
        readings: list[tuple[bytes, Frame | None]] = [(key, None)]
        if has_frame:
            cuts = [at for at, byte in enumerate(key) if byte == ord("_")]
            readings[:0] = [(key[:at], frame_name(key[at + 1 :])) for at in reversed(cuts)]
            readings.sort(key=lambda reading: isinstance(reading[1], str))  # a frame's name is the last resort
        for file_key, frame in readings:
            if files := self.by_key.get(file_key):
                if len(names := dict.fromkeys(str(self.item(file)) for file in files)) > 1:
                    raise KeyClash(f"Several files have one key: {' and '.join(names)}. Rename one of them.")
                return self.biofiles[files[0]], frame
        raise KeyError(f"No file has the key '{key_text(key)}'.")
