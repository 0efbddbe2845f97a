"""One file under two identities, for `bob-generator check`.

A link, a second form of a path and a copy all have the same bytes, so the bytes are what is compared.
"""

import collections
import contextlib
import json
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from .._base.errors import Unreadable
from .._base.locks import ProcessLock
from .._catalog.biofiles import identity_of
from .._catalog.inputs import describe
from .._catalog.origin import Item
from .._catalog.voices import channel_attribute, spear_sound
from .._readers.crop_annotations import annotations_for
from .._readers.crops import AnnotationCrop
from .._readers.loader import BaseLoader
from .._readers.protocol import decodes_itself
from .._storage.blob import Blob
from .._storage.contents import content_digest
from .._storage.sources import as_blob
from .._stream.executors.threads import in_parallel
from .._stream.job import Job


def under_several_identities(job: Job, files: Iterable[int]) -> list[str]:
    """A line for each such file among `files`, which all load."""
    identities = {file: identity_of(job.catalog.biofiles[file]) for file in files}
    users_code = ProcessLock()

    def size(item: Item) -> Hashable:
        with users_code:
            blob = _own_bytes(job, item)
        return blob and blob.size()

    def content(item: Item) -> Hashable:
        with users_code:
            blob, part = _own_bytes(job, item), _part_of(job.load_data, item)
        return blob and (content_digest(blob), part)

    def mixed(groups: Iterable[list[int]]) -> list[list[int]]:
        return [sorted(group) for group in groups if len({str(identities[file]) for file in group}) > 1]

    suspects = mixed([[file for file, identity in identities.items() if identity is not None]])
    # Only files of equal size are read.
    for feature in (size, content):
        suspects = mixed(_grouped(job, [file for group in suspects for file in group], feature))
    return [
        " and ".join(f"{job.catalog.item(file)} of identity {identities[file]}" for file in group)
        for group in sorted(suspects)
    ]


def _grouped(job: Job, files: list[int], feature: Callable[[Item], Hashable]) -> Iterable[list[int]]:
    def of_file(file: int) -> tuple[Hashable, int]:
        with contextlib.suppress(OSError, Unreadable):  # A user's code may load a file that is not at its path.
            return feature(job.catalog.item(file)), file
        return None, file

    groups = collections.defaultdict(list)
    for value, file in in_parallel(of_file, files, job.threads_for_whole_files()):
        if value is not None:
            groups[value].append(file)
    return groups.values()


def _own_bytes(job: Job, item: Item) -> Blob | None:
    """`None` where a user's code may take each sample from another part of one store, such as an HDF5 file."""
    if isinstance(job.load_data, BaseLoader) and job.load_data.source is not None:
        return as_blob(job.load_data.source(item.biofile))
    is_one_capture = item.origin.kind in ("image", "video", "audio") or decodes_itself(job.uncached_reader, item)
    return item.origin.blob if is_one_capture else None


def _part_of(load_data: Any, item: Item) -> Hashable:
    """Two people may share a file, as the two sides of a call or as two faces in a picture."""
    channel = getattr(load_data, "channel", None)
    if channel is None:
        channel = spear.channel if (spear := spear_sound(item)) else channel_attribute(item.biofile)
    crop = getattr(load_data, "crop", None)
    return channel, json.dumps(describe(annotations_for(crop, item))) if isinstance(crop, AnnotationCrop) else None
