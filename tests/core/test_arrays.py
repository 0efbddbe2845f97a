"""Stored arrays that declare too much, hold other types, or are no arrays."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
from media import cut_off, picture

from bob.bio.generator import BioGenerator, Box, LoadError, LoadImage, LoadVideo

EVERY_WAY = [(None, False), (None, True), (LoadImage(size=8), False), (LoadVideo(size=8), False), (LoadVideo(), True)]


def refused_in_every_way(path, words):
    tracemalloc.start()
    try:
        for load_data, multiple_samples in EVERY_WAY:
            with pytest.raises(LoadError, match=words):
                BioGenerator(None, [path], load_data, multiple_samples=multiple_samples)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "shapes",
    [
        {"array": (30_000, 30_000)},
        {"array": (1_000_000, 3, 64, 64)},
        {"array": (100_000_000,)},
        {"data": (2, 3, 8, 8), "indices": (1 << 32,)},
        {f"Frame_{number}/array": (5000, 5000) for number in range(40)},
    ],
)
def test_a_tiny_hdf5_file_that_declares_a_huge_array_is_refused(tmp_path, shapes):
    with h5py.File(path := tmp_path / "a.hdf5", "w") as file:
        for name, shape in shapes.items():
            file.create_dataset(name, shape, "u1", chunks=True)
    refused_in_every_way(path, r"declares [\d,]+ bytes.*over the limit")


@pytest.mark.parametrize("shape", [(30_000, 30_000), (1 << 40, 1 << 40)])
def test_a_tiny_npy_file_that_declares_a_huge_array_is_refused(tmp_path, shape):
    with open(path := tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    refused_in_every_way(path, "does not hold the array that it declares")


def test_arrays_past_the_limits_are_refused_before_they_are_read(tmp_path):
    # These files have their full length, but take no room on disk.
    np.lib.format.open_memmap(path := tmp_path / "a.npy", "w+", "u1", (20_000, 20_000))
    with pytest.raises(LoadError, match="over the limit of 134,217,728 pixels"):
        BioGenerator(None, [path], LoadImage(size=8))
    np.lib.format.open_memmap(path := tmp_path / "b.npy", "w+", "u1", (50, 20_000, 20_000))
    with pytest.raises(LoadError, match="over the limit of 134,217,728 pixels"):
        BioGenerator(None, [path], LoadVideo(size=8), multiple_samples=True)
    with pytest.raises(LoadError, match=r"over the limit of 16 GiB.*multiple_samples=True"):
        BioGenerator(None, [path])


def test_a_large_compressed_or_virtual_array_is_read_by_frame(tmp_path):
    with h5py.File(tmp_path / "zeros.h5", "w") as file:
        frames = file.create_dataset("array", (140, 1000, 1000), "u1", chunks=(1, 1000, 1000), compression="gzip")
        for number in range(len(frames)):
            frames[number] = np.zeros((1000, 1000), np.uint8)
    layout = h5py.VirtualLayout((140, 1000, 1000), "u1")
    layout[:] = h5py.VirtualSource("zeros.h5", "array", (140, 1000, 1000))
    with h5py.File(tmp_path / "virtual.h5", "w") as file:
        file.create_virtual_dataset("array", layout, fillvalue=1)
    for name in ("zeros.h5", "virtual.h5"):
        assert not next(BioGenerator(None, [tmp_path / name], multiple_samples=True)())[0].any()


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_are_named_and_never_opened(tmp_path):
    trap = Trap(tmp_path / "unpickled")
    (path := tmp_path / "a.h5").write_bytes(pickle.dumps({"data": [trap, None], "indices": [0, 1]}))
    refused_in_every_way(path, r"it is a Python pickle.*VideoLikeContainer.save.*load_data")
    np.save(path := tmp_path / "a.npy", np.array([trap]), allow_pickle=True)
    refused_in_every_way(path, "pickled Python objects")
    assert not trap.path.exists()


def test_only_a_damaged_array_file_is_called_damaged(tmp_path):
    with open(path := tmp_path / "a.npy", "wb") as file:
        np.savez(file, first=picture(1))
    refused_in_every_way(path, r"it is a NumPy .npz archive.*numpy.load")
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["array"] = picture(1)
    cut_off(path)
    refused_in_every_way(path, "cut off or damaged")


def test_hdf5_strings_and_scalars(tmp_path):
    for value in ("text", 2.5):
        with h5py.File(path := tmp_path / "a.h5", "w") as file:
            file["array"] = value
        assert next(BioGenerator(None, [path])())[0] in (value, str(value).encode())


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "i8", "u4", ">u2", "u2", "u1"])
def test_only_bits_changes_the_type_of_an_array(tmp_path, dtype):
    pixels = picture(1).transpose(2, 0, 1)
    stored = (pixels.astype(int) * (257 if "u2" in dtype else 1)).astype(dtype)
    np.save(image := tmp_path / "image.npy", stored)
    np.save(video := tmp_path / "video.npy", stored[None])
    for data in (LoadImage(bits=8)(None, image), LoadVideo(bits=8)(None, video)[0]):
        assert data.dtype == np.uint8
        assert np.array_equal(data, pixels)
    gray = LoadImage(color="gray")(None, image)
    assert gray.dtype == LoadImage()(None, image).dtype == stored.dtype
    assert np.abs(gray - np.tensordot([0.299, 0.587, 0.114], stored, 1)).max() < 0.51
    assert np.array_equal(LoadVideo(color="rgb")(None, video)[0], stored)


@pytest.mark.parametrize(
    ("values", "words"), [([0, 0.5, 1], "black picture"), ([-9, 9, 9], "outside"), ([np.nan], "nan")]
)
def test_8_bits_do_not_guess_the_range_of_floats(tmp_path, values, words):
    np.save(path := tmp_path / "a.npy", np.array([values], float))
    with pytest.raises(LoadError, match=f"{words}.*Leave bits unset"):
        LoadImage(bits=8)(None, path)


FRAMES = np.random.default_rng(0).integers(256, size=(5, 3, 10, 12), dtype=np.uint8)


def write_hdf5(path, datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


@pytest.mark.parametrize("options", [{}, {"layout": "HWC"}, {"color": "rgb", "size": 7}, {"crop": Box(1, 2, 5, 6)}])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("axis", [1, 3])
def test_channels_may_come_first_or_last(tmp_path, axis, channels, options):
    def load(frames):
        np.save(tmp_path / "video.npy", frames)
        image = write_hdf5(tmp_path / "image.h5", {"array": frames[2]})
        return LoadVideo(**options)(None, tmp_path / "video.npy"), LoadImage(**options)(None, image)

    expected, _ = load(FRAMES if channels == 3 else FRAMES[:, 0])
    video, image = load(np.moveaxis(FRAMES[:, :channels], 1, axis))
    assert np.array_equal(video, expected) and np.array_equal(image, expected[2])


@pytest.mark.parametrize(
    ("load", "shape", "words"),
    [
        (LoadImage(), (3, 8, 3), "first axis or the last"),
        (LoadVideo(), (5, 1, 8, 3), "first axis or the last"),
        (LoadVideo(), (10, 12, 3), "one picture with its channels last"),
        (LoadVideo(), (5, 10, 12, 4), "1 or 3 channels"),
    ],
)
def test_axes_are_never_guessed(tmp_path, load, shape, words):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    with pytest.raises(LoadError, match=words):
        load(None, tmp_path / "a.npy")


@pytest.mark.parametrize(
    "datasets",
    [
        {"camera/color": FRAMES},
        {"frames": FRAMES, "timestamps": np.arange(5.0), "fps": 25},
        {"a/b/frames": FRAMES, "a/times": np.zeros((5, 1)), "serial": "x"},
        {"array": FRAMES, "depth": FRAMES[:, 0]},
        {"link": h5py.ExternalLink("other.h5", "frames")},
    ],
)
def test_the_frames_of_an_hdf5_file_are_found(tmp_path, datasets):
    write_hdf5(tmp_path / "other.h5", {"frames": FRAMES})
    path = write_hdf5(tmp_path / "a.h5", datasets)
    assert np.array_equal(LoadVideo()(None, path), FRAMES)
    assert np.array_equal(next(BioGenerator(None, [path])())[0], FRAMES)


@pytest.mark.parametrize(
    ("datasets", "words"),
    [
        ({"camera/color": FRAMES, "camera/depth": FRAMES[:, 0]}, r"'camera/color' of the shape \(5, 3.*'camera/depth'"),
        ({"signal": np.zeros(100), "calibration": np.eye(3)}, "several arrays"),
        ({}, "no array"),
    ],
)
def test_an_hdf5_file_with_no_clear_array_says_what_it_holds(tmp_path, datasets, words):
    refused_in_every_way(write_hdf5(tmp_path / "a.h5", datasets), words)
