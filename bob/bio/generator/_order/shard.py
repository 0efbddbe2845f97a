"""Shares of an epoch, for ranks and for their workers."""

import dataclasses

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


@dataclasses.dataclass(frozen=True)
class Part:
    """Who runs a pass: a worker of a rank."""

    rank: int = 0
    ranks: int = 1
    remainder: str = "pad"
    worker: int = 0
    workers: int = 1
    batch_size: int | None = None  # set where workers take turns, a whole batch each

    @property
    def equal_ranks(self) -> bool:
        return self.ranks > 1 and self.remainder != "keep"

    def rank_span(self, total: int, run_length: int = 1) -> range:
        """This rank's stretch of the epoch's `total` records. Padding runs past `total`, and wraps around."""
        if self.remainder == "keep":
            return _share(range(total), self.rank, self.ranks, run_length)
        length = total // self.ranks if self.remainder == "drop" else -(-total // self.ranks)
        start = self.rank * -(-length // run_length) * run_length
        return range(start, start + length)

    def span(self, total: int, run_length: int = 1) -> range:
        return _share(self.rank_span(total, run_length), self.worker, self.workers, self.batch_size or run_length)


def _share(span: range, taker: int, takers: int, unit: int) -> range:
    """As many units as dealing them out in turn would give `taker`, but in one stretch.

    A short last unit goes to the taker whose turn is last, so it is also the last to arrive.
    """
    units, rest = divmod(len(span), unit)
    each, extra = divmod(units, takers)

    def start(of: int) -> int:
        return (of * each + min(of, extra)) * unit + (rest if of > extra else 0)

    return span[start(taker) : start(taker + 1)]
