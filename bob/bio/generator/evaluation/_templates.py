"""Templates: the files that stand together for one side of a trial."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.columns import Coded
from .._base.nested import Array, Ints
from .._catalog.biofiles import attributes, identity_of, keys_of
from .._catalog.catalog import KeyClash
from .._catalog.cells import as_identity
from .._catalog.domains import IDENTITIES
from .._catalog.labels import By, class_of
from .._catalog.origin import Item

#: The value of an attribute in which a template's files, or a trial's two sides, differ.
MIXED = "mixed"
_NO_ATTRIBUTES = {*IDENTITIES, "template_id", "key", "path", "filename", "score"}


class Templates(NamedTuple):
    """Template i has the files `members[bounds[i] : bounds[i + 1]]`, which count by their `weights`."""

    names: Sequence[str]
    files: Sequence[Any]
    members: Ints
    bounds: Ints
    weights: Array

    @classmethod
    def of_single_files(cls, names: Sequence[str], files: Sequence[Any]) -> "Templates":
        return cls(names, files, np.arange(len(files)), np.arange(len(files) + 1), np.ones(len(files)))

    def common(self, of_files: Sequence[Any]) -> list[Any]:
        """For each template, the value that all its files have."""
        values, codes = Coded.of(of_files)
        least, most = (extreme.reduceat(codes[self.members], self.bounds[:-1]) for extreme in (np.minimum, np.maximum))
        return [values[low] if low == high else MIXED for low, high in zip(least.tolist(), most.tolist(), strict=True)]

    def identities(self) -> list[str | None]:
        return self.common([None if (one := identity_of(file)) is None else as_identity(one) for file in self.files])

    def attributes(self) -> dict[str, list[Any]]:
        """The files' texts and numbers, such as a gender."""
        found = [{name: value for name, value in attributes(file).items() if _is_plain(value)} for file in self.files]
        names = dict.fromkeys(name for one in found for name in one if name not in _NO_ATTRIBUTES and name[0] != "_")
        return {name: self.common([one.get(name) for one in found]) for name in names}

    def classes(self, by: By) -> list[Any]:
        """`None` where the files lack the attribute, as references may lack one that describes the probes."""
        return self.common([_class_or_none(file, by) for file in self.files])


class Side(NamedTuple):
    """The references or the probes: for each trial, the number of its template."""

    templates: Templates
    numbers: Array

    def column(self, of_templates: Sequence[Any]) -> Coded:
        """A value for each trial."""
        values, codes = Coded.of(of_templates)
        return Coded(values, codes[self.numbers])


def in_common_codes(first: Coded, second: Coded) -> tuple[Sequence[Any], Array, Array]:
    """The values of two columns, and the codes of each, which can then be compared."""
    values, codes = Coded.joining([first, second])
    return values, codes[: len(first.codes)], codes[len(first.codes) :]


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | np.generic)


def _class_or_none(file: Any, by: By) -> Any:
    with contextlib.nullcontext() if callable(by) else contextlib.suppress(ValueError):
        return class_of(file, by)
    return None


def distinct_files(database: Any, files: Sequence[Any]) -> tuple[Sequence[Any], Coded]:
    """Each file once. The column has those files' keys as its values, and a row for each of `files`."""
    keys = Coded.of(key.decode("utf-8", "surrogateescape") for key in keys_of(files, range(len(files))))
    if len(keys.values) == len(files):
        return files, keys
    firsts = keys.first_rows()
    for place in np.flatnonzero(firsts[keys.codes] != np.arange(len(files))).tolist():
        first, again = (str(Item(database, files[at])) for at in (int(firsts[keys.codes[place]]), place))
        if first != again:
            raise KeyClash(f"Two files have one key, so their outputs would be mixed: {first} and {again}. Rename one.")
    return [files[place] for place in firsts.tolist()], keys
