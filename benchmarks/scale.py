"""How time and memory grow with the number of files, and with a video's length."""

import collections
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import av
import numpy as np
import psutil
from material import Material
from measure import child, watched
from stored import record

from bob.bio.generator import BioGenerator, LabelMap, LoadImage, LoadVideo, RecordIODatabase, Shard

MEMORY = 1 << 28
CASES = {
    "listed images, to the first batch": (100_000, "files"),
    "listed videos, to the first batch": (100_000, "files"),
    "images, a whole pass": (10_000, "files"),
    "4 videos in 256 MiB, a whole pass": (300, "frames each"),
    "RecordIO, second run, to the first batch": (1_000_000, "records"),
    "videos on 8 ranks, second run, rank 0's pass": (2_000, "files"),
}
_IMAGES_OF_IDENTITY = 20


def _recordio(material: Material, count: int) -> None:
    """Tiny images keep the file small. It is listed here, so that the measured run is the second."""
    path = material.folder / f"scale-{count}.rec"
    if not path.with_suffix(".idx").exists():
        one = np.frombuffer(record(0, b"P6\n2 2\n255\n" + bytes(12)), np.float32)
        records = np.tile(one, (count, 1))
        records[:, 3] = np.arange(count) // _IMAGES_OF_IDENTITY
        records.tofile(path)
        path.with_suffix(".idx").write_text("".join(f"{n}\t{n * one.nbytes}\n" for n in range(count)))
    RecordIODatabase(path)


def _first_batch_of_recordio(path: Path) -> dict[str, int]:
    database = RecordIODatabase(path)
    files = database.objects()
    gen = BioGenerator(database, files, LoadImage((112, 112)), LabelMap.fit(files), shuffle=True)
    next(gen.batches(64))
    # The listing is a mapped file, which the watcher of memory leaves out.
    return {"mapped": sum(one.size for one in psutil.Process().memory_maps() if one.path.endswith(".columns"))}


def _pass_of_rank_0(paths: list[str]) -> dict[str, int]:
    gen = BioGenerator(None, paths, LoadVideo(), None, True, shuffle=True, shard=Shard(0, 8), processes=0)
    with mock.patch.object(av, "open", wraps=av.open) as opening:
        collections.deque(gen.batches(64), 0)
    return {"opened": len({call.args[0] for call in opening.call_args_list})}


def _pass(case: str, arguments: tuple) -> dict[str, int]:
    options = {"memory": MEMORY} if case.startswith("4 videos") else {}
    for _ in BioGenerator(None, *arguments, shuffle=True, **options).batches(16 if options else 64):
        if "first batch" in case:
            break
    return {}


def _work(case: str, count: int, material: Material) -> Callable[[], dict[str, int]]:
    """Listed files have names of their own, and share the few that are on disk."""
    if case.startswith("RecordIO"):
        return partial(_first_batch_of_recordio, material.folder / f"scale-{count}.rec")
    if "8 ranks" in case:
        return partial(_pass_of_rank_0, material.tiny_videos(count))
    if case.startswith("4 videos"):
        return partial(_pass, case, (material.videos(4, 480, count), LoadVideo(), None, True))
    names = list(map(str, range(count)))
    if "videos" in case:
        video = str(material.video(480, 300))
        return partial(_pass, case, (names, LoadVideo((112, 112), source=lambda _: video), None, True))
    jpegs = material.jpegs(100)
    return partial(_pass, case, (names, LoadImage(source=lambda name: jpegs[int(name) % len(jpegs)])))


def _serve(connection: Connection, case: str, count: int, material: Material) -> None:
    work = _work(case, count, material)
    connection.send(None)
    while connection.recv():
        start = time.perf_counter()
        figures = work()
        connection.send({"seconds": time.perf_counter() - start, **figures})


def measure_scale(material: Material) -> dict[str, list[dict[str, float]]]:
    """Shuffled, and with the constructor. Each case at two sizes, ten times apart."""
    results: dict[str, list[dict[str, float]]] = {}
    for case, (count, _) in CASES.items():
        for size in (material.scaled(count), 10 * material.scaled(count)):
            if case.startswith("RecordIO"):
                _recordio(material, size)
            with child(_serve, case, size, material) as (connection, process):
                memory, runs = watched(connection, process, True)[1], []
                for _ in range(3):
                    connection.send(True)
                    runs.append(connection.recv())
                connection.send(False)
            median = sorted(runs, key=lambda run: run["seconds"])[1]
            results.setdefault(case, []).append({"size": size, "memory": memory + median.pop("mapped", 0), **median})
    return results
