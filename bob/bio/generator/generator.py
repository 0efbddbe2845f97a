"""`BioGenerator`: a database as a stream of NumPy records."""

import contextlib
import dataclasses
import itertools
import logging
import operator
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Self

import cloudpickle
import numpy as np

from ._base.checks import known_options, one_of, optional_callable, whole_number
from ._base.nested import map_leaves
from ._cache.reader import Cache
from ._catalog.biofiles import flatten, key_of
from ._catalog.entries import PathLike
from ._config import config_arguments
from ._order.balanced import Balanced
from ._order.shard import Part, Shard
from ._readers.choice import is_ours, load_default
from ._stream.batches import Batching
from ._stream.blocks import Placed, with_last
from ._stream.census import planned_records
from ._stream.files import Files, Labeller, no_label
from ._stream.job import Job, Readers
from ._stream.ledger import Ledger
from ._stream.machine import distributed_rank, part_of
from ._stream.options import DEFAULT_MEMORY, OPTION_NAMES, Options
from ._stream.passes import Pass
from ._stream.probe import probed
from ._stream.state import Progress, load_state, save_state

__all__ = ["BioGenerator"]

logger = logging.getLogger(__name__)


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
    :param memory: The bytes that this process may hold for reading ahead and shuffling. Default: 1 GiB.
    :param on_error: ``"raise"``, or ``"skip"`` to log a file that does not load, list it in :attr:`skipped` and go on.
    :param cache: A folder, or a :class:`Cache`, that keeps what ``load_data`` returned.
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
        **kwargs: Any,
    ) -> None:
        if type(self).__mro__[-2] is BioGenerator:  # no other class could take them
            known_options(kwargs, OPTION_NAMES)
        super().__init__(**kwargs)
        self._options = Options(shuffle, seed, transform, shape, frame_keys, shard, threads, memory, on_error, cache)
        optional_callable("load_data", load_data, "database, biofile")
        optional_callable("biofile_to_label", biofile_to_label, "biofile")
        one_of("multiple_samples", multiple_samples, (False, True, None, 0, 1))
        self.database = database
        self.load_data = load_default if load_data is None else load_data
        self.biofile_to_label = no_label if biofile_to_label is None else biofile_to_label
        self.biofiles = flatten(biofiles, file_sets=is_ours(self.load_data))
        self.multiple_samples = multiple_samples
        #: The number of passes that ran to their end.
        self.epoch = 0
        self._labeller = Labeller()
        self._progress = self._resume = Progress(0)
        self._loading: tuple[Any, ...] = ()
        self._job = self._updated(None)
        if isinstance(shuffle, Balanced) and type(self).labels is BioGenerator.labels:
            dataclasses.replace(self._job.files, biofiles=self.biofiles[:1]).classes(shuffle.by)
        logger.info("Initializing a data set of %d files.", len(self.biofiles))

    @classmethod
    def from_config(cls, *configs: PathLike, **overrides: Any) -> Self:
        """Take the arguments from a chain of Bob config files, entry points or modules, and then from ``overrides``.

        Without ``biofiles``, the variable ``groups`` picks the database's samples. Default: its training group.
        """
        return cls(**config_arguments(configs, overrides))

    def __call__(self) -> Generator[tuple[Any, int, bytes], None, None]:
        """A new pass."""
        return self._deliver(lambda run: run.records(lend=True))

    def __iter__(self) -> Iterator[tuple[Any, int, bytes]]:
        return self()

    def batches(
        self, batch_size: int, drop_last: bool = False, pad: float | None = None
    ) -> Generator[tuple[Any, Any, Any], None, None]:
        """A new pass, as stacked data, ``int64`` labels and an array of keys.

        :param pad: Fill records up to the longest first axis in their batch with this value. The data is then
            ``{"data": ..., "length": ...}``.
        """
        return self._batches(Batching(batch_size, drop_last, pad))

    def __len__(self) -> int:
        """The number of files."""
        return len(self.biofiles)

    def num_records(self) -> int:
        """The number of records in one pass. It counts the files once, which for your own ``load_data`` loads them.

        Where skipping can shorten a pass, only reading it can tell, so this does.
        """
        job, part = self._current_job(), self._part()
        if job.has_certain_length(part):
            return planned_records(job, part)
        return sum(len(block.keys) for block in Pass(job, self.epoch, part).blocks())

    @property
    def labels(self) -> Iterator[int]:
        """Each file's label. Nothing is loaded."""
        return (self._labeller(self.biofile_to_label(biofile), biofile) for biofile in self.biofiles)

    @property
    def keys(self) -> Iterator[bytes]:
        """Each file's key: the UTF-8 of ``make_path("", "")``, or of a sample's ``key``."""
        return map(key_of, self.biofiles)

    @property
    def skipped(self) -> list[bytes]:
        """The keys of the files so far that did not load, in whole or in part, or that have no record."""
        return self._job.skipped()

    def lookup(self, key: bytes | str) -> tuple[Any, int | str | None]:
        """The biofile of a record's key, and its frame number if the key has one."""
        return (self._current_job() if self._own("keys") and self._job.files.keys is None else self._job).lookup(key)

    @property
    def output_signature(self) -> tuple[Any, Any, Any]:
        """A record's ``tf.TensorSpec``\\ s."""
        from ._tf_types import signature

        return signature(self._job.specs)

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
        self.epoch = whole_number("epoch", epoch, 0)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last record or batch that was taken, as JSON."""
        progress = self._progress if self._progress.epoch == self.epoch else Progress(int(self.epoch))
        return save_state(self._job, self._part(), progress)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Make the next pass go on from a saved position. One from another stream is a :class:`StateError`."""
        self._progress = self._resume = load_state(self._current_job(), self._part(), state)
        self.epoch = self._resume.epoch

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps({**vars(self), "_job": vars(self._job)})  # in one piece, so shared objects stay so

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(attributes := cloudpickle.loads(state), _job=Job(**attributes["_job"]))

    _probed = staticmethod(probed)

    def _part(self) -> Part:
        return part_of(self._options.shard, distributed_rank())

    def _batches(self, how: Batching, end_early: bool = False) -> Generator[tuple[Any, Any, Any], None, None]:
        return self._deliver(lambda run: run.batches(how), end_early)

    def _deliver(
        self, produce: Callable[[Pass], Generator[Placed, None, None]], end_early: bool = False
    ) -> Generator[tuple[Any, Any, Any], None, None]:
        """With `end_early`, the epoch ends as its last item leaves, and not when the next is asked for."""
        job, epoch = self._current_job(), whole_number("epoch", self.epoch, 0)
        self._progress = self._resume if self._resume.epoch == epoch else Progress(epoch)
        self._resume = Progress(0)
        with contextlib.closing(produce(Pass(job, epoch, self._part(), self._progress.position()))) as items:
            for (item, position), is_last in with_last(items) if end_early else zip(items, itertools.repeat(False)):
                if is_last:
                    self._end_epoch()
                    yield item
                    return
                self._progress = Progress(epoch, (position,))
                yield item
        self._end_epoch()

    def _end_epoch(self) -> None:
        self.epoch += 1
        self._progress = Progress(self.epoch)
        logger.info("Elapsed %d epoch(s).", self.epoch)

    def _own(self, name: str) -> bool:
        return getattr(type(self), name) is not getattr(BioGenerator, name)

    def _current_job(self) -> Job:
        job = self._updated(self._job)
        if own := {name: self._one_a_file(name) for name in ("labels", "keys") if self._own(name)}:
            job = dataclasses.replace(job, files=dataclasses.replace(job.files, **own))
        self._job = job
        return job

    def _one_a_file(self, name: str) -> Any:
        values = list(itertools.islice(getattr(self, name), len(self.biofiles)))
        if len(values) < len(self.biofiles):
            raise ValueError(f"{name} gives {len(values)} items for {len(self.biofiles)} files. Give one for each.")
        return values

    def _updated(self, job: Job | None) -> Job:
        """A job for the attributes as they are now. It keeps what `job` has learnt, as far as that still holds."""
        biofiles, multiple = tuple(self.biofiles), bool(self.multiple_samples)
        if not biofiles:
            raise ValueError("biofiles is empty. Check the database's query: its groups, protocol and folder.")
        key_of(biofiles[0])
        files = Files(self.database, biofiles, self.biofile_to_label, self._labeller)
        loading = self.database, self.load_data, multiple
        if job is None or not _same(loading, self._loading):
            readers = Readers.of(self.load_data, multiple, self.database, biofiles, self._options)
            job = self._probed(Job(files, readers, self._options, Ledger(len(files), multiple, shared=False)))
            self._loading = loading
        elif not _same(biofiles, job.files.biofiles):
            job = dataclasses.replace(job, files=files, ledger=Ledger(len(files), multiple, shared=False))
        elif self.biofile_to_label is not job.files.biofile_to_label:
            job = dataclasses.replace(job, files=files)
        return job


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))
