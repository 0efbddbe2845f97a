"""The open videos of one capture, matched frame by frame."""

import contextlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array, Ints
from ..._catalog.faces import Marks
from ..._order.selection import ClipTable
from ..crops import AnnotationCrop, scaled_marks
from ..face_marks import FaceMarks
from ..frame_sources import FrameSource
from ..frames import at_rate, have_faces, indices_in, rendered
from ..protocol import Cursor
from .matching import Match, frame_interval, nearest_frames
from .numbering import Numbering, match_by_number
from .parts import OUT_OF_STEP, Named, StreamFile, Together
from .tracks import check_tracks


class Timeline(NamedTuple):
    """The *ticks* of a capture: the leader's frames that a selection chooses among. Under `fps`, they may repeat."""

    #: The leader's frame number at each tick.
    frames: Array
    #: The usual seconds between two of the leader's frames, or 0.
    interval: float
    #: For each other stream of video, whether it has a frame at each tick.
    covered: dict[str, Array]
    #: Whether each tick has the annotations that the crops need.
    has_face: Array
    #: The time of the leader's frame at each tick, if it has times.
    seconds: Array | None = None


class Videos:
    """The streams that `LoadVideo` reads. `files[0]` is the leader."""

    def __init__(self, files: list[StreamFile]) -> None:
        self._files, self._leader = files, files[0]
        self._sources: dict[str, FrameSource] = {}
        self._indices: dict[str, Ints] = {}
        self._marks: dict[str, Callable[[Sequence[int]], list[Marks | None]]] = {}
        with contextlib.ExitStack() as resources:
            for file in files:
                with file.blamed():
                    source = resources.enter_context(contextlib.closing(file.part.reader.frames_of(file.item)))
                    self._sources[file.part.name] = source
                    source.count()
            check_tracks(files)
            self._video = self._sources[self._leader.part.name]
            self.timeline = self._timeline()
            self.close = resources.pop_all().close

    def cursor(self, ticks: Ints, clips: ClipTable | None) -> Cursor:
        """The frames at these ascending ticks, or the clips over those. Closing it closes the videos."""
        cursors: list[Cursor] = []
        for file in self._files:
            with file.blamed():
                cursors.append(Named(self._cursor(file, ticks, clips), file))
        return Together(cursors, [file.part.name for file in self._files], self.close)

    def _cursor(self, file: StreamFile, ticks: Ints, clips: ClipTable | None) -> Cursor:
        name, loader = file.part.name, file.part.loader
        source, indices = self._sources[name], self._indices[name][ticks]
        source.select(np.unique(indices).tolist())
        marks: list[Marks] = []
        if name in self._marks and len(ticks):
            marks = list(filter(None, self._marks[name](self._indices[self._leader.part.name][ticks].tolist())))
            if file is not self._leader:
                shapes = self._video.upright_shape(), source.upright_shape()
                marks = [scaled_marks(loader.crop, one, *shapes) for one in marks]
        return rendered(source, loader, indices.tolist(), clips, marks)

    def _timeline(self) -> Timeline:
        leader, video = self._leader, self._video
        with leader.blamed():
            segment, fps = leader.item.segment, leader.part.loader.fps
            offered = indices_in(segment, video) if segment else range(video.count())
            indices = np.array(offered, np.int64) if fps is None else at_rate(video, fps, offered.start, offered.stop)
            seconds = video.seconds()
        self._indices[leader.part.name] = indices
        interval, covered, has_face = (
            0.0 if seconds is None else frame_interval(seconds),
            {},
            np.ones(len(indices), bool),
        )
        for file in self._files:
            name = file.part.name
            with file.blamed():
                if file is not leader:
                    self._indices[name], covered[name] = self._match(file, indices, seconds, interval)
                if isinstance(crop := file.part.loader.crop, AnnotationCrop):
                    self._marks[name] = self._marks_by(crop, file)
                    if crop.missing == "skip":
                        has_face &= have_faces(self._marks[name](range(video.count())))[indices]
        frames = np.array(video.names[: video.count()])[indices]
        return Timeline(frames, interval, covered, has_face, None if seconds is None else seconds[indices])

    def _match(self, file: StreamFile, indices: Ints, leaders_seconds: Array | None, interval: float) -> Match:
        source = self._sources[file.part.name]
        if (source.count() == 1) != (self._video.count() == 1):
            raise Unreadable(
                f"{OUT_OF_STEP}: {'it' if source.count() == 1 else 'the leader'} is a single picture beside a video",
                "Let the video lead, and read a still image with LoadImage, which gives it to each record.",
            )
        seconds = source.seconds()
        if leaders_seconds is not None and seconds is not None:
            match = nearest_frames(leaders_seconds[indices] - file.part.offset, interval, seconds)
        elif file.part.offset:
            raise Unreadable(
                "it has an offset in seconds, but it or the leader has no times, as folders of frames and arrays don't",
                "Leave the offset out, or make video files of both.",
            )
        else:
            of_all = match_by_number(self._numbering(self._leader), self._numbering(file))
            match = Match(of_all.numbers[indices], of_all.is_covered[indices])
        if (np.diff(match.numbers[match.is_covered]) < 0).any():
            raise Unreadable("its frames are stored in another order than the leader's", "Store both alike.")
        return match

    def _numbering(self, file: StreamFile) -> Numbering:
        return Numbering.of(self._sources[file.part.name], file.part.reader.blob_of(file.item))

    def _marks_by(self, crop: AnnotationCrop, file: StreamFile) -> Callable[[Sequence[int]], list[Marks | None]]:
        """Annotations count in the leader's frames, whichever stream they crop."""
        faces, video = FaceMarks.of(crop, file.capture), self._video
        checks_length = file.part.loader.strict and isinstance(video.names, range)
        return lambda indices: faces.of_frames([video.names[one] for one in indices], video.count(), checks_length)
