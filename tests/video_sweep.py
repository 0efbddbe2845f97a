"""Videos of every kind that the ffmpeg program can write, and what it reads back from them."""

import functools
import re
import subprocess

import numpy as np
from media import picture

SHAPE = 96, 128
_X265 = "-c:v libx265 -x265-params log-level=none:pools=none:frame-threads=1:scenecut=0:"
_X264 = "-c:v libx264 -x264-params scenecut=0:"
#: Codecs that predict frames from others, each with the containers that it is usually found in.
PREDICTING = {
    "h264": (_X264 + "keyint=12:bframes=2", "mp4 mkv ts flv h264 avi nut m2ts"),
    "h264-open": (_X264 + "keyint=12:bframes=3:b-adapt=0:open-gop=1", "mp4 mov mkv ts flv h264"),
    "h264-baseline": (_X264 + "keyint=12:bframes=0", "mp4 ts avi h264"),
    "h264-refresh": (_X264 + "keyint=12:bframes=0:intra-refresh=1", "mp4 mkv ts h264"),
    "h264-interlaced": (_X264 + "keyint=12:interlaced=1", "mp4 ts"),
    "hevc": (_X265 + "keyint=12:open-gop=0", "mp4 mkv ts hevc"),
    "hevc-open": (_X265 + "keyint=12:bframes=3:b-adapt=0", "mp4 mkv ts hevc"),
    "mpeg1": ("-c:v mpeg1video -q:v 3 -g 12 -bf 2", "mpg m1v"),
    "mpeg2": ("-c:v mpeg2video -q:v 3 -g 12 -bf 2", "ts mpg vob mov mkv m2v"),
    "mpeg4": ("-c:v mpeg4 -q:v 3 -g 12", "avi mp4 ts m4v"),
    "mpeg4-b": ("-c:v mpeg4 -q:v 3 -g 12 -bf 2", "avi mp4 mkv ts"),
    "xvid": ("-c:v libxvid -q:v 3 -g 12 -bf 2", "avi mkv"),
    "vp8": ("-c:v libvpx -g 12 -cpu-used 8", "webm ivf"),
    "vp9": ("-c:v libvpx-vp9 -g 12 -cpu-used 8", "webm mp4"),
    "av1": ("-c:v libaom-av1 -g 12 -cpu-used 8 -usage realtime", "mp4 mkv"),
    "theora": ("-c:v libtheora -q:v 8 -g 12", "ogv"),
    "wmv": ("-c:v wmv2 -q:v 3 -g 12", "wmv"),
    "flv": ("-c:v flv -q:v 3 -g 12", "flv"),
}
#: Containers that can be joined end to end, and read from any place on.
STREAMS = ("ts", "m2ts", "mpg", "vob", "h264", "hevc", "m1v", "m2v")
_HARDWARE = re.compile(r"_(nvenc|omx|qsv|vaapi|v4l2m2m|amf|mf|vulkan|videotoolbox)$")
# These muxers write several files, or talk to a device or a server.
_NOT_ONE_FILE = re.compile(
    r"dash|fifo|hds|hls|image2$|null|rtp|rtsp|sap|segment|smooth|tee|chunk|"
    r"alsa|caca|fbdev|opengl|oss|pulse|sdl|v4l2|video4linux|xv"
)
_QUICK = {
    "libaom-av1": "-cpu-used 8 -usage realtime",
    "libvpx-vp9": "-cpu-used 8",
    "librav1e": "-speed 10",
    "libsvtav1": "-preset 12",
    "libx265": "-x265-params log-level=none:pools=none:frame-threads=1",
    "cinepak": "-max_strips 1 -max_extra_cb_iterations 0",
}


def run(*arguments, given=b""):
    """What the ffmpeg program writes to standard output, or `None` if it fails."""
    command = ["ffmpeg", "-y", "-v", "error", *map(str, arguments)]
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=20)
    except subprocess.TimeoutExpired:
        return None  # SVT-AV1 hangs when a muxer refuses it.
    return None if done.returncode else done.stdout


def _listed(option, flags):
    """The names in one of the program's lists whose flags match."""
    table = re.split(r"\n *-+\n", run(option).decode())[1]
    rows = [line.split() for line in table.splitlines()]
    return [row[1].split(",")[0] for row in rows if len(row) > 1 and re.match(flags, row[0])]


@functools.cache
def encoders():
    return [name for name in _listed("-encoders", "V") if not _HARDWARE.search(name)]


@functools.cache
def muxers():
    return [name for name in _listed("-muxers", "E$") if not _NOT_ONE_FILE.search(name)]


@functools.cache
def pixel_formats(encoder):
    """Those that the encoder takes. One that names none takes all."""
    named = re.search(r"Supported pixel formats: (.*)", run("-h", f"encoder={encoder}").decode())
    return named[1].split() if named else [*_listed("-pix_fmts", ".O"), "pal8"]


def write(path, options, count=5, first=0, shape=SHAPE):
    """Encode numbered pictures. Returns whether the program could."""
    pictures = np.stack([picture(first + number, shape=shape) for number in range(count)])
    source = f"-f rawvideo -pix_fmt rgb24 -s {shape[1]}x{shape[0]} -i - -threads 1"
    return run(*source.split(), *options.split(), path, given=pictures.tobytes()) is not None


def encoding(encoder, pixel_format=None):
    return f"-c:v {encoder} {_QUICK.get(encoder, '')} " + (f"-pix_fmt {pixel_format}" if pixel_format else "")


def read(path):
    """Each frame that the program decodes, once: (T, H, W, 3). `None` if there is none."""
    options = "-an -vsync passthrough -sws_flags bilinear -pix_fmt rgb24 -c:v ppm -f image2pipe -"
    content = run("-threads", 1, "-i", path, *options.split())
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", content or b"")
    if header is None:
        return None
    width, height = int(header[1]), int(header[2])
    rows = np.frombuffer(content, np.uint8).reshape(-1, header.end() + height * width * 3)
    return rows[:, header.end() :].reshape(-1, height, width, 3)
