"""An open container and its decoder."""

import contextlib
from collections.abc import Iterator

import av

from ..._base.errors import Unreadable
from ..._storage.blob import Blob
from ..container import packets
from .opening import open_video

_GROUP_PACKETS = 32
_GROUP_BYTES = 1 << 17


def damaged(number: int) -> Unreadable:
    return Unreadable(f"it is damaged at frame {number}")


class Handle:
    """One open video. With `skips_frames`, its decoder is strict enough to report damage though it skips frames."""

    def __init__(self, blob: Blob, skips_frames: bool = True) -> None:
        self._blob, self._skips_frames = blob, skips_frames
        self.container, self.stream = open_video(blob, skips_frames)
        self._primed = self._is_skipping = False

    def rewind(self, in_sequence: bool = False) -> Iterator[av.Packet]:
        """Start afresh by opening the file again, which works where seeking does not."""
        container, self.stream = open_video(self._blob, self._skips_frames and not in_sequence)
        self.container.close()
        self.container, self._primed, self._is_skipping = container, False, False
        return packets(self.container, self.stream)

    def seek(self, time: int, prime: bool) -> Iterator[av.Packet]:
        """Go to a key frame at or before `time`. With `prime`, the decoder meets the stream's first packet before."""
        # An MPEG-4 decoder picks its transform by the encoder's name, which may stand in the first packet alone.
        if prime and not self._primed and self.stream.codec_context.name == "mpeg4":
            first = next(self.rewind())
            with contextlib.suppress(av.FFmpegError):
                self.decode(first)
        self.container.seek(time, stream=self.stream)
        return _read_in_groups(packets(self.container, self.stream))

    def flush(self) -> None:
        self.stream.codec_context.flush_buffers()

    def decode(self, packet: av.Packet | None, skip: bool = False) -> list[av.VideoFrame]:
        """`None` drains the decoder. With `skip`, a frame that no other refers to is left undecoded."""
        codec = self.stream.codec_context
        if skip != self._is_skipping:
            codec.skip_frame, self._is_skipping = "NONREF" if skip else "DEFAULT", skip
        self._primed = True
        return codec.decode(packet)

    def close(self) -> None:
        """An exception may keep this object alive for long, so it lets go of the decoder."""
        if vars(self).pop("stream", None) is not None:
            vars(self).pop("container").close()


def _read_in_groups(arriving: Iterator[av.Packet]) -> Iterator[av.Packet]:
    """Reading a packet takes several times as long just after a decode, which empties the processor's caches."""
    group: list[av.Packet] = []
    num_bytes = 0
    try:
        for packet in arriving:
            group.append(packet)
            num_bytes += packet.size
            if len(group) == _GROUP_PACKETS or num_bytes >= _GROUP_BYTES:
                yield from group
                group, num_bytes = [], 0
    except av.FFmpegError:
        yield from group  # The packets before a fault are sound.
        raise
    yield from group


def first_packet_alone(blob: Blob, skips_frames: bool) -> av.VideoFrame | None:
    """The sound frame that the first packet decodes to by itself, if there is one."""
    with contextlib.closing(Handle(blob, skips_frames)) as handle, contextlib.suppress(av.FFmpegError):
        frames = handle.decode(next(packets(handle.container, handle.stream), None)) + handle.decode(None)
        if len(frames) == 1 and not frames[0].is_corrupt:
            return frames[0]
    return None
