"""The index folder saves time, and never changes a result."""

import os
import shutil

import pytest
from media import box, everything, make_videos, write_json, write_numbered
from streams import frames_of, seen

from bob.bio.generator import AnnotationCrop, FolderDatabase, LoadVideo, Shard
from bob.bio.generator._media.video import handle
from bob.bio.generator._storage import index_folder as index_module
from bob.bio.generator._storage.index_folder import IndexTable

LENGTHS = [4, 9, 2, 7, 5, 3, 8, 6]


@pytest.fixture
def database(tmp_path):
    return make_videos(tmp_path / "videos", LENGTHS)


@pytest.fixture
def opened(monkeypatch):
    names, open_video = set(), handle.open_video
    monkeypatch.setattr(handle, "open_video", lambda blob, *a: names.add(blob.path[-8:-4]) or open_video(blob, *a))
    return names


def all_ranks(database, **options):
    return [pair for rank in range(4) for pair in seen(frames_of(database, shard=Shard(rank, 4), **options)())]


def test_a_later_rank_or_run_opens_only_its_own_share(database, opened):
    frames_of(database, shard=Shard(0, 4)).num_records()
    assert len(opened) == len(LENGTHS)
    gen = frames_of(database, shard=Shard(3, 4))
    opened.clear()
    assert seen(gen()) == everything(LENGTHS)[33:]
    assert opened == {"v006", "v007"}


def test_the_options_and_the_annotations_are_part_of_a_count(database, tmp_path):
    assert frames_of(database).num_records() == sum(LENGTHS)
    assert frames_of(database, load_data=LoadVideo(clip_length=2)).num_records() == sum(n // 2 for n in LENGTHS)
    for frames in ("1", "01"):
        for file in database.objects():
            write_json(tmp_path / f"notes/{file.path}.json", {frame: box(0, 0, 9, 9) for frame in frames})
        annotated = FolderDatabase(tmp_path / "videos", tmp_path / "notes")
        assert frames_of(annotated, load_data=LoadVideo(crop=AnnotationCrop())).num_records() == 8 * len(frames)


def test_a_video_that_is_replaced_by_one_of_the_same_size_and_time_is_counted_again(tmp_path):
    path = tmp_path / "videos/a/v.mp4"
    for length in (5, 8):
        write_numbered(path, length)
        os.truncate(path, 50_000)
        os.utime(path, (1e9, 1e9))
        assert frames_of(FolderDatabase(tmp_path / "videos")).num_records() == length


@pytest.mark.parametrize("damage", ["cut", "flipped", "garbage", "folder"])
def test_a_damaged_index_costs_only_time(database, index_folder, damage):
    expected = all_ranks(database, shuffle=True)
    for path in index_folder.rglob("*.rows"):
        content = bytearray(path.read_bytes())
        content[16::44] = b"\x63" * len(content[16::44])  # Each row's count becomes 99.
        path.write_bytes({"cut": path.read_bytes()[:-7], "flipped": content}.get(damage, os.urandom(1000)))
        if damage == "folder":
            path.unlink()
            path.mkdir()
    assert all_ranks(database, shuffle=True) == expected


def test_an_index_that_cannot_be_written_or_is_turned_off(database, tmp_path, monkeypatch):
    expected = all_ranks(database, shuffle=True)
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    for folder in (tmp_path / "file/index", ""):
        monkeypatch.setenv("BOB_GENERATOR_INDEX", str(folder))
        assert all_ranks(database, shuffle=True) == expected
    assert os.listdir() == []
    monkeypatch.delenv("BOB_GENERATOR_INDEX")
    frames_of(database).num_records()
    assert os.listdir() == ["bob.bio.generator"]


def test_an_index_that_is_deleted_in_use(database, index_folder):
    gen = frames_of(database, shuffle="within")
    gen.num_records()
    shutil.rmtree(index_folder)
    assert sorted(seen(gen())) == everything(LENGTHS)


def test_a_users_own_counts_are_never_kept(database, index_folder):
    for length in (2, 3):
        assert frames_of(database, load_data=lambda *_, n=length: [0] * n).num_records() == 8 * length
    assert not index_folder.exists()


def test_many_writers_files_are_merged_into_one(index_folder, monkeypatch):
    monkeypatch.setattr(index_module, "_MOST_FILES", 5)
    keys = [bytes([number]) * 8 + bytes(8) for number in range(9)]
    for number, key in enumerate(keys):
        IndexTable("table", 2).add(key, (number, 0))
    for _ in range(2):
        table = IndexTable("table", 2)
        assert [table.find(key) for key in keys] == [(number, 0) for number in range(9)]
        assert table.find(b"\xff" * 16) is None
        assert len(list(index_folder.rglob("*.rows"))) == 1


def test_only_a_long_count_shows_progress(database, capsys, monkeypatch):
    frames_of(database).num_records()
    assert not capsys.readouterr().err
    monkeypatch.setattr("bob.bio.generator._stream.counting._SECONDS_BEFORE_PROGRESS", 0)
    assert frames_of(database, load_data=LoadVideo(size=8)).num_records() == sum(LENGTHS)
    assert "Counting records: 100%" in capsys.readouterr().err
