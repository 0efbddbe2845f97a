"""Small test protocols, and what the tests of evaluation share."""

import gzip

import numpy as np
from archives import png

from bob.bio.generator import BioGenerator, ManifestDatabase
from bob.bio.generator.evaluation import Outputs


def unpacked(path, folder):
    (copy := folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    return copy


def files_of(**columns):
    """Files f0, f1 and so on, with these attributes. They are not on disk."""
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    return ManifestDatabase.from_rows([{"path": f"f{number}.png", **row} for number, row in enumerate(rows)]).objects()


def random_outputs(files, width=8, seed=0):
    return Outputs(files, np.random.default_rng(seed).normal(size=(len(files), width)))


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


def tied_scores(seed):
    """Scores of both kinds. The seed also decides how many of them tie."""
    rng = np.random.default_rng(seed)
    is_genuine = rng.permutation(np.r_[True, False, rng.random(rng.integers(120)) < rng.uniform(0.1, 0.9)])
    return np.round(rng.normal(is_genuine * rng.uniform(-1, 3)), seed % 4 * 2 // 3 + seed % 4 // 3 * 6), is_genuine


def row_of(report, name):
    (line,) = (line for line in report.splitlines() if line.startswith(name + "  "))
    return [cell.strip() for cell in line.removeprefix(name).split("   ") if cell.strip()]


def first_pixels(trials):
    return {key.decode(): int(data.flat[0]) for data, _, key in BioGenerator(trials.database, trials.files)()}


def lfw_lines(folds=10, half=2):
    """Person p has the images 1 and 2."""
    lines = [f"{folds}\t{half}"]
    for fold in range(folds):
        people = range(fold * half, (fold + 1) * half)
        lines += [f"P_{person}\t1\t2" for person in people]
        lines += [f"P_{person}\t1\tP_{(person + 1) % (folds * half)}\t2" for person in people]
    return lines


def lfw_images(people=20):
    return {f"P_{p}/P_{p}_000{shot}.jpg": png(10 * p + shot) for p in range(people) for shot in (1, 2)}


#: Image, template and medium. Template 7 has a video of three frames, and a photo.
IJB_MEDIA = (1, 7, 50), (2, 3, 50), (3, 7, 51), (4, 7, 50), (5, 12, 52), (6, 7, 50), (7, 12, 53)
IJB_PAIRS = (7, 3, 1), (7, 12, 0), (3, 12, 0), (12, 7, 1)


def ijb_contents(prefix="ijbc"):
    """The points of image n are ArcFace's, shrunk to a quarter and moved n pixels to the right."""
    arcface = np.array([(38.29, 51.7), (73.53, 51.5), (56.03, 71.74), (41.55, 92.37), (70.73, 92.2)])
    points = {n: " ".join(f"{value:.3f}" for value in (arcface / 4 + (n, 0)).flat) for n, _, _ in IJB_MEDIA}
    lists = {
        "face_tid_mid": [f"{n}.jpg {template} {medium}" for n, template, medium in IJB_MEDIA],
        "name_5pts_score": [f"{n}.jpg {points[n]} 0.{n}" for n, _, _ in IJB_MEDIA],
        "template_pair_label": [" ".join(map(str, pair)) for pair in IJB_PAIRS],
    }
    texts = {f"meta/{prefix}_{name}.txt": ("\n".join(lines) + "\n").encode() for name, lines in lists.items()}
    return texts | {f"loose_crop/{n}.jpg": png(20 * n, side=32) for n, _, _ in IJB_MEDIA}
