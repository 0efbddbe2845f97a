"""The adapter for PyTorch."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from ._base.checks import whole_number
from ._base.errors import needs_extra
from ._base.nested import Array, map_leaves
from ._base.shared import is_spawning
from ._catalog.biofiles import key_text
from ._catalog.entries import PathLike
from ._config import config_arguments
from ._order.shard import Part, Shard
from ._stream.batches import Batching, as_arrays
from ._stream.blocks import with_last
from ._stream.census import planned_records
from ._stream.ledger import Ledger
from ._stream.machine import distributed_rank, part_of
from ._stream.passes import Pass
from .generator import BioGenerator

with needs_extra("torch", "torch"):
    from torch.utils.data import IterableDataset, get_worker_info

    from ._torch_epochs import EpochBoard, Mark
    from ._torch_loader import BioLoader

__all__ = ["BioIterableDataset"]

logger = logging.getLogger(__name__)


class BioIterableDataset(IterableDataset):
    """A database as a torch data set of ``(data, label, key)``. It takes :class:`.BioGenerator`'s arguments.

    The work is split among ``DataLoader`` workers, and among the ``torch.distributed`` ranks that exist when a pass
    starts. ``shard=Shard(0, 1)`` gives a rank everything.
    """

    def __init__(
        self,
        database: Any,
        biofiles: Iterable[Any],
        load_data: Callable[[Any, Any], Any] | None = None,
        biofile_to_label: Callable[[Any], Any] | None = None,
        multiple_samples: bool = False,
        **options: Any,
    ) -> None:
        job = BioGenerator(database, biofiles, load_data, biofile_to_label, multiple_samples, **options)._job
        self._job = dataclasses.replace(job, ledger=Ledger(len(job.files), not job.single, shared=True))
        self._board = EpochBoard()
        self._passes = 0  # of this copy, in a worker
        self._parents_rank: tuple[int, int] | None = None

    @classmethod
    def from_config(cls, *configs: PathLike, **overrides: Any) -> Self:
        """As :meth:`.BioGenerator.from_config`."""
        return cls(**config_arguments(configs, overrides))

    def loader(self, batch_size: int, drop_last: bool = False, pad: float | None = None, **kwargs: Any) -> BioLoader:
        """A ``DataLoader`` with an exact length, exact epochs and a state. Its threads make workers unnecessary.

        Each new pass is a new epoch, also after an early stop. ``pad`` is as in :meth:`.BioGenerator.batches`, and
        ``kwargs`` go to ``DataLoader``.
        """
        return BioLoader(self._job, self._board, self._part, Batching(batch_size, drop_last, pad), **kwargs)

    def __iter__(self) -> Iterator[tuple[Any, int, bytes]]:
        # Not a generator: a worker must latch the epoch when its pass starts, not when it is first asked.
        info = get_worker_info()
        if info is None:
            return self._records(self._board.mark(), self._part(), lambda: True)
        self._passes += 1
        mark, serial = self._board.join(info.seed - info.id, self._passes, info.num_workers)
        part = dataclasses.replace(self._part(), worker=info.id, workers=info.num_workers)
        return self._records(mark, part, lambda: self._board.is_last_to_finish(serial, part.workers))

    def __len__(self) -> int:
        """This rank's records. A ``TypeError`` where only a full load could tell."""
        job, part = self._job, self._part()
        if not (job.has_certain_length(part) and job.counts_cheaply()):
            cause = "your own load_data" if job.has_certain_length(part) else "on_error='skip'"
            raise TypeError(f"With {cause}, only loading all files could tell the number of records.")
        return planned_records(job, part)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The epoch of the next pass. It advances when a pass's last record is produced."""
        return self._board.mark().epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass, for all workers. A loaded state of that same epoch stays in force."""
        self._board.set(whole_number("epoch", epoch, 0))

    @property
    def skipped(self) -> list[bytes]:
        """As :attr:`.BioGenerator.skipped`, with what the workers met."""
        return self._job.skipped()

    def lookup(self, key: bytes | str) -> tuple[Any, int | str | None]:
        """As :meth:`.BioGenerator.lookup`."""
        return self._job.lookup(key)

    def __getstate__(self) -> dict[str, Any]:
        # torch.distributed does not run in a spawned worker.
        return {**vars(self), "_parents_rank": distributed_rank() if is_spawning() else None}

    def _part(self) -> Part:
        rank = distributed_rank() or self._parents_rank
        return part_of(self._job.options.shard or (Shard() if rank else None), rank)

    def _records(self, mark: Mark, part: Part, ends_pass: Callable[[], bool]) -> Iterator[tuple[Any, int, bytes]]:
        def end() -> None:
            if ends_pass() and self._board.advance(mark):
                logger.info("Elapsed %d epoch(s).", mark.epoch + 1)

        is_last = False
        with contextlib.closing(Pass(self._job, mark.epoch, part).records()) as placed:
            for ((data, label, key), _), is_last in with_last(placed):
                if is_last:
                    end()
                yield map_leaves(_collatable, as_arrays(data, key_text(key))), label, key
        if not is_last:
            end()


def _collatable(array: Array) -> Any:
    """torch refuses negative strides, read-only memory and arrays of text."""
    if array.dtype.hasobject:
        return array.tolist()
    return array if array.flags.writeable and min(array.strides, default=0) >= 0 else array.copy()
