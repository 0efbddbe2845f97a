"""Properties of the orders, over modes, uneven files and ranks."""

import collections
import itertools
import json
import logging
from pathlib import Path

import numpy as np
import pytest
from media import LENGTHS, box, cut_off, damage_frame, everything, make_images, make_videos, write_json
from streams import MODES, check_resumes, counting, exact, frames_of, pairs, seen, unbatched

from bob.bio.generator import AnnotationCrop, Balanced, FolderDatabase, LoadError, LoadVideo, Shard, StateError
from bob.bio.generator._media.video import handle
from bob.bio.generator._order.by_record import RecordOrder

ONCE_EACH = MODES[:5]


def random_case(seed):
    random = np.random.default_rng(seed)
    lengths = [int(random.integers(1, 9)), *random.choice([0, 1, 2, 7, 30, 90], random.integers(12)).tolist()]
    options = {
        "memory": int(random.choice([1 << 14, 20_000, 200_000, 1 << 30])),
        "iterate": bool(seed % 2),
        "seed": seed,
    }
    return random, lengths, options


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("shuffle", ONCE_EACH)
def test_every_record_once_over_ranks(shuffle, seed):
    random, lengths, options = random_case(seed)
    ranks, remainder = int(random.integers(1, 6)), ["pad", "drop", "keep"][random.integers(3)]
    gens = [counting(lengths, shuffle=shuffle, shard=Shard(rank, ranks, remainder), **options) for rank in range(ranks)]
    shares, expected = [pairs(gen()) for gen in gens], everything(lengths)
    found = [pair for share in shares for pair in share]
    if remainder == "keep" or ranks == 1:
        assert sorted(found) == expected
        return
    assert len(set(map(len, shares))) == 1
    if remainder == "pad":
        assert sorted(set(found)) == expected
        assert len(found) - len(expected) == -len(expected) % ranks
    else:
        assert len(set(found)) == len(found) == len(expected) // ranks * ranks


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("shuffle", MODES)
def test_resuming_anywhere_with_any_threads(shuffle, seed):
    _, lengths, options = random_case(seed)
    shard, threads = [None, Shard(1, 3), Shard(0, 2, "keep")][seed % 3], itertools.cycle([1, 2, 5])
    lengths = [min(length, 20) for length in lengths]

    def make():
        return counting(lengths, shuffle=shuffle, shard=shard, threads=next(threads), **options)

    check_resumes(make)
    check_resumes(make, lambda gen: gen.batches(7), lambda batches: exact(unbatched(batches)))


@pytest.mark.parametrize("shuffle", MODES)
def test_videos_give_one_stream_for_any_threads_and_resume(videos, shuffle):
    options = {"shuffle": shuffle, "memory": 5_000_000, "transform": lambda data, rng: data ^ np.uint8(rng.integers(4))}
    streams = [exact(frames_of(videos, threads=threads, **options)()) for threads in (1, 2, 7)]
    assert streams[0] == streams[1] == streams[2]
    assert shuffle not in ONCE_EACH or sorted(seen(frames_of(videos, **options)())) == everything()
    check_resumes(lambda: frames_of(videos, **options), step=13)


@pytest.mark.parametrize("seed", range(12))
def test_batches_that_threads_stack_equal_the_records(seed, monkeypatch):
    monkeypatch.setattr("bob.bio.generator._stream.budget._TASK_BYTES", 40)
    random, lengths, _ = random_case(seed)

    class Faulty(collections.UserList):
        def __getitem__(self, place):
            return super().__getitem__(place) if place != 41 else 1 / 0

    def make(threads):
        options = {
            "shuffle": [False, "files"][seed % 2],
            "shard": [None, Shard(1, 2)][seed % 3 == 0],
            "on_error": "skip",
        }
        gen = counting(lengths, threads=threads, **options)
        rows = gen.load_data
        gen.load_data = lambda database, name: (iter if name == "3" else Faulty)(rows(database, name))
        return gen

    size = int(random.integers(3, 9))
    assert exact(unbatched(list(make(3).batches(size)))) == exact(make(1)())
    check_resumes(lambda: make(3), lambda gen: gen.batches(size), lambda batches: exact(unbatched(batches)), step=3)


@pytest.mark.parametrize("shuffle", [*MODES, True])
def test_single_records(tmp_path, shuffle):
    database = make_images(tmp_path)
    found = seen(frames_of(database, multiple_samples=False, shuffle=shuffle)())
    assert (found == sorted(found)) == (shuffle in (False, "within"))
    assert isinstance(shuffle, Balanced) or sorted(found) == everything([1] * 11)
    check_resumes(lambda: frames_of(database, multiple_samples=False, shuffle=shuffle, shard=Shard(1, 2)))


@pytest.mark.parametrize("shuffle", [False, "files", "within", "mixed"])
def test_many_files_go_in_sections(shuffle):
    lengths = [2, 0, 3] * 400
    assert sorted(pairs(counting(lengths, shuffle=shuffle)())) == everything(lengths)
    check_resumes(lambda: counting(lengths, shuffle=shuffle), step=333)


@pytest.mark.parametrize("shuffle", MODES[1:])
def test_epochs_and_seeds_differ(shuffle):
    def order(seed, epoch):
        gen = counting([5] * 12, shuffle=shuffle, seed=seed)
        gen.set_epoch(epoch)
        return tuple(pairs(gen()))

    assert len({order(0, 0), order(0, 1), order(1, 0), order(1, 1)}) == 4
    assert order(1, 1) == order(1, 1)


def test_files_and_within_keep_their_halves_of_the_order():
    by_files, within = (pairs(counting([9] * 9, shuffle=mode)()) for mode in ("files", "within"))
    assert [number for _, number in by_files] == list(range(9)) * 9
    assert [file for file, _ in within] == sorted(list(range(9)) * 9)


def test_mixed_spreads_small_and_long_files_over_the_epoch():
    lengths = [3000] + [300] * 20 + [2] * 100
    found = pairs(counting(lengths, shuffle=True, memory=4_000_000)())
    for quarter in np.array_split(np.array(found), 4):
        assert 0.25 < (quarter[:, 0] == 0).mean() < 0.4
        assert 25 < (quarter[:, 0] > 20).sum() < 75
    long_video = [number for file, number in found if not file]
    assert 0.4 < (np.diff(long_video) > 0).mean() < 0.6


def test_mixed_has_a_uniform_shuffles_variety():
    def variety(shuffle):
        batches = counting([300] * 64, shuffle=shuffle, memory=8_000_000).batches(64)
        return np.mean([len(set(keys)) for *_, keys in batches])

    assert variety("mixed") > 0.9 * variety("uniform")


@pytest.fixture
def decodes(monkeypatch):
    packets, decode = [], handle.Handle.decode
    monkeypatch.setattr(handle.Handle, "decode", lambda *a, **k: packets.append(bool(a[1])) or decode(*a, **k))
    return packets


def test_mixed_ranks_and_resumes_decode_each_frame_about_once(tmp_path, decodes):
    database = make_videos(tmp_path, [160, 200, 120, 160])

    def packets(gen, state=None):
        if state:
            gen.load_state_dict(state)
        decodes.clear()
        list(gen())
        return sum(decodes)

    options = {"shuffle": True, "memory": 10_000_000}
    assert packets(frames_of(database, **options)) == 640
    assert all(packets(frames_of(database, shard=Shard(rank, 3), **options)) < 240 for rank in range(3))
    gen = frames_of(database, **options)
    list(itertools.islice(gen(), 560))
    assert packets(frames_of(database, **options), gen.state_dict()) < 240


def test_a_ranks_files_change_between_epochs():
    gen = counting([4] * 20, shuffle=True, shard=Shard(0, 2))
    assert {file for file, _ in pairs(gen())} != {file for file, _ in pairs(gen())}


def test_padding_is_logged_and_ranks_may_outnumber_records(caplog):
    lengths = {
        remainder: [counting([2], shard=Shard(rank, 5, remainder)).num_records() for rank in range(5)]
        for remainder in ("pad", "drop", "keep")
    }
    assert lengths == {"pad": [1] * 5, "drop": [0] * 5, "keep": [1, 1, 0, 0, 0]}
    with caplog.at_level(logging.INFO):
        assert pairs(counting([2], shard=Shard(4, 5, "pad"))()) == [(0, 0)]
    assert "repeats 3 of 2 records" in caplog.text


def test_a_shard_without_numbers_follows_the_environment(monkeypatch):
    assert counting([8], shard=Shard()).num_records() == 8
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert pairs(counting([8], shard=Shard())()) == [(0, 6), (0, 7)]
    assert counting([8]).num_records() == 8


@pytest.mark.parametrize("shuffle", MODES)
def test_skipping_keeps_ranks_equal(tmp_path, shuffle):
    database = make_videos(tmp_path / "videos")
    cut_off(tmp_path / "videos/id0/v001.mp4")
    damage_frame(tmp_path / "videos/id1/v002.mp4", 9)
    images = make_images(tmp_path / "images")
    cut_off(tmp_path / "images/id0/i001.png")
    for source in (database, images):

        def make(rank=0, source=source):
            options = {"shuffle": shuffle, "shard": Shard(rank, 3, "pad"), "on_error": "skip"}
            return frames_of(source, multiple_samples=source is database, **options)

        assert {len(list(make(rank)())) for rank in range(3)} == {make().num_records()}
        check_resumes(make, step=9)


@pytest.mark.parametrize("ranks", [1, 2])
def test_balanced_runs(ranks):
    lengths, labels = [50, 3, 3, 9, 1, 20, 20, 4], [0, 0, 0, 1, 2, 3, 3, 3]
    options = {"biofile_to_label": lambda name: labels[int(name)], "shard": Shard(ranks - 1, ranks)}
    batches = list(counting(lengths, shuffle=Balanced(run_length=3, records=72 * ranks), **options).batches(9))
    assert collections.Counter(label for _, batch, _ in batches for label in batch) == dict.fromkeys(range(4), 18)
    for _, batch_labels, keys in batches:
        assert len(set(batch_labels)) == 3
        for run_labels, run_keys in zip(batch_labels.reshape(3, 3), keys.reshape(3, 3), strict=True):
            assert len(set(run_labels)) == 1
            assert len(set(run_keys)) == labels.count(run_labels[0])


def test_balanced_by_something_else_and_repeats_draw_anew(videos):
    gen = frames_of(
        videos, shuffle=Balanced(by=lambda file: file.path.endswith("3")), transform=lambda _, rng: rng.random()
    )
    found = list(gen())
    assert len({data for data, _, _ in found}) == len(found) == sum(LENGTHS)
    assert abs(sum(key == b"id1/v003" for *_, key in found) - len(found) / 2) < 1
    by_name = frames_of(videos, shuffle=Balanced(by="client_id", records=30), biofile_to_label=None)
    assert set(collections.Counter(key[:3] for *_, key in by_name()).values()) == {10}


def test_a_count_that_changes_is_an_error():
    for iterate, change in itertools.product((False, True), (-1, 1)):
        gen = counting(lengths := [5, 5], iterate, shuffle=True)
        list(gen())
        lengths[1] += change
        with pytest.raises(LoadError, match=r"'1'.*no longer has the 5 records"):
            list(gen())


def test_a_replaced_video_is_counted_again(tmp_path):
    gen = frames_of(make_videos(tmp_path, [3, 4, 5]), shuffle=True)
    assert gen.num_records() == 12
    make_videos(tmp_path, [3, 9, 2])
    assert sorted(seen(gen())) == everything([3, 9, 2])


def test_bad_orders():
    with pytest.raises(ValueError, match="Balanced needs labels"):
        counting([1], shuffle=Balanced(), biofile_to_label=None)
    with pytest.raises(ValueError, match="has no gender"):
        counting([1], shuffle=Balanced(by="gender"))
    with pytest.raises(ValueError, match="rank=2 is out of range"):
        Shard(2, 2)
    with pytest.raises(ValueError, match="'pad', 'drop', 'keep'"):
        Shard(0, 2, "wrap")


def test_the_state_is_small_and_the_same_on_every_rank(videos):
    gens = [frames_of(videos, shuffle=True, shard=Shard(rank, 3)) for rank in range(3)]
    for gen in gens:
        list(itertools.islice(gen(), 11))
    assert gens[0].state_dict() == gens[1].state_dict() == gens[2].state_dict()
    assert len(json.dumps(gens[0].state_dict())) < 500


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed=0, but now seed=1"),
        ({"shuffle": "files"}, "shuffle='mixed', but now shuffle='files'"),
        ({"memory": 10**6}, "memory=1073741824, but now memory=1000000"),
        ({"load_data": LoadVideo(step_size=2)}, "'default'.*'step_size': 2"),
    ],
)
def test_a_state_of_other_options_is_refused(videos, change, message):
    with pytest.raises(StateError, match=message):
        frames_of(videos, **{"shuffle": True, **change}).load_state_dict(frames_of(videos, shuffle=True).state_dict())


def test_a_state_of_other_files_or_no_state_is_refused(videos, tmp_path):
    gen = frames_of(videos)
    state = gen.state_dict()
    for broken in (None, {}, [], {**state, "version": 4}, {**state, "positions": [[-1, 0]]}, {**state, "epoch": "x"}):
        with pytest.raises(StateError):
            gen.load_state_dict(broken)
    with pytest.raises(StateError, match="file_bytes"):
        frames_of(make_videos(tmp_path, [2] * 6)).load_state_dict(state)
    gen.biofiles.reverse()
    with pytest.raises(StateError, match="keys"):
        gen.load_state_dict(state)
    gen.biofiles.pop()
    with pytest.raises(StateError, match="files=6, but now files=5"):
        gen.load_state_dict(state)


@pytest.mark.parametrize(("shuffle", "shard"), [(False, None), (False, Shard(0, 2)), (True, None), ("uniform", None)])
def test_a_state_is_refused_once_annotations_give_other_numbers_of_records(tmp_path, shuffle, shard):
    def annotate(frames):
        write_json(tmp_path / "faces/id0/v000.json", {frame: box(0, 0, 9, 9) for frame in frames})

    def make():
        database = FolderDatabase(tmp_path / "videos", tmp_path / "faces")
        return frames_of(database, load_data=LoadVideo(8, crop=AnnotationCrop()), shuffle=shuffle, shard=shard)

    make_videos(tmp_path / "videos", [20], identities=1)
    annotate(range(5, 20))
    next((gen := make()).batches(4))
    make().load_state_dict(state := gen.state_dict())
    annotate(range(20))
    with pytest.raises(StateError, match=r"other numbers.*annotations.*set_epoch\(0\)"):
        make().load_state_dict(state)


def stored_case(shuffle):
    return counting([7, 1, 12, 4, 0, 9], shuffle=shuffle, seed=5, memory=30_000)


@pytest.mark.parametrize("place", range(len(MODES)))
def test_a_stored_state_of_version_1_gives_the_same_rest(place):
    """If this fails, users' checkpoints would resume elsewhere. Never make the file anew."""
    stored = json.loads((Path(__file__).parents[1] / "stored/states_v1.json").read_text())[place]
    gen = stored_case(MODES[place])
    gen.load_state_dict(stored["state"])
    assert pairs(gen()) == list(map(tuple, stored["rest"]))


def own_order(permutation):
    return type("Own", (RecordOrder,), {"name": "own", "permutation": lambda self, inputs, total: permutation(total)})


def test_an_order_of_ones_own_shards_and_resumes():
    def make(rank=1):
        return counting([4, 0, 6], shuffle=own_order(lambda total: np.arange(total)[::-1])(), shard=Shard(rank, 2))

    assert pairs(make(0)()) + pairs(make(1)()) == everything([4, 0, 6])[::-1]
    check_resumes(make)


@pytest.mark.parametrize("wrong", [[0, 1, 1], [0, 1], [0, 1, 2, 3], [1, 2, 3], [-1, 0, 1], [0.0, 1.0, 2.0], None])
def test_an_order_that_would_lose_or_double_records_is_refused(wrong):
    with pytest.raises(ValueError, match=r"Own\.permutation must return each number from 0 to 2 once"):
        list(counting([3], shuffle=own_order(lambda total: wrong)())())
    with pytest.raises(ValueError, match=r"Pass an instance of it: Own\(\)"):
        counting([3], shuffle=own_order(None))
