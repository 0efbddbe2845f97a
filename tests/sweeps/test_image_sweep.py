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


def expected(case, path, ffmpeg):
    """The ffmpeg program's pixels, and by how much ours may differ. It is 0 unless a conversion rounds."""
    bits = bits_of(case.layout)
    is_yuv = case.layout.startswith("yuv") or case.extension == "jpg"
    # JPEG 2000 defines its range as full, but FFmpeg assumes the range of video.
    is_full_range = is_yuv and case.extension == "jp2"
    scale = "scale=flags=bilinear+full_chroma_int+accurate_rnd" + (":in_range=pc" if is_full_range else "")
    # For other depths, FFmpeg moves the values of JPEG 2000 up to 16 bits, and converts those of AVIF exactly.
    wide = bits if case.extension == "avif" else 8 if bits == 8 else 16
    if is_gray(case) and wide > 8:
        layout = f"gray{wide}le"
    else:
        layout = "rgb24" if wide == 8 else "rgb48le" if wide == 16 else f"gbrp{wide}le"
    raw = ffmpeg("-i", path, "-vf", scale, "-pix_fmt", layout, "-f", "rawvideo", "-")
    pixels = np.frombuffer(raw, "u1" if bits == 8 else "<u2") >> (wide - bits)
    if layout.startswith("gbrp"):
        pixels = pixels.reshape(3, HEIGHT, WIDTH)[[2, 0, 1]].transpose(1, 2, 0)
    pixels = pixels.reshape(HEIGHT, WIDTH, -1)
    if is_gray(case):
        pixels = pixels[:, :, 0]
    if is_yuv:
        return pixels, (3 if "444" in case.layout else 9) << (bits - 8)
    return pixels, int(case.layout in ("CMYK", "rgb565le", "rgb555le"))


def distance(got, want):
    assert got.shape == want.shape
    return np.abs(got.astype(float) - want).max()


@pytest.mark.parametrize("case", CASES, ids=str)
def test_pixels_and_cut_off_copies(case, tmp_path, ffmpeg):
    path = write(case, tmp_path, ffmpeg)
    if is_unsupported(case):
        with pytest.raises(LoadError, match=r"does not read this variant|is not supported"):
            load(path)
        return
    want, tolerance = expected(case, path, ffmpeg)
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

    content = path.read_bytes()
    for length in [*np.random.default_rng(0).integers(1, len(content), 8), 1, 20, len(content) - 1]:
        path.write_bytes(content[:length])
        try:
            # The end of some files holds only metadata.
            assert np.array_equal(load(path), whole), length
        except LoadError as error:
            assert "cut off" in str(error), length


@pytest.mark.parametrize(("extension", "options", "words"), OTHER_FORMATS)
def test_other_formats_are_named(extension, options, words, tmp_path, ffmpeg):
    with pytest.raises(LoadError, match=words) as caught:
        load(write(Case(extension, options, ""), tmp_path, ffmpeg))
    assert "damaged" not in str(caught.value)
