"""Opening a video, and nothing but that video."""

import errno
import io
import os
import stat
from typing import Any

import av
import av.container
import av.stream

from .._base.errors import Unreadable
from .limits import MOST_PIXELS, check_picture_size

#: A path, or an encoded file.
Source = str | bytes

# Playlists and scripts (hls, dash, concat, sdp, image2) would read other files or the network, so are not listed.
_FORMATS = "asf,avi,dv,flv,gif,h264,hevc,ivf,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,nut,ogg,yuv4mpegpipe"
# Before 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise. From 19, the option is gone.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


def open_bytes(source: Source) -> io.BufferedIOBase:
    if isinstance(source, bytes):
        return io.BytesIO(source)
    return open(source, "rb")


def source_size(source: Source) -> int:
    if isinstance(source, bytes):
        return len(source)
    status = os.stat(source)
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("it is not a regular file", "Give the path of one video.")
    return status.st_size


def open_video(source: Source, in_sequence: bool = False) -> tuple[av.container.InputContainer, av.VideoStream]:
    """FFmpeg's best video stream, set to decode on the calling thread and to report damage instead of hiding it."""
    if not source_size(source):
        raise Unreadable("it is empty")
    in_memory = isinstance(source, bytes)
    try:
        container = av.open(
            io.BytesIO(source) if isinstance(source, bytes) else "file:" + os.path.abspath(source),
            "r",
            container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "none" if in_memory else "file"},
            options={"max_pixels": str(MOST_PIXELS)},
            **_ANY_TAGS,
        )
    except av.FFmpegError as error:
        if isinstance(error, PermissionError | MemoryError) or error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        raise Unreadable(f"it is not a video, or is damaged or cut off ({error.strerror})") from error
    try:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
            raise Unreadable("it has no video stream, or is cut off before it")
        codec = stream.codec_context
        if codec is None:
            raise Unreadable("FFmpeg has no decoder for its codec", "Convert the video.")
        check_picture_size(codec.height, codec.width)
        if not codec.width or codec.format is None:
            raise Unreadable(f"it is damaged or cut off, or its frames are over the limit of {MOST_PIXELS:,} pixels")
        # FFmpeg's own threads would multiply ours, and they hang in a forked child.
        codec.thread_count = 1
        # H.264 flags damaged frames by itself as long as none is skipped, and "explode" refuses harmless oddities.
        strictness = {} if in_sequence and codec.name == "h264" else {"err_detect": "explode"}
        codec.options = {**strictness, "max_pixels": str(MOST_PIXELS)}
    except BaseException:
        container.close()
        raise
    return container, stream
