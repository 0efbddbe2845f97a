"""What the tests of all trainers share: a small data set whose records name themselves, and a way to run ranks."""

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


def _load(database, name):
    return [np.array([int(name) * 100 + number, 0], np.float32) for number in range(LENGTHS[int(name)])]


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


def run_ranks(ranks, module, function, *arguments):
    """Call a function of a module beside this one in each rank, as torchrun would."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    code = f"import sys, {module}; {module}.{function}(*sys.argv[1:])"
    paths = os.pathsep.join(str(Path(__file__).parent / folder) for folder in (".", "with_trainers", "../doc/recipes"))
    common = {**os.environ, "PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    if ranks > 1:
        common |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    processes = []
    try:
        for rank in range(ranks):
            variables = common | ({"RANK": rank, "LOCAL_RANK": rank} if ranks > 1 else {})
            environment = {name: str(value) for name, value in variables.items()}
            processes.append(subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], env=environment))
        assert [process.wait(400) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()
