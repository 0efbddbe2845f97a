"""Helpers for the tests of Augment."""

import random
import sys

import cloudpickle
import numpy as np

from bob.bio.generator import Augment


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


def capture(outer=(), layout="CHW"):
    """Streams that all show one pattern of squares, each in its own type. The frames differ."""
    pattern = (rng(5).integers(1, 8, (*outer, 4, 5)) * 30).repeat(12, -1).repeat(12, -2).astype(np.uint8)
    axis = -3 if layout == "CHW" else -1
    return {
        "sound": noise(2, 100),
        "color": np.stack([pattern] * 3, axis),
        "infrared": pattern,
        "depth": pattern.astype(np.uint16) * 300,
        "skin": pattern > 100,
        "parts": np.stack([pattern * np.int64(-1000), pattern], axis),
    }


def check_together(geometry, with_colours, outer, layout):
    """`with_colours` is `geometry`, and then a change of colour."""
    record, axis = capture(outer, layout), -3 if layout == "CHW" else -1
    axes = "NT"[2 - len(outer) :] + layout
    options = {"images": ["color", "infrared"], "masks": ["depth", "skin", "parts"], "axes": axes}
    augment, seen = Augment(geometry, **options), set()
    for seed in range(4):
        result = augment(record, rng(seed))
        assert list(result) == list(record) and result["sound"] is record["sound"]
        assert same(result["color"], Augment(geometry, axes=axes)(record["color"].copy(), rng(seed)))
        assert np.abs(result["infrared"] - result["color"].mean(axis)).max() <= 1
        pattern = (result["depth"] // 300).astype(np.uint8)
        assert set(np.unique(result["depth"])) <= {0, *np.unique(record["depth"])}
        assert (np.abs(pattern - result["color"].mean(axis)) < 15).mean() > 0.75  # Only the edges are blended.
        assert same(result["skin"], pattern > 100)
        assert same(result["parts"], np.stack([pattern * np.int64(-1000), pattern], axis))
        coloured = cloudpickle.loads(cloudpickle.dumps(Augment(with_colours, **options)))(record, rng(seed))
        assert same(coloured["depth"], result["depth"]) and not same(coloured["infrared"], result["infrared"])
        seen.add(pattern.tobytes())
    assert len(seen) == 4
    np.testing.assert_equal(record, capture(outer, layout))
