"""An open capture that a video leads: what all its streams cover, and the records that are chosen from that."""

import contextlib
from typing import NamedTuple

import numpy as np

from ..._base.errors import Unreadable
from ..._base.nested import Ints
from ..._catalog.origin import Item
from ..._order.seeds import stable_random
from ..._order.selection import ClipTable, Sampling, draw_clips
from ..cursors import Picked, Whole
from ..protocol import Cursor, Epoch, OneRecord
from ..video import drawing_sampling_of
from .drawn import StoredVideos
from .parts import OUT_OF_STEP, Named, StreamFile, Together
from .sound import Recording
from .videos import Videos

# The other streams may leave out so much of the leader, or else so large a share of it.
_MOST_LOST_SECONDS, _MOST_LOST_SHARE = 1, 0.1
# A record's sound may be longer or shorter than its frames by half a frame, or else by this share.
_MOST_STRETCH = 0.1


class FirstRate(NamedTuple):
    """The seconds between two frames of the first video, which decide how many samples all records have."""

    interval: float
    file: str


class Capture:
    """`files[0]` is the leader. It closes `videos`."""

    def __init__(self, files: list[StreamFile], videos: Videos | StoredVideos) -> None:
        self._files, self._leader, self._videos, self._timeline = files, files[0].part.loader, videos, videos.timeline
        with contextlib.ExitStack() as resources:
            resources.callback(videos.close)
            self._sounds = [
                resources.enter_context(contextlib.closing(Recording(file, self._timeline)))
                for file in files
                if file.part.is_sound
            ]
            #: For each stream that follows, whether it has something at each tick.
            self.covered = dict(self._timeline.covered)
            self.covered |= {sound.file.part.name: sound.covered(self._timeline.interval) for sound in self._sounds}
            self.close = resources.pop_all().close
        self._tick_seconds = 1 / self._leader.fps if self._leader.fps else self._timeline.interval

    def records(self, item: Item, epoch: Epoch, first: FirstRate | None, is_one_record: bool) -> Cursor:
        """Closing the cursor closes the capture."""
        self._check_in_step()
        sampling = drawing_sampling_of(self._leader, item)
        random = stable_random(*epoch, "frames", item.draw_key) if sampling.selection.style == "random" else None
        is_usable = np.logical_and.reduce([self._timeline.has_face, *self.covered.values()])
        ticks, clips = sampling.choose(is_usable, random)
        cursors = [self._videos.cursor(ticks, clips)]
        if is_one_record and clips is None:
            cursors = [Whole(cursors[0]), *(self._beside_all_frames(sound, ticks) for sound in self._sounds)]
        else:
            starts = ticks if clips is None else ticks[clips.starts]
            spans = {sound: self._span(sound, sampling, clips, first) for sound in self._sounds}
            # Where frames are uneven, or the sound has a length of its own, its window may still not fit.
            fits = [sound.windows(starts, seconds).is_covered for sound, (seconds, _) in spans.items()]
            picks = np.flatnonzero(np.logical_and.reduce([np.ones(len(starts), bool), *fits]))
            if drawn := self._leader.random_clips:
                picks = picks[draw_clips(len(picks), drawn, stable_random(*epoch, "clips", item.draw_key))]
            cursors = [Picked(cursors[0], picks), *(sound.cursor(starts[picks], *spans[sound]) for sound in spans)]
            cursors = list(map(Whole, cursors)) if is_one_record else cursors
        stills = [file for file in self._files if not (file.part.is_video or file.part.is_sound)]
        cursors += [_beside_each(file, cursors[0].count or 0) for file in stills]
        return Together(cursors, [file.part.name for file in self._files], self.close)

    def _check_in_step(self) -> None:
        total = len(self._timeline.has_face)
        lost = total - int(np.logical_and.reduce([np.ones(total, bool), *self.covered.values()]).sum())
        is_long = lost > 1 if self._timeline.seconds is None else lost * self._tick_seconds > _MOST_LOST_SECONDS + 1e-6
        if not lost or (lost < total and not (is_long and lost > _MOST_LOST_SHARE * total)):
            return
        name = min(self.covered, key=lambda name: self.covered[name].sum())
        with next(file for file in self._files if file.part.name == name).blamed():
            raise Unreadable(
                f"{OUT_OF_STEP}: it covers {self.covered[name].sum()} of the leader's {total} frames",
                "Check that the files belong together, and offsets=. To use what they share, let the shorter one lead, "
                "or give the row a start and an end.",
            )

    def _beside_all_frames(self, sound: Recording, ticks: Ints) -> Cursor:
        if not len(ticks):
            return sound.cursor(ticks, 1, 1)  # The frames report that there are none.
        if not (seconds := sound.file.part.loader.seconds):
            return sound.between(ticks[0], ticks[-1], self._tick_seconds)
        if not sound.windows(ticks[:1], seconds).is_covered.all():
            with sound.file.blamed():
                raise Unreadable(f"it does not last {seconds:g} seconds from the first frame on", "Lower seconds.")
        return sound.cursor(ticks[:1], seconds, seconds)

    def _span(
        self, sound: Recording, sampling: Sampling, clips: ClipTable | None, first: FirstRate | None
    ) -> tuple[float, float]:
        """The seconds of sound to read for a record, and those that it has. They differ where a clip was filled up."""
        clipping, stride = sampling.clipping, sampling.selection.stride
        num_ticks = 1 if clipping is None else (clipping.length - 1) * clipping.step * stride + 1
        with sound.file.blamed():
            seconds = sound.file.part.loader.seconds or self._seconds_of(num_ticks, sampling, first)
        if clips and (distinct := (clips.span - 1) * stride + 1) < num_ticks and self._tick_seconds:
            return min(seconds, distinct * self._tick_seconds), seconds
        return seconds, seconds

    def _seconds_of(self, num_ticks: int, sampling: Sampling, first: FirstRate | None) -> float:
        own, usual = self._tick_seconds, first.interval if first else self._tick_seconds
        if not usual or (sampling.clipping and sampling.selection.style in ("spread", "random")):
            raise Unreadable("the leader's records have no one length of time", "Give LoadAudio its seconds.")
        if first and own and abs(own - usual) > max(own / 2 / num_ticks, _MOST_STRETCH * own):
            raise Unreadable(
                f"the leader has {1 / own:.4g} frames a second, but that of {first.file} has {1 / usual:.4g}, so their "
                "records would not have equally many samples",
                "Give the leader an fps, or LoadAudio its seconds.",
            )
        return num_ticks * usual


def _beside_each(file: StreamFile, count: int) -> Cursor:
    """A still image, for each of `count` records."""
    with file.blamed():
        return Named(Picked(OneRecord(file.part.reader.load(file.item)), np.zeros(count, np.int64)), file)
