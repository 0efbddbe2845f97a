"""What the tests of worker processes under each framework share."""

import os

import numpy as np
import pytest
from streams import exact, frames_of, unbatched, workers

from bob.bio.generator import Augment, LoadVideo

needs_proc = pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="finds processes through /proc")


def scramble(data, rng):
    return data ^ np.uint8(rng.integers(256))


def check_augments_alike(videos, pipeline, color):
    """Two epochs have the same pixels on threads and on processes, and differ from each other."""

    def epochs(processes):
        options = {"load_data": LoadVideo(color=color), "transform": Augment(pipeline), "processes": processes}
        gen, new_workers = frames_of(videos, **options), NewWorkers()
        found = [exact(unbatched(gen.batches(8))), exact(gen())]
        assert len(new_workers()) == processes
        return found

    first, second = epochs(0)
    assert first != second
    assert epochs(2) == [first, second]


class NewWorkers:
    """When called, gives the workers that have started since it was made. Earlier tests may have left others."""

    def __init__(self):
        self._before = set(workers())

    def __call__(self):
        return set(workers()) - self._before
