"""What a model gave for each file."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, cast

import numpy as np

from .._base.checks import one_of
from .._base.columns import Coded, Texts
from .._base.nested import Array, Ints
from .._catalog.biofiles import key_of
from .._catalog.entries import PathLike
from .._storage.trees import local_path
from ._saving import draft_of

_FORMAT = "bob.bio.generator outputs"
_VERSION = 1


class Outputs:
    """A row for each file, as :func:`collect` returns it. ``outputs[key]`` takes a key or a file.

    :param keys: The stream's keys, or the files. The rows of one key are averaged.
    :param values: An array or a tensor with a row for each key, or a list of rows. All numbers must be finite.
    """

    def __init__(self, keys: Iterable[Any], values: Any) -> None:
        distinct, codes = Coded.of(map(key_as_text, keys))
        rows = as_numbers(values)
        if not rows.ndim or len(rows) != len(codes):
            raise ValueError(f"There are {len(codes):,} keys, but the values have the shape {rows.shape}.")
        check_finite(rows, Coded(distinct, codes).cell)
        #: The files' keys, as text, in the order in which they first came.
        self.keys: list[str] = list(distinct)
        #: An array with a row for each key.
        self.values: Array = rows if len(distinct) == len(codes) else _means(rows, codes)
        #: What the reports on these outputs must say, such as that the records were drawn at random.
        self.notes: list[str] = []
        self._rows = {key: row for row, key in enumerate(self.keys)}

    def __len__(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys)

    def __contains__(self, key: Any) -> bool:
        return key_as_text(key) in self._rows

    def __getitem__(self, key: Any) -> Array:
        return self.values[self._rows[key_as_text(key)]]

    def __repr__(self) -> str:
        return f"<Outputs of {len(self):,} files, each of shape {self.values.shape[1:]}>"

    def save(self, path: PathLike) -> None:
        """Write the outputs as a NumPy ``.npz`` file, under exactly this name."""
        arrays: dict[str, Any] = {"keys": Texts.of(self.keys).buffer, "notes": np.array(self.notes, str)}
        with draft_of(path) as draft, open(draft, "wb") as file:
            np.savez(file, format=_FORMAT, version=_VERSION, values=self.values, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read saved outputs."""
        name = local_path(path)
        try:
            with open(name, "rb") as file, np.lib.npyio.NpzFile(cast(Any, file), allow_pickle=False) as saved:
                if (saved["format"].item(), saved["version"].item()) != (_FORMAT, _VERSION):
                    raise ValueError(f"it is a file of {saved['format']}, version {saved['version']}")
                keys, values, notes = saved["keys"], saved["values"], saved["notes"]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{name} is not a whole file of outputs, version {_VERSION} ({error}).") from error
        outputs = cls(keys.tobytes().split(b"\0")[:-1], values)
        outputs.notes = notes.tolist()
        return outputs


def key_as_text(key: Any) -> str:
    """Of a key in any framework's form, or of a file."""
    if type(key) is str:
        return key
    if isinstance(key, list | tuple):
        raise TypeError(
            f"A key is a {type(key).__name__}, as a batch of keys is. Join the batches' keys, and their values."
        )
    key = key.numpy() if hasattr(type(key), "numpy") else key
    key = key.item() if isinstance(key, np.ndarray | np.generic) else key
    return str(key) if isinstance(key, int) else key_of(key).decode("utf-8", "surrogateescape")


def as_numbers(values: Any) -> Array:
    """An array of floats, from a tensor of any framework or device, or from a list of such rows."""
    if isinstance(values, list) and values and hasattr(values[0], "detach"):
        values = list(map(as_numbers, values))
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if values.element_size() < 4 else values  # NumPy has no bfloat16.
    array = np.asarray(values)
    if array.dtype.kind in "OUSc":
        raise TypeError(
            f"Outputs must be an array of real numbers, but are a {type(values).__name__} of {array.dtype}."
        )
    return array.astype(np.float32 if array.itemsize <= 4 else np.float64, copy=False)


def check_finite(rows: Array, key_of_row: Any) -> None:
    is_finite = np.isfinite(rows).all(axis=tuple(range(1, rows.ndim)))
    if not is_finite.all():
        key = key_of_row(int(is_finite.argmin()))
        raise ValueError(f"The output for '{key}' holds a NaN or an infinity. Check the model, and that file.")


def _means(rows: Array, codes: Array) -> Array:
    order = np.argsort(codes, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    return np.array([rows[group].mean(axis=0, dtype=np.float64) for group in groups], rows.dtype)


def rows_for(outputs: Outputs, keys: Sequence[str], missing: str) -> Ints:
    """The row of each key, or -1 for one that `missing` lets pass."""
    one_of("missing", missing, ("error", "reject"))
    if not isinstance(outputs, Outputs):
        raise TypeError(f"outputs is a {type(outputs).__name__}. Use collect(...), or Outputs(keys, values).")
    find = outputs._rows.get
    rows = np.fromiter((find(key, -1) for key in keys), np.int64, len(keys))
    absent = np.flatnonzero(rows < 0)
    if len(absent) == len(keys):
        found = f"Theirs are such as '{outputs.keys[0]}'" if len(outputs) else "They are empty"
        raise ValueError(f"The outputs have none of the files' keys, such as '{keys[0]}'. {found}.")
    if len(absent) and missing == "error":
        raise ValueError(
            f"{len(absent):,} of the {len(keys):,} files have no output, such as '{keys[absent[0]]}'. Collect them "
            "all, or pass missing='reject' to count their trials as rejected."
        )
    return rows
