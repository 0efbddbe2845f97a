"""`collect` on a `BioGenerator`."""

import tracemalloc

import numpy as np
import pytest
from archives import contents_of, write_zip
from in_processes import NewWorkers, needs_proc
from media import LENGTHS, damage_frame, make_images, make_videos, shown
from protocols import files_of

from bob.bio.generator import (
    Balanced,
    BioGenerator,
    FolderDatabase,
    LabelMap,
    LoadError,
    LoadImage,
    LoadVideo,
    ShapeError,
    Shard,
)
from bob.bio.generator.evaluation import AttackScores, Outputs, Trials, collect


def what_is_shown(batch):
    return [shown(picture) for picture in batch]


def of_lengths(lengths, **options):
    """File i has records that hold the squares of their numbers."""
    names = list(map(str, range(len(lengths))))
    return BioGenerator(None, names, lambda _, name: np.arange(lengths[int(name)]) ** 2, None, True, **options)


@needs_proc
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "frame_keys": True, "threads": 2},
        {"shuffle": Balanced(), "shard": Shard(1, 3), "record_to_target": lambda record: 1},
        {"processes": 1},
    ],
)
def test_each_record_counts_once_and_the_epoch_stays(videos, options):
    files = [file for file, length in zip(videos.objects(), LENGTHS, strict=True) if length]
    gen = BioGenerator(videos, files + files[:2], LoadVideo(), LabelMap.fit(files), True, **options)
    gen.set_epoch(3)
    state, seen, new_workers = gen.state_dict(), [], NewWorkers()
    outputs = collect(lambda batch: seen.extend(what_is_shown(batch)) or what_is_shown(batch), gen, batch_size=7)
    assert seen == [(file, number) for file, length in enumerate(LENGTHS) for number in range(length)]
    assert outputs.keys == [file.key for file in files]
    assert outputs.values.tolist() == [[file, (length - 1) / 2] for file, length in enumerate(LENGTHS) if length]
    assert (gen.state_dict(), outputs.notes, new_workers()) == (state, [], set())


def test_a_cache_and_an_archive_serve_the_right_files(tmp_path):
    make_images(tmp_path / "images", 5)
    write_zip(tmp_path / "images.zip", contents_of(tmp_path / "images"))
    database = FolderDatabase(tmp_path / "images.zip")
    gen = BioGenerator(database, database.objects()[[3, 3, 0, 4]], cache=tmp_path / "cache", shuffle=True)
    for _ in range(2):
        assert collect(what_is_shown, gen).values[:, 0].tolist() == [3, 0, 4]
        assert len(list(gen())) == 4


@pytest.mark.parametrize(("pool", "expected"), [("mean", [3.5, 0, 6]), ("max", [9, 0, 16]), ("median", [2.5, 0, 4])])
def test_pools(pool, expected):
    assert collect(lambda batch: batch, of_lengths([4, 1, 5]), batch_size=3, pool=pool).values.tolist() == expected


def test_records_of_other_lengths_are_never_padded():
    lengths, shapes = {"a": 3, "b": 3, "c": 5, "d": 3}, []
    gen = BioGenerator(None, list(lengths), lambda _, name: {"sound": np.ones(lengths[name])})
    outputs = collect(lambda batch: shapes.append(batch["sound"].shape) or batch["sound"].sum(axis=1), gen)
    assert (shapes, outputs.values.tolist()) == ([(2, 3), (1, 5), (1, 3)], [3, 3, 5, 3])
    with pytest.raises(ShapeError, match="Pool over the time axis"):
        collect(lambda batch: batch["sound"], gen)


@pytest.mark.parametrize(("options", "axis"), [({}, 2), ({"layout": "HWC"}, 1), ({"color": "gray"}, 1)])
def test_flip_adds_the_mirrored_picture(tmp_path, options, axis):
    database = make_images(tmp_path, 3)
    gen = BioGenerator(database, database.objects(), LoadImage(**options))

    def copy_and_spoil(batch):
        copy, batch[...] = batch.copy(), 0
        return copy

    expected = [data.astype(int) + np.flip(data, axis) for data, _, _ in gen()]
    assert np.array_equal(collect(copy_and_spoil, gen, flip=True).values, expected)


def test_memory_does_not_grow_with_the_frames():
    gen = of_lengths([500])
    tracemalloc.start()
    collect(lambda batch: np.ones((len(batch), 12_000)), gen, batch_size=4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * 12_000 * 8 / 10


def test_a_file_that_lost_frames_has_no_output(tmp_path):
    database = make_videos(tmp_path, (9, 20, 9), identities=2)
    files = database.objects()
    damage_frame(files[1].make_path(tmp_path), 17)
    with pytest.raises(LoadError):
        collect(what_is_shown, BioGenerator(database, files, LoadVideo(), None, True))
    gen = BioGenerator(database, files, LoadVideo(), None, True, on_error="skip")
    outputs = collect(what_is_shown, gen)
    assert (outputs.keys, gen.skipped) == ([files[0].key, files[2].key], [files[1].key.encode()])
    with pytest.raises(ValueError, match="1 of the 3 files have no output"):
        Trials(database, files).score(outputs)


def test_a_report_tells_of_random_records_and_they_repeat(videos):
    files = files_of(is_bonafide=[1, 0])
    noisy = BioGenerator(None, files, lambda *_: np.zeros(1), transform=lambda data, rng: data + (rng.random() < 0.5))
    assert "The transform changes the records at random" in AttackScores(files, collect(np.copy, noisy)).report()
    assert not collect(np.copy, BioGenerator(None, files, lambda *_: np.zeros(1), transform=lambda x, _: x + 1)).notes
    load = LoadVideo(selection_style="random", max_number_of_frames=1)
    gen = BioGenerator(videos, videos.objects()[:3], load, None, True)
    first = collect(what_is_shown, gen)
    gen.set_epoch(5)
    assert np.array_equal(collect(what_is_shown, gen).values, first.values)
    assert "random parts of each file" in Trials(videos, videos.objects()[:3]).score(first).report()


class Doubling(BioGenerator):
    def __call__(self):
        yield from ((2 * data, label, key) for data, label, key in super().__call__())


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (lambda batch: batch[:1], {}, ShapeError, "a row for each record"),
        (lambda batch: (batch, batch), {}, TypeError, "returned a tuple"),
        (lambda batch: np.where(batch == 9, np.nan, 0), {"pool": "max"}, ValueError, "'1' holds a NaN"),
        (np.copy, {"flip": True}, ValueError, "one picture or clip"),
        (np.copy, {"pool": "sum"}, ValueError, "Use one of 'mean'"),
        (np.copy, {"source": [1, 2]}, TypeError, "Give a BioGenerator"),
        (np.copy, {"source": Doubling(None, ["a"], lambda *_: 1)}, TypeError, "a __call__ of its own"),
    ],
)
def test_mistakes_are_named(function, options, error, message):
    with pytest.raises(error, match=message):
        collect(function, **{"source": of_lengths([2, 4])} | options)


def test_batches_in_the_place_of_keys_are_named():
    with pytest.raises(TypeError, match="as a batch of keys is"):
        Outputs([["a", "b"], ["c"]], [np.ones((2, 3)), np.ones((1, 3))])
