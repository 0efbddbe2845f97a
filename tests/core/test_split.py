"""`split`: parts that share no identity."""

import types

import numpy as np
import pytest
from archives import png, write_zip

from bob.bio.generator import CombinedDatabase, FolderDatabase, split
from bob.bio.generator._catalog.entry_table import EntryTable


def files_of(sizes, **attributes):
    return [
        types.SimpleNamespace(key=f"{person}/{number}", subject_id=f"s{person}", session=number, **attributes)
        for person, size in enumerate(sizes)
        for number in range(size)
    ]


def keys_in(parts):
    return [[file.key for file in part] for part in parts]


@pytest.mark.parametrize("seed", range(40))
def test_each_file_is_in_one_part_with_all_of_its_identity_whatever_the_order(seed):
    random = np.random.default_rng(seed)
    fractions = random.dirichlet(np.ones(random.integers(1, 5)) / 2)
    files = files_of(random.choice([1, 2, 5, 60], len(fractions) + random.choice([0, 1, 30])))
    parts = split(files, fractions, seed=seed)
    people = [{file.subject_id for file in part} for part in parts]
    assert len(parts) == len(fractions)
    assert all(parts)
    assert sum(map(len, people)) == len(set().union(*people))
    assert parts == [[file for file in files if file.subject_id in some] for some in people]
    shuffled = split((files[place] for place in random.permutation(len(files))), fractions, seed=seed)
    assert list(map(sorted, keys_in(shuffled))) == list(map(sorted, keys_in(parts)))


def test_sizes_are_close_also_with_a_few_large_identities_and_each_seed_has_its_own_parts():
    assert list(map(len, split(files_of([10] * 40), [0.7, 0.1, 0.2]))) == [280, 40, 80]
    files = files_of([200, 150, 100, *range(1, 6)] + [5] * 107)
    splits = [split(files, [0.8, 0.1, 0.1], seed=seed) for seed in range(10)]
    assert np.abs(np.array([list(map(len, parts)) for parts in splits]) - [800, 100, 100]).max() <= 5
    assert len({str(keys_in(parts)) for parts in splits}) == 10


def test_a_seed_keeps_its_parts():
    """Users publish results on these."""
    parts = split(files_of([1] * 10), [0.6, 0.2, 0.2], seed=1)
    assert [[int(file.subject_id[1:]) for file in part] for part in parts[1:]] == [[2, 5], [1, 3]]


def test_by_an_attribute_or_a_function():
    files = files_of([4] * 5)
    parts = split(files, (0.75, 0.25), by="session")
    assert [len({file.session for file in part}) for part in parts] == [3, 1]
    assert split(files, (0.75, 0.25), by=lambda file: file.session) == parts


def test_lazy_files_stay_lazy_and_split_as_a_list_does(tmp_path, monkeypatch):
    write_zip(tmp_path / "a.zip", {f"{person}/{number}.png": png(0) for person in range(12) for number in range(3)})
    archive = FolderDatabase(tmp_path / "a.zip")
    for files in (archive.objects()[7:], CombinedDatabase({"a": archive, "b": archive}).objects()):
        with monkeypatch.context() as patch:
            patch.setattr(EntryTable, "file", None)
            parts = split(files, [0.5, 0.5])
        assert {type(part) for part in parts} == {type(files)}
        assert keys_in(parts) == keys_in(split(list(files), [0.5, 0.5]))


@pytest.mark.parametrize("fractions", [0.8, [], [0.8], [80, 20], [1, 0], [1.2, -0.2], ["a"], [np.nan, 1], {0.4, 0.6}])
def test_bad_fractions(fractions):
    with pytest.raises(ValueError, match=r"add up to 1, such as \[0.8, 0.2\]"):
        split(files_of([1, 1]), fractions)


@pytest.mark.parametrize(
    ("files", "by", "message"),
    [
        ([], None, "no files"),
        (files_of([9]), None, "2 parts need at least as many identities, but the files have 1"),
        (["a.png", "b.png"], None, "'a.png' has no identity. Set by="),
        ([*files_of([1, 1]), types.SimpleNamespace(key="x", subject_id=None)], None, "'x' has no identity"),
        ([*files_of([1, 1]), types.SimpleNamespace(key="x", subject_id=None)], "subject_id", "'x' cannot be put"),
        (files_of([1, 1], age=float("nan")), "age", "'0/0' cannot be put in a part"),
        (files_of([1, 1]), lambda file: object(), "a name or a number"),
        (files_of([1, 1]), "gender", "has no gender"),
    ],
)
def test_files_that_cannot_be_split(files, by, message):
    with pytest.raises(ValueError, match=message):
        split(files, [0.5, 0.5], by=by)
