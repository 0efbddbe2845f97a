"""How time and memory grow with the number of files, and with a video's length."""

import time
from multiprocessing.connection import Connection

from material import Material
from measure import child, watched

from bob.bio.generator import BioGenerator, LoadImage, LoadVideo

MEMORY = 1 << 28
CASES = {
    "listed images, to the first batch": (100_000, "files"),
    "listed videos, to the first batch": (100_000, "files"),
    "images, a whole pass": (10_000, "files"),
    "4 videos in 256 MiB, a whole pass": (300, "frames each"),
}


def _serve(connection: Connection, case: str, count: int, material: Material) -> None:
    """Listed files have names of their own, and share the few that are on disk."""
    if case.startswith("4 videos"):
        arguments = material.videos(4, 480, count), LoadVideo(), None, True
    elif "videos" in case:
        video = str(material.video(480, 300))
        arguments = list(map(str, range(count))), LoadVideo((112, 112), source=lambda _: video), None, True
    else:
        jpegs = material.jpegs(100)
        arguments = list(map(str, range(count))), LoadImage(source=lambda name: jpegs[int(name) % len(jpegs)])
    connection.send(None)
    while connection.recv():
        start = time.perf_counter()
        options = {"memory": MEMORY} if case.startswith("4 videos") else {}
        for _ in BioGenerator(None, *arguments, shuffle=True, **options).batches(16 if options else 64):
            if "first batch" in case:
                break
        connection.send(time.perf_counter() - start)


def measure_scale(material: Material) -> dict[str, list[dict[str, float]]]:
    """Shuffled, and with the constructor. Each case at two sizes, ten times apart."""
    results: dict[str, list[dict[str, float]]] = {}
    for case, (count, _) in CASES.items():
        for size in (material.scaled(count), 10 * material.scaled(count)):
            with child(_serve, case, size, material) as (connection, process):
                memory, seconds = watched(connection, process, True)[1], []
                for _ in range(3):
                    connection.send(True)
                    seconds.append(connection.recv())
                connection.send(False)
            results.setdefault(case, []).append({"size": size, "seconds": sorted(seconds)[1], "memory": memory})
    return results
