"""An open container and its decoder."""

import contextlib
from collections.abc import Iterator

import av

from .._base.errors import Unreadable
from .container import Source, open_video
from .index import packets


def damaged(number: int) -> Unreadable:
    return Unreadable(f"it is damaged at frame {number}")


class Handle:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.container, self.stream = open_video(source)
        self._primed = False

    def rewind(self, in_sequence: bool = False) -> Iterator[av.Packet]:
        """Start afresh by opening the file again, which works where seeking does not."""
        container, self.stream = open_video(self._source, in_sequence)
        self.container.close()
        self.container, self._primed = container, False
        return packets(self.container, self.stream)

    def seek(self, time: int, prime: bool) -> Iterator[av.Packet]:
        """Go to a key frame at or before `time`. With `prime`, the decoder meets the stream's first packet before."""
        # An MPEG-4 decoder picks its transform by the encoder's name, which may stand in the first packet alone.
        if prime and not self._primed and self.stream.codec_context.name == "mpeg4":
            first = next(self.rewind())
            with contextlib.suppress(av.FFmpegError):
                self.decode(first)
        self.container.seek(time, stream=self.stream)
        return packets(self.container, self.stream)

    def flush(self) -> None:
        self.stream.codec_context.flush_buffers()

    def decode(self, packet: av.Packet | None, skip: bool = False) -> list[av.VideoFrame]:
        """`None` drains the decoder. With `skip`, a frame that no other refers to is left undecoded."""
        codec = self.stream.codec_context
        codec.skip_frame = "NONREF" if skip else "DEFAULT"
        self._primed = True
        return codec.decode(packet)

    def refuses_only_strictly(self) -> bool:
        """Whether the first packet is odd, but harmless: some muxers labelled x264's version note as a picture."""
        verdicts = []
        for in_sequence in (False, True):
            with contextlib.closing(Handle(self._source)) as other, contextlib.suppress(av.FFmpegError):
                frames = other.decode(next(other.rewind(in_sequence))) + other.decode(None)
                verdicts += [in_sequence] * (len(frames) == 1 and not frames[0].is_corrupt)
        return verdicts == [True]

    def close(self) -> None:
        """An exception may keep this object alive for long, so it lets go of the decoder."""
        if vars(self).pop("stream", None) is not None:
            vars(self).pop("container").close()
