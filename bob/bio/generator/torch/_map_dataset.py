"""A database as a torch data set that is read by index."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
import torch
from torch.utils.data import Dataset, get_worker_info

from .._base.checks import known_options
from .._base.nested import Ints
from .._catalog.entries import PathLike
from .._config import arguments_from, load_chain
from .._order.balanced import Balanced
from .._stream.job import Arguments, Job
from .._stream.options import OPTION_NAMES, Options
from .._stream.probe import probed
from .._stream.random_access import RandomAccess
from .._stream.targets import label_specs
from ._tensors import collatable_record

#: The options of a stream that are the `DataLoader`'s business here, and what to do instead.
_REMEDIES = {
    "shuffle": "Give the DataLoader shuffle=True, or a sampler such as a WeightedRandomSampler made from its labels",
    "shard": "Give the DataLoader a DistributedSampler",
    "seed": "Call torch.manual_seed",
    "processes": "Give the DataLoader num_workers",
}


class BioDataset(Dataset[tuple[Any, Any, bytes]]):
    """A map-style data set of ``(data, label, key)`` in the listed order, for torch's samplers and ``Subset``.

    It takes :class:`.BioGenerator`'s arguments, but for ``shuffle``, ``shard``, ``seed`` and ``processes``. Random
    windows, clips and transforms follow torch's generator, so they are new at each access and repeat under
    ``torch.manual_seed``. A batch is read on one thread, unless ``threads`` is given.

    The constructor counts the records. Under ``on_error="skip"`` it also loads each once, and leaves out those that
    fail. A record that fails later is an error.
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
        for name, remedy in _REMEDIES.items():
            value = options.pop(name, None)
            if value is not None and (value or name == "seed"):
                raise TypeError(
                    f"BioDataset is read by index, so it takes no {name}={value!r}. {remedy}, or use "
                    f"BioIterableDataset. {name}=None overrides a config."
                )
        known_options(options, [name for name in OPTION_NAMES if name not in _REMEDIES])
        checked_options = Options(**options)
        arguments = Arguments.checked(database, biofiles, load_data, biofile_to_label, multiple_samples)
        job = probed(Job.of(arguments, checked_options, shared=True))
        label_specs(job)  # A mistake in `record_to_target` shows now, and not in a worker.
        self._access = RandomAccess(job)

    @classmethod
    def from_config(cls, *configs: PathLike, **overrides: Any) -> Self:
        """As :meth:`.BioGenerator.from_config`. The configs' options for streams are passed over.

        A :class:`.Balanced` is an error, because no ``DataLoader`` would make up for it by itself.
        """
        variables = load_chain(configs).items()
        ours = {name: value for name, value in variables if name not in _REMEDIES or isinstance(value, Balanced)}
        return cls(**arguments_from(ours, overrides))

    def __len__(self) -> int:
        """The number of records."""
        return len(self._access)

    def __getitem__(self, index: Any) -> tuple[Any, Any, bytes]:
        """One record."""
        return self._read([index])[0]

    def __getitems__(self, indices: Iterable[Any]) -> list[tuple[Any, Any, bytes]]:
        """Several records, as a ``DataLoader`` asks for them. Each file is opened once, and read in ascending order."""
        if self._has_own_getitem():
            return [self[index] for index in indices]
        return self._read(indices)

    @functools.cached_property
    def labels(self) -> Ints:
        """Each record's label, as an ``int64`` array, also where a target takes its place. Nothing is loaded."""
        files, _ = self._access.locate(np.arange(len(self._access)))
        distinct, owners = np.unique(files, return_inverse=True)
        return np.array(self._access.job.catalog.labels_of(distinct.tolist()), np.int64)[owners]

    @property
    def skipped(self) -> list[bytes]:
        """The keys of the files that were left out, in whole or in part."""
        return self._access.job.catalog.skipped_keys()

    def lookup(self, key: bytes | str) -> tuple[Any, int | str | None]:
        """As :meth:`.BioGenerator.lookup`."""
        return self._access.job.lookup(key)

    def __setattr__(self, name: str, value: Any) -> None:
        # `dataset.transform = ...` is a habit from torchvision. Only a subclass could make use of such an attribute.
        if type(self) is BioDataset and name in (*Arguments._fields, *OPTION_NAMES):
            raise AttributeError(f"Assigning to {name} would have no effect. Make another BioDataset with it.")
        super().__setattr__(name, value)

    def _has_own_getitem(self) -> bool:
        """A `DataLoader` prefers `__getitems__`, which must not get around a subclass's `__getitem__`."""
        return type(self).__getitem__ is not BioDataset.__getitem__

    def _read(self, indices: Iterable[Any]) -> list[tuple[Any, Any, bytes]]:
        checked = np.array([self._checked(index) for index in indices], np.int64)
        first_draw, worker = int(torch.randint(1, 1 << 62, (), device="cpu")), get_worker_info()
        records = self._access.read(checked, first_draw, readers=worker.num_workers if worker else 1)
        return list(map(collatable_record, records))

    def _checked(self, index: Any) -> int:
        length = len(self._access)
        try:
            number = operator.index(index)
        except TypeError:
            raise TypeError(f"{index!r} is no index. Use a whole number, or a Subset for several records.") from None
        if not -length <= number < length:
            raise IndexError(f"The index {number} is out of range for {length:,} records.")
        return number % length
