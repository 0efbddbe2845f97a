"""The sound of a capture, cut into the spans of the leader's records."""

import numpy as np

from ..._base.errors import Unreadable, closed_on_failure
from ..._base.nested import Array, Ints
from ..._order.selection import ClipTable, Sampling
from ..audio_windows import Windows, samples_in
from ..cursors import Finished
from ..protocol import Cursor
from .matching import Match, lasts_as_long, windows_at
from .parts import OUT_OF_STEP, Named, StreamFile
from .videos import Timeline


class Recording:
    """A stream of sound that is open. All of it is, since a row's `start` and `end` are on the leader's clock.

    `usual_tick` is the seconds between two ticks of the first capture, by which all records get equally many samples.
    """

    def __init__(self, file: StreamFile, leader: StreamFile, timeline: Timeline, usual_tick: float | None) -> None:
        self.file, self._own_seconds, fps = file, file.part.loader.seconds, leader.part.loader.fps
        with file.blamed():
            if timeline.seconds is None:
                raise Unreadable(
                    "the leader's frames have no times to cut sound by. Folders of frames and arrays store none",
                    "Make a video file of them, with the ffmpeg program and their true rate.",
                )
            self._track = file.part.reader.open_track(file.item)
            with closed_on_failure(self._track):
                self._clock = self._track.clock()
        self.close = self._track.close
        # Under `fps` the sound goes on evenly, also where a frame repeats.
        seconds = timeline.seconds if fps is None else timeline.seconds[0] + np.arange(len(timeline.seconds)) / fps
        self._seconds, self._interval = seconds - file.part.offset, timeline.interval
        self._tick = 1 / fps if fps else timeline.interval
        self._usual_tick = usual_tick or self._tick
        # Records stay within these samples. A frame may outlast the row's bounds, and then keeps all of its sound.
        self._first, self._stop = 0, self._track.length
        if segment := leader.item.segment:
            slack = 0 if self._own_seconds else self._interval
            self._first = int(self._clock.sample_at(min(segment.start - slack, seconds[0]) - file.part.offset))
            if segment.end is not None:
                self._stop = min(self._stop, int(self._clock.sample_at(segment.end + slack - file.part.offset)))

    def covered(self) -> Array:
        """Whether it has sound at each tick."""
        width = self._width(min(self._tick, self._interval))
        return windows_at(self._seconds, width, self._interval / 2, self._clock, self._track.length).is_covered

    def fits_from_each_tick(self) -> Array:
        """Whether it has enough sound for a record of one frame."""
        return self._windows(self._seconds, self._own_seconds or self._usual_tick).is_covered

    def fits(self, ticks: Ints, clips: ClipTable | None, sampling: Sampling) -> Array:
        """Whether each record's sound is there, and lasts as long as its frames do."""
        starts, (seconds, _) = _starts(ticks, clips), self._span(clips, sampling)
        is_there = self._windows(self._seconds[starts], seconds).is_covered
        if self._own_seconds:
            return is_there
        ends = starts if clips is None else ticks[clips.starts + clips.span - 1]
        shown = self._seconds[ends] - self._seconds[starts] + self._tick
        return is_there & lasts_as_long(shown, seconds, self._tick / 2)

    def cursor(self, ticks: Ints, clips: ClipTable | None, sampling: Sampling) -> Cursor:
        """The sound of each frame or clip. For a clip that repeats a short video, it repeats too."""
        seconds, filled_to = self._span(clips, sampling)
        starts = self._windows(self._seconds[_starts(ticks, clips)], seconds).numbers.tolist()
        with self.file.blamed():
            width = samples_in("seconds", filled_to, self._track.rate)
        if seconds < filled_to and clips and sampling.clipping:
            short = self._track.part(starts[0], starts[0] + self._width(seconds))
            period = self._width((clips.span - 1 + sampling.clipping.step) * sampling.selection.stride * self._tick)
            once = Windows(short, [0], width, repeats=True)
            return Named(Finished(once, 1, lambda _, samples: np.resize(samples[:period], width)), self.file)
        return Named(Windows(self._track, starts, width), self.file)

    def whole(self, ticks: Ints) -> Cursor:
        """One record, from the first of `ticks` to the end of the last, or of `LoadAudio`'s own seconds."""
        if not len(ticks):  # The frames report that there are none.
            return Named(Windows(self._track, [], 1), self.file)
        first, last = self._seconds[ticks[[0, -1]]]
        if self._own_seconds:
            starts, is_covered = self._windows(np.array([first]), self._own_seconds)
            if not is_covered.all():
                with self.file.blamed():
                    raise Unreadable(f"it does not last {self._own_seconds:g} s from the first frame", "Lower seconds.")
            return Named(Windows(self._track, starts.tolist(), self._width(self._own_seconds)), self.file)
        bounds = self._clock.sample_at(np.array([first, last + self._tick]))
        start, stop = np.minimum(bounds, self._stop).tolist()
        return Named(Windows(self._track, [start], max(1, stop - start)), self.file)

    def refuse_misfits(self, fits: Array) -> None:
        """With seconds of its own, the sound makes a record longer than its frames, and leaves a tail as clips do."""
        if not self._own_seconds:
            with self.file.blamed():
                raise Unreadable(
                    f"{OUT_OF_STEP}: only {fits.sum()} of the leader's {len(fits)} records last as long as their "
                    f"sound, which has {1000 * self._usual_tick:.4g} ms for each frame, as in the first capture. The "
                    "leader has another rate or an uneven one, or the sound has gaps or jumps",
                    "Give the leader an fps. If it has one, give the row a start and an end that avoid those places.",
                )

    def _span(self, clips: ClipTable | None, sampling: Sampling) -> tuple[float, float]:
        """The seconds of sound to read for a record, and those that it has. They differ where a clip was filled up."""
        clipping, selection = sampling.clipping, sampling.selection
        num_ticks = 1 if clipping is None else (clipping.length - 1) * clipping.step * selection.stride + 1
        if not self._own_seconds and (not self._usual_tick or (clipping and selection.style in ("spread", "random"))):
            with self.file.blamed():
                raise Unreadable("the leader's records have no one length of time", "Give LoadAudio its seconds.")
        seconds = self._own_seconds or num_ticks * self._usual_tick
        if clips and (distinct := (clips.span - 1) * selection.stride + 1) < num_ticks and self._tick:
            return min(seconds, distinct * self._tick), seconds
        return seconds, seconds

    def _windows(self, starts: Array, seconds: float) -> Match:
        numbers, is_covered = windows_at(starts, self._width(seconds), self._interval / 2, self._clock, self._stop)
        return Match(numbers, is_covered & (numbers >= self._first))

    def _width(self, seconds: float) -> int:
        return max(1, round(seconds * self._track.rate))


def _starts(ticks: Ints, clips: ClipTable | None) -> Ints:
    return ticks if clips is None else ticks[clips.starts]
