"""The readers of `LoadStreams`: one for captures that a still image leads, and one for those that a video leads."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

from ..._base.errors import LoadError, closed_on_failure
from ..._base.notices import warn_once
from ..._catalog.inputs import Inputs
from ..._catalog.origin import Item
from ..audio_files import some_files
from ..crops import AnnotationCrop
from ..loader import still_image
from ..protocol import Cursor, Epoch, OneRecord, Reader, Traits
from ..random_video import warn_of_crops_per_clip
from .capture import Capture
from .drawn import AllTicks, StoredVideos
from .matching import frame_interval
from .parts import Part
from .tracks import check_tracks
from .videos import Videos


class StreamsReader(Reader):
    """What the two have in common. A capture's inputs are those of all its streams."""

    def __init__(self, parts: list[Part], options: Any, one_record_per_file: bool) -> None:
        self.parts, self._options = parts, options
        draws = any(part.loader._reader(False).traits.draws_at_random for part in parts)
        self.traits = Traits(one_record_per_file, draws_at_random=draws, needs_attributes=True)

    def prepare_for(self, database: Any, biofiles: Sequence[Any]) -> None:
        """Learn what all files must agree on."""
        for part in self.parts:
            if part.is_sound:
                part.reader.prepare_for(database, biofiles, lambda item, part=part: part.file_of(item).item)

    def recipe(self) -> Any:
        return self._options

    def inputs(self, item: Item) -> Inputs:
        each = []
        for part in self.parts:
            try:
                each.append(part.reader.inputs(part.file_of(item).item))
            except LoadError:  # Opening the capture reports it.
                each.append(Inputs((item.key.decode("latin-1"), part.name), is_decoded_by_us=True))
        parts = tuple(part for inputs in each for part in inputs.parts)
        return Inputs(parts, all(inputs.is_decoded_by_us for inputs in each))


class StillsReader(StreamsReader):
    """A capture is one record. It has no times, so each stream gives what its loader alone would."""

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        if not self.traits.one_record_per_file:
            raise still_image()
        leader, *followers = [part.file_of(item) for part in self.parts]
        check_tracks([file for file in followers if file.part.is_sound])
        with leader.blamed():
            picture = leader.part.reader.picture(leader.item)
            record = {leader.part.name: leader.part.reader.rendered(leader.item, picture)}
        for file in followers:
            reader = file.part.reader
            with file.blamed():
                if not file.part.is_sound:
                    record[file.part.name] = reader.rendered(file.item, reader.picture(file.item), picture.shape)
                else:
                    with reader.open(file.item, epoch) as cursor:
                        record[file.part.name] = next(cursor.read([0]))[1]
        return OneRecord(record)

    def varies_in_length(self, item: Item) -> bool:
        return any(part.reader.varies_in_length(item) for part in self.parts)

    def through(self, wrap: Callable[[Reader], Reader]) -> Reader:
        if self.traits.draws_at_random:
            warn_once("The cache is not used: it would freeze the random_windows of a sound beside a still image.")
            return self
        return wrap(self)


class TimedReader(StreamsReader):
    """The leader's selection chooses among the ticks that all streams cover, as it does among frames with a face."""

    def __init__(self, parts: list[Part], options: Any, one_record_per_file: bool) -> None:
        super().__init__(parts, options, one_record_per_file)
        self._leader = leader = parts[0].loader
        crops = [part.loader.crop for part in parts if part.is_video]
        crops_per_clip = any(isinstance(crop, AnnotationCrop) and crop.per == "clip" for crop in crops)
        # Random choices are made among all ticks, so that a cache of those does not freeze the draw.
        self._all_ticks: Reader | None = None
        if leader.selection_style == "random" or (leader.random_clips and not crops_per_clip):
            self._all_ticks = AllTicks(self, [part for part in parts if part.is_video])
        # The seconds between two frames of the first video, which decide how many samples all records have.
        self._usual_tick: float | None = None

    def prepare_for(self, database: Any, biofiles: Sequence[Any]) -> None:
        super().prepare_for(database, biofiles)
        if self._leader.fps or all(part.loader.seconds for part in self.parts if part.is_sound):
            return
        for item in some_files(database, biofiles):
            with contextlib.suppress(LoadError):
                file = self.parts[0].file_of(item)
                with file.blamed(), contextlib.closing(file.part.reader.frames_of(file.item)) as video:
                    if (seconds := video.seconds()) is None:
                        return
                    if interval := frame_interval(seconds):
                        self._usual_tick = interval
                        return

    def inputs(self, item: Item) -> Inputs:
        return super().inputs(item).plus(self._usual_tick)

    def varies_in_length(self, item: Item) -> bool:
        return self.traits.one_record_per_file

    def through(self, wrap: Callable[[Reader], Reader]) -> Reader:
        if not self.traits.draws_at_random:
            return wrap(self)
        if self._all_ticks is None:
            warn_of_crops_per_clip()
            return self
        wrapped = copy.copy(self)
        wrapped._all_ticks = wrap(self._all_ticks)
        return wrapped

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        with closed_on_failure(capture := self._capture(item, epoch)):
            return capture.records(item, epoch, self.traits.one_record_per_file)

    def left_out(self, item: Item) -> dict[str, int]:
        """For each stream, how many of the leader's frames it does not cover."""
        with contextlib.closing(self._capture(item, Epoch())) as capture:
            return {name: int((~covered).sum()) for name, covered in capture.covered.items()}

    def _capture(self, item: Item, epoch: Epoch) -> Capture:
        files = [part.file_of(item) for part in self.parts]
        videos: Videos | StoredVideos
        if self._all_ticks is None:
            videos = Videos([file for file in files if file.part.is_video])
        else:
            videos = StoredVideos(self._all_ticks.open(item, epoch))
        return Capture(files, videos, self._usual_tick)
