"""Which files a stream has, with their keys, labels and record counts."""

import collections
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.columns import Coded
from .._base.errors import BioGeneratorError
from .._base.nested import Ints
from .biofiles import as_key, key_of, key_text, keys_of
from .containers import Frame, frame_name
from .labeller import Labeller, no_label
from .labels import By, classes_of, labels_in_column
from .origin import Item, total_bytes_of
from .stats import FileStats
from .tables import LazyFiles

_KEYS_AT_ONCE = 1 << 16


class KeyClash(BioGeneratorError, LookupError):
    """Several files have the key that was looked up."""


@dataclasses.dataclass(frozen=True)
class Catalog:
    """The files, numbered from 0. All later stages know a file by that number alone, and ask here for the rest."""

    database: Any
    biofiles: Sequence[Any]
    biofile_to_label: Callable[[Any], Any]
    labeller: Labeller
    stats: FileStats
    #: Set where a subclass of `BioGenerator` overrides the property of that name.
    labels: Sequence[Any] | None = None
    keys: Sequence[Any] | None = None

    def __len__(self) -> int:
        return len(self.biofiles)

    def item(self, file: int) -> Item:
        return Item(self.database, self.biofiles[file], file, self.stats)

    def label(self, file: int) -> int:
        if self.labels is not None:
            return self.labeller.as_int(self.labels[file], self.biofiles[file])
        return self.labeller.label(self.biofile_to_label, self.biofiles[file])

    def labels_of(self, files: Sequence[int]) -> list[int]:
        if self.labels is None and self.biofile_to_label is no_label:
            return [no_label(None)] * len(files)
        if (column := self._label_column) is not None:
            return np.asarray(column.values)[column.codes[np.asarray(files, np.int64)]].tolist()
        return [self.label(file) for file in files]

    @functools.cached_property
    def _label_column(self) -> Coded | None:
        return labels_in_column(self.biofiles, self.biofile_to_label) if self.labels is None else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_label_column", "earlier_listings")}

    def key(self, file: int) -> bytes:
        return key_of(self.biofiles[file]) if self.keys is None else as_key(self.keys[file])

    def keys_of(self, files: Sequence[int]) -> list[bytes]:
        return keys_of(self.biofiles, files) if self.keys is None else [self.key(file) for file in files]

    def skipped_keys(self) -> list[bytes]:
        return [self.key(file) for file in self.stats.skipped()]

    def classes(self, by: By) -> Coded:
        """Each file's value of `by`, or else its label. Of labels, two may be alike, and some may be of no file."""
        if by is not None:
            return classes_of(self.biofiles, by)
        if self.labels is None and self.biofile_to_label is no_label:
            raise ValueError(
                "Balanced needs labels. Pass biofile_to_label=LabelMap.fit(biofiles), or Balanced(by=...)."
            )
        return self._label_column or Coded.of(map(self.label, range(len(self))))

    @functools.cached_property
    def keys_digest(self) -> str:
        digest = hashlib.blake2b(digest_size=8)
        if isinstance(self.biofiles, LazyFiles) and self.keys is None:
            pieces = self.biofiles.joined_keys()
        else:
            pieces = (self.key(file) + b"\0" for file in range(len(self)))
        for piece in pieces:
            digest.update(piece)
        return digest.hexdigest()

    @functools.cached_property
    def earlier_listings(self) -> Ints | None:
        """For each file, how many before it have its key. `None` if no key repeats."""
        if isinstance(self.biofiles, LazyFiles) and self.keys is None and self.biofiles.has_distinct_keys():
            return None
        # Hashes find the suspects without holding millions of keys.
        chunks = (range(len(self))[start : start + _KEYS_AT_ONCE] for start in range(0, len(self), _KEYS_AT_ONCE))
        hashes = np.concatenate([np.fromiter(map(hash, self.keys_of(chunk)), np.int64) for chunk in chunks])
        ordered = np.sort(hashes)
        if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            return None
        suspects = np.flatnonzero(np.isin(hashes, repeated)).tolist()
        listings, seen = np.zeros(len(self), np.int64), collections.Counter[bytes]()
        for file, key in zip(suspects, self.keys_of(suspects), strict=True):
            listings[file] = seen[key]
            seen[key] += 1
        return listings

    @functools.cached_property
    def total_bytes(self) -> int:
        return total_bytes_of(self.database, self.biofiles, range(len(self)))

    @functools.cached_property
    def by_key(self) -> dict[bytes, list[int]]:
        table: dict[bytes, list[int]] = {}
        for file, key in enumerate(self.keys_of(range(len(self)))):
            table.setdefault(key, []).append(file)
        return table

    def lookup(self, key: Any, has_frame: bool) -> tuple[Any, Frame | None]:
        """The biofile and the frame of a record's key. Both a file's key and a frame's name may hold underscores."""
        key = key.numpy() if hasattr(key, "numpy") else key
        key = as_key(key.item() if isinstance(key, np.ndarray | np.generic) else key)
        readings: list[tuple[bytes, Frame | None]] = [(key, None)]
        if has_frame:
            cuts = [at for at, byte in enumerate(key) if byte == ord("_")]
            readings[:0] = [(key[:at], frame_name(key[at + 1 :])) for at in reversed(cuts)]
            # Few frames have a name instead of a number, so those readings are tried last.
            readings.sort(key=lambda reading: isinstance(reading[1], str))
        for file_key, frame in readings:
            if files := self.by_key.get(file_key):
                if len(names := dict.fromkeys(str(self.item(file)) for file in files)) > 1:
                    raise KeyClash(f"Several files have one key: {' and '.join(names)}. Rename one of them.")
                return self.biofiles[files[0]], frame
        raise KeyError(f"No file has the key '{key_text(key)}'.")
