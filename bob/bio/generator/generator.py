"""`BioGenerator`: a database as a stream of NumPy records."""

import dataclasses
import itertools
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Self

import cloudpickle
import numpy as np

from ._base.checks import known_options
from ._base.nested import map_leaves
from ._cache.options import Cache
from ._catalog.biofiles import are_same, key_of
from ._catalog.entries import PathLike
from ._config import config_arguments
from ._order.balanced import Balanced
from ._order.shard import Shard
from ._stream.batches import Batching
from ._stream.job import Arguments, Job
from ._stream.options import DEFAULT_MEMORY, OPTION_NAMES, Options, refuse_assignment
from ._stream.probe import probed
from ._stream.stream import Stream
from ._stream.targets import RecordInfo, label_specs

__all__ = ["BioGenerator"]


class BioGenerator:
    """A database as a stream of ``(data, label, key)``. Call it for a pass over one epoch.

    The first five arguments are attributes too, and are read anew for each pass. The constructor loads one record,
    to learn the types and shapes.

    :param database: One of Bob's, old style or new, one of ours, or ``None``.
    :param biofiles: Its files or samples, or paths. A ``SampleSet`` stands for its samples.
    :param load_data: :class:`LoadImage`, :class:`LoadVideo` or any ``load_data(database, biofile)``. It returns an
        array, or a dict or tuple of arrays. Default: what the file's Bob class loads, or else what fits the file.
    :param biofile_to_label: A :class:`LabelMap` or any ``biofile_to_label(biofile)``, taken as ``int``. Default: -1.
    :param multiple_samples: The data is a sequence or an iterator, and each of its samples is a record.
    :param shuffle: ``False``, ``"files"``, ``"within"``, ``True`` or ``"mixed"``, ``"uniform"``, or a
        :class:`Balanced`.
    :param seed: With the epoch, it decides every random choice.
    :param transform: ``transform(data, rng)`` for each record, after the cache. ``rng`` is a NumPy ``Generator``
        that depends on the seed, the epoch and the record.
    :param shape: One record's shape, with ``None`` for the axes that vary. Default: the first record's.
    :param frame_keys: Keys become ``<key>_<frame number>``.
    :param shard: A :class:`Shard`: this process's share of each epoch.
    :param threads: How many read files. Default: this process's part of the cores for our loaders, and one for a
        ``load_data`` of your own, which may not be thread-safe.
    :param memory: The bytes that this rank may hold for decoders, reading ahead and shuffling. Fewer threads or
        processes run where it does not suffice for all. Default: 1 GiB.
    :param on_error: ``"raise"``, or ``"skip"`` to log a file that does not load, list it in :attr:`skipped` and go on.
    :param cache: A folder, or a :class:`Cache`, that keeps what ``load_data`` returned.
    :param processes: How many worker processes read and transform, in place of threads. ``0`` is none, and ``"auto"``
        takes this rank's part of the cores. By default they are used for large data, if all the code that they would
        run is ours or inside an :class:`Augment`, and ``threads`` is not given. The stream never depends on it.
    :param record_to_target: ``record_to_target(record)`` takes a :class:`RecordInfo`, and returns a number, an array,
        or a dict or tuple of those. That takes the label's place in the stream. See :doc:`targets`.
    """

    def __init__(
        self,
        database: Any,
        biofiles: Iterable[Any],
        load_data: Callable[[Any, Any], Any] | None = None,
        biofile_to_label: Callable[[Any], Any] | None = None,
        multiple_samples: bool = False,
        *,
        shuffle: bool | str | Balanced = False,
        seed: int = 0,
        transform: Callable[[Any, np.random.Generator], Any] | None = None,
        shape: Any = None,
        frame_keys: bool = False,
        shard: Shard | None = None,
        threads: int | None = None,
        memory: int = DEFAULT_MEMORY,
        on_error: str = "raise",
        cache: PathLike | Cache | None = None,
        processes: int | str | None = None,
        record_to_target: Callable[[RecordInfo], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if type(self).__mro__[-2] is BioGenerator:  # No other base class could take them.
            known_options(kwargs, OPTION_NAMES)
        super().__init__(**kwargs)
        options = Options(
            shuffle,
            seed,
            transform,
            shape,
            frame_keys,
            shard,
            threads,
            memory,
            on_error,
            cache,
            processes,
            record_to_target,
        )
        arguments = Arguments.checked(database, biofiles, load_data, biofile_to_label, multiple_samples)
        self.database, self.biofiles, self.load_data, self.biofile_to_label, _ = arguments
        self.multiple_samples = multiple_samples
        self._stream = Stream.open(arguments, options)
        if not self._overrides("labels"):
            self._stream.job.check_order()
            label_specs(self._stream.job)  # A mistake in `record_to_target` shows now.

    @classmethod
    def from_config(cls, *configs: PathLike, **overrides: Any) -> Self:
        """Take the arguments from a chain of Bob config files, entry points or modules, and then from ``overrides``.

        Without ``biofiles``, the variable ``groups`` picks the database's samples. Default: its training group.
        """
        return cls(**config_arguments(configs, overrides))

    def __call__(self) -> Generator[tuple[Any, Any, bytes], None, None]:
        """A new pass."""
        yield from self._current_stream().records()

    def __iter__(self) -> Iterator[tuple[Any, Any, bytes]]:
        return self()

    def batches(
        self, batch_size: int, drop_last: bool = False, pad: float | None = None, keys: bool = True
    ) -> Generator[tuple[Any, ...], None, None]:
        """A new pass, as stacked data, ``int64`` labels or stacked targets, and an array of keys.

        :param pad: Fill records up to the longest first axis in their batch with this value. The data is then
            ``{"data": ..., "length": ...}``.
        :param keys: ``False`` gives ``(data, labels)``, as Keras and JAX want.
        """
        # The arguments are checked at once, although the pass begins only when its first batch is asked for.
        return self._batches(Batching(batch_size, drop_last, pad, keys))

    def __len__(self) -> int:
        """The number of files."""
        return len(self.biofiles)

    def num_records(self) -> int:
        """The number of records in one pass. It counts the files once, which for your own ``load_data`` loads them.

        Where skipping can shorten a pass, only reading it can tell, so this does.
        """
        return self._current_stream().num_records()

    @property
    def epoch(self) -> int:
        """The epoch of the running pass, or else of the next. A pass uses it up by going beyond its first batch."""
        return self._stream.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        # A subclass may set it before it calls our constructor, which starts at 0 in any case.
        if "_stream" in vars(self):
            self._stream.set_epoch(epoch)

    @property
    def labels(self) -> Iterator[int]:
        """Each file's label. Nothing is loaded."""
        labeller = self._stream.job.catalog.labeller
        return (labeller.label(self.biofile_to_label, biofile) for biofile in self.biofiles)

    @property
    def keys(self) -> Iterator[bytes]:
        """Each file's key: the UTF-8 of ``make_path("", "")``, or of a sample's ``key``."""
        return map(key_of, self.biofiles)

    @property
    def skipped(self) -> list[bytes]:
        """The keys of the files so far that did not load, in whole or in part, or that have no record."""
        return self._stream.job.catalog.skipped_keys()

    def lookup(self, key: bytes | str) -> tuple[Any, int | str | None]:
        """The biofile of a record's key, and its frame number if the key has one."""
        if self._overrides("keys") and self._stream.job.catalog.keys is None:
            self._current_stream()
        return self._stream.job.lookup(key)

    @property
    def output_signature(self) -> tuple[Any, Any, Any]:
        """A record's ``tf.TensorSpec``\\ s."""
        from ._tf_types import signature

        job = self._stream.job
        if job.options.record_to_target is not None:
            job = self._current_stream().job  # The target may need a subclass's labels.
        return signature(job.probe.specs, label_specs(job))

    @property
    def output_types(self) -> tuple[Any, Any, Any]:
        """A record's TensorFlow types."""
        return map_leaves(operator.attrgetter("dtype"), self.output_signature)

    @property
    def output_shapes(self) -> tuple[Any, Any, Any]:
        """A record's TensorFlow shapes."""
        return map_leaves(operator.attrgetter("shape"), self.output_signature)

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch of the next pass. A loaded state of that same epoch stays in force."""
        self._stream.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last record or batch that was taken, as JSON."""
        return self._stream.state_of(self._stream.progress())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Make the next pass go on from a saved position, also with another number of ranks.

        A state of other files or options is a :class:`StateError`.
        """
        stream = self._current_stream()
        stream.go_to(stream.progress_in(state))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OPTION_NAMES and "_stream" in vars(self):
            refuse_assignment(self, name)
        super().__setattr__(name, value)

    def __getstate__(self) -> bytes:
        # One pickle for everything keeps the attributes and the job's copies of them the same objects.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def _batches(self, batching: Batching) -> Generator[tuple[Any, ...], None, None]:
        yield from self._current_stream().batches(batching)

    def _overrides(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(BioGenerator, name)

    def _current_stream(self) -> Stream:
        """The stream, with a job for the attributes as they are now."""
        job = self._updated_job(self._stream.job)
        overridden = {name: self._one_for_each_file(name) for name in ("labels", "keys") if self._overrides(name)}
        self._stream.job = job.with_catalog(**overridden) if overridden else job
        return self._stream

    def _updated_job(self, job: Job) -> Job:
        """Keeps what `job` has learnt, as far as that still holds."""
        multiple_samples = bool(self.multiple_samples)
        arguments = Arguments(self.database, self.biofiles, self.load_data, self.biofile_to_label, multiple_samples)
        if not isinstance(self.biofiles, Sequence):
            arguments = arguments._replace(biofiles=list(self.biofiles))
        loads_alike = self.database is job.catalog.database and self.load_data is job.load_data
        if not loads_alike or multiple_samples == job.one_record_per_file:
            job = probed(Job.of(arguments, job.options))
        elif not are_same(arguments.biofiles, job.catalog.biofiles):
            probe, job = job.probe, Job.of(arguments, job.options, reader=job.uncached_reader)
            # The first target belongs to a file that may have gone from the list.
            job = dataclasses.replace(job, probe=probe) if probe.first_target is None else probed(job)
        elif self.biofile_to_label is not job.catalog.biofile_to_label:
            job = job.with_catalog(biofile_to_label=self.biofile_to_label)
        return job

    def _one_for_each_file(self, name: str) -> list[Any]:
        values = list(itertools.islice(getattr(self, name), len(self.biofiles)))
        if len(values) < len(self.biofiles):
            raise ValueError(f"{name} gives {len(values)} items for {len(self.biofiles)} files. Give one for each.")
        return values


def stream_of(gen: BioGenerator) -> Stream:
    """How adapters reach a generator's stream. It is a function, so that `BioGenerator` gains no public name."""
    return gen._current_stream()
