"""`Balanced`: which classes meet, their weights, and what a file gives when it comes again."""

import collections
import json

import numpy as np
import pytest
from archives import contents_of, write_zip
from media import make_images, numbers
from sounds import write_wav
from streams import check_resumes, counting, exact, frames_of

from bob.bio.generator import (
    Augment,
    Balanced,
    BioGenerator,
    CombinedDatabase,
    FolderDatabase,
    LabelMap,
    LoadAudio,
    LoadError,
    LoadVideo,
    Shard,
    StateError,
)
from bob.bio.generator._order.turns import Turns


def turns_of(weights, runs, seed=0):
    return Turns(np.sort(np.array(weights, float)), runs, np.random.RandomState(seed))


def labelled(classes, **options):
    """Each file is one record, and a class of its own."""
    return BioGenerator(None, list(map(str, range(classes))), lambda _, name: np.array(int(name)), int, **options)


def labels_in(records):
    return [label for _, label, _ in records]


@pytest.mark.parametrize("classes", [1, 2, 5, 6, 7, 10, 11, 40, 333])
def test_each_cycle_has_all_classes_and_a_class_stays_away_for_four_fifths_of_one(classes):
    cycles = 400  # These are several times as many as are stored.
    drawn, earlier_runs = turns_of([1] * classes, cycles * classes, seed=classes)(np.arange(cycles * classes))
    assert (np.sort(drawn.reshape(cycles, classes)) == np.arange(classes)).all()
    assert (earlier_runs == np.arange(cycles * classes) // classes).all()
    runs_by_class = np.argsort(drawn, kind="stable").reshape(classes, cycles)
    assert np.diff(runs_by_class).min() >= min(classes, classes * 4 // 5 + 1)


@pytest.mark.parametrize("weights", [None, {label: 1 + label % 2 for label in range(40)}])
def test_a_label_meets_changing_others(weights):
    gen = labelled(40, shuffle=Balanced(2, records=1600, weights=weights))
    batches = [set(labels.tolist()) for _, labels, _ in gen.batches(8)]
    assert {len(batch) for batch in batches} == {4}
    met = [len(set().union(*(batch for batch in batches if label in batch))) - 1 for label in range(40)]
    assert np.mean(met) > 25


@pytest.mark.parametrize("seed", range(30))
def test_whole_weights_are_exact_in_each_period_and_any_run_can_be_asked_for(seed):
    random = np.random.default_rng(seed)
    weights = np.sort(random.integers(1, random.choice([3, 30]), random.integers(1, 40)))
    period = int(weights.sum())
    turns = turns_of(weights * random.choice([1, 0.1, 1e300]), 6 * period, seed)
    drawn, earlier_runs = turns(np.arange(6 * period))
    for one_period in drawn.reshape(6, period):
        assert (np.bincount(one_period) == weights).all()
    for one in range(len(weights)):
        assert earlier_runs[drawn == one].tolist() == list(range(6 * weights[one]))
    start, stop = np.sort(random.choice(6 * period, 2, replace=False))
    assert (turns(np.arange(start, stop))[0] == drawn[start:stop]).all()
    assert (np.bincount(turns(np.arange(period) + period * 10**6)[0]) == weights).all()


def test_two_weights_are_met_in_every_stretch():
    heavy = np.cumsum(turns_of([0.37, 0.63], 1000)(np.arange(1000))[0])
    assert np.abs(heavy - 0.63 * np.arange(1, 1001)).max() < 1


def test_a_rare_class_gets_its_share_over_the_epochs():
    gen = labelled(2, shuffle=Balanced(records=10, weights={0: 39, 1: 1}))
    assert 30 < sum(sum(labels_in(gen())) for _ in range(200)) < 70


@pytest.mark.parametrize("ranks", [1, 3])
def test_weights_with_runs_ranks_and_resuming(ranks):
    def make(rank=ranks - 1):
        shuffle = Balanced(2, records=72, weights={0: 3, 1: 1, np.int64(2): 0})
        return counting([5, 3, 9, 1, 4], shuffle=shuffle, shard=Shard(rank, ranks))

    for rank in range(ranks):
        labels = labels_in(make(rank)())
        assert labels[::2] == labels[1::2]
        assert collections.Counter(labels) == {0: 54 // ranks, 1: 18 // ranks}
    check_resumes(make, step=7)


def test_equal_weights_are_no_weights():
    weighted, plain = (Balanced(records=50, weights=weights) for weights in (dict.fromkeys(range(9), 0.3), None))
    assert labels_in(labelled(9, shuffle=weighted)()) == labels_in(labelled(9, shuffle=plain)())


def test_weights_are_keyed_by_the_values_of_by_or_by_labels(tmp_path):
    folder = make_images(tmp_path / "images", 6)
    write_zip(tmp_path / "images.zip", contents_of(tmp_path / "images"))
    both = CombinedDatabase({"oulu": folder, "casia": FolderDatabase(tmp_path / "images.zip"), "unused": folder})
    lazy = both.objects()[:12]
    for files in (lazy, list(lazy)[::-1]):
        for by, weights in (("domain", {"oulu": 3, "casia": 1}), (None, {1: 0.75, 0: 0.25})):
            shuffle = Balanced(by=by, records=40, weights=weights)
            gen = BioGenerator(both, files, None, LabelMap.fit(both.objects(), "domain"), shuffle=shuffle)
            assert collections.Counter(key.split(b"/")[0] for *_, key in gen()) == {b"oulu": 30, b"casia": 10}


def test_a_state_fits_only_its_weights():
    state = json.loads(json.dumps(labelled(2, shuffle=Balanced(weights={0: 3, 1: 1})).state_dict()))
    labelled(2, shuffle=Balanced(weights={1: 1.0, 0: 3.0})).load_state_dict(state)
    for weights in (None, {0: 1, 1: 3}):
        with pytest.raises(StateError, match="weights"):
            labelled(2, shuffle=Balanced(weights=weights)).load_state_dict(state)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({0: 1, 1: 1, 2: 1, 7: 1}, r"names 7, which no file has. The classes are 0, 1, 2"),
        ({"real": 1}, "keys are labels, unless by="),
        ({0: 1, 2: 1}, "lacks 1. .* 0 to leave it out"),
        ({0: 1, 1: -1, 2: 1}, "weight of 1 is -1"),
        ({0: float("nan")}, "finite"),
        ({0: float("inf")}, "finite"),
        ({0: "3"}, "weight of 0 is '3'"),
        ({0: 0, 1: 0, 2: 0}, "no number above 0"),
        ({}, "no number above 0"),
        ([1, 2, 3], "Use a dict"),
    ],
)
def test_bad_weights_are_refused_at_once(weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        labelled(3, shuffle=Balanced(weights=weights))


def test_weights_for_nothing_but_empty_files():
    with pytest.raises(LoadError, match="No class whose weight is above 0"):
        list(counting([3, 0], shuffle=Balanced(weights={0: 0, 1: 1}), on_error="skip")())


@pytest.fixture(scope="module")
def ramps(tmp_path_factory):
    """Recordings in which a sample's value is its number."""
    root = tmp_path_factory.mktemp("ramps")
    for name in ("a/0", "b/0", "b/1"):
        (root / name).parent.mkdir(exist_ok=True)
        write_wav(root / f"{name}.wav", np.arange(32000, dtype=np.int16)[:, None], 8000)
    return FolderDatabase(root)


WINDOW = LoadAudio(8000, seconds=0.1, random_windows=1)
CLIPS = LoadVideo(clip_length=2, random_clips=2)
FRAMES = LoadVideo(selection_style="random", max_number_of_frames=4)


def noisy(data):
    return data + np.random.rand()


def random_but_for_the_first(database, file):
    return np.zeros((1, 800), np.float32) if file.path == "a/0" else WINDOW(database, file)


RANDOM_CHOICES = {
    "windows": {"load_data": WINDOW, "multiple_samples": True},
    "a window as the file's record": {"load_data": WINDOW},
    "cached windows": {"load_data": WINDOW, "multiple_samples": True, "cache": True},
    "own load_data": {"load_data": lambda database, file: WINDOW(database, file)},
    "own generator": {"load_data": lambda database, file: (yield WINDOW(database, file)), "multiple_samples": True},
    "own load_data of some files": {"load_data": random_but_for_the_first, "multiple_samples": True},
    "transform": {"load_data": LoadAudio(8000), "transform": lambda data, rng: data + rng.random()},
    "cached Augment": {"load_data": LoadAudio(8000), "transform": Augment(noisy, axes="whole"), "cache": True},
}


@pytest.mark.parametrize("name", RANDOM_CHOICES)
@pytest.mark.parametrize(
    ("listings", "shuffle"), [(1, Balanced(2, by="path", records=12)), (4, False), (4, True)], ids=str
)
def test_each_appearance_has_its_own_draw_and_the_first_that_of_a_plain_pass(ramps, tmp_path, name, listings, shuffle):
    def make(files, **more):
        options = RANDOM_CHOICES[name] | more
        return BioGenerator(ramps, files, **options | ({"cache": tmp_path} if "cache" in options else {}))

    def of_last_file(gen):
        return [record for record in exact(gen()) if record[-1] == b"b/1"]

    files = ramps.objects()
    found = of_last_file(make(files * listings, shuffle=shuffle))
    assert len(set(found)) == len(found) == 4
    assert found == of_last_file(make(files * listings, shuffle=shuffle, threads=2))
    (plain,) = of_last_file(make(files))
    assert plain in (found if shuffle is True else found[:1])


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("loader", [CLIPS, FRAMES], ids=["clips", "frames"])
def test_each_appearance_of_a_video_has_other_clips_or_frames(videos, tmp_path, loader, cached):
    def appearances(files, **options):
        gen = BioGenerator(videos, files, loader, None, True, cache=tmp_path if cached else None, **options)
        firsts = [numbers(data)[0] if data.ndim == 4 else numbers([data])[0] for data, _, _ in gen()]
        return [tuple(sorted(one)) for one in np.reshape(firsts, (-1, count)).tolist()]

    count, files = 2 if loader is CLIPS else 4, videos.objects()[2:3]
    for found in (appearances(files * 5), appearances(files, shuffle=Balanced(by="path", records=5 * count))):
        assert len(set(found)) == 5
        assert found[:1] == appearances(files)


def test_worker_processes_give_the_same_draws(videos):
    options = {"load_data": CLIPS, "shuffle": Balanced(records=40, weights={0: 1, 1: 1, 2: 3})}
    assert exact(frames_of(videos, processes=2, **options)()) == exact(frames_of(videos, threads=1, **options)())
