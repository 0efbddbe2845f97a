"""Runs each recipe of doc/evaluation.rst, and the README's, on a small set of its layout."""

import pickle
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
import soundfile
from archives import contents_of, png, write_folder, write_zip
from media import write_video
from protocols import ijb_contents, lfw_images, lfw_lines, row_of

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "doc/evaluation.rst").read_text()
IMPORTS, *RECIPES = map(textwrap.dedent, re.findall(r"code-block:: python\n\n((?: .*\n|\n(?= ))+)", PAGE))
RECIPES.append(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1])
#: For each recipe, a row of its report.
EXPECTED = [
    ("Accuracy, 10 folds", ["100.000% +- 0.000%"]),
    ("Accuracy, 10 folds", ["100.000% +- 0.000%"]),
    ("Genuine trials", ["2"]),
    ("EER", ["0.000%"]),
    ("  of A11", ["0.000%"]),
    ("Attack files", ["1", "1", "0"]),
    ("  of replay", ["100.000%"]),
    ("EER", ["0.000%"]),
    ("Accuracy, 10 folds", ["100.000% +- 0.000%"]),
]


def detector(data):
    return data.flatten(1).float().mean(1)


def model(data):
    """It points in a direction of its own for each ten grey levels, or for each tenth of a sound's range."""
    import torch

    level = detector(data) * (100 if data.is_floating_point() else 1)
    return torch.nn.functional.one_hot(level.round().long() // 10, 26)


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder = tmp_path_factory.mktemp("downloads")
    texts = {
        "pairs.txt": "\n".join(lfw_lines()),
        "veri_test2.txt": "1 id1/v/1.wav id1/v/2.wav\n0 id1/v/1.wav id2/v/3.wav\n",
        "ASVspoof2019.LA.cm.eval.trl.txt": "LA_01 LA_E_1 - A11 spoof\nLA_01 LA_E_3 - - bonafide\n",
        "trial_metadata.txt": "LA_01 LA_E_1 alaw ita_tx A07 spoof notrim eval\n"
        "LA_01 LA_E_2 alaw ita_tx A07 spoof notrim progress\nLA_01 LA_E_3 none loc_tx bonafide bonafide notrim eval\n",
        "Protocol_1/Dev.txt": "+1,1_1_21_1\n-1,1_1_21_2\n",
        "Protocol_1/Test.txt": "+1,1_1_36_1\n-1,1_1_36_2\n-2,1_1_36_4\n",
        "val_private_list.txt": "".join(f"Val/{n}-color.jpg Val/{n}-depth.jpg Val/{n}-ir.jpg {n}\n" for n in (0, 1)),
    }
    contents = {name: text.encode() for name, text in texts.items()}
    contents |= {f"lfw/{name}": image for name, image in lfw_images().items()}
    contents |= {f"IJBC/{name}": data for name, data in ijb_contents().items()}
    contents |= {f"CASIA-SURF/Val/{n}-color.jpg": png(100 * n) for n in (0, 1)}
    images = [png(10 * (pair + second * (pair % 2)) + second) for pair in range(20) for second in (0, 1)]
    write_folder(folder, contents | {"cfp_fp.bin": pickle.dumps((images, [True, False] * 10))})
    for number, speaker in ((1, 1), (2, 1), (3, 2)):
        for path in (folder / f"vox/wav/id{speaker}/v/{number}.wav", folder / f"flac/LA_E_{number}.flac"):
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, np.full(3000 * number, speaker / 4), 16000)
    write_zip(folder / "vox1_test_wav.zip", contents_of(folder / "vox"))
    for group, subject, kind in (("Dev", 21, 1), ("Dev", 21, 2), ("Test", 36, 1), ("Test", 36, 2), ("Test", 36, 4)):
        frames = [np.full((16, 16, 3), 50 if kind == 2 else 200, np.uint8)] * 2
        write_video(folder / f"{group}_files/1_1_{subject}_{kind}.avi", frames)
    return folder


@pytest.mark.parametrize(("recipe", "expected"), list(zip(RECIPES, EXPECTED, strict=True)), ids=range(len(RECIPES)))
def test_each_recipe_reaches_a_report(downloads, monkeypatch, capsys, recipe, expected):
    monkeypatch.chdir(downloads)
    exec(f"{IMPORTS}BioIterableDataset = Dataset\n{recipe}", {"model": model, "detector": detector})
    assert row_of(capsys.readouterr().out, expected[0]) == expected[1]
