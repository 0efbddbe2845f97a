"""From a command's sources and options to a generator's arguments."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._catalog.biofiles import flatten, identity_of
from .._catalog.labels import LabelMap, classes_in_column
from .._catalog.origin import Item
from .._config import arguments_from, load_chain
from .._readers.image import LoadImage
from .._readers.video import LoadVideo
from .cropping import with_size_and_crop
from .databases import OPTIONS, check_only_configs, database_at


class Arguments(NamedTuple):
    """A generator's arguments, and the Dask client and the annotator that the configs set."""

    generator: dict[str, Any]
    dask_client: Any
    annotator: Any = None


def arguments_of(
    sources: Sequence[str],
    groups: Sequence[str] = (),
    size: tuple[int, int] | None = None,
    crop: str | None = None,
    strict: bool = True,
    **overrides: Any,
) -> Arguments:
    """With `strict`, an option that the sources have no use for is an error."""
    check_only_configs(sources[1:])
    database = database_at(sources[0], {name: overrides.pop(name, None) for name in OPTIONS}, strict)
    variables = load_chain(sources) if database is None else load_chain(sources[1:], {"database": database})
    given = {name: value for name, value in {**overrides, "groups": groups or None}.items() if value is not None}
    arguments = arguments_from(variables, given)
    biofiles = arguments["biofiles"] = flatten(arguments["biofiles"], file_sets=False)
    if database is not None and biofiles:
        arguments.setdefault("multiple_samples", _mostly_videos(arguments))
        if "biofile_to_label" not in arguments and _all_have_identities(biofiles):
            arguments["biofile_to_label"] = LabelMap.fit(biofiles)
    if size is not None or crop is not None:
        loader = arguments.get("load_data") or (LoadVideo() if _mostly_videos(arguments) else LoadImage())
        arguments["load_data"] = with_size_and_crop(loader, size, crop)
    return Arguments(arguments, variables.get("dask_client"), variables.get("annotator"))


def _mostly_videos(arguments: dict[str, Any]) -> bool:
    some = arguments["biofiles"][:: 1 + len(arguments["biofiles"]) // 1000]
    return 2 * sum(Item(arguments["database"], biofile).origin.kind == "video" for biofile in some) > len(some)


def _all_have_identities(biofiles: Sequence[Any]) -> bool:
    return classes_in_column(biofiles, None) is not None or all(identity_of(file) is not None for file in biofiles)
