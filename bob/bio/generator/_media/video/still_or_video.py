"""Telling a still image from a video that starts like one, as Motion JPEG and animated PNG do."""

from ..._base.errors import Unreadable
from ..._storage.blob import Blob, BytesBlob
from .. import formats

_JPEG_START = b"\xff\xd8\xff"
# FFmpeg reads these as videos, even of one frame.
_VIDEO_FORMATS = (formats.AVIF, formats.GIF, formats.HEIC)
_LARGEST_CHECKED_BYTES = 1 << 24


class StillImage(Unreadable):
    """A file was opened as a video, but is an image that only the decoders of still images read."""


def plain_still(blob: Blob) -> Blob | None:
    """The file, in memory, if its name and bytes show at a glance that it is one image.

    This only spares such files a failed attempt to open them as videos, which costs more than decoding them.
    """
    if blob.kind() != "image" or blob.size() > _LARGEST_CHECKED_BYTES:
        return None
    content = blob.read()
    found = formats.identify(content)
    if found is None or found.kind != "image" or found in _VIDEO_FORMATS:
        return None
    if (found == formats.JPEG and _JPEG_START in content[1:]) or (found == formats.PNG and b"acTL" in content):
        return None
    return BytesBlob(content, str(blob))
