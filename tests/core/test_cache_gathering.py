"""Cached records that go into batches many at once."""

import gc
import os
import shutil
import types
import weakref

import numpy as np
import pytest
from media import make_images, picture, shown
from PIL import Image
from streams import exact, unbatched

from bob.bio.generator import BioGenerator, Cache, FolderDatabase, LoadError, LoadImage
from bob.bio.generator._cache.reader import CachedReader
from bob.bio.generator.generator import stream_of


def files_shown(gen):
    return [shown(data)[0] for data, _, _ in unbatched(gen.batches(2))]


@pytest.fixture
def looked_up(monkeypatch):
    """The keys of the files whose fingerprint the cache takes to find an entry."""
    keys, entry = [], CachedReader.entry
    monkeypatch.setattr(CachedReader, "entry", lambda self, item: keys.append(item.key) or entry(self, item))
    return keys


def warmed(database, files, cache):
    gen = BioGenerator(database, files, LoadImage(), cache=cache)
    assert files_shown(gen) == files_shown(gen) == list(range(len(files)))
    return gen


def test_each_pass_notices_a_changed_and_a_missing_image_by_its_status_alone(tmp_path, looked_up):
    database = make_images(tmp_path / "images", 5, identities=1)
    gen = warmed(database, database.objects(), tmp_path / "cache")
    looked_up.clear()
    assert (files_shown(gen), looked_up) == ([0, 1, 2, 3, 4], [])
    Image.fromarray(picture(0, 9)).save(tmp_path / "images/id0/i002.png")
    for _ in range(3):
        assert files_shown(gen) == [0, 1, 9, 3, 4]
    assert set(looked_up) == {b"id0/i002"}
    os.unlink(tmp_path / "images/id0/i003.png")
    with pytest.raises(LoadError, match="i003"):
        files_shown(gen)


def test_the_members_of_an_archive_need_no_new_fingerprint(tmp_path, looked_up):
    make_images(tmp_path / "images", 4, identities=2)
    database = FolderDatabase(shutil.make_archive(tmp_path / "images", "zip", tmp_path / "images"))
    gen = warmed(database, database.objects(), tmp_path / "cache")
    looked_up.clear()
    assert (files_shown(gen), looked_up) == ([0, 1, 2, 3], [])


def test_another_directory_is_noticed(tmp_path):
    make_images(tmp_path / "one", 3, identities=1)
    shutil.copytree(tmp_path / "one", tmp_path / "other")
    Image.fromarray(picture(0, 9)).save(tmp_path / "other/id0/i001.png")
    database = types.SimpleNamespace(original_directory=str(tmp_path / "one"))
    gen = warmed(database, [f"id0/i00{file}.png" for file in range(3)], tmp_path / "cache")
    database.original_directory = str(tmp_path / "other")
    for _ in range(3):
        assert files_shown(gen) == [0, 9, 2]


def test_a_deleted_cache_is_filled_again(tmp_path):
    database = make_images(tmp_path / "images", 4)
    gen = warmed(database, database.objects(), tmp_path / "cache")
    shutil.rmtree(tmp_path / "cache")
    for _ in range(3):
        assert files_shown(gen) == [0, 1, 2, 3]
    assert list(tmp_path.glob("cache/*.bgdata"))


def test_a_dropped_generator_lets_go_of_the_cache_at_once(tmp_path):
    database = make_images(tmp_path / "images", 4)
    gen = warmed(database, database.objects(), tmp_path / "cache")
    store = weakref.ref(stream_of(gen).job.cache.store)
    gc.disable()
    try:
        del gen
        assert store() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("seed", range(6))
def test_batches_and_states_equal_those_without_a_cache(tmp_path, seed):
    random = np.random.default_rng(seed)
    lengths, size = random.integers(1, 30, 7), int(random.integers(1, 9))

    def load(database, name):
        records = [np.full((2, 3), 100 * int(name) + number) for number in range(lengths[int(name)])]
        return [{"a": record, "b": record[0] / 2} for record in records] if seed % 2 else records

    def make(files, **options):
        shuffle = (False, "uniform", True)[seed % 3]
        names, options = list(map(str, files)), {"frame_keys": True, "memory": 1 << 16, **options}
        return BioGenerator(None, names, load, int, True, shuffle=shuffle, **options)

    def steps(gen):
        for data, labels, keys in gen.batches(size, drop_last=seed > 3):
            parts = data.values() if seed % 2 else [data]
            yield [exact(zip(part, labels, keys, strict=True)) for part in parts], gen.state_dict()

    for files in (range(3), range(3, 7)):  # Two writers make two segments.
        list(make(files, cache=Cache(tmp_path, 1))())
    assert list(steps(make(range(7), cache=Cache(tmp_path, 1)))) == list(steps(make(range(7))))
