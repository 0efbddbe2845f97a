"""The rows of one Parquet table, as Hugging Face writes it."""

import collections
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.columns import Coded, Texts
from .._base.errors import Unreadable
from .._base.kinds import kind_of, split_extension
from .._storage.column_files import Columns
from .._storage.parquet import import_pyarrow, locate_files, opened_table
from .._storage.parts import Source
from .entries import TAKEN_NAMES

#: For each of Hugging Face's types: its kind, and the extension of a file whose path tells none. That only chooses
#: the decoder, which goes by the content.
_FILE_TYPES = {"Image": ("image", ""), "Audio": ("audio", ".wav"), "Video": ("video", ".mp4")}
_ROWS_AT_ONCE = 1 << 14
_as_json = json.JSONEncoder(default=str).encode  # Dates and decimals become text.


def list_rows(source: Source, column: str | None) -> Columns:
    """The attributes and extensions as `pack_rows` has them, and the arrays of `locate_files`."""
    with opened_table(source) as table:
        schema = table.schema_arrow
        features = _features(schema)
        column = _column_of_files(schema, column)
        names = [
            field.name
            for field in schema
            if not (_holds_bytes(field.type) or field.name.startswith("_") or field.name in TAKEN_NAMES)
        ]
        columns = {name: _coded(table, name, _naming(name, features.get(name))) for name in names}
        fields = _fields(schema.field(column).type)
        paths = Coded(["null"], np.zeros(table.metadata.num_rows, np.uint8))
        if "path" in fields:
            paths = _coded(table, f"{column}.path")
            columns.setdefault(f"{column}_path", paths)
    file_type = _FILE_TYPES.get(_type_of(features.get(column)), (None, ""))
    extensions = Coded([_as_json(_extension(json.loads(path), *file_type)) for path in paths.values], paths.codes)
    facts = {"columns": list(columns), "bytes": f"{column}.bytes" if fields else column}
    arrays = locate_files(source, str(facts["bytes"]))
    for name, (values, codes) in (columns | {"_extension": Coded.joining([extensions])}).items():
        if len(codes) != len(arrays["starts"]):
            raise Unreadable(f"its column {name} does not have the rows that it states", "Download it again.")
        arrays |= Texts.of(values).as_arrays(f"values/{name}") | {f"codes/{name}": codes}
    return Columns(arrays, facts)


def _features(schema: Any) -> dict[str, Any]:
    try:
        return json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    except (ValueError, AttributeError) as error:
        raise Unreadable(f"its metadata 'huggingface' is not valid ({error})", "Write it again.") from error


def _type_of(feature: Any) -> str:
    return str(feature.get("_type")) if isinstance(feature, dict) else ""


def _fields(data_type: Any) -> dict[str, Any]:
    """The types of a struct's fields, or of a list's items."""
    return {field.name: field.type for field in map(data_type.field, range(data_type.num_fields))}


def _is_bytes(data_type: Any) -> bool:
    return str(data_type) in ("binary", "large_binary", "binary_view")


def _holds_bytes(data_type: Any) -> bool:
    return _is_bytes(data_type) or any(map(_holds_bytes, _fields(data_type).values()))


def _column_of_files(schema: Any, wanted: str | None) -> str:
    names = [field.name for field in schema if _is_bytes(_fields(field.type).get("bytes", field.type))]
    if not names:
        raise Unreadable(
            f"none of its columns holds encoded files. They are {', '.join(schema.names)}",
            "For a table of paths, use ManifestDatabase.from_rows.",
        )
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise Unreadable(f"it has files in {' and '.join(names)}", f"Say which to read, as with column={names[0]!r}.")


def _naming(column: str, feature: Any) -> Callable[[Any], Any] | None:
    """For a ``ClassLabel`` or a list of them: what turns a cell's numbers into names. -1 stands for no class."""
    while _type_of(feature) in ("Sequence", "List", "LargeList"):
        feature = feature.get("feature")
    if _type_of(feature) != "ClassLabel" or not feature.get("names"):
        return None
    # Two people may have one name.
    uses = collections.Counter(feature["names"])
    names = [name if uses[name] == 1 else f"{name} ({number})" for number, name in enumerate(feature["names"])]

    def named(cell: Any) -> Any:
        if isinstance(cell, list):
            return list(map(named, cell))
        if not isinstance(cell, int):
            return cell
        if not -1 <= cell < len(names):
            raise Unreadable(
                f"its column {column} has the class {cell}, but only {len(names)} names", "Write it again."
            )
        return None if cell == -1 else names[cell]

    return named


def _coded(table: Any, column: str, convert: Callable[[Any], Any] | None = None) -> Coded:
    """The cells as JSON. Plain values are converted once, however many rows have them."""
    types, parts = import_pyarrow().types, []
    is_field = column not in table.schema_arrow.names
    for batch in table.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False):
        cells = batch.column(0).flatten()[0] if is_field else batch.column(column)
        codes = np.arange(len(cells))
        if types.is_integer(cells.type) or types.is_string(cells.type):
            encoded = cells.dictionary_encode("encode")
            cells, codes = encoded.dictionary, encoded.indices.to_numpy()
        values = cells.to_pylist()
        parts.append(Coded(list(map(_as_json, map(convert, values) if convert else values)), codes))
    return Coded.joining(parts) if parts else Coded([], np.zeros(0, np.uint8))


def _extension(path: Any, kind: str | None, default: str) -> str:
    """The path is only what the file was once called, so the column's type goes first."""
    is_telling = isinstance(path, str) and kind_of(path) is not None and kind in (None, kind_of(path))
    return split_extension(path)[1] if is_telling else default
