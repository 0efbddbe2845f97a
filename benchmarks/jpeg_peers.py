"""Other loaders of shuffled JPEGs. Each keeps its workers from pass to pass, and gives RGB batches of 64.

SPDL and Grain run any decoder, so they get the fastest one, which is also ours.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing.util import Finalize

import cv2
import numpy as np
from augmentation import augment
from feeding import cores, map_style
from PIL import Image
from simplejpeg import decode_jpeg

BATCH = 64


def pillow(path: str) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image)


def opencv(path: str) -> np.ndarray:
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB)


def simplejpeg(path: str) -> np.ndarray:
    with open(path, "rb", buffering=0) as file:
        return decode_jpeg(file.read(), "RGB")


def _load(decode: Callable, augmented: bool, path: str) -> np.ndarray:
    return augment(decode(path)) if augmented else decode(path)


def _load_batch(augmented: bool, paths: list[str]) -> np.ndarray:
    return np.stack([_load(simplejpeg, augmented, path) for path in paths])


def in_workers(decode: Callable, paths: list[str], augmented: bool) -> Callable:
    return map_style(len(paths), lambda place: _load(decode, augmented, paths[place]), cores())


def _shuffled_batches(paths: list[str]) -> Iterator[list[str]]:
    order = np.random.permutation(len(paths)).tolist()
    for first in range(0, len(paths), BATCH):
        yield [paths[place] for place in order[first : first + BATCH]]


def _process_pool() -> ProcessPoolExecutor:
    pool = ProcessPoolExecutor(cores())
    pool.submit(int).result()  # This forks all its processes, before SPDL starts any thread.
    # A contender is a child process, which waits for its own children before the pool's usual shutdown would run.
    Finalize(None, pool.shutdown, exitpriority=100)
    return pool


def spdl(paths: list[str], augmented: bool, processes: bool) -> Callable:
    """A task is a whole batch, so that SPDL's cost for each task hardly counts."""
    from spdl.pipeline import PipelineBuilder

    executor = _process_pool() if processes else None

    def batches() -> Iterator[np.ndarray]:
        builder = PipelineBuilder().add_source(_shuffled_batches(paths))
        builder.pipe(partial(_load_batch, augmented), concurrency=2 * cores(), executor=executor)
        pipeline = builder.add_sink(2 * cores()).build(num_threads=cores())
        with pipeline.auto_stop():
            yield from pipeline

    return batches


def grain(paths: list[str], augmented: bool) -> Callable:
    """One endless stream, since each new iterator would start new processes. A pass takes an epoch's batches of it."""
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()  # Grain reads its flags, and expects to run under `absl.app`.
    batches = grain.MapDataset.source(paths).shuffle(seed=0).repeat().batch(BATCH, batch_fn=list)
    batches = batches.map(partial(_load_batch, augmented))
    # The files are in memory, so Grain's reading threads would only compete for each worker's lock.
    dataset = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    stream = iter(dataset.mp_prefetch(grain.MultiprocessingOptions(num_workers=cores(), per_worker_buffer_size=4)))
    return lambda: itertools.islice(stream, math.ceil(len(paths) / BATCH))
