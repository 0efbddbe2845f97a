"""`inspect`, its preview and `check`, on recordings."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from sounds import voice, write_wav

from bob.bio.generator._cli.main import generator


def command(*arguments, code=0):
    result = CliRunner().invoke(generator, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.stdout


def sources(folder, load_data=None):
    """A manifest of the files in `folder`, and a config."""
    names = sorted(path.name for path in folder.iterdir() if path.suffix in (".wav", ".mp3"))
    (folder / "list.csv").write_text("\n".join(["path,subject_id", *(f"{name},{name[0]}" for name in names)]))
    lines = ["from bob.bio.generator import LoadAudio", f"load_data = {load_data}", "multiple_samples = True"]
    (folder / "config.py").write_text("\n".join(lines))
    return [folder / "list.csv", folder / "config.py"] if load_data else [folder / "list.csv"]


@pytest.fixture
def folder(tmp_path):
    for name, seconds, channels in (("a1", 1, 1), ("a2", 2, 2), ("b1", 4, 1)):
        write_wav(tmp_path / f"{name}.wav", voice(seconds, 8000, channels), 8000)
    return tmp_path


def test_inspect_reports_rates_channels_and_durations(folder):
    report = json.loads(command("inspect", "--json", *sources(folder, "LoadAudio(seconds=0.5)")))
    assert (report["records"], report["shapes"]) == (14, [4000])
    assert report["sound"] == {
        "files_opened": 3,
        "rates": {"8000": 3},
        "channels": {"1": 2, "2": 1},
        "seconds": {"least": 1, "median": 2, "most": 4, "total": 7},
    }
    write_wav(folder / "b2.wav", voice(1))
    output = command("inspect", *sources(folder))
    assert "8,000 Hz in 3 files, 16,000 Hz in 1 file" in output and "1.00 to 4.00 s, median 1.50 s; 8.0 s" in output


@pytest.mark.parametrize("load_data", [None, "LoadAudio(seconds=0.5, random_windows=1)"])
def test_the_preview_shows_a_tone_at_its_pitch(tmp_path, load_data):
    write_wav(tmp_path / "a.wav", 9000 * np.sin(2 * np.pi * 1000 * np.arange(8000)[:, np.newaxis] / 8000), 8000)
    command("inspect", *sources(tmp_path, load_data), "--preview", tmp_path / "sheet.png")
    with Image.open(tmp_path / "sheet.png") as sheet:
        spectrogram = np.asarray(sheet.convert("L"))[76:172, 16:260]
    assert 1 - spectrogram.mean(axis=1).argmax() / 96 == pytest.approx(1000 / 4000, abs=0.02)


def test_check_passes_sound_recordings_of_any_length(folder):
    assert "Read 3 files and 3 records: no findings" in command("check", *sources(folder))


def test_check_lists_each_fault_even_where_no_window_falls(ffmpeg, folder):
    (folder / "c_cut.wav").write_bytes((folder / "b1.wav").read_bytes()[:-100])
    write_wav(folder / "d_rate.wav", voice(1))
    write_wav(folder / "e_silent.wav", np.zeros((8000, 1)), 8000)
    write_wav(folder / "f_short.wav", voice(0.1, 8000), 8000)
    ffmpeg("-i", folder / "a1.wav", "-c:a", "pcm_f32le", nan := Path(folder / "g_nan.wav"))
    nan.write_bytes(nan.read_bytes()[:-4] + np.float32("nan").tobytes())
    output = command("check", *sources(folder, "LoadAudio(seconds=0.3, short='skip')"), code=1)
    sections = dict(part.split(" (", 1) for part in output.replace("\n  ", " ").splitlines() if " (" in part)
    expected = {
        "Damaged files": ["c_cut", "g_nan"],
        "Other sample rates": ["d_rate"],
        "Silent files": ["e_silent"],
        "Files that yield no record": ["f_short"],
    }
    assert sections.keys() == expected.keys()
    assert all(name in sections[title] for title, names in expected.items() for name in names)
