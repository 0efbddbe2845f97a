"""`record_to_target`."""

import collections
import os
import pickle
import threading

import numpy as np
import pytest
from media import damage_frame, make_images, write_numbered
from sounds import voice, write_wav
from streams import check_resumes, counting, frames_of
from targeting import LOADERS, check_batches, check_target, make_uneven_videos, ticks, where

from bob.bio.generator import (
    Balanced,
    BioGenerator,
    Cache,
    LabelMap,
    LoadAudio,
    LoadVideo,
    RecordInfo,
    ShapeError,
    Shard,
)
from bob.bio.generator._stream.executors import choice
from bob.bio.generator.generator import stream_of


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return make_uneven_videos(tmp_path_factory.mktemp("uneven"))


def without_labels(records):
    return [(data.tobytes(), key) for data, _, key in records]


def stamp_with_rng(data, rng):
    data.flat[-1] = rng.integers(256)
    return data


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("shuffle", [False, True, "uniform"])
@pytest.mark.parametrize("is_cached", [False, True])
def test_each_target_fits_its_pixels_and_nothing_else_changes(uneven, tmp_path, loader, shuffle, is_cached):
    options = {"load_data": LOADERS[loader], "shuffle": shuffle, "frame_keys": True, "transform": stamp_with_rng}
    plain = frames_of(uneven, **options)
    gen = frames_of(uneven, **options, record_to_target=where, cache=tmp_path if is_cached else None)
    records = list(gen())
    for data, target, _ in records:
        check_target(data, target)
    assert without_labels(records) == without_labels(plain())
    assert check_batches(gen.batches(4)) == len(records)


@pytest.mark.parametrize("style", ["spread", "random"])
@pytest.mark.parametrize("processes", [0, 1])
def test_a_whole_video_has_arrays(uneven, tmp_path, style, processes):
    loader = LoadVideo(selection_style=style, max_number_of_frames=4)
    options = {"multiple_samples": False, "processes": processes, "cache": tmp_path}
    gen = frames_of(uneven, load_data=loader, record_to_target=where, **options)
    assert [check_batches(gen.batches(2)) for _ in range(2)] == [3, 3]


def test_worker_processes_carry_the_times_and_leave_the_function_here(uneven):
    callers, unpicklable = set(), threading.Lock()

    def target(record):
        with unpicklable:
            callers.add((os.getpid(), threading.get_ident()))
        return where(record)

    options = {"load_data": LOADERS["clips"], "shuffle": True, "frame_keys": True, "transform": stamp_with_rng}
    gen = frames_of(uneven, **options, record_to_target=target, processes=2)
    assert without_labels(gen()) == without_labels(frames_of(uneven, **options)())
    assert check_batches(gen.batches(4)) == 15
    assert callers == {(os.getpid(), threading.get_ident())}


def test_it_leaves_automatic_processes_on(uneven, monkeypatch):
    monkeypatch.setattr(choice, "_LEAST_DECODED_BYTES", 0)
    monkeypatch.setattr(choice, "cores_of_rank", lambda: 4)
    assert choice.workers_for(stream_of(frames_of(uneven, record_to_target=where)).job) == choice.Workers(
        4, are_processes=True
    )


@pytest.mark.parametrize("is_cached", [False, True])
def test_an_image_has_no_place_and_is_not_decoded_to_learn_that(tmp_path, is_cached):
    database, seen = make_images(tmp_path / "images", 3), []
    files, cache = database.objects(), tmp_path / "cache" if is_cached else None
    gen = BioGenerator(
        database, files, None, LabelMap.fit(files), record_to_target=lambda r: seen.append(r) or 0.5, cache=cache
    )
    for _ in range(2):
        seen.clear()
        assert [target for _, target, _ in gen()] == [0.5] * 3
        assert seen == [RecordInfo(file, label, None, None, None) for label, file in enumerate(files)]
    assert len({path.name[:16] for path in tmp_path.glob("cache/*")}) == is_cached


@pytest.mark.parametrize("iterate", [False, True])
def test_own_load_data_has_frame_numbers_and_no_times(tmp_path, iterate):
    def target(record):
        assert record.times is None
        return [int(record.biofile), record.frames]

    for options in ({}, {"shuffle": True}, {"cache": Cache(tmp_path, 1), "shuffle": "uniform"}):
        gen = counting([4, 0, 7, 1], iterate, record_to_target=target, **options)
        for _ in range(2):
            ((data, targets, _),) = gen.batches(20)
            assert len(data) == 12
            assert np.array_equal(data, targets)


def test_a_container_from_own_load_data_tells_its_frames():
    class Container:
        data, indices = np.zeros((3, 2)), (4, 8, 15)

        def __array__(self, dtype=None, copy=None):
            return self.data

    def frames(multiple_samples):
        gen = BioGenerator(None, ["a"], lambda *_: Container(), None, multiple_samples, record_to_target=_frames)
        return next(gen.batches(8))[1].tolist()

    assert (frames(True), frames(False)) == ([4, 8, 15], [[4, 8, 15]])


def _frames(record):
    return record.frames


def test_resuming_gives_the_same_targets(uneven):
    check_resumes(
        lambda: frames_of(uneven, load_data=LOADERS["random"], shuffle=True, record_to_target=lambda r: r.times), step=4
    )


def test_a_state_fits_with_and_without_a_target(uneven):
    gen = frames_of(uneven, shuffle=True)
    next(gen.batches(5))
    resumed = frames_of(uneven, shuffle=True, record_to_target=where)
    resumed.load_state_dict(gen.state_dict())
    assert check_batches(resumed.batches(5)) == 22


@pytest.mark.parametrize("shard", [None, Shard(0, 2)])
@pytest.mark.parametrize("is_cached", [False, True])
def test_skipping_leaves_the_same_records_and_a_stand_in_has_its_own_target(tmp_path, shard, is_cached):
    database = make_uneven_videos(tmp_path / "videos")
    damage_frame(tmp_path / "videos/id0/v0.mp4", 3)
    options = {"on_error": "skip", "shard": shard, "frame_keys": True, "transform": stamp_with_rng}
    gen = frames_of(database, **options, record_to_target=where, cache=tmp_path / "cache" if is_cached else None)
    records = list(gen())
    for data, target, _ in records:
        check_target(data, target)
    assert gen.skipped == [b"id0/v0"]
    assert without_labels(records) == without_labels(frames_of(database, **options)())


def test_a_video_of_unknown_length_has_times(tmp_path):
    path = write_numbered(tmp_path / "v.mpg", 7, codec="mpeg1video", options={})
    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        gen = BioGenerator(None, [path], multiple_samples=True, record_to_target=lambda r: r.times, cache=cache)
        assert [target for _, target, _ in gen()] == [frame / 25 for frame in range(7)]


@pytest.mark.parametrize("windows", [{}, {"hop": 0.03}, {"random_windows": 3}])
@pytest.mark.parametrize("multiple_samples", [True, False])
def test_a_window_of_sound_has_its_start(tmp_path, windows, multiple_samples):
    write_wav(path := tmp_path / "voice.wav", voice(0.5))
    whole, loader = LoadAudio()(None, path), LoadAudio(seconds=0.1, **windows)

    def start(record):
        assert record.frames is None
        return record.start_sample, record.times

    for cache in (None, tmp_path / "cache", tmp_path / "cache"):
        gen = BioGenerator(None, [path], loader, None, multiple_samples, record_to_target=start, cache=cache)
        ((data, (starts, times), _),) = gen.batches(99)
        assert starts.dtype == np.int64
        assert np.array_equal(data, whole[starts[..., None] + np.arange(1600)])
        assert np.array_equal(times, starts / 16000)


def test_balanced_follows_the_label():
    def stream(**options):
        return list(counting([30, 2, 3, 20], shuffle=Balanced(), **options)())

    records = stream(record_to_target=lambda record: record.frames / 2)
    assert without_labels(records) == without_labels(stream())
    assert [target for _, target, _ in records] == [data[1] / 2 for data, _, _ in records]


def test_padding_and_no_keys(uneven):
    gen = frames_of(uneven, multiple_samples=False, record_to_target=lambda record: record.times[-1])
    ((data, durations),) = gen.batches(3, pad=0, keys=False)
    assert data["length"].tolist() == [13, 9, 5]
    assert durations.tolist() == [(ticks(file)[-1] - ticks(file)[0]) / 25 for file in (0, 2, 1)]


Pair = collections.namedtuple("Pair", "first second")


def test_types_and_nesting():
    def target(record):
        numbers = {"int": 1, "float": 0.1, "bool": True, "list": [1, 2.5], "own": np.uint8(3), "mixed": (1, 0.5)}
        return Pair(numbers, np.ones((2, 3), ">f8")[::-1])

    _, (numbers, matrix), _ = batch = next(counting([3], record_to_target=target).batches(2))
    assert type(batch[1]) is Pair
    assert (matrix.dtype, matrix.shape) == (np.float64, (2, 2, 3))
    assert [part.dtype for part in numbers.pop("mixed")] == [np.int64, np.float32]
    assert {name: (str(part.dtype), part.shape) for name, part in numbers.items()} == {
        "int": ("int64", (2,)),
        "float": ("float32", (2,)),
        "bool": ("bool", (2,)),
        "list": ("float32", (2, 2)),
        "own": ("uint8", (2,)),
    }


def in_turn(*targets):
    return counting([len(targets)], record_to_target=lambda record: targets[record.frames])


@pytest.mark.parametrize(
    ("targets", "dtype"),
    [
        ((np.float64(0.1), 0.1, 0, np.float32(2)), np.float64),
        ((0.5, 1, True), np.float32),
        ((np.uint8(1), 255), np.uint8),
    ],
)
def test_later_numbers_take_the_type_of_the_first(targets, dtype):
    batch = next(in_turn(*targets).batches(9))[1]
    assert batch.dtype == dtype
    assert batch.tolist() == list(targets)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.zeros(3), np.zeros(4)),
        (np.zeros(1), 0.0),
        (0, 0.5),
        (0, float("nan")),
        (np.uint8(1), 256),
        (np.float32(1), np.float64(0.1)),
        ({"a": 1}, {"a": 1, "b": 2}),
        ({"a": 1}, 1),
        ((1, 2), (1, 2, 3)),
        ([1, 2], (1, 2)),
    ],
)
def test_a_target_unlike_the_first_is_an_error_after_the_records_before_it(first, second):
    for records in (in_turn(first, second)(), in_turn(first, second).batches(1)):
        next(records)
        with pytest.raises(ShapeError, match=r"A target of '0'.* but the first, of '0'.* is .*one shape and type"):
            next(records)


def test_whole_videos_of_other_lengths_are_named(uneven):
    gen = frames_of(uneven, multiple_samples=False, record_to_target=_frames, on_error="skip")
    with pytest.raises(ShapeError, match=r"id0/v2.* is int64 \(9,\).*id0/v0.* is int64 \(13,\).*clip_length"):
        list(gen.batches(2, pad=0))


@pytest.mark.parametrize("target", [None, "live", {"a": None}, {}, (), [[1], [1, 2]], object()])
def test_a_target_of_no_numbers_is_refused(target):
    with pytest.raises(ShapeError, match=r"A target of '0'.* is not made of numbers"):
        in_turn(target)
    with pytest.raises(ShapeError, match=r"A target of '0'.* is not made of numbers"):
        list(in_turn(1.0, target)())


def test_mistakes_in_the_function_name_it_and_are_never_skipped():
    with pytest.raises(TypeError, match=r"record_to_target"):
        counting([1], record_to_target="frames")
    with pytest.raises(ZeroDivisionError) as caught:
        list(counting([1, 1], record_to_target=lambda r: 1 / (1 - int(r.biofile)), on_error="skip")())
    assert caught.value.__notes__ == ["It happened in record_to_target(record), on '1' (1)."]
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(counting([2], record_to_target=lambda record: next(iter(range(1 - record.frames))))())


def test_the_function_may_reuse_its_buffer_and_change_its_arguments(uneven, tmp_path):
    buffer = np.zeros(3)

    def target(record):
        buffer[:] = record.times
        record.times[:] = record.frames[:] = -1
        return buffer

    gen = frames_of(uneven, load_data=LOADERS["clips"], record_to_target=target, cache=tmp_path)
    expected = next(frames_of(uneven, load_data=LOADERS["clips"], record_to_target=lambda r: r.times).batches(99))[1]
    for _ in range(3):
        assert np.array_equal(next(gen.batches(99))[1], expected)


def test_a_subclass_gives_the_labels_and_the_files_may_change():
    class Shifted(BioGenerator):
        @property
        def labels(self):
            return (int(name) + 1 for name in self.biofiles)

    gen = counting(
        [1, 1, 1], cls=Shifted, biofile_to_label=None, record_to_target=lambda r: {1: 5, 2: 6, 3: 7}[r.label]
    )
    assert [target for _, target, _ in gen()] == [5, 6, 7]
    gen.biofiles = ["2"]
    assert [target for _, target, _ in gen()] == [7]


def test_a_pickled_generator_keeps_its_target(uneven, tmp_path):
    gen = frames_of(uneven, record_to_target=where, cache=tmp_path)
    list(gen())
    assert check_batches(pickle.loads(pickle.dumps(gen)).batches(8)) == 27
