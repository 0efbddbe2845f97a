"""Opens files of sound as `LoadAudio` wants them: one channel, at one rate."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._base.errors import LoadError, Unreadable, blame
from .._base.nested import Array
from .._catalog.inputs import Inputs
from .._catalog.origin import Item
from .._catalog.voices import channel_attribute, command_rate, has_channel_attribute, is_from_kaldi, spear_sound
from .._media.audio.base import Sound
from .._media.audio.clock import Clock
from .._media.audio.opening import open_sound
from .._media.audio.resampling import ResampledSound
from .._media.limits import MOST_ARRAY_BYTES
from .._storage.blob import Blob, FileBlob
from .loader import BaseLoader, BaseLoaderReader
from .protocol import RecordTime

#: The bytes of one `float32`.
SAMPLE_BYTES = 4
#: The most samples a second.
MOST_RATE = 1 << 22
#: How the error for mixed rates begins.
OTHER_RATE = "its sample rate is"
_FIRST_FILES, _SPREAD_FILES = 100, 1000


def some_files(database: Any, biofiles: Sequence[Any]) -> Iterator[Item]:
    """The first files, and then some from all over the list, which may be far too long to go through."""
    count = len(biofiles)
    spread = range(_FIRST_FILES, count, 1 + count // _SPREAD_FILES)
    return (Item(database, biofiles[file]) for file in itertools.chain(range(min(count, _FIRST_FILES)), spread))


def check_fits_in_memory(samples: int) -> None:
    if samples * SAMPLE_BYTES > MOST_ARRAY_BYTES:
        raise Unreadable(
            f"its {samples:,} samples are over the limit of {MOST_ARRAY_BYTES >> 30} GiB for one record",
            "Read it in windows, with LoadAudio(seconds=...) and multiple_samples=True.",
        )


def samples_of(item: Item, sound: Sound) -> range:
    """Those that are heard between the start and the end of the file's row."""
    if (segment := item.segment) is None:
        return range(sound.length)
    # Kaldi counts in the converted recording, which has lost any late start and any gap.
    clock = Clock(sound.rate) if is_from_kaldi(item) else sound.clock()
    segment.check_within(float(clock.time_of(sound.length)))
    stop = sound.length if segment.end is None else min(sound.length, int(clock.sample_at(segment.end)))
    if not (samples := range(int(clock.sample_at(segment.start)), stop)):
        raise Unreadable("no sample lies between its start and its end", "Give both in seconds.")
    return samples


class Track:
    """One channel of an open sound, or the mean of all. It has only `samples`, and numbers those from 0."""

    def __init__(self, sound: Sound, channel: int | None, samples: range) -> None:
        self._sound, self._channel, self.samples = sound, channel, samples
        self.rate, self.length, self.open_bytes = sound.rate, len(samples), sound.open_bytes

    def read(self, start: int, stop: int) -> Array:
        first = self.samples.start
        return self._sound.read(first + start, first + stop, self._channel)

    def clock(self) -> Clock:
        """It counts the samples of the whole sound."""
        return self._sound.clock()

    def time_of(self, sample: int) -> RecordTime:
        in_file = self.samples.start + sample
        return RecordTime(times=float(self.clock().time_of(in_file)), start_sample=in_file)

    def part(self, start: int, stop: int) -> "Track":
        return Track(self._sound, self._channel, self.samples[start:stop])

    def close(self) -> None:
        self._sound.close()


class _FirstRate(NamedTuple):
    """The rate that all files of a stream must have, and the file that set it. Both are `None` if no file opened."""

    rate: int | None = None
    file: str | None = None


class AudioFiles(BaseLoaderReader):
    """The base of `LoadAudio`'s readers. `rate` and `channel` are the loader's."""

    def __init__(self, loader: BaseLoader, one_record_per_file: bool, rate: int | None, channel: int | None) -> None:
        super().__init__(loader, one_record_per_file)
        self._rate, self._channel = rate, channel
        self._first: _FirstRate | None = None
        self._set_needs_attributes(channel is None)

    def prepare_for(
        self, database: Any, biofiles: Sequence[Any], sound_of: Callable[[Item], Item] = lambda item: item
    ) -> None:
        """Learn the rate of a stream. That is done once and here, so that all ranks and workers expect the same.

        `sound_of` finds a listed file's sound, if that lies in another.
        """
        if self.traits.needs_attributes:
            files = some_files(database, biofiles)
            self._set_needs_attributes(any(has_channel_attribute(item.biofile) for item in files))
        if self._rate is not None:
            return
        self._first = _FirstRate()
        for item in some_files(database, biofiles):
            try:
                with self.open_stored(own := sound_of(item)) as sound:
                    self._first = _FirstRate(self._wanted_rate(own) or sound.rate, str(own))
                    return
            except Exception as error:
                # Reading the file will report what is wrong with it. No other trouble may decide the stream's rate.
                if not isinstance(blame(error, str(item)), LoadError):
                    raise

    @property
    def stream_rate(self) -> int | None:
        return self._rate if self._first is None else self._first.rate

    def open_stored(self, item: Item) -> Sound:
        """The file as it is stored, with all its channels and at its own rate."""
        blob = self.blob_of(item)
        if blob is None:
            raise Unreadable(
                "it loads by code of its own, so its file, its rate and its scale are unknown",
                "Give LoadAudio a source=callable(biofile) that returns the file's path, or leave load_data unset.",
            )
        return open_sound(blob, item.memo)

    def open_track(self, item: Item) -> Track:
        sound = self.open_stored(item)
        try:
            channel, rate = self._channel_of(item), self._wanted_rate(item) or sound.rate
            if sound.rate > MOST_RATE:
                raise Unreadable(f"its header is damaged: it states {sound.rate:,} samples a second")
            if channel is not None and not 0 <= channel < sound.channels:
                raise _no_such_channel(channel, sound.channels, is_own=self._channel is None)
            if self._first is not None and rate != self._first.rate:
                raise _other_rate(rate, self._first)
            resampled = sound if rate == sound.rate else ResampledSound(sound, rate)
            return Track(resampled, channel, samples_of(item, resampled))
        except BaseException:
            sound.close()
            raise

    def blob_of(self, item: Item) -> Blob | None:
        if (blob := super().blob_of(item)) is None and (spear := spear_sound(item)):
            return FileBlob(spear.path)
        return blob

    def inputs(self, item: Item) -> Inputs:
        # With the stream's rate among them, neither a cache nor the index of counts can serve a file that has another.
        inputs = super().inputs(item).plus(self._channel_of(item), self.stream_rate)
        return inputs._replace(is_decoded_by_us=inputs.is_decoded_by_us or spear_sound(item) is not None)

    def _set_needs_attributes(self, needs: bool) -> None:
        only_the_file = self._loader.source is None and not needs
        self.traits = self.traits._replace(needs_attributes=needs, reads_only_the_file=only_the_file)

    def _channel_of(self, item: Item) -> int | None:
        if self._channel is None and not item.origin.direct and (spear := spear_sound(item)):
            return spear.channel
        return channel_attribute(item.biofile) if self.traits.needs_attributes else self._channel

    def _wanted_rate(self, item: Item) -> int | None:
        """`None` is the file's own."""
        if self._rate is not None or item.origin.direct:
            return self._rate or command_rate(item)
        spear = spear_sound(item)
        return spear.rate if spear else None


def _no_such_channel(channel: int, channels: int, is_own: bool) -> Unreadable:
    has = "only channel 0" if channels == 1 else f"the channels 0 to {channels - 1}"
    if is_own:
        remedy = "Channels count from 0. Correct the attribute, or override it with LoadAudio(channel=0)."
        return Unreadable(f"its attribute 'channel' names channel {channel}, but it has {has}", remedy)
    return Unreadable(f"it has no channel {channel}, but {has}", "Name one of those, or leave channel unset.")


def _other_rate(rate: int, first: _FirstRate) -> Unreadable:
    if first.rate is None:
        cause = f"{OTHER_RATE} {rate} Hz, and none of the first files opens that it could be compared with"
    else:
        cause = f"{OTHER_RATE} {rate} Hz, but that of {first.file} is {first.rate} Hz"
    return Unreadable(cause, f"Resample all files to one rate, with LoadAudio(rate={first.rate or rate}).")
