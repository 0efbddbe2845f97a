"""`BioDataset`: the stream's records, by index."""

import copy
import gc
import os
import pickle

import numpy as np
import pytest
import torch
from archives import contents_of, write_zip
from media import LENGTHS, cut_off, damage_frame, everything, make_images, make_videos, numbers, shown
from sounds import voice, write_wav
from streams import counting, exact, frames_of, pairs, seen, unbatched
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, Subset, WeightedRandomSampler, random_split

from bob.bio.generator import (
    Augment,
    Balanced,
    BioGenerator,
    FolderDatabase,
    LabelMap,
    LoadAudio,
    LoadError,
    LoadVideo,
    Shard,
)
from bob.bio.generator._media.video import decoder
from bob.bio.generator._readers.video import VideoReader
from bob.bio.generator.torch import BioDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

CLIPS = LoadVideo(clip_length=2, random_clips=2)


@pytest.fixture(scope="module")
def sources(videos, tmp_path_factory):
    sounds = tmp_path_factory.mktemp("sounds")
    for file, seconds in enumerate([0.5, 0.05, 1.1]):
        (sounds / f"s{file}").mkdir()
        write_wav(sounds / f"s{file}/a.wav", voice(seconds, seed=file))
    return [
        (videos, LoadVideo(), True),
        (videos, LoadVideo(16, clip_length=6, clip_hop=2, short="skip"), True),
        (videos, LoadVideo(16), False),
        (make_images(tmp_path_factory.mktemp("images")), None, False),
        (FolderDatabase(sounds), LoadAudio(8000, seconds=0.2), True),
    ]


def some_indices(random, length):
    return random.integers(-length, length, random.integers(1, 30)).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_it_has_the_streams_records(sources, tmp_path, seed):
    random = np.random.default_rng(seed)
    database, loader, multiple = sources[seed % len(sources)]
    choices = {
        "cache": tmp_path,
        "frame_keys": True,
        "threads": 2,
        "on_error": "skip",
        "transform": lambda data, rng: np.negative(data, out=data)[..., ::-1],
        "record_to_target": lambda record: np.append(record.label, np.sum(0 if record.times is None else record.times)),
    }
    options = {name: value for name, value in choices.items() if random.random() < 0.5}
    arguments = database, (files := database.objects()), loader, LabelMap.fit(files), multiple

    def comparable(records):
        return exact((data, np.asarray(label).tolist(), key) for data, label, key in records)

    dataset, gen = BioDataset(*arguments, **options), BioGenerator(*arguments, **options | {"cache": None})
    expected = comparable(gen())
    assert len(dataset) == len(expected)
    for _ in range(2):
        indices = some_indices(random, len(dataset))
        assert comparable(dataset.__getitems__(indices)) == [expected[index] for index in indices]
        assert comparable([dataset[indices[0]]]) == [expected[indices[0]]]
    assert dataset.labels.dtype == np.int64
    assert dataset.labels.tolist() == [np.ravel(label)[0] for *_, label, _ in expected]
    assert dataset.lookup(expected[-1][-1]) == gen.lookup(expected[-1][-1])
    assert dataset.skipped == gen.skipped


@pytest.mark.parametrize("iterate", [False, True])
def test_own_load_data(iterate):
    lengths = [4, 1, 7]
    dataset, expected = counting(lengths, iterate, BioDataset), everything(lengths)
    assert pairs(dataset) == expected
    assert pairs(dataset.__getitems__([11, 5, 0, 11, 7])) == [expected[index] for index in (11, 5, 0, 11, 7)]
    lengths[2] = 6
    with pytest.raises(LoadError, match="no longer has the 7 records"):
        dataset[11]


def test_buffers_that_are_used_again_are_copied():
    buffer = np.zeros(1)

    def fill(value):
        buffer[:] = value
        return buffer

    for load, transform in (
        (lambda _, name: fill(int(name)), None),
        (lambda _, name: int(name), lambda data, rng: fill(data)),
    ):
        dataset = BioDataset(None, ["1", "2"], load, transform=transform)
        assert pairs([*dataset.__getitems__([0, 1]), dataset[0], dataset[1]]) == [(1,), (2,), (1,), (2,)]


def test_kinds_of_index():
    dataset = counting([3, 2], cls=BioDataset)
    assert set(pairs(dataset[index] for index in (3, -2, np.uint8(3), np.array(3), torch.tensor(3)))) == {(1, 0)}
    for indices in (torch.tensor([4, 0]), np.array([-1, 0]), range(4, -1, -4)):
        assert pairs(dataset.__getitems__(indices)) == [(1, 1), (0, 0)]
    assert dataset.__getitems__([]) == []
    for index in (5, -6, 1 << 70):
        with pytest.raises(IndexError, match="out of range for 5 records"):
            dataset[index]
    for index in (1.0, slice(2), [0, 1], "0"):
        with pytest.raises(TypeError, match="Subset"):
            dataset[index]


@pytest.mark.parametrize(("loader", "multiple"), [(LoadVideo(), True), (CLIPS, True), (CLIPS, False)])
def test_a_batch_opens_each_video_once_and_a_video_is_indexed_once(videos, monkeypatch, loader, multiple):
    dataset = frames_of(videos, BioDataset, load_data=loader, multiple_samples=multiple)
    opened, scanned, scan, open_video = [], [], decoder.scan, VideoReader.open
    monkeypatch.setattr(decoder, "scan", lambda *arguments: scanned.append(1) or scan(*arguments))
    monkeypatch.setattr(VideoReader, "open", lambda *arguments: opened.append(1) or open_video(*arguments))
    for _ in range(2):
        dataset.__getitems__(torch.randperm(len(dataset)))
    assert (len(opened), len(scanned)) == (2 * len(LENGTHS), len(LENGTHS))


def noisy(data):
    return data + torch.rand(()).item()


WINDOW = LoadAudio(8000, seconds=0.01, random_windows=1)
RANDOM_CHOICES = {
    "windows": {"load_data": WINDOW, "multiple_samples": True},
    "cached windows": {"load_data": WINDOW, "cache": True},
    "own load_data": {"load_data": lambda database, file: WINDOW(database, file)},
    "transform": {"transform": lambda data, rng: data + rng.random()},
    "Augment": {"transform": Augment(noisy, axes="whole")},
}


@pytest.mark.parametrize("name", RANDOM_CHOICES)
def test_random_choices_are_new_at_each_access_and_follow_torchs_seed(sources, tmp_path, name):
    database, options = sources[-1][0], RANDOM_CHOICES[name]
    options = options | ({"cache": tmp_path} if "cache" in options else {})
    dataset = BioDataset(database, database.objects()[2:] * 2, **options)

    def drawn(seed):
        torch.manual_seed(seed)
        return exact([dataset[0], dataset[0], *dataset.__getitems__([0, 1, 0])])

    assert len(set(drawn(1) + drawn(2))) == 10
    assert drawn(1) == drawn(1)


def test_random_clips_are_true_clips_and_new(videos):
    torch.manual_seed(0)
    clips = [data for data, _, _ in frames_of(videos, BioDataset, load_data=CLIPS).__getitems__([4] * 12)]
    assert {(shown(clip[0])[0], np.diff(numbers(clip)).item()) for clip in clips} == {(2, 1)}
    assert len({numbers(clip)[0] for clip in clips}) > 5


def test_samplers_and_torchs_other_data_sets():
    dataset, expected = counting([9, 1, 2], cls=BioDataset), everything([9, 1, 2])

    def read(source, **options):
        return pairs(unbatched(DataLoader(source, 5, **options)))

    assert read(Subset(dataset, torch.tensor([9, 2]))) == [expected[9], expected[2]]
    assert read(ConcatDataset([dataset, dataset])) == 2 * expected
    assert sorted(pair for part in random_split(dataset, [0.5, 0.5]) for pair in read(part, shuffle=True)) == expected
    shares = [read(dataset, sampler=DistributedSampler(dataset, 3, rank)) for rank in range(3)]
    assert sorted(pair for share in shares for pair in share) == expected
    assert set(read(dataset, sampler=WeightedRandomSampler(dataset.labels == 1, 6))) == {(1, 0)}


def open_in(folder):
    """The files that this process has open for writing."""
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    writable = [link for link in links if os.path.exists(link) and os.lstat(link).st_mode & 0o200]
    return [path for path in map(os.readlink, writable) if path.startswith(str(folder))]


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_with_lambdas_and_a_cache(videos, tmp_path, monkeypatch, start):
    dataset = frames_of(videos, BioDataset, cache=tmp_path, transform=lambda data, rng: (data, rng.random()))
    dataset[0]  # The parent now writes to the cache.
    workers = 2 if start == "fork" else 1
    loader = DataLoader(dataset, 8, num_workers=workers, multiprocessing_context=start, persistent_workers=True)
    batches = [data for _ in range(2) for data, _, _ in loader]
    assert [shown(frame) for frames, _ in batches for frame in frames] == 2 * everything()
    assert len({float(draw) for _, draws in batches for draw in draws}) == 2 * len(dataset)
    assert start == "spawn" or not open_in(tmp_path)
    del loader
    assert len(list(tmp_path.glob("*.bgdata"))) <= 2 + workers, "one for the count, and one for each process"
    monkeypatch.setattr(VideoReader, "open", None)
    assert [shown(data) for (data, _), _, _ in copy.deepcopy(dataset)] == everything()


def test_forked_workers_read_an_archive_that_their_parent_has_read(tmp_path):
    make_images(tmp_path / "images")
    write_zip(tmp_path / "images.zip", contents_of(tmp_path / "images"))
    dataset = frames_of(FolderDatabase(tmp_path / "images.zip"), BioDataset, multiple_samples=False)
    assert exact(dataset) == exact(unbatched(DataLoader(dataset, 2, num_workers=2)))
    assert seen(dataset) == [(file, 0) for file in range(11)]


def test_workers_draw_differently_and_repeat_under_one_seed():
    dataset = counting([1], cls=BioDataset, transform=lambda data, rng: rng.random())

    def drawn():
        torch.manual_seed(3)
        return [float(data) for data, _, _ in DataLoader(dataset, sampler=[0] * 4, num_workers=2)]

    assert len(set(first := drawn())) == 4
    assert first == drawn()


def test_a_used_data_set_can_be_pickled_and_closes_its_cache_when_it_goes(videos, tmp_path):
    dataset = frames_of(videos, BioDataset, cache=tmp_path)
    assert exact([dataset[30]]) == exact([pickle.loads(pickle.dumps(dataset))[30]])
    assert open_in(tmp_path)
    del dataset
    gc.collect()
    assert not open_in(tmp_path)


def test_skipping_leaves_out_what_the_stream_does_and_later_damage_is_an_error(tmp_path):
    database = make_videos(tmp_path, [9, 20, 6, 5], identities=1)
    cut_off(tmp_path / "id0/v000.mp4")
    damage_frame(tmp_path / "id0/v001.mp4", 10)
    dataset, gen = (frames_of(database, cls, on_error="skip") for cls in (BioDataset, BioGenerator))
    expected = seen(gen())
    assert 11 < len(expected) < 31
    assert seen(dataset) == expected
    assert len(dataset) == len(dataset.labels) == len(expected)
    assert dataset.skipped == [b"id0/v000", b"id0/v001"]
    cut_off(tmp_path / "id0/v003.mp4")
    with pytest.raises(LoadError, match=r"v003.*Make the data set again"):
        dataset[-1]


def test_a_damaged_image_is_an_error_or_has_no_index(tmp_path):
    database = make_images(tmp_path, 3, identities=3)
    cut_off(tmp_path / "id1/i001.png")
    with pytest.raises(LoadError, match="i001"):
        frames_of(database, BioDataset, multiple_samples=False)[1]
    dataset = frames_of(database, BioDataset, multiple_samples=False, on_error="skip")
    assert (seen(dataset), dataset.labels.tolist()) == ([(0, 0), (2, 0)], [0, 2])


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ({"shuffle": True}, "DataLoader shuffle=True"),
        ({"shuffle": Balanced()}, "WeightedRandomSampler"),
        ({"shard": Shard(0, 2)}, "DistributedSampler"),
        ({"seed": 0}, "torch.manual_seed"),
        ({"processes": 2}, "num_workers"),
        ({"transforms": None}, "no option 'transforms'"),
    ],
)
def test_options_of_the_order_are_refused(option, remedy):
    with pytest.raises(TypeError, match=remedy):
        counting([1], cls=BioDataset, **option)


def test_from_a_streams_config(tmp_path):
    config, balanced = tmp_path / "config.py", tmp_path / "balanced.py"
    config.write_text("biofiles = ['1', '2']\nload_data = lambda _, name: [int(name)]\nshuffle = True\nseed = 1\n")
    balanced.write_text("from bob.bio.generator import Balanced\nshuffle = Balanced(by=str)\n")
    assert pairs(BioDataset.from_config(config)) == [(1,), (2,)]
    assert len(BioDataset.from_config(config, balanced, shuffle=None)) == 2
    for configs, overrides in (([config], {"shuffle": True}), ([config, balanced], {})):
        with pytest.raises(TypeError, match="takes no shuffle"):
            BioDataset.from_config(*configs, **overrides)


def test_habits_from_torchvision_work_or_raise():
    class Doubled(BioDataset):
        def __getitem__(self, index):
            data, label, key = super().__getitem__(index)
            return 2 * data, label, key

    assert pairs(unbatched(DataLoader(counting([2], cls=Doubled), 2))) == [(0, 0), (0, 2)]
    with pytest.raises(AttributeError, match="Make another BioDataset"):
        counting([2], cls=BioDataset).transform = None
