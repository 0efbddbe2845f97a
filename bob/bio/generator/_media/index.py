"""Where each frame of a video lies, found from its packets without decoding them."""

import array
import dataclasses
import itertools
from collections.abc import Iterator

import av
import av.container
import numpy as np

from .._base.errors import Unreadable
from .._base.nested import Ints
from .._base.supervision import stop_if_cancelled

# Containers that store each packet's time, and codecs that give one frame a packet. The tests decode each.
_TIMED_FORMATS = {"avi", "flv", "ivf", "matroska", "mov", "mpegts", "nut"}
_INTRA_CODECS = {"ffv1", "huffyuv", "mjpeg", "png", "prores", "rawvideo"}
_INDEXED_CODECS = _INTRA_CODECS | {"av1", "h264", "hevc", "mpeg2video", "mpeg4", "vp8", "vp9"}
_SKIPPING_CODECS = {"h264", "hevc", "mpeg2video", "mpeg4"}
_PROGRESSIVE = (0, 1)  # AV_FIELD_UNKNOWN and AV_FIELD_PROGRESSIVE
_NO_TIME = -(1 << 63)
_MPEG4_EMPTY_FRAME = 10  # bytes. A "not coded" frame is no larger, and gives no picture
_MATROSKA_FRAMING = 256  # bytes between two packets, at the most


@dataclasses.dataclass(frozen=True)
class Index:
    """A packet's *place* is its rank in decoding order, and a frame's *number* its rank in display order."""

    times: Ints  # by place
    seek_times: Ints  # by place
    numbers: Ints  # by place; -1 for the packets that an edit list hides
    places: Ints  # by number
    keys: Ints  # by number: the place from which to decode
    horizons: Ints  # by number: the highest number that it may be predicted from
    can_skip: bool  # whether frames that nothing refers to can be left undecoded

    def __len__(self) -> int:
        return len(self.places)

    @property
    def frame_times(self) -> Ints:
        return self.times[self.places]


def format_name(container: av.container.InputContainer) -> str:
    return container.format.name.split(",")[0]


def packets(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The stream's packets, without the empty ones, which a decoder takes for the end."""
    return (packet for packet in container.demux(stream) if packet.size)


def scan(container: av.container.InputContainer, stream: av.VideoStream) -> Index | None:
    """Read all packets. `None` means that only decoding in sequence tells which frame is which."""
    codec = stream.codec_context.codec.canonical_name
    one_frame_each = codec in _INDEXED_CODECS
    rows = array.array("q")
    read_up_to = 0
    lost = False
    for packet in container.demux():
        size, position = packet.size, packet.pos or 0
        if not size:
            continue
        stop_if_cancelled()
        lost |= position > read_up_to + _MATROSKA_FRAMING
        read_up_to = max(read_up_to, position) + size
        if packet.stream_index != stream.index:
            continue
        if packet.is_corrupt:
            raise Unreadable(f"it is cut off or damaged after {len(rows) // 5} frames")
        time = _NO_TIME if packet.pts is None else packet.pts
        rows.extend((time, time if packet.dts is None else packet.dts, packet.is_keyframe, packet.is_discard, lost))
        lost = False
        one_frame_each = one_frame_each and _gives_one_frame(packet, codec, first=len(rows) == 5)
    if not rows:
        raise Unreadable("its video stream has no frame")
    times, seek_times, is_key, hidden, after_gap = np.frombuffer(rows, np.int64).reshape(-1, 5).T.copy()
    _check_none_lost(container, stream, times, after_gap)
    if not one_frame_each or not is_key[0] or not _times_tell_order(container, stream, times, seek_times):
        return None
    return _build(stream, times, np.minimum(times, seek_times), np.flatnonzero(is_key), hidden.astype(bool))


def _gives_one_frame(packet: av.Packet, codec: str, first: bool) -> bool:
    if codec == "vp8":
        return bool(memoryview(packet)[0] & 0x10)  # the header's "show frame" bit
    if codec == "mpeg4":
        return packet.size > _MPEG4_EMPTY_FRAME
    # A seek would pass over new codec parameters.
    return first or not (packet.is_keyframe and packet.has_sidedata("new_extradata"))


def _check_none_lost(
    container: av.container.InputContainer, stream: av.VideoStream, times: Ints, after_gap: Ints
) -> None:
    """Demuxers step over what they cannot parse, without a word."""
    name = format_name(container)
    if name in ("mov", "avi"):
        listed = sum(entry.size > 0 for entry in stream.index_entries)
        if len(times) < listed:
            raise Unreadable(f"it is cut off or damaged: {len(times)} of its {listed} frames are there")
    elif name == "matroska" and len(times) > 2:
        steps = np.diff(np.sort(times))
        for place in itertools.compress(itertools.count(1), after_gap[1:].tolist()):
            if times[place:].min() - times[:place].max() > 1.5 * np.median(steps):
                raise Unreadable(f"it is damaged: bytes and time are missing after {place} frames")


def _times_tell_order(
    container: av.container.InputContainer, stream: av.VideoStream, times: Ints, decoding_times: Ints
) -> bool:
    codec = stream.codec_context
    if format_name(container) not in _TIMED_FORMATS or _NO_TIME in times or len(np.unique(times)) < len(times):
        return False
    if codec.name in ("h264", "hevc", "mpeg2video") and getattr(codec, "field_order", 0) not in _PROGRESSIVE:
        return False  # each field may have its own packet
    if not codec.has_b_frames or (format_name(container) == "mov" and (times != decoding_times).all()):
        return True
    # A codec that may reorder, under times that never do: those may be decoding times.
    return format_name(container) != "avi" and _reorders(times)


def _reorders(times: Ints) -> bool:
    return bool((np.diff(times) < 0).any())


def _build(stream: av.VideoStream, times: Ints, seek_times: Ints, key_places: Ints, hidden: np.ndarray) -> Index | None:
    shown = np.flatnonzero(~hidden)
    places = shown[np.argsort(times[shown])]
    if not len(places) or times[places[0]] < times[0] or _reorders(times[key_places]):
        return None  # frames that precede the first key frame may not decode
    numbers = np.full(len(times), -1)
    numbers[places] = np.arange(len(places))
    # In an open GOP, a frame that follows a key frame but is shown before it needs the key frame before.
    by_time = np.searchsorted(times[key_places], times[places], side="right")
    by_place = np.searchsorted(key_places, places, side="right")
    return Index(
        times=times,
        seek_times=seek_times,
        numbers=numbers,
        places=places,
        keys=key_places[np.minimum(by_time, by_place) - 1],
        horizons=np.maximum.accumulate(numbers)[places],
        can_skip=_reorders(times) and _skips_safely(stream),
    )


def _skips_safely(stream: av.VideoStream) -> bool:
    codec = stream.codec_context
    if codec.name != "hevc":
        return codec.name in _SKIPPING_CODECS
    # With several temporal layers, higher ones refer to the frames that FFmpeg calls non-reference.
    header = codec.extradata or b""
    return len(header) > 21 and header[0] == 1 and header[21] >> 3 & 7 == 1
