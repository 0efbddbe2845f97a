"""From a command's sources and options to a generator's arguments."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._base.kinds import kind_of
from .._catalog.biofiles import flatten
from .._catalog.folder import FolderDatabase
from .._catalog.labels import LabelMap
from .._catalog.manifest import ManifestDatabase
from .._catalog.origin import Item
from .._config import arguments_from, load_chain
from .._readers.image import LoadImage
from .._readers.video import LoadVideo
from .cropping import with_size_and_crop


class Arguments(NamedTuple):
    """A generator's arguments, and the Dask client and the annotator that the configs set."""

    generator: dict[str, Any]
    dask_client: Any
    annotator: Any = None


def arguments_of(
    sources: Sequence[str],
    groups: Sequence[str] = (),
    root: str | None = None,
    annotations: str | None = None,
    size: tuple[int, int] | None = None,
    crop: str | None = None,
    strict: bool = True,
    add_extension: str | None = None,
    **overrides: Any,
) -> Arguments:
    """With `strict`, an option that the sources have no use for is an error."""
    database = _own_database(sources[0], root, annotations, add_extension)
    if strict and root and not isinstance(database, ManifestDatabase):
        raise ValueError("--root is for a manifest.")
    if strict and add_extension and not isinstance(database, ManifestDatabase):
        raise ValueError("--add-extension is for a manifest.")
    if annotations and database is None:
        raise ValueError("--annotations is for a folder or a manifest. A config gives them to its database.")
    variables = load_chain(sources) if database is None else load_chain(sources[1:], {"database": database})
    given = {name: value for name, value in {**overrides, "groups": groups or None}.items() if value is not None}
    arguments = arguments_from(variables, given)
    biofiles = arguments["biofiles"] = flatten(arguments["biofiles"], file_sets=False)
    if database is not None and biofiles:
        arguments.setdefault("multiple_samples", _mostly_videos(arguments))
        arguments.setdefault("biofile_to_label", LabelMap.fit(biofiles))
    if size is not None or crop is not None:
        loader = arguments.get("load_data") or (LoadVideo() if _mostly_videos(arguments) else LoadImage())
        arguments["load_data"] = with_size_and_crop(loader, size, crop)
    return Arguments(arguments, variables.get("dask_client"), variables.get("annotator"))


def _own_database(source: str, root: str | None, annotations: str | None, add_extension: str | None) -> Any:
    if os.path.isdir(source):
        return FolderDatabase(source, annotations)
    if os.path.isfile(source) and kind_of(source):
        raise ValueError(f"{source} is one file. Give a folder laid out as <identity>/<file>, or a manifest.")
    if os.path.isfile(source) and not source.endswith(".py"):
        return ManifestDatabase(source, root, annotations, add_extension=add_extension)
    return None


def _mostly_videos(arguments: dict[str, Any]) -> bool:
    some = arguments["biofiles"][:: 1 + len(arguments["biofiles"]) // 1000]
    return 2 * sum(Item(arguments["database"], biofile).origin.kind == "video" for biofile in some) > len(some)
