"""Chooses the decoder for a file of sound, by the file's content."""

from ..._base.errors import Unreadable, closed_on_failure
from ..._base.memo import Memo
from ..._storage.blob import Blob
from . import sphere
from .base import Sound, cut_off
from .completeness import after_id3_tag, read_at
from .demuxing import Demuxer
from .packet_index import scan
from .packet_lengths import counter_for
from .pcm import File, PcmSound
from .seeking import Measured, SeekingSound
from .sequence import Counted, SequentialSound, count_by_decoding
from .sndfile import SndfileSound
from .wav import is_wav, wav_layout

_HEAD_BYTES = 512
_COUNTED_BYTES = 512


def open_sound(blob: Blob, memo: Memo | None = None) -> Sound:
    """Raises `Unreadable` for a file that is cut off or has no samples. `memo` saves work when it is opened again."""
    if not (size := blob.size()):
        raise Unreadable("it is empty")
    # Opening a buffered file takes longer than reading a window, and the buffer would only add a copy.
    file: File = blob.open() if blob.path is None else open(blob.path, "rb", buffering=0)  # noqa: SIM115
    try:
        sound = _open_without_ffmpeg(file, size, is_local=blob.path is not None)
    except BaseException:
        file.close()
        raise
    if sound is None:
        file.close()
        sound = _open_with_ffmpeg(blob, memo)
    if not sound.length:
        sound.close()
        raise Unreadable("it is empty: it has no samples")
    return sound


def _open_without_ffmpeg(file: File, size: int, is_local: bool) -> Sound | None:
    head = file.read(_HEAD_BYTES) or b""
    if is_wav(head):
        layout = wav_layout(file, size, head)
        return None if layout is None else PcmSound(file, size, layout)
    if head.startswith(sphere.SIGNATURE):
        return PcmSound(file, size, sphere.sphere_layout(file, size, head))
    if head.startswith(b"FORM") and head[8:12] in (b"AIFF", b"AIFC"):
        # The length includes a last byte of padding, which some writers leave out.
        if (declared := 8 + int.from_bytes(head[4:8], "big")) > size + 1:
            raise cut_off(size, declared)
        return SndfileSound(file, is_local)
    if start := after_id3_tag(head):
        head = read_at(file, start, _HEAD_BYTES)
    return SndfileSound(file, is_local) if _is_flac_of_known_length(head) else None


def _is_flac_of_known_length(head: bytes) -> bool:
    """One that was written to a pipe states 0 samples, in 36 bits. libsndfile cannot read that."""
    return head.startswith(b"fLaC") and int.from_bytes(head[21:26], "big") % (1 << 36) > 0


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
                if memo is not None and not all_packets:  # A short file is quicker to scan again than to seek in.
                    memo.offer(key, measured, index.num_bytes + measured.bounds.nbytes)
                sound.adopt(measured)
                return sound
            sound.close()
    demuxer.close()
    counted = known if isinstance(known, Counted) else count_by_decoding(blob)
    if memo is not None:
        memo.offer(key, counted, _COUNTED_BYTES)
    return SequentialSound(blob, counted, codec_name)
