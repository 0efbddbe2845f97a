"""Videos of every kind that the ffmpeg program can write, and what it reads back from them.

The program needs longer to start than for any of these videos. So it reads many at once.
"""

import contextlib
import functools
import io
import re
import subprocess

import av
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


def _ffmpeg(arguments, given=b"", timeout=None):
    command = ["ffmpeg", "-y", "-v", "error", *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, timeout=timeout)


def run(*arguments, given=b""):
    """What the ffmpeg program writes to standard output, or `None` if it fails."""
    try:
        done = _ffmpeg(arguments, given, timeout=20)
    except subprocess.TimeoutExpired:
        return None  # SVT-AV1 hangs when a muxer refuses it.
    return None if done.returncode else done.stdout


@functools.cache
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


def takes_no_video(muxer):
    """PyAV tells this faster than the program can fail. False also for a muxer that PyAV lacks."""
    with contextlib.suppress(ValueError), av.open(io.BytesIO(), "w", muxer) as container:
        return container.default_video_codec == "none"
    return False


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


def read(paths):
    """Each frame that the program decodes, once, as (T, H, W, 3) by path. Videos that it cannot read are left out."""
    if not paths:
        return {}
    inputs, outputs = [], []
    for number, path in enumerate(paths):
        inputs += ["-threads", 1, "-i", path]
        outputs += f"-map {number}:v:0 -sws_flags bilinear -pix_fmt rgb24 -c:v ppm -threads 1 -f image2pipe".split()
        outputs.append(f"{path}.ppm")
    done = _ffmpeg(["-vsync", "passthrough", "-filter_threads", 1, *inputs, *outputs])
    if done.returncode == 0:
        return {path: frames for path in paths if (frames := _pictures_in(f"{path}.ppm")) is not None}
    if len(paths) == 1:
        return {}
    # One bad video ends the whole run. The program names it if it could not open it.
    others = [path for path in paths if bytes(path) + b": " not in done.stderr]
    if len(others) < len(paths):
        return read(others)
    return read(paths[::2]) | read(paths[1::2])


def _pictures_in(path):
    content = np.fromfile(path, np.uint8)
    header = re.match(rb"P6\n(\d+) (\d+)\n255\n", content[:32].tobytes())
    if header is None:
        return None
    width, height = int(header[1]), int(header[2])
    rows = content.reshape(-1, header.end() + height * width * 3)
    return rows[:, header.end() :].reshape(-1, height, width, 3)
