"""Real ranks under `torch.distributed`."""

import json
import os
import signal
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from media import cut_off, make_videos
from torch.utils.data import DataLoader
from trainers import BATCH_SIZE, EPOCHS, EVERY_RECORD, check_each_epoch, make, numbers_in, of_all_ranks, run_ranks

from bob.bio.generator import FolderDatabase, LabelMap, LoadVideo
from bob.bio.generator.torch import BioIterableDataset


def train_in_rank(data, folder, fatal_step):
    """It checkpoints every step."""
    database = FolderDatabase(data)
    files = database.objects()
    options = {"shuffle": True, "on_error": "skip", "frame_keys": True, "memory": 5_000_000}
    options["transform"] = lambda data, rng: data / 255 + rng.random()
    ds = BioIterableDataset(database, files, LoadVideo(size=(8, 8)), LabelMap.fit(files), True, **options)
    loader = ds.loader(4, num_workers=2)  # made before the process group, which it must still follow
    dist.init_process_group("gloo")
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(192, 3).double())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    log, checkpoint = [], Path(folder, "checkpoint")
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(json.loads(saved["loader"]))
    for epoch in range(ds.epoch, 3):
        for data, labels, keys in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(data.flatten(1)), labels).backward()
            optimizer.step()
            log.append([epoch, [key.decode() for key in keys], loader.state_dict()])
            if not dist.get_rank():
                torch.save({"model": model.state_dict(), "loader": json.dumps(loader.state_dict())}, checkpoint)
            dist.barrier()
            if len(log) == fatal_step:
                os.kill(os.getpid(), signal.SIGKILL)
    result = {"log": log, "weights": model.module.weight.tolist(), "skipped": len(ds.skipped)}
    Path(folder, f"rank{dist.get_rank()}.json").write_text(json.dumps(result))


def train(data, folder, fatal_step=0):
    folder.mkdir(exist_ok=True)
    run_ranks(2, "test_distributed", "train_in_rank", data, folder, fatal_step, status=-9 if fatal_step else 0)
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
    assert (len(first["log"]), first["skipped"]) == (30, 1)

    train(tmp_path / "data", tmp_path / "broken", fatal_step=13)
    resumed, _ = train(tmp_path / "data", tmp_path / "broken")
    assert resumed["log"] == first["log"][13:]
    assert resumed["weights"] == first["weights"] == second["weights"]


def read_in_rank():
    def in_step(loader, epochs=1):
        batches = []
        for _ in range(epochs):
            for data, _, _ in loader:
                batches.append(data.tolist())
                dist.all_reduce(torch.ones(1))
        return of_all_ranks(batches)

    dist.init_process_group("gloo")
    loader = make(BioIterableDataset).loader(BATCH_SIZE)
    if dist.get_rank() == 0:
        next(iter(loader))
        next(iter(DataLoader(loader.dataset, BATCH_SIZE)))
    check_each_epoch(expected := in_step(loader, EPOCHS))
    assert in_step(make(BioIterableDataset, processes=1).loader(BATCH_SIZE), EPOCHS) == expected
    # torch.distributed does not run in a worker that is no fork.
    spawned = DataLoader(make(BioIterableDataset), BATCH_SIZE, num_workers=1, multiprocessing_context="spawn")
    assert in_step(spawned) == [batches[: len(batches) // EPOCHS] for batches in expected]

    test_set = make(BioIterableDataset, shuffle=False)
    assert [
        number for batches in in_step(test_set.loader(BATCH_SIZE)) for number in numbers_in(batches)
    ] == EVERY_RECORD
    if dist.get_rank() == 1:
        with pytest.raises(ValueError, match=r"batch of 1 cannot be shortened.*remainder='keep'"):
            list(test_set.loader(1))


def test_a_look_on_one_rank_changes_nothing_and_a_test_set_comes_once():
    run_ranks(2, "test_distributed", "read_in_rank")
