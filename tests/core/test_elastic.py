"""An epoch moves to other ranks and batch sizes, and no record is lost or doubled."""

import collections
import itertools
import json

import numpy as np
import pytest
from media import everything, make_images, make_videos
from streams import MODES, counting, frames_of, pairs, seen, unbatched

from bob.bio.generator import Balanced, BioGenerator, Shard, StateError
from bob.bio.generator._media.video import handle


def run_rank(gen, state, batch_size, steps):
    """Gives the records of each of `steps` batches, and the state after them."""
    gen.load_state_dict(json.loads(json.dumps(state))) if state else gen.set_epoch(1)
    batches = [pairs(unbatched([batch])) for batch in itertools.islice(gen.batches(batch_size), steps)]
    return batches, gen.state_dict()


def joined(lists):
    return list(itertools.chain(*lists))


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("shuffle", MODES, ids=str)
def test_an_epoch_moves_across_layouts_at_random_positions(shuffle, seed):
    """The oracle is a bag of the records that are still due. Only padding may come that is not in it."""
    random = np.random.default_rng([seed, MODES.index(shuffle)])
    lengths = [int(random.integers(1, 9)), *random.choice([1, 2, 7, 30], random.integers(2, 25)).tolist()]
    options = {"memory": int(random.choice([20_000, 1 << 30])), "seed": seed, "threads": 1, "shuffle": shuffle}
    stages = int(random.integers(2, 5))
    state, due, padding, allowed_padding = None, None, 0, 0
    for stage in range(stages):
        ranks, batch_size = int(random.integers(1, 5)), int(random.integers(1, 6))
        is_last = stage == stages - 1
        remainder = random.choice(["pad", "keep", None] if is_last else ["pad", "drop", "keep", None])
        gens = [counting(lengths, shard=Shard(rank, ranks, remainder), **options) for rank in range(ranks)]
        if due is None:
            # The epoch of `Balanced` is whatever its first layout would have drawn.
            unbroken = [pair for gen in gens for pair in joined(run_rank(gen, None, batch_size, None)[0])]
            due = collections.Counter(unbroken if isinstance(shuffle, Balanced) else everything(lengths))
        steps = None if is_last else int(random.integers(1, 2 + due.total() // (ranks * batch_size * 2)))
        shares, states = zip(*(run_rank(gen, state, batch_size, steps) for gen in gens), strict=True)
        if remainder != "keep" and (batch_size > 1 or remainder or shuffle):
            assert len(set(map(len, shares))) == 1
            assert all(other == states[0] for other in states)
        arrived = collections.Counter(joined(map(joined, shares)))
        padding += (arrived - due).total()
        allowed_padding += ranks - 1 if remainder == "pad" or (shuffle and not remainder) else 0
        due, state = due - arrived, states[0]
        if state["epoch"] == 2:
            break
    assert not due
    assert padding <= allowed_padding


@pytest.mark.parametrize("batch_size", [2, 3, 4])
@pytest.mark.parametrize("ranks", [2, 3])
def test_unshuffled_ranks_repeat_nothing_and_keep_step_from_any_ranks_state(ranks, batch_size):
    def run(total, ranks, state=None, steps=None):
        gens = [counting([total], shard=Shard(rank, ranks)) for rank in range(ranks)]
        return zip(*(run_rank(gen, state, batch_size, steps) for gen in gens), strict=True)

    for total in range(2 * ranks, ranks * (2 * batch_size + 1)):
        shares, _ = run(total, ranks)
        assert joined(map(joined, shares)) == everything([total])
        (steps,) = set(map(len, shares))
        assert {len(batch) for share in shares for batch in share[:-2]} <= {batch_size}
        for done in range(1, steps + 1):
            before, states = run(total, ranks, steps=done)
            assert all(state == states[0] for state in states)
            after, _ = run(total, ranks, states[0])
            assert after == tuple(share[done:] for share in shares)
            ((alone,), _) = run(total, 1, states[0])
            assert sorted(joined(map(joined, before)) + joined(alone)) == everything([total])
        whole = [counting([total], shard=Shard(rank, ranks)).batches(batch_size, True) for rank in range(ranks)]
        assert {len(list(batches)) for batches in whole} == {total // ranks // batch_size}


def test_a_skipped_record_shortens_its_batch_in_an_unshuffled_rank():
    def batches(rank):
        def load(database, name):
            if name == "1":
                raise OSError("damaged")
            return np.array(int(name))

        gen = BioGenerator(None, list(map(str, range(13))), load, shard=Shard(rank, 2), on_error="skip")
        return [data.tolist() for data, _, _ in gen.batches(3)]

    assert [batches(0), batches(1)] == [[[0, 2], [3, 4, 5], [6]], [[7, 8, 9], [10, 11], [12]]]


def test_an_unshuffled_epoch_that_began_padded_ends_so():
    """Ranks that do not keep step may stand anywhere, so none may take over another's records."""
    padded, resumed = counting([7], shard=Shard(1, 2, "pad")), counting([7], shard=Shard(1, 2))
    next(padded())
    resumed.load_state_dict(padded.state_dict())
    assert [pairs(resumed()) for _ in range(2)] == [[(0, 5), (0, 6), (0, 0)], [(0, 4), (0, 5), (0, 6)]]


@pytest.mark.parametrize("shuffle", MODES[:5])
def test_the_padding_of_other_ranks_is_not_carried_over(shuffle):
    lengths = [5, 9, 3, 12]
    gens = [counting(lengths, shuffle=shuffle, shard=Shard(rank, 7, "pad")) for rank in range(7)]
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
