"""The names of a zip's members, which may be in a code page that the zip does not tell."""

import re
import struct
import zipfile
import zlib

from .._base.errors import Unreadable

_NAME_IS_UTF8 = 0x800
_EXTRA_FIELD = struct.Struct("<HH")
#: Info-ZIP's field with the name in UTF-8. It starts with a version, and the CRC-32 of the name that it stands for.
_UNICODE_PATH = 0x7075


def member_names(infos: list[zipfile.ZipInfo]) -> list[str]:
    """With slashes between the folders, also where a program for Windows has written backslashes."""
    names = list(map(_name, infos))
    # In Shift-JIS, GBK and Big5, a letter may end with a backslash's byte. Those stay where slashes part the folders.
    unclear = {name for name in names if "\\" in name and _is_in_code_page(name)}
    if unclear and not any("/" in name for name in names):
        if len({name.count("\\") for name in unclear if not name.endswith("\\")}) > 1:
            raise Unreadable(
                "its names are not in UTF-8, and their backslashes may be parts of letters",
                "Unpack it with its code page, as in 'unzip -O cp932', and pack it again.",
            )
        unclear = set()
    return [name if name in unclear else name.replace("\\", "/") for name in names]


def _name(info: zipfile.ZipInfo) -> str:
    """The zip programs of macOS and Linux write UTF-8 without saying so, and zipfile then reads it as CP437."""
    name = info.orig_filename.partition("\0")[0]
    if info.flag_bits & _NAME_IS_UTF8 or (name.isascii() and not info.extra):
        return name
    stored = name.encode("cp437")
    return (_unicode_path(info.extra, stored) or stored).decode("utf-8", "surrogateescape")


def _unicode_path(extra: bytes, stored_name: bytes) -> bytes | None:
    while len(extra) >= _EXTRA_FIELD.size:
        kind, length = _EXTRA_FIELD.unpack_from(extra)
        content, extra = extra[_EXTRA_FIELD.size :][:length], extra[_EXTRA_FIELD.size + length :]
        # The checksum differs if a program that does not know the field has renamed the member.
        if kind == _UNICODE_PATH and content.startswith(struct.pack("<BI", 1, zlib.crc32(stored_name))):
            return content[5:]
    return None


def _is_in_code_page(name: str) -> bool:
    """Bytes that are not UTF-8 have become surrogates."""
    return re.search("[\udc80-\udcff]", name) is not None
