"""The database that a command's first source stands for."""

import os
import re
from typing import Any

from .._base.kinds import kind_of
from .._catalog.folder import FolderDatabase
from .._catalog.manifest import ManifestDatabase
from .._catalog.recordio import RecordIODatabase
from .._catalog.shards import TarDatabase
from .._storage.urls import is_url

#: The options that describe a database, and the kinds of source that each is for.
OPTIONS = {
    "annotations": ("a folder", "a manifest", "shards", "RecordIO"),
    "root": ("a manifest",),
    "add_extension": ("a manifest",),
    "columns": ("a manifest",),
    "pattern": ("a folder",),
    "extensions": ("a folder",),
    "frame_folders": ("a folder",),
    "identity": ("shards",),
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
        "shards": TarDatabase,
        "RecordIO": RecordIODatabase,
    }
    return None if kind == _CONFIG else makers[kind](source, **given)


def _is_folder_without_tars(source: str) -> bool:
    return os.path.isdir(source) and not any(name.lower().endswith(".tar") for name in os.listdir(source))


def _kind_of_source(source: str, has_identity: bool) -> str:
    name = source.lower()
    if name.endswith((".rec", ".idx")) or os.path.isfile(os.path.join(source, "train.rec")):
        return "RecordIO"
    is_pattern = re.search(r"[*{]", source) and not os.path.exists(source)
    if is_pattern or (has_identity and (name.endswith(".tar") or os.path.isdir(source))):
        return "shards"
    if os.path.isfile(source) and not _ARCHIVE.search(os.path.basename(source)):
        return _kind_of_file(source)
    return "a folder" if os.path.isdir(source) or is_url(source) or _ARCHIVE.search(source) else _CONFIG


def _kind_of_file(source: str) -> str:
    if kind_of(source):
        raise ValueError(f"{source} is one file. Give a folder laid out as <identity>/<file>, or a manifest.")
    return _CONFIG if source.endswith(".py") else "a manifest"


def _columns(text: str) -> list[str] | dict[str, str]:
    """From ``path,subject_id`` or ``image_id=path,person=subject_id``."""
    names = text.split(",")
    if "=" not in text:
        return names
    if not all("=" in name for name in names):
        raise ValueError(f"--columns {text} mixes two forms. Use path,subject_id or image_id=path,person=subject_id.")
    return dict(name.split("=", 1) for name in names)
