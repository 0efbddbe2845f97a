import io
import struct
import zlib

import h5py
import numpy as np
import pytest
from media import cut_off, picture
from PIL import Image, ImageFile, ImageOps

from bob.bio.generator import BioGenerator, FolderDatabase, LoadError, LoadImage, LoadVideo


def load(path, **options):
    return LoadImage(layout="HWC", **options)(None, path)


@pytest.mark.parametrize("extension", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, orientation, extension):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(picture(5)).save(path := tmp_path / f"a.{extension}", exif=exif)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        assert np.array_equal(load(path), ImageOps.exif_transpose(image))
    assert load(path).shape == ((96, 48, 3) if orientation > 4 else (48, 96, 3))
    assert np.array_equal(load(path, upright=False), picture(5) if extension == "tif" else Image.open(path))


def test_every_mode_gives_real_pixels(tmp_path):
    source = Image.fromarray(picture(5))
    names = {"P": "a.png", "CMYK": "b.jpg", "RGBA": "c.png", "1": "d.pbm", "L": "e.jpg", "LA": "f.png", "RGB": "g.bmp"}
    (tmp_path / "id").mkdir()
    for mode, name in names.items():
        source.convert(mode).save(path := tmp_path / "id" / name)
        assert np.array_equal(load(path, color="rgb"), Image.open(path).convert("RGB")), mode
        assert load(path).ndim == (2 if mode in ("1", "L", "LA") else 3)
    database = FolderDatabase(tmp_path)
    for color, shape in (("rgb", (7, 3, 48, 96)), ("gray", (7, 48, 96))):
        assert next(BioGenerator(database, database.objects(), LoadImage(color=color)).batches(7))[0].shape == shape


def test_real_images(samples):
    for path in (samples / "images").iterdir():
        image = ImageOps.exif_transpose(Image.open(path))
        if "sixteen" in path.name:
            assert load(path).dtype == np.uint16
            assert np.array_equal(load(path), image)
            assert np.abs(load(path, bits=8) - np.array(image) / 257).max() <= 0.5
        else:
            assert np.array_equal(load(path, color="rgb"), image.convert("RGBA").convert("RGB")), path.name
        assert load(path, color="rgb", size=(9, 7)).shape == (9, 7, 3)


@pytest.mark.parametrize("extension", ["png", "pgm", "tif"])
def test_sixteen_bits_are_never_clipped(tmp_path, extension):
    ramp = np.linspace(0, 65535, 64 * 64).astype(np.uint16).reshape(64, 64)
    Image.fromarray(ramp.astype(np.int32) if extension == "pgm" else ramp).save(path := tmp_path / f"a.{extension}")
    assert load(path).dtype == load(path, size=(8, 8)).dtype == np.uint16
    assert np.array_equal(load(path), ramp)
    assert abs(load(path, size=(8, 8)).mean() - ramp.mean()) < 2
    assert np.array_equal(load(path, color="gray"), ramp)
    assert np.array_equal(load(path, color="rgb"), np.dstack([ramp] * 3))
    assert np.array_equal(load(path, bits=8), np.rint(ramp / 257))


@pytest.mark.parametrize("extension", ["jpg", "png", "pgm", "bmp", "webp", "gif"])
@pytest.mark.parametrize("fraction", [0, 0.02, 0.7])
def test_a_cut_off_image_is_an_error(tmp_path, monkeypatch, extension, fraction):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)  # as importing Bob leaves it
    Image.fromarray(picture(5)).save(path := tmp_path / f"a.{extension}")
    cut_off(path, fraction)
    with pytest.raises(LoadError, match=rf"a.{extension}.*(cut off|empty|not an image).*on_error='skip'"):
        load(path)
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_an_extension_may_lie_or_shout(tmp_path):
    (tmp_path / "id").mkdir()
    Image.fromarray(picture(1)).save(tmp_path / "id/a.JPG", "PNG")
    Image.fromarray(picture(1)).save(tmp_path / "id/b.png", "JPEG")
    database = FolderDatabase(tmp_path)
    exact, lossy = (data for data, _, _ in BioGenerator(database, database.objects())())
    assert np.array_equal(exact, picture(1).transpose(2, 0, 1))
    assert np.array_equal(lossy.transpose(1, 2, 0), Image.open(tmp_path / "id/b.png"))


def test_source_gives_bytes(tmp_path):
    for extension in ("png", "ppm"):
        Image.fromarray(picture(1) | 1).save(path := tmp_path / f"a.{extension}")
        assert np.array_equal(load("any key", source=lambda _, path=path: path.read_bytes()), picture(1) | 1)


def test_a_huge_image_is_refused(tmp_path):
    Image.new("L", (1, 1)).save(path := tmp_path / "a.png")
    header = b"IHDR" + struct.pack(">II", 100_000, 100_000) + path.read_bytes()[24:29]
    path.write_bytes(path.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + path.read_bytes()[33:])
    with pytest.raises(LoadError, match="over the limit of 134,217,728 pixels"):
        load(path)


@pytest.mark.parametrize("load_data", [None, LoadImage()])
def test_a_still_image_is_not_split_into_rows(tmp_path, load_data):
    Image.fromarray(picture(1)).save(path := tmp_path / "a.png")
    with pytest.raises(LoadError, match=r"a.png.*still image.*multiple_samples=False"):
        BioGenerator(None, [path], load_data, multiple_samples=True)


def test_arrays_in_npy_and_hdf5_files(tmp_path):
    video = np.stack([picture(number) for number in range(4)]).transpose(0, 3, 1, 2)
    np.save(tmp_path / "a.npy", video)
    with h5py.File(tmp_path / "b.hdf5", "w") as file:
        file["array"] = video
    with h5py.File(tmp_path / "c.h5", "w") as file:
        file["data"], file["indices"] = video, [3, 5, 8, 13]
    paths = sorted(tmp_path.iterdir())
    assert np.array_equal(next(BioGenerator(None, paths).batches(3))[0], [video] * 3)
    for load_data in (None, LoadVideo()):
        gen = BioGenerator(None, paths, load_data, multiple_samples=True, frame_keys=True)
        assert np.array_equal([data for data, _, _ in gen()], np.concatenate([video] * 3))
        assert [gen.lookup(key)[1] for *_, key in gen()] == [0, 1, 2, 3, 0, 1, 2, 3, 3, 5, 8, 13]
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(LoadError, match=r"objects.npy"):
        BioGenerator(None, [tmp_path / "objects.npy"])


def test_bobs_real_hdf5_files(samples):
    for name in ("frame_container.hdf5", "video_like_container.hdf5"):
        frames = [data for data, _, _ in BioGenerator(None, [samples / "bob" / name], multiple_samples=True)()]
        assert np.array_equal(frames, next(BioGenerator(None, [samples / "bob" / name])())[0])
    with h5py.File(samples / "bob/cropped_face.hdf5") as file:
        assert np.array_equal(next(BioGenerator(None, [samples / "bob/cropped_face.hdf5"])())[0], file["array"])
