import json
import sys
from pathlib import Path

from media import write_numbered
from streams import run

BENCHMARK = Path(__file__).parents[2] / "benchmarks/run.py"


def test_a_named_video_is_measured_and_published_beside_earlier_figures(tmp_path):
    video = write_numbered(tmp_path / "mine.mp4", 10)
    quick = "--scale", 0.01, "--rounds", 1, "--only", "ours|bare", "--keep", tmp_path / "kept"
    for workload in ("B", "A"):
        run([sys.executable, BENCHMARK, workload, "--video", video, "--publish", tmp_path, *quick])
    results = json.loads((tmp_path / "results.json").read_text())
    assert {name: list(loaders) for name, loaders in results.items()} == {
        "A": ["ours", "bare decoding"],
        "B": ["ours", "bare decoding"],
    }
    assert (tmp_path / "ratios.txt").read_text().count("bare decoding") == 2
    assert (tmp_path / "speed.png").exists()
    assert list((tmp_path / "kept/mine").glob("*.mp4"))
