"""OpenCV's real detector, on real faces."""

import pickle
import re
import shlex
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from crossing import crossing
from media import write_video
from PIL import Image
from spots import written
from streams import run

from bob.bio.generator import FolderDatabase, YuNet, annotate

EYES = [(176, 131), (170, 222)]  # of face.jpg


@pytest.fixture(scope="module")
def model(samples):
    return samples / "models/yunet_n_640_640.onnx"


@pytest.mark.parametrize("zoom", [0.3, 1, 4])
def test_it_finds_the_points_in_small_and_large_pictures(samples, model, zoom):
    image = Image.open(samples / "images/face.jpg")
    image = image.resize((round(image.width * zoom), round(image.height * zoom)))
    (face,) = pickle.loads(pickle.dumps(YuNet(model)))(np.transpose(image, (2, 0, 1)))
    assert np.abs(np.divide([face["reye"], face["leye"]], zoom) - EYES).max() < 8
    assert face["topleft"][0] < face["reye"][0] < face["nose"][0] < face["mouthleft"][0] < face["bottomright"][0]
    assert face["topleft"][1] < face["mouthright"][1] < face["mouthleft"][1] < face["bottomright"][1]


def test_it_finds_a_tiny_face_in_a_wide_picture_and_none_in_an_empty_one(samples, model):
    picture = np.full((64, 1900), 90, np.uint8)
    detector = YuNet(model)
    assert not any(detector(picture[:rows, :columns]) for rows in (1, 22, 32, 64) for columns in (1, 30, 640, 1900))
    picture[16:48, 1500:1526] = Image.open(samples / "orl/s1/1.pgm").resize((26, 32))
    (face,) = YuNet(model)(picture)
    assert np.abs(np.subtract(face["nose"], (35, 1513))).max() < 4


def test_bad_input(model, tmp_path):
    with pytest.raises(ValueError, match=r"uint8 of the shape \(3, H, W\)"):
        YuNet(model)(np.zeros((40, 40, 3), np.uint8))
    (tmp_path / "model.onnx").write_text("version 1")
    with pytest.raises(ValueError, match="not a YuNet model"):
        YuNet(tmp_path / "model.onnx")


def test_threads_give_what_one_thread_gives(samples, model, tmp_path, monkeypatch):
    for number in range(24):
        (tmp_path / "data/id").mkdir(parents=True, exist_ok=True)
        Image.open(samples / f"orl/s{number + 1}/1.pgm").resize((60 + 3 * number, 112)).save(
            tmp_path / f"data/id/{number}.png"
        )
    for threads in (1, 4):
        monkeypatch.setattr("bob.bio.generator._annotate.run.auto_threads", lambda threads=threads: threads)
        report = annotate(None, FolderDatabase(tmp_path / "data").objects(), YuNet(model), tmp_path / str(threads))
        assert (report.written, report.no_face) == (24, [])
    assert written(tmp_path / "1") == written(tmp_path / "4")


@pytest.mark.parametrize(
    ("subjects", "in_front", "every"), [((1, 8), False, 1), ((5, 22), True, 1), ((13, 2), False, 3)]
)
def test_it_stays_on_one_of_two_people_who_cross(samples, model, tmp_path, subjects, in_front, every):
    frames, centres = crossing(samples, subjects, 25, sizes=(1.25, 0.9), first_in_front=in_front)
    write_video(tmp_path / "data/id/v.mp4", frames, options={"preset": "ultrafast"})
    annotate(None, FolderDatabase(tmp_path / "data").objects(), YuNet(model), tmp_path / "notes", every=every)
    faces = list(written(tmp_path / "notes")["id/v.mp4.json"].values())
    assert all(faces if in_front else faces[:7] + faces[-7:])
    assert in_front or faces[12] is None
    for face, (first, second) in zip(faces, centres[..., 1], strict=True):
        if face and abs(first - second) > 20:
            middle = (face["topleft"][1] + face["bottomright"][1]) / 2
            assert abs(middle - first) < abs(middle - second)


def test_the_manuals_recipe_leads_from_raw_videos_to_a_training_loop(samples, model, tmp_path):
    page = (Path(__file__).parents[2] / "doc/faces.rst").read_text()
    command = shlex.split(re.search(r"\$ bob-generator (annotate .*)", page)[1])
    code = textwrap.dedent(re.search(r"code-block:: python\n\n((?:   .*\n|\n)+)", page)[1]).strip()
    assert len(code.splitlines()) <= 10
    shutil.copy(model, tmp_path / command[command.index("--yunet") + 1])
    write_video(tmp_path / "videos/two/v.mp4", crossing(samples, (1, 8), 11, first_in_front=True)[0])
    (tmp_path / "videos/one").mkdir()
    shutil.copy(samples / "videos/face.avi", tmp_path / "videos/one")
    assert "Annotated 2 files" in run([Path(sys.executable).with_name("bob-generator"), *command], cwd=tmp_path)
    lines = run([sys.executable, "-c", code], cwd=tmp_path).splitlines()
    assert sum(int(re.match(r"torch.Size\(\[(\d+), 3, 112, 112\]\)", line)[1]) for line in lines) == 83 + 11
