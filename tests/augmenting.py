"""Helpers for the tests of Augment."""

import random
import sys

import numpy as np


def rng(seed=0):
    return np.random.default_rng(seed)


def noise(*shape, dtype=np.uint8):
    return rng(99).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def same(one, other):
    return type(one) is np.ndarray and one.dtype == other.dtype and np.array_equal(one, other)


#: Shapes of records, with their axes.
RECORDS = [((8, 6), "HW"), ((3, 8, 6), "CHW"), ((4, 8, 6), "CHW"), ((8, 6, 3), "HWC"), ((3, 8, 6), "THW")]
RECORDS += [((2, 3, 8, 6), "TCHW"), ((2, 2, 8, 6, 3), "NTHWC")]


def memory_layouts(picture):
    """A (C, H, W) picture, stored in each way that a decoder, a cache or a user's loader may give it."""
    read_only = picture.transpose(1, 2, 0).copy()
    read_only.flags.writeable = False
    return [
        picture.copy(),
        picture.transpose(1, 2, 0).copy().transpose(2, 0, 1),
        picture[:, :, ::-1].copy()[:, :, ::-1],
        read_only.transpose(2, 0, 1),
    ]


def seed_globals(seed):
    random.seed(seed)
    np.random.seed(seed)
    # Each of these calls leaves a second number waiting, which is part of the state.
    random.gauss(), np.random.randn()
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def draw_globals():
    numbers = [random.gauss(), random.random(), np.random.randn(), np.random.rand()]
    if "torch" in sys.modules:
        numbers.append(sys.modules["torch"].rand(1).item())
    return numbers


def check_seeding(augment, picture):
    """The result follows `rng` alone, a clip's frames share it, and the global generators do not move."""
    seed_globals(1)
    expected = draw_globals()
    seed_globals(1)
    results = [augment(picture.copy(), rng(seed)) for seed in range(8)]
    assert draw_globals() == expected
    assert len({result.tobytes() for result in results}) > 1
    for seed in reversed(range(8)):
        assert same(augment(picture.copy(), rng(seed)), results[seed])
        assert same(augment(np.stack([picture] * 2), rng(seed)), np.stack([results[seed]] * 2))
