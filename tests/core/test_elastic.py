"""An epoch moves to other ranks, workers and batch sizes, and no record is lost or doubled."""

import collections
import itertools
import json

import numpy as np
import pytest
from media import everything, make_images, make_videos
from streams import MODES, counting, frames_of, pairs, seen, unbatched

from bob.bio.generator import Balanced, Shard, StateError
from bob.bio.generator._media.video import handle
from bob.bio.generator._order.progress import Progress
from bob.bio.generator._stream.batches import Batching
from bob.bio.generator._stream.pipeline import Pipeline
from bob.bio.generator.generator import stream_of


def run_rank(gen, state, workers, batch_size, steps):
    """What `loader()` does, without torch: workers take turns. Gives the records of `steps` batches, and the state."""
    stream = stream_of(gen)
    stream.go_to(stream.progress_in(json.loads(json.dumps(state))) if state else Progress(1))
    run = stream.begin(stream.shard(workers, batch_size))
    order = np.roll(range(workers), -run.start.stages[-1].turn).tolist()
    shares = [
        zip(itertools.repeat(worker), Pipeline(stream.job, shard, run.start).batches(Batching(batch_size)))
        for worker in order
        for shard in [run.shard._replace(worker=worker)]
    ]
    in_turns = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*shares)))
    found = []
    for worker, (batch, position) in itertools.islice(in_turns, steps):
        run.note(worker, position)
        found += pairs(unbatched([batch]))
    return found, stream.state_of(run.progress())


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("shuffle", MODES, ids=str)
def test_an_epoch_moves_across_layouts_at_random_positions(shuffle, seed):
    """The oracle is a bag of the records that are still due. Only padding may come that is not in it."""
    random = np.random.default_rng(seed)
    lengths = [int(random.integers(1, 9)), *random.choice([0, 1, 2, 7, 30], random.integers(2, 25)).tolist()]
    options = {"memory": int(random.choice([20_000, 1 << 30])), "seed": seed, "threads": 1, "shuffle": shuffle}
    stages = int(random.integers(2, 5))
    state, due, padding, allowed_padding = None, None, 0, 0
    for stage in range(stages):
        ranks, workers, batch_size = (int(random.integers(1, most)) for most in (5, 4, 6))
        is_last = stage == stages - 1
        remainder = str(random.choice(["pad", "keep"] if is_last else ["pad", "drop", "keep"]))
        gens = [counting(lengths, shard=Shard(rank, ranks, remainder), **options) for rank in range(ranks)]
        if due is None:
            # The epoch of `Balanced` is whatever its first layout would have drawn.
            unbroken = [pair for gen in gens for pair in run_rank(gen, None, workers, batch_size, None)[0]]
            due = collections.Counter(unbroken if isinstance(shuffle, Balanced) else everything(lengths))
        steps = None if is_last else int(random.integers(1, 2 + due.total() // (ranks * batch_size * 2)))
        shares, states = zip(*(run_rank(gen, state, workers, batch_size, steps) for gen in gens), strict=True)
        if remainder != "keep":
            assert len(set(map(len, shares))) == 1
            assert all(other == states[0] for other in states)
        arrived = collections.Counter(itertools.chain(*shares))
        padding += (arrived - due).total()
        allowed_padding += ranks - 1 if remainder == "pad" else 0
        due, state = due - arrived, states[0]
    assert not due
    assert padding <= allowed_padding


@pytest.mark.parametrize("shuffle", MODES[:5])
def test_the_padding_of_other_ranks_is_not_carried_over(shuffle):
    lengths = [5, 9, 3, 12]
    gens = [counting(lengths, shuffle=shuffle, shard=Shard(rank, 7)) for rank in range(7)]
    done = [pair for gen in gens for pair in pairs(itertools.islice(gen(), 2))]
    alone = counting(lengths, shuffle=shuffle)
    alone.load_state_dict(gens[0].state_dict())
    rest = pairs(alone())
    assert sorted(set(done + rest)) == everything(lengths)
    assert len(rest) == len(set(rest))
    assert sorted(pairs(alone())) == everything(lengths), "the next epoch is a whole one"


def test_a_moved_epoch_resumes_again_with_the_same_records():
    first = counting([30, 7, 22], shuffle=True)
    list(itertools.islice(first(), 11))

    def moved(state):
        gen = counting([30, 7, 22], shuffle=True, shard=Shard(1, 2))
        gen.load_state_dict(state)
        return gen

    rest, gen = pairs(moved(first.state_dict())()), moved(first.state_dict())
    assert gen.state_dict() == first.state_dict()
    list(itertools.islice(gen(), 5))
    assert pairs(moved(gen.state_dict())()) == rest[5:]


def test_balanced_keeps_its_runs_whole():
    options = {"shuffle": Balanced(run_length=4, records=100)}
    first = counting([20] * 6, shard=Shard(0, 3), **options)
    list(itertools.islice(first(), 8))
    for rank in range(2):
        gen = counting([20] * 6, shard=Shard(rank, 2), **options)
        gen.load_state_dict(first.state_dict())
        labels = np.array([label for _, label, _ in gen()])
        assert (np.ptp(labels[:36].reshape(9, 4), axis=1) == 0).all()


@pytest.mark.parametrize("shuffle", [False, True, "uniform"])
def test_videos_and_images_move_without_decoding_the_past(tmp_path, monkeypatch, shuffle):
    lengths = [80, 100, 60, 80]
    for database, multiple in ((make_videos(tmp_path / "v", lengths), True), (make_images(tmp_path / "i", 320), False)):
        options = {"shuffle": shuffle, "multiple_samples": multiple, "memory": 10_000_000}
        gens = [frames_of(database, shard=Shard(rank, 2), **options) for rank in range(2)]
        done = [pair for gen in gens for pair in seen(itertools.islice(gen(), 148))]
        packets, decode = [], handle.Handle.decode
        with monkeypatch.context() as patch:
            patch.setattr(handle.Handle, "decode", lambda *a, p=packets, d=decode, **k: p.append(1) or d(*a, **k))
            for rank in range(3):
                gen = frames_of(database, shard=Shard(rank, 3), **options)
                gen.load_state_dict(gens[0].state_dict())
                done += seen(gen())
        assert sorted(done) == everything(lengths if multiple else [1] * 320)
        assert len(packets) < 24 * 8, "at most one group of pictures for each record"


@pytest.mark.parametrize(("rank", "on_error", "cause"), [(1, "raise", "state of rank 0"), (0, "skip", "each rank")])
def test_unequal_ranks_move_only_where_one_state_tells_all_positions(rank, on_error, cause):
    gen = counting([9], shard=Shard(rank, 2, "keep"), on_error=on_error)
    next(gen())
    counting([9], shard=Shard(rank, 2, "keep"), on_error=on_error).load_state_dict(gen.state_dict())
    with pytest.raises(StateError, match=f"remainder='keep'.*{cause}"):
        counting([9], on_error=on_error).load_state_dict(gen.state_dict())


def test_a_state_between_epochs_fits_any_ranks():
    gen = counting([9, 4], shuffle=True)
    list(gen())
    other = counting([9, 4], shuffle=True, shard=Shard(0, 2))
    other.load_state_dict(gen.state_dict())
    assert (other.epoch, len(list(other()))) == (1, 7)
