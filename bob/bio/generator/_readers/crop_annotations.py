"""Where an `AnnotationCrop` gets a file's annotations from, and how a cache can tell that they have changed."""

from typing import Any

from .._catalog.annotations import annotations_of
from .._catalog.fingerprint import annotations_need_loading, annotations_path, annotations_stamp
from .._catalog.origin import Item


def annotations_for(crop: Any, item: Item) -> Any:
    return annotations_of(item.database, item.biofile)


def stamp_for(crop: Any, item: Item) -> Any:
    return annotations_stamp(item)


def comes_from_code(crop: Any, item: Item) -> bool:
    return annotations_need_loading(item)


def path_for(crop: Any, item: Item) -> str | None:
    return annotations_path(item)
