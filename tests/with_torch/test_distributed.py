import json
import os
import subprocess
import sys
from pathlib import Path

from media import cut_off, make_videos


def train(data, folder, fatal_step=0):
    folder.mkdir(exist_ok=True)
    script = Path(__file__).with_name("ddp_training.py")
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    commands = [[sys.executable, script, data, folder, str(rank), str(fatal_step)] for rank in range(2)]
    ranks = [subprocess.Popen(command, env=environment, start_new_session=True) for command in commands]
    codes = [rank.wait(200) for rank in ranks]
    assert all(codes) if fatal_step else codes == [0, 0]
    return None if fatal_step else [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


def test_two_ranks_keep_step_and_a_killed_run_ends_with_the_same_weights(tmp_path):
    make_videos(tmp_path / "data")
    cut_off(tmp_path / "data/id2/v004.mp4")
    first, second = train(tmp_path / "data", tmp_path / "unbroken")
    assert [(epoch, len(keys), state) for epoch, keys, state in first["log"]] == [
        (epoch, len(keys), state) for epoch, keys, state in second["log"]
    ]
    for epoch in range(3):
        keys = [key for rank in (first, second) for at, batch, _ in rank["log"] if at == epoch for key in batch]
        assert len(keys) == len(set(keys)) == 78
    assert (len(first["log"]), first["skipped"], first["spawned"], second["spawned"]) == (30, 1, 39, 39)

    train(tmp_path / "data", tmp_path / "broken", fatal_step=13)
    resumed, _ = train(tmp_path / "data", tmp_path / "broken")
    assert resumed["log"] == first["log"][13:]
    assert resumed["weights"] == first["weights"] == second["weights"]
