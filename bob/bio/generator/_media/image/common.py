"""What all the decoders of still images return and raise."""

from typing import NamedTuple

from ..._base.errors import Unreadable
from ..._base.nested import Array
from ..geometry import Orientation

_EXIF_ORIENTATIONS = {
    2: Orientation(flip_columns=True),
    3: Orientation(flip_rows=True, flip_columns=True),
    4: Orientation(flip_rows=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_columns=True),
    7: Orientation(transpose=True, flip_rows=True, flip_columns=True),
    8: Orientation(transpose=True, flip_rows=True),
}
EXIF_ORIENTATION_TAG = 274


class Request(NamedTuple):
    """What the caller wants of a decoder."""

    upright: bool
    #: If false, the caller reduces the result to 8 bits, and the decoder may do that itself.
    keep_depth: bool
    #: Whether a palette of colours gives its indices.
    wants_indices: bool = False


class Decoded(NamedTuple):
    """An image as ``(H, W)`` or ``(H, W, 3)``, without alpha."""

    pixels: Array
    #: The value of white in ``uint16`` pixels, such as 4095 for 12 bits. Other types ignore it.
    white: float = 65535
    #: Whether the file holds further pages or frames, which were not read.
    has_more: bool = False


def exif_orientation(value: object) -> Orientation:
    return _EXIF_ORIENTATIONS.get(value, Orientation()) if isinstance(value, int) else Orientation()


def damaged(detail: object) -> Unreadable:
    return Unreadable(f"it is cut off or damaged ({detail})")


def unsupported(what: str, library: str) -> Unreadable:
    return Unreadable(
        f"it is {what}, which is not supported",
        f"Convert it to PNG, or read it with {library} in a load_data of your own.",
    )
