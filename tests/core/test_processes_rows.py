"""Records are the same whether a cursor writes them into their row, they are copied there, or they have none."""

import collections
import contextlib
import io
import os
import zipfile

import numpy as np
import pytest
from PIL import Image
from streams import exact, unbatched

from bob.bio.generator import BioGenerator, Box, FolderDatabase, LoadImage
from bob.bio.generator._base.errors import Unreadable
from bob.bio.generator._base.nested import leaves
from bob.bio.generator._catalog.origin import Item
from bob.bio.generator._readers.protocol import Epoch

pytestmark = pytest.mark.skipif(os.name != "posix", reason="starts worker processes")

SHAPE = 24, 24


def encoded(seed, shape=SHAPE, mode="RGB", format="JPEG", **options):
    pixels = np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype=np.uint8)
    with io.BytesIO() as file:
        Image.fromarray(pixels).convert(mode).save(file, format, **options)
        return file.getvalue()


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(1, exif=exif)


ODD_FILES = {
    "turned.jpg": turned(),
    "gray.jpg": encoded(2, mode="L"),
    "cmyk.jpg": encoded(3, mode="CMYK"),
    "smaller.jpg": encoded(4, (16, 24)),
    "as_many_pixels.jpg": encoded(5, (12, 48)),
    "png.jpg": encoded(6, format="PNG"),
    "cut.jpg": encoded(7)[:-200],
    "empty.jpg": b"",
    "jpeg.npy": encoded(8),
}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """A task has 32 files here. Each odd file lies in the middle of one, after some plain files."""
    folder, found = tmp_path_factory.mktemp("jpegs"), []
    for name, content in ODD_FILES.items():
        for number in range(32):
            found.append(path := folder / (name if number == 5 else f"{len(found)}.jpg"))
            path.write_bytes(content if number == 5 else encoded(len(found), progressive=number % 2))
    return [*map(str, found), str(folder / "missing.jpg")]


def test_jpegs_that_go_straight_into_their_rows(paths):
    loaders = [
        LoadImage(),
        LoadImage(layout="HWC", upright=False),
        LoadImage(SHAPE, layout="HWC", color="rgb"),
        LoadImage(SHAPE, color="rgb"),
        LoadImage(SHAPE, layout="HWC", crop=Box(2, 2, 20, 20)),
        LoadImage(color="gray"),
    ]
    expected, gen = (BioGenerator(None, paths, loaders[0], on_error="skip", processes=count) for count in (0, 2))
    for loader in loaders:
        gen.load_data = expected.load_data = loader
        assert exact(gen()) == exact(expected())
        assert len(gen.skipped) == len(expected.skipped) == 4


def goes_into(row, loader, database, file):
    with contextlib.suppress(Unreadable, OSError, ValueError):
        cursor = loader._reader(False).open(Item(database, file), Epoch())
        return next(cursor.read_into([0], [row]))[1] is row
    return False


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_only_plain_jpegs_are_decoded_into_their_row(paths, layout):
    loader, memory = LoadImage(layout=layout), np.zeros((2, *SHAPE, 3), np.uint8)
    batch = memory.transpose(0, 3, 1, 2) if layout == "CHW" else memory
    left = []
    for path in paths:
        if goes_into(batch[1], loader, None, path):
            assert np.array_equal(batch[1], loader(None, path))
        else:
            left.append(os.path.basename(path))
    assert left == [*ODD_FILES, "missing.jpg"]
    assert not memory[0].any()


def test_the_members_of_an_archive_are_decoded_into_their_row_too(tmp_path):
    with zipfile.ZipFile(tmp_path / "faces.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("one/face.jpg", encoded(0))
        archive.writestr("other/face.jpg", encoded(1))
    database, loader = FolderDatabase(tmp_path / "faces.zip"), LoadImage(layout="HWC")
    file, batch = database.objects()[1], np.zeros((1, *SHAPE, 3), np.uint8)
    assert goes_into(batch[0], loader, database, file)
    assert np.array_equal(batch[0], loader(database, file))


def test_records_of_varying_length_stay_valid_while_they_are_held():
    def load(database, name):
        return np.random.default_rng(int(name)).random(3000 + 53 * (int(name) % 50))

    def read(processes):
        names, options = list(map(str, range(300))), {"shape": (None,), "shuffle": True, "memory": 4_000_000}
        gen = BioGenerator(None, names, load, processes=processes, **options)
        held = list(gen())
        padded = [(data["data"], labels, keys) for data, labels, keys in gen.batches(7, pad=0)]
        return exact(held), exact(unbatched(padded))

    assert read(2) == read(0)


@pytest.mark.parametrize("reuses_buffer", [False, True])
def test_loose_records_keep_their_types(reuses_buffer):
    Pair = collections.namedtuple("Pair", "one other")
    buffer = np.zeros(400_000, np.uint8)

    def load(database, name):
        random = np.random.default_rng(int(name))
        length = 20_000 if name == "0" else int(random.choice([0, 1, 20_001, 400_000]))
        return {
            "sound": random.integers(256, size=length, dtype=np.uint8),
            "parts": (random.random((5, 4, 3)).transpose(2, 0, 1), np.array(1.5, ">f4"), b"text", np.ones(9)[::-2]),
            "pair": Pair(np.ones(2, bool), 3),
        }

    def into_buffer(data, rng):
        sound = buffer[: len(data["sound"])]
        sound[:] = data["sound"] + 1
        return {**data, "sound": sound}

    def read(processes):
        transform = into_buffer if reuses_buffer else None
        gen = BioGenerator(None, list(map(str, range(100))), load, transform=transform, processes=processes)
        return [
            (type(data["pair"]), [(type(part), np.shape(part), np.asarray(part).tobytes()) for part in leaves(data)])
            for data, _, _ in gen()
        ]

    assert read(2) == read(0)
