"""The largest picture that is decoded or produced."""

from .._base.errors import Unreadable

MOST_PIXELS = 1 << 27  # four times 8K


def check_picture_size(height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise Unreadable(
            f"a picture of {height} by {width} is over the limit of {MOST_PIXELS:,} pixels",
            "Scale it down first, or check whether the file is damaged.",
        )
