"""Runs each recipe of doc/datasets.rst on a small set of its layout."""

import ast
import io
import re
import textwrap
import wave
from pathlib import Path

import numpy as np
import pytest
from archives import record, write_folder, write_parquet, write_recordio, write_tar, write_zip
from media import write_numbered
from PIL import Image

PAGE = (Path(__file__).parents[2] / "doc/datasets.rst").read_text()
IMPORTS, *RECIPES = map(textwrap.dedent, re.findall(r"code-block:: python\n\n((?: .*\n)+)", PAGE))
#: For each recipe, the labels of its records in the order of the files. For UBFC, the first value of each target.
EXPECTED = [
    *[[0, 0, 0, 1, 1, 1]] * 7,
    [1] * 8 + [0] * 8,
    [0] * 8 + [1] * 8,
    [0, 0, 0, 1, 1, 1],
    [0, 0, 0, 1, 1, 1],
    [100, 108, 116, 200, 208, 216],
    [0, 0, 0, 1, 1, 1],
]


def image(kind):
    file = io.BytesIO()
    Image.new("L" if kind in ("PPM", "TIFF") else "RGB", (16, 16)).save(file, kind)
    return file.getvalue()


def sound():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(bytes(2 * 40000))
    return file.getvalue()


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    shots = [(person, shot) for person in (1, 2) for shot in (1, 2, 3)]
    numbered = list(enumerate((person for person, _ in shots), 1))
    texts = {
        "identity_CelebA.txt": "".join(f"{number:06}.jpg {person}\r\n" for number, person in numbered),
        "protocol/for_background_model.csv": "path,subject_id\n" + "".join(f"s{p}/{s},{p}\n" for p, s in shots),
        "protocol/train_world.lst": "".join(f"s{person}/{shot} {person}\n" for person, shot in shots),
        "Protocol_1/Train.txt": "+1,1_1_01_1\n-1,1_1_02_2\n",
        "Train_files/1_1_01_1.txt": "0,0,0,0,0\n",
        "shards/README": "",
        "ms1m/property": "2,112,112",
    }
    for person in (1, 2):
        rows = [100 * person + np.arange(24), np.full(24, 70), np.arange(24) / 30]
        texts[f"UBFC/subject{person}/ground_truth.txt"] = "\n".join("   ".join(f"{v:e}" for v in row) for row in rows)
    contents = {name: text.encode() for name, text in texts.items()}
    for person, shot in shots:
        contents[f"orl/s{person}/{shot}.pgm"] = image("PPM")
        contents[f"DB1_B/10{person}_{shot}.tif"] = image("TIFF")
        method = ["manipulated_sequences/Deepfakes", "original_sequences/youtube"][person - 1]
        for part, extension in (("frames", "png"), ("masks", "png"), ("landmarks", "npy")):
            contents[f"FaceForensics++/{method}/c23/{part}/000_003/{9 * shot:03}.{extension}"] = image("PNG")
    write_folder(folder, contents)
    for person in (1, 2):
        write_numbered(folder / f"Train_files/1_1_0{person}_{person}.avi", 8)
        write_numbered(folder / f"UBFC/subject{person}/vid.avi", 24)
        members = {"jpg": image("JPEG"), "cls": b"%d" % person, "json": b"{}"}
        samples = {f"{person}{shot}.{ending}": data for shot in range(3) for ending, data in members.items()}
        write_tar(folder / f"shards/train-{person - 1:06}.tar", samples)
    records = {number: record(person, image("JPEG")) for number, person in numbered}
    write_recordio(folder / "ms1m/train.rec", records | {0: record([7, 9]), 7: record([1, 4]), 8: record([4, 7])})
    people = {"label": [person - 1 for person, _ in shots]}
    write_parquet(folder / "faces/data/train-00000-of-00001.parquet", [image("JPEG")] * 6, people, ["Ann", "Bo"])
    write_tar(folder / "lfw.tgz", {f"lfw/P{p}/P{p}_000{s}.jpg": image("JPEG") for p, s in shots}, "w:gz")
    write_zip(folder / "img_align_celeba.zip", {f"img_align_celeba/{n:06}.jpg": image("JPEG") for n, _ in numbered})
    write_zip(folder / "vox1_dev_wav.zip", {f"wav/id1000{p}/video/0000{s}.wav": sound() for p, s in shots})
    return folder


@pytest.mark.parametrize(("recipe", "expected"), list(zip(RECIPES, EXPECTED, strict=True)), ids=range(len(RECIPES)))
def test_three_lines_reach_a_shuffled_loader(downloads, monkeypatch, recipe, expected):
    assert len(ast.parse(recipe).body) <= 3
    monkeypatch.chdir(downloads)
    variables = {}
    exec(IMPORTS + recipe, variables)
    epochs = [[int(label.flatten()[0]) for _, labels, _ in variables["loader"] for label in labels] for _ in range(3)]
    assert [sorted(labels) for labels in epochs] == [sorted(expected)] * 3
    assert any(labels != expected for labels in epochs)
