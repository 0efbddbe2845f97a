"""Biometric databases as a stream of ``(data, label, key)``, for any training framework.

The adapters are in `bob.bio.generator.tensorflow` and `bob.bio.generator.torch`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._annotate.run import annotate
    from ._annotate.yunet import YuNet
    from ._augment import Augment
    from ._base.errors import BioGeneratorError, LoadError, ServerError, ShapeError, StateError
    from ._cache.options import Cache
    from ._catalog.combined import CombinedDatabase
    from ._catalog.folder import FolderDatabase
    from ._catalog.labels import LabelMap
    from ._catalog.manifest import ManifestDatabase
    from ._catalog.recordio import RecordIODatabase
    from ._catalog.shards import TarDatabase
    from ._media.geometry import Box
    from ._order.balanced import Balanced
    from ._order.shard import Shard
    from ._readers.audio import LoadAudio
    from ._readers.crops import AnnotationCrop
    from ._readers.decode import decode_video
    from ._readers.image import LoadImage
    from ._readers.video import LoadVideo
    from ._split import split
    from ._stream.targets import RecordInfo
    from .generator import BioGenerator

__all__ = [
    "AnnotationCrop",
    "Augment",
    "Balanced",
    "BioGenerator",
    "BioGeneratorError",
    "Box",
    "Cache",
    "CombinedDatabase",
    "FolderDatabase",
    "LabelMap",
    "LoadAudio",
    "LoadError",
    "LoadImage",
    "LoadVideo",
    "ManifestDatabase",
    "RecordIODatabase",
    "RecordInfo",
    "ServerError",
    "ShapeError",
    "Shard",
    "StateError",
    "TarDatabase",
    "YuNet",
    "annotate",
    "decode_video",
    "split",
]

# Names load on first use, because `bob` imports every subcommand's package each time it starts.
_MODULES = {
    "._annotate.run": ("annotate",),
    "._annotate.yunet": ("YuNet",),
    "._augment": ("Augment",),
    "._base.errors": ("BioGeneratorError", "LoadError", "ServerError", "ShapeError", "StateError"),
    "._cache.options": ("Cache",),
    "._media.geometry": ("Box",),
    "._order.balanced": ("Balanced",),
    "._order.shard": ("Shard",),
    "._readers.audio": ("LoadAudio",),
    "._stream.targets": ("RecordInfo",),
    "._readers.crops": ("AnnotationCrop",),
    "._readers.decode": ("decode_video",),
    "._readers.image": ("LoadImage",),
    "._readers.video": ("LoadVideo",),
    "._catalog.combined": ("CombinedDatabase",),
    "._catalog.recordio": ("RecordIODatabase",),
    "._catalog.shards": ("TarDatabase",),
    "._catalog.folder": ("FolderDatabase",),
    "._catalog.labels": ("LabelMap",),
    "._catalog.manifest": ("ManifestDatabase",),
    "._split": ("split",),
    ".generator": ("BioGenerator",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
