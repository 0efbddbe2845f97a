import re
import sys
from pathlib import Path

import av
import numpy as np
from streams import run


def test_the_pulse_example_recovers_the_rate_from_uneven_frames(tmp_path):
    output = run([sys.executable, Path(__file__).parents[2] / "examples/pulse.py", tmp_path])
    rows = re.findall(r"([0-9.]+) beats a minute, drawn with (\d+); correlation ([0-9.]+)", output)
    found, drawn, correlation = np.array(rows, float).T
    assert drawn.tolist() == [54, 83, 131]
    assert np.abs(found - drawn).max() < 1
    assert correlation.min() > 0.97  # Targets that were one frame late would reach only 0.8 for the fastest pulse.
    with av.open(tmp_path / "s7/video.mkv") as container:
        gaps = np.diff([frame.time for frame in container.decode(video=0)])
    assert gaps.max() > 3 * gaps.min()
