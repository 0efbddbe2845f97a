"""Frame numbers and times for `record_to_target`, where the records come from a cache."""

import os
import shutil

import pytest
import released
from click.testing import CliRunner
from media import shown, write_numbered
from streams import frames_of
from targeting import LOADERS, check_batches, make_uneven_videos, where

from bob.bio.generator import (
    BioGenerator,
)
from bob.bio.generator._cli.main import generator
from bob.bio.generator._readers.video import VideoReader
from bob.bio.generator._stream.reading import FileReader


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return make_uneven_videos(tmp_path_factory.mktemp("uneven"))


@pytest.fixture
def opened(monkeypatch):
    """The keys of the videos that are opened."""
    keys, open_video = [], VideoReader.open
    monkeypatch.setattr(VideoReader, "open", lambda *given: keys.append(given[1].key) or open_video(*given))
    return keys


@pytest.mark.parametrize("loader", ["frames", "clips"])
def test_an_older_cache_asks_each_video_once_and_is_then_gathered(uneven, tmp_path, opened, monkeypatch, loader):
    options = {"load_data": LOADERS[loader], "cache": tmp_path, "shuffle": "uniform"}
    count = len(list(frames_of(uneven, **options)()))
    stored = {path: path.read_bytes() for path in tmp_path.iterdir()}
    opened.clear()
    with monkeypatch.context() as patch:
        patch.setattr("bob.bio.generator._media.video.decoder.Video.pictures", None)  # Nothing is decoded.
        assert check_batches(frames_of(uneven, **options, record_to_target=where).batches(4)) == count
    assert sorted(opened) == [b"id0/v0", b"id0/v2", b"id1/v1"]
    assert all(path.read_bytes() == content for path, content in stored.items())
    monkeypatch.setattr(FileReader, "read", None)
    assert check_batches(frames_of(uneven, **options, record_to_target=where).batches(4)) == count
    assert len(opened) == 3


def test_a_cache_that_is_filled_for_a_target_has_the_times(uneven, tmp_path, opened):
    config = tmp_path / "config.py"
    config.write_text(
        "from bob.bio.generator import *\nfrom targeting import where as record_to_target\n"
        f"database = FolderDatabase({str(uneven.original_directory)!r})\n"
        "biofile_to_label = LabelMap.fit(database.objects())\nmultiple_samples = True\n"
    )
    for command in (["inspect"], ["check"], ["cache", "--cache", str(tmp_path / "cache")]):
        result = CliRunner().invoke(generator, [*command, str(config)])
        assert result.exit_code == 0, result.output
    opened.clear()
    assert check_batches(BioGenerator.from_config(config, cache=tmp_path / "cache").batches(4)) == 27
    assert not opened


@pytest.mark.parametrize("has_index", [True, False])
def test_a_read_only_cache_leaves_the_times_in_the_index_folder(uneven, tmp_path, opened, monkeypatch, has_index):
    list(frames_of(uneven, cache=tmp_path)())
    stored, access = set(tmp_path.iterdir()), os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path and access(path, mode))
    if not has_index:
        monkeypatch.setenv("BOB_GENERATOR_INDEX", "")
    opened.clear()
    for _ in range(2):
        gen = frames_of(uneven, cache=tmp_path, record_to_target=where)
        assert [check_batches(gen.batches(4)) for _ in range(2)] == [27, 27]
    assert len(opened) == (3 if has_index else 6)
    assert set(tmp_path.iterdir()) == stored


def test_damaged_times_are_learnt_again(uneven, tmp_path):
    list(frames_of(uneven, cache=tmp_path)())
    stored = set(tmp_path.iterdir())
    list(frames_of(uneven, cache=tmp_path, record_to_target=where)())
    for path in set(tmp_path.glob("*.bgdata")) - stored:
        path.write_bytes(b"\x01" + path.read_bytes()[1:])
    with pytest.warns(UserWarning, match="built again"):
        assert check_batches(frames_of(uneven, cache=tmp_path, record_to_target=where).batches(4)) == 27


def test_a_replaced_video_gets_its_own_times(tmp_path):
    def times():
        return [target for _, target, _ in gen()]

    path = write_numbered(tmp_path / "v.mp4", 3)
    gen = BioGenerator(None, [path], None, None, True, record_to_target=lambda r: r.times, cache=tmp_path / "cache")
    assert times() == times() == [0, 0.04, 0.08]
    shutil.move(write_numbered(tmp_path / "new.mp4", 3, times=[0, 2, 5]), path)
    assert times() == times() == [0, 0.08, 0.2]


def test_a_released_cache_gives_times(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cache = released.copy_of("crops_cache_v1", tmp_path)

    def with_target(*arguments, **options):
        return BioGenerator(*arguments, **options, record_to_target=lambda record: (record.frames, record.times))

    records = list(released.cached_crops(with_target, cache)())
    assert [target for _, target, _ in records] == [(shown(data)[1], shown(data)[1] / 25) for data, _, _ in records]
    assert len(records) == 7
