"""A database that is one RecordIO file."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.columns import Coded, Decimals
from .._base.nested import Ints
from .._storage.blob import Blob
from .._storage.column_files import Columns, remembered
from .._storage.listed import ListedSource
from .._storage.parts import Source
from .._storage.recordio import RecordImage, list_records
from .._storage.trees import named_errors, source_at
from .._storage.urls import moved_to, place_of
from .entries import Database, DatabaseRoot, Entry, PathLike
from .entry_table import IDENTITY, EntryTable
from .tables import LazyFiles

# Raise this when a correction changes what a file is found to hold.
_LISTING_REVISION = 1


class RecordIODatabase(Database):
    """The images in InsightFace's ``train.rec``, read without MXNet.

    A file's key is its record's number, and its identity the record's label, as text. The first use reads the file
    through once, and keeps what it learnt in the index folder.

    :param path: The ``.rec`` file, or a folder with a ``train.rec``, as a path or an fsspec URL. The ``.idx`` file of
        the same name lies beside it.
    :param annotations: A local folder of Bob's JSON annotations, named by the keys.
    """

    def __init__(self, path: PathLike, annotations: PathLike | None = None) -> None:
        given = place_of(path)
        stem, extension = os.path.splitext(given)
        if extension.lower() not in (".rec", ".idx") and not os.path.isfile(given):
            stem, extension = f"{given.rstrip('/')}/train", ""
        rec_name, idx_name = (stem + (one.upper() if extension.isupper() else one) for one in (".rec", ".idx"))
        try:
            rec, idx = source_at(moved_to(given, rec_name)), source_at(moved_to(given, idx_name))
        except FileNotFoundError as error:
            raise FileNotFoundError(
                f"There is no file {error.filename}. RecordIODatabase needs a .rec and, beside it, the .idx that came "
                "with it."
            ) from None
        except NotADirectoryError:
            raise FileNotFoundError(
                f"{rec_name} leads through a file. A .rec is not read inside an archive, so unpack it and its .idx."
            ) from None
        with named_errors(rec.name):
            stored = _listed(rec, idx)
        if not len(stored.arrays["codes"]):
            raise ValueError(f"{rec.name} holds no image. Check that it is the training set.")
        root = DatabaseRoot.at(rec.name, annotations)
        super().__init__(root, LazyFiles(_RecordTable(root, stored, _Records(rec, idx, stored))))


def _listed(rec: Source, idx: Source) -> Columns:
    key = rec.index_key() and idx.index_key() and ["rec", _LISTING_REVISION, rec.index_key(), idx.index_key()]
    return remembered(key, lambda: list_records(rec, idx))


def _listed_again(idx_path: str, rec: Source) -> Columns:
    return _listed(rec, source_at(idx_path))


class _Records:
    """Where the images lie."""

    def __init__(self, rec: Source, idx: Source, stored: Columns) -> None:
        self._rec = ListedSource(rec, functools.partial(_listed_again, idx.name), stored.checksum())
        self._stored = stored

    def blob(self, member: int) -> Blob:
        arrays, rec = self._stored.arrays, self._rec.as_listed()
        name = f"{rec.name}/{arrays['numbers'].item(member)}"
        return RecordImage(rec, name, arrays["starts"].item(member), arrays["lengths"].item(member))

    def total_bytes(self, members: Ints) -> int:
        return int(self._stored.arrays["lengths"][members].sum())


class _RecordTable(EntryTable):
    """Its keys and identities are numbers, which take a fraction of the memory of their text."""

    has_distinct_keys = True

    def file(self, row: int) -> Entry:
        return Entry.of_row(self, row, self._keys[row], "")

    @functools.cached_property
    def _keys(self) -> Decimals:
        return Decimals(self._stored.arrays["numbers"])

    @functools.cached_property
    def _columns(self) -> dict[str, Coded]:
        labels = self._stored.arrays["labels"]
        texts: Sequence[Any] = Decimals(labels.astype(np.int32))
        if (labels % 1).any():
            texts = [np.format_float_positional(label, trim="-") for label in labels]
        return {IDENTITY: Coded(texts, self._stored.arrays["codes"])}
