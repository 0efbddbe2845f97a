"""The bytes of a segment's index file. doc/formats.rst describes the whole format."""

import struct
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

# Raise this when a correction changes what our loaders give. Each older entry is then compared with its file.
VERSION = 3
READABLE_VERSIONS = (1, 2, 3)
DATA, INDEX = ".bgdata", ".bgindex"
MAGIC = b"BOBGEN\r\n"
#: The magic, the version, and the number of rows that are known to be on disk.
HEADER = struct.Struct("<8sII")
#: Of one record, or of a row.
CHECKSUM = struct.Struct("<I")
#: The `contents` of a row whose source files were not read for it.
NO_CONTENTS = bytes(16)
_FIELDS = struct.Struct("<16sQQQIII16s")
_FIELDS_BEFORE_3 = struct.Struct("<16sQQQII")


def row_bytes(version: int = VERSION) -> int:
    return _fields_of(version).size + CHECKSUM.size


def _fields_of(version: int) -> struct.Struct:
    return _FIELDS if version >= 3 else _FIELDS_BEFORE_3


class Row(NamedTuple):
    """Where one source file's records lie in the data file."""

    #: That of the source's `Fingerprint`.
    digest: bytes
    start: int
    stop: int
    #: The description follows the records and their checksums, unless an earlier file's is the same.
    description_start: int
    description_length: int
    #: Of the bytes from `start` to `stop`.
    checksum: int
    description_checksum: int | None = None
    #: The digest of the source's contents.
    contents: bytes = NO_CONTENTS

    def packed(self) -> bytes:
        fields = _FIELDS.pack(*self)
        return fields + CHECKSUM.pack(crc32(fields))

    @classmethod
    def unpacked(cls, rows: bytes, at: int, version: int) -> "Row | None":
        """`None` if the row is damaged, or only half written."""
        layout = _fields_of(version)
        fields = rows[at : at + layout.size]
        (checksum,) = CHECKSUM.unpack_from(rows, at + layout.size)
        return cls(*layout.unpack(fields)) if checksum == crc32(fields) else None
