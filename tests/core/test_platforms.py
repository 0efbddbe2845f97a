"""What differs between systems: paths, open files, and worker processes. `scripts/test-windows` runs these too."""

import os
from pathlib import Path

import numpy as np
import pytest
from archives import contents_of, png, stream_of, write_tar, write_zip
from media import everything
from sounds import voice, write_wav
from streams import exact, frames_of, seen, unbatched

from bob.bio.generator import BioGenerator, BioGeneratorError, FolderDatabase, LoadAudio, TarDatabase


@pytest.mark.parametrize(("name", "write"), [("a.zip", write_zip), ("a.tar", write_tar)])
def test_a_folder_in_an_archive_is_read_and_the_archive_can_be_deleted(tmp_path, name, write):
    write(tmp_path / name, {"set/train/é/1.png": png(1), "set/train/b/2.png": png(2), "set/test/c/3.png": png(3)})
    database = FolderDatabase(tmp_path / name / "set" / "train")
    assert [(pixels[0], key) for _, pixels, _, key in stream_of(database)] == [(2, b"b/2"), (1, "é/1".encode())]
    (tmp_path / name).unlink()


def test_the_keys_of_shards_have_slashes_and_do_not_tell_where_the_set_lies(tmp_path):
    for folder in ("a", "aB"):  # A slash sorts before a capital letter, and a backslash after it.
        (tmp_path / folder).mkdir()
        write_tar(tmp_path / folder / "0.tar", {"1.png": png(1), "1.cls": b"7"})
    assert [file.key for file in TarDatabase(tmp_path / "*" / "0.tar").objects()] == ["a/0/1", "aB/0/1"]


def test_windows_of_sound_are_slices_of_the_recording(ffmpeg, tmp_path):
    write_wav(wav := tmp_path / "é.wav", voice(1))
    for extension in ("flac", "mp3"):
        ffmpeg("-i", wav, wav.with_suffix(f".{extension}"))
    for path in (wav, wav.with_suffix(".flac"), wav.with_suffix(".mp3")):
        windows = [data for data, _, _ in BioGenerator(None, [path], LoadAudio(seconds=0.25), None, True)()]
        assert np.allclose(np.concatenate(windows), LoadAudio()(None, wav), atol=0.2 if path.suffix == ".mp3" else 0)


def test_processes_read_videos_from_a_zip_and_then_from_the_cache(videos, tmp_path):
    write_zip(tmp_path / "videos.zip", contents_of(Path(videos.original_directory)))
    here = frames_of(videos, shuffle=True, processes=0)
    there = frames_of(FolderDatabase(tmp_path / "videos.zip"), shuffle=True, processes=2, cache=tmp_path / "cache")
    for _ in range(2):
        records = unbatched(there.batches(8))
        assert exact(records) == exact(here())
        assert sorted(seen(records)) == everything()


def test_shared_memory_grows_under_held_batches_and_a_dead_worker_is_an_error(tmp_path):
    parent = os.getpid()

    def load(_, name):
        if (tmp_path / "die").exists() and os.getpid() != parent:
            os._exit(3)
        record = np.full(1 << 20, int(name), np.int32)
        record[0] = os.getpid()
        return record

    gen = BioGenerator(None, list(map(str, range(40))), load, processes=2)
    records = [record for data, _, _ in list(gen.batches(2)) for record in data]  # These are 160 MiB.
    assert [set(record[1::1000]) for record in records] == [{number} for number in range(40)]
    assert len({record[0] for record in records} - {parent}) == 2
    batches = gen.batches(2)
    (tmp_path / "die").touch()
    with pytest.raises(BioGeneratorError, match="worker process ended with status 3"):
        list(batches)
