"""From the files' embeddings to the trials' scores."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.nested import Array, Ints
from ._outputs import Outputs
from ._templates import Templates

_BLOCK_SCORES = 1 << 24
_PAIRS_AT_ONCE = 256  # Their vectors fit into the processor's cache.
# A matrix product makes a score so much faster than one pair does, that it pays even if few of its scores are wanted.
_MOST_SCORES_A_TRIAL = 30


def embeddings_in(outputs: Outputs, rows: Ints) -> Array:
    """All of `outputs`, as a matrix. None of `rows` may be zero."""
    shape = outputs.values.shape[1:]
    if sum(length > 1 for length in shape) != 1 or 0 in shape:
        raise ValueError(
            f"A cosine needs a vector for each file, but an output has the shape {shape}. Make the function return "
            "(batch, features). For one score a file, use AttackScores."
        )
    embeddings = outputs.values.reshape(len(outputs), -1)
    suspects = rows[embeddings[rows, 0] == 0]
    if len(zeros := suspects[~embeddings[suspects].any(axis=1)]):
        raise ValueError(
            f"The output for '{outputs.keys[zeros[0]]}' is all zeros, so it has no cosine. Check the model, and that "
            "file. If it stands for a failure, leave it out of the outputs, and pass missing='reject'."
        )
    return embeddings


def pooled(templates: Templates, embeddings: Array, rows: Ints, dtype: type) -> Array:
    """A unit vector for each template. `rows` has each file's row in `embeddings`."""
    members, bounds = rows[templates.members], templates.bounds.tolist()
    if len(members) == len(templates.names) and (templates.weights > 0).all():
        return unit_vectors(embeddings[members].astype(dtype), templates.names)
    weights: Array = templates.weights.astype(dtype)
    sums: Array = np.empty((len(templates.names), embeddings.shape[1]), dtype)
    for template, (start, stop) in enumerate(itertools.pairwise(bounds)):
        sums[template] = weights[start:stop] @ embeddings[members[start:stop]]
    return unit_vectors(sums, templates.names)


def unit_vectors(vectors: Array, names: Sequence[str]) -> Array:
    """In place."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    if not (is_usable := (lengths > 0) & np.isfinite(lengths)).all():
        at = int(is_usable.argmin())
        raise ValueError(f"The template '{names[at]}' has the length {lengths[at]}, so it has no cosine.")
    vectors /= lengths.astype(vectors.dtype)[:, None]
    return vectors


def cosines(vectors: Array, references: Array, probes: Array) -> Array:
    """Of the unit vectors `references[i]` and `probes[i]`."""
    scores = np.empty(len(references), vectors.dtype)
    (row_vectors, row_of), (column_vectors, column_of) = _in_use(vectors, references), _in_use(vectors, probes)
    width = len(column_vectors)
    if len(row_vectors) * width > _MOST_SCORES_A_TRIAL * len(scores):
        for start in range(0, len(scores), _PAIRS_AT_ONCE):
            trials = slice(start, start + _PAIRS_AT_ONCE)
            scores[trials] = np.einsum("ij,ij->i", vectors[references[trials]], vectors[probes[trials]])
    else:
        height = min(len(row_vectors), max(1, _BLOCK_SCORES // width))
        block = np.empty((height, width), vectors.dtype)
        places = ((row_of % height) * width).astype(np.int32)[references]
        places += column_of.astype(np.int32)[probes]
        block_numbers = (row_of // height).astype(np.min_scalar_type(len(row_vectors) // height))[references]
        for number, top in enumerate(range(0, len(row_vectors), height)):
            rows = row_vectors[top : top + height]
            np.matmul(rows, column_vectors.T, out=block[: len(rows)])
            is_in_block = block_numbers == number
            scores[is_in_block] = block.take(places[is_in_block])
    return np.clip(scores, -1, 1, out=scores)


def _in_use(vectors: Array, numbers: Array) -> tuple[Array, Ints]:
    """The vectors that `numbers` name, and for each of all vectors its place among those."""
    is_used = np.zeros(len(vectors), bool)
    is_used[numbers] = True
    return vectors[is_used], np.cumsum(is_used) - 1


def cohort_statistics(vectors: Array, cohort: Any, top: int) -> tuple[Array, Array]:
    """The mean and the deviation of each vector's `top` highest cosines with the cohort."""
    if not isinstance(cohort, Outputs):
        cohort = Outputs(range(len(cohort)), cohort)
    members = embeddings_in(cohort, np.arange(len(cohort))) if len(cohort) > 1 else np.empty((0, 0))
    if members.shape[1] != vectors.shape[1]:
        raise ValueError(
            f"The cohort has the shape {cohort.values.shape}. It needs two or more vectors of {vectors.shape[1]} "
            "numbers, from the same model."
        )
    members, top = unit_vectors(members.astype(vectors.dtype), cohort.keys), min(top, len(members))
    means, deviations = np.empty((2, len(vectors)), vectors.dtype)
    height = max(1, _BLOCK_SCORES // len(members))
    for start in range(0, len(vectors), height):
        rows = slice(start, start + height)
        highest = np.partition(vectors[rows] @ members.T, -top, axis=1)[:, -top:]
        means[rows], deviations[rows] = highest.mean(axis=1), highest.std(axis=1)
    if deviations.min() < 10 * np.finfo(vectors.dtype).eps:
        raise ValueError(f"A template's {top} highest cosines with the cohort are all equal. Give it other members.")
    return means, deviations
