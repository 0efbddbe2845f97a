"""A stream's work, described once. It holds no thread, open file or position, so it can go to any process."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from .._base.errors import LoadError, blame
from .._cache.reader import CachedReader
from .._catalog.containers import Frame
from .._catalog.origin import Item
from .._order.order import Mode, settle
from .._order.shard import Part
from .._readers.choice import reader_for
from .._readers.protocol import Reader
from .files import Files
from .ledger import Ledger
from .machine import auto_threads
from .options import Options


@dataclasses.dataclass(frozen=True)
class Readers:
    plain: Reader
    best: Reader  # through the cache, if there is one
    cached: CachedReader | None

    @classmethod
    def of(
        cls, load_data: Callable[..., Any], multiple: bool, database: Any, biofiles: Sequence[Any], options: Options
    ) -> "Readers":
        plain = reader_for(load_data, multiple, database, biofiles)
        if options.cache is None:
            return cls(plain, plain, None)
        made = []

        def wrap(inner: Reader) -> Reader:
            made.append(CachedReader(inner, options.cache))
            return made[0]

        best = plain.through(wrap)
        return cls(plain, best, made[0])

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.cached is None else self.cached.in_use()


@dataclasses.dataclass(frozen=True)
class Job:
    files: Files
    readers: Readers
    options: Options
    ledger: Ledger
    specs: Any = None  # nested `Spec`s, after the transform
    record_bytes: int = 0  # of the probed record, before it

    def __reduce__(self) -> tuple[Any, ...]:
        # Lambdas, config files' functions and Bob's samples need cloudpickle; shared memory needs the caller's pickler.
        rest = {name: value for name, value in vars(self).items() if name != "ledger"}
        return _restore, (cloudpickle.dumps(rest), self.ledger)

    @property
    def single(self) -> bool:
        return self.readers.plain.single

    @property
    def mode(self) -> Mode:
        return settle(self.options.shuffle, self.single)

    def threads(self, workers: int = 1) -> int:
        return self.options.threads or (auto_threads(workers) if self.readers.plain.thread_safe else 1)

    def has_certain_length(self, part: Part) -> bool:
        """Skipped records shorten a pass, unless others fill their places."""
        return self.options.on_error == "raise" or part.equal_ranks

    def counts_cheaply(self) -> bool:
        return self.single or self.readers.plain.counts_cheaply or self.ledger.is_counted()

    def failure(self, error: Exception, item: Item) -> Exception:
        """One that will be skipped keeps only its words: a traceback would keep decoders and frames alive."""
        blamed = blame(error, str(item))
        is_skipped = self.options.on_error == "skip" and isinstance(blamed, LoadError)
        return LoadError(str(blamed)) if is_skipped else blamed

    def skipped(self) -> list[bytes]:
        return [self.files.key(file) for file in self.ledger.skipped()]

    def lookup(self, key: Any) -> tuple[Any, Frame | None]:
        return self.files.lookup(key, has_frame=self.options.frame_keys and not self.single)


def _restore(pickled: bytes, ledger: Ledger) -> Job:
    return Job(**cloudpickle.loads(pickled), ledger=ledger)
