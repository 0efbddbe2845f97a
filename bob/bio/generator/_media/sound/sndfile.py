"""FLAC and AIFF, through libsndfile, which seeks in them to the sample."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ..._base.errors import Unreadable, needs_extra
from ..._base.nested import Array
from .base import DECODER_BYTES, Sound, one_channel
from .pcm import File


class SndfileSound(Sound):
    """Reads `file`, and closes it. With `is_local`, libsndfile reads from its descriptor, and not through Python."""

    open_bytes = DECODER_BYTES

    def __init__(self, file: File, is_local: bool) -> None:
        with needs_extra("audio", "soundfile"):
            import soundfile

        self._file, self._is_local, self._soundfile = file, is_local, soundfile
        self._callbacks = _Callbacks(file)
        self._decoder: Any = None
        with self._reporting("it is damaged or cut off"):
            decoder = self._open_decoder()
        self.rate, self.channels, self.length = decoder.samplerate, decoder.channels, decoder.frames
        self.stores_floats = decoder.subtype in ("FLOAT", "DOUBLE")
        # FLAC states its samples but not its bytes. So only the last sample shows whether the file is whole.
        with self._reporting("it is cut off, or damaged at its end"):
            self._decode(max(0, self.length - 1), self.length)

    def read(self, start: int, stop: int, channel: int | None) -> Array:
        with self._reporting(f"it is damaged between {start / self.rate:.2f} and {stop / self.rate:.2f} s"):
            return one_channel(self._decode(start, stop).T, channel)

    def close(self) -> None:
        self._close_decoder()
        self._file.close()

    def _open_decoder(self) -> Any:
        if self._decoder is None:
            self._file.seek(0)
            source = self._file.fileno() if self._is_local else self._callbacks
            self._decoder = self._soundfile.SoundFile(source, closefd=False)
            # soundfile would otherwise seek once more after each read, which in FLAC decodes another block.
            self._decoder.seekable = lambda: False
        return self._decoder

    def _close_decoder(self) -> None:
        decoder, self._decoder = self._decoder, None
        if decoder is not None:
            decoder.close()

    def _decode(self, start: int, stop: int) -> Array:
        decoder = self._open_decoder()
        decoder.seek(start)
        decoded = decoder.read(stop - start, "float32", always_2d=True)
        if len(decoded) < stop - start:
            raise EOFError
        return decoded

    @contextlib.contextmanager
    def _reporting(self, cause: str) -> Iterator[None]:
        try:
            yield
        except (self._soundfile.LibsndfileError, EOFError) as error:
            self._close_decoder()  # It does not recover, so the next read opens another.
            self._callbacks.raise_any_error()
            raise Unreadable(cause) from error
        self._callbacks.raise_any_error()


class _Callbacks:
    """A file as libsndfile calls it. An error cannot pass through C, so it is kept until libsndfile has returned.

    Otherwise a lost connection would look like a damaged file.
    """

    def __init__(self, file: File) -> None:
        self._file = file
        self._error: BaseException | None = None
        self.seek, self.tell = file.seek, file.tell

    def readinto(self, buffer: Any) -> int:
        try:
            return self._file.readinto(buffer) or 0
        except BaseException as error:
            self._error = error
            return 0

    def raise_any_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error
