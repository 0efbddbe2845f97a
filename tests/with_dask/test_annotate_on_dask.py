import sys
from pathlib import Path

from distributed import LocalCluster
from spots import save_scenes, walking, written
from streams import run

CONFIG = """
import os, signal, sys, threading, time
sys.path.insert(0, {tests!r})
import cloudpickle, spots
cloudpickle.register_pickle_by_value(spots)
on_error = "skip"

class NotThreadSafe:
    busy = False

    def annotate(self, image):
        assert not self.busy and threading.current_thread() is not threading.main_thread()
        self.busy = True
        time.sleep(0.005)
        (face,) = spots.find_squares(image)
        if face["topleft"] == (3, 4) and os.path.exists({fatal!r}):
            os.remove({fatal!r})
            os.kill(os.getpid(), signal.SIGKILL)
        self.busy = False
        return face

annotator = NotThreadSafe()
"""


def test_a_cluster_annotates_although_a_worker_is_killed(tmp_path):
    for top in range(8):
        save_scenes(tmp_path / f"data/id/{top}.mp4", walking(4, top))
    (tmp_path / "data/id/empty.mp4").touch()
    (fatal := tmp_path / "fatal").touch()
    (tmp_path / "config.py").write_text(CONFIG.format(tests=str(Path(__file__).parents[1]), fatal=str(fatal)))
    with LocalCluster(n_workers=1, threads_per_worker=3, host="127.0.0.1", dashboard_address=None) as cluster:
        program = Path(sys.executable).with_name("bob-generator")
        command = [program, "annotate", "data", "config.py", "-o", "notes", "-l", cluster.scheduler_address]
        output = run(command, cwd=tmp_path)
    assert "Cannot load 'id/empty'" in output and "1 failed" in output
    assert not fatal.exists()
    corners = [[face["topleft"] for face in video.values()] for video in written(tmp_path / "notes").values()]
    assert corners == [[[top, 2 * frame] for frame in range(4)] for top in range(8)]
