"""What the tests of all trainers share: a small data set whose records name themselves, and a way to run ranks."""

import importlib
import multiprocessing
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

LENGTHS = 9, 1, 14, 0, 6, 7
RECORDS = sum(LENGTHS)
EVERY_RECORD = [file * 100 + number for file, length in enumerate(LENGTHS) for number in range(length)]
EPOCHS = 3
BATCH_SIZE = 6

_PATHS = [str(Path(__file__).parent / folder) for folder in (".", "with_torch", "with_trainers", "../doc/recipes")]
# Imports take longer than any test here. So ranks are forks of one clean process that has done them.
_SERVER = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_SERVER.set_forkserver_preload(["torch", "torch._dynamo", "lightning", "transformers.trainer"])


def _load(database, name):
    return [np.array([int(name) * 100 + number, 0], np.float32) for number in range(LENGTHS[int(name)])]


_load.short = "skip"  # As our loaders do with this option, it means to give a file no record.


def _add_noise(data, rng):
    data[1] = rng.random()
    return data


def make(cls, **options):
    """A record's data is its own number, and a random number that depends on the epoch."""
    options = {"shuffle": True, "transform": _add_noise, "frame_keys": True, **options}
    return cls(None, list(map(str, range(len(LENGTHS)))), _load, lambda name: int(name) % 2, True, **options)


def numbers_in(batches):
    return [int(record[0]) for batch in batches for record in batch]


def check_each_epoch(steps_by_rank, epochs=EPOCHS):
    """Each rank gives the batches of all its steps. Every epoch must have each record once, apart from padding."""
    ranks = len(steps_by_rank)
    (steps,) = {len(batches) for batches in steps_by_rank}
    assert steps % epochs == 0
    orders = set()
    for begin in range(0, steps, steps // epochs):
        found = [number for batches in steps_by_rank for number in numbers_in(batches[begin:][: steps // epochs])]
        assert sorted(set(found)) == EVERY_RECORD
        assert len(found) == RECORDS + -RECORDS % ranks
        orders.add(tuple(found))
    assert len(orders) == epochs


def of_all_ranks(value):
    import torch.distributed

    if not torch.distributed.is_initialized():
        return [value]
    values = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(values, value)
    return values


def run_alone(module, function):
    """Call a function of a test module in a new interpreter, which has imported nothing else."""
    code = f"import {module}; {module}.{function}()"
    paths = os.pathsep.join([*_PATHS, os.environ.get("PYTHONPATH", "")])
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": paths}, check=True)


def run_ranks(ranks, module, function, *arguments, status=0):
    """Call a function of a test module in each rank, with the variables that torchrun would set."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    common = {**os.environ, "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    if ranks > 1:
        common |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    processes = []
    try:
        for rank in range(ranks):
            variables = common | ({"RANK": rank, "LOCAL_RANK": rank} if ranks > 1 else {})
            processes.append(_SERVER.Process(target=_run_rank, args=(variables, module, function, arguments)))
            processes[-1].start()
        for process in processes:
            process.join(400)
            assert process.exitcode == status
    finally:
        for process in processes:
            process.kill()


def _run_rank(variables, module, function, arguments):
    import torch

    os.environ.update({name: str(value) for name, value in variables.items()})
    sys.path += _PATHS
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(1)
    getattr(importlib.import_module(module), function)(*arguments)
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
