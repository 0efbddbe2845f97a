"""The loader of sound."""

import copy
import dataclasses
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.checks import one_of, optional_callable, optional_number
from .._base.errors import closed_on_failure
from .._catalog.origin import Item
from .audio_blocks import BlockReader, BlockSignal
from .audio_files import MOST_RATE, AudioFiles
from .audio_speeds import WindowsAtSpeeds, at_speed, random_draws
from .audio_windows import AllWindows, Signal, Windows, random_starts, samples_in
from .loader import BaseLoader, options_of
from .protocol import Cursor, Epoch, Reader

# A lower rate is one in kHz, and a longer window is a count of samples, which would fill gigabytes with a short file.
_LEAST_RATE, _MOST_SECONDS = 100, 7200
_MOST_HOP = 10**12
_MOST_RANDOM_WINDOWS = 1 << 20


@dataclasses.dataclass(frozen=True)
class LoadAudio(BaseLoader):
    """A ``load_data`` for sound files and the sound of videos. It gives ``float32`` from -1 to 1, as ``(samples,)``.

    Without ``seconds``, a file is one record. With it, each window is a record under ``multiple_samples``; otherwise
    a file's windows are one record, of shape ``(windows, samples)``.

    :param rate: Resample to this many samples a second. Default: as the file or Bob's sample says, and then all files
        of a stream must agree.
    :param seconds: Cut the sound into windows of this length. A tail too short for a window is left out.
    :param hop: The seconds between the windows' starts. Default: ``seconds``.
    :param random_windows: Take this many windows of each file instead, at new places in each epoch.
    :param speeds: Play each random window at one of these speeds, such as ``(0.9, 1.0, 1.1)``, which shifts its pitch
        too. It still lasts ``seconds``. :attr:`RecordInfo.speed` tells which it got.
    :param channel: The channel to read, counted from 0. Default: the sample's own, else the mean of all.
    :param short: What becomes of a file that is shorter than a window. ``"repeat"`` fills the window with the sound
        again and again, and ``"pad"`` with silence. ``"skip"`` reports the file and leaves it out.
    :param source: ``source(biofile)`` gives the path or the encoded bytes to read instead of the file's own.
    """

    rate: int | None = None
    _: dataclasses.KW_ONLY
    seconds: float | None = None
    hop: float | None = None
    random_windows: int | None = None
    speeds: Sequence[float] | None = None
    channel: int | None = None
    short: str = "repeat"
    source: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        for name, least in (("rate", _LEAST_RATE), ("random_windows", 1), ("channel", 0)):
            object.__setattr__(self, name, optional_number(name, getattr(self, name), least))
        for name, most in (("rate", MOST_RATE), ("random_windows", _MOST_RANDOM_WINDOWS)):
            if (getattr(self, name) or 0) > most:
                raise ValueError(f"{name}={getattr(self, name)} is over the limit of {most:,}.")
        for name, most in (("seconds", _MOST_SECONDS), ("hop", _MOST_HOP)):
            object.__setattr__(self, name, _optional_seconds(name, getattr(self, name), most, self.rate))
        one_of("short", self.short, ("repeat", "pad", "skip"))
        optional_callable("source", self.source, "biofile")
        if self.seconds is None and (self.hop or self.random_windows or self.short == "pad"):
            raise ValueError("hop, random_windows and short need seconds, which is the length of a window.")
        if self.hop and self.random_windows:
            raise ValueError("hop and random_windows both say where the windows begin. Give only one of them.")
        if self.speeds is not None:
            object.__setattr__(self, "speeds", _checked_speeds(self.speeds))
            if self.random_windows is None:
                raise ValueError("speeds needs random_windows: each of those gets one of the speeds.")

    def _reader(self, multiple_samples: bool) -> "AudioReader":
        return AudioReader(self, one_record_per_file=not multiple_samples)

    def _reader_of_files(self, multiple_samples: bool, database: Any, biofiles: Sequence[Any]) -> "AudioReader":
        reader = self._reader(multiple_samples)
        reader.prepare_for(database, biofiles)
        return reader


def _optional_seconds(name: str, value: Any, most: int, rate: int | None) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not value > 0:  # type: ignore[operator]
        raise ValueError(f"{name}={value!r} is not valid. Use a number of seconds above 0.")
    if value > most:  # type: ignore[operator]
        raise ValueError(f"{name}={value!r} is over the limit of {most:,}. It counts seconds, not samples.")
    if rate is not None and round(float(value) * rate) < 1:
        raise ValueError(f"{name}={value!r} is less than one sample at rate={rate}.")
    return float(value)


def _checked_speeds(speeds: Any) -> tuple[float, ...]:
    given = np.asarray(speeds)
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iuf" or not all((given >= 0.25) & (given <= 4)):
        raise ValueError(f"speeds={speeds!r} is not valid. List factors from 0.25 to 4, such as (0.9, 1.0, 1.1).")
    return tuple(map(float, given))


class AudioReader(AudioFiles):
    """Opens a file as its windows."""

    _loader: LoadAudio

    def __init__(self, loader: LoadAudio, one_record_per_file: bool) -> None:
        super().__init__(loader, one_record_per_file, loader.rate, loader.channel)
        self.traits = self.traits._replace(draws_at_random=loader.random_windows is not None)
        # Set where the random windows are cut from a cache of whole sounds.
        self._cached_blocks: Reader | None = None

    def open(self, item: Item, epoch: Epoch) -> Cursor:
        signal = self._open_signal(item, epoch)
        try:
            windows = self._windows(signal, item, epoch)
        except BaseException:
            signal.close()
            raise
        return (
            AllWindows(windows, stacks=self._loader.seconds is not None) if self.traits.one_record_per_file else windows
        )

    def varies_in_length(self, item: Item) -> bool:
        loader = self._loader
        return loader.seconds is None or (self.traits.one_record_per_file and loader.random_windows is None)

    def through(self, wrap: Callable[[Reader], Reader]) -> Reader:
        if not self.traits.draws_at_random:
            return wrap(self)
        whole_sounds = options_of(LoadAudio(self._loader.rate, channel=self._loader.channel))
        wrapped = copy.copy(self)
        wrapped._cached_blocks = wrap(BlockReader(self, whole_sounds))
        return wrapped

    def _open_signal(self, item: Item, epoch: Epoch) -> Signal:
        if self._cached_blocks is None or (rate := self.stream_rate) is None:
            return self.open_track(item)
        with closed_on_failure(blocks := self._cached_blocks.open(item, epoch)):
            return BlockSignal(blocks, rate)

    def _windows(self, signal: Signal, item: Item, epoch: Epoch) -> Windows:
        loader = self._loader
        if loader.seconds is None:
            return Windows(signal, [0], signal.length)
        width = samples_in("seconds", loader.seconds, signal.rate)
        # The fastest speed decides what is too short, so that a file has as many records in each epoch.
        last_start = at_speed(signal, max(loader.speeds or [1])).length - width
        starts: Sequence[int]
        if last_start < 0 and loader.short == "skip":
            starts = []
        elif loader.speeds and loader.random_windows:
            draws = random_draws(signal, loader.speeds, loader.random_windows, width, epoch, item.draw_key)
            return WindowsAtSpeeds(signal, draws, width, loader.short == "repeat")
        elif loader.random_windows is not None:
            starts = random_starts(loader.random_windows, max(0, last_start), epoch, item.draw_key)
        else:
            starts = range(0, max(0, last_start) + 1, samples_in("hop", loader.hop or loader.seconds, signal.rate))
        return Windows(signal, starts, width, repeats=loader.short == "repeat")
