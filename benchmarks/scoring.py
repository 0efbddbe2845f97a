"""Made-up lists of IJB-C's size: reading them, and scoring their pairs."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from material import Material
from targets import OURS

from bob.bio.generator.evaluation import Outputs, Trials

PUBLISHED = "NumPy, pair by pair, as published"
TUNED = "NumPy, pair by pair, tuned"
_IMAGES, _GALLERY, _PROBES, _PAIRS, _FEATURES = 469_375, 3_531, 19_593, 15_658_489, 512
_LISTS = "face_tid_mid", "name_5pts_score", "template_pair_label"


def _lists(material: Material) -> Path:
    """Each pair has a template of the gallery and one of the probes, as in IJB-C. They come in no order."""
    folder = material.folder / f"ijbc-{material.scale:g}"
    if (folder / "loose_crop").exists():
        return folder
    gallery, probes = (max(2, round(count * material.scale**0.5)) for count in (_GALLERY, _PROBES))
    images, pairs = max(material.scaled(_IMAGES), gallery + probes), material.scaled(_PAIRS)
    rng = np.random.default_rng(0)
    names, templates = np.arange(1, images + 1), np.sort(rng.integers(gallery + probes, size=images))
    templates[: gallery + probes] = np.arange(gallery + probes)  # Each has an image.
    references, probing = rng.integers(gallery, size=pairs), rng.integers(gallery, gallery + probes, pairs)
    tables = (
        ("{}.jpg {} {}\n", [names, templates, 3 * templates + rng.integers(3, size=images)]),
        ("{}.jpg" + " {:.3f}" * 11 + "\n", [names, *rng.uniform(20, 200, (10, images)), rng.uniform(0.5, 1, images)]),
        ("{} {} {:d}\n", [references, probing, probing % gallery == references]),
    )
    (folder / "meta").mkdir(parents=True, exist_ok=True)
    for name, (line, columns) in zip(_LISTS, tables, strict=True):
        with open(folder / f"meta/ijbc_{name}.txt", "w") as file:
            for start in range(0, len(columns[0]), 1 << 16):
                file.writelines(map(line.format, *(column[start : start + (1 << 16)].tolist() for column in columns)))
    (folder / "loose_crop").mkdir()
    return folder


def _embeddings(count: int) -> np.ndarray:
    embeddings = np.random.default_rng(1).random((count, _FEATURES), np.float32)
    embeddings -= 0.5
    return embeddings


def _with_pandas(folder: Path) -> list:
    import pandas

    return [pandas.read_csv(folder / f"meta/ijbc_{name}.txt", sep=" ", header=None) for name in _LISTS]


def _ours(folder: Path) -> Callable:
    trials = Trials.from_ijb(folder)
    outputs = Outputs(trials.files, _embeddings(len(trials.files)))
    return lambda: [trials.score(outputs).values]


def _pair_by_pair(folder: Path, dtype: type, chunk: int, dot: Callable) -> Callable:
    """Templates are pooled about as fast as ours are. Published scripts search all images for each template."""
    media, faces, pairs = _with_pandas(folder)
    embeddings, templates, references, probes = _embeddings(len(media)), media[1].values, *pairs.values.T[:2]
    weights = (faces[11] / media.groupby([1, 2])[0].transform("size")).values.astype(np.float32)

    def score() -> list:
        order = np.argsort(templates, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(templates[order])) + 1)
        vectors = np.array([weights[rows] @ embeddings[rows] for rows in members], dtype)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        scores = np.empty(len(references), dtype)
        for start, stop in itertools.pairwise(range(0, len(scores) + chunk, chunk)):
            scores[start:stop] = dot(vectors[references[start:stop]], vectors[probes[start:stop]])
        return [scores]

    return score


def scorers(material: Material) -> dict:
    folder = _lists(material)
    return {
        OURS: partial(_ours, folder),
        PUBLISHED: partial(_pair_by_pair, folder, np.float64, 100_000, lambda one, other: np.sum(one * other, -1)),
        TUNED: partial(_pair_by_pair, folder, np.float32, 128, partial(np.einsum, "ij,ij->i")),
    }


def list_readers(material: Material) -> dict:
    folder = _lists(material)
    return {
        OURS: lambda: lambda: [Trials.from_ijb(folder)],
        "pandas, with no checks and no files": lambda: lambda: _with_pandas(folder)[2:],
    }
