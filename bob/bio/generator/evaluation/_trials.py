"""Test protocols: what is compared with what."""

import collections
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._base.checks import whole_number
from .._base.columns import Coded
from .._base.nested import Array
from .._catalog.biofiles import attributes, flatten, is_path, name_of
from .._catalog.entries import PathLike
from .._catalog.origin import Item
from .._storage.trees import local_path
from ._bin import read_bin
from ._cosines import cohort_statistics, cosines, embeddings_in, pooled
from ._ijb import read_ijb
from ._outputs import Outputs, key_as_text, rows_for
from ._pair_lists import PairList, read_labelled_pairs, read_lfw
from ._rates import REJECTED
from ._scores import Scores, consecutive_folds
from ._templates import MIXED, Side, Templates, distinct_files

_BIN_FOLDS = 10
# Past this, scores are computed in single precision, in half the time and memory.
_MOST_DOUBLE_TRIALS = 1 << 22


class Trials:
    """What is compared with what. This constructor compares all with all, by identity, and never a file with itself.

    :param database: The files' database.
    :param references: Files, or Bob's ``SampleSet``\\ s. The embeddings of a set's samples are averaged.
    :param probes: The same. Default: each two references are compared once.
    """

    #: The database, for a :class:`.BioGenerator` or a data set.
    database: Any
    #: The files that need an output, each once.
    files: Sequence[Any]

    def __init__(self, database: Any, references: Iterable[Any], probes: Iterable[Any] | None = None) -> None:
        enrolled = _distinct_sets(database, references, "references")
        probing = [] if probes is None else _distinct_sets(database, probes, "probes")
        templates = _templates_of(database, enrolled + probing)
        is_compared = ~_share_a_file(templates, len(enrolled), first_probe=0 if probes is None else len(enrolled))
        if probes is None:
            pairs = np.argwhere(np.triu(is_compared))
        else:
            pairs = np.argwhere(is_compared)[:, ::-1] + (0, len(enrolled))
        self._hold(database, templates, pairs, _have_one_identity(templates, pairs))

    def _hold(self, database: Any, templates: Templates, pairs: Array, is_genuine: Array, folds: Any = None) -> None:
        if not len(pairs):
            raise ValueError("There is no trial, because no file is compared with itself. Give two or more files.")
        self.database, self.files = database, templates.files
        self._keys = distinct_files(database, self.files)[1].values
        self._templates, self._is_genuine, self._folds = templates, is_genuine, folds
        self._references, self._probes = (np.ascontiguousarray(numbers, np.int32) for numbers in pairs.T)

    @classmethod
    def _of(cls, *arguments: Any) -> Self:
        trials = cls.__new__(cls)
        trials._hold(*arguments)
        return trials

    @classmethod
    def _of_pairs(cls, listed: PairList, root: Any, annotations: PathLike | None) -> Self:
        database, files, pairs = listed.files_in(root, annotations)
        templates = Templates.of_single_files(list(map(key_as_text, files)), files)
        return cls._of(database, templates, pairs, np.array([pair.is_genuine for pair in listed.pairs]), listed.folds)

    @classmethod
    def from_lfw(cls, pairs: PathLike, root: Any, annotations: PathLike | None = None) -> Self:
        """From a list of LFW, CALFW or CPLFW, with its folds.

        :param root: The images' folder, archive or URL. It may also be one of our databases, whose keys then count.
        :param annotations: A local folder of Bob's JSON annotations, laid out as ``root`` is.
        """
        return cls._of_pairs(read_lfw(Path(local_path(pairs))), root, annotations)

    @classmethod
    def from_list(cls, path: PathLike, root: Any, annotations: PathLike | None = None) -> Self:
        """From lines of two files and a label, in VoxCeleb's or Kaldi's order. The rest is as in :meth:`from_lfw`."""
        return cls._of_pairs(read_labelled_pairs(Path(local_path(path))), root, annotations)

    @classmethod
    def from_bin(cls, path: PathLike) -> Self:
        """From one of InsightFace's ``.bin`` files, with ten consecutive folds. It is read without being unpickled."""
        database, pairs, is_genuine = read_bin(path)
        files = database.objects()
        folds = consecutive_folds(len(pairs), _BIN_FOLDS) if len(pairs) >= _BIN_FOLDS else None
        return cls._of(database, Templates.of_single_files([one.key for one in files], files), pairs, is_genuine, folds)

    @classmethod
    def from_ijb(cls, folder: PathLike) -> Self:
        """From IJB-B's or IJB-C's folder, archive or URL, which holds ``meta`` and ``loose_crop``.

        The files' annotations are their five landmarks.
        """
        return cls._of(*read_ijb(folder))

    @classmethod
    def from_bob(cls, database: Any, group: str = "dev") -> Self:
        """From the references and the probes of one of Bob's databases. These are the trials that Bob would score."""
        if not (hasattr(database, "references") and hasattr(database, "probes")):
            raise TypeError(
                f"A {type(database).__name__} has no references and probes. Use Trials(database, references, probes), "
                "or wrap an old-style database in Bob's DatabaseConnector."
            )
        references, probes = list(database.references(group)), list(database.probes(group))
        if not references or not probes:
            raise ValueError(f"The group {group!r} has {len(references)} references and {len(probes)} probes.")
        is_compared = np.ones((len(probes), len(references)), bool)
        if not getattr(database, "score_all_vs_all", True):
            names = np.array([str(reference.template_id) for reference in references])
            for row, probe in zip(is_compared, probes, strict=True):
                wanted = list(map(str, probe.references))
                row[:] = np.isin(names, wanted)
                if not wanted or len(set(names[row])) < len(set(wanted)):
                    absent = sorted(set(wanted) - set(names))
                    problem = f"the unknown reference '{absent[0]}'" if absent else "no reference"
                    raise ValueError(f"The probe '{probe.template_id}' is matched with {problem}. Check the protocol.")
        templates = _templates_of(database, references + probes)
        pairs = np.argwhere(is_compared)[:, ::-1] + (0, len(references))
        return cls._of(database, templates, pairs, _have_one_identity(templates, pairs))

    def __len__(self) -> int:
        """The number of trials."""
        return len(self._is_genuine)

    def __repr__(self) -> str:
        return f"<{len(self):,} trials of {len(self.files):,} files>"

    def score(self, outputs: Outputs, *, missing: str = "error", cohort: Any = None, top: int = 300) -> Scores:
        """The cosine of each trial's two templates.

        :param outputs: An embedding for each of :attr:`files`.
        :param missing: For a file with no output: ``"error"``, or ``"reject"`` to reject all trials that it is in.
        :param cohort: The :class:`Outputs`, or an array, of other people's embeddings, for adaptive S-norm.
        :param top: How many of a template's highest scores with the cohort count.
        """
        top, templates = whole_number("top", top, 2), self._templates
        rows = rows_for(outputs, self._keys, missing)
        is_absent = rows < 0
        rows[is_absent] = rows.max()  # Any output will do, as these scores are replaced below.
        dtype = np.float64 if len(self) <= _MOST_DOUBLE_TRIALS else np.float32
        vectors = pooled(templates, embeddings_in(outputs, rows), rows, dtype)
        values = cosines(vectors, self._references, self._probes)
        if cohort is not None:
            means, deviations = cohort_statistics(vectors, cohort, top)
            first, second = ((values - means[side]) / deviations[side] for side in (self._references, self._probes))
            values = (first + second) / 2
        notes = list(outputs.notes)
        if is_absent.any():
            is_incomplete = np.logical_or.reduceat(is_absent[templates.members], templates.bounds[:-1])
            values[is_incomplete[self._references] | is_incomplete[self._probes]] = REJECTED
            example = self._keys[int(is_absent.argmax())]
            notes.append(f"{is_absent.sum():,} of the {len(rows):,} files have no output, such as '{example}'.")
        scores = Scores(values, self._is_genuine.copy(), self._folds)
        scores._sides, scores._notes = (Side(templates, self._references), Side(templates, self._probes)), notes
        return scores


def _distinct_sets(database: Any, given: Iterable[Any], name: str) -> list[Any]:
    """A file or a set that is listed twice would count twice."""
    if is_path(given) or not isinstance(given, Iterable) or not (listed := list(given)):
        raise ValueError(f"{name}={given!r} is not valid. Give a list of files, such as database.objects().")
    distinct: dict[Any, Any] = {}
    for one in listed:
        distinct.setdefault(tuple(str(Item(database, file)) for file in flatten([one])), one)
    return list(distinct.values())


def _templates_of(database: Any, sets: list[Any]) -> Templates:
    """Each of `sets` is one file, or a set of them."""
    members = [flatten([one]) for one in sets]
    if [] in members:
        raise ValueError(f"{sets[members.index([])]!r} holds no sample, so it cannot be compared.")
    files, keys = distinct_files(database, [file for some in members for file in some])
    bounds = np.cumsum([0, *map(len, members)])
    names = [
        str(attributes(one).get("template_id", key_as_text(some[0]))) if some[0] is not one else key_as_text(one)
        for one, some in zip(sets, members, strict=True)
    ]
    return Templates(names, files, keys.codes.astype(np.int64), bounds, np.ones(len(keys.codes)))


def _share_a_file(templates: Templates, references: int, first_probe: int) -> Array:
    """A row for each probe, and a column for each reference. The references are the first templates."""
    owners = np.repeat(np.arange(len(templates.names)), np.diff(templates.bounds)).tolist()
    shares = np.zeros((len(templates.names) - first_probe, references), bool)
    enrolled_in = collections.defaultdict(list)
    for template, file in zip(owners, templates.members.tolist(), strict=True):
        if template < references:
            enrolled_in[file].append(template)
    for template, file in zip(owners, templates.members.tolist(), strict=True):
        if template >= first_probe:
            shares[template - first_probe, enrolled_in.get(file, [])] = True
    return shares


def _have_one_identity(templates: Templates, pairs: Array) -> Array:
    identities = templates.identities()
    for template, identity in enumerate(identities):
        if identity in (None, MIXED):
            file = templates.files[templates.members[templates.bounds[template]]]
            problem = "has no identity" if identity is None else "is in a set of several identities"
            raise ValueError(f"{name_of(file)} {problem}, so its trials have no label. Give it one subject_id.")
    codes = Coded.of(identities).codes
    return codes[pairs[:, 0]] == codes[pairs[:, 1]]
