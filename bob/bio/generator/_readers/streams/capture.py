"""An open capture that a video leads: what all its streams cover, and the records that are chosen from that."""

import contextlib

import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Array, Ints
from ..._catalog.origin import Item
from ..._order.seeds import stable_random
from ..._order.selection import ClipTable, Sampling, draw_clips
from ..cursors import Picked, Whole
from ..protocol import Cursor, Epoch, OneRecord
from ..video import drawing_sampling_of
from .drawn import StoredVideos
from .parts import OUT_OF_STEP, Named, StreamFile, Together
from .sound import Recording
from .tracks import check_tracks
from .videos import Videos

# The other streams may leave out so much of the leader, or else so large a share of it.
_MOST_LOST_SECONDS, _MOST_LOST_SHARE = 1, 0.1


class Capture:
    """`files[0]` is the leader. It closes `videos`. For `usual_tick`, see `Recording`."""

    def __init__(self, files: list[StreamFile], videos: Videos | StoredVideos, usual_tick: float | None) -> None:
        self._files, self._leader, self._videos, self._timeline = files, files[0].part.loader, videos, videos.timeline
        with contextlib.ExitStack() as resources:
            resources.callback(videos.close)
            check_tracks(sounds := [file for file in files if file.part.is_sound])
            self._sounds = [
                resources.enter_context(contextlib.closing(Recording(file, files[0], self._timeline, usual_tick)))
                for file in sounds
            ]
            #: For each stream that follows, whether it has something at each tick.
            self.covered = self._timeline.covered | {sound.file.part.name: sound.covered() for sound in self._sounds}
            self.close = resources.pop_all().close

    def records(self, item: Item, epoch: Epoch, is_one_record: bool) -> Cursor:
        """Closing the cursor closes the capture."""
        sampling = drawing_sampling_of(self._leader, item)
        draws_frames = sampling.selection.style == "random"
        is_whole_video = is_one_record and sampling.clipping is None
        is_usable = self._timeline.has_face & self._in_step()
        if not is_whole_video and (draws_frames or sampling.clipping is None):
            # A record may start at any tick, and the file must have equally many in each epoch.
            for sound in self._sounds:
                is_usable &= sound.fits_from_each_tick()
        random = stable_random(*epoch, "frames", item.draw_key) if draws_frames else None
        ticks, clips = sampling.choose(is_usable, random)
        is_filled = clips and (np.diff(clips.offsets) <= 0).any()
        if is_filled and len(ticks) < len(sampling.choose(self._timeline.has_face)[0]):
            self._refuse(
                f"it leaves only {len(ticks)} frames in a row, so a clip would have to repeat them",
                "Check that the files belong together. To leave such captures out, give the leader short='skip'.",
            )
        frames = self._videos.cursor(ticks, clips)
        if is_whole_video:
            cursors = [Whole(frames), *(sound.whole(ticks) for sound in self._sounds)]
        else:
            picks = self._with_sound(ticks, clips, sampling)
            if drawn := self._leader.random_clips:
                picks = picks[draw_clips(len(picks), drawn, stable_random(*epoch, "clips", item.draw_key))]
            each = [frames, *(sound.cursor(ticks, clips, sampling) for sound in self._sounds)]
            cursors = [Whole(Picked(one, picks)) if is_one_record else Picked(one, picks) for one in each]
        stills = [file for file in self._files if not (file.part.is_video or file.part.is_sound)]
        cursors += [_beside_each(file, cursors[0].count or 0) for file in stills]
        return Together(cursors, [file.part.name for file in self._files], self.close)

    def _in_step(self) -> Array:
        """Whether all streams cover each tick."""
        is_covered = np.logical_and.reduce([np.ones_like(self._timeline.has_face), *self.covered.values()])
        if self._loses_too_much(is_covered):
            self._refuse(
                f"it covers {min(map(np.sum, self.covered.values()))} of the leader's {len(is_covered)} frames",
                "Check that the files belong together, and offsets=. To use what two videos share, let the shorter one "
                "lead, or give the row a start and an end.",
            )
        return is_covered

    def _refuse(self, cause: str, remedy: str) -> None:
        """It blames the stream that covers least."""
        name = min(self.covered, key=lambda name: self.covered[name].sum())
        with next(file for file in self._files if file.part.name == name).blamed():
            raise Unreadable(f"{OUT_OF_STEP}: {cause}", remedy)

    def _with_sound(self, ticks: Ints, clips: ClipTable | None, sampling: Sampling) -> Ints:
        """The frames or clips that all sounds fit. One that spans a hole in the leader outlasts its sound."""
        is_kept = np.ones(len(ticks if clips is None else clips), bool)
        for sound in self._sounds:
            is_kept &= (fits := sound.fits(ticks, clips, sampling))
            if self._loses_too_much(fits):
                sound.refuse_misfits(fits)
        return np.flatnonzero(is_kept)

    def _loses_too_much(self, is_kept: Array) -> bool:
        """`is_kept` is of some equal parts of the leader."""
        if not (lost := len(is_kept) - int(is_kept.sum())):
            return False
        share, timeline = lost / len(is_kept), self._timeline
        if timeline.seconds is None:
            is_long = lost > 1
        else:
            duration = timeline.seconds[-1] - timeline.seconds[0] + timeline.interval
            is_long = share * duration > _MOST_LOST_SECONDS + 0.001
        return share == 1 or (is_long and share > _MOST_LOST_SHARE)


def _beside_each(file: StreamFile, count: int) -> Cursor:
    """A still image, for each of `count` records."""
    with file.blamed():
        return Named(Picked(OneRecord(file.part.reader.load(file.item)), np.zeros(count, np.int64)), file)
