"""Images in every format, depth and channel layout that the ffmpeg program and Pillow write."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 34, 52
_TIFF_FORMATS = "rgb24 rgb48le pal8 rgba rgba64le gray ya8 gray16le ya16le monob monow yuv420p yuv422p yuv444p"
_DEEP_YUV = "yuv420p10le yuv422p10le yuv444p12le"
# The extension, the options, and the pixel formats.
_FFMPEG_WRITERS = [
    ("png", "", "rgb24 rgba rgb48be rgba64be pal8 gray ya8 gray16be ya16be monob"),
    ("png", "-flags +ildct -pred paeth", "rgb24 rgb48be ya16be"),
    *(("tif", f"-compression_algo {name}", _TIFF_FORMATS) for name in ("raw", "packbits", "lzw", "deflate")),
    ("ppm", "", "rgb24 rgb48be"),
    ("pgm", "", "gray gray16be"),
    ("pbm", "", "monow"),
    ("bmp", "", "bgra bgr24 rgb565le rgb555le rgb444le pal8 gray monob"),
    ("gif", "", "pal8"),
    ("webp", "-lossless 1", "bgra"),
    ("webp", "-quality 95", "yuv420p yuva420p"),
    ("jpg", "-q:v 2", "yuvj420p yuvj422p yuvj444p"),
    ("jpg", "-c:v ljpeg -strict -1", "bgr24 yuvj420p yuvj444p"),
    ("jp2", "-c:v libopenjpeg", "rgb24 rgba rgb48le rgba64le gbrp9le gbrp10le gbrp12le gbrp14le"),
    ("jp2", "-c:v libopenjpeg", "gray ya8 gray10le gray12le gray14le gray16le ya16le"),
    ("j2k", "-c:v libopenjpeg -format j2k", "rgb24 rgb48le gbrp12le gray gray12le ya16le"),
    ("jp2", "-c:v libopenjpeg -color_range pc", f"yuv420p yuv422p yuv444p {_DEEP_YUV}"),
    ("avif", "-crf 0 -cpu-used 8", f"yuv420p yuv422p yuv444p {_DEEP_YUV} gbrp gbrp10le gbrp12le"),
    ("avif", "-crf 0 -cpu-used 8 -color_range pc", "yuv420p gray gray10le gray12le"),
    ("avif", "-crf 0 -cpu-used 8 -colorspace bt709", "yuv444p"),
    ("avif", "-crf 0 -cpu-used 8 -colorspace bt2020nc -color_primaries bt2020 -color_trc smpte2084", "yuv420p10le"),
]
_PILLOW_WRITERS = [
    ("png", {}, "1 L LA P RGB RGBA I;16"),
    ("tif", {}, "1 L LA P RGB RGBA CMYK I;16 I;16B"),
    ("tif", {"compression": "tiff_lzw"}, "L RGB RGBA CMYK I;16"),
    ("tif", {"compression": "group4"}, "1"),
    ("jpg", {"quality": 95}, "L RGB"),
    ("jpg", {"quality": 95, "progressive": True}, "L RGB"),
    ("jp2", {}, "L LA RGB RGBA I;16"),
    ("bmp", {}, "1 L P RGB"),
    ("gif", {}, "L P"),
    ("webp", {"lossless": True}, "RGB RGBA"),
]
#: Formats that we do not read: the extension, the options, and words that the error must have.
OTHER_FORMATS = [
    ("pam", "", "PAM image"),
    ("pfm", "-pix_fmt gbrpf32le", "float map"),
    ("jls", "", "JPEG-LS"),
    ("dpx", "", "DPX"),
    ("exr", "", "OpenEXR"),
    ("sgi", "", "SGI"),
    ("pcx", "", "PCX"),
    ("ras", "", "Sun raster"),
    ("fits", "", "FITS"),
    ("tga", "", "not an image in any supported format"),
    ("mp4", "", "MP4.*LoadVideo"),
    ("avi", "", "AVI.*LoadVideo"),
    ("mkv", "", "Matroska.*LoadVideo"),
]


class Case(NamedTuple):
    """One way to write an image. `layout` is a pixel format of FFmpeg, or a mode of Pillow."""

    extension: str
    options: str | dict
    layout: str

    def __str__(self):
        return f"{self.extension}-{self.layout}-{self.options}".replace(" ", "")


CASES = [
    Case(extension, options, layout)
    for extension, options, layouts in _FFMPEG_WRITERS + _PILLOW_WRITERS
    for layout in layouts.split()
]


def scene(seed=0):
    """16-bit RGBA: smooth colours that reach black and white, with noise in the low byte."""
    random = np.random.default_rng(seed)
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    waves = [np.sin(rows / 13 + columns / 17 + phase) * 0.3 + columns / WIDTH * 1.4 - 0.2 for phase in (0, 0.7, 1.5)]
    colors = np.stack(waves, axis=2) * 65535 + random.integers(256, size=(HEIGHT, WIDTH, 3))
    alpha = random.integers(40000, 65536, size=(HEIGHT, WIDTH, 1))
    return np.concatenate([colors.clip(0, 65535), alpha], axis=2).astype("<u2")


def write(cases, folder, ffmpeg):
    """A file for each case. The program needs longer to start than to write them all, so it runs once."""
    paths = [Path(folder) / f"{number}.{case.extension}" for number, case in enumerate(cases)]
    outputs = []
    for case, path in zip(cases, paths, strict=True):
        if isinstance(case.options, dict):
            _pillow_image(case.layout).save(path, **case.options)
        else:
            layout = ["-pix_fmt", case.layout] if case.layout else []
            outputs += ["-threads", 2, *layout, *case.options.split(), path]
    raw = Path(folder) / "scene.raw"
    raw.write_bytes(scene().tobytes())
    source = ["-f", "rawvideo", "-pix_fmt", "rgba64le", "-s", f"{WIDTH}x{HEIGHT}", "-i", raw]
    ffmpeg("-filter_threads", 1, *source, *outputs)
    return paths


def _pillow_image(mode):
    if mode.startswith("I;16"):
        gray = scene()[:, :, 0].astype(">u2" if mode == "I;16B" else "<u2")
        return Image.frombytes(mode, (WIDTH, HEIGHT), gray.tobytes())
    colors = Image.fromarray((scene() >> 8).astype(np.uint8))
    return (colors if "A" in mode else colors.convert("RGB")).convert(mode)
