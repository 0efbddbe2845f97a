"""Opening the video stream of a file, or saying why there is none to open."""

import contextlib
import errno
import itertools

import av
from av.stream import Disposition

from ..._base.errors import Unreadable, closed_on_failure
from ..._storage.blob import Blob
from ..container import Container, check_not_encrypted, format_name, open_container, packets
from ..formats import AVIF, HEAD_BYTES, HEIC, JPEG, identify
from ..limits import MOST_PIXELS, check_picture_size
from .still_or_video import StillImage
from .truncation import check_complete

# By default FFmpeg looks for the picture's size in the first 5 MB or 5 seconds. These are bytes and microseconds.
_LONG_PROBE = {"probesize": str(64 << 20), "analyzeduration": str(60 * 10**6)}
# In these formats, only decoding a frame may tell its size or its pixel format.
_PROBED_FORMATS = ("h264", "hevc", "matroska", "mpeg", "mpegts")
_JPEG_HEADER_BYTES = 1 << 17
_CHECKED_JPEGS = 4


def open_video(blob: Blob, skips_frames: bool = True) -> tuple[Container, av.VideoStream]:
    """FFmpeg's best video stream, set to decode on the calling thread and to report damage instead of hiding it.

    `skips_frames` says whether the decoder may be told to leave frames undecoded.
    """
    if not blob.size():
        raise Unreadable("it is empty")
    container = _open_any_format(blob)
    if format_name(container) in _PROBED_FORMATS and _lacks_picture_format(container):
        # The first key frame may be far from the start, as in a capture, or where the sound starts much earlier.
        container.close()
        container = _open_any_format(blob, **_LONG_PROBE)
    with closed_on_failure(container):
        try:
            stream = _best_stream(container, blob)
        except Unreadable:
            check_complete(blob, format_name(container))  # A header that is cut off can look like any other fault.
            raise
        codec = stream.codec_context
        # FFmpeg's own threads would multiply ours, and they hang in a forked child.
        codec.thread_count = 1
        # "explode" also refuses harmless oddities, such as any tag that the TIFF decoder has no use for.
        # H.264 flags damaged frames by itself as long as none is skipped.
        is_lenient = codec.name == "tiff" or (codec.name == "h264" and not skips_frames)
        strictness = {} if is_lenient else {"err_detect": "explode"}
        codec.options = {**strictness, "max_pixels": str(MOST_PIXELS)}
    return container, stream


def _head(blob: Blob, length: int = HEAD_BYTES) -> bytes:
    with blob.open() as file:
        return file.read(length)


def _open_any_format(blob: Blob, **options: str) -> Container:
    try:
        return open_container(blob, None, **options)
    except av.FFmpegError as error:
        if isinstance(error, PermissionError | MemoryError) or error.errno in (errno.EMFILE, errno.ENFILE):
            raise
        if _is_raw_mjpeg(blob):
            return open_container(blob, "mjpeg")
        raise _why_not_opened(blob, error) from error


def _is_raw_mjpeg(blob: Blob) -> bool:
    """Whether the file is a run of JPEG images of one size. FFmpeg often takes that for a still image."""
    head = _head(blob, _JPEG_HEADER_BYTES)
    is_multipart = head.lstrip().startswith(b"--")  # Network cameras put a boundary line before each image.
    # The multi-picture marker means a photo with its depth map or its second view.
    if not (identify(head) == JPEG or is_multipart) or b"MPF\0" in head:
        return False
    with contextlib.suppress(av.FFmpegError), open_container(blob, "mjpeg") as container:
        codec = container.streams.video[0].codec_context
        codec.thread_count, codec.options = 1, {"max_pixels": str(MOST_PIXELS)}
        sizes = []
        # One damaged picture must not make a video pass for a still image, which would lose its other frames.
        for packet in itertools.islice(packets(container), _CHECKED_JPEGS):
            with contextlib.suppress(av.FFmpegError):
                sizes += [(frame.height, frame.width) for frame in codec.decode(packet)]
            if sizes and sizes[0] in sizes[1:]:
                return True
    return False


def _why_not_opened(blob: Blob, error: av.FFmpegError) -> Unreadable:
    head = _head(blob)
    found = identify(head)
    if head[4:8] in (b"moof", b"styp"):
        return Unreadable("it is an MP4 fragment without a header", "Join it to its initialisation segment first.")
    if found is None and error.errno == errno.EINVAL:  # FFmpeg knows the format, but we do not allow it.
        return Unreadable("its format is not supported", "If it is a video, convert it with the ffmpeg program.")
    if found is None:
        return Unreadable("it is not a video that FFmpeg recognises, or is cut off")
    if found.kind == "video":
        return Unreadable(f"it is {found.name} that is damaged or cut off ({error.strerror})")
    failure = StillImage if found.kind == "image" else Unreadable
    return failure(f"it is {found.name}, not a video", found.remedy)


def _lacks_picture_format(container: Container) -> bool:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
        return False
    return not stream.codec_context.width or stream.codec_context.format is None


def _best_stream(container: Container, blob: Blob) -> av.VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.disposition & Disposition.attached_pic:
        raise _why_no_video(container, blob)
    if _is_tiled(container, stream) and identify(_head(blob)) in (AVIF, HEIC):
        raise StillImage("it is a HEIC or AVIF photo that is stored in tiles, not a video", "Read it with LoadImage.")
    codec = stream.codec_context
    if codec is None:
        raise Unreadable("FFmpeg has no decoder for its codec", "Convert the video.")
    check_picture_size(codec.height, codec.width)
    if not codec.width or codec.format is None:
        with contextlib.suppress(av.FFmpegError, StopIteration):
            check_not_encrypted(next(packets(container, stream)))
        raise Unreadable(f"it is damaged or cut off, or its frames are over the limit of {MOST_PIXELS:,} pixels")
    return stream


def _is_tiled(container: Container, best: av.VideoStream) -> bool:
    """FFmpeg lists each tile of a photo as a dependent stream. The best stream is then a tile or the thumbnail."""
    if best.disposition & Disposition.default and not best.disposition & Disposition.dependent:
        return False
    return any(stream.disposition & Disposition.dependent for stream in container.streams.video)


def _why_no_video(container: Container, blob: Blob) -> Unreadable:
    found = identify(_head(blob))
    if found is not None and found.kind != "video":
        failure = StillImage if found.kind == "image" else Unreadable
        return failure(f"it is {found.name}, with no video stream", found.remedy)
    if container.streams.audio:
        return Unreadable("it has sound, but no video stream", "Read it with LoadAudio, or leave it out.")
    return Unreadable("it has no video stream, or is cut off before it")
