"""Biometric databases as a stream of ``(data, label, key)``, for any training framework.

The adapters are in `bob.bio.generator.tensorflow` and `bob.bio.generator.torch`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._base.errors import BioGeneratorError, LoadError, ShapeError, StateError
    from ._cache.reader import Cache
    from ._media.geometry import Box
    from ._plan.balanced import Balanced
    from ._plan.shard import Shard
    from ._readers.crops import AnnotationCrop
    from ._readers.decode import decode_video
    from ._readers.image import LoadImage
    from ._readers.video import LoadVideo
    from ._sources.folder import FolderDatabase
    from ._sources.labels import LabelMap
    from ._sources.manifest import ManifestDatabase
    from .generator import BioGenerator

__all__ = [
    "AnnotationCrop",
    "Balanced",
    "BioGenerator",
    "BioGeneratorError",
    "Box",
    "Cache",
    "FolderDatabase",
    "LabelMap",
    "LoadError",
    "LoadImage",
    "LoadVideo",
    "ManifestDatabase",
    "ShapeError",
    "Shard",
    "StateError",
    "decode_video",
]

# Names load on first use, because `bob` imports every subcommand's package each time it starts.
_MODULES = {
    "._base.errors": ("BioGeneratorError", "LoadError", "ShapeError", "StateError"),
    "._cache.reader": ("Cache",),
    "._media.geometry": ("Box",),
    "._plan.balanced": ("Balanced",),
    "._plan.shard": ("Shard",),
    "._readers.crops": ("AnnotationCrop",),
    "._readers.decode": ("decode_video",),
    "._readers.image": ("LoadImage",),
    "._readers.video": ("LoadVideo",),
    "._sources.folder": ("FolderDatabase",),
    "._sources.labels": ("LabelMap",),
    "._sources.manifest": ("ManifestDatabase",),
    ".generator": ("BioGenerator",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
