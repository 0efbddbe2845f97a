import re
import sys
from pathlib import Path

import pytest
from bob.pad.base.error_utils import split_csv_pad
from streams import run

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    """Other tests run on the other cores, and torch's threads would spin while they wait for those."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def last_percentage(example, *arguments):
    return float(re.findall(r"([0-9.]+)%", run([sys.executable, EXAMPLES / example, *arguments]))[-1])


@pytest.mark.parametrize("example", ["identify_keras.py", "identify_torch.py"])
def test_identification(samples, example):
    assert last_percentage(example, samples / "orl") >= 90


def test_verification(samples):
    report = run([sys.executable, EXAMPLES / "verify_orl.py", samples / "orl", samples / "bob/orl_protocols"])
    assert 0 < float(re.search(r"EER +([0-9.]+)%", report)[1]) < 15


def test_attack_detection_writes_scores_that_bob_reads(tmp_path):
    run([Path(sys.executable).with_name("bob-generator"), "demo", tmp_path])
    run([sys.executable, EXAMPLES / "detect_attacks.py", tmp_path, tmp_path / "scores.csv"])
    assert (tmp_path / "scores.csv").read_text().startswith("claimed_id,test_label,is_bonafide,attack_type,score\n")
    attacks, bona_fide = split_csv_pad(str(tmp_path / "scores.csv"))
    assert (len(attacks), len(bona_fide)) == (4, 4)
    assert bona_fide.mean() > attacks.mean() + 0.3


def test_three_streams_find_the_attack_that_shows_in_each(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    report = run([sys.executable, EXAMPLES / "detect_with_streams.py", tmp_path])
    assert re.search(r"EER +0.000%", report), report
    assert re.findall(r"of (\w+) +0.000%", report) == ["dubbed", "mask", "screen"]
