"""Where a recording lies, and which of its channels is meant. bob.bio.spear's samples say so in their loader."""

import functools
import os
from typing import Any, NamedTuple

from .biofiles import attributes
from .cells import channel_number
from .domains import unwrapped
from .entries import Entry
from .origin import Item

_SPEARS_LOADER = "bob.bio.spear.transformer.path_to_audio", "get_audio_data"
_SPEARS_PARAMETERS = "path", "channel", "forced_sr"


class SpearSound(NamedTuple):
    """The arguments with which one of bob.bio.spear's samples would load its file."""

    path: str
    channel: int | None
    rate: int | None


def spear_sound(item: Item) -> SpearSound | None:
    load = getattr(unwrapped(item.biofile), "_load", None)
    if not isinstance(load, functools.partial):
        return None
    if (getattr(load.func, "__module__", None), getattr(load.func, "__qualname__", None)) != _SPEARS_LOADER:
        return None
    given = dict(zip(_SPEARS_PARAMETERS, load.args, strict=False)) | load.keywords
    channel, rate = (None if given.get(name) is None else int(given[name]) for name in _SPEARS_PARAMETERS[1:])
    return SpearSound(os.fsdecode(given["path"]), channel, rate)


def command_rate(item: Item) -> int | None:
    """The rate to which the command of a Kaldi recording would resample it."""
    rate = unwrapped(item.biofile).rate if is_from_kaldi(item) else None
    return int(rate) if rate else None


def is_from_kaldi(item: Item) -> bool:
    file = unwrapped(item.biofile)
    return type(file) is Entry and file._root.has_own_keys


def has_channel_attribute(biofile: Any) -> bool:
    return "channel" in attributes(biofile)


def channel_attribute(biofile: Any) -> int | None:
    """The channel that a sample or a manifest's row names."""
    return channel_number(attributes(biofile).get("channel"))
