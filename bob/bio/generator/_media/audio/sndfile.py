"""Sound that libsndfile decodes, and seeks in to the sample: FLAC, AIFF, CAF and AU."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import soundfile

from ..._base.errors import Unreadable
from ..._base.nested import Array
from .base import DECODER_BYTES, File, Sound, one_channel


class Decoder(soundfile.SoundFile):
    """A file that libsndfile has open."""

    # soundfile opens files under one lock, which guards only an error's text. All threads would wait there for one
    # server, and a process that is forked meanwhile would wait for ever.
    _sf_error_lock = contextlib.nullcontext()

    def seekable(self) -> bool:
        """soundfile would otherwise seek once more after each read, which in FLAC decodes another block."""
        return False


class SndfileFailed(Unreadable):
    """libsndfile cannot decode the bytes that it was given. The file may be intact all the same."""


class SndfileSound(Sound):
    """Reads `file`, and closes it. With `is_local`, libsndfile reads from its descriptor, and not through Python.

    libsndfile fails in the middle of some intact FLAC files. Such a part is read from what `open_other` gives.
    """

    file: File
    open_bytes = DECODER_BYTES

    def __init__(self, file: File, is_local: bool, open_other: Callable[[], Sound]) -> None:
        self.file, self._open_other = file, open_other
        self._callbacks = _Callbacks(file)
        self._source = file.fileno() if is_local else self._callbacks
        self._decoder: Decoder | None = None
        with self._reporting("it is damaged or cut off"):
            decoder = self._open_decoder()
            self.rate, self.channels, self.length = decoder.samplerate, decoder.channels, decoder.frames
            self.stores_floats = decoder.subtype in ("FLOAT", "DOUBLE")
            if not self.length:
                raise EOFError
            # FLAC states its samples but not its bytes. So only the last sample shows whether the file is whole.
            if decoder.format == "FLAC":
                self._decode(self.length - 1, self.length)

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        try:
            with self._reporting(f"it is damaged between {start / self.rate:.2f} and {stop / self.rate:.2f} s"):
                return one_channel(self._decode(start, stop).T, channel)
        except SndfileFailed:
            if self._other is None:
                raise
            return self._other.read(start, stop, channel)

    def close(self) -> None:
        if other := vars(self).pop("_other", None):
            other.close()
        self._close_decoder()
        self.file.close()

    @functools.cached_property
    def _other(self) -> Sound | None:
        try:
            other = self._open_other()
        except Unreadable:
            return None
        # A decoder that passes over a damaged block would shift all that follows.
        if (other.rate, other.channels, other.length) == (self.rate, self.channels, self.length):
            return other
        other.close()
        return None

    def _open_decoder(self) -> Decoder:
        if self._decoder is None:
            self.file.seek(0)
            self._decoder = Decoder(self._source, closefd=False)
        return self._decoder

    def _close_decoder(self) -> None:
        decoder, self._decoder = self._decoder, None
        if decoder is not None:
            decoder.close()

    def _decode(self, start: int, stop: int) -> Array:
        decoder = self._open_decoder()
        can_seek = soundfile.SoundFile.seekable(decoder)  # It cannot in GSM and G.721, which start anew for each read.
        first = decoder.seek(start) if can_seek else 0
        decoded = decoder.read(stop - first, "float32", always_2d=True)
        if not can_seek:
            self._close_decoder()
        if len(decoded) < stop - first:
            raise EOFError
        return decoded[start - first :]

    @contextlib.contextmanager
    def _reporting(self, cause: str) -> Iterator[None]:
        try:
            try:
                yield
            except (soundfile.LibsndfileError, EOFError) as error:
                raise SndfileFailed(cause) from error
            finally:
                self._callbacks.raise_any_error()
        except BaseException:
            self._close_decoder()  # It does not recover, so the next read opens another.
            raise


class _Callbacks:
    """A file as libsndfile calls it. An error cannot pass through C, so it is kept until libsndfile has returned.

    Otherwise a lost connection would look like a damaged file.
    """

    def __init__(self, file: File) -> None:
        self._file, self.tell = file, file.tell
        self._error: BaseException | None = None

    def seek(self, offset: int, whence: int) -> None:
        # A damaged header can name a place that no file has. libsndfile notices that the file has not moved.
        with contextlib.suppress(OSError, ValueError, OverflowError):
            self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            # Each further try could wait as long for the server as the one that failed.
            return 0 if self._error else self._file.readinto(buffer) or 0
        except BaseException as error:
            self._error = error
            return 0

    def raise_any_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error
