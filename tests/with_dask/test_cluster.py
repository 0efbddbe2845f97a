import os
import sys

import pytest
from distributed import LocalCluster
from media import cut_off, make_videos
from streams import exact, run

from bob.bio.generator import BioGenerator

CONFIG = """
import os, signal
from bob.bio.generator import *

database = FolderDatabase({root!r} + "/data")
multiple_samples, shuffle, on_error = True, True, "skip"
cache = Cache({root!r} + "/cache", version=1)

def load_data(database, file):
    with open({root!r} + "/loads", "a") as loads:
        print(file.path, file=loads)
    for number, frame in enumerate(LoadVideo()(database, file)):
        if file.path == "id1/v002" and number == 20 and os.path.exists({root!r} + "/fatal"):
            os.remove({root!r} + "/fatal")
            os.kill(os.getpid(), signal.SIGKILL)
        yield frame
"""


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster


@pytest.mark.parametrize("given_by", ["address", "config", "another config"])
def test_a_cluster_fills_the_cache_although_a_worker_is_killed(cluster, tmp_path, given_by):
    make_videos(tmp_path / "data")
    cut_off(tmp_path / "data/id2/v005.mp4")
    (config := tmp_path / "config.py").write_text(CONFIG.format(root=str(tmp_path)))
    client = tmp_path / "client.py"
    client.write_text(f"import distributed\ndask_client = distributed.Client({cluster.scheduler_address!r})")
    plain = exact(BioGenerator.from_config(config, cache=None)())
    (tmp_path / "fatal").touch()
    how = {
        "address": ["--dask-client", cluster.scheduler_address],
        "config": [client],
        "another config": ["-l", client],
    }
    output = run([f"{sys.prefix}/bin/bob-generator", "cache", config, *how[given_by]])
    assert "Cached 5 files" in output and "v005.mp4" in output
    assert not (tmp_path / "fatal").exists()
    assert len(os.listdir(tmp_path / "cache")) <= 2 * 3
    (tmp_path / "loads").write_text("")
    assert exact(BioGenerator.from_config(config)()) == plain
    assert len(set((tmp_path / "loads").read_text().split())) == 3 + 1, "three to compare, and the damaged one"
