"""What Accelerate, and Hugging Face's `Trainer` on top of it, do to the loaders that they are given."""

from typing import Any

from .._base.callers import caller
from .._stream.machine import distributed_rank

_LOADERS = "accelerate.data_loader"
_PREPARED = ("DataLoaderShard", "DataLoaderDispatcher", "IterableDatasetShard")


def splits_among_ranks() -> bool:
    """Whether a plain `DataLoader` that Accelerate has prepared is asking. That deals out what it gets."""
    _, ranks = distributed_rank() or (0, 1)
    return ranks > 1 and caller(_LOADERS, classes=_PREPARED) is not None


def is_counting_passes() -> bool:
    """Whether a prepared loader is setting the epoch to its own count, which leaves out passes that stopped early."""
    return caller(_LOADERS, methods=("__iter__",), classes=_PREPARED) is not None


def skips_batches() -> bool:
    skipping = caller(_LOADERS, classes=("SkipDataLoader",))
    return skipping is not None and skipping.skip_batches > 0


def preparing_accelerator() -> Any:
    return caller("accelerate.accelerator", methods=("prepare_data_loader",))


def step_schedulers_once(accelerator: Any, loader: Any) -> None:
    """For a training loader whose length was asked before it was prepared.

    Accelerate takes such a length for that of all ranks together, and so advances a schedule once for each rank in
    every step. Ours was one rank's. The first loader that is prepared is taken for the training loader.
    """
    if accelerator._dataloaders[:1] == [loader]:  # noqa: SLF001
        for scheduler in accelerator._schedulers:  # noqa: SLF001
            scheduler.split_batches = True
