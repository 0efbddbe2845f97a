"""Clips of colour, depth and sound: in one pass of `LoadStreams`, or in a pass of each of its loaders."""

import collections
import dataclasses
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import av
import numpy as np
import ours
from material import SIZE, Material
from targets import OURS, Comparison

from bob.bio.generator import LoadAudio, LoadStreams, LoadVideo, decode_video

BATCH, CLIP, FPS, RATE = 8, 8, 25, 16_000
LOADERS = {
    "color": LoadVideo(SIZE, clip_length=CLIP),
    "depth": LoadVideo(SIZE, color="gray", bits=16, interpolation="nearest", clip_length=CLIP),
    "sound": LoadAudio(RATE),
}
_SHUFFLED = "ours, shuffled"
_APART, _APART_SHUFFLED = "our three loaders in turn", "our three loaders in turn, shuffled"
COMPARISONS = [Comparison(_APART, 0.9), Comparison(_APART_SHUFFLED, 0.9, _SHUFFLED)]


def contenders(material: Material) -> dict[str, Callable[[], Callable]]:
    paths = captures(material, 12)
    together = partial(ours.to_torch, paths, LoadStreams(LOADERS, paths={"depth": depth_file}), BATCH)
    return {
        OURS: together,
        _SHUFFLED: partial(together, shuffle=True),
        _APART: partial(_in_turn, paths),
        _APART_SHUFFLED: partial(_in_turn, paths, shuffle=True),
    }


def depth_file(path: str) -> str:
    return str(Path(path).with_suffix(".mkv"))


def captures(material: Material, count: int) -> list[str]:
    """Real copies of an MP4 with AAC sound, each beside 16-bit depth of half its size."""
    folder = material.folder / "captures"
    folder.mkdir(exist_ok=True)
    paths = [str(folder / f"{number}.mp4") for number in range(material.scaled(count))]
    if not (original := folder / "original.mp4").exists():
        video = material.video(480, max(2 * CLIP, material.scaled(300)))
        _write_depth(video, depth_file(str(original)))
        _add_sound(video, draft := folder / "draft.mp4")
        draft.replace(original)
    for path in paths:
        if not Path(depth_file(path)).exists():
            shutil.copyfile(original, path)
            shutil.copyfile(depth_file(str(original)), draft := folder / "draft.mkv")
            draft.replace(depth_file(path))
    return paths


def _write_depth(video: Path, path: str) -> None:
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", FPS, width=320, height=240, pix_fmt="gray16le")
        for gray in decode_video(video, size=(240, 320), color="gray"):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(400 + 4 * gray.astype(np.uint16), "gray16le")))
        container.mux(stream.encode(None))


def _add_sound(video: Path, path: Path) -> None:
    with av.open(str(video)) as source, av.open(str(path), "w") as container:
        pictures = container.add_stream_from_template(source.streams.video[0])
        sound = container.add_stream("aac", RATE, layout="mono")
        noise = np.random.default_rng(0).normal(0, 0.1, (1, source.streams.video[0].frames * RATE // FPS))
        frame = av.AudioFrame.from_ndarray(noise.astype(np.float32), "fltp", "mono")
        frame.rate, frame.pts = RATE, 0
        container.mux([*sound.encode(frame), *sound.encode(None)])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = pictures
                container.mux(packet)


def _in_turn(paths: list[str], **options) -> Callable:
    """The same frames and samples, but not in step. A clip counts once, when the last of the passes gives it."""
    windows = dataclasses.replace(LOADERS["sound"], seconds=CLIP / FPS)
    sound = ours.to_torch(paths, windows, BATCH, **options)
    depth = ours.to_torch(list(map(depth_file, paths)), LOADERS["depth"], BATCH, **options)
    color = ours.to_torch(paths, LOADERS["color"], BATCH, **options)

    def one_pass() -> Iterator:
        for start in (sound, depth):
            collections.deque(start(), maxlen=0)
        yield from color()

    return one_pass
