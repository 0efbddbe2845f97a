"""The container of HEIC and AVIF photos (ISO/IEC 23008-12).

A file is a tree of boxes. Its ``meta`` box lists items, such as coded pictures, grids of them and thumbnails, with each
item's properties and the place of its bytes. PyAV shows a grid's tiles as unrelated streams, so we read this ourselves.
"""

import contextlib
import dataclasses
from collections import defaultdict
from collections.abc import Iterator

from ..._base.errors import Unreadable
from .common import damaged, unsupported

_IN_FILE, _IN_META_BOX = 0, 1  # These say where an item's bytes lie.


class Fields:
    """Reads the big-endian fields of a box from left to right."""

    def __init__(self, data: bytes | memoryview) -> None:
        self.rest = memoryview(data)

    def take(self, length: int) -> memoryview:
        if not 0 <= length <= len(self.rest):
            raise damaged("a box is shorter than it says")
        taken, self.rest = self.rest[:length], self.rest[length:]
        return taken

    def number(self, length: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(length), signed=signed)

    def name(self) -> str:
        return str(self.take(4), "latin-1")

    def version_and_flags(self) -> tuple[int, int]:
        return self.number(1), self.number(3)

    def boxes(self) -> Iterator[tuple[str, memoryview]]:
        """The name and the contents of each box that follows."""
        while len(self.rest) >= 8:
            size, name = self.number(4), self.name()
            if size == 0:
                yield name, self.take(len(self.rest))
            else:
                yield name, self.take(self.number(8) - 16 if size == 1 else size - 8)


@dataclasses.dataclass
class Item:
    """One entry of the ``meta`` box."""

    kind: str = ""
    is_hidden: bool = False
    #: Whether it serves another item, as a tile, a thumbnail, an alpha plane or a depth map does.
    is_part: bool = False
    extents: list[memoryview] = dataclasses.field(default_factory=list)
    #: Names and contents, in the order in which they apply.
    properties: list[tuple[str, memoryview]] = dataclasses.field(default_factory=list)
    #: The items that it is made from, such as the tiles of a grid.
    inputs: list["Item"] = dataclasses.field(default_factory=list)

    def find(self, name: str) -> Iterator[Fields]:
        return (Fields(content) for found, content in self.properties if found == name)


class Container:
    """The items of a file. `primary` is the photo itself."""

    def __init__(self, encoded: bytes) -> None:
        self._encoded = memoryview(encoded)
        self.items: dict[int, Item] = defaultdict(Item)
        meta = next((content for name, content in Fields(encoded).boxes() if name == "meta"), None)
        boxes = {} if meta is None else dict(Fields(meta[4:]).boxes())
        if not {"pitm", "iinf", "iloc", "iprp"} <= boxes.keys():
            if self.has_track():
                raise Unreadable("it is a HEIF image sequence with no still picture", "Read it with LoadVideo.")
            raise damaged("it lists no picture")
        self._read_kinds(Fields(boxes["iinf"]))
        self._read_locations(Fields(boxes["iloc"]), boxes.get("idat", memoryview(b"")))
        self._read_properties(Fields(boxes["iprp"]))
        if "iref" in boxes:
            self._read_references(Fields(boxes["iref"]))
        fields = Fields(boxes["pitm"])
        version, _ = fields.version_and_flags()
        self.primary = self.items[fields.number(4 if version else 2)]

    def has_track(self) -> bool:
        """Whether it also holds an animation. Some phones append data that is no box, which ends the search."""
        with contextlib.suppress(Unreadable):
            return any(name == "moov" for name, _ in Fields(self._encoded).boxes())
        return False

    def _read_kinds(self, fields: Fields) -> None:
        version, _ = fields.version_and_flags()
        fields.take(4 if version else 2)  # The count is not needed.
        for _name, content in fields.boxes():
            entry = Fields(content)
            version, flags = entry.version_and_flags()
            if version >= 2:  # Earlier versions describe no pictures.
                item = self.items[entry.number(2 if version == 2 else 4)]
                entry.take(2)  # The protection index is not needed.
                item.kind, item.is_hidden = entry.name(), bool(flags & 1)

    def _read_locations(self, fields: Fields, meta_data: memoryview) -> None:
        version, _ = fields.version_and_flags()
        offset_size, length_size = divmod(fields.number(1), 16)
        base_size, index_size = divmod(fields.number(1), 16)
        id_size = 4 if version == 2 else 2
        for _ in range(fields.number(id_size)):
            item = self.items[fields.number(id_size)]
            method = fields.number(2) & 15 if version else _IN_FILE
            is_in_other_file = fields.number(2) != 0
            if is_in_other_file or method not in (_IN_FILE, _IN_META_BOX):
                raise unsupported("a HEIF image that refers to data elsewhere", "pillow-heif")
            data = self._encoded if method == _IN_FILE else meta_data
            base, extent_count = fields.number(base_size), fields.number(2)
            if extent_count > 1 and not length_size:
                raise damaged("an item has parts without a length")
            for _ in range(extent_count):
                fields.take(index_size if version else 0)
                start, length = base + fields.number(offset_size), fields.number(length_size)
                if start + length > len(data):
                    raise damaged("part of its data is missing")
                item.extents.append(data[start : start + length] if length else data[start:])
            if sum(map(len, item.extents)) > len(data):
                raise damaged("an item is larger than the file")

    def _read_properties(self, fields: Fields) -> None:
        properties: list[tuple[str, memoryview]] = []
        for name, content in fields.boxes():
            if name == "ipco":
                properties = list(Fields(content).boxes())
            elif name == "ipma":
                self._assign_properties(Fields(content), properties)

    def _assign_properties(self, fields: Fields, properties: list[tuple[str, memoryview]]) -> None:
        version, flags = fields.version_and_flags()
        # The top bit of each index says whether the property is essential.
        index_size, index_mask = (2, 0x7FFF) if flags & 1 else (1, 0x7F)
        for _ in range(fields.number(4)):
            item = self.items[fields.number(4 if version else 2)]
            indices = [fields.number(index_size) & index_mask for _ in range(fields.number(1))]
            if any(index > len(properties) for index in indices):
                raise damaged("an item has a property that is not listed")
            item.properties += [properties[index - 1] for index in indices if index]

    def _read_references(self, fields: Fields) -> None:
        version, _ = fields.version_and_flags()
        id_size = 4 if version else 2
        for name, content in fields.boxes():
            reference = Fields(content)
            item = self.items[reference.number(id_size)]
            targets = [self.items[reference.number(id_size)] for _ in range(reference.number(2))]
            if name == "dimg":
                item.inputs += targets
                for target in targets:
                    target.is_part = True
            elif name in ("thmb", "auxl"):
                item.is_part = True
