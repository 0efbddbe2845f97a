"""The loader of captures that have several streams, such as colour, depth and sound."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..audio import LoadAudio
from ..crops import AnnotationCrop
from ..image import LoadImage
from ..loader import BaseLoader, options_of
from ..protocol import Reader
from ..video import CHOOSING, LoadVideo
from .geometry import with_one_geometry
from .parts import Part, PathOption
from .readers import StillsReader, TimedReader


@dataclasses.dataclass(frozen=True, eq=False)
class LoadStreams(BaseLoader):
    """A ``load_data`` whose records are dicts, with an entry for each stream of a capture. See :doc:`streams`.

    :param loaders: A :class:`LoadVideo`, :class:`LoadImage` or :class:`LoadAudio` for each stream's name. The first
        one *leads*: its selection and its clips decide the records. The others give what lies at the same time.
    :param paths: For a stream that lies in another file, the name of the attribute that holds its path, or a function
        ``path(biofile)``. Paths start at the database's root, and may name a folder of frames.
    :param offsets: For a stream that starts at another time than the leader, the seconds on the leader's clock at
        which it does.
    """

    loaders: Mapping[str, Any]
    _: dataclasses.KW_ONLY
    paths: Mapping[str, PathOption] | None = None
    offsets: Mapping[str, float] | None = None

    source = None  # Each of the loaders has its own.

    def __post_init__(self) -> None:
        if not isinstance(self.loaders, Mapping) or not self.loaders or not all(map(_is_text, self.loaders)):
            raise TypeError(
                "LoadStreams takes a dict of loaders by name: {'color': LoadVideo(), 'sound': LoadAudio()}."
            )
        object.__setattr__(self, "loaders", dict(self.loaders))
        for option in ("paths", "offsets"):
            given = {} if getattr(self, option) is None else getattr(self, option)
            if not isinstance(given, Mapping) or not given.keys() <= self.loaders.keys():
                raise ValueError(f"{option}={given!r} is not valid. Use a dict with names from {list(self.loaders)}.")
            object.__setattr__(self, option, dict(given))
        for name, loader in self.loaders.items():
            _check_own_options(name, loader, (self.paths or {}).get(name), (self.offsets or {}).get(name, 0))
        leader, *followers = self._parts()
        if isinstance(leader.loader, LoadAudio):
            raise ValueError(f"The first stream leads, and {leader.name!r} is sound. Put a stream of pictures first.")
        if leader.offset:
            raise ValueError(f"{leader.name!r} leads, so it has no offset. Give the other streams the opposite one.")
        for follower in followers:
            _check_follows(follower, leader)

    @property
    def leader(self) -> LoadImage | LoadVideo:
        return next(iter(self.loaders.values()))

    @property
    def short(self) -> str | None:
        """The stream asks any loader whether it means to give some files no record."""
        return getattr(self.leader, "short", None)

    def _parts(self) -> list[Part]:
        paths, offsets, parts = self.paths or {}, self.offsets or {}, list[Part]()
        for name, loader in with_one_geometry(self.loaders).items():
            is_cut = isinstance(loader, LoadAudio) if isinstance(self.leader, LoadImage) else not parts
            parts.append(Part(name, loader, paths.get(name), offsets.get(name, 0), is_cut))
        return parts

    def _users_functions(self) -> list[Callable[..., Any]]:
        of_loaders = [function for loader in self.loaders.values() for function in loader._users_functions()]
        return [*of_loaders, *filter(callable, (self.paths or {}).values())]

    def _reader(self, multiple_samples: bool) -> StillsReader | TimedReader:
        parts = self._parts()
        # What `paths` leads to is among each file's inputs.
        streams = [[part.name, options_of(part.loader), float(part.offset)] for part in parts]
        kind = StillsReader if isinstance(self.leader, LoadImage) else TimedReader
        return kind(parts, {"class": "LoadStreams", "streams": streams}, one_record_per_file=not multiple_samples)

    def _reader_of_files(self, multiple_samples: bool, database: Any, biofiles: Sequence[Any]) -> Reader:
        reader = self._reader(multiple_samples)
        reader.prepare_for(database, biofiles)
        return reader


def _is_text(name: Any) -> bool:
    return isinstance(name, str)


def _check_own_options(name: str, loader: Any, path: Any, offset: Any) -> None:
    if not isinstance(loader, LoadAudio | LoadImage | LoadVideo) or type(loader).__call__ is not BaseLoader.__call__:
        raise TypeError(f"The stream {name!r} has the loader {loader!r}. Use LoadVideo(), LoadImage() or LoadAudio().")
    if not (path is None or _is_text(path) or callable(path)):
        raise TypeError(f"paths[{name!r}]={path!r} is not valid. Use an attribute's name, or path(biofile).")
    if path is not None and loader.source is not None:
        raise ValueError(f"paths and source both say where the stream {name!r} lies. Give one of them.")
    if isinstance(offset, bool) or not isinstance(offset, numbers.Real) or not math.isfinite(offset):
        raise ValueError(f"offsets[{name!r}]={offset!r} is not valid. Use a number of seconds.")


def _check_follows(follower: Part, leader: Part) -> None:
    name, loader = follower.name, follower.loader
    if follower.offset and LoadImage in (type(loader), type(leader.loader)):
        raise ValueError(f"The stream {name!r} has an offset, but a still image has no time. Leave it out.")
    if isinstance(leader.loader, LoadImage):
        if isinstance(loader, LoadVideo):
            raise ValueError(f"A still image cannot lead the video {name!r}. Put that first, or use LoadImage for it.")
        return
    if isinstance(loader, LoadImage) and isinstance(loader.crop, AnnotationCrop):
        raise ValueError(f"The annotations are of the leader's frames, so they cannot crop the still image {name!r}.")
    for option in CHOOSING if isinstance(loader, LoadVideo) else ("hop", "random_windows"):
        if getattr(loader, option, None) not in (None, getattr(leader.loader, option, None)):
            raise ValueError(
                f"The stream {name!r} has a {option} of its own, but the first stream, {leader.name!r}, decides the "
                "records. Leave that option out."
            )
