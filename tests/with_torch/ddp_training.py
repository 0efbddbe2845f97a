"""One rank of a small training run that checkpoints every step. Arguments: data, folder, rank, step to die at."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

from bob.bio.generator import FolderDatabase, LabelMap, LoadVideo
from bob.bio.generator.torch import BioIterableDataset


def train(data, folder, rank, fatal_step):
    database = FolderDatabase(data)
    files = database.objects()
    options = {"shuffle": True, "on_error": "skip", "frame_keys": True, "memory": 5_000_000}
    ds = BioIterableDataset(
        database,
        files,
        LoadVideo(size=(8, 8)),
        LabelMap.fit(files),
        True,
        transform=lambda data, rng: data / 255 + rng.random(),
        **options,
    )
    loader = ds.loader(4, num_workers=2)  # made before the process group, which it must still follow
    dist.init_process_group("gloo", f"file://{folder}/meeting{fatal_step}", rank=rank, world_size=2)
    torch.manual_seed(0)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(192, 3).double())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    log = []
    if (folder / "checkpoint").exists():
        saved = torch.load(folder / "checkpoint")
        model.load_state_dict(saved["model"])
        loader.load_state_dict(json.loads(saved["loader"]))
    for epoch in range(ds.epoch, 3):
        for data, labels, keys in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(data.flatten(1)), labels).backward()
            optimizer.step()
            log.append([epoch, [key.decode() for key in keys], loader.state_dict()])
            if not rank:
                torch.save(
                    {"model": model.state_dict(), "loader": json.dumps(loader.state_dict())}, folder / "checkpoint"
                )
            dist.barrier()
            if len(log) == fatal_step:
                os.killpg(0, signal.SIGKILL)
    plain = torch.utils.data.DataLoader(ds, 4, num_workers=1, multiprocessing_context="spawn")
    result = {"log": log, "weights": model.module.weight.tolist(), "skipped": len(ds.skipped)}
    result["spawned"] = sum(len(keys) for *_, keys in plain)
    (folder / f"rank{rank}.json").write_text(json.dumps(result))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    train(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
