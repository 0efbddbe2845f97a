"""Of a file with several tracks of one kind, all loaders read the same. So it must not stand for two streams."""

import contextlib
import os

import av
from av.stream import Disposition

from ..._base.errors import Unreadable
from ..._media.container import open_container
from ..._storage.blob import Blob, FrameFolder
from .parts import StreamFile


def check_tracks(files: list[StreamFile]) -> None:
    """`files` are all of video, or all of sound."""
    if len(files) < 2:
        return
    first_in: dict[str, StreamFile] = {}
    for file in files:
        with file.blamed():
            blob, kind = file.part.reader.blob_of(file.item), "video" if file.part.is_video else "audio"
            if blob is None or isinstance(blob, FrameFolder):
                continue
            first = first_in.setdefault(os.path.normpath(str(blob)), file)
            if first is not file and (count := _num_tracks(blob, kind)) > 1:
                raise Unreadable(
                    f"it has {count} {kind} tracks, but this stream would get the same one as {first.part.name!r}",
                    f"Copy each track to a file of its own, as 'ffmpeg -i IN -map 0:{kind[0]}:1 -c copy OUT' does with "
                    "the second, and name those in paths=.",
                )


def _num_tracks(blob: Blob, kind: str) -> int:
    with contextlib.suppress(av.FFmpegError), open_container(blob) as container:
        return sum(not track.disposition & Disposition.attached_pic for track in getattr(container.streams, kind))
    return 1  # Arrays, images and plain files of sound are no containers.
