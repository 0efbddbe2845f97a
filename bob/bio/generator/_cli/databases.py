"""The database that a command's first source stands for."""

import os
import re
from collections.abc import Sequence
from typing import Any

from .._base.kinds import kind_of
from .._catalog.folder import FolderDatabase
from .._catalog.kaldi import KaldiDatabase
from .._catalog.listing import is_visible
from .._catalog.manifest import ManifestDatabase
from .._catalog.parquet import ParquetDatabase
from .._catalog.recordio import RecordIODatabase
from .._catalog.shards import TAR_SUFFIXES, TarDatabase
from .._storage.urls import is_url, place_of

#: The options that describe a database, and the kinds of source that each is for.
OPTIONS = {
    "annotations": ("a folder", "a manifest", "shards", "RecordIO", "Parquet", "one file"),
    "root": ("a manifest", "a Kaldi folder"),
    "add_extension": ("a manifest",),
    "columns": ("a manifest",),
    "pattern": ("a folder",),
    "extensions": ("a folder", "shards"),
    "ignore": ("a folder",),
    "allow_repeats": ("a manifest",),
    "frame_folders": ("a folder",),
    "identity": ("shards", "Parquet"),
    "column": ("Parquet",),
}
_CONFIG = "a config"
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.\w+|7z|rar)(/|$)", re.IGNORECASE)


def database_at(source: str, options: dict[str, Any], strict: bool) -> Any:
    """`None` for a config. With `strict`, an option that the source has no use for is an error."""
    given = {name: value for name, value in options.items() if value}
    # Of two sets, --identity may be meant for the other.
    may_be_shards = strict or not ("pattern" in given or _is_folder_without_tars(source))
    kind = _kind_of_source(source, "identity" in given and may_be_shards)
    for name in list(given):
        if kind not in OPTIONS[name]:
            if strict:
                raise ValueError(
                    f"--{name.replace('_', '-')} is for {' or '.join(OPTIONS[name])}, and {source} is {kind}."
                )
            del given[name]
    if "columns" in given:
        given["columns"] = _columns(given["columns"])
    if given.get("identity", "").lower() == "none":
        given["identity"] = None
    makers: dict[str, Any] = {
        "a folder": FolderDatabase,
        "a manifest": ManifestDatabase,
        "a Kaldi folder": KaldiDatabase,
        "shards": TarDatabase,
        "RecordIO": RecordIODatabase,
        "Parquet": ParquetDatabase,
        "one file": _database_of_one,
    }
    return None if kind == _CONFIG else makers[kind](source, **given)


def check_only_configs(sources: Sequence[str]) -> None:
    """For the sources after the first. A shell turns a pattern into several."""
    for source in sources:
        if os.path.isfile(source) and (
            kind_of(source) or _is_parquet(source) or _ARCHIVE.search(os.path.basename(source))
        ):
            raise ValueError(
                f"Only configs may follow the first source, and {source} is none. Give the folder, or put a pattern "
                "of shards in quotes: 'train-*.tar'."
            )


def _database_of_one(source: str, annotations: str | None = None) -> ManifestDatabase:
    """The file may lie in an archive or on a server. It has no identity."""
    folder, name = os.path.split(source)
    return ManifestDatabase.from_rows([{"path": name}], folder or ".", annotations)


def _is_folder_without_tars(source: str) -> bool:
    return os.path.isdir(source) and not any(name.lower().endswith(TAR_SUFFIXES) for name in os.listdir(source))


def _is_parquet(source: str) -> bool:
    """A folder is if it has tables and no folders, or only ``data``, where Hugging Face puts them."""
    if not os.path.isdir(source):
        return place_of(source).lower().endswith(".parquet")
    folders = [entry.name for entry in os.scandir(source) if entry.is_dir() and is_visible(entry.name)]
    if folders not in ([], ["data"]):
        return False
    names = [name for folder in ("", *folders) for name in os.listdir(os.path.join(source, folder))]
    return any(name.lower().endswith(".parquet") for name in names) and not any(
        kind_of(name) or name.lower().endswith(TAR_SUFFIXES) for name in names
    )


def _kind_of_source(source: str, has_identity: bool) -> str:
    name = source.lower()
    if name.endswith((".rec", ".idx")) or os.path.isfile(os.path.join(source, "train.rec")):
        return "RecordIO"
    if all(os.path.isfile(os.path.join(source, name)) for name in ("wav.scp", "utt2spk")):
        return "a Kaldi folder"
    if _is_parquet(source):
        return "Parquet"
    is_pattern = re.search(r"[*{]", source) and not os.path.exists(source)
    if is_pattern or (has_identity and (name.endswith(TAR_SUFFIXES) or os.path.isdir(source))):
        return "shards"
    is_stored = is_url(source) or _ARCHIVE.search(source)
    if kind_of(source) and not os.path.isdir(source) and (is_stored or os.path.isfile(source)):
        return "one file"
    if os.path.isfile(source) and not _ARCHIVE.search(os.path.basename(source)):
        return _CONFIG if source.endswith(".py") else "a manifest"
    return "a folder" if os.path.isdir(source) or is_stored else _CONFIG


def _columns(text: str) -> list[str] | dict[str, str]:
    """From ``path,subject_id`` or ``image_id=path,person=subject_id``."""
    names = text.split(",")
    if "=" not in text:
        return names
    if not all("=" in name for name in names):
        raise ValueError(f"--columns {text} mixes two forms. Use path,subject_id or image_id=path,person=subject_id.")
    return dict(name.split("=", 1) for name in names)
