"""The axes that a loader gives its records."""

from collections.abc import Callable, Sequence
from typing import Any

from .._catalog.origin import Item
from .._readers.audio import LoadAudio
from .._readers.choice import is_ours, load_default
from .._readers.image import LoadImage
from .._readers.loader import Loader
from .._readers.streams.loader import LoadStreams
from .._readers.video import LoadVideo
from .layouts import WHOLE, Readings

_MOST_SAMPLED = 1000


def axes_of_records(
    load_data: Callable[[Any, Any], Any], multiple_samples: bool, database: Any, biofiles: Sequence[Any]
) -> Readings | dict[str, Readings]:
    """Empty where only the user knows, and by name for several streams."""
    loader = _default_loader(multiple_samples, database, biofiles) if load_data is load_default else load_data
    if loader is None:
        return ()
    if not is_ours(loader):
        # A subclass of a grey loader gives frames along the first axis, unless it has made colours of them.
        return ("THW", "CHW") if isinstance(loader, Loader) and loader.color == "gray" else ()
    if isinstance(loader, LoadStreams):
        return {name: _axes(one, loader.leader, multiple_samples) for name, one in loader.loaders.items()}
    return _axes(loader, loader, multiple_samples)


def _axes(loader: Any, leader: Any, multiple_samples: bool) -> Readings:
    """Grey and colour differ in their number of axes, so both are named. The leader decides the clips."""
    if isinstance(loader, LoadAudio):
        return (WHOLE,)
    assert isinstance(loader, Loader)
    outer = ""
    if isinstance(loader, LoadVideo):
        outer = "T" if leader.clip_length else ""
        if not multiple_samples:
            outer = "NT" if outer else "T"
    return outer + "HW", outer + loader.layout


def _default_loader(multiple_samples: bool, database: Any, biofiles: Sequence[Any]) -> Any:
    """The loader that stands in for all files. `None` if they are arrays, load themselves, or differ in kind."""

    def kind_of(biofile: Any) -> str | None:
        origin = Item(database, biofile).origin
        return origin.kind if origin.direct else None

    # Sets of images are too long to go through, and a stray video among them has an axis too many.
    kinds = {kind_of(biofiles[file]) for file in range(0, len(biofiles), 1 + len(biofiles) // _MOST_SAMPLED)}
    if kinds == {"video"}:
        # A stray colour picture would pass for a whole video of three grey frames.
        return LoadVideo() if multiple_samples or all(kind_of(one) == "video" for one in biofiles) else None
    return LoadImage() if kinds == {"image"} else LoadAudio() if kinds == {"audio"} else None
