"""What `inspect` and `check` find out about files of sound."""

import collections
import contextlib
from typing import Any, NamedTuple

import numpy as np

from .._base.errors import LoadError, Unreadable, blame
from .._catalog.origin import Item
from .._readers.audio_files import AudioFiles, samples_of
from .._stream.executors.threads import in_parallel
from .._stream.job import Job
from .plumbing import counted

_MOST_SURVEYED = 2000
_SAMPLES_AT_ONCE = 1 << 20


class _Recording(NamedTuple):
    """A file as it is stored."""

    rate: int
    channels: int
    seconds: float


def survey(job: Job, files: AudioFiles) -> dict[str, Any] | None:
    """The rates, channels and lengths of all files, or in a large database of some from all over it."""

    def describe(file: int) -> _Recording | None:
        item = job.catalog.item(file)
        try:
            with files.open_stored(item) as sound:
                return _Recording(sound.rate, sound.channels, len(samples_of(item, sound)) / sound.rate)
        except Exception as error:
            if not isinstance(blame(error, str(item)), LoadError):
                raise
            return None  # Other lines of the report count the files that fail.

    chosen = range(0, len(job.catalog), -(-len(job.catalog) // _MOST_SURVEYED))
    recordings = [one for one in in_parallel(describe, chosen, job.threads_for_whole_files()) if one is not None]
    if not recordings:
        return None
    rates, channels, seconds = zip(*recordings, strict=True)
    return {
        "files_opened": len(recordings),
        "rates": {str(rate): count for rate, count in collections.Counter(rates).most_common()},
        "channels": {str(number): count for number, count in collections.Counter(channels).most_common()},
        "seconds": {
            name: round(float(summary(seconds)), 3)  # type: ignore[operator]
            for name, summary in (("least", min), ("median", np.median), ("most", max), ("total", sum))
        },
    }


def survey_lines(sound: dict[str, Any]) -> list[str]:
    seconds = sound["seconds"]
    rates = ", ".join(f"{int(rate):,} Hz in {counted(count, 'file')}" for rate, count in sound["rates"].items())
    channels = ", ".join(f"{number} in {counted(count, 'file')}" for number, count in sound["channels"].items())
    total = f"{seconds['total'] / 3600:,.1f} h" if seconds["total"] >= 3600 else f"{seconds['total']:,.1f} s"
    return [
        f"sampled at  {rates}",
        f"channels    {channels}",
        f"durations   {seconds['least']:.2f} to {seconds['most']:.2f} s, median {seconds['median']:.2f} s; "
        f"{total} in {counted(sound['files_opened'], 'file')}",
    ]


def is_silent(files: AudioFiles, item: Item, name: str) -> bool:
    """Decodes the whole file, because windows may pass over its damage. Raises `LoadError` for any, by `name`."""
    try:
        with contextlib.closing(files.open_track(item)) as track:
            values: set[float] = set()
            for start in range(0, track.length, _SAMPLES_AT_ONCE):
                signal = track.read(start, min(start + _SAMPLES_AT_ONCE, track.length))
                if not np.isfinite(signal).all():
                    raise Unreadable("it is damaged: some of its samples are infinite or NaN")
                values |= {float(signal.min()), float(signal.max())}
            return len(values) == 1
    except Exception as error:
        raise blame(error, name) from error
