"""A stream as a torch data set."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from torch.utils.data import IterableDataset, get_worker_info

from .._base.checks import known_options
from .._base.shared import is_spawning
from .._catalog.entries import PathLike
from .._config import config_arguments
from .._stream.batches import Batching
from .._stream.job import Arguments
from .._stream.options import OPTION_NAMES, Options, refuse_assignment
from .._stream.stream import Stream
from .._stream.targets import label_specs
from . import _accelerate
from ._lightning import EpochOffset
from ._loader import BioLoader
from ._plain import Consumer, PlainPass
from ._tensors import Collate

_OPTIONS_WE_OWN = ("shuffle", "sampler", "batch_sampler", "collate_fn")


class BioIterableDataset(IterableDataset):
    """A database as a torch data set of ``(data, label, key)``. It takes :class:`.BioGenerator`'s arguments.

    Each epoch is split among the ``torch.distributed`` ranks that exist when a pass starts. ``shard=Shard(0, 1)`` gives
    a rank everything. A ``DataLoader``'s ``num_workers`` share the work, and change nothing in the stream.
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
        known_options(options, OPTION_NAMES)
        checked_options = Options(**options)
        arguments = Arguments.checked(database, biofiles, load_data, biofile_to_label, multiple_samples)
        self._stream = Stream.open(arguments, checked_options, for_torch=True)
        self._stream.job.check_order()
        label_specs(self._stream.job)  # A mistake in `record_to_target` shows now, and not in a worker.
        self._lightning_offset = EpochOffset()
        self._passes_in_worker = 0
        self._parents_consumer: Consumer | None = None

    @classmethod
    def from_config(cls, *configs: PathLike, **overrides: Any) -> Self:
        """As :meth:`.BioGenerator.from_config`."""
        return cls(**config_arguments(configs, overrides))

    def loader(
        self, batch_size: int, drop_last: bool = False, pad: float | None = None, keys: bool = True, **kwargs: Any
    ) -> BioLoader:
        """A ``DataLoader`` with a state, which makes its batches without a copy. It needs no ``num_workers``.

        ``pad`` and ``keys`` are as in :meth:`.BioGenerator.batches`, and ``kwargs`` go to ``DataLoader``.
        """
        if refused := [name for name in _OPTIONS_WE_OWN if kwargs.pop(name, None)]:
            raise TypeError(
                f"loader() orders and builds its batches itself, so takes no {refused[0]}. "
                "Give the data set a shuffle or a transform, or use a plain DataLoader."
            )
        return BioLoader(self, collate_fn=Collate(Batching(batch_size, drop_last, pad, keys)), **kwargs)

    def __iter__(self) -> Iterator[tuple[Any, Any, bytes]]:
        self._passes_in_worker += get_worker_info() is not None
        consumer = self._parents_consumer or Consumer.calling()
        return PlainPass(self._stream, consumer.in_later_pass() if self._passes_in_worker > 1 else consumer)

    def __len__(self) -> int:
        """This rank's records. A ``TypeError`` where only a full load could tell."""
        job, shard = self._stream.job, Consumer.calling().shard_of(self._stream)
        if not job.has_certain_length(shard.layout):
            raise TypeError("With on_error='skip', only loading all files could tell the number of records.")
        if not job.counts_cheaply():
            raise TypeError("With your own load_data, only loading all files could tell the number of records.")
        return self._stream.planned_records(shard)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*Arguments._fields, *OPTION_NAMES) and "_stream" in vars(self):
            refuse_assignment(self, name)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker cannot see who has started it, so it is told here.
        return {**vars(self), "_parents_consumer": Consumer.calling() if is_spawning() else None}

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """As :attr:`.BioGenerator.epoch`."""
        return self._stream.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass, for all workers. A loaded state of that same epoch stays in force."""
        if not _accelerate.is_counting_passes() or epoch > self._stream.epochs.first_unused():
            self._stream.set_epoch(epoch)

    @property
    def skipped(self) -> list[bytes]:
        """As :attr:`.BioGenerator.skipped`, with what the workers met."""
        return self._stream.job.catalog.skipped_keys()

    def lookup(self, key: bytes | str) -> tuple[Any, int | str | None]:
        """As :meth:`.BioGenerator.lookup`."""
        return self._stream.job.lookup(key)
