"""Tells whether an `Augment` does in a worker what it does in the trainer's process.

A worker imports libraries anew, so it misses a setting that was changed in one at run time. An `Augment` moves to
workers unasked, so that must not pass unnoticed.
"""

import hashlib

import numpy as np

from ..._augment import Augment
from ..._base.nested import Array, leaves, map_leaves, to_arrays
from ..._base.spec import Spec
from ..job import Job

# An augmentation often applies a step to only half of the records. Six tries nearly always include that step.
_DRAWS = 6
_VARYING_LENGTH = 32


def has_augment(job: Job) -> bool:
    return type(job.options.transform) is Augment and job.probe.loaded_specs is not None


def augment_digest(job: Job) -> bytes:
    """A digest of what the transform makes of some noise."""
    transform, digest = job.options.transform, hashlib.blake2b(digest_size=16)
    assert transform is not None
    for draw in range(_DRAWS):
        try:
            result = transform(map_leaves(_noise, job.probe.loaded_specs), np.random.default_rng(draw))
            parts = [part.tobytes() for part in leaves(to_arrays(result)) if not part.dtype.hasobject]
        except Exception as error:  # It may refuse noise, but then it does so in both places.
            parts = [type(error).__name__.encode()]
        digest.update(b"".join(parts))
    return digest.digest()


def _noise(spec: Spec) -> Array:
    shape = [_VARYING_LENGTH if length is None else length for length in spec.shape]
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8).astype(spec.dtype)
