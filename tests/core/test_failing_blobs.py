"""Trouble with the place where a file lies is never taken for a fault of the file."""

import contextlib
import io
import itertools

import h5py
import numpy as np
import pytest
from media import picture, write_numbered, write_video
from PIL import Image

from bob.bio.generator import BioGeneratorError, LoadImage, LoadVideo
from bob.bio.generator._catalog.origin import Item
from bob.bio.generator._readers.protocol import Epoch
from bob.bio.generator._storage.blob import Blob, FrameFolder

pytestmark = pytest.mark.filterwarnings("error")


class Trouble(BioGeneratorError):
    pass


class Flaky(Blob):
    """Its read number `failing` fails, and with `lasts` so do all after it. Reads are short, so that they are many."""

    def __init__(self, path, failing=None, lasts=False):
        self._name, self._content = path.name, path.read_bytes()
        self._failing, self._lasts, self._reads = failing, lasts, itertools.count()
        self.has_failed = False

    def __str__(self):
        return self._name

    def open(self):
        return io.BufferedReader(_FlakyFile(self._content, self._count_read), 1024)

    def size(self):
        return len(self._content)

    def stamp(self):
        return self._name, self._failing, self._lasts

    def _count_read(self):
        if next(self._reads) == self._failing or (self._lasts and self.has_failed):
            self.has_failed = True
            raise Trouble("The server is down.")


class _FlakyFile(io.RawIOBase):
    def __init__(self, content, on_read):
        self._file, self._on_read = io.BytesIO(content), on_read
        self.seek, self.tell = self._file.seek, self._file.tell

    def readable(self):
        return True

    def seekable(self):
        return True

    def readinto(self, buffer):
        self._on_read()
        return self._file.readinto(memoryview(buffer)[:16384])


def noise(number):
    return picture(number) ^ np.random.default_rng(number).integers(64, size=(48, 96, 3), dtype=np.uint8)


def write(path):
    frames = [noise(number) for number in range(16)]
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("camera/color", data=frames[:4], chunks=(1, 48, 96, 3), compression="gzip")
            file["camera/times"] = range(4)
    elif path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            for number in range(3):
                file[f"Frame_{number}/array"] = frames[number]
    elif path.suffix == ".npy":
        np.save(path, frames[:4])
    elif path.suffix in (".png", ".jpg", ".tif"):
        Image.fromarray(frames[0]).save(path)
    elif path.suffix == ".mjpeg":
        write_video(path, frames, "mjpeg", pixel_format="yuvj420p")
    elif path.suffix == ".gif":
        write_video(path, frames, "gif", pixel_format="rgb8")
    else:
        write_video(path, frames, options={"g": "4", "bf": "2", "qp": "4"})
    return path


def check_every_read(path, load, lasts):
    expected = load(Flaky(path))
    for failing in itertools.count():
        blob = Flaky(path, failing, lasts)
        try:
            found = load(blob)
        except Trouble as error:
            assert str(error) == "The server is down."
        else:
            assert not blob.has_failed, failing
            assert failing and np.array_equal(found, expected)
            return


@pytest.mark.parametrize("lasts", [False, True])
@pytest.mark.parametrize("options", [{}, {"max_number_of_frames": 2}], ids=["all", "seeking"])
@pytest.mark.parametrize(
    "kind", ["mp4", "mkv", "ts", "avi", "flv", "nut", "h264", "mjpeg", "gif", "h5", "hdf5", "npy", "png", "jpg"]
)
def test_a_failed_read_of_a_video_passes_through(tmp_path, capfd, kind, options, lasts):
    path = write(tmp_path / f"a.{kind}")
    check_every_read(path, lambda blob: LoadVideo(source=lambda _: blob, **options)(None, "a"), lasts)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("kind", ["png", "jpg", "tif"])
def test_a_failed_read_of_an_image_passes_through(tmp_path, kind):
    path = write(tmp_path / f"a.{kind}")
    check_every_read(path, lambda blob: LoadImage(source=lambda _: blob)(None, "a"), False)
    check_every_read(path, lambda blob: LoadVideo(source=lambda _: FrameFolder("a", [blob] * 2))(None, "a"), False)


@pytest.mark.parametrize("kind", ["mp4", "ts", "h264"])
def test_a_video_is_neither_damaged_nor_shorter_after_a_failed_read(tmp_path, kind):
    path = write_numbered(tmp_path / f"a.{kind}", 16, options={"g": "4", "qp": "0"})
    for failing in itertools.count():
        blob = Flaky(path, failing)
        reader = LoadVideo(source=lambda _, blob=blob: blob)._reader(True)
        with contextlib.suppress(Trouble), reader.open(Item(None, "a"), Epoch()) as cursor:
            for number in range(16):
                with contextlib.suppress(Trouble):
                    assert [frame for frame, _ in cursor.read([number])] == [number]
        if not blob.has_failed:
            return
