"""Arrays in .npy and HDF5 files, Bob's saved video containers among them."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from .._base.errors import Unreadable


@dataclasses.dataclass(frozen=True)
class Stored:
    """Data that is read as it is indexed, with its frames' numbers if it has any."""

    data: Any
    indices: Sequence[Any] | None = None

    def whole(self) -> Any:
        if isinstance(self.data, list):
            return np.stack([frame[()] for frame in self.data])
        return np.array(self.data) if isinstance(self.data, np.ndarray) else self.data[()]


@contextlib.contextmanager
def open_arrays(path: str) -> Iterator[Stored]:
    os.stat(path)  # h5py's own error does not carry the name of a missing file
    if path.lower().endswith(".npy"):
        yield Stored(np.load(path, mmap_mode="r", allow_pickle=False))
        return
    with h5py.File(path, "r") as file:
        yield _contents(file)


def _contents(file: h5py.File) -> Stored:
    names = set(file)
    if names == {"data", "indices"}:
        return Stored(file["data"], list(file["indices"]))
    frames = [name.removeprefix("Frame_") for name in names if name.startswith("Frame_")]
    if frames:
        frames.sort(key=lambda name: (0, int(name), "") if name.isdecimal() else (1, 0, name))
        return Stored([file[f"Frame_{name}/array"] for name in frames], frames)
    dataset = file.get(next(iter(names)) if len(names) == 1 else "array")
    if not isinstance(dataset, h5py.Dataset):
        raise Unreadable(
            f"it holds {sorted(names)}, not one array or one named 'array'", "Read it with a load_data of your own."
        )
    return Stored(dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)
