"""A stream as a torch data set."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from torch.utils.data import IterableDataset, get_worker_info

from .._base.checks import known_options
from .._base.nested import Array, map_leaves
from .._catalog.biofiles import key_text
from .._catalog.entries import PathLike
from .._config import config_arguments
from .._stream.batches import Batching, as_arrays
from .._stream.job import Arguments
from .._stream.options import OPTION_NAMES, Options
from .._stream.pipeline import Pipeline
from .._stream.stream import Stream
from .._stream.targets import label_specs
from ._batches import BatchDataset
from ._foreign import ForeignPass
from ._lightning import EpochOffset
from ._loader import BioLoader
from ._pitfalls import Pitfalls

_OPTIONS_WE_OWN = ("shuffle", "sampler", "batch_sampler", "collate_fn")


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
        known_options(options, OPTION_NAMES)
        checked_options = Options(**options)
        arguments = Arguments.checked(database, biofiles, load_data, biofile_to_label, multiple_samples)
        self._stream = Stream.open(arguments, checked_options, for_torch=True)
        self._stream.job.check_order()
        label_specs(self._stream.job)  # A mistake in `record_to_target` shows now, and not in a worker.
        self._pitfalls = Pitfalls()
        self._lightning_offset = EpochOffset()
        self._passes_in_worker = 0

    @classmethod
    def from_config(cls, *configs: PathLike, **overrides: Any) -> Self:
        """As :meth:`.BioGenerator.from_config`."""
        return cls(**config_arguments(configs, overrides))

    def loader(
        self, batch_size: int, drop_last: bool = False, pad: float | None = None, keys: bool = True, **kwargs: Any
    ) -> BioLoader:
        """A ``DataLoader`` with an exact length, exact epochs and a state. It needs no ``num_workers``.

        Each new pass is a new epoch, also after an early stop. ``pad`` and ``keys`` are as in
        :meth:`.BioGenerator.batches`, and ``kwargs`` go to ``DataLoader``.
        """
        refused = [name for name in _OPTIONS_WE_OWN if kwargs.get(name)]
        if not kwargs.get("in_order", True):
            refused.append("in_order")
        if refused:
            raise TypeError(
                f"loader() orders and builds its batches itself, so takes no {refused[0]}. "
                "Give the data set a shuffle or a transform, or use a plain DataLoader."
            )
        batching = Batching(batch_size, drop_last, pad, keys)
        return BioLoader(BatchDataset(self._stream.with_own_position(), batching, self._lightning_offset), **kwargs)

    def __iter__(self) -> Iterator[tuple[Any, Any, bytes]]:
        if get_worker_info() is not None:
            self._passes_in_worker += 1
        run = ForeignPass(self._stream, self._passes_in_worker, Pipeline.single_records, _collatable_record)
        self._pitfalls.note_pass(self._stream, run.shard, run.mark)
        return run

    def __len__(self) -> int:
        """This rank's records. A ``TypeError`` where only a full load could tell."""
        self._pitfalls.note_length_asked(self._stream)
        job = self._stream.job
        if not job.has_certain_length(self._stream.shard().layout):
            raise TypeError("With on_error='skip', only loading all files could tell the number of records.")
        if not job.counts_cheaply():
            raise TypeError("With your own load_data, only loading all files could tell the number of records.")
        return self._stream.planned_records()

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The epoch of the next pass. It advances when a pass's last record is produced."""
        return self._stream.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass, for all workers. A loaded state of that same epoch stays in force."""
        self._stream.set_epoch(epoch)

    @property
    def skipped(self) -> list[bytes]:
        """As :attr:`.BioGenerator.skipped`, with what the workers met."""
        return self._stream.job.catalog.skipped_keys()

    def lookup(self, key: bytes | str) -> tuple[Any, int | str | None]:
        """As :meth:`.BioGenerator.lookup`."""
        return self._stream.job.lookup(key)


def _collatable_record(record: tuple[Any, ...]) -> tuple[Any, Any, bytes]:
    data, label, key = record
    return map_leaves(_collatable, as_arrays(data, key_text(key))), label, key


def _collatable(array: Array) -> Any:
    """torch refuses negative strides, read-only memory and arrays of text."""
    if array.dtype.hasobject:
        return array.tolist()
    return array if array.flags.writeable and min(array.strides, default=0) >= 0 else array.copy()
