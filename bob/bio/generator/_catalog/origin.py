"""Where a file's data lies, and whether we may read it from there ourselves."""

import functools
import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import Unreadable
from .._base.kinds import Kind, kind_of
from .._base.memo import Memo, RecentMemo
from .._storage.blob import Blob, FileBlob, FrameFolder
from .biofiles import is_path, key_of, key_text
from .domains import database_of, unwrapped
from .entries import Entry, TableRow, entry_segment, full_path, is_local, stored_blob
from .segments import Segment
from .stats import FileStats
from .tables import LazyFiles

_PLAIN_LOADERS = {"load", "open_file", "BioFile.load", "File.load", "LegacyFile.load"}
_PLAIN_MODULES = ("bob.io.base", "bob.bio.base.database")
_SELECTION_NAMES = ("selection_style", "max_number_of_frames", "step_size")
# The segments of a file are counted, read and cached each by itself, in any order. This process lists it once for all.
_SEGMENTED_FILES = RecentMemo(128 << 20)


class BobVideo(NamedTuple):
    """The arguments of the `VideoAsArray` that a sample would make."""

    selection: tuple[str, int | None, int | None]
    transform: Callable[[Any], Any] | None = None


class Origin(NamedTuple):
    """Where a file lies, and how its own class would read it."""

    path: str | None
    #: Whether we may read `path` ourselves, because the file's class adds nothing to it except `video`.
    direct: bool = False
    #: Bob's annotations refer to the image as it is stored, whatever its EXIF orientation says.
    from_bob: bool = False
    video: BobVideo | None = None
    #: Set for a file in an archive or on a server, and for a folder of frames. `path` is then only its name.
    stored: Blob | None = None

    @property
    def blob(self) -> Blob | None:
        """The file's bytes, if it is known where they lie."""
        return self.stored or (None if self.path is None else FileBlob(self.path))

    @property
    def kind(self) -> Kind | None:
        return "video" if self.video or isinstance(self.stored, FrameFolder) else kind_of(self.path or "")


class Item:
    """A file as the readers see it."""

    __slots__ = ("_memo", "_origin", "biofile", "blob", "database", "draw", "number", "stats")

    def __init__(self, database: Any, biofile: Any, number: int = 0, stats: FileStats | None = None) -> None:
        self.database, self.biofile = database_of(biofile, database), biofile
        #: Set for a file of a catalog, to its number there and the catalog's columns.
        self.number, self.stats = number, stats
        #: What a loader's `source` gave, so that it is asked only once for this item.
        self.blob: Blob | None = None
        self._memo: Memo | None = None
        #: How often the file has come before in its epoch. Each time, it gets other random windows or clips.
        self.draw = 0
        self._origin: Origin | None = None

    @property
    def key(self) -> bytes:
        return key_of(self.biofile)

    @property
    def draw_key(self) -> bytes:
        """What the file's random choices depend on, beside the seed and the epoch."""
        return b"%s\0%d" % (self.key, self.draw) if self.draw else self.key

    @property
    def segment(self) -> Segment | None:
        """The part of the file that is to be read. `None` is all of it."""
        file = unwrapped(self.biofile)
        return entry_segment(file) if type(file) is Entry else None

    @property
    def memo(self) -> Memo | None:
        """Keeps what opening the file has shown. It is set by a pass that will open the file again."""
        return _SEGMENTED_FILES if self.segment else self._memo

    @memo.setter
    def memo(self, memo: Memo | None) -> None:
        self._memo = memo

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            self._origin = _locate(self.database, unwrapped(self.biofile))
        return self._origin

    def __str__(self) -> str:
        path = self.origin.path
        return f"'{key_text(self.key)}'" + (f" ({path})" if path else "")

    def own_data(self) -> Any:
        """What the file's own class loads."""
        biofile = unwrapped(self.biofile)
        if not callable(load := getattr(biofile, "load", None)):
            return getattr(biofile, "data", None)
        return load(*_directory_and_extension(self.database, biofile)) if _takes_two(load) else load()

    def path(self) -> str:
        if self.origin.path is None:
            raise Unreadable("it has no path", "Give the loader a source=callable(biofile).")
        return self.origin.path


def plain_path(database: Any, biofile: Any) -> str | None:
    """The path of a file that is nothing but a name, as a folder's or a manifest's is. `None` for any other."""
    if type(biofile) is Entry:
        return full_path(biofile) if is_local(biofile) else None
    if not is_path(biofile):
        return None
    path = biofile if type(biofile) is str else os.fsdecode(biofile)
    directory = getattr(database, "original_directory", None)
    return os.path.join(directory, path) if directory else path


def stored_blob_of(item: Item) -> Blob | None:
    """The blob of a file in an archive or on a server. Unlike `origin`, it calls no code of the user's."""
    file = unwrapped(item.biofile)
    return item.origin.stored if type(file) is Entry and not is_local(file) else None


def total_bytes_of(database: Any, biofiles: Sequence[Any], files: Any) -> int:
    """The size of some of `biofiles` together. A file counts 0 if it is missing, or only its server knows."""
    if isinstance(biofiles, LazyFiles):
        return biofiles.table.total_bytes(biofiles.rows(files))
    return sum(_size_of(Item(database, biofiles[file])) for file in files)


def _size_of(item: Item) -> int:
    file = unwrapped(item.biofile)
    if type(file) is Entry and isinstance(row := file._stored, TableRow):
        return row.table.total_bytes(np.array([row.row]))
    try:
        return item.origin.stored.size() if item.origin.stored else os.stat(item.origin.path or "").st_size
    except (OSError, ValueError, Unreadable):
        return 0


def _takes_two(load: Callable[..., Any]) -> bool:
    try:
        inspect.signature(load).bind(None, None)
    except TypeError:
        return False
    return True


def _locate(database: Any, biofile: Any) -> Origin:
    if (path := plain_path(database, biofile)) is not None:
        return Origin(path, direct=True)
    if type(biofile) is Entry:
        blob = stored_blob(biofile)
        return Origin(str(blob), direct=True, stored=blob)
    if hasattr(biofile, "make_path"):
        return _locate_file(database, biofile)
    return _locate_sample(biofile)


def _setting(name: str, *owners: Any) -> Any:
    return next((value for owner in owners if (value := getattr(owner, name, None)) is not None), None)


def _directory_and_extension(database: Any, biofile: Any) -> tuple[Any, Any]:
    directory, extension = (_setting(name, database, biofile) for name in ("original_directory", "original_extension"))
    if isinstance(extension, list | tuple):
        existing = (choice for choice in extension if os.path.exists(biofile.make_path(directory or "", choice)))
        extension = next(existing, extension[0])
    return directory, extension


def _is_bobs(function: Any, modules: tuple[str, ...], names: set[str]) -> bool:
    module = getattr(function, "__module__", None) or ""
    return module.startswith(modules) and getattr(function, "__qualname__", None) in names


def _locate_file(database: Any, biofile: Any) -> Origin:
    load = getattr(biofile, "load", None)
    if _is_bobs(load, ("bob.bio.video",), {"VideoBioFile.load"}):
        path = biofile.make_path(biofile.original_directory, biofile.original_extension)
        style, limit, step = (getattr(biofile, name) for name in _SELECTION_NAMES)
        return Origin(os.fsdecode(path), True, True, BobVideo((style, limit, step)))
    directory, extension = _directory_and_extension(database, biofile)
    path = os.fsdecode(biofile.make_path(directory or "", extension or ""))
    if load is None:
        return Origin(path, direct="data" not in dir(biofile))
    return Origin(path, direct=_is_bobs(load, _PLAIN_MODULES, _PLAIN_LOADERS), from_bob=True)


def _locate_sample(sample: Any) -> Origin:
    """A sample's full path stands only in the private partial that loads it."""
    load = getattr(sample, "_load", None)
    if not isinstance(load, functools.partial):
        return Origin(None, from_bob=True)
    given = load.args[0] if load.args else load.keywords.get("path")
    if given is None or not is_path(given):
        return Origin(None, from_bob=True)
    path = os.fsdecode(given).replace("/./", "/")
    if _is_bobs(load.func, ("bob.bio.video",), {"VideoAsArray"}) and len(load.args) <= 1:
        style, limit, step = map(load.keywords.get, _SELECTION_NAMES)
        return Origin(path, True, True, BobVideo((style or "spread", limit, step), _transform(load.keywords)))
    return Origin(path, _is_bobs(load.func, _PLAIN_MODULES, _PLAIN_LOADERS), from_bob=True)


def _transform(keywords: dict[str, Any]) -> Callable[[Any], Any] | None:
    transform = keywords.get("transform")
    return None if _is_bobs(transform, ("bob.",), {"no_transform"}) else transform
