"""Who is measured on what, and the targets."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import ours
import peers
from material import Material

from bob.bio.generator import LoadImage

OURS = "ours"
FLOOR = "bare decoding"
GATHER = "bare NumPy gather"
_READERS = {"torchcodec": peers.torchcodec, "decord": peers.decord, "OpenCV": peers.opencv}


class Comparison(NamedTuple):
    """Of our rate with that of the fastest contender whose name contains `rival`."""

    rival: str
    target: float | None = None
    contender: str = OURS


class Workload(NamedTuple):
    title: str
    contenders: Callable[[Material], dict[str, Callable[[], Callable]]]
    comparisons: list[Comparison]
    files_to_mix: Callable[[Material], int] | None = None


def _video(task: str, count: int, height: int, material: Material, **readers: Callable) -> dict:
    paths = material.videos(count, height)
    contenders = {OURS: partial(ours.to_torch, paths, ours.LOADERS[task], 20 if task == "spread" else peers.BATCH)}
    for name, read in {**_READERS, **readers}.items():
        contenders[f"{name}, workers"] = partial(peers.in_workers, read, paths, task)
        contenders[f"{name}, threads"] = partial(peers.on_threads, read, paths, task)
    return contenders if task == "spread" else {**contenders, FLOOR: partial(peers.floor, paths)}


def _mixed(material: Material) -> dict:
    paths, loader = material.videos(64), ours.LOADERS["crop"]
    return {
        OURS: partial(ours.to_torch, paths, loader, 64, shuffle=True),
        "ours, unshuffled": partial(ours.to_torch, paths, loader, 64),
        "ours in 256 MiB": partial(ours.to_torch, paths, loader, 64, shuffle=True, memory=1 << 28),
        "torchcodec, a seek a frame": partial(peers.seeking, paths, 128),
        "shuffle buffer of 1 GiB": partial(peers.shuffle_buffer, paths, "crop", 1 << 30, 64),
        "shuffle buffer of 256 MiB": partial(peers.shuffle_buffer, paths, "crop", 1 << 28, 64),
    }


def _mixed_1080p(material: Material) -> dict:
    paths, loader = material.videos(32, 1080, 60), ours.LOADERS["all"]
    return {
        OURS: partial(ours.to_torch, paths, loader, 16, shuffle=True),
        "ours, unshuffled": partial(ours.to_torch, paths, loader, 16),
        "shuffle buffer of 1 GiB": partial(peers.shuffle_buffer, paths, "all", 1 << 30, 16),
    }


def _in_both_layouts(paths: list[str], task: str, batch_size: int, **options) -> dict:
    channels_last = dataclasses.replace(ours.LOADERS[task], layout="HWC")
    return {
        OURS: partial(ours.to_tensorflow, paths, ours.LOADERS[task], batch_size, **options),
        "ours, HWC": partial(ours.to_tensorflow, paths, channels_last, batch_size, **options),
    }


def _tensorflow(material: Material) -> dict:
    paths = material.videos(4)
    return {
        **_in_both_layouts(paths, "all", peers.BATCH),
        "Bob, from_generator": partial(peers.bob_to_tensorflow, paths),
    }


def _cached_tensorflow(material: Material) -> dict:
    crops = material.crops(64)
    return {
        **_in_both_layouts(material.videos(64), "crop", 64, shuffle="uniform", cache=material.folder / "cache"),
        "memory map, from_generator": partial(peers.map_to_tensorflow, crops),
        "gathered batches into tf.data": partial(peers.gather_to_tensorflow, crops),
        GATHER: partial(peers.gather, crops),
    }


def _cached_torch(material: Material) -> dict:
    crops, options = material.crops(64), {"shuffle": "uniform", "cache": material.folder / "cache"}
    return {
        OURS: partial(ours.to_torch, material.videos(64), ours.LOADERS["crop"], 64, **options),
        "ours, a source file a record": partial(
            ours.to_torch, material.jpegs(19200), LoadImage(), 64, False, **options
        ),
        "memory map, DataLoader": partial(peers.map_to_torch, crops, 0),
        "memory map, DataLoader with workers": partial(peers.map_to_torch, crops, peers.CORES),
        GATHER: partial(peers.gather, crops),
    }


def _jpegs(material: Material) -> dict:
    paths = material.jpegs(19200)
    return {
        OURS: partial(ours.to_torch, paths, LoadImage(), 64, False, shuffle=True),
        "Pillow, workers": partial(peers.pillow_in_workers, paths),
        "Pillow, threads": partial(peers.pillow_on_threads, paths),
    }


_A = [Comparison("workers", 1.5), Comparison("threads", 1.0), Comparison(FLOOR, 0.7)]
_B = [Comparison("workers", 1.2), Comparison("threads", 1.2), Comparison(FLOOR, 0.8)]
_OWN_CROP = {"torchcodec's own crop": peers.torchcodec_transforms}
WORKLOADS = {
    "A": Workload("All frames, 640 by 480, to torch", partial(_video, "all", 16, 480), _A),
    "A720": Workload("All frames, 720p, to torch", partial(_video, "all", 8, 720), _A),
    "B": Workload("A box of 224 pixels to 112, to torch", partial(_video, "crop", 16, 480, **_OWN_CROP), _B),
    "B720": Workload("The same box of 720p", partial(_video, "crop", 8, 720, **_OWN_CROP), _B),
    "C": Workload(
        "20 spread frames a video",
        partial(_video, "spread", 8, 480, Bob=peers.bob),
        [Comparison("workers", 1.3), Comparison("threads", 1.3)],
    ),
    "D": Workload(
        "B, shuffled over 64 videos, no cache",
        _mixed,
        [Comparison("a seek a frame", 50), Comparison("unshuffled", 0.8), Comparison("buffer")],
        lambda material: material.scaled(64),
    ),
    "D1080": Workload(
        "Whole 1080p frames, shuffled over 32 videos",
        _mixed_1080p,
        [Comparison("unshuffled"), Comparison("buffer")],
        lambda material: material.scaled(32),
    ),
    "E": Workload(
        "All frames, 640 by 480, to tf.data", _tensorflow, [Comparison("Bob", 5), Comparison("Bob", 5, "ours, HWC")]
    ),
    "F": Workload(
        "Cached 112 by 112, shuffled, to tf.data",
        _cached_tensorflow,
        [
            Comparison(rival, target, name)
            for name in (OURS, "ours, HWC")
            for rival, target in (("from_", 8), ("gathered", None), (GATHER, 0.6))
        ],
    ),
    "G": Workload(
        "Cached 112 by 112, shuffled, to torch",
        _cached_torch,
        [Comparison(GATHER, 0.8), Comparison("DataLoader"), Comparison(GATHER, 0.8, "ours, a source file a record")],
    ),
    "H": Workload("JPEGs of 112 by 112, shuffled, to torch", _jpegs, [Comparison("workers", 2), Comparison("threads")]),
}
