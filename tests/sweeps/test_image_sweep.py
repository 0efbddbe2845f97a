"""Each image gives the ffmpeg program's pixels at its own depth, or an error that names a true cause."""

import re

import numpy as np
import pytest
from image_sweep import CASES, HEIGHT, OTHER_FORMATS, WIDTH, Case, write

from bob.bio.generator import LoadError, LoadImage

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")


def is_unsupported(case):
    if "ljpeg" in case.options:
        return True
    return case.layout == "rgb444le" or (case.layout.startswith("yuv") and case.options == "-compression_algo raw")


def load(path, **options):
    return LoadImage(layout="HWC", **options)(None, path)


def bits_of(layout):
    if re.search("48|64", layout):
        return 16
    deep = re.search(r"(?:p|gray|ya|I;)(9|1\d)", layout)
    return int(deep.group(1)) if deep else 8


def is_gray(case):
    if case.extension == "gif" and case.layout == "L":
        return False  # Pillow writes only the greys that occur, as a palette.
    return case.layout.startswith(("gray", "ya", "mono", "1", "L", "I"))


def is_yuv(case):
    return case.layout.startswith("yuv") or case.extension == "jpg"


def raw_format(case):
    """The pixel format that the program is asked for, and its bits."""
    bits = bits_of(case.layout)
    # For other depths, FFmpeg moves the values of JPEG 2000 up to 16 bits, and converts those of AVIF exactly.
    wide = bits if case.extension == "avif" else 8 if bits == 8 else 16
    if is_gray(case) and wide > 8:
        return f"gray{wide}le", wide
    return "rgb24" if wide == 8 else "rgb48le" if wide == 16 else f"gbrp{wide}le", wide


@pytest.fixture(scope="module")
def images(tmp_path_factory, ffmpeg):
    """The file of each case, by its name. Beside it, with the suffix .raw, are the pixels that the program reads."""
    paths = write(CASES, tmp_path_factory.mktemp("images"), ffmpeg)
    supported = [(case, path) for case, path in zip(CASES, paths, strict=True) if not is_unsupported(case)]
    inputs, outputs = [], []
    for number, (case, path) in enumerate(supported):
        # JPEG 2000 defines its range as full, but FFmpeg assumes the range of video.
        is_full_range = is_yuv(case) and case.extension == "jp2"
        scale = "scale=flags=bilinear+full_chroma_int+accurate_rnd" + (":in_range=pc" if is_full_range else "")
        inputs += ["-threads", 1, "-i", path]
        outputs += ["-map", f"{number}:v:0", "-vf", scale, "-pix_fmt", raw_format(case)[0], "-threads", 1]
        outputs += ["-f", "rawvideo", path.with_suffix(".raw")]
    ffmpeg("-filter_threads", 1, *inputs, *outputs)
    return dict(zip(map(str, CASES), paths, strict=True))


def expected(case, path):
    """The ffmpeg program's pixels, and by how much ours may differ. It is 0 unless a conversion rounds."""
    bits, (layout, wide) = bits_of(case.layout), raw_format(case)
    pixels = np.fromfile(path.with_suffix(".raw"), "u1" if bits == 8 else "<u2") >> (wide - bits)
    if layout.startswith("gbrp"):
        pixels = pixels.reshape(3, HEIGHT, WIDTH)[[2, 0, 1]].transpose(1, 2, 0)
    pixels = pixels.reshape(HEIGHT, WIDTH, -1)
    if is_gray(case):
        pixels = pixels[:, :, 0]
    if is_yuv(case):
        return pixels, (3 if "444" in case.layout else 9) << (bits - 8)
    return pixels, int(case.layout in ("CMYK", "rgb565le", "rgb555le"))


def distance(got, want):
    assert got.shape == want.shape
    return np.abs(got.astype(float) - want).max()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_pixels_and_cut_off_copies(case, images, tmp_path):
    path = images[str(case)]
    if is_unsupported(case):
        with pytest.raises(LoadError, match=r"does not read this variant|is not supported"):
            load(path)
        return
    want, tolerance = expected(case, path)
    whole = load(path)
    assert whole.dtype == want.dtype
    assert distance(whole, want) <= tolerance

    scaled = whole / (2 ** bits_of(case.layout) - 1) * 255
    rgb = scaled if scaled.ndim == 3 else np.stack([scaled] * 3, axis=2)
    slack = 0.51 if whole.dtype == np.uint8 else 2
    if case.extension == "jp2" and case.layout in ("yuv420p10le", "yuv422p10le"):
        slack = 9  # Pillow gives these 8 bits, and does not interpolate the chroma.
    for color, reduced in (("rgb", rgb), ("gray", rgb @ [0.299, 0.587, 0.114])):
        got = load(path, color=color, bits=8)
        assert got.dtype == np.uint8
        assert distance(got, reduced) <= slack

    content, cut = path.read_bytes(), tmp_path / path.name
    for length in [*np.random.default_rng(0).integers(1, len(content), 8), 1, 20, len(content) - 1]:
        cut.write_bytes(content[:length])
        try:
            # The end of some files holds only metadata.
            assert np.array_equal(load(cut), whole), length
        except LoadError as error:
            assert "cut off" in str(error), length


@pytest.mark.parametrize(("extension", "options", "words"), OTHER_FORMATS)
def test_other_formats_are_named(extension, options, words, tmp_path, ffmpeg):
    (path,) = write([Case(extension, options, "")], tmp_path, ffmpeg)
    with pytest.raises(LoadError, match=words) as caught:
        load(path)
    assert "damaged" not in str(caught.value)
