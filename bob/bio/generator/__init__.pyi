# The public names. Type checkers read this file, and `__init__.py` imports each name from here on first use.

from ._annotate.run import annotate
from ._annotate.yunet import YuNet
from ._augment import Augment
from ._base.errors import BioGeneratorError, LoadError, ServerError, ShapeError, StateError
from ._cache.options import Cache
from ._catalog.combined import CombinedDatabase
from ._catalog.folder import FolderDatabase
from ._catalog.kaldi import KaldiDatabase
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
from ._readers.streams.loader import LoadStreams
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
    "KaldiDatabase",
    "LabelMap",
    "LoadAudio",
    "LoadError",
    "LoadImage",
    "LoadStreams",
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
