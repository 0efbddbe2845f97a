"""`inspect --preview` and `check`, on captures of several streams."""

import re

import numpy as np
from captures import make_captures, packets, steady, without, write_capture
from click.testing import CliRunner
from media import box, write_json
from PIL import Image

from bob.bio.generator._cli.main import generator

CONFIG = """
from bob.bio.generator import *
loaders = {"color": LoadVideo(%s), "depth": LoadVideo(color="gray"), "sound": LoadAudio()}
load_data, multiple_samples = LoadStreams(loaders, paths={"depth": "depth"}), True
"""


def command(folder, name, *options, leader="", depths=("depth0.mkv",), code=0):
    rows = [f"color{number}.mkv,{depth}" for number, depth in enumerate(depths)]
    (folder / "list.csv").write_text("\n".join(["path,depth", *rows]))
    (folder / "config.py").write_text(CONFIG % leader)
    arguments = [name, folder / "list.csv", folder / "config.py", *options]
    result = CliRunner().invoke(generator, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


def test_check_names_each_stream_that_is_missing_or_out_of_step(tmp_path):
    make_captures(tmp_path, [1000] * 8)
    assert command(tmp_path, "check") == "Read 1 file and 25 records: no findings.\n"
    (tmp_path / "depth1.mkv").unlink()
    write_capture(tmp_path / "color3.mkv", steady(25, 1000))
    write_capture(tmp_path / "color4.mkv", steady(25, 2400), packets(2400))
    write_capture(tmp_path / "depth5.mkv", without(steady(25, 1000), 400, 600), codec="depth", shape=(12, 24))
    write_capture(tmp_path / "depth6.mkv", steady(25, 960), codec="depth", shape=(12, 24))
    (tmp_path / "depth7.mkv").write_bytes(b"")
    depths = ["" if number == 2 else f"depth{number}.mkv" for number in range(8)]
    output = command(tmp_path, "check", depths=depths, code=1)
    findings = {
        title: re.findall(r"the stream '(\w+)'.* of '(color\d)'", lines)
        for title, lines in re.findall(r"(.+) \(\d+\):\n((?:  .*\n)+)", output)
    }
    assert findings == {
        "Damaged files": [("depth", "color7")],
        "Missing streams": [("depth", "color1"), ("depth", "color2"), ("sound", "color3")],
        "Streams out of step": [("depth", "color4"), ("depth", "color5")],
    }
    assert "does not cover 5 of the leader's frames" in output and "In 1 file, a frame or two" in output


def test_check_finds_silent_sound_and_the_leaders_frames_without_a_face(tmp_path, ffmpeg):
    make_captures(tmp_path, [400])
    silence = ["-af", "volume=0", "-c:v", "copy", "-c:a", "flac"]
    ffmpeg("-i", (tmp_path / "color0.mkv").rename(tmp_path / "loud.mkv"), *silence, tmp_path / "color0.mkv")
    write_json(tmp_path / "color0.json", {str(frame): box(0, 0, 16, 16) for frame in range(7)})
    output = command(tmp_path, "check", "--annotations", tmp_path, leader="8, crop=AnnotationCrop()", code=1)
    assert "Silent files (1):\n  the stream 'sound' of" in output and "has none for 3 frames" in output


def test_the_preview_shows_each_frame_of_each_stream_and_the_sound(tmp_path):
    make_captures(tmp_path, [120])
    command(tmp_path, "inspect", "--preview", tmp_path / "sheet.png", leader="clip_length=3")
    with Image.open(tmp_path / "sheet.png") as sheet:
        line = np.asarray(sheet, int)[55]
    edges = np.flatnonzero(np.diff((line < 255).any(axis=1))) + 1
    pictures = np.split(line, edges)[1::2]
    assert list(map(len, pictures)) == [96] * 6 + [244]
    assert not any(np.ptp(depth) for depth in pictures[3:6]) and all(np.ptp(color) for color in pictures[1:3])
