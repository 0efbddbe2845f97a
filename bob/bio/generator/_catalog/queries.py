"""The samples of a database's groups. Bob's `all_samples` is avoided, as it adds cohorts and training sets."""

import re
from collections.abc import Sequence
from typing import Any

from .._base.checks import one_of
from .biofiles import flatten
from .combined import CombinedDatabase
from .entries import Database

_GROUPS = ("train", "world", "dev", "eval")


def samples_of(database: Any, groups: str | Sequence[str] | None) -> Sequence[Any]:
    """Default: the training group, which Bob calls `train` or `world`."""
    if isinstance(database, Database | CombinedDatabase):
        if groups:
            raise ValueError(f"A {type(database).__name__} has no groups. Leave groups out, or set biofiles.")
        return database.objects()
    names = re.findall(r"[^\s,]+", groups) if isinstance(groups, str) else groups
    for name in names or ():
        one_of("groups", name, _GROUPS)
    chosen = dict.fromkeys("train" if name == "world" else name for name in names or ["train"])
    return [sample for group in chosen for sample in flatten(_query(database, group), file_sets=False)]


def _query(database: Any, group: str) -> list[Any]:
    if hasattr(database, "fit_samples") and hasattr(database, "samples"):
        return database.samples(groups=[group])
    if hasattr(database, "background_model_samples"):
        if group == "train":
            return database.background_model_samples()
        return [*database.references(group), *database.probes(group)]
    if hasattr(database, "objects"):
        return database.objects(groups="world" if group == "train" else group)
    raise TypeError(f"database is a {type(database).__name__}, which cannot be asked for its files. Set biofiles.")
