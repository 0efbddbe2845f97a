"""Shares of an epoch for ranks."""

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
        so that all ranks are equally long. ``"keep"`` gives each record once, in whole batches. By default a shuffled
        pass pads. An unshuffled one gives each record once, and shortens a last batch so that all ranks take equally
        many steps.
    """

    rank: int | None = None
    world_size: int | None = None
    remainder: str | None = None

    def __post_init__(self) -> None:
        if self.remainder is not None:
            one_of("remainder", self.remainder, ("pad", "drop", "keep"))
        object.__setattr__(self, "rank", optional_number("rank", self.rank, 0))
        object.__setattr__(self, "world_size", optional_number("world_size", self.world_size))
        if (self.rank is None) != (self.world_size is None):
            raise ValueError("Give Shard both rank and world_size, or neither.")
        if self.rank is not None and self.world_size is not None and self.rank >= self.world_size:
            raise ValueError(f"rank={self.rank} is out of range. Use 0 to {self.world_size - 1}.")


class Layout(NamedTuple):
    """How an epoch is split among ranks."""

    ranks: int = 1
    #: One of `Shard`'s, or "shorten". That has the shares of "keep", and ends all ranks' batches at the same positions.
    remainder: str = "pad"

    @classmethod
    def of(cls, ranks: int, remainder: str | None) -> "Layout":
        """One rank has no remainder. It gets the default, so that layouts which split alike are equal."""
        return cls(ranks, remainder if remainder and ranks > 1 else "pad")

    @property
    def has_equal_ranks(self) -> bool:
        """Whether there are several ranks, which must all have the same number of records."""
        return self.ranks > 1 and self.remainder in ("pad", "drop")

    def rank_length(self, total: int) -> int:
        """The length of each of the equally long ranks."""
        return total // self.ranks if self.remainder == "drop" else -(-total // self.ranks)

    def rank_span(self, rank: int, total: int, run_length: int) -> range:
        """A rank's places among an epoch's `total`. Padding makes the last span run past `total`."""
        if not self.has_equal_ranks:
            return share(range(total), rank, self.ranks, run_length)
        length = self.rank_length(total)
        length_in_whole_runs = -(-length // run_length) * run_length
        start = rank * length_in_whole_runs
        return range(start, start + length)


class RankShard(NamedTuple):
    """Who runs a pass: one rank of a layout."""

    layout: Layout = Layout()
    rank: int = 0


def share(span: range, taker: int, takers: int, unit: int) -> range:
    """As many units as `taker` would get if they were dealt out in turn, but in one piece.

    A short last unit goes to the taker whose turn is last, so the first taker's share is the longest.
    """
    units, short_unit = divmod(len(span), unit)
    each, extra = divmod(units, takers)

    def start(of: int) -> int:
        return (of * each + min(of, extra)) * unit + (short_unit if of > extra else 0)

    return span[start(taker) : start(taker + 1)]
