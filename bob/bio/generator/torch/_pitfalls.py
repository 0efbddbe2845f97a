"""Warns where a trainer around a plain `DataLoader` loses or repeats records, which a data set cannot prevent."""

import sys
import warnings

import numpy as np

from .._base.shared import SharedArray
from .._order.shard import WorkerShard
from .._stream.epochs import Mark
from .._stream.stream import Stream

_LIGHTNING = ("lightning.pytorch", "pytorch_lightning")
_SEEN = np.dtype([("workers", np.int64), ("next_revision", np.int64), ("repeats_epoch", bool)])


class Pitfalls:
    """Notes how a data set is iterated. Workers note it in shared memory, so that their parent can give the warning."""

    def __init__(self) -> None:
        self._seen = SharedArray((), _SEEN)
        self._given: set[str] = set()

    def note_pass(self, stream: Stream, shard: WorkerShard, mark: Mark) -> None:
        if shard.worker:
            return
        seen = self._seen.values
        seen["workers"] = shard.layout.workers
        seen["repeats_epoch"] |= seen["next_revision"] == mark.revision + 1
        seen["next_revision"] = mark.revision + 1
        self._check_accelerate(stream)

    def note_length_asked(self, stream: Stream) -> None:
        """Trainers ask for the length in their own process, before and after each pass."""
        seen = self._seen.values
        if not seen["workers"]:
            return  # So far it is used through `loader()` alone, or not at all.
        self._check_accelerate(stream)
        if not any(name in sys.modules for name in _LIGHTNING):
            return
        if seen["workers"] > 1:
            self._warn(
                "Each worker of a plain DataLoader ends on a short batch of its own, so there can be more batches than "
                "len() says. Lightning stops at len(), and loses the records of the rest. Use dataset.loader(...)."
            )
        if seen["repeats_epoch"]:
            self._warn(
                "A pass of a plain DataLoader stopped before its last record, so the next one repeats its order. "
                "Lightning stops early under drop_last, a limit on batches, and several workers. Use "
                "dataset.loader(...), which starts a new epoch each time."
            )

    def _check_accelerate(self, stream: Stream) -> None:
        accelerate = sys.modules.get("accelerate.state")
        if accelerate is None or not accelerate.is_initialized() or stream.shard().layout.ranks == 1:
            return
        self._warn(
            "This data set gives each rank its own share. Accelerate and Hugging Face's Trainer split a plain "
            "DataLoader that they have prepared once more, and then train on only a part of the data. Give them "
            "dataset.loader(...), or give the data set shard=Shard(0, 1)."
        )

    def _warn(self, message: str) -> None:
        if message not in self._given:
            self._given.add(message)
            warnings.warn(message, stacklevel=4)
