"""Which share of the data this process should read."""

import math
import sys
from typing import Any

from .._base.callers import caller
from .machine import distributed_rank

LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_TRAINERS = tuple(f"{package}.trainer.trainer" for package in LIGHTNING)
# Ranks that differ only on these axes of Accelerate's mesh split the tensors or the sequences of one batch.
_AXES_WITHIN_MODEL = ("tp", "cp")


def lightning_trainer() -> Any:
    """The trainer on whose behalf this code runs, if any."""
    return caller(*_TRAINERS, methods=("_run", "save_checkpoint"))


def data_parallel_rank() -> tuple[int, int] | None:
    """As `distributed_rank`, but ranks that hold parts of one model count as one. They need the same batches."""
    if (ranks := distributed_rank()) is None:
        return None
    if (trainer := lightning_trainer()) is not None:
        sampling = trainer.distributed_sampler_kwargs  # A trainer for one device has none.
        return (sampling["rank"], sampling["num_replicas"]) if sampling else (0, 1)
    parts = _accelerates_parts_of_model()
    return ranks[0] // parts, ranks[1] // parts


def _accelerates_parts_of_model() -> int:
    accelerate = sys.modules.get("accelerate.state")
    state = accelerate.AcceleratorState._shared_state if accelerate else {}  # noqa: SLF001
    mesh = state.get("ds_device_mesh") or state.get("device_mesh")
    return math.prod(mesh[axis].size() for axis in _AXES_WITHIN_MODEL if axis in mesh.mesh_dim_names) if mesh else 1
