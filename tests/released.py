"""The cases whose results the first release fixed for good, and the data that they read.

The results are in tests/stored. They were recorded once, from the released code, and are never recorded again: a
difference means that users' seeds, checkpoints or caches would give something else.
"""

import hashlib
import itertools
import json
import os
import shutil
import struct
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from media import box, picture, write_json, write_video
from PIL import Image

from bob.bio.generator import (
    AnnotationCrop,
    Balanced,
    Box,
    FolderDatabase,
    LabelMap,
    LoadImage,
    LoadVideo,
    Shard,
)

STORED = Path(__file__).parent / "stored"
SHUFFLES = {
    "plain": False,
    "files": "files",
    "within": "within",
    "mixed": "mixed",
    "uniform": "uniform",
    "balanced": Balanced(),
    "runs": Balanced(run_length=3, records=100),
}
SHARDS = {"whole": None, "pad": Shard(2, 3), "drop": Shard(0, 2, "drop"), "keep": Shard(1, 4, "keep")}
MEMORIES = {"tiny": 300_000, "small": 8_000_000, "medium": 420_000_000, "large": 1 << 30}
BATCH_SIZE = 7

_SHAPES = (48, 96), (64, 64), (120, 160), (32, 48)
_FEW_LENGTHS = 23, 5, 40, 1, 17, 9, 30, 2, 12
_VIDEO_BYTES = 200_000
_MODIFIED_NS = 1_700_000_000 * 10**9


def _yielded_frames(database, biofile):
    yield from LoadVideo(size=(64, 64))(database, biofile)


# Each kind of loader estimates a file's memory in its own way, and those estimates shape the shuffled orders.
LOADERS = {
    "frames": LoadVideo(),
    "enlarged": LoadVideo(size=(256, 256)),
    "gray": LoadVideo(size=(100, 100), color="gray"),
    "clips": LoadVideo(size=(64, 64), clip_length=3, clip_hop=2, short="skip"),
    "random": LoadVideo(size=(128, 128), selection_style="random", max_number_of_frames=8),
    "boxes": LoadVideo(crop=AnnotationCrop(margin=2.0)),
    "steady": LoadVideo(size=(64, 64), crop=AnnotationCrop(per="clip", missing="nearest"), clip_length=2, short="skip"),
    "listed": lambda database, biofile: LoadVideo(size=(64, 64))(database, biofile),
    "yielded": _yielded_frames,
    "whole": LoadVideo(size=(8, 8)),
}


class Case(NamedTuple):
    files: str
    loader: str
    shuffle: str
    shard: str
    memory: str
    workers: int = 0

    def __str__(self):
        return "-".join(map(str, self))


def _cases(*choices):
    return [Case(*one) for one in itertools.product(*choices)]


_OTHER_LOADERS = ["gray", "clips", "random", "boxes", "steady", "listed", "yielded"]
CASES = [
    *_cases(["few"], ["frames"], SHUFFLES, ["whole", "pad"], ["small", "large"]),
    *_cases(["few"], ["frames"], SHUFFLES, ["drop", "keep"], ["tiny"]),
    *_cases(["few"], _OTHER_LOADERS, ["mixed"], ["whole"], ["tiny", "small"]),
    *_cases(["few"], ["whole"], ["plain", "uniform", "runs"], ["whole", "pad"], ["large"]),
    *_cases(["150"], ["enlarged"], ["mixed"], ["whole"], ["small", "medium"]),
    *_cases(["530"], ["frames"], ["files", "within", "mixed"], ["whole"], ["large"]),
    *_cases(["530"], ["frames"], ["within", "mixed", "runs"], ["drop"], ["small"]),
]
WORKER_CASES = [
    *_cases(["few"], ["frames"], SHUFFLES, ["whole", "pad"], ["small", "large"], [3]),
    *_cases(["few"], ["whole"], ["uniform"], ["whole", "pad"], ["large"], [2]),
    *_cases(["530"], ["frames"], ["mixed"], ["whole"], ["small"], [2]),
]


def _write_fixed_size(path, length, file, shape):
    """A state and a cache record each file's size, which must not depend on the encoder's version."""
    write_video(path, [picture(number, file, shape) for number in range(length)], options={"g": "8", "bf": "2"})
    spare = _VIDEO_BYTES - path.stat().st_size
    with open(path, "ab") as video:
        video.write(struct.pack(">I4s", spare, b"free"))
        video.truncate(_VIDEO_BYTES)


def make_databases(root):
    """Nine annotated videos of four sizes, and sets of 150 and of 530 short ones."""
    for file, length in enumerate(_FEW_LENGTHS):
        name = f"id{file % 4}/v{file}"
        _write_fixed_size(root / f"few/{name}.mp4", length, file, _SHAPES[file % 4])
        boxes = {str(frame): box(2 + frame % 5, 3, 20, 16 + file) for frame in range(length) if frame % 7 != 6}
        write_json(root / f"annotations/{name}.json", boxes)
    for kind in range(5):
        _write_fixed_size(root / f"short{kind}.mp4", 1 + kind, kind, _SHAPES[kind % 2 * 3])
    for count in (150, 530):
        for file in range(count):
            path = root / f"{count}/id{file % 7}/v{file:03}.mp4"
            path.parent.mkdir(parents=True, exist_ok=True)
            os.link(root / f"short{file * file % 5 if count == 530 else 2 + file % 3}.mp4", path)
    return {
        "few": FolderDatabase(root / "few", root / "annotations"),
        "150": FolderDatabase(root / "150"),
        "530": FolderDatabase(root / "530"),
    }


def _first_random_bits(data, rng):
    return np.int64(rng.bit_generator.random_raw() >> 1)


def build(cls, databases, case):
    """Each record's data is the first number that its `transform` could draw."""
    database = databases[case.files]
    files = database.objects()
    return cls(
        database,
        files,
        LOADERS[case.loader],
        LabelMap.fit(files),
        multiple_samples=case.loader != "whole",
        shuffle=SHUFFLES[case.shuffle],
        # The release padded every pass by default. An unshuffled one must now ask for that.
        shard=Shard(2, 3, "pad") if (case.shuffle, case.shard) == ("plain", "pad") else SHARDS[case.shard],
        memory=MEMORIES[case.memory],
        seed=11,
        frame_keys=True,
        transform=_first_random_bits,
    )


def summary(batches):
    """The first keys are there to be read when a test fails. The digests cover every record."""
    keys = [key.decode() for _, _, batch_keys in batches for key in batch_keys]
    labels = [int(label) for _, batch_labels, _ in batches for label in batch_labels]
    draws = [int(draw) for batch_draws, _, _ in batches for draw in batch_draws]
    return {"records": len(keys), "first": keys[:3], "order": _digest([keys, labels]), "rng": _digest(draws)}


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def stored_streams():
    """Release 2.0 gave `Balanced` another order for more than five classes. The states are still those of 1.0."""
    streams = json.loads((STORED / "streams_v1.json").read_text())
    for case, results in json.loads((STORED / "balanced_streams_v2.json").read_text()).items():
        streams[case] |= results
    return streams


def _texture(number, shape):
    """Smooth enough that rounding barely shows, and steep enough that a shift of half a pixel does."""
    rows, columns = np.mgrid[: shape[0], : shape[1]]
    return np.rint(128 + 40 * np.sin(rows / 3 + number) + 40 * np.cos(columns / 4 - rows / 9 + number)).astype(np.uint8)


def make_pixel_sources(root):
    """A lossless video and image with annotations, so that only our cropping and scaling decide the pixels."""
    frames = []
    for number in range(3):
        luma = _texture(number, (96, 128))
        chromas = [96 + _texture(number + offset, (48, 64)) // 4 for offset in (1, 2)]
        planes = np.concatenate([plane.ravel() for plane in (luma, *chromas)])
        frames.append(planes.reshape(144, 128))
    (root / "videos/a").mkdir(parents=True)
    with av.open(str(root / "videos/a/v.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=128, height=96, pix_fmt="yuv420p")
        for planes in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode(None))
    (root / "images/a").mkdir(parents=True)
    Image.fromarray(np.dstack([_texture(number, (96, 128)) for number in range(3)])).save(root / "images/a/i.png")
    faces = {
        str(number): {**box(11 + number, 30.4 - number, 61, 50), "reye": [40.5, 42 + number], "leye": [47, 70.25]}
        for number in range(3)
    }
    write_json(root / "annotations/a/v.json", faces)
    write_json(root / "annotations/a/i.json", faces["1"])
    return {kind: FolderDatabase(root / kind, root / "annotations") for kind in ("videos", "images")}


_GEOMETRY = {
    "shrunk": {"size": (20, 28)},
    "shrunk gray": {"size": (20, 28), "color": "gray"},
    "box": {"crop": Box(5, 9, 21, 18)},
    "box shrunk": {"crop": Box(5, 9, 71, 80), "size": (24, 20)},
    "box enlarged": {"crop": Box(6, 10, 12, 14), "size": (24, 20)},
    "box over the edge": {"crop": Box(-15, 90, 60, 60), "size": (20, 20)},
    "annotated box": {"crop": AnnotationCrop(margin=0.15), "size": (24, 24), "layout": "HWC"},
    "eyes shrunk": {"crop": AnnotationCrop(eyes=((9, 7), (9, 17))), "size": (24, 24)},
    "eyes enlarged": {"crop": AnnotationCrop(eyes=((8, -6), (8, 30))), "size": (16, 24)},
}
PIXEL_CASES = {
    **{f"videos {name}": LoadVideo(**options) for name, options in _GEOMETRY.items()},
    **{f"images {name}": LoadImage(**options) for name, options in _GEOMETRY.items()},
    "videos steady box": LoadVideo(size=(16, 16), crop=AnnotationCrop(per="clip"), clip_length=3),
}


def pixels_of(databases, name):
    database = databases[name.split()[0]]
    return PIXEL_CASES[name](database, database.objects()[0])


def cached_crops(cls, cache):
    """Make two annotated videos in the working directory, and a stream of their crops through `cache`.

    A cache knows a file by its absolute path, size and time. Through /proc, the path is the same in every folder.
    """
    root = Path("/proc/self/cwd")
    for file in range(2):
        video, annotations = root / f"videos/id{file}/v.mp4", root / f"annotations/id{file}/v.json"
        _write_fixed_size(video, 4 + file, file, (48, 96))
        write_json(annotations, {str(frame): box(0, 0, 48, 96) for frame in range(1, 5)})
        for path in (video, annotations):
            os.utime(path, ns=(_MODIFIED_NS, _MODIFIED_NS))
    database = FolderDatabase(root / "videos", root / "annotations")
    loader = LoadVideo(size=(12, 24), crop=AnnotationCrop())
    return cls(database, database.objects(), loader, multiple_samples=True, frame_keys=True, cache=cache)


def copy_of(name, folder):
    return shutil.copytree(STORED / name, folder / name)
