"""A stream's work, described once."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import cloudpickle

from .._augment import Augment, at_rate, axes_of_records, for_records
from .._base.checks import flag, optional_callable
from .._base.errors import LoadError, blame
from .._cache.gatherer import Gatherer
from .._cache.reader import CachedReader
from .._catalog.biofiles import flatten, frozen, key_of
from .._catalog.catalog import Catalog
from .._catalog.clashes import refuse_shared_keys
from .._catalog.containers import Frame
from .._catalog.fingerprint import Fingerprint
from .._catalog.labeller import Labeller, no_label
from .._catalog.origin import Item
from .._catalog.stats import FileStats
from .._order.base import Order
from .._order.choice import order_for
from .._order.shard import Layout
from .._readers.choice import is_ours, load_default, reader_for, sample_rate_of
from .._readers.protocol import Reader, RecordTime
from .._storage.inherited import reopen_archives
from .machine import auto_threads
from .options import Options

logger = logging.getLogger(__name__)

_MOST_SKIPS_LOGGED = 20


class Arguments(NamedTuple):
    """The five classic arguments of `BioGenerator`."""

    database: Any
    biofiles: Sequence[Any]
    load_data: Callable[[Any, Any], Any]
    biofile_to_label: Callable[[Any], Any]
    multiple_samples: bool

    @classmethod
    def checked(
        cls,
        database: Any,
        biofiles: Iterable[Any],
        load_data: Callable[[Any, Any], Any] | None = None,
        biofile_to_label: Callable[[Any], Any] | None = None,
        multiple_samples: Any = False,
    ) -> "Arguments":
        """From what a user passed, with the defaults filled in."""
        optional_callable("load_data", load_data, "database, biofile")
        optional_callable("biofile_to_label", biofile_to_label, "biofile")
        load_data = load_default if load_data is None else load_data
        files = flatten(biofiles, file_sets=is_ours(load_data))
        refuse_shared_keys(database, files)
        return cls(
            database,
            files,
            load_data,
            no_label if biofile_to_label is None else biofile_to_label,
            bool(multiple_samples) if multiple_samples in (None, 0, 1) else flag("multiple_samples", multiple_samples),
        )


@dataclasses.dataclass
class FirstTarget:
    """The record whose target tells the types and shapes of all."""

    file: int
    time: RecordTime
    #: Filled in when first needed, because a subclass of `BioGenerator` may not have its labels before.
    specs: Any = None


class Probe(NamedTuple):
    """What the first record tells about all."""

    #: Nested `Spec`s of the record, after the transform.
    specs: Any = None
    #: The size of the record, before the transform.
    record_bytes: int = 0
    #: The memory that its file held while it was open.
    open_bytes: int = 0
    #: The number of records of its file, or 1 if that is unknown.
    records: int = 1
    #: Nested `Spec`s of the record before the transform, if it was made of arrays.
    loaded_specs: Any = None
    #: Set if the stream has a `record_to_target`.
    first_target: FirstTarget | None = None


@dataclasses.dataclass(frozen=True)
class Job:
    """Which files are read, how, and in what order. It holds no thread, open file or position, so it can be pickled."""

    catalog: Catalog
    options: Options
    order: Order
    load_data: Callable[[Any, Any], Any]
    #: Reads the files themselves.
    uncached_reader: Reader
    #: Reads through `cache`, if there is one.
    reader: Reader
    cache: CachedReader | None
    #: The process that made the job.
    pid: int
    probe: Probe = dataclasses.field(default_factory=Probe)

    @classmethod
    def of(cls, arguments: Arguments, options: Options, shared: bool = False, reader: Reader | None = None) -> "Job":
        """With `shared`, the processes that this one starts add to what it knows about the files."""
        database, biofiles, load_data, biofile_to_label, multiple_samples = arguments
        if not biofiles:
            raise ValueError("biofiles is empty. Check the database's query: its groups, protocol and folder.")
        key_of(biofiles[0])  # This refuses things that are no files, before anything else stumbles over them.
        if isinstance(options.transform, Augment):
            readings = axes_of_records(load_data, multiple_samples, database, biofiles)
            options = dataclasses.replace(options, transform=for_records(options.transform, readings))
        uncached = reader or reader_for(load_data, multiple_samples, database, biofiles)
        if isinstance(options.transform, Augment):
            options = dataclasses.replace(options, transform=at_rate(options.transform, sample_rate_of(uncached)))
        needs_times = options.record_to_target is not None
        caches: list[CachedReader] = []

        def add_cache(inner: Reader) -> Reader:
            caches.append(CachedReader(inner, options.cache, needs_times))
            return caches[0]

        cached = uncached if options.cache is None else uncached.through(add_cache)
        stats = FileStats(
            len(biofiles),
            has_counts=multiple_samples,
            has_fingerprints=multiple_samples or options.cache is not None,
            shared=shared,
        )
        catalog = Catalog(database, frozen(biofiles), biofile_to_label, Labeller(), stats)
        order = order_for(options.shuffle, uncached.traits.one_record_per_file)
        return cls(catalog, options, order, load_data, uncached, cached, caches[0] if caches else None, os.getpid())

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A spawned worker is sent its data set by plain pickle, which alone can share memory with it. Lambdas, the
        # functions of config files and Bob's samples need cloudpickle, so all the rest is pickled inside.
        if not self.catalog.stats.shared:
            return super().__reduce_ex__(protocol)
        without_stats = dataclasses.replace(self.catalog, stats=None)  # type: ignore[arg-type]
        return _restore, (cloudpickle.dumps({**vars(self), "catalog": without_stats}), self.catalog.stats)

    @property
    def one_record_per_file(self) -> bool:
        return self.reader.traits.one_record_per_file

    @property
    def draws_at_random(self) -> bool:
        """Whether a file may give other records when it comes again. A user's `load_data` may, for any of its files."""
        return self.uncached_reader.traits.draws_at_random or not is_ours(self.load_data)

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """Entered around each pass."""
        return contextlib.nullcontext() if self.cache is None else self.cache.in_use()

    def gatherer(self) -> Gatherer | None:
        """There is one if the cache holds the very records, and not those that each epoch draws from."""
        return self.cache.gatherer(self.catalog.item) if self.cache is self.reader else None

    def fingerprint(self, item: Item, will_read: bool = False) -> Fingerprint:
        return Fingerprint(item, self.uncached_reader.inputs(item), will_read)

    @property
    def reads_in_order(self) -> bool:
        """Whether records are read in the order in which they leave, so that none is held to be shuffled."""
        return self.one_record_per_file or self.order.sequential

    def with_catalog(self, **changes: Any) -> "Job":
        return dataclasses.replace(self, catalog=dataclasses.replace(self.catalog, **changes))

    def leave_parents_archives(self) -> None:
        """In a forked process, stop sharing the archives that the user's code has open with other processes."""
        if os.getpid() != self.pid:
            reopen_archives(self.load_data, self.catalog.database)

    def check_order(self) -> None:
        """Raise now what the order would raise in the first pass, such as for labels that it needs."""
        first = self.with_catalog(biofiles=self.catalog.biofiles[:1])
        self.order.description((self if self.order.checks_all_classes else first).catalog.classes)

    def threads(self) -> int:
        return self.options.threads or (auto_threads() if self.reader.traits.thread_safe else 1)

    def threads_for_whole_files(self) -> int:
        """For counting, checking and caching. Fewer run where each could not have a file open and records in hand."""
        one_thread = self.probe.open_bytes + (1 if self.one_record_per_file else 6) * self.probe.record_bytes
        return max(1, min(self.threads(), self.options.memory // max(1, one_thread)))

    def has_certain_length(self, layout: Layout) -> bool:
        """Skipped records shorten a pass, unless other records stand in for them."""
        return self.options.on_error == "raise" or layout.has_equal_ranks

    def counts_cheaply(self) -> bool:
        return self.one_record_per_file or self.reader.traits.counts_cheaply or self.catalog.stats.all_counted()

    def lookup(self, key: Any) -> tuple[Any, Frame | None]:
        return self.catalog.lookup(key, has_frame=self.options.frame_keys and not self.one_record_per_file)

    def will_skip(self, error: Exception | None) -> bool:
        return self.options.on_error == "skip" and isinstance(error, LoadError)

    def failure(self, error: Exception, item: Item) -> Exception:
        """The error to report for `item`."""
        blamed = blame(error, str(item))
        # A skipped error keeps only its message, because its traceback would keep decoders and frames alive.
        return LoadError(str(blamed)) if self.will_skip(blamed) else blamed

    def report_failure(self, file: int, error: Exception) -> None:
        """Raise `error`, unless the policy is to skip it."""
        if not self.will_skip(error):
            raise error
        self._skip(file, error)

    def report_empty(self, file: int) -> None:
        error = LoadError(
            f"{self.catalog.item(file)} yields no record, so it would be missing from the stream. Check the file and "
            "its loader, or leave it out with on_error='skip'."
        )
        if getattr(self.load_data, "short", None) == "skip":
            self._skip(file, f"{self.catalog.item(file)} yields no record, and short='skip' leaves it out.")
        else:
            self.report_failure(file, error)

    def report_all_skipped(self, has_records: bool) -> None:
        """At the end of a pass."""
        if not (skipped := len(self.catalog.stats.skipped())):
            return
        if skipped == len(self.catalog) and not has_records:
            raise LoadError(f"None of the {skipped:,} files loads any more. Check their disk or mount.")
        counts = f"{skipped:,} of the {len(self.catalog):,} files"
        logger.warning("So far, %s were skipped, in whole or in part. The attribute 'skipped' lists them.", counts)

    def _skip(self, file: int, cause: Exception | str) -> None:
        if self.catalog.stats.note_skipped(file) in range(1, _MOST_SKIPS_LOGGED + 1):
            logger.warning("Skipped: %s", cause)
        else:
            logger.debug("Skipped: %s", cause)


def _restore(pickled: bytes, stats: FileStats) -> Job:
    return Job(**cloudpickle.loads(pickled)).with_catalog(stats=stats)
