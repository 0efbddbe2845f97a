"""One seed, state or cache gives what it gave in the release that made it. released.py has the cases."""

import dataclasses
import functools
import json
import os
import shutil
import struct
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import released
import released_sets
from media import box, make_videos, shown, write_json, write_video

from bob.bio.generator import (
    AnnotationCrop,
    BioGenerator,
    Cache,
    FolderDatabase,
    LabelMap,
    LoadVideo,
    ManifestDatabase,
    StateError,
)
from bob.bio.generator._readers.video import VideoReader
from bob.bio.generator.generator import stream_of

STREAMS = released.stored_streams()
MOVED_STATES = json.loads((released.STORED / "moved_states_v2.json").read_text())


@pytest.mark.parametrize("case", released.CASES, ids=str)
def test_two_epochs_have_the_released_order_and_random_numbers(released_databases, case):
    # On hundreds of tiny videos, threads mostly contend for Python's lock. The next test gives those to threads.
    cls = BioGenerator if case.files == "few" else functools.partial(BioGenerator, threads=1)
    gen = released.build(cls, released_databases, case)
    epochs = [released.summary(list(gen.batches(released.BATCH_SIZE))) for _ in range(2)]
    assert epochs == STREAMS[str(case)]["epochs"]


@pytest.mark.parametrize("case", released.CASES, ids=str)
def test_a_released_state_is_followed_by_the_same_records(released_databases, case):
    gen = released.build(BioGenerator, released_databases, case)
    gen.load_state_dict(STREAMS[str(case)]["state"])
    assert released.summary(list(gen.batches(released.BATCH_SIZE))) == STREAMS[str(case)]["rest"]


def test_a_released_state_of_balanced_resumes_at_its_position_in_the_present_order(released_databases):
    case = released.Case("530", "frames", "runs", "drop", "small")
    gen, state = released.build(BioGenerator, released_databases, case), STREAMS[str(case)]["state"]
    gen.set_epoch(state["epoch"])
    epoch, ((_, offset),) = list(gen()), state["positions"]
    gen.load_state_dict(state)
    assert list(gen()) == epoch[offset:] != []


@pytest.mark.parametrize("moved", MOVED_STATES, ids=lambda moved: moved["shuffle"])
def test_a_state_of_version_2_is_followed_by_the_same_records(released_databases, moved):
    """Each epoch began on three ranks and was saved on two. One rank now reads what is left of it."""
    case = released.Case("few", "frames", moved["shuffle"], "whole", "small")
    gen = released.build(BioGenerator, released_databases, case)
    gen.load_state_dict(moved["state"])
    assert released.summary(list(gen.batches(released.BATCH_SIZE))) == moved["rest"]


@pytest.fixture(scope="module")
def pixel_sources(tmp_path_factory):
    return released.make_pixel_sources(tmp_path_factory.mktemp("pixels"))


@pytest.mark.parametrize("name", released.PIXEL_CASES)
def test_crops_and_resizes_have_the_released_pixels(pixel_sources, name):
    """Another FFmpeg or processor may round differently. A shift of half a source pixel differs by 3 on average."""
    expected = np.load(released.STORED / "pixels_v1.npz")[name]
    pixels = released.pixels_of(pixel_sources, name)
    assert (pixels.shape, pixels.dtype) == (expected.shape, expected.dtype)
    difference = np.abs(pixels.astype(int) - expected)
    most, mean = (8, 2) if "eyes" in name else (4, 1.5)  # Aligning has another filter, which is a little sharper.
    assert difference.max() <= most and difference.mean() <= mean


@pytest.mark.parametrize("name", ["crops_cache_v1", "crops_cache_v2"])
def test_a_released_cache_of_video_crops_opens(tmp_path, monkeypatch, name):
    """Another encoder may write other pixels into the videos, and then their entries are built again."""
    monkeypatch.chdir(tmp_path)
    records = list(released.cached_crops(BioGenerator, released.copy_of(name, tmp_path))())
    frames = [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2), (1, 3), (1, 4)]
    assert [key for *_, key in records] == [b"id%d/v_%d" % frame for frame in frames]
    assert [shown(data) for data, _, _ in records] == frames


def test_a_cache_of_version_2_needs_its_videos_only_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with_target = functools.partial(BioGenerator, record_to_target=lambda record: (record.frames, record.times))
    first = released.cached_crops(with_target, cache := released.copy_of("crops_cache_v2", tmp_path))
    expected = [(frame, frame / 25) for frame in (1, 2, 3, 1, 2, 3, 4)]
    assert [target for _, target, _ in first()] == expected
    monkeypatch.setattr(VideoReader, "open", None)
    second = with_target(first.database, first.biofiles, first.load_data, multiple_samples=True, cache=cache)
    assert [target for _, target, _ in second()] == expected


def as_earlier_version(gen, version, change=lambda file, data: None):
    """Fill the cache, and write its one segment as an earlier release did. Each file has two records of four bytes."""
    list(gen())
    job = stream_of(gen).job
    (index_path,), (data_path,) = (Path(job.options.cache.folder).glob(f"*.{kind}") for kind in ("bgindex", "bgdata"))
    stored, data, index = data_path.read_bytes(), b"", b"BOBGEN\r\n" + struct.pack("<II", version, len(gen))
    for file in range(len(gen)):
        row = job.cache.entry(item := job.catalog.item(file)).row
        records = bytearray(stored[row.start : row.start + 8])
        change(file, records)
        entry, start = records + stored[row.description_start :][: row.description_length], len(data)
        numbers = start, start + len(entry), start + 8, row.description_length, zlib.crc32(entry)
        fields = struct.pack("<16sQQQII", job.fingerprint(item).digest_without_inodes(), *numbers)
        data, index = data + entry, index + fields + struct.pack("<I", zlib.crc32(fields))
    time.sleep(0.02)  # The clock of file times is coarse.
    data_path.write_bytes(data)
    index_path.write_bytes(index)
    return data_path


def two_arrays(folder):
    paths = [folder / "a.npy", folder / "b.npy"]
    for value, path in enumerate(paths):
        np.save(path, np.full((2, 4), value, np.uint8))
        os.utime(path, (1e9, 1e9))
    return paths


@pytest.mark.parametrize("version", [1, 2])
def test_a_wrong_entry_of_an_earlier_version_is_built_again(tmp_path, version):
    paths, cache = two_arrays(tmp_path), tmp_path / "cache"
    make = functools.partial(BioGenerator, None, paths, None, None, True, cache=cache, threads=1)
    data_path = as_earlier_version(make(), version, lambda file, data: data.__setitem__(7, 1))
    for _ in range(2):
        assert [data.tolist() for data, _, _ in make()()] == [[0] * 4] * 2 + [[1] * 4] * 2
    (rebuilt,) = set(cache.glob("*.bgindex")) - {data_path.with_suffix(".bgindex")}
    assert rebuilt.stat().st_size == 16 + 72, "the sound entry was kept"


@pytest.mark.parametrize("load", [None, lambda _, path: np.load(path)], ids=["ours", "the user's"])
def test_an_earlier_cache_is_kept_until_its_files_are_swapped(tmp_path, load):
    paths, cache = two_arrays(tmp_path), Cache(tmp_path / "cache", 1)
    make = functools.partial(BioGenerator, None, paths, load, None, True, cache=cache, threads=1)
    as_earlier_version(make(), 2)
    gen = make()
    assert [data[0] for data, _, _ in gen()] == [0, 0, 1, 1]
    assert len(os.listdir(cache.folder)) == 2
    for old, new in (("a.npy", "aside"), ("b.npy", "a.npy"), ("aside", "b.npy")):
        (tmp_path / old).rename(tmp_path / new)
    assert [data[0] for data, _, _ in gen()] == [data[0] for data, _, _ in make()()] == [1, 1, 0, 0]


@pytest.fixture
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released_sets.make_files()


def without_keys(records):
    return [record[1:] for record in records]


def skipping_short(loader):
    return dataclasses.replace(loader, short="skip") if getattr(loader, "seconds", None) else loader


@pytest.mark.parametrize("name", released_sets.SETS)
def test_a_released_cache_of_sound_a_manifest_or_an_archive_opens(sets, tmp_path, name):
    cache = shutil.copytree(released_sets.STORED / name, tmp_path / "cache")
    stored_files, expected = set(cache.iterdir()), released_sets.stored(name)["records"]
    records = released_sets.summary(released_sets.build(name, cache=cache)())
    assert records == released_sets.summary(released_sets.build(name)())
    if name == "short_sound":
        assert len(records) == len(expected) + 1
    elif expected[0][0].endswith(".wav"):
        assert without_keys(records) == without_keys(expected)
    else:
        assert records == expected
        assert set(cache.iterdir()) == stored_files, "nothing was stored again"


@pytest.mark.parametrize("name", released_sets.SETS)
def test_a_released_state_of_sound_a_manifest_or_an_archive_resumes(sets, name):
    stored = released_sets.stored(name)
    for gen in (released_sets.build(name), released_sets.build(name, skipping_short)):
        if name == "short_sound" and gen.load_data.short != "skip":
            with pytest.raises(StateError, match=r"s0/short.* had other records.*short='skip'"):
                gen.load_state_dict(stored["state"])
            continue
        gen.load_state_dict(stored["state"])
        assert without_keys(released_sets.summary(gen())) == without_keys(stored["records"][released_sets.TAKEN :])


@pytest.mark.parametrize("loader", ["clips", "steady"])
def test_a_released_state_never_resumes_among_other_records(released_databases, monkeypatch, loader):
    case, pinned = released.Case("few", loader, "mixed", "whole", "small"), released.LOADERS[loader]
    by_default = {"short": "repeat"} if loader == "clips" else {"crop": AnnotationCrop(per="clip")}
    monkeypatch.setitem(released.LOADERS, loader, dataclasses.replace(pinned, **by_default))
    with pytest.raises(StateError, match="had other records"):
        released.build(BioGenerator, released_databases, case).load_state_dict(STREAMS[str(case)]["state"])


@pytest.mark.parametrize(
    ("options", "faces", "resumes"),
    [
        ({"step_size": 1}, range(30), False),
        ({"step_size": 2}, range(30), True),
        ({"max_number_of_frames": 3}, range(30), True),
        ({"max_number_of_frames": 3}, range(20), False),
        ({"clip_length": 4, "random_clips": 2}, range(30), True),
        ({"clip_length": 4, "random_clips": 2}, range(3), False),
    ],
)
def test_a_state_of_version_2_resumes_just_where_the_records_are_the_same(tmp_path, options, faces, resumes):
    make_videos(tmp_path / "videos", [30], identities=1)
    write_json(tmp_path / "faces/id0/v000.json", {frame: box(0, 0, 9, 9) for frame in faces})
    database = FolderDatabase(tmp_path / "videos", tmp_path / "faces")
    gen = BioGenerator(database, database.objects(), LoadVideo(8, crop=AnnotationCrop(), **options), None, True)
    next(running := gen())
    state, rest = gen.state_dict() | {"version": 2}, len(list(running))
    if resumes:
        gen.load_state_dict(state)
        assert len(list(gen())) == rest
    else:
        with pytest.raises(StateError, match="had other records"):
            gen.load_state_dict(state)


def test_a_label_map_of_version_2_gives_its_labels():
    labels = LabelMap.load(released.STORED / "labels_v2.json")
    rows = [{"path": f"{value}.png", "is_bonafide": value} for value in ("real", "Spoof", "+1", "-1")]
    assert list(map(labels, ManifestDatabase.from_rows(rows).objects())) == [1, 0, 1, 0]


def test_a_subclass_with_other_defaults_has_its_own_cache_and_takes_its_old_state(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class LoadFew(LoadVideo):
        max_number_of_frames: int = 3

    paths = [write_video(tmp_path / "a.mp4", 8)]
    every, few = (BioGenerator(None, paths, load, None, True, cache=tmp_path) for load in (LoadVideo(), LoadFew()))
    assert (len(list(every())), len(list(few()))) == (8, 3)
    records = few()
    next(records)
    state = few.state_dict() | {"version": 2}
    state["stream"]["load_data"] = every.state_dict()["stream"]["load_data"]
    resumed = BioGenerator(None, paths, LoadFew(), None, True)
    resumed.load_state_dict(state)
    assert len(list(resumed())) == 2
