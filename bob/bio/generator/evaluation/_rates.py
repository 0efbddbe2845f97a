"""Error rates. A threshold accepts the scores at or above it, so tied scores always share their fate."""

import functools
import numbers

import numpy as np

from .._base.nested import Array, Ints

#: The score of a trial that could not be scored.
REJECTED = -np.inf
# InsightFace tries these squared distances of unit vectors.
_DISTANCES = np.arange(0, 4, 0.01)
_ROUNDING = 1e-5


class TooFewTrials(ValueError):
    """The trials cannot show this rate. A report says `in_short` in its place."""

    def __init__(self, message: str, in_short: str = "") -> None:
        super().__init__(message)
        self.in_short = in_short


class Roc:
    """The genuine and the impostor scores, each sorted. `names` is what messages call the two kinds."""

    def __init__(self, values: Array, is_genuine: Array, names: tuple[str, str] = ("genuine", "impostor")) -> None:
        self.genuine, self.impostor, self.names = values[is_genuine], values[~is_genuine], names
        for name, scores in zip(names, (self.genuine, self.impostor), strict=True):
            if not len(scores):
                raise TooFewTrials(
                    f"There is no {name} score, so there are no error rates. Check the labels.", f"no {name} score"
                )
            scores.sort()

    @functools.cached_property
    def corners(self) -> tuple[Array, Array]:
        """The FAR and the FRR at each corner of the curve, from accepting all trials to accepting none."""
        # Between two genuine scores only the FAR changes, so the curve bends only at those.
        distinct = np.unique(self.genuine)

        def share_rejected(scores: Array) -> Array:
            below, up_to = np.searchsorted(scores, distinct, "left"), np.searchsorted(scores, distinct, "right")
            return np.concatenate([[0], np.stack([below, up_to], axis=1).ravel(), [len(scores)]]) / len(scores)

        return 1 - share_rejected(self.impostor), share_rejected(self.genuine)

    def eer(self) -> float:
        far, frr = self.corners
        return float(np.interp(0, frr - far, frr))

    def tar_at(self, far: float) -> float:
        impostors = len(self.impostor)
        allowed = _errors_allowed("far", far, impostors)
        if far and not allowed:
            raise TooFewTrials(
                f"{impostors:,} impostor trials are too few to show a FAR of {far:g}. "
                f"The least that they show is {1 / impostors:.3g}.",
                "too few impostors",
            )
        if allowed == impostors:
            return 1.0
        rejected = np.searchsorted(self.genuine, self.impostor[-allowed - 1], "right")
        return float((len(self.genuine) - rejected) / len(self.genuine))

    def min_dcf(self, p_target: float, c_miss: float, c_fa: float) -> float:
        if not (0 < p_target < 1 and c_miss > 0 and c_fa > 0):
            raise ValueError(
                f"p_target={p_target!r}, c_miss={c_miss!r} and c_fa={c_fa!r} are not valid. Use a probability between "
                "0 and 1, such as 0.01, and costs above 0."
            )
        far, frr = self.corners
        miss, false_accept = c_miss * p_target, c_fa * (1 - p_target)
        return float((miss * frr + false_accept * far).min() / min(miss, false_accept))

    def eer_threshold(self) -> float:
        """As in bob.measure: the midpoint of two scores at which FAR and FRR are closest, and of several the last."""
        thresholds = _midpoints(np.concatenate([self.genuine, self.impostor]))
        misses = np.searchsorted(self.genuine, thresholds)
        false_accepts = len(self.impostor) - np.searchsorted(self.impostor, thresholds)
        gaps = np.abs(misses * len(self.impostor) - false_accepts * len(self.genuine))
        return float(thresholds[gaps == gaps.min()][-1])

    def frr_threshold(self, name: str, frr: float) -> float:
        """The highest threshold that rejects at most this share of the genuine trials."""
        allowed = _errors_allowed(name, frr, len(self.genuine))
        threshold = self.genuine[allowed] if allowed < len(self.genuine) else np.inf
        if threshold == REJECTED:
            raise ValueError(f"No threshold gives {name}={frr!r}: more {self.names[0]} files than that have no score.")
        return float(threshold)


def _errors_allowed(name: str, rate: float, trials: int) -> int:
    if not isinstance(rate, numbers.Real) or not 0 <= rate <= 1:
        raise ValueError(f"{name}={rate!r} is not valid. Use a fraction from 0 to 1, such as 0.001.")
    # Rounding down would make 28 of 0.29 * 100.
    nearest = round(rate * trials)
    return nearest if nearest / trials <= rate else nearest - 1


def _midpoints(values: Array) -> Array:
    """A threshold for each way to cut the scores that accepts some. None accepts a trial that was not scored."""
    distinct = np.unique(values[values > REJECTED]).astype(np.float64)
    if not len(distinct):
        raise TooFewTrials("No trial has a score, so there is no threshold.", "no scores")
    between = distinct[:-1] / 2 + distinct[1:] / 2
    return np.concatenate([distinct[:1], np.where(between > distinct[:-1], between, distinct[1:])])


def fold_accuracies(values: Array, is_genuine: Array, folds: Ints) -> Array:
    """Each fold's accuracy, at the strictest of the thresholds that are best for all other folds."""
    values = values.astype(np.float64)
    # A trial is accepted if its distance is below a limit. So the limits are in the order of their strictness.
    if (np.abs(values[values > REJECTED]) <= 1 + _ROUNDING).all():
        distances, limits = np.maximum(2 - 2 * values, 0), _DISTANCES
    else:
        distances, limits = -values, np.nextafter(-_midpoints(values)[::-1], np.inf)
    members = [folds == fold for fold in np.unique(folds)]

    def correct_in(trials: Array) -> Array:
        genuine, impostor = np.sort(distances[trials & is_genuine]), np.sort(distances[trials & ~is_genuine])
        return np.searchsorted(genuine, limits) + len(impostor) - np.searchsorted(impostor, limits)

    correct = np.array([correct_in(trials) for trials in members])
    best = (correct.sum(axis=0) - correct).argmax(axis=1)
    return correct[np.arange(len(best)), best] / [trials.sum() for trials in members]


def ranks_of_mates(values: Array, is_genuine: Array, probes: Ints) -> Array:
    """For each probe that has a genuine trial, the rank of the best one. An impostor that ties comes before it."""
    count = probes.max() + 1
    best = np.full(count, REJECTED, values.dtype)
    np.maximum.at(best, probes[is_genuine], values[is_genuine])
    has_mate = np.bincount(probes[is_genuine], minlength=count) > 0
    has_rival = np.bincount(probes[~is_genuine], minlength=count) > 0
    if not has_mate.any() or not has_rival[has_mate].all():
        raise TooFewTrials(
            "A rank needs probes that each meet a reference of their own identity, and some of others. These trials "
            "do not. Compare all with all: Trials(database, references, probes).",
            "no gallery",
        )
    ranks = 1 + np.bincount(probes[~is_genuine & (values >= best[probes])], minlength=count)
    return np.where(best == REJECTED, np.inf, ranks)[has_mate]
