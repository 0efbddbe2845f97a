"""Several databases as one."""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.columns import Coded
from .._base.nested import Ints
from .annotations import annotations_of
from .biofiles import flatten, frozen, identity_of, key_of, keys_of, one_of_each_kind
from .cells import as_identity
from .domains import IDENTITIES, DomainFile
from .entries import Database
from .origin import total_bytes_of
from .tables import LazyFiles, Table


class CombinedDatabase:
    """Several databases in one stream. Each file loads from its own, and has its name as the attribute ``domain``.

    Keys and identities start with ``<domain>/``, so subject 1 of two sets is two people. A file's ``key`` is that
    key. A ``load_data`` of your own is given the file's own database.

    :param domains: ``{"oulu": (database, files), ...}``. The databases are Bob's or ours. One of ours may stand
        alone, for all its files.
    """

    def __init__(self, domains: Mapping[str, tuple[Any, Iterable[Any]] | Any]) -> None:
        if not isinstance(domains, Mapping) or not domains:
            raise TypeError("CombinedDatabase takes a dict such as {'oulu': (database, files), 'replay': ...}.")
        self._table = CombinedTable([_checked(name, value) for name, value in domains.items()])

    def objects(self) -> Sequence[Any]:
        """All files, one domain after the other. As for an archive, each is made when it is asked for."""
        return LazyFiles(self._table)

    def annotations(self, file: DomainFile) -> Any:
        """The annotations that the file has in its own database."""
        return annotations_of(None, file)

    def __repr__(self) -> str:
        counts = ", ".join(f"{len(domain.files):,} files of {domain.name}" for domain in self._table.domains)
        return f"<CombinedDatabase of {counts}>"


class _Domain(NamedTuple):
    """One of the databases, with its files."""

    name: str
    database: Any
    files: Sequence[Any]


def _checked(name: str, value: Any) -> _Domain:
    if not isinstance(name, str) or not name or "/" in name or "\0" in name:
        raise ValueError(f"The domain {name!r} is not valid. Use a name without a slash.")
    if isinstance(value, Database):
        value = value, value.objects()
    if not isinstance(value, tuple) or len(value) != 2:
        raise TypeError(f"The domain {name!r} is a {type(value).__name__}. Give a pair: (database, files).")
    files = frozen(flatten(value[1]))
    if not files:
        raise ValueError(f"The domain {name!r} has no files. Check the database's query.")
    if any(type(file) is DomainFile for file in one_of_each_kind(files)):
        raise ValueError(f"The domain {name!r} is combined already. Give all databases to one CombinedDatabase.")
    return _Domain(name, value[0], files)


class CombinedTable(Table):
    """The files of all domains in a row."""

    def __init__(self, domains: list[_Domain]) -> None:
        self.domains = domains
        self._starts = [0, *itertools.accumulate(len(domain.files) for domain in domains)]

    def __len__(self) -> int:
        return self._starts[-1]

    def file(self, row: int) -> DomainFile:
        number = bisect.bisect(self._starts, row) - 1
        domain = self.domains[number]
        return _wrapped(domain, domain.files[row - self._starts[number]])

    def joined_keys(self, rows: Ints) -> bytes:
        keys = np.empty(len(rows), object)
        for domain, is_its, places in self._by_domain(rows):
            keys[is_its] = list(map((domain.name.encode() + b"/").__add__, keys_of(domain.files, places.tolist())))
        return b"\0".join([*keys, b""])

    def column(self, name: str | None) -> Coded | None:
        if name == "domain":
            numbers = np.arange(len(self.domains), dtype=np.min_scalar_type(len(self.domains)))
            return Coded([domain.name for domain in self.domains], np.repeat(numbers, np.diff(self._starts)))
        parts = []
        for domain in self.domains:
            part = _column(domain.files, name)
            if part is None:
                return None
            if name is None or name in IDENTITIES:
                identities = [None if one is None else f"{domain.name}/{as_identity(one)}" for one in part.values]
                part = Coded(identities, part.codes)
            parts.append(part)
        try:
            return Coded.joining(parts)
        except TypeError:  # Some values are lists, which only the files' objects make comparable.
            return None

    def total_bytes(self, rows: Ints) -> int:
        return sum(total_bytes_of(domain.database, domain.files, places) for domain, _, places in self._by_domain(rows))

    def examples(self) -> list[Any]:
        return [_wrapped(domain, file) for domain in self.domains for file in one_of_each_kind(domain.files)]

    def _by_domain(self, rows: Ints) -> Iterable[tuple[_Domain, Any, Ints]]:
        """Each domain, which of `rows` are its, and their places among its files."""
        for domain, start, stop in zip(self.domains, self._starts, self._starts[1:], strict=False):
            is_its = (start <= rows) & (rows < stop)
            yield domain, is_its, rows[is_its] - start


def _wrapped(domain: _Domain, file: Any) -> DomainFile:
    return DomainFile(domain.name, domain.database, file, key_of(file).decode("utf-8", "surrogateescape"))


def _column(files: Sequence[Any], name: str | None) -> Coded | None:
    """A small list beside a large archive must not make the archive's files into objects."""
    if isinstance(files, LazyFiles):
        return files.column(name)
    try:
        return (
            None
            if name == "key"
            else Coded.of(identity_of(one) if name is None else getattr(one, name) for one in files)
        )
    except (AttributeError, TypeError):
        return None
