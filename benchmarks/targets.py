"""Whom our rate is compared with, and whether it meets its target."""

from collections.abc import Iterable
from typing import NamedTuple

OURS = "ours"
BEST = "the best"
FLOOR = "bare decoding"
GATHER = "bare NumPy gather"
#: The most that the trainer's process may spend of all CPU time. More cores cannot shorten that part.
MOST_SERIAL_SHARE = 0.02


class Comparison(NamedTuple):
    """Of a contender's rate with that of the fastest peer whose name contains `rival`, or of all peers for `BEST`.

    Our other contenders and the bare floors are not peers. They count only where `rival` is their whole name.
    """

    rival: str
    target: float | None = None
    contender: str = OURS

    def rivals(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        if self.rival in names:
            return [self.rival]
        peers = [name for name in names if not name.startswith(OURS) and name not in (FLOOR, GATHER)]
        return [name for name in peers if self.rival == BEST or self.rival in name]


class Ratio(NamedTuple):
    """The outcome of a comparison. The verdict is "met", "level" or "missed"."""

    comparison: Comparison
    rival: str
    value: float
    verdict: str


def ratios(results: dict, comparisons: list[Comparison]) -> list[Ratio]:
    """Where two comparisons come to the same pair of loaders, only the first is kept."""
    found: dict[tuple[str, str], Ratio] = {}
    for comparison in comparisons:
        rivals = comparison.rivals(results)
        if rivals and comparison.contender in results:
            best = max(rivals, key=lambda name: results[name]["rate"])
            ours, theirs = results[comparison.contender], results[best]
            ratio = Ratio(comparison, best, ours["rate"] / theirs["rate"], _verdict(ours, theirs, comparison.target))
            found.setdefault((comparison.contender, best), ratio)
    return list(found.values())


def _verdict(ours: dict, theirs: dict, target: float | None) -> str:
    """Short of a target near 1, we are level if our fastest round reaches the rival's slowest."""
    if target is None or ours["rate"] >= target * theirs["rate"]:
        return "met"
    if 1 <= target <= 1.05 and ours["fastest"] >= theirs["slowest"]:
        return "level"
    return "missed"
