"""Chooses the decoder for a file of sound by its content: libsndfile, and FFmpeg for all that it fails on."""

import contextlib
import io
import re

from ..._base.errors import Unreadable, closed_on_failure
from ..._base.memo import Memo
from ..._storage.blob import Blob
from .base import File, Sound, no_samples, read_at
from .demuxing import Demuxer
from .extent import HEAD_BYTES, Extent, check_au_length, chunked_extent, flac_samples, sphere_header
from .id3 import Untagged, tag_bytes
from .packet_index import scan
from .packet_lengths import counter_for
from .pcm import PcmSound, sphere_coding, wav_coding
from .seeking import Measured, SeekingSound
from .sequence import Counted, SequentialSound, count_by_decoding
from .sndfile import SndfileFailed, SndfileSound

_COUNTED_BYTES = 512
# FFmpeg decodes compressed WAV, but for the codecs with these numbers: NMS ADPCM and G.721.
_MISREAD_BY_FFMPEG = (b"\x38\0", b"\x40\0")
_SIGNATURES = re.compile(
    rb"(?P<wav>(?:RIFF|RIFX|RF64|BW64)....WAVE|riff\x2e\x91\xcf\x11)|(?P<chunked>FORM....AIF[FC]|caff\0)"
    rb"|(?P<sphere>NIST_1A)|(?P<flac>fLaC)|(?P<au>\.snd)",
    re.DOTALL,
)


def open_sound(blob: Blob, memo: Memo | None = None) -> Sound:
    """Raises `Unreadable` for a file that is cut off or has no samples. `memo` saves work when it is opened again."""
    if not (size := blob.size()):
        raise Unreadable("it is empty")
    # Opening a buffered file takes longer than reading a window, and the buffer would only add a copy.
    file: File = blob.open() if blob.path is None else io.FileIO(blob.path)
    try:
        sound = _open_by_content(blob, file, size, memo)
    except BaseException:
        file.close()
        raise
    if sound.file is not file:
        file.close()
    if not sound.length:
        sound.close()
        raise no_samples()
    return sound


def _open_by_content(blob: Blob, file: File, size: int, memo: Memo | None) -> Sound:
    origin, head = 0, file.read(HEAD_BYTES) or b""
    while length := tag_bytes(head):
        origin += length
        head = read_at(file, origin, HEAD_BYTES)
    if not (found := _SIGNATURES.match(head)):
        return _open_with_ffmpeg(blob, memo)
    if origin:
        return open_sound(Untagged(blob, origin), memo)
    kind, stated = found.lastgroup, None
    if kind == "wav":
        extent = chunked_extent(file, size, head)
        if coding := wav_coding(extent.format_chunk, is_big_endian := head.startswith(b"RIFX")):
            return PcmSound(file, extent, coding)
        if not is_big_endian and not extent.format_chunk.startswith(_MISREAD_BY_FFMPEG):
            return _open_with_ffmpeg(blob, memo)
    elif kind == "sphere":
        header, stated = sphere_header(file, size, head)
        coding = sphere_coding(header)
        sound = PcmSound(file, Extent(len(header), size), coding) if coding else _open_with_ffmpeg(blob, memo)
        # Some headers count the values of all channels.
        return sound if stated == sound.length * sound.channels else _of_length(sound, stated)
    elif kind == "chunked":
        chunked_extent(file, size, head)
    elif kind == "au":
        check_au_length(size, head)
    elif not (stated := flac_samples(head)):
        return _open_with_ffmpeg(blob, memo)  # libsndfile needs the length.
    with contextlib.suppress(SndfileFailed):
        return SndfileSound(file, blob.path is not None, lambda: _open_with_ffmpeg(blob, memo))
    return _of_length(_open_with_ffmpeg(blob, memo), stated)


def _of_length(sound: Sound, stated: int | None) -> Sound:
    if stated is not None:
        if sound.length < stated:
            sound.close()
            raise Unreadable(f"it is cut off or damaged: it has {sound.length:,} of {stated:,} samples")
        sound.length = stated  # The rest is padding.
    return sound


def _open_with_ffmpeg(blob: Blob, memo: Memo | None) -> Sound:
    key = None if memo is None else ("sound", blob.stamp())
    known = None if memo is None else memo.get(key)
    with closed_on_failure(demuxer := Demuxer(blob)):
        codec_name = demuxer.stream.codec_context.name
        if isinstance(known, Measured):
            sound = SeekingSound(blob, demuxer, known.packets, [])
            sound.adopt(known)
            return sound
        if known is None and demuxer.check_whole() and (counter := counter_for(demuxer.stream)):
            index, all_packets = scan(demuxer, counter)
            with closed_on_failure(sound := SeekingSound(blob, demuxer, index, all_packets)):
                measured = sound.measure()
            if measured is not None:
                if memo is not None:
                    memo.offer(key, measured, index.num_bytes + measured.bounds.nbytes)
                sound.adopt(measured)
                return sound
            sound.close()
    demuxer.close()
    counted = known if isinstance(known, Counted) else count_by_decoding(blob)
    if memo is not None:
        memo.offer(key, counted, _COUNTED_BYTES)
    return SequentialSound(blob, counted, codec_name)
