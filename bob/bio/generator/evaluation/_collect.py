"""Runs a model over a source, and pools its results by file."""

import contextlib
import functools
import itertools
import operator
import sys
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import flag, one_of, whole_number
from .._base.errors import BioGeneratorError, ShapeError
from .._base.nested import Array
from .._base.progress import progress_bar
from .._catalog.biofiles import key_text
from .._readers.audio import LoadAudio
from .._stream.job import Job
from ._models import Model
from ._outputs import Outputs, as_numbers, check_finite
from ._test_pass import Source, alike_batches, job_for_test, randomness_notes


def _mean(rows: Iterator[Array]) -> Array:
    total, count = next(rows).astype(np.float64), 1
    for row in rows:
        total, count = total + row, count + 1
    return total / count


#: Each takes a file's rows one by one. Only the median holds them, and only until that file ends.
_POOLS: dict[str, Callable[[Iterator[Array]], Any]] = {
    "mean": _mean,
    "max": functools.partial(functools.reduce, np.maximum),
    "median": lambda rows: np.median(list(rows), axis=0),
}


class _Share(NamedTuple):
    """What one rank found for its files. `values` has a row for each, or is `None` if none gave a record."""

    values: Array | None
    is_whole: Array
    notes: list[str]


def collect(
    function: Callable[[Any], Any], source: Any, *, batch_size: int = 256, flip: bool = False, pool: str = "mean"
) -> Outputs:
    """Call ``function(data)`` on all records of ``source``, each once, and return a row for each file.

    :param function: A model, or any function that gives a row for each record of a batch. The torch modules that it
        runs are in eval mode for the time, and no gradients are kept. A module, or its method, gets tensors on the
        module's device.
    :param source: A :class:`.BioGenerator`, which gives arrays, or one of our torch data sets, which gives tensors. Its
        order, labels and epoch play no part. If it is split among torch's ranks, all must call this: they share the
        files, and each gets the whole result.
    :param batch_size: The most records in a batch. Records of different shapes never share one.
    :param flip: Add the result for the mirrored picture.
    :param pool: How the rows of one file's records are joined: ``"mean"``, ``"max"`` or ``"median"``.
    """
    if not callable(function):
        raise TypeError(f"function={function!r} is not valid. Use a model, or a callable: function(data).")
    batch_size, flip = whole_number("batch_size", batch_size), flag("flip", flip)
    one_of("pool", pool, tuple(_POOLS))
    given = Source.of(source)
    files = _first_listings(given.job)
    # Ranks share whole files, so a file's row is the same on any number of them, and no file needs counting.
    rank, ranks = given.rank_and_ranks or (0, 1)
    own, takers = (files[rank::ranks], ranks) if len(files) >= ranks else (files, 1)

    def work() -> _Share:
        with contextlib.closing(Model(function, given.wants_tensors)) as model:
            return _share_of(job_for_test(given.job, own), model, batch_size, flip, pool, shows_progress=not rank)

    return _joined(given.job, files, [work()] if takers == 1 else _on_all_ranks(work, given.job, ranks))


def _first_listings(job: Job) -> list[int]:
    """A file that is listed again counts once."""
    catalog = job.catalog
    if (earlier := catalog.earlier_listings) is None:
        return list(range(len(catalog)))
    for key in set(catalog.keys_of(np.flatnonzero(earlier).tolist())):
        catalog.lookup(key, has_frame=False)  # It raises if that key is of two different files.
    return np.flatnonzero(earlier == 0).tolist()


def _share_of(job: Job, model: Model, batch_size: int, flip: bool, pool: str, shows_progress: bool) -> _Share:
    values, is_whole = None, np.zeros(len(job.catalog), bool)
    with (
        progress_bar("Collecting", len(job.catalog), disable=not shows_progress) as bar,
        contextlib.closing(_rows(job, model, batch_size, flip)) as rows,
    ):
        for file, group in itertools.groupby(rows, operator.itemgetter(0)):
            assert not is_whole[file], "an unshuffled pass gives a file's records together"
            first = next(group)[1]
            if values is None:
                values = np.zeros((len(job.catalog), *first.shape), first.dtype)
            values[file] = _POOLS[pool](itertools.chain([first], (row for _, row in group)))  # noqa: B031
            is_whole[file] = True
            bar.update(file + 1 - bar.n)
    is_whole[job.catalog.stats.skipped()] = False
    return _Share(values, is_whole, randomness_notes(job, int(is_whole.argmax())) if is_whole.any() else [])


def _rows(job: Job, model: Model, batch_size: int, flip: bool) -> Generator[tuple[int, Array], None, None]:
    """The file and the result of each record."""
    shape = None
    with contextlib.closing(alike_batches(job, batch_size)) as batches:
        for files, batch in batches:
            # A function may change its input, and may reuse its output's memory.
            inputs = [batch, _mirrored(batch, job)] if flip else [batch]
            rows = functools.reduce(np.add, (_checked(model(one), len(files)).copy() for one in inputs))
            if rows.shape[1:] != (shape := rows.shape[1:] if shape is None else shape):
                raise ShapeError(
                    f"The output for {job.catalog.item(files[0])} has the shape {rows.shape[1:]}, but the first had "
                    f"{shape}. Pool over the time axis inside the function."
                )
            check_finite(rows, lambda row, files=files: key_text(job.catalog.key(files[row])))
            yield from zip(files, rows, strict=True)


def _checked(result: Any, records: int) -> Array:
    if result is None or isinstance(result, tuple | dict):
        raise TypeError(
            f"The function returned a {type(result).__name__}. Make it return one array, with a row for each record: "
            "lambda data: model(data)[0]."
        )
    rows = as_numbers(result)
    if rows.shape[:1] != (records,):
        raise ShapeError(
            f"The function gave the shape {rows.shape} for a batch of {records}. It must give a row for each record, "
            "so squeeze no axis of the batch."
        )
    return rows


def _mirrored(batch: Any, job: Job) -> Array:
    if not isinstance(batch, np.ndarray) or batch.ndim < 3 or isinstance(job.load_data, LoadAudio):
        raise ValueError("flip needs records that are one picture or clip. Mirror any other inside the function.")
    has_channels_last = batch.ndim > 3 and batch.shape[-1] in (1, 3)
    return np.flip(batch, -2 if has_channels_last else -1).copy("K")


def _on_all_ranks(work: Callable[[], _Share], job: Job, ranks: int) -> list[_Share]:
    """A rank that fails still takes part, as the others would wait for it for ever."""
    distributed = sys.modules["torch.distributed"]
    digests: list[Any] = [None] * ranks
    distributed.all_gather_object(digests, job.catalog.keys_digest)
    if len(set(digests)) > 1:
        raise ValueError("The ranks list different files, or in different orders. Give them all one sorted list.")
    shares: list[Any] = [None] * ranks
    try:
        share = work()
    except Exception as error:
        distributed.all_gather_object(shares, f"{type(error).__name__}: {error}")
        raise
    distributed.all_gather_object(shares, share)
    for rank, share in enumerate(shares):
        if isinstance(share, str):
            raise BioGeneratorError(f"collect failed on rank {rank}. {share}")
    return shares


def _joined(job: Job, files: list[int], shares: list[_Share]) -> Outputs:
    """Of rank r's share, row i belongs to `files[r + i * ranks]`."""
    example = next((share.values for share in shares if share.values is not None), np.zeros(0))
    values = example if len(shares) == 1 else np.zeros((len(files), *example.shape[1:]), example.dtype)
    is_whole = np.zeros(len(files), bool)
    for rank, share in enumerate(shares):
        is_whole[rank :: len(shares)] = share.is_whole
        if share.values is not None and len(shares) > 1:
            values[rank :: len(shares)] = share.values
    for file in itertools.compress(files, ~is_whole):
        job.catalog.stats.note_skipped(file)
    if not is_whole.any():
        raise BioGeneratorError(f"None of the {len(files):,} files loaded whole. Use on_error='raise' to see why.")
    # A file that has lost some of its records gets no row, so that scoring treats it as missing.
    keys = job.catalog.keys_of(list(itertools.compress(files, is_whole)))
    outputs = Outputs(keys, values if is_whole.all() else values[is_whole])
    outputs.notes = list(dict.fromkeys(note for share in shares for note in share.notes))
    return outputs
