"""Images that need more than a call to Pillow: deep, tiled, turned, paged, damaged or no images at all."""

import gzip
import io
import pickle
import re
import struct
import sys
import tarfile
import wave
import zipfile

import numpy as np
import pytest
import tifffile
from heif import box, tiled_photo
from media import cut_off, picture, write_video
from PIL import Image, features
from PIL.TiffImagePlugin import AppendingTiffWriter

from bob.bio.generator import BioGenerator, LoadError, LoadImage, LoadVideo

NOISE = np.random.default_rng(0).integers(0, 65536, (40, 56, 4), dtype=np.uint16)
NOISE_8 = (NOISE[:, :, :3] >> 8).astype(np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")


def load(source, **options):
    return LoadImage(layout="HWC", source=lambda _: source, **options)(None, "key")


def encode(pixels, format, mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def exif_with(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def tiff(pixels, **options):
    tifffile.imwrite(buffer := io.BytesIO(), pixels, **options)
    return buffer.getvalue()


def netpbm(variant, values, white):
    header = b"P%d\n# a comment\n%d %d\n%d\n" % (variant, values.shape[1], values.shape[0], white)
    return header + (values.astype(">u2").tobytes() if variant > 3 else " ".join(map(str, values.flat)).encode())


@pytest.mark.parametrize("variant", [2, 3, 5, 6])
def test_twelve_bit_netpbm_keeps_its_values(variant):
    values = (NOISE[:, :, 0] if variant in (2, 5) else NOISE[:, :, :3]) >> 4
    file = netpbm(variant, values, 4095)
    assert load(file).dtype == np.uint16
    assert np.array_equal(load(file), values)
    assert np.array_equal(load(file, bits=8), np.rint(values / 4095 * 255))
    with pytest.raises(LoadError, match="cut off"):
        load(file[:-40])


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("blocks", [{"rowsperstrip": 7}, {"tile": (16, 32)}])
@pytest.mark.parametrize("packing", [{}, {"compression": "zlib", "predictor": True}])
@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_sixteen_bit_tiff_in_every_layout(channels, is_planar, packing, blocks, byte_order):
    file = tiff(
        NOISE[:, :, :channels].transpose(2, 0, 1) if is_planar else NOISE[:, :, :channels],
        photometric="minisblack" if channels == 2 else "rgb",
        planarconfig="separate" if is_planar else "contig",
        extrasamples=[] if channels == 3 else ["unassalpha"],
        byteorder=byte_order,
        extratags=[(274, "H", 1, 3)],
        **blocks,
        **packing,
    )
    want = NOISE[:, :, 0] if channels == 2 else NOISE[:, :, :3]
    assert np.array_equal(load(file, upright=False), want)
    assert np.array_equal(load(file), want[::-1, ::-1])
    assert np.array_equal(load(file, bits=8), want[::-1, ::-1] >> 8)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "i4", "f4"])
def test_grey_tiff_keeps_the_values_of_every_type(dtype, compression, byte_order):
    values = (NOISE[:, :, 0].astype(int) - 30000).astype(dtype)
    assert np.array_equal(load(tiff(values, byteorder=byte_order, compression=compression)), values)


def test_a_deep_tiff_that_lacks_a_strip_or_a_page_is_refused():
    file = io.BytesIO(tiff(NOISE[:, :, :3], compression="lzw", rowsperstrip=7))
    assert np.array_equal(load(file.getvalue()), NOISE[:, :, :3])
    lengths = tifffile.TiffFile(file).pages.first.tags["StripByteCounts"]
    lengths.overwrite((0, *lengths.value[1:]))
    with pytest.raises(LoadError, match="pixel data is missing"):
        load(file.getvalue())
    two_pages = tiff(NOISE[:, :, :2].transpose(2, 0, 1), photometric="minisblack")
    with pytest.raises(LoadError, match="several pages"):
        load(two_pages[: tifffile.TiffFile(io.BytesIO(two_pages)).pages[1].offset])


def test_rare_kinds_of_tiff_are_read_or_named():
    gray = NOISE[:, :, 0]
    assert np.array_equal(load(tiff(gray.astype(np.uint32) << 16)), gray.astype(np.uint32) << 16)
    assert np.array_equal(load(tiff(gray, photometric="miniswhite")), 65535 - gray)
    assert np.array_equal(load(tiff(NOISE[:, :, :3], bigtiff=True)), NOISE[:, :, :3])
    for photometric, extra in (("separated", []), ("rgb", ["assocalpha"])):
        file = tiff(NOISE | np.uint16([0, 0, 0, 0x8000]), photometric=photometric, extrasamples=extra)
        assert np.abs(load(file) / 257 - load(file, bits=8)).max() < 4
    with pytest.raises(LoadError, match=r"3 channel.* 32-bit floats.*not supported.*tifffile"):
        load(tiff(NOISE[:, :, :3].astype(np.float32), photometric="rgb"))


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_wide_types_give_eight_bits_or_say_why_not(dtype):
    gray = NOISE_8[:, :, 0]
    file = encode(gray.astype(dtype), "TIFF")
    assert load(file).dtype == dtype
    assert load(file, bits=8).dtype == np.uint8
    assert np.array_equal(load(file, bits=8), gray)
    with pytest.raises(LoadError, match=r"values run from 0 to 765, outside 0 to 255. Leave bits unset"):
        load(encode(gray.astype(dtype) * 3, "TIFF"), bits=8)


def test_white_stays_white_in_deep_jpeg_2000(ffmpeg, tmp_path):
    (raw := tmp_path / "white.raw").write_bytes(b"\xff" * (32 * 32 * 6))
    ffmpeg("-f", "rawvideo", "-pix_fmt", "rgb48le", "-s", "32x32", "-i", raw, "-c:v", "libopenjpeg", tmp_path / "a.jp2")
    assert load(tmp_path / "a.jp2", bits=8).min() == 255


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_turns_as_a_png_does(orientation, compression):
    file = encode(NOISE_8, "TIFF", exif=exif_with(orientation), compression=compression)
    assert np.array_equal(load(file, upright=False), NOISE_8)
    assert np.array_equal(load(file), load(encode(NOISE_8, "PNG", exif=exif_with(orientation))))


def test_a_tiff_turns_by_xmp_only_if_asked():
    file = encode(NOISE_8, "TIFF", tiffinfo={700: b'<x tiff:Orientation="3"/>'})
    assert np.array_equal(load(file, upright=False), NOISE_8)
    assert np.array_equal(load(file), NOISE_8[::-1, ::-1])


@pytest.mark.parametrize("format", ["TIFF", "GIF", "WEBP", "PNG", "PPM"])
def test_further_pages_and_frames_are_not_dropped_unasked(format):
    first, second = picture(1)[:, :, 0], picture(2)[:, :, 0]
    if format == "PPM":
        file = encode(first, format) + encode(second, format)
    else:
        file = encode(first, format, save_all=True, append_images=[Image.fromarray(second)], lossless=True)
    with pytest.raises(LoadError, match=r"several pages or frames.*strict=False"):
        load(file)
    assert np.array_equal(load(file, color="gray", strict=False), first)


def test_an_animated_avif_is_no_image(ffmpeg, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "testsrc2=s=64x48:d=0.12", "-cpu-used", "8", path := tmp_path / "a.avif")
    with pytest.raises(LoadError, match="several pages or frames"):
        load(path)
    assert load(path, strict=False).shape == (48, 64, 3)
    assert len(LoadVideo()(None, path)) == 3


@pytest.mark.filterwarnings("error")
def test_the_previews_of_a_photo_are_no_pages():
    file = encode(NOISE_8, "MPO", save_all=True, append_images=[Image.fromarray(NOISE_8[::4, ::4])])
    assert np.array_equal(load(file), load(encode(NOISE_8, "JPEG")))
    photo, preview = Image.fromarray(NOISE_8), Image.fromarray(NOISE_8[::4, ::4])

    def pages(*images):
        with AppendingTiffWriter(buffer := io.BytesIO()) as writer:
            for image in images:
                image.save(writer, "TIFF", tiffinfo={254: int(image is preview)})
                writer.newFrame()
        return buffer.getvalue()

    assert np.array_equal(load(pages(photo, preview)), NOISE_8)
    for file in (pages(preview, photo), encode(NOISE_8, "TIFF", tiffinfo={50706: b"\1\4\0\0"})):
        with pytest.raises(LoadError, match=r"camera raw.*preview.*rawpy"):
            load(file)


def _after_first_scan(file, stray):
    scan = file.index(b"\xff\xda")
    end = re.compile(rb"\xff[^\0]").search(file, scan + 2).start()
    return file[:end] + stray + file[end:]


ODDITIES = {
    "none": lambda file: file,
    "stray bytes in the header": lambda file: file.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "stray bytes in the data": lambda file: _after_first_scan(file, bytes(40)),
    "unknown JFIF version": lambda file: file.replace(b"JFIF\0\1", b"JFIF\0\7", 1),
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_that_lacks_data_is_refused_whatever_else_is_odd(mode, options, oddity):
    plain = encode(NOISE_8, "JPEG", mode, **options)
    odd = ODDITIES[oddity](plain)
    assert np.array_equal(load(odd), load(plain))
    last_scan = odd.rindex(b"\xff\xda")
    for ending in (b"", b"\xff\xd9"):
        short = odd[: (last_scan + len(odd)) // 2] + ending
        with pytest.raises(LoadError, match="cut off or damaged"):
            load(short)


def test_a_jpeg_inside_a_tiff_that_lacks_data_is_refused():
    file = encode(NOISE_8, "TIFF", compression="jpeg")
    assert np.array_equal(load(file), Image.open(io.BytesIO(file)))
    middle = file.index(b"\xff\xda") + 300
    with pytest.raises(LoadError, match="cut off or damaged"):
        load(file[:middle] + b"\xff\xd9" + file[middle + 2 :])


class OwnFile:
    """A file whose own class loads it, as Bob's do."""

    def __init__(self, path):
        self.path = str(path)

    def make_path(self, directory, extension):
        return self.path

    def load(self, directory, extension):
        return np.array(Image.open(self.path)).transpose(2, 0, 1)


@pytest.mark.parametrize("load_data", [None, LoadImage()])
def test_damage_is_found_where_a_files_own_class_loads(tmp_path, load_data):
    (path := tmp_path / "a.jpg").write_bytes(whole := encode(NOISE_8, "JPEG"))
    assert next(BioGenerator(None, [OwnFile(path)], load_data)())[0].shape == (3, 40, 56)
    path.write_bytes(whole[: len(whole) * 2 // 3] + b"\xff\xd9")
    with pytest.raises(LoadError, match="cut off or damaged"):
        BioGenerator(None, [OwnFile(path)], load_data)


@pytest.mark.parametrize(("format", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "RGB"), ("WEBP", "RGB")])
def test_malformed_exif_leaves_the_pixels_as_stored(format, mode):
    stored = load(encode(NOISE_8, format, mode))
    good = exif_with(6).tobytes()
    with pytest.warns(UserWarning, match="malformed EXIF"):
        for exif in (good[:10], good[:20], b"Exif\0\0" + good[12:], b"Exif\0\0" + repr(good).encode()):
            assert np.array_equal(load(encode(NOISE_8, format, mode, exif=exif)), stored)
    assert np.array_equal(load(encode(NOISE_8, format, mode, exif=b"Exif\0\0" + good)), np.rot90(stored, -1))


@pytest.mark.parametrize("brand", ["heic", "avif"])
@pytest.mark.parametrize("bits", [8, 10])
def test_a_tiled_photo_is_joined_cropped_and_turned(ffmpeg, tmp_path, brand, bits):
    pixels = np.random.default_rng(0).integers(0, 1 << bits, (70, 100, 3)).astype(np.uint8 if bits == 8 else np.uint16)
    photo = tiled_photo(ffmpeg, tmp_path, pixels, brand)
    assert load(photo()).dtype == pixels.dtype
    assert np.array_equal(load(photo()), pixels)
    assert np.array_equal(load(photo(), bits=8), np.rint(pixels / (2**bits - 1) * 255))

    crop = box(b"clap", struct.pack(">8i", 80, 1, 50, 1, -4, 1, 12, 2))
    cropped = pixels[16:66, 6:86]
    for turns in range(4):
        for axis in (0, 1):
            file = photo(crop, box(b"irot", bytes([turns])), box(b"imir", bytes([axis])))
            assert np.array_equal(load(file), np.flip(np.rot90(cropped, turns), axis))
            assert np.array_equal(load(file, upright=False), cropped)

    for length in range(40, len(photo()), 997):
        with pytest.raises(LoadError, match="cut off"):
            load(photo()[:length])
    with pytest.raises(LoadError, match="over the limit"):
        load(photo(size=(100_000, 100_000)))


@pytest.mark.parametrize("brand", ["heic", "avif"])
def test_a_photos_colours_follow_its_container(ffmpeg, tmp_path, brand):
    pixels = picture(3, shape=(64, 100))
    file = tiled_photo(ffmpeg, tmp_path, pixels, brand, "yuv444p")()
    assert np.abs(load(file).astype(int) - pixels).max() <= 2


@pytest.mark.skipif("avif" not in features.get_supported(), reason="this Pillow writes no AVIF")
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_avif_from_libavif_with_alpha_and_orientation(orientation):
    pixels = np.dstack([picture(3), np.full((48, 96), 99, np.uint8)])
    file = encode(pixels, "AVIF", quality=100, subsampling="4:4:4", exif=exif_with(orientation), speed=10)
    assert np.abs(load(file).astype(int) - load(encode(pixels, "PNG", exif=exif_with(orientation)))).max() <= 2
    assert np.abs(load(file, upright=False).astype(int) - pixels[:, :, :3]).max() <= 2


def test_wsq_fingerprints(tmp_path):
    pytest.importorskip("wsq")
    ridges = (np.sin(np.mgrid[:200, :160].sum(axis=0) / 3) * 90 + 128).astype(np.uint8)
    Image.fromarray(ridges).save(path := tmp_path / "a.wsq")
    ((data, _, _),) = BioGenerator(None, [path])()
    assert data.dtype == np.uint8
    assert np.abs(data.astype(int) - ridges).mean() < 2
    for fraction in (0.9, 0.5, 0.1):
        cut_off(path, fraction)
        with pytest.raises(LoadError, match="cut off"):
            load(path)


def test_wsq_without_its_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "wsq", None)
    with pytest.raises(ModuleNotFoundError, match=r"'wsq' extra"):
        load(b"\xff\xa0\xff\xa8" + bytes(100))


def test_files_that_are_no_images_are_named(tmp_path):
    (tmp_path / "member.png").write_bytes(encode(NOISE_8, "PNG"))
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "member.png", "member.png")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "member.png", "member.png")
    (tmp_path / "a.gz").write_bytes(gzip.compress(bytes(100)))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"data": NOISE}))
    (tmp_path / "pointer.jpg").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    (tmp_path / "page.jpg").write_text("<!DOCTYPE html><html>Not found</html>")
    (tmp_path / "scan.dcm").write_bytes(bytes(128) + b"DICM" + bytes(100))
    write_video(tmp_path / "video.mp4", 3).rename(tmp_path / "video.png")
    expected = {
        "a.wav": "a WAV sound file.*load_data",
        "a.tar": "a tar archive.*FolderDatabase",
        "a.zip": "a zip archive.*FolderDatabase",
        "a.gz": "a gzip archive",
        "a.pkl": "a Python pickle",
        "pointer.jpg": "a Git LFS pointer.*git lfs pull",
        "page.jpg": "an HTML page",
        "scan.dcm": "a DICOM file.*pydicom",
        "video.png": "an MP4.*LoadVideo",
    }
    for name, words in expected.items():
        for load_data, multiple_samples in ((None, False), (None, True), (LoadImage(), False)):
            if name == "a.wav" and load_data is None:
                continue  # LoadAudio reads it.
            with pytest.raises(LoadError, match=f"it is {words}") as caught:
                BioGenerator(None, [tmp_path / name], load_data, multiple_samples=multiple_samples)
            assert "damaged" not in str(caught.value)


@pytest.mark.parametrize("loader", [LoadImage, LoadVideo])
def test_options_take_a_square_size_and_numpys_scalars(loader):
    plain = loader(size=(112, 112), upright=False)
    for size in (112, np.int64(112), np.array([112, 112])):
        same = loader(size=size, upright=np.False_)
        assert same._reader(False).recipe() == plain._reader(False).recipe()
        assert same.size == (112, 112) and same.upright is False
    assert LoadVideo(max_number_of_frames=np.int32(-1)) == LoadVideo(max_number_of_frames=-1)
    for size in (0, True, np.True_, 11.2, "112", (1, 2, 3)):
        with pytest.raises(ValueError, match="size="):
            loader(size=size)
