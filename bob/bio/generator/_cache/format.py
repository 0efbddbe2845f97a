"""The bytes of a segment's index file. doc/formats.rst describes the whole format."""

import struct
import zlib
from typing import NamedTuple

# Raise this when a correction changes what our loaders give. Each older entry is then compared with its file.
VERSION = 3
READABLE_VERSIONS = (1, 2, 3)
DATA, INDEX = ".bgdata", ".bgindex"
MAGIC = b"BOBGEN\r\n"
#: The magic, the version, and the number of rows that are known to be on disk.
HEADER = struct.Struct("<8sII")
_FIELDS = struct.Struct("<16sQQQII")
_CHECKSUM = struct.Struct("<I")
ROW_BYTES = _FIELDS.size + _CHECKSUM.size


class Row(NamedTuple):
    """Where one source file's records lie in the data file."""

    digest: bytes
    start: int
    stop: int
    #: The description follows the records, unless an earlier file's is the same.
    description_start: int
    description_length: int
    #: Of the bytes from `start` to `stop`.
    checksum: int

    def packed(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + _CHECKSUM.pack(zlib.crc32(fields))

    @classmethod
    def unpacked(cls, rows: bytes, at: int) -> "Row | None":
        """`None` if the row is damaged, or only half written."""
        fields = rows[at : at + _FIELDS.size]
        (checksum,) = _CHECKSUM.unpack_from(rows, at + _FIELDS.size)
        return cls(*_FIELDS.unpack(fields)) if checksum == zlib.crc32(fields) else None
