"""Worker processes behind `loader()`, inside a DataLoader's workers, and under torchrun."""

import itertools
import json
import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from in_processes import NewWorkers, needs_proc, scramble
from streams import exact, frames_of, run, unbatched
from torch.utils.data import DataLoader
from trainers import check_each_epoch

from bob.bio.generator.torch import BioIterableDataset

pytestmark = [needs_proc, pytest.mark.filterwarnings("ignore:This DataLoader will create")]


def dataset(videos, processes):
    return frames_of(videos, BioIterableDataset, shuffle=True, transform=scramble, frame_keys=True, processes=processes)


def numbered(count, load, **options):
    return BioIterableDataset(None, list(map(str, range(count))), load, lambda name: int(name) % 3, **options)


@pytest.mark.parametrize("asks_for_the_end", [True, False])
def test_the_same_workers_give_the_same_tensors_in_each_epoch(videos, asks_for_the_end):
    """Some trainers take `len` batches, and never ask for the end of the pass."""
    new_workers, pids = NewWorkers(), []
    expected, loader = dataset(videos, 0).loader(8), dataset(videos, 2).loader(8)
    for _ in range(3):
        batches = list(itertools.islice(loader, None if asks_for_the_end else len(loader)))
        assert all(type(data) is type(labels) is torch.Tensor for data, labels, _ in batches)
        assert exact(unbatched(batches)) == exact(unbatched(expected))
        pids.append(new_workers())
    assert pids[0] == pids[1] == pids[2]
    assert len(pids[0]) == 2


@pytest.mark.parametrize("multiple_samples", [False, True])
def test_workers_live_on_when_nobody_asks_for_what_drop_last_leaves(multiple_samples):
    def load(database, name):
        records = [np.full(10, 31 * int(name) + number) for number in range(31)]
        return records if multiple_samples else records[0]

    def epochs(processes):
        new_workers, found, pids = NewWorkers(), [], set()
        loader = numbered(203, load, multiple_samples=multiple_samples, processes=processes).loader(64, drop_last=True)
        steps = 203 * (31 if multiple_samples else 1) // 64
        for _ in range(3):
            for data, _, _ in itertools.islice(loader, steps):
                found.append(data.tolist())
            assert len(new_workers()) == processes
            pids |= new_workers()
        assert len(pids) == processes
        return found

    assert epochs(2) == epochs(0)


def test_two_loaders_share_workers_that_outlive_a_limit_on_batches(videos):
    """Each pass finds that the workers have started on an epoch, often for the other loader."""

    def epochs(processes):
        new_workers, found, pids = NewWorkers(), [], set()
        ds = frames_of(videos, BioIterableDataset, shuffle=True, frame_keys=True, processes=processes)
        one, other = ds.loader(8), ds.loader(5, drop_last=True, pad=0)
        for loader, limit in [(one, 2), (one, None), (other, len(other)), (other, 1), (one, None), (one, None)]:
            for data, _, keys in itertools.islice(loader, limit):
                found.append(((data if loader is one else data["data"]).numpy().tobytes(), keys))
            pids |= new_workers()
        assert len(pids) == processes
        return found

    assert epochs(2) == epochs(0)


def test_a_view_of_a_tensor_keeps_its_batch_from_being_overwritten():
    def load(database, name):
        return np.full(50_000, int(name), np.int16)

    new_workers, loader = NewWorkers(), numbered(600, load, processes=2, memory=10_000_000).loader(8)
    held = [data[3, 5:].detach() for _ in range(2) for data, _, _ in itertools.islice(loader, 0, None, 7)]
    assert len(new_workers()) == 2
    del loader
    assert [row.unique().tolist() for row in held] == [[number] for number in range(3, 600, 56)] * 2


def test_tensors_of_varying_length_are_padded_without_keys():
    def batches(processes):
        new_workers = NewWorkers()
        ds = numbered(30, lambda _, name: np.full((int(name) % 7 + 1, 2), int(name)), shuffle=True, processes=processes)
        loader = ds.loader(4, pad=-1, keys=False)
        found = [(data["data"].tolist(), data["length"].tolist(), labels.tolist()) for data, labels in loader]
        assert len(new_workers()) == processes
        return found

    assert batches(2) == batches(0)


def test_a_state_moves_between_threads_and_processes(videos):
    def loader_after(processes, steps):
        loader = dataset(videos, processes).loader(8)
        loader.set_epoch(1)
        batches = iter(loader)
        for _ in range(steps):
            next(batches)
        return loader, batches

    (on_threads, rest), (on_processes, _) = loader_after(0, 3), loader_after(2, 3)
    assert on_processes.state_dict() == on_threads.state_dict()
    new_workers, resumed = NewWorkers(), dataset(videos, 2).loader(8)
    resumed.load_state_dict(json.loads(json.dumps(on_processes.state_dict())))
    assert exact(unbatched([*resumed, *resumed])) == exact(unbatched([*rest, *on_threads]))
    assert len(new_workers()) == 2


@pytest.mark.parametrize("wrap", [BioIterableDataset.loader, DataLoader])
def test_a_data_loaders_workers_use_threads(wrap):
    def load(database, name):
        return np.array([int(name), os.getppid()])

    def epochs(processes):
        new_workers, ds = NewWorkers(), numbered(40, load, shuffle=True, processes=processes)
        # The DataLoader then forks a process that has workers of its own.
        list(ds.loader(4))
        loader = wrap(ds, 4, num_workers=2)
        found = [data.tolist() for source in (loader, loader, ds.loader(4)) for data, _, _ in source]
        assert len(new_workers()) == processes
        # Had a DataLoader's worker started processes, it would be their parent.
        assert {parent for batch in found[:20] for _, parent in batch} == {os.getpid()}
        return [[number for number, _ in batch] for batch in found]

    assert epochs(2) == epochs(0)


RANK_SCRIPT = """
import json, sys
from pathlib import Path
import torch.distributed as dist
from streams import workers
from trainers import BATCH_SIZE, EPOCHS, make
from bob.bio.generator.torch import BioIterableDataset

dist.init_process_group("gloo")
results = []
for processes in (0, 2):
    loader, batches = make(BioIterableDataset, processes=processes).loader(BATCH_SIZE), []
    for _ in range(EPOCHS):
        for data, _, _ in loader:
            batches.append(data.tolist())
            dist.all_reduce(data)
    assert len(workers()) == processes
    results.append(batches)
Path(sys.argv[1], f"{dist.get_rank()}.json").write_text(json.dumps(results))
dist.barrier()
dist.destroy_process_group()
"""


def test_two_ranks_under_torchrun(tmp_path):
    (script := tmp_path / "train.py").write_text(RANK_SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "GLOO_SOCKET_IFNAME": "lo"}
    run([*torchrun, "--nproc-per-node=2", script, tmp_path], env=environment)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    on_threads, on_processes = zip(*ranks, strict=True)
    assert on_processes == on_threads
    check_each_epoch(on_processes)
