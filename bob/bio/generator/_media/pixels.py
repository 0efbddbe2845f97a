"""The channels and the depth that a loader asks for."""

from typing import Any, NamedTuple

from .._base.nested import Array
from .deep import in_16_bits
from .depth import to_8_bits
from .picture import ArrayPicture, in_color, pixels_in


class Pixels(NamedTuple):
    """The loader's `color` and `bits`. Each is `None` to keep what the file has."""

    color: str | None = None
    bits: int | None = None
    #: Whether the values are labels, as a mask's are. In grey, a palette of colours then gives its indices.
    are_labels: bool = False

    @property
    def wants_indices(self) -> bool:
        return self.are_labels and self.color == "gray"

    @property
    def planned_bytes(self) -> int:
        """Of one value. Shuffled orders are planned from it, before any picture's own type is known."""
        return 2 if self.bits == 16 else 1

    def converted(self, pixels: Array, white: float = 65535) -> ArrayPicture:
        """From ``(H, W)`` or ``(H, W, 3)``. `white` is the top of the range of 16-bit pixels."""
        if self.bits == 8 or (pixels.dtype.kind == "b" and (self.color or self.bits)):
            pixels = to_8_bits(pixels, white)
        return ArrayPicture(in_16_bits(pixels, self.color) if self.bits == 16 else in_color(pixels, self.color))

    def of_array(self, data: Any) -> ArrayPicture:
        """From a picture whose channels come first or last, if it has any."""
        return self.converted(pixels_in(data))
