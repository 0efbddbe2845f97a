"""Splits a list of files into parts that share no identity."""

import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ._base.checks import whole_number
from ._base.columns import Coded
from ._base.nested import Array, Ints
from ._catalog.biofiles import flatten, name_of
from ._catalog.domains import IDENTITIES
from ._catalog.labels import By, classes_of, in_natural_order
from ._catalog.tables import LazyFiles
from ._order.seeds import stable_random

# These two decide the parts, and so must never change.
_MOST_TRIES = 200
_CLOSE_ENOUGH = 0.01


def split(files: Iterable[Any], fractions: Sequence[float], *, by: By = None, seed: int = 0) -> list[Sequence[Any]]:
    """Split ``files`` at random into parts that share no identity, such as a training and a validation set.

    Which part a file goes to does not depend on the order of ``files``. Each part keeps that order, and none is empty.
    The parts are lists, but those of an archive's ``objects()`` make their files on demand as it does.

    :param fractions: Each part's share of the files, such as ``[0.8, 0.2]``. They add up to 1, and are met as closely
        as whole identities allow.
    :param by: An attribute's name, or ``by(biofile)``, whose values the parts must not share. Default: the identity.
    :param seed: Another seed gives other parts.
    """
    shares, seed = _checked_fractions(fractions), whole_number("seed", seed, None)
    if not (by is None or isinstance(by, str) or callable(by)):
        raise TypeError(f"by={by!r} is not valid. Use an attribute's name, or a callable: by(biofile).")
    listed = flatten(files, file_sets=False)
    if not listed:
        raise ValueError("There are no files to split. Check the database's query.")
    classes = classes_of(listed, by)
    _refuse_unusable_classes(listed, classes, by)
    if len(classes.values) < len(shares):
        what = "identities" if by is None else "values of by"
        raise ValueError(
            f"{len(shares)} parts need at least as many {what}, but the files have {len(classes.values)}. "
            "Ask for fewer parts, or split by something else, with by=."
        )
    rank_of = {value: rank for rank, value in enumerate(in_natural_order(classes.values))}
    ranks = np.array([rank_of[value] for value in classes.values])[classes.codes]
    parts = _part_of_each_class(np.bincount(ranks), shares, stable_random("split", seed))[ranks]
    chosen = [np.flatnonzero(parts == part) for part in range(len(shares))]
    return [listed[rows] if isinstance(listed, LazyFiles) else [listed[row] for row in rows] for rows in chosen]


def _checked_fractions(fractions: Any) -> Array:
    shares = list(fractions) if isinstance(fractions, Sequence | np.ndarray) else []
    are_positive = all(isinstance(share, numbers.Real) and float(share) > 0 for share in shares)
    if not are_positive or not math.isclose(sum(shares), 1, abs_tol=1e-6):
        raise ValueError(
            f"fractions={fractions!r} is not valid. Use a number above 0 for each part, which add up to 1, "
            "such as [0.8, 0.2]."
        )
    return np.array(shares, np.float64)


def _refuse_unusable_classes(files: Sequence[Any], classes: Coded, by: By) -> None:
    """A file whose person is unknown could be of anyone in another part."""
    for code, value in enumerate(classes.values):
        is_missing = value != value or (value in (None, "") and by in (None, *IDENTITIES))
        # Such an object is known only by its address, so each process would split in another way.
        is_nameless = type(value).__repr__ is object.__repr__
        if is_missing or is_nameless:
            name = name_of(files[int(np.argmax(classes.codes == code))])
            raise ValueError(
                f"{name} cannot be put in a part, because its {'identity' if by is None else 'value of by'} is "
                f"{value!r}. Give each file a name or a number, or leave that file out."
            )


def _part_of_each_class(sizes: Ints, shares: Array, random: np.random.RandomState) -> Ints:
    """Shuffles the classes and cuts their row. It tries again if a large class lies across a cut.

    It takes the first try that is close enough, because the best of all might be the same for every seed.
    """
    targets = np.cumsum(shares)[:-1] * sizes.sum()
    tolerance = max(np.median(sizes) / 2, _CLOSE_ENOUGH * shares.min() * sizes.sum())
    parts, least_error = np.empty(len(sizes), np.int64), math.inf
    for _ in range(_MOST_TRIES):
        order = random.permutation(len(sizes))
        ends = np.cumsum(sizes[order])
        cuts = _leaving_none_empty(np.searchsorted(ends - sizes[order] / 2, targets), len(sizes))
        if (error := np.abs(ends[cuts - 1] - targets).max(initial=0)) < least_error:
            parts[order], least_error = np.searchsorted(cuts, np.arange(len(sizes)), side="right"), error
        if error <= tolerance:
            break
    return parts


def _leaving_none_empty(cuts: Ints, classes: int) -> Ints:
    """Moves the cuts apart until each part has a class."""
    parts_before = np.arange(1, len(cuts) + 1)
    return np.maximum.accumulate(np.clip(cuts - parts_before, 0, classes - len(cuts) - 1)) + parts_before
