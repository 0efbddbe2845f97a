"""Makes our worker processes look like a `DataLoader`'s to the user's code."""

import functools
import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import worker

from .._stream.executors.choice import LoaderWorkers


def loader_workers(
    dataset: Any,
    count: int,
    worker_init_fn: Callable[[int], None] | None,
    generator: torch.Generator | None = None,
    may_fork: bool = True,
) -> LoaderWorkers:
    """As under torch, each pass draws a base seed for its workers' global generators."""
    base_seed = int(torch.empty((), dtype=torch.int64).random_(generator=generator))
    # A new interpreter would be sent a second list of all files, which only a `worker_init_fn` could want.
    shown = dataset if may_fork or worker_init_fn else None
    return LoaderWorkers(count, may_fork, functools.partial(_initialize, shown, count, base_seed, worker_init_fn))


def _initialize(dataset: Any, count: int, base_seed: int, init: Callable[[int], None] | None, number: int) -> None:
    seed = base_seed + number
    random.seed(seed)
    torch.manual_seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    worker._worker_info = worker.WorkerInfo(id=number, num_workers=count, seed=seed, dataset=dataset)  # noqa: SLF001
    if init is not None:
        init(number)
