"""Files that change get their new records, however well the change hides. Those that only look changed cost little."""

import os
import pickle
import platform
import shutil
import time

import numpy as np
import pytest
from archives import png, record, write_folder, write_recordio, write_tar, write_zip
from media import box, write_json
from streams import unbatched

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    BioGeneratorError,
    Cache,
    FolderDatabase,
    LoadError,
    LoadImage,
    LoadVideo,
    RecordIODatabase,
    TarDatabase,
)
from bob.bio.generator._readers.image import ImageReader
from bob.bio.generator._storage import parts

TIME = (1e9, 1e9)


def pgm(value):
    return b"P5 4 4 255\n" + bytes([value]) * 16


def with_one_time(folder):
    for path in folder.rglob("*"):
        os.utime(path, TIME)
    return folder


def swap(one, other):
    aside = one.with_name("aside")
    for old, new in ((one, aside), (other, one), (aside, other)):
        old.rename(new)


def after_a_tick(path):
    """The clock of change times is coarse."""
    while time.time_ns() < path.stat().st_ctime_ns + 20_000_000:
        time.sleep(0.005)
    return path


def write_over(one, other):
    contents = one.read_bytes(), other.read_bytes()
    for path, content in zip((other, one), contents, strict=True):
        after_a_tick(path).write_bytes(content)
        os.utime(path, TIME)


def swap_folders(one, other):
    """That leaves even the change times of the files as they were."""
    swap(one.parent, other.parent)


def values(gen):
    return {key.decode(): int(data.max()) for data, _, key in unbatched(gen.batches(2))}


def generator_of(database, *arguments, **options):
    return BioGenerator(database, database.objects(), *arguments, threads=1, **options)


@pytest.fixture
def faces(tmp_path):
    return with_one_time(write_folder(tmp_path / "faces", {"ann/1.pgm": pgm(10), "ben/1.pgm": pgm(200)}))


def own_load(database, file):
    return np.frombuffer(file.read_bytes()[-16:], np.uint8)


@pytest.mark.parametrize("change", [swap, write_over, swap_folders])
@pytest.mark.parametrize("load", [None, LoadVideo(), own_load])
def test_the_cache_follows_files_that_keep_their_size_and_time(faces, tmp_path, change, load):
    def make():
        return generator_of(FolderDatabase(faces), load, cache=Cache(tmp_path / "cache", 1))

    gen = make()
    assert values(gen) == values(gen) == {"ann/1": 10, "ben/1": 200}
    change(faces / "ann/1.pgm", faces / "ben/1.pgm")
    assert values(make()) == values(gen) == values(gen) == {"ann/1": 200, "ben/1": 10}


def test_the_cache_follows_annotations_that_are_swapped(faces, tmp_path):
    notes = [tmp_path / f"notes/{name}/1.json" for name in ("ann", "ben")]
    for path, side in zip(notes, (2, 3), strict=True):
        write_json(path, box(0, 0, side, side))
    database = FolderDatabase(faces, with_one_time(tmp_path / "notes"))
    gen = generator_of(database, LoadImage(crop=AnnotationCrop()), cache=tmp_path / "cache")
    assert [len(data) for data, _, _ in gen()] == [2, 3]
    swap(*notes)
    assert [len(data) for data, _, _ in gen()] == [3, 2]


def test_a_file_that_is_replaced_while_it_is_cached_is_not_known_by_its_new_contents(faces, tmp_path):
    def load(database, file):
        data = own_load(database, file)
        if replaces and file.key == "ben/1":
            after_a_tick(faces / "ben/1.pgm").write_bytes(pgm(7))
            os.utime(faces / "ben/1.pgm", TIME)
        return data

    replaces = True
    gen = generator_of(FolderDatabase(faces), load, cache=Cache(tmp_path / "cache", 1, allow_random=True))
    assert values(gen)["ben/1"] == 200
    replaces = False
    assert values(gen)["ben/1"] == 7


def change_mode(root):
    for path in [root] if root.is_file() else root.rglob("*.pgm"):
        after_a_tick(path).chmod(0o640)
    return root


def restore_backup(root):
    backup = root.rename(root.with_name("backup"))
    return (shutil.copy2 if backup.is_file() else shutil.copytree)(backup, root)


def copy_elsewhere(root):
    copy = root.with_stem("copy")
    return shutil.copy(root, copy) if root.is_file() else shutil.copytree(root, copy, copy_function=shutil.copy)


@pytest.mark.parametrize("act", [change_mode, restore_backup, copy_elsewhere])
@pytest.mark.parametrize("is_archive", [False, True])
def test_the_same_bytes_are_not_decoded_again_and_are_read_only_once(faces, tmp_path, monkeypatch, act, is_archive):
    root = write_tar(tmp_path / "faces.tar", {"ann/1.pgm": pgm(10), "ben/1.pgm": pgm(200)}) if is_archive else faces
    expected = values(generator_of(FolderDatabase(root), cache=tmp_path / "cache"))
    root, cache = act(root), shutil.copytree(tmp_path / "cache", tmp_path / "copied cache")
    stored = sorted(cache.iterdir())
    gen = generator_of(FolderDatabase(root), cache=cache)
    monkeypatch.setattr(ImageReader, "open", None)
    assert values(gen) == expected
    monkeypatch.setattr("bob.bio.generator._catalog.fingerprint._contents", None)
    assert values(generator_of(FolderDatabase(root), cache=cache)) == values(gen) == expected
    assert sorted(cache.iterdir()) == stored


def test_a_users_code_runs_again_for_another_folder_but_not_for_another_mode(faces, tmp_path):
    """It may read what lies beside the file."""

    def is_stored_again(root):
        before = set(tmp_path.glob("cache/*"))
        values(generator_of(FolderDatabase(root), own_load, cache=Cache(tmp_path / "cache", 1)))
        return set(tmp_path.glob("cache/*")) != before

    assert is_stored_again(faces)
    assert not is_stored_again(change_mode(faces))
    assert is_stored_again(copy_elsewhere(faces))


@pytest.mark.parametrize("change", [swap, write_over, swap_folders])
def test_counts_follow_files_that_keep_their_size_and_time(tmp_path, change):
    paths = [tmp_path / "data/ann/1.npy", tmp_path / "data/ben/1.npy"]
    for path, shape in zip(paths, [(2, 3, 16, 16), (8, 3, 8, 8)], strict=True):
        path.parent.mkdir(parents=True)
        np.save(path, np.zeros(shape, np.uint8))
    database = FolderDatabase(with_one_time(tmp_path / "data"))

    def frames_of_ann(gen):
        return [key for *_, key in gen()].count(b"ann/1")

    gen = generator_of(database, LoadVideo(8), None, True, shuffle=True)
    assert frames_of_ann(gen) == 2
    change(*paths)
    assert frames_of_ann(gen) == frames_of_ann(generator_of(database, LoadVideo(8), None, True, shuffle=True)) == 8


@pytest.mark.parametrize("change", [swap, write_over, swap_folders])
@pytest.mark.parametrize("write", [write_tar, write_zip])
@pytest.mark.parametrize("has_cache", [False, True])
def test_each_name_gets_its_own_pixels_from_an_archive_that_was_replaced(tmp_path, change, write, has_cache):
    paths = [tmp_path / "data/old/faces", tmp_path / "data/new/faces"]
    for path, people in zip(paths, [{"ann": 10, "ben": 20}, {"ben": 20, "ann": 30}], strict=True):
        path.parent.mkdir(parents=True)
        write(path, {f"{name}/1.pgm": pgm(value) for name, value in people.items()})
    with_one_time(tmp_path / "data")
    options = {"cache": tmp_path / "cache" if has_cache else None}
    gen = generator_of(FolderDatabase(paths[0]), **options)
    assert values(gen) == values(gen) == {"ann/1": 10, "ben/1": 20}
    change(*paths)
    assert values(gen) == values(generator_of(FolderDatabase(paths[0]), **options)) == {"ann/1": 30, "ben/1": 20}


def faces_tar(path, label):
    return FolderDatabase, write_tar(path / "faces.tar", {f"{label}/1.png": png(5), "ann/1.png": png(6)})


def shard(path, label):
    return TarDatabase, write_tar(path / "shard.tar", {"1.png": png(5), "1.cls": b"%d" % label})


def recordio(path, label):
    return RecordIODatabase, write_recordio(path / "train.rec", {1: record(label, png(5))})


@pytest.mark.parametrize("write", [faces_tar, shard, recordio])
@pytest.mark.parametrize("has_cache", [False, True])
def test_a_database_outlives_a_chmod_but_never_gives_its_labels_to_other_files(tmp_path, write, has_cache):
    kind, path = write(tmp_path, 1)
    os.utime(path, TIME)
    gen = generator_of(kind(path), on_error="skip", cache=tmp_path / "cache" if has_cache else None)
    expected = values(gen)
    change_mode(path)
    assert values(gen) == expected
    write(after_a_tick(path).parent, 2)
    os.utime(path, TIME)
    with pytest.raises(BioGeneratorError, match="has changed since it was listed") as raised:
        values(gen)
    assert not isinstance(raised.value, LoadError)
    path.write_bytes(b"half written")
    with pytest.raises(BioGeneratorError, match="has changed since it was listed"):
        values(gen)
    write(tmp_path, 1)
    assert values(gen) == expected


def test_a_pickled_member_knows_its_archive_by_the_inode_only_on_its_own_machine(tmp_path, monkeypatch):
    _, path = faces_tar(tmp_path, 1)
    file = pickle.loads(pickle.dumps(FolderDatabase(path).objects()[0]))
    restore_backup(path)
    parts._opened.cache_clear()  # As in another process.
    with pytest.raises(BioGeneratorError, match="has changed since it was listed"):
        file.read_bytes()
    monkeypatch.setattr(platform, "node", lambda: "another machine")
    assert file.read_bytes() == png(5)
