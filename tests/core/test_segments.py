"""Rows of a manifest that are a part of a recording or a video."""

import hashlib
import shutil
from unittest import mock

import numpy as np
import pytest
from media import box, shown, write_json, write_numbered
from sounds import load, voice, write_wav

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    LoadAudio,
    LoadError,
    LoadVideo,
    ManifestDatabase,
    StateError,
)
from bob.bio.generator._base.memo import RecentMemo
from bob.bio.generator._media.audio import opening
from bob.bio.generator._media.video import decoder
from bob.bio.generator._storage import contents


def manifest(folder, *rows, header="path,start,end", **options):
    (folder / "list.csv").write_text("\n".join([header, *rows]))
    return ManifestDatabase(folder / "list.csv", **options)


def stream(database, loader, multiple_samples=True, **options):
    return BioGenerator(database, database.objects(), loader, None, multiple_samples, **options)


@pytest.fixture
def talk(tmp_path):
    write_wav(tmp_path / "talk.wav", voice(6, 8000), 8000)
    return load(tmp_path / "talk.wav")


@pytest.mark.parametrize("way", ["plain", "default loader", "cached", "zip", "processes", "rows"])
def test_a_row_is_its_part_of_the_recording(tmp_path, talk, way):
    parts = {"talk@0-2": (0, 2), "talk@2.5-3.25": (2.5, 3.25), "talk@4-": (4, 6), "talk@5-6.2": (5, 6), "talk": (0, 6)}
    rows = ["talk.wav,0,2", "talk.wav,2.50,0:00:03.25", "talk.wav,4,-1", "talk.wav,5,6.2", "talk.wav,,"]
    root = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "talk.wav") if way == "zip" else None
    database = manifest(tmp_path, *rows, root=root)
    if way == "rows":
        bounds = [(0, 2), (2.5, np.float32(3.25)), (4, float("nan")), (5, 6.2), (None, None)]
        database = ManifestDatabase.from_rows([{"path": "talk.wav", "start": a, "end": b} for a, b in bounds], tmp_path)
    options = {"cached": {"cache": tmp_path / "cache"}, "processes": {"processes": 1}}.get(way, {})
    gen = stream(database, None if way == "default loader" else LoadAudio(), False, **options)
    for _ in range(2):
        got = {key.decode(): data for data, _, key in gen()}
        assert list(got) == list(parts) == [file.key for file in database.objects()]
        for key, (start, end) in parts.items():
            np.testing.assert_array_equal(got[key], talk[int(start * 8000) : int(end * 8000)])


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("windows", [{"hop": 0.3}, {"random_windows": 9}])
def test_windows_stay_inside_and_tell_the_times_of_the_file(tmp_path, talk, windows, is_cached):
    database = manifest(tmp_path, "talk.wav,1,2.2", "talk.wav,3,5")
    cache = tmp_path / "cache" if is_cached else None
    loader = LoadAudio(seconds=0.5, **windows)
    gen = stream(database, loader, shuffle=True, cache=cache, record_to_target=lambda r: (r.start_sample, r.times))
    records = [*gen(), *gen()]
    assert len(records) == (18 if "hop" in windows else 36)
    for data, (first, seconds), key in records:
        file = gen.lookup(key)[0]
        assert float(file.start) <= seconds == first / 8000 <= float(file.end) - 0.5
        np.testing.assert_array_equal(data, talk[first : first + 4000])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, list(range(25, 40))),
        ({"fps": 5}, [25, 30, 35]),
        ({"selection_style": "first", "max_number_of_frames": 2}, [25, 26]),
        ({"crop": AnnotationCrop(margin=0)}, [30, 31, 39]),
        ({"crop": AnnotationCrop(margin=0), "fps": 2}, [30]),
    ],
)
def test_frames_keep_the_numbers_and_times_of_the_video(tmp_path, options, expected):
    write_numbered(tmp_path / "tv.mp4", 50)
    write_json(tmp_path / "tv.json", {str(frame): box(0, 0, 16, 16) for frame in (3, 30, 31, 39, 40)})
    database = manifest(tmp_path, "tv.mp4,1,1.6", annotations=tmp_path)
    records = list(stream(database, LoadVideo(**options), record_to_target=lambda r: (r.frames, r.times))())
    assert [target for _, target, _ in records] == [(frame, frame / 25) for frame in expected]
    assert "crop" in options or [shown(data)[1] for data, _, _ in records] == expected


def test_random_clips_stay_inside(tmp_path):
    write_numbered(tmp_path / "tv.mp4", 50)
    gen = stream(manifest(tmp_path, "tv.mp4,1,1.2"), LoadVideo(clip_length=4, random_clips=2))
    assert {shown(frame)[1] for clip, _, _ in gen() for frame in clip} == set(range(25, 30))


@pytest.mark.parametrize("row", ["talk.wav,8000,16000", "talk.wav,0,6.6", "tv.mp4,0,20", "tv.mp4,1,1.1"])
def test_bounds_past_the_end_name_the_unit(tmp_path, talk, row):
    write_numbered(tmp_path / "tv.mp4", 20)
    with pytest.raises(LoadError, match=r"past the end of the file, which lasts (6.000|0.800) seconds.*in seconds"):
        list(stream(manifest(tmp_path, row), None)())


@pytest.mark.parametrize("loader", [None, LoadVideo()])
def test_frames_without_times_are_refused(tmp_path, loader):
    np.save(tmp_path / "a.npy", np.zeros((4, 3, 8, 8), np.uint8))
    with pytest.raises(LoadError, match="it has no times"):
        list(stream(manifest(tmp_path, "a.npy,1,2"), loader)())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["a.wav,2,2"], "line 2: its end, 2, is not after"),
        (["a.wav,0,1", "a.wav,-2,1"], "line 3: its start, '-2', is no time"),
        (["a.wav,0,soon"], "is no time"),
        (['a.wav,0,"16,000"'], "may be 16.000 or 16000"),
        (["a.wav,1,2", "a.wav,1.0,2.0"], "twice"),
    ],
)
def test_bad_bounds_name_their_line(tmp_path, rows, message):
    with pytest.raises(ValueError, match=message):
        manifest(tmp_path, *rows)


def test_which_columns_are_bounds(tmp_path):
    def keys(*rows, **options):
        return [file.key for file in manifest(tmp_path, *rows, **options).objects()]

    assert keys("a.wav;0,5;1,250", header="path;Start;End") == ["a@0.5-1.25"]
    assert keys("a.wav,A,0,1", "a.wav,B,0,1", header="path,channel,start,end") == ["a#0@0-1", "a#1@0-1"]
    assert keys("a.jpg,May,June") == keys("a.wav,1,2", columns={"start": "begin", "end": "stop"}) == ["a"]
    with pytest.raises(ValueError, match="only one of the columns"):
        keys("a.wav,1,2", header="path,start,stop")


@pytest.mark.parametrize("shuffle", [False, True, "files"])
@pytest.mark.parametrize("name", ["long.mp3", "long.mp4"])
def test_a_file_is_listed_and_hashed_once_for_all_its_segments(tmp_path, ffmpeg, name, shuffle):
    if name == "long.mp3":
        ffmpeg("-f", "lavfi", "-i", "sine=d=20:r=8000", tmp_path / name)
    else:
        write_numbered(tmp_path / name, 60)
    module, loader = (opening, LoadAudio(seconds=0.04)) if name == "long.mp3" else (decoder, LoadVideo())
    database = manifest(tmp_path, *(f"{name},{at / 25},{(at + 1) / 25}" for at in range(50)))
    with (
        mock.patch.object(module, "scan", wraps=module.scan) as scan,
        mock.patch.object(contents, "content_digest", wraps=contents.content_digest) as digest,
    ):
        assert len(list(stream(database, loader, shuffle=shuffle, threads=2, cache=tmp_path / "cache")())) == 50
    assert scan.call_count == 1
    assert 1 <= digest.call_count <= 2  # Both threads may start at once.


def test_the_memo_forgets_its_oldest_values():
    memo = RecentMemo(10)
    for key in "abc":
        memo.offer(key, key, 4)
    assert list(map(memo.get, "abc")) == [None, "b", "c"]


def test_a_state_that_ignored_the_bounds_is_refused(tmp_path, talk):
    gen = stream(manifest(tmp_path, "talk.wav,1,4"), LoadAudio(seconds=1))
    next(records := gen())
    state = gen.state_dict()
    records.close()
    state["version"], state["stream"]["keys"] = 2, hashlib.blake2b(b"talk.wav\0", digest_size=8).hexdigest()
    with pytest.raises(StateError, match="not only from its start to its end"):
        gen.load_state_dict(state)
