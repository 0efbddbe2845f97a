"""The tags that describe the pages of a TIFF file."""

import io
import re
import struct
from typing import Any

from PIL import TiffImagePlugin
from PIL.ExifTags import Base as Tag

from ..._base.errors import Unreadable
from .common import damaged, unsupported
from .pillow import PARSE_ERRORS

# Values of PhotometricInterpretation, SampleFormat and Compression.
WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, CMYK, YCBCR = 0, 1, 2, 5, 6
UNSIGNED, SIGNED, FLOAT = 1, 2, 3
UNCOMPRESSED, JPEG = 1, 7
#: The compressions that honour the Predictor tag: LZW, two numbers for Deflate, LZMA and Zstandard.
WITH_PREDICTOR = (5, 8, 32946, 34925, 50000)
_SHORT = 3
_PREVIEW_OR_MASK = 0b101  # These are bits of NewSubfileType.
_MOST_PREVIEWS = 64


class Page:
    """One image file directory: the first, unless `offset` says where another lies."""

    def __init__(self, file: io.BufferedIOBase, offset: int | None = None) -> None:
        self._file = file
        file.seek(0)
        head = file.read(16)
        if head.startswith(b"MM\0+"):
            raise unsupported("a big-endian BigTIFF image", "tifffile")
        self.is_big_endian, self._is_bigtiff = head.startswith(b"MM"), head.startswith(b"II+")
        try:
            self.tags = TiffImagePlugin.ImageFileDirectory_v2(head if self._is_bigtiff else head[:8])
            self._offset = self.tags.next if offset is None else offset
            if self._offset + 2 > file.seek(0, io.SEEK_END):
                raise EOFError
            file.seek(self._offset)
            self.tags.load(file)  # type: ignore[arg-type]
            self.height, self.width = int(self.tags[Tag.ImageLength]), int(self.tags[Tag.ImageWidth])
            self.channels = int(self.first(Tag.SamplesPerPixel, 1))
            self.bits = int(self.first(Tag.BitsPerSample, 1))
        except PARSE_ERRORS as error:
            raise damaged("its directory of tags cannot be read") from error
        self.sample_format = self.first(Tag.SampleFormat, UNSIGNED)
        self.photometric = self.first(Tag.PhotometricInterpretation, None)
        self.compression = self.first(Tag.Compression, UNCOMPRESSED)
        self.is_planar = self.first(Tag.PlanarConfiguration, 1) == 2
        self.is_tiled = Tag.TileOffsets in self.tags
        self.is_preview = bool(self.first(Tag.NewSubfileType, 0) & _PREVIEW_OR_MASK)

    def first(self, tag: int, default: Any) -> Any:
        """A tag's value. Where it has one for each channel, the first."""
        value = self.tags.get(tag, default)
        return next(iter(value), default) if isinstance(value, tuple) else value

    def orientation(self) -> object:
        """The EXIF number of its orientation, from the tag or else from the XMP data."""
        in_xmp = re.search(r'tiff:Orientation(?:="|>)(\d)', str(self.tags.get(Tag.XMLPacket)))
        return self.first(Tag.Orientation, int(in_xmp.group(1)) if in_xmp else 1)

    def blocks(self) -> list[slice]:
        """Where the strips or tiles lie in the file."""
        offsets = self.tags.get(Tag.TileOffsets if self.is_tiled else Tag.StripOffsets, ())
        lengths = self.tags.get(Tag.TileByteCounts if self.is_tiled else Tag.StripByteCounts, ())
        return [slice(offset, offset + length) for offset, length in zip(offsets, lengths, strict=False)]

    def lacks_tags(self) -> bool:
        """Whether fewer tags could be read than the directory announces."""
        self._file.seek(self._offset)
        count = self._file.read(8 if self._is_bigtiff else 2)
        return len(self.tags) < int.from_bytes(count, "big" if self.is_big_endian else "little")

    def has_next_page(self) -> bool:
        """Previews and masks do not count as pages."""
        page = self
        for _ in range(_MOST_PREVIEWS):  # The directories of a malformed file may form a loop.
            if not page.tags.next or page.tags.next == page._offset:
                return False
            try:
                page = Page(self._file, page.tags.next)
            except Unreadable:
                return True
            if not page.is_preview:
                return True
        return False

    def with_tag_reset(self, encoded: bytes, tag: int) -> bytes:
        """The file with 1 as the value of `tag`, which is a single number."""
        if self.first(tag, 1) == 1:
            return encoded
        order = ">" if self.is_big_endian else "<"
        field_type = self.tags.tagtype[tag]
        entry = struct.pack(order + ("HHQ" if self._is_bigtiff else "HHI"), tag, field_type, 1)
        one = struct.pack(order + ("H" if field_type == _SHORT else "I"), 1)
        before, found, after = encoded[self._offset :].partition(entry)
        return encoded[: self._offset] + before + entry + one + after[len(one) :] if found else encoded
