"""Annotating one file after another, on this machine or in a task on a cluster."""

import contextlib
import json
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._base.errors import LoadError, Unreadable
from .._base.nested import Array
from .._catalog.biofiles import one_of_each_kind
from .._catalog.faces import by_frame
from .._catalog.origin import Item
from .._stream.executors.threads import in_parallel
from .annotators import Detector
from .folder import AnnotationFolder
from .interpolation import interpolated
from .pictures import Outline, Pictures
from .read_ahead import decoded_ahead
from .tracking import Tracker, largest


class Outcome(NamedTuple):
    """What became of one file."""

    file: int
    was_written: bool = False
    has_face: bool = True
    frames_without_face: int = 0
    error: str | None = None


class _ReadingFailed(Exception):
    """Carries a file's `LoadError` out through an annotator, so that it is not taken for the annotator's own."""


class AnnotationJob:
    """The files, the annotator and the folder. It can be pickled for a cluster, if its annotator can."""

    def __init__(
        self, database: Any, biofiles: Sequence[Any], annotator: Any, folder: Any, every: int, load_data: Any = None
    ) -> None:
        self._database, self.biofiles = database, biofiles
        self.detector = Detector(annotator)
        self.folder = AnnotationFolder(folder, database, biofiles)
        self._pictures = Pictures(load_data, every, self.folder.path)
        #: Files that load by their own code are read one at a time, as in a generator.
        self.reads_in_parallel = all(
            self._pictures.decodes_itself(Item(database, biofile)) for biofile in one_of_each_kind(biofiles)
        )

    def discard_if_stale(self, file: int) -> bool | Outcome:
        """Whether the file's annotations were out of date and are gone; or the failure, if they are not ours."""
        item = self._item(file)
        try:
            return self.folder.discard_if_stale(item, self._pictures.source_state)
        except Unreadable as error:
            return _failure(file, item, error)

    def earlier_outcome(self, file: int) -> Outcome | None:
        """`None` if the file is still to be annotated."""
        item = self._item(file)
        try:
            path = self.folder.existing(item)
            return None if path is None else _outcome(file, _read(path), was_written=False)
        except Unreadable as error:
            return _failure(file, item, error)

    def annotate_here(self, files: Iterable[int], threads: int) -> Generator[Outcome, None, None]:
        """Threads decode. They also detect, if the detector allows it. Else that is left to the calling thread."""
        threads = threads if self.reads_in_parallel else 1
        if self.detector.thread_safe or threads == 1:
            yield from in_parallel(self.annotate_file, files, threads)
            return
        with contextlib.closing(
            decoded_ahead(lambda file: self._pictures.of(self._item(file)), files, threads)
        ) as each:
            for file, parts in each:
                yield self._annotate(file, parts)

    def annotate_file(self, file: int) -> Outcome:
        with contextlib.closing(self._pictures.of(self._item(file))) as parts:
            return self._annotate(file, parts)

    def _item(self, file: int) -> Item:
        return Item(self._database, self.biofiles[file])

    def _annotate(self, file: int, parts: Iterator[Any]) -> Outcome:
        item, parts = self._item(file), _raising(parts)
        try:
            source, outline = next(parts), next(parts)
            if outline.names is None:
                (image,) = parts
                annotations = largest(self.detector.faces_in(image, str(item)))
            else:
                annotations = self._of_video(item, outline, parts)
            return _outcome(file, annotations, self.folder.write(item, annotations, source))
        except _ReadingFailed as error:
            return Outcome(file, error=str(error))

    def _of_video(self, item: Item, outline: Outline, images: Iterator[Array]) -> dict[str, Any]:
        assert outline.names is not None
        if self.detector.takes_videos:
            chosen = zip(outline.indices, self.detector.faces_in_video(images), strict=True)
            found = {index: face for index, face in chosen if face}
        else:
            tracker = Tracker()
            for index, image in zip(outline.indices, images, strict=True):
                tracker.see(index, self.detector.faces_in(image, f"frame {outline.names[index]} of {item}"), image)
            found = tracker.chosen_faces()
        faces = interpolated(found, outline.indices)
        return {str(name): faces.get(index) for index, name in enumerate(outline.names)}


def _failure(file: int, item: Item, error: Unreadable) -> Outcome:
    return Outcome(file, error=f"Cannot annotate {item}: {error}")


def _raising(parts: Iterator[Any]) -> Iterator[Any]:
    for part in parts:
        if isinstance(part, LoadError):
            raise _ReadingFailed(str(part))
        yield part


def _read(path: str) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (ValueError, FileNotFoundError, IsADirectoryError) as error:
        raise Unreadable(
            f"{path} is there already, but is not JSON ({error})", "Repair it, or delete it and annotate again."
        ) from error


def _outcome(file: int, annotations: Any, was_written: bool) -> Outcome:
    frames = by_frame(annotations).values()
    is_video = all(face is None or isinstance(face, dict) for face in frames)
    lacking = sum(not face for face in frames) if is_video else 0
    return Outcome(file, was_written, has_face=lacking < len(frames), frames_without_face=lacking)
