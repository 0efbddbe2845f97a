"""Captures made on the spot. Each frame and each sample carries the milliseconds at which it was recorded."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from media import picture, shown

from bob.bio.generator import BioGenerator, LabelMap, LoadAudio, LoadStreams, LoadVideo, ManifestDatabase

RATE = 8000
_PACKET_MS = 20
_LOUDEST_MS = 8192


def steady(fps, stop, start=0):
    """The milliseconds of a camera's frames."""
    return np.rint(np.arange(start, stop - 0.5, 1000 / fps)).astype(int)


def without(times, start, stop):
    return times[(times < start) | (times >= stop)]


def packets(stop, start=0):
    """The milliseconds at which a microphone's packets begin."""
    return np.arange(start, stop, _PACKET_MS)


def write_capture(path, frames=(), sound=(), codec="libx264", shape=(24, 48), file=0):
    """The container's time 0 is the earliest of `frames` and `sound`. The codec "depth" is 16 bits of grey."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    zero, encoded = min([*frames[:1], *sound[:1]]), []
    with av.open(str(path), "w") as container:
        if len(frames):
            rate, options = round(1000 / np.median(np.diff(frames))), {"g": "8"} if codec == "libx264" else {}
            video = container.add_stream(codec.replace("depth", "ffv1"), rate, options=options)
            video.height, video.width = shape
            video.pix_fmt, video.thread_count = "gray16le" if codec == "depth" else "yuv420p", 1
            video.time_base = video.codec_context.time_base = Fraction(1, 1000)
        if len(sound):
            audio = container.add_stream("pcm_f32le", RATE, layout="mono")
        for time in frames:
            if codec == "depth":
                frame = av.VideoFrame.from_ndarray(np.full(shape, time, np.uint16), "gray16le")
            else:
                frame = av.VideoFrame.from_ndarray(picture(time, file, shape), "rgb24")
            frame.pts, frame.time_base = int(time - zero), Fraction(1, 1000)
            encoded += video.encode(frame)
        encoded += video.encode(None) if len(frames) else []
        for time in sound:
            samples = (time + np.arange(_PACKET_MS * RATE // 1000) * 1000 / RATE) / _LOUDEST_MS
            frame = av.AudioFrame.from_ndarray(samples[None].astype(np.float32), "flt", "mono")
            frame.rate, frame.pts, frame.time_base = RATE, int(time - zero) * RATE // 1000, Fraction(1, RATE)
            encoded += audio.encode(frame)
        container.mux(encoded)
    return path


def seen_at(frames):
    """Of one frame in colour or in depth, or of any stack of those."""
    frames = np.asarray(frames)
    if frames.dtype == np.uint16:
        return frames[..., 0, 0].astype(int)
    return np.array(shown(frames)[1] if frames.ndim == 3 else list(map(seen_at, frames)))


def heard_at(samples):
    return np.asarray(samples, float) * _LOUDEST_MS


def make_captures(root, lengths=(1000, 680, 1400)):
    """Colour at 25 frames a second with its sound, and depth at 15 in another file."""
    for file, length in enumerate(lengths):
        write_capture(root / f"color{file}.mkv", steady(25, length), packets(length), file=file)
        write_capture(root / f"depth{file}.mkv", steady(15, length + 40), codec="depth", shape=(12, 24))
    return ManifestDatabase.from_rows(rows_of(len(lengths)), root)


def rows_of(count):
    return [{"path": f"color{n}.mkv", "subject_id": f"s{n % 2}", "depth": f"depth{n}.mkv"} for n in range(count)]


def all_three(depth="depth", offsets=None, **leader):
    loaders = {"color": LoadVideo(**leader), "depth": LoadVideo(color="gray"), "sound": LoadAudio()}
    return LoadStreams(loaders, paths={"depth": depth}, offsets=offsets)


def generator(database, load, multiple=True, cls=BioGenerator, **options):
    return cls(database, files := database.objects(), load, LabelMap.fit(files), multiple, **options)


def exact(records):
    """Records of dicts, in a form that `==` compares byte for byte."""
    return [
        (key, *((name, tuple(part.shape), np.asarray(part).tobytes()) for name, part in data.items()))
        for data, _, key in records
    ]


def unbatched(batches):
    return [
        ({name: part[row] for name, part in data.items()}, None, key)
        for data, _, keys in batches
        for row, key in enumerate(keys)
    ]
