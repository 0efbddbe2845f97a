"""The memory that an open file is *planned* to take.

"mixed" decides from these numbers how many files are open at once, and so they are part of the order. They must never
change, even where they prove inexact. What the memory budget counts is kept apart, beside each decoder.
"""

_DECODER_FRAMES = 12
_DECODER_BYTES = 1 << 20
_INDEX_BYTES_A_FRAME = 200
_FFMPEG_PROCESS_BYTES = 32 << 20
_FFMPEG_PROCESS_BYTES_A_PIXEL = 40


def planned_decoder_bytes(frame_bytes: int, indexed_frames: int = 0) -> int:
    """For our decoder. A user's suspended iterator is taken to hold as much as a decoder of its records."""
    return _DECODER_FRAMES * frame_bytes + _DECODER_BYTES + _INDEX_BYTES_A_FRAME * indexed_frames


def planned_bob_reader_bytes(height: int, width: int) -> int:
    """For Bob's own video reader, which runs the ffmpeg program."""
    return _FFMPEG_PROCESS_BYTES + _FFMPEG_PROCESS_BYTES_A_PIXEL * height * width
