"""Who is measured on what, and the targets."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import audio
import cached_peers
import captures
import five_points
import jpeg_peers
import ours
import photos
import scoring
import stored
import video_peers
from feeding import beside_steps, cores
from material import Material
from targets import BEST, FLOOR, GATHER, OURS, Comparison
from video_peers import BATCH

from bob.bio.generator import LoadImage

_THREADS = "ours, threads"
_TRANSFORM = "ours, transform(data, rng)"
_FILE_A_RECORD = "ours, a source file a record"
_NO_LOADER = "ours, load_data=None"
_PLAIN_LOADER = "ours, a plain DataLoader"
_BY_INDEX = "ours, BioDataset"
_READERS = {"torchcodec": video_peers.torchcodec, "OpenCV": video_peers.opencv}


class Workload(NamedTuple):
    """`contenders` names functions that each set up a loader, and return a function that starts a pass."""

    title: str
    contenders: Callable[[Material], dict[str, Callable[[], Callable]]]
    comparisons: list[Comparison]
    files_to_mix: Callable[[Material], int] | None = None
    limits_serial_share: bool = False


def _in_workers_and_on_threads(readers: dict[str, Callable], paths: list[str], task: str) -> dict:
    contenders = {}
    for name, read in readers.items():
        contenders[f"{name}, workers"] = partial(video_peers.in_workers, read, paths, task)
        contenders[f"{name}, threads"] = partial(video_peers.on_threads, read, paths, task)
    return contenders


def _every_frame(task: str, readers: dict[str, Callable], material: Material) -> dict:
    paths = material.videos_for_cores(12, cores())
    our_loader = partial(ours.to_torch, paths, ours.LOADERS[task], BATCH)
    return {
        OURS: our_loader,
        _THREADS: partial(our_loader, threads=cores()),
        **_in_workers_and_on_threads(readers, paths, task),
        FLOOR: partial(video_peers.floor, paths),
    }


def _spread(material: Material) -> dict:
    paths = material.videos_for_cores(8, cores())
    return {
        OURS: partial(ours.to_torch, paths, ours.LOADERS["spread"], 20),
        **_in_workers_and_on_threads({**_READERS, "decord": video_peers.decord}, paths, "spread"),
    }


def _mixed(material: Material) -> dict:
    paths = material.videos(64)
    return {
        OURS: partial(ours.to_torch, paths, ours.LOADERS["crop"], 64, shuffle=True),
        "torchcodec, a seek a frame": partial(video_peers.seeking, paths, 64 * cores()),
        "shuffle buffer of 1 GiB": partial(video_peers.shuffle_buffer, paths, "crop", 1 << 30, 64),
    }


def _mixed_1080p(material: Material) -> dict:
    paths = material.videos(32, 1080, 60)
    return {
        OURS: partial(ours.to_torch, paths, ours.LOADERS["all"], 16, shuffle=True),
        "shuffle buffer of 1 GiB": partial(video_peers.shuffle_buffer, paths, "all", 1 << 30, 16),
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
        **_in_both_layouts(paths, "all", BATCH),
        "Bob, from_generator": partial(video_peers.bob_to_tensorflow, paths),
    }


def _cached_tensorflow(material: Material) -> dict:
    crops = material.crops(64)
    return {
        **_in_both_layouts(material.videos(64), "crop", 64, shuffle="uniform", cache=material.folder / "cache"),
        "memory map, from_generator": partial(cached_peers.map_to_tensorflow, crops),
        "gathered batches into tf.data": partial(cached_peers.gather_to_tensorflow, crops),
        GATHER: partial(cached_peers.gather, crops),
    }


def _cached_torch(material: Material) -> dict:
    crops, options = material.crops(64), {"shuffle": "uniform", "cache": material.folder / "cache"}
    return {
        OURS: partial(ours.to_torch, material.videos(64), ours.LOADERS["crop"], 64, **options),
        _FILE_A_RECORD: partial(ours.to_torch, material.jpegs(19200), LoadImage(), 64, False, **options),
        "memory map, DataLoader": partial(cached_peers.map_to_torch, crops, 0),
        "memory map, DataLoader with workers": partial(cached_peers.map_to_torch, crops, cores()),
        GATHER: partial(cached_peers.gather, crops),
    }


def _jpeg_peers(paths: list[str], augmented: bool) -> dict:
    return {
        "OpenCV, workers": partial(jpeg_peers.in_workers, jpeg_peers.opencv, paths, augmented),
        "simplejpeg, workers": partial(jpeg_peers.in_workers, jpeg_peers.simplejpeg, paths, augmented),
        "SPDL, threads": partial(jpeg_peers.spdl, paths, augmented, processes=False),
        "SPDL, processes": partial(jpeg_peers.spdl, paths, augmented, processes=True),
        "Grain": partial(jpeg_peers.grain, paths, augmented),
    }


def _jpegs(material: Material) -> dict:
    paths = material.jpegs(19200)
    return {
        OURS: partial(ours.jpegs, paths),
        _THREADS: partial(ours.jpegs, paths, threads=cores()),
        "Pillow, workers": partial(jpeg_peers.in_workers, jpeg_peers.pillow, paths, augmented=False),
        **_jpeg_peers(paths, augmented=False),
    }


def _augmented(material: Material) -> dict:
    paths = material.jpegs(12800)
    return {
        OURS: partial(ours.augmented, paths),
        _TRANSFORM: partial(ours.transformed, paths),
        **_jpeg_peers(paths, augmented=True),
    }


def _recipes(material: Material) -> dict:
    paths = material.jpegs(19200)
    return {
        _NO_LOADER: partial(ours.to_torch, paths, None, 64, multiple=False, shuffle=True),
        stored.RECORDIO_RECIPE: partial(stored.by_recordio_recipe, material),
        _PLAIN_LOADER: partial(ours.under_plain_loader, paths),
        _BY_INDEX: partial(ours.by_index, paths),
        "OpenCV, workers": partial(jpeg_peers.in_workers, jpeg_peers.opencv, paths, False),
    }


def _aligned(material: Material) -> dict:
    paths = material.annotated_videos(12, cores())
    return {
        OURS: partial(ours.aligned, paths, BATCH),
        **_in_workers_and_on_threads({"OpenCV": video_peers.opencv_aligned}, paths, "align"),
    }


def _long_video(material: Material) -> dict:
    path = str(material.video(480, material.scaled(3000)))
    return {
        OURS: partial(ours.to_torch, [path], ours.LOADERS["all"], BATCH),
        "OpenCV, its own threads": partial(video_peers.with_own_threads, video_peers.opencv, path),
        "torchcodec, its own threads": partial(video_peers.with_own_threads, video_peers.torchcodec, path),
        "torchcodec, a part a thread": partial(video_peers.in_parts, path),
    }


def _jpegs_beside_steps(material: Material) -> dict:
    """The steps are slow, so the epoch is short. By default it would run on threads, unlike the other JPEGs."""
    paths = material.jpegs(2048)
    peers = _jpeg_peers(paths, augmented=False)
    loaders = {
        OURS: partial(ours.jpegs, paths, processes="auto"),
        _THREADS: partial(ours.jpegs, paths, threads=cores()),
        **{name: peers[name] for name in peers if "workers" in name},
    }
    return {name: partial(beside_steps, loader) for name, loader in loaders.items()}


WORKLOADS = {
    "frames": Workload(
        "All frames, 640 by 480, to torch",
        partial(_every_frame, "all", _READERS),
        [Comparison("workers", 1.5), Comparison("threads", 1), Comparison(FLOOR, 0.9), Comparison(_THREADS)],
    ),
    "crops": Workload(
        "A box of 224 pixels to 112, to torch",
        partial(_every_frame, "crop", {**_READERS, "torchcodec's own crop": video_peers.torchcodec_transforms}),
        [Comparison(BEST, 1.05), Comparison(FLOOR), Comparison(_THREADS)],
        limits_serial_share=True,
    ),
    "spread": Workload("20 spread frames a video", _spread, [Comparison(BEST, 1.3)]),
    "shuffled": Workload(
        "Those crops, shuffled over 64 videos, with no cache",
        _mixed,
        [Comparison("buffer", 1), Comparison("a seek a frame")],
        files_to_mix=lambda material: material.scaled(64),
        limits_serial_share=True,
    ),
    "shuffled-1080p": Workload(
        "Whole 1080p frames, shuffled over 32 videos",
        _mixed_1080p,
        [Comparison("buffer")],
        files_to_mix=lambda material: material.scaled(32),
    ),
    "frames-tf": Workload(
        "All frames, 640 by 480, to tf.data", _tensorflow, [Comparison("Bob", 6), Comparison("Bob", None, "ours, HWC")]
    ),
    "cached-tf": Workload(
        "Cached 112 by 112, shuffled, to tf.data",
        _cached_tensorflow,
        [
            Comparison("gathered", 0.95),
            Comparison("from_generator"),
            Comparison(GATHER),
            Comparison("gathered", None, "ours, HWC"),
        ],
    ),
    "cached": Workload(
        "Cached 112 by 112, shuffled, to torch",
        _cached_torch,
        [Comparison(GATHER, 0.75), Comparison(BEST), Comparison(GATHER, None, _FILE_A_RECORD)],
    ),
    "jpegs": Workload(
        "JPEGs of 112 by 112, shuffled, to torch",
        _jpegs,
        [Comparison("OpenCV", 2), Comparison("simplejpeg", 1.1), Comparison(BEST), Comparison(_THREADS)],
        limits_serial_share=True,
    ),
    "augmented": Workload(
        "Those JPEGs, with a random crop, a flip and a gain",
        _augmented,
        [Comparison("SPDL", 1.1), Comparison(BEST), Comparison("workers", None, _TRANSFORM)],
        limits_serial_share=True,
    ),
    "recipes": Workload(
        "Those JPEGs, by the manual's other recipes",
        _recipes,
        [
            Comparison("OpenCV", 2, _NO_LOADER),
            Comparison("OpenCV", 2, stored.RECORDIO_RECIPE),
            Comparison("OpenCV", 0.82, _PLAIN_LOADER),
            Comparison("OpenCV", 1, _BY_INDEX),
        ],
    ),
    "photos": Workload(
        "Photos of 250 pixels, aligned to 112",
        partial(photos.aligned, 250),
        [Comparison("OpenCV", 1.1)],
        limits_serial_share=True,
    ),
    "large-photos": Workload(
        "Photos of 1,600 pixels, aligned to 112", partial(photos.aligned, 1600), [Comparison("OpenCV", 2)]
    ),
    "resized-photos": Workload(
        "Photos of 1,600 pixels, resized to 112", partial(photos.resized, 1600), [Comparison("Pillow", 1)]
    ),
    "eyes": Workload("Video frames aligned by the eyes, to 112 by 112", _aligned, [Comparison(BEST, 1.05)]),
    "five-points": Workload("Video frames aligned by five points", five_points.contenders, [Comparison(BEST, 1.05)]),
    "long-video": Workload(
        "All frames of one long video, to torch", _long_video, [Comparison("OpenCV", 1.2), Comparison(BEST)]
    ),
    "beside-steps": Workload(
        "JPEGs, beside a step of 25,000 tiny torch operations",
        _jpegs_beside_steps,
        [Comparison("workers", 1), Comparison(_THREADS)],
    ),
    "archives": Workload(
        "JPEGs, from archives",
        stored.in_archives,
        [
            *(Comparison(OURS, 0.9, archive) for archive in (stored.RECORDIO, stored.ZIP, stored.SHARDS)),
            *(
                Comparison(OURS, None, container + order)
                for container in (stored.TAR_GZ, stored.PARQUET, stored.SNAPPY)
                for order in ("", stored.IN_ORDER)
            ),
            Comparison("webdataset", 1.5, stored.SHARDS),
        ],
    ),
    "servers": Workload(
        "JPEGs, from a server that takes 20 ms for each request",
        stored.on_a_server,
        [
            Comparison(OURS, 0.4 if remote == stored.S3_OBJECTS else None, remote)
            for remote in (stored.S3_OBJECTS, stored.WEB_OBJECTS, stored.S3_RECORDIO, stored.S3_IN_ORDER)
        ],
    ),
    "sound": Workload("Random 2 s windows of 8 s WAV files", audio.contenders, [Comparison("soundfile", 1.2)]),
    "streams": Workload("Clips of colour, depth and sound together", captures.contenders, captures.COMPARISONS),
    "scoring": Workload(
        "Scoring 15.7 million pairs of templates, as in IJB-C",
        scoring.scorers,
        [Comparison(scoring.PUBLISHED, 15), Comparison(scoring.TUNED)],
    ),
    "trial-lists": Workload("Reading the lists of those pairs", scoring.list_readers, [Comparison("pandas")]),
}
