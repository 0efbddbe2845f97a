"""Shares of an epoch, for ranks and for their workers."""

import dataclasses
from typing import NamedTuple

from .._base.checks import one_of, optional_number


@dataclasses.dataclass(frozen=True)
class Shard:
    """This process's share of each epoch, counted in records.

    :param rank: From 0. Left out, it and ``world_size`` come from ``torch.distributed`` if that is running, else
        from the variables ``RANK`` and ``WORLD_SIZE``; with neither, there is one rank.
    :param world_size: The number of ranks.
    :param remainder: For records that do not divide evenly. ``"pad"`` repeats some and ``"drop"`` leaves some out,
        so that all ranks are equally long. ``"keep"``, for evaluation, gives each record exactly once.
    """

    rank: int | None = None
    world_size: int | None = None
    remainder: str = "pad"

    def __post_init__(self) -> None:
        one_of("remainder", self.remainder, ("pad", "drop", "keep"))
        object.__setattr__(self, "rank", optional_number("rank", self.rank, 0))
        object.__setattr__(self, "world_size", optional_number("world_size", self.world_size))
        if (self.rank is None) != (self.world_size is None):
            raise ValueError("Give Shard both rank and world_size, or neither.")
        if self.rank is not None and self.world_size is not None and self.rank >= self.world_size:
            raise ValueError(f"rank={self.rank} is out of range. Use 0 to {self.world_size - 1}.")


class Layout(NamedTuple):
    """How an epoch is split among ranks and their `DataLoader` workers."""

    ranks: int = 1
    remainder: str = "pad"
    workers: int = 1
    #: Set where the workers take turns, a whole batch each.
    batch_size: int | None = None

    @classmethod
    def of(cls, ranks: int, remainder: str | None, workers: int, batch_size: int | None) -> "Layout":
        """What has no effect is set to its default, so that layouts which split alike are equal."""
        return cls(ranks, remainder if remainder and ranks > 1 else "pad", workers, batch_size if workers > 1 else None)

    @property
    def has_equal_ranks(self) -> bool:
        """Whether there are several ranks, which must all take the same number of steps."""
        return self.ranks > 1 and self.remainder != "keep"

    @property
    def splits_by_record(self) -> bool:
        """Whether the shares are counted in records, so that every file must be counted before the first is read."""
        return self.ranks > 1 or self.batch_size is not None

    def rank_length(self, total: int) -> int:
        """The length of each of the equally long ranks."""
        return total // self.ranks if self.remainder == "drop" else -(-total // self.ranks)

    def rank_span(self, rank: int, total: int, run_length: int) -> range:
        """A rank's places among an epoch's `total`. Padding makes the last span run past `total`."""
        if self.remainder == "keep":
            return _share(range(total), rank, self.ranks, run_length)
        length = self.rank_length(total)
        length_in_whole_runs = -(-length // run_length) * run_length
        start = rank * length_in_whole_runs
        return range(start, start + length)

    def worker_span(self, worker: int, rank_span: range, run_length: int) -> range:
        return _share(rank_span, worker, self.workers, self.batch_size or run_length)


class WorkerShard(NamedTuple):
    """Who runs a pass: one worker of one rank. A process without `DataLoader` workers is its own only worker."""

    layout: Layout = Layout()
    rank: int = 0
    worker: int = 0


def _share(span: range, taker: int, takers: int, unit: int) -> range:
    """As many units as `taker` would get if they were dealt out in turn, but in one piece.

    A short last unit goes to the taker whose turn is last, so that it is also the last to arrive.
    """
    units, short_unit = divmod(len(span), unit)
    each, extra = divmod(units, takers)

    def start(of: int) -> int:
        return (of * each + min(of, extra)) * unit + (short_unit if of > extra else 0)

    return span[start(taker) : start(taker + 1)]
