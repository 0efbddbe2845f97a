"""MXNet's RecordIO, as InsightFace ships its training sets in it. All numbers are little-endian.

A record is a magic number, a word with a flag and the length, and a payload that is padded to 4 bytes. The writer cuts
a payload wherever the magic occurs in it, and the flags then tell the first, middle and last parts. A payload starts
with a header, which holds one label or says how many follow it. The rest is the encoded image.
"""

import io
import struct
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.columns import narrowed
from .._base.errors import Unreadable
from .._base.nested import Array, Ints
from .._base.progress import SlowProgress
from .column_files import Columns
from .parts import Part, Source, check_whole_size

_MAGIC = 0xCED7230A
_MAGIC_BYTES = struct.pack("<I", _MAGIC)
_FRAME = struct.Struct("<II")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
#: The number of labels that follow, the label if none does, and two ids.
_HEADER = struct.Struct("<If16x")
#: The start of a record that is in one part, up to the first of its further labels.
_START = np.dtype(
    [("magic", "<u4"), ("word", "<u4"), ("labels", "<u4"), ("label", "<f4"), ("ids", "V16"), ("first", "<f4")]
)
_SCAN_BYTES = 16 << 20
# From here on, a float32 can no longer tell one whole number from the next.
_LARGEST_EXACT_LABEL = 1 << 24
_MISMATCH = "Use the .idx that came with this .rec. If it did, download both again."


class RecordImage(Part):
    """The image in one record."""

    length: int

    def open(self) -> io.BufferedIOBase:
        return io.BytesIO(self.read())

    def size(self) -> int:
        return len(self.read())

    def read(self, check_start: Callable[[bytes], Any] | None = None) -> bytes:
        check_whole_size(self.length)
        return _unpacked(self.source.read(self.start, self.length))[1]


def _unpacked(record: bytes) -> tuple[tuple[float, ...], bytes]:
    """The labels and the image of a record, which must fill `record` exactly."""
    parts: list[bytes] = []
    at, flag = 0, _FIRST
    try:
        while flag in (_FIRST, _MIDDLE):
            magic, word = _FRAME.unpack_from(record, at)
            flag, length = divmod(word, 1 << _LENGTH_BITS)
            if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise struct.error("a part does not start as one must")
            parts.append(record[at + _FRAME.size : at + _FRAME.size + length])
            at += _FRAME.size + length + -length % 4
        if at != len(record):
            raise struct.error(f"it has {at:,} bytes, where the .idx leaves {len(record):,}")
        payload = _MAGIC_BYTES.join(parts)
        count, label = _HEADER.unpack_from(payload)
        labels = struct.unpack_from(f"<{count}f", payload, _HEADER.size) if count else (label,)
    except struct.error as error:
        raise Unreadable(f"its record is damaged ({error})", _MISMATCH) from error
    return labels, payload[_HEADER.size + 4 * count :]


def list_records(rec: Source, idx: Source) -> Columns:
    """The images' ascending `numbers`, their `starts` and `lengths`, and `codes` into the distinct `labels`."""
    numbers, starts = _read_idx(idx)
    lengths = np.diff(starts, append=rec.size())
    if starts[-1] + _FRAME.size + _HEADER.size > rec.size():
        raise Unreadable(
            f"it is cut off, or {idx.name} does not match it: that lists byte {starts[-1]:,} of {rec.size():,}",
            _MISMATCH,
        )
    if starts[0] or not lengths.all():
        raise Unreadable(f"{idx.name} does not match it: that lacks the first record, or has one twice", _MISMATCH)
    labels, is_range = _scan(rec, idx.name, numbers, starts, lengths)

    by_number = np.argsort(numbers, kind="stable")
    if not np.diff(numbers[by_number]).all():
        raise Unreadable(f"{idx.name} gives two records the same number", _MISMATCH)
    first = by_number[0]
    if numbers[first] == 0 and is_range[first]:
        # In InsightFace's files, record 0 says where the images end and the identities' ranges begin. It says so in a
        # float32, which is rounded in the largest sets. So only records without an image are left out.
        is_image = ~is_range | (numbers.astype(np.float32) < labels[first])
        is_image[first] = False
        by_number = by_number[is_image[by_number]]
    distinct, codes = np.unique(labels[by_number], return_inverse=True)
    if not (np.abs(distinct) < _LARGEST_EXACT_LABEL).all():
        raise Unreadable(
            f"it has the label {distinct[np.argmax(np.abs(distinct))]}, and RecordIO stores labels as float32, which "
            f"keeps identities apart only below {_LARGEST_EXACT_LABEL:,}",
            "Write it again, with the identities numbered from 0.",
        )
    arrays = {"numbers": numbers[by_number], "starts": starts[by_number], "lengths": lengths[by_number], "codes": codes}
    return Columns({name: narrowed(array) for name, array in arrays.items()} | {"labels": distinct})


def _read_idx(idx: Source) -> tuple[Ints, Ints]:
    """The records' numbers and starts, in the order of the file."""
    try:
        with io.TextIOWrapper(idx.open(), "utf-8-sig") as text, warnings.catch_warnings():  # type: ignore[type-var]
            warnings.simplefilter("ignore")  # An empty file is reported below.
            table = np.loadtxt(text, np.int64, ndmin=2)
        if table.shape[1:] != (2,) or not len(table) or table.min() < 0:
            raise ValueError("it is empty, or its lines are not two numbers from 0")
    except ValueError as error:
        raise Unreadable(f"{idx.name} is not a list of record numbers and offsets ({error})", _MISMATCH) from error
    in_file_order = np.argsort(table[:, 1], kind="stable")
    return table[in_file_order, 0], table[in_file_order, 1]


def _scan(rec: Source, idx_name: str, numbers: Ints, starts: Ints, lengths: Ints) -> tuple[Array, Array]:
    """Each record's first label, and whether it is two labels with no image. The records must fill the file."""
    labels, is_range = np.zeros(len(starts), np.float32), np.zeros(len(starts), bool)
    begin = 0
    with SlowProgress("Listing records", rec.size()) as progress:
        while begin < len(starts):
            rows = slice(begin, int(np.searchsorted(starts, starts[begin] + _SCAN_BYTES)))
            heads = _heads(rec, starts[rows])
            flags, payload_lengths = np.divmod(heads["word"].astype(np.int64), 1 << _LENGTH_BITS)
            image_lengths = payload_lengths - _HEADER.size - 4 * heads["labels"].astype(np.int64)
            labels[rows] = np.where(heads["labels"], heads["first"], heads["label"])
            is_range[rows] = (heads["labels"] == 2) & (image_lengths == 0)
            fills_its_place = _FRAME.size + payload_lengths + -payload_lengths % 4 == lengths[rows]
            is_plain = (heads["magic"] == _MAGIC) & (flags == _WHOLE) & fills_its_place & (image_lengths >= 0)
            for row in (begin + np.flatnonzero(~is_plain)).tolist():
                try:
                    if flags[row - begin] != _FIRST:
                        raise Unreadable("It is neither a whole record nor the first part of one")
                    check_whole_size(lengths[row])
                    its_labels, image = _unpacked(rec.read(int(starts[row]), int(lengths[row])))
                except Unreadable as error:
                    raise Unreadable(
                        f"it is damaged or cut off, or {idx_name} does not match it: bytes {starts[row]:,} to "
                        f"{starts[row] + lengths[row]:,} are not exactly record {numbers[row]}",
                        _MISMATCH,
                    ) from error
                labels[row], is_range[row] = its_labels[0], len(its_labels) == 2 and not image
            begin = rows.stop
            progress.reach(int(starts[begin - 1]))
    return labels, is_range


def _heads(rec: Source, starts: Ints) -> Array:
    first = int(starts[0])
    length = int(starts[-1]) + _START.itemsize - first
    content = np.frombuffer(rec.read(first, min(length, rec.size() - first)).ljust(length, b"\0"), np.uint8)
    return np.lib.stride_tricks.sliding_window_view(content, _START.itemsize)[starts - first].view(_START)[:, 0]
