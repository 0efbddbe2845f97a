"""Arrays in .npy and HDF5 files, Bob's saved video containers among them."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np

from .._base.errors import Unreadable, closed_on_failure
from .._storage.blob import Blob, FileBlob
from . import formats
from .limits import check_array_size, check_picture_size
from .npy import NpyRows
from .picture import check_picture_shape, is_picture_shape, picture_size

# HDF5 makes up the parts of an array that were never written, so a tiny file can declare any size. Past the first
# number, an array may be at most so many times as large as its file. That is twice what gzip achieves on zeros.
_ALWAYS_PLAUSIBLE_BYTES = 1 << 27
_MOST_COMPRESSION = 2048
# Each row may become a record, which costs memory however small the row is.
_LEAST_ROW_BYTES = 16


class ArrayFile:
    """An open file. Its rows are read as they are asked for, into arrays that outlive it."""

    def __init__(self, source: str | Blob) -> None:
        blob = FileBlob(source) if isinstance(source, str) else source
        self._data: Any
        self._file: h5py.File | None = None
        #: The frames' numbers, if the file has any.
        self.indices: Sequence[Any] | None = None
        with blob.open() as file:
            head = file.read(formats.HEAD_BYTES)
        if head.startswith(np.lib.format.MAGIC_PREFIX):
            self._data = _open_npy(blob)
        else:
            self._file = _open_hdf5(blob, head)
            with closed_on_failure(self._file):
                self._data, self.indices = _contents(self._file, blob)

        # Where each frame is an array of its own, the first stands for all.
        is_list = isinstance(self._data, list)
        self.shape: tuple[int, ...] = (len(self._data), *self._data[0].shape) if is_list else self._data.shape
        self.dtype: np.dtype[Any] = self._data[0].dtype if is_list else self._data.dtype
        if self._file is not None and self.indices is None and h5py.check_string_dtype(self.dtype):
            self._data = self._data.asstr()

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, row: int) -> Any:
        row_shape = self._data[row].shape if isinstance(self._data, list) else self.shape[1:]
        if is_picture_shape(row_shape):
            check_picture_size(*picture_size(row_shape))
        check_array_size(row_shape, self.dtype.itemsize)
        return _loaded(self._data[row])

    def whole(self) -> Any:
        check_array_size(self.shape, self.dtype.itemsize)
        return np.stack(list(map(_loaded, self._data))) if isinstance(self._data, list) else _loaded(self._data[()])

    def picture(self) -> Any:
        """The whole array, which must be one picture. Its shape is checked before it is read."""
        check_picture_shape(self.shape)
        check_picture_size(*picture_size(self.shape))
        return self.whole()

    def close(self) -> None:
        self._data = None
        if self._file is not None:
            self._file.close()


def _loaded(data: Any) -> Any:
    if isinstance(data, np.memmap):
        return np.array(data)
    return data[()] if isinstance(data, h5py.Dataset) else data


def _open_npy(blob: Blob) -> Any:
    try:
        with np.errstate(over="ignore"):  # NumPy multiplies the declared lengths in 64 bits.
            return NpyRows(blob) if blob.path is None else np.load(blob.path, mmap_mode="r", allow_pickle=False)
    except (ValueError, OverflowError, EOFError) as error:
        if "Python objects" in str(error):
            raise Unreadable("it is a NumPy file of pickled Python objects", formats.PICKLE.remedy) from error
        raise Unreadable(f"it is cut off or damaged: it does not hold the array that it declares ({error})") from error


def _open_hdf5(blob: Blob, head: bytes) -> h5py.File:
    # An HDF5 file may start with a block of other data, as MATLAB's do, so its first bytes cannot rule it out.
    if h5py.is_hdf5(blob.path) if blob.path else formats.HDF5 in map(formats.identify, (head, head[512:])):
        try:
            return h5py.File(blob.path or blob.open(), "r")
        except OSError as error:
            if error.errno is not None:  # The system refused, for example because a writer has locked the file.
                raise
            raise Unreadable(f"it is cut off or damaged ({error})") from error
    found = formats.identify(head)
    if found is formats.PICKLE:
        raise Unreadable(
            "it is a Python pickle, not an array file. Bob's VideoLikeContainer.save writes pickles under such names",
            found.remedy,
        )
    if found is not None:
        remedy = "Give it its true extension." if found.kind in ("image", "video") else found.remedy
        raise Unreadable(f"it is {found.name}, not the array file that its extension promises", remedy)
    raise Unreadable("it is neither an HDF5 file nor a NumPy array file" if head else "it is empty")


def _contents(file: h5py.File, blob: Blob) -> tuple[Any, Sequence[Any] | None]:
    """The array, or a list with one for each frame; and the frames' numbers."""
    names = set(file)
    if names == {"data", "indices"}:
        data, indices = _datasets(file, blob, ["data", "indices"])
        return data, list(indices[()])
    frames = [name.removeprefix("Frame_") for name in names if name.startswith("Frame_")]
    if frames:
        frames.sort(key=lambda name: (0, int(name), "") if name.isdecimal() else (1, 0, name))
        return _datasets(file, blob, [f"Frame_{name}/array" for name in frames]), frames
    name = "array" if isinstance(file.get("array"), h5py.Dataset) else _main_dataset(file)
    (dataset,) = _datasets(file, blob, [name])
    return dataset, None


def _main_dataset(file: h5py.File) -> str:
    """The name of the only dataset, or of the one beside which there are only smaller lists, such as timestamps."""
    shapes: dict[str, tuple[int, ...]] = {}

    def note(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            shapes[name] = node.shape

    file.visititems(note)
    for name in file:
        if isinstance(file.get(name, getlink=True), h5py.ExternalLink):  # A visit passes over these.
            note(name, file.get(name))
    largest = max(shapes, key=lambda name: math.prod(shapes[name]), default="")
    tables = [name for name, shape in shapes.items() if sum(length > 1 for length in shape) > 1]
    if len(shapes) == 1 or tables == [largest]:
        return largest
    found = ", ".join(f"{name!r} of the shape {shape}" for name, shape in itertools.islice(shapes.items(), 8))
    raise Unreadable(
        f"it holds several arrays, and none is named 'array': {found}" if shapes else "it holds no array",
        "Read it with a load_data of your own.",
    )


def _datasets(file: h5py.File, blob: Blob, names: list[str]) -> list[h5py.Dataset]:
    datasets = [file.get(name) for name in names]
    if not all(isinstance(dataset, h5py.Dataset) and dataset.shape is not None for dataset in datasets):
        raise Unreadable(
            f"it holds {sorted(file)}, not one array or one named 'array'", "Read it with a load_data of your own."
        )
    declared = sum(map(_declared_bytes, datasets))
    if declared > _ALWAYS_PLAUSIBLE_BYTES:
        on_disk = sum(map(os.path.getsize, set().union(*map(_files_behind, datasets)))) if blob.path else blob.size()
        if declared > on_disk * _MOST_COMPRESSION:
            raise Unreadable(
                f"it declares {declared:,} bytes of data, but has only {on_disk:,} on disk. "
                f"That is over the limit of {_MOST_COMPRESSION:,} to 1",
                "Check that it was written in full. If it is meant to be sparse, read it with a load_data of your own.",
            )
    return datasets


def _declared_bytes(dataset: h5py.Dataset) -> int:
    rows = dataset.shape[0] if dataset.shape else 1
    return max(math.prod(dataset.shape) * dataset.dtype.itemsize, rows * _LEAST_ROW_BYTES)


def _files_behind(dataset: h5py.Dataset) -> set[str]:
    """A virtual or external dataset keeps its values in other files."""
    own = dataset.file.filename
    others = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    others += [name for name, _offset, _size in dataset.external or ()]
    # HDF5 looks for them beside the file, and in the working directory.
    candidates = {own, *others, *(os.path.join(os.path.dirname(own), name) for name in others)}
    return {os.path.realpath(path) for path in candidates if os.path.isfile(path)}
