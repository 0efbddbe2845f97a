"""The scores of verification and identification."""

import functools
import numbers
import types
from typing import Any, Self

import numpy as np

from .._base.checks import whole_number
from .._base.columns import Coded
from .._base.nested import Array
from .._catalog.entries import PathLike
from .._catalog.labels import By
from ._outputs import as_numbers
from ._plot import save_plot
from ._rates import Roc, TooFewTrials, fold_accuracies, ranks_of_mates
from ._report import Row, groups_in, percent, rejection_notes, report_of
from ._score_files import read_scores, write_scores
from ._templates import MIXED, Side, Templates, in_common_codes

_PREFIXES = "bio_ref_", "probe_"
_KINDS = "genuine", "impostor"


class Scores:
    """A score for each trial, where higher means more alike. All rates are fractions.

    :param values: The scores. Minus infinity stands for a trial that could not be scored, and counts as rejected.
    :param is_genuine: For each trial, whether both sides are of one identity: booleans, or 1 and 0 (or -1).
    :param folds: For :meth:`accuracy`: each trial's fold, or a number of consecutive folds.
    """

    def __init__(self, values: Any, is_genuine: Any, folds: Any = None) -> None:
        #: The scores, in the order of the trials.
        self.values = as_numbers(values)
        #: For each trial, whether it is genuine.
        self.is_genuine = _as_truths(is_genuine)
        #: Each trial's fold, or ``None``.
        self.folds = _as_folds(folds, self.values.size)
        shapes = [array.shape for array in (self.values, self.is_genuine, self.folds) if array is not None]
        if len(set(shapes)) > 1 or self.values.ndim != 1 or not len(self.values):
            raise ValueError(f"Give one score, label and fold for each trial. These have the shapes {shapes}.")
        if not self.values.max() < np.inf:
            trial = np.argmin(self.values < np.inf)
            raise ValueError(
                f"The score of trial {trial} is {self.values[trial]}. Mend what gave it, or count that trial as "
                "rejected with the score -inf."
            )
        # These are known where the scores come from trials, or from a file.
        self._sides: tuple[Side, Side] | None = None
        self._notes: list[str] = []

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<Scores of {len(self):,} trials, of which {self.is_genuine.sum():,} are genuine>"

    def eer(self) -> float:
        """The equal error rate, on the ROC with its corners joined by straight lines."""
        return self._roc.eer()

    def tar_at(self, far: float) -> float:
        """The highest true accept rate whose FAR is not above ``far``. It needs ``1 / far`` impostor trials."""
        return self._roc.tar_at(far)

    def min_dcf(self, p_target: float, c_miss: float = 1, c_fa: float = 1) -> float:
        """The least detection cost, divided by that of accepting or rejecting all trials, whichever is less."""
        return self._roc.min_dcf(p_target, c_miss, c_fa)

    def accuracy(self) -> tuple[float, float]:
        """The mean and the standard deviation of the folds' accuracies, each at the best threshold for the others."""
        if self.folds is None or len(np.unique(self.folds)) < 2:
            raise TooFewTrials(
                "The accuracy needs two or more folds, as each takes its threshold from the others. For ten "
                "consecutive ones, use Scores(scores.values, scores.is_genuine, folds=10).",
                "too few folds",
            )
        _ = self._roc  # It refuses trials that are all of one kind.
        accuracies = fold_accuracies(self.values, self.is_genuine, self.folds)
        return float(accuracies.mean()), float(accuracies.std())

    def rank(self, k: int = 1) -> float:
        """The share of the probes that have a genuine reference among their ``k`` best, of those that have one."""
        return float((self._ranks <= whole_number("k", k)).mean())

    def report(self, by: By = None) -> str:
        """The counts and the rates, as a table.

        :param by: An attribute of the files, or ``by(file)``. Each of its values gets a column.
        """
        rows: dict[str, Row] = {
            "Genuine trials": lambda scores: f"{scores.is_genuine.sum():,}",
            "Impostor trials": lambda scores: f"{(~scores.is_genuine).sum():,}",
        }
        if self.folds is not None:
            rows[f"Accuracy, {len(np.unique(self.folds))} folds"] = _accuracy_cell
        rows["EER"] = lambda scores: percent(scores.eer())
        for prior in (0.01, 0.05):
            rows[f"minDCF at P {prior}"] = functools.partial(_cost_cell, prior)
        # The last row is the first that the trials cannot show.
        for power in range(1, min(6, len(str((~self.is_genuine).sum()))) + 1):
            rows[f"TAR at FAR 1e-{power}"] = functools.partial(_tar_cell, float(f"1e-{power}"))
        if self._has_gallery():
            rows["Probes with a mate"] = lambda scores: f"{len(_with_gallery(scores)._ranks):,}"
            rows["Rank 1"] = lambda scores: percent(_with_gallery(scores).rank(1))
        groups = [] if by is None else [(title, self._part(mask)) for title, mask in groups_in(self._classes(by))]
        return report_of(rows, [("all", self), *groups], self._all_notes())

    def plot(self, path: PathLike) -> None:
        """Draw the DET curve and both histograms into a file, such as a PNG or a PDF. It needs the extra ``plots``."""
        save_plot(path, self._roc, ("False accepts", "False rejects"), self._all_notes())

    def save(self, path: PathLike) -> None:
        """Write Bob's CSV. ``bob bio metrics`` reads it if its name ends in ``.csv``."""
        columns = {f"{prefix}subject_id": one for prefix, one in zip(_PREFIXES, self._identities(), strict=True)}
        for prefix, side in zip(_PREFIXES, self._sides or (), strict=False):
            described = {"template_id": side.templates.names, **side.templates.attributes()}
            columns |= {prefix + name: side.column(values) for name, values in described.items()}
        if self.folds is not None:
            columns["fold"] = Coded.of(self.folds.tolist())
        write_scores(path, columns, self.values)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read Bob's CSV. A score of ``nan`` is a failure to acquire, which counts as rejected."""
        values, is_genuine, folds = [], [], []
        # For either side, the number of each distinct row of its cells, and that number for each trial.
        described: tuple[dict[Any, int], ...] = {}, {}
        numbers: tuple[list[int], ...] = [], []
        for where, cells, score in read_scores(path, [f"{prefix}subject_id" for prefix in _PREFIXES]):
            values.append(score)
            is_genuine.append(cells["bio_ref_subject_id"] == cells["probe_subject_id"])
            if "fold" in cells:
                if not cells["fold"]:
                    raise ValueError(f"{where}: its 'fold' is empty. Fill it in.")
                folds.append(cells["fold"])
            for prefix, seen, of_trials in zip(_PREFIXES, described, numbers, strict=True):
                own = tuple(pair for pair in cells.items() if pair[0].startswith(prefix))
                of_trials.append(seen.setdefault(own, len(seen)))
        scores = cls(values, is_genuine, Coded.of(folds).codes if folds else None)
        references, probes = map(_loaded_side, _PREFIXES, described, numbers)
        scores._sides = references, probes
        return scores

    @functools.cached_property
    def _roc(self) -> Roc:
        return Roc(self.values, self.is_genuine, _KINDS)

    def _all_notes(self) -> list[str]:
        return self._notes + rejection_notes(self.values, self.is_genuine, _KINDS)

    def _part(self, trials: Array) -> "Scores":
        part = Scores(self.values[trials], self.is_genuine[trials], None if self.folds is None else self.folds[trials])
        if self._sides is not None:
            references, probes = (side._replace(numbers=side.numbers[trials]) for side in self._sides)
            part._sides = references, probes
        return part

    @functools.cached_property
    def _pairs(self) -> tuple[Array, Array] | None:
        """A number for each trial's reference and probe. A template that is on both sides has the same on both."""
        if self._sides is None or not all(all(side.templates.names) for side in self._sides):
            return None
        return in_common_codes(*(side.column(side.templates.names) for side in self._sides))[1:]

    def _is_each_with_each(self) -> bool:
        """Whether the trials are all pairs of one set of templates, each pair once. Then all templates are probes."""
        assert self._pairs is not None
        references, probes = map(_count_distinct, self._pairs)
        fits = references == probes and len(self) == probes * (probes + 1) // 2
        return fits and _count_distinct(np.concatenate(self._pairs)) == probes + 1

    def _has_gallery(self) -> bool:
        """Whether each probe meets all references, but for itself. Only then does a report show a rank."""
        if self._pairs is None:
            return False
        references, trials_of_probes = _count_distinct(self._pairs[0]), np.bincount(self._pairs[1])
        return trials_of_probes[trials_of_probes > 0].min() >= max(2, references - 1) or self._is_each_with_each()

    @functools.cached_property
    def _ranks(self) -> Array:
        if self._pairs is None:
            raise ValueError("A rank needs each trial's probe. Use Trials.score, or a file with both template_ids.")
        if self._is_each_with_each():
            probes = np.concatenate(self._pairs).astype(int)
            return ranks_of_mates(np.tile(self.values, 2), np.tile(self.is_genuine, 2), probes)
        return ranks_of_mates(self.values, self.is_genuine, self._pairs[1].astype(int))

    def _classes(self, by: By) -> Coded:
        """For each trial, the value that both sides have. If all references have one value, the probe's counts."""
        if self._sides is None:
            raise ValueError("These scores know no files, so they have no attributes. Use Trials.score.")
        values, references, probes = in_common_codes(*(one.column(one.templates.classes(by)) for one in self._sides))
        if list(values) == [None]:
            known = dict.fromkeys(name for side in self._sides for name in side.templates.attributes())
            raise ValueError(f"No file has a value for by={by!r}. Their attributes: {', '.join(known) or 'none'}.")
        if references.min() == references.max():
            return Coded(values, probes)
        values = list(dict.fromkeys([*values, MIXED]))
        return Coded(values, np.where(references == probes, probes.astype(np.int32), values.index(MIXED)))

    def _identities(self) -> tuple[Coded, Coded]:
        """Bob tells a genuine trial by its identities. Where those are unknown or say otherwise, two stand in."""
        if self._sides is not None:
            references, probes = (side.column(side.templates.identities()) for side in self._sides)
            values, reference_codes, probe_codes = in_common_codes(references, probes)
            if all(values) and np.array_equal(reference_codes == probe_codes, self.is_genuine):
                return references, probes
        stand_ins = "other", "claimed"
        return Coded(stand_ins, np.ones(len(self), np.uint8)), Coded(stand_ins, self.is_genuine.astype(np.uint8))


def _as_truths(labels: Any) -> Array:
    array = np.asarray(labels.cpu() if hasattr(labels, "detach") else labels)
    if array.dtype == bool:
        return array
    if array.dtype.kind not in "iuf" or not any(np.isin(array, [1, other]).all() for other in (0, -1)):
        found = list(dict.fromkeys(array.ravel().tolist()))[:4]
        raise ValueError(f"is_genuine holds values such as {found}. Use booleans, or 1 for genuine and 0 for the rest.")
    return array == 1


def _as_folds(folds: Any, trials: int) -> Array | None:
    if not isinstance(folds, numbers.Number):
        return None if folds is None else np.asarray(folds)
    if whole_number("folds", folds, 2) > trials:
        raise ValueError(f"folds={folds!r} is more than the {trials} trials.")
    return consecutive_folds(trials, int(folds))  # type: ignore[call-overload]


def consecutive_folds(trials: int, count: int) -> Array:
    """As scikit-learn's `KFold` makes them: the first ones are longer."""
    return np.repeat(np.arange(count), trials // count + (np.arange(count) < trials % count))


def _loaded_side(prefix: str, described: dict[Any, int], numbers: list[int]) -> Side:
    rows = [{name.removeprefix(prefix): cell for name, cell in pairs} for pairs in described]
    names = [row.get("template_id") or row.get("key", "") for row in rows]
    files = [types.SimpleNamespace(**{"key": name, **row}) for name, row in zip(names, rows, strict=True)]
    return Side(Templates.of_single_files(names, files), np.array(numbers))


def _count_distinct(numbers: Array) -> int:
    return int(np.count_nonzero(np.bincount(numbers)))


def _with_gallery(scores: Scores) -> Scores:
    if not scores._has_gallery():
        raise TooFewTrials("The probes of this group meet different references.", "no gallery")
    return scores


def _accuracy_cell(scores: Scores) -> str:
    return " +- ".join(map(percent, scores.accuracy()))


def _cost_cell(prior: float, scores: Scores) -> str:
    return f"{scores.min_dcf(prior):.4f}"


def _tar_cell(far: float, scores: Scores) -> str:
    return percent(scores.tar_at(far))
