"""Arrays in .npy and HDF5 files, Bob's saved video containers among them."""

import os
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from .._base.errors import Unreadable, closed_on_failure


class Stored:
    """An open file. Its rows are read as they are asked for, into arrays that outlive it."""

    def __init__(self, path: str) -> None:
        os.stat(path)  # h5py's own error does not carry the name of a missing file
        self._data: Any
        #: The frames' numbers, if the file has any.
        self.indices: Sequence[Any] | None = None
        if path.lower().endswith(".npy"):
            self._file, self._data = None, np.load(path, mmap_mode="r", allow_pickle=False)
            return
        self._file = h5py.File(path, "r")
        with closed_on_failure(self._file):
            self._data, self.indices = _contents(self._file)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, place: int) -> Any:
        return _loaded(self._data[place])

    def whole(self) -> Any:
        return np.stack(list(map(_loaded, self._data))) if isinstance(self._data, list) else _loaded(self._data[()])

    def close(self) -> None:
        self._data = None
        if self._file is not None:
            self._file.close()


def _loaded(data: Any) -> Any:
    if isinstance(data, np.memmap):
        return np.array(data)
    return data[()] if isinstance(data, h5py.Dataset) else data


def _contents(file: h5py.File) -> tuple[Any, Sequence[Any] | None]:
    names = set(file)
    if names == {"data", "indices"}:
        return file["data"], list(file["indices"])
    frames = [name.removeprefix("Frame_") for name in names if name.startswith("Frame_")]
    if frames:
        frames.sort(key=lambda name: (0, int(name), "") if name.isdecimal() else (1, 0, name))
        return [file[f"Frame_{name}/array"] for name in frames], frames
    dataset = file.get(next(iter(names)) if len(names) == 1 else "array")
    if not isinstance(dataset, h5py.Dataset):
        raise Unreadable(
            f"it holds {sorted(names)}, not one array or one named 'array'", "Read it with a load_data of your own."
        )
    return dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset, None
