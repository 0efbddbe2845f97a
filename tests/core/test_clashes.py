"""Files of several databases that have the same keys."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from media import make_images

from bob.bio.generator import BioGenerator, FolderDatabase, ManifestDatabase
from bob.bio.generator._catalog import clashes
from bob.bio.generator._catalog.clashes import refuse_shared_keys


@pytest.fixture
def two(tmp_path):
    for name in ("one", "two"):
        make_images(tmp_path / name, 3)
    return FolderDatabase(tmp_path / "one"), FolderDatabase(tmp_path / "two")


def test_the_error_names_both_files(two):
    with pytest.raises(ValueError, match=r"'id0/i000' is both .*one/id0/i000.png.*two/id0/i000.png.*keys: 3"):
        BioGenerator(two[0], two[0].objects() + two[1].objects())


def test_a_file_that_is_listed_twice_is_no_clash(two, tmp_path):
    files = two[0].objects()
    (tmp_path / "m.csv").write_text("path,subject_id\nid0/i000.png,other\n")
    for again in (
        files,
        pickle.loads(pickle.dumps(files)),
        FolderDatabase(tmp_path / "one").objects(),
        ManifestDatabase(tmp_path / "m.csv", tmp_path / "one").objects(),
    ):
        assert len(list(BioGenerator(two[0], files + again)())) == len(files) + len(again)
    refuse_shared_keys(None, files[:1] + two[1].objects()[1:])
    refuse_shared_keys(None, ["a.png", "a.png"])
    refuse_shared_keys(None, [])


def test_samples_without_a_path_are_told_apart_by_their_data():
    def sample(value):
        return SimpleNamespace(key="k", data=np.full(3, value))

    refuse_shared_keys(None, [sample(1), sample(1)])
    with pytest.raises(ValueError, match="same key: 'k'"):
        refuse_shared_keys(None, [sample(1), sample(2)])


def test_the_keys_of_one_database_are_never_made(two, monkeypatch):
    made = []
    monkeypatch.setattr(clashes, "key_of", made.append)
    refuse_shared_keys(two[0], two[0].objects() * 2)
    refuse_shared_keys(None, [SimpleNamespace(key=number) for number in range(9)])
    assert not made
