"""An .npy file that cannot be mapped into memory, because it lies in an archive or on a server."""

import functools
import math
from typing import Any

import numpy as np

from .._base.nested import Array
from .._storage.blob import Blob
from .limits import check_array_size


class NpyRows:
    """Reads one row at a time, or with `[()]` the whole array. Its errors are those of `np.load`."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        with blob.open() as file:
            is_version_1 = np.lib.format.read_magic(file) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read_header(file)
            self._start = file.tell()
        if self.dtype.hasobject:
            raise ValueError("it holds Python objects")
        if self._start + math.prod(self.shape) * self.dtype.itemsize > blob.size():
            raise ValueError("its data ends early")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __getitem__(self, row: Any) -> Any:
        if row == ():
            return self._whole()[()]
        # In Fortran's order, a row is spread over the whole file.
        return self._kept_whole[row].copy() if self._is_fortran else self._read(self.shape[1:], row)[()]

    @functools.cached_property
    def _kept_whole(self) -> Array:
        return self._whole()

    def _whole(self) -> Array:
        check_array_size(self.shape, self.dtype.itemsize)
        return self._read(self.shape[::-1]).T if self._is_fortran else self._read(self.shape)

    def _read(self, shape: tuple[int, ...], skipped: int = 0) -> Array:
        array = np.empty(shape, self.dtype)
        with self._blob.open() as file:
            file.seek(self._start + skipped * array.nbytes)
            file.readinto(array.reshape(-1).view(np.uint8).data)
        return array
