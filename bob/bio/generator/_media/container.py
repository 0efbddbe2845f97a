"""A file as FFmpeg's container of packets. FFmpeg reads that file and nothing else."""

import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any

import av
import av.container

from .._base.errors import BioGeneratorError, Unreadable
from .._storage.blob import Blob
from .limits import MOST_PIXELS

Container = av.container.InputContainer

# Playlists and scripts (hls, dash, concat, sdp, image2) would read other files or the network, so they are not listed.
_FORMATS = (
    "apng,asf,avi,dirac,dnxhd,dv,flv,gif,gxf,h261,h263,h264,hevc,ivf,live_flv,m4v,matroska,"
    "mjpeg,mov,mpeg,mpegts,mpegvideo,mxf,nut,obu,ogg,rm,swf,wtv,yuv4mpegpipe"
)
# Before 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise. From 19, the option is gone.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


def format_name(container: Container) -> str:
    return container.format.name.split(",")[0]


def packets(container: Container, stream: av.VideoStream | None = None) -> Iterator[av.Packet]:
    """The packets of one stream or of all, without the empty ones, which a decoder takes for the end."""
    # After the last packet, PyAV may raise IndexError if a stream first appeared in the middle of the file.
    with contextlib.suppress(IndexError):
        for packet in container.demux() if stream is None else container.demux(stream):
            if packet.size:
                yield packet


class _FailsOnce:
    """A file that ends at its first failed read.

    FFmpeg goes on reading after a failure. PyAV raises the error when FFmpeg returns, but it keeps only one and prints
    the others, and each further read may wait for a server again.
    """

    def __init__(self, file: io.BufferedIOBase) -> None:
        self._file, self._has_failed = file, False
        self.seek, self.tell, self.seekable = file.seek, file.tell, file.seekable

    def read(self, length: int) -> bytes:
        try:
            return b"" if self._has_failed else self._file.read(length)
        except BioGeneratorError:
            self._has_failed = True
            raise


def open_container(file: Blob | io.RawIOBase, format: str | None = None, **options: str) -> Container:
    """Open with FFmpeg, which may then read no other file and no URL."""
    target: Any = file
    is_path = isinstance(file, Blob) and file.path is not None
    if isinstance(file, Blob):
        target = _FailsOnce(file.open()) if file.path is None else "file:" + os.path.abspath(file.path)
    return av.open(
        target,
        "r",
        format=format,
        container_options={"format_whitelist": _FORMATS, "protocol_whitelist": "file" if is_path else "none"} | options,
        options={"max_pixels": str(MOST_PIXELS)},
        **_ANY_TAGS,
    )


def check_not_encrypted(packet: av.Packet) -> None:
    if packet.has_sidedata("encryption_info"):
        raise Unreadable("it is encrypted", "Decrypt it first.")
