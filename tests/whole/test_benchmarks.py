import json
import sys
from pathlib import Path

from media import picture, write_numbered, write_video
from streams import run

BENCHMARK = Path(__file__).parents[2] / "benchmarks/run.py"


def benchmark(folder, workload, only):
    """Runs a tiny workload, and returns all that is published in `folder`."""
    video = write_numbered(folder / "mine.mp4", 10)
    quick = "--scale", 0.01, "--rounds", 1, "--cores", 1, "--only", only, "--keep", folder / "kept"
    run([sys.executable, BENCHMARK, workload, "--video", video, "--publish", folder, *quick])
    return json.loads((folder / "results.json").read_text())


def rows(path):
    return [" ".join(line.split()) for line in path.read_text().splitlines()]


def stored(rate, spread=0, **more):
    return {"rate": rate, "slowest": rate - spread, "fastest": rate + spread, "memory": 0, **more}


def test_a_named_video_is_measured_on_real_copies_with_an_index_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("BOB_GENERATOR_INDEX", str(tmp_path / "users_index"))
    results = benchmark(tmp_path, "crops", "ours|bare")
    assert list(results["crops"]) == ["ours", "ours, threads", "bare decoding"]
    assert results["crops"]["bare decoding"]["serial_share"] == 1
    assert any(
        row.startswith("crops ours, serial share") and "at most 2%" in row for row in rows(tmp_path / "ratios.txt")
    )
    assert (tmp_path / "speed.png").exists()
    assert [path.stat().st_nlink for path in (tmp_path / "kept/mine/480p-300").iterdir()] == [1, 1]
    assert not (tmp_path / "users_index").exists()


def test_publishing_judges_earlier_figures_by_the_strongest_peer_and_drops_unknown_workloads(tmp_path):
    earlier = {
        "frames": {"ours": stored(90, 10), "ours, threads": stored(300), "OpenCV, threads": stored(100, 10)},
        "crops": {
            "ours": stored(120, serial_share=0.04),
            "OpenCV, workers": stored(50),
            "OpenCV, threads": stored(100),
            "bare decoding": stored(200),
        },
        "retired": {"ours": stored(1)},
    }
    # Material that is kept is not made again, and a still picture is the quickest to write and to read.
    still = [picture(0, shape=(480, 640))] * 300
    write_video(tmp_path / "kept/mine/480p-300.mp4", still, options={"preset": "ultrafast"})
    (tmp_path / "results.json").write_text(json.dumps(earlier))
    assert list(benchmark(tmp_path, "eyes", "ours|threads")) == ["frames", "crops", "eyes"]
    assert rows(tmp_path / "ratios.txt")[3:8] == [
        "frames ours OpenCV, threads 0.90 1, level",
        "frames ours ours, threads 0.30 none",
        "crops ours OpenCV, threads 1.20 1.05",
        "crops ours bare decoding 0.60 none",
        "crops ours, serial share all our CPU time 4.0% at most 2%, **missed**",
    ]
    assert "ours 90 80 to 100 0 n/a" in rows(tmp_path / "rates.txt")
