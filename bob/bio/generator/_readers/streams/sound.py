"""The sound of a capture, cut into the spans of the leader's records."""

import numpy as np

from ..._base.errors import Unreadable, closed_on_failure
from ..._base.nested import Array
from ..audio_windows import Windows, samples_in
from ..protocol import Cursor
from .matching import Match, windows_at
from .parts import Named, StreamFile
from .videos import Timeline


class Recording:
    """A stream of sound that is open. All of it is, since a row's `start` and `end` are on the leader's clock."""

    def __init__(self, file: StreamFile, timeline: Timeline) -> None:
        self.file = file
        with file.blamed():
            if timeline.seconds is None:
                raise Unreadable(
                    "the leader's frames have no times to cut sound by. Folders of frames and arrays store none",
                    "Make a video file of them, with the ffmpeg program and their true rate.",
                )
            self._track = file.part.reader.open_track(file.item)
            with closed_on_failure(self._track):
                self._clock = self._track.clock()
        self._seconds, self._tolerance = timeline.seconds - file.part.offset, timeline.interval / 2
        self.close = self._track.close

    def covered(self, seconds: float) -> Array:
        """Whether it has sound for so long from each tick on."""
        return self.windows(np.arange(len(self._seconds)), seconds).is_covered

    def windows(self, ticks: Array, seconds: float) -> Match:
        width = max(1, round(seconds * self._track.rate))
        return windows_at(self._seconds[ticks], width, self._tolerance, self._clock, self._track.length)

    def cursor(self, ticks: Array, seconds: float, filled_to: float) -> Cursor:
        """The sound from each tick on. For a clip that repeats a short video, it repeats too, up to `filled_to`."""
        rate, starts = self._track.rate, self.windows(ticks, seconds).numbers.tolist()
        with self.file.blamed():
            width = samples_in("seconds", filled_to, rate)
        if seconds < filled_to and starts:
            short = self._track.part(starts[0], starts[0] + max(1, round(seconds * rate)))
            return Named(Windows(short, [0] * len(starts), width, repeats=True), self.file)
        return Named(Windows(self._track, starts, width), self.file)

    def between(self, first: int, last: int, tick_seconds: float) -> Cursor:
        """One record, from one tick to the end of another."""
        times = np.array([self._seconds[first], self._seconds[last] + tick_seconds])
        start, stop = np.minimum(self._clock.sample_at(times), self._track.length).tolist()
        return Named(Windows(self._track, [start], max(1, stop - start)), self.file)
