"""Every random choice derives from the seed, the epoch and what is being chosen."""

import hashlib

import numpy as np


def mix(*parts: int | str | bytes | None) -> int:
    """128 bits that depend on each part and its place, so that (1, 0) and (0, 1) have nothing in common."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=16).digest(), "little")


def stable_random(*parts: int | str | bytes) -> np.random.RandomState:
    """NumPy freezes `RandomState`'s algorithms, not `Generator`'s, and a saved position must outlive an upgrade."""
    return np.random.RandomState(np.random.PCG64(mix(*parts)))


def record_random(seed: int, epoch: int, key: bytes, frame: int | str | None, draw: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(mix("transform", seed, epoch, key, frame, draw)))
