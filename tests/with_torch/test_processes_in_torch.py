"""Worker processes behind `loader()`."""

import itertools

import numpy as np
import pytest
import torch
from in_processes import NewWorkers, needs_proc, scramble
from streams import exact, frames_of, unbatched

from bob.bio.generator.torch import BioIterableDataset

pytestmark = [needs_proc]


def dataset(videos, processes):
    return frames_of(videos, BioIterableDataset, shuffle=True, transform=scramble, frame_keys=True, processes=processes)


def numbered(count, load, **options):
    return BioIterableDataset(None, list(map(str, range(count))), load, lambda name: int(name) % 3, **options)


@pytest.mark.parametrize("asks_for_the_end", [True, False])
def test_the_same_workers_give_the_same_tensors_in_each_epoch(videos, asks_for_the_end):
    """Some trainers take `len` batches, and never ask for the end of the pass."""
    new_workers, pids = NewWorkers(), []
    expected, loader = dataset(videos, 0).loader(8), dataset(videos, 2).loader(8)
    for _ in range(3):
        batches = list(itertools.islice(loader, None if asks_for_the_end else len(loader)))
        assert all(type(data) is type(labels) is torch.Tensor for data, labels, _ in batches)
        assert exact(unbatched(batches)) == exact(unbatched(expected))
        pids.append(new_workers())
    assert pids[0] == pids[1] == pids[2]
    assert len(pids[0]) == 2


@pytest.mark.parametrize("multiple_samples", [False, True])
def test_workers_live_on_when_nobody_asks_for_what_drop_last_leaves(multiple_samples):
    def load(database, name):
        records = [np.full(10, 31 * int(name) + number) for number in range(31)]
        return records if multiple_samples else records[0]

    def epochs(processes):
        new_workers, found, pids = NewWorkers(), [], set()
        loader = numbered(203, load, multiple_samples=multiple_samples, processes=processes).loader(64, drop_last=True)
        steps = 203 * (31 if multiple_samples else 1) // 64
        for _ in range(3):
            for data, _, _ in itertools.islice(loader, steps):
                found.append(data.tolist())
            assert len(new_workers()) == processes
            pids |= new_workers()
        assert len(pids) == processes
        return found

    assert epochs(2) == epochs(0)


def test_two_loaders_share_workers_that_outlive_a_limit_on_batches(videos):
    def epochs(processes):
        new_workers, found, pids = NewWorkers(), [], set()
        ds = frames_of(videos, BioIterableDataset, shuffle=True, frame_keys=True, processes=processes)
        one, other = ds.loader(8), ds.loader(5, drop_last=True, pad=0)
        for loader, limit in [(one, 2), (one, None), (other, len(other)), (other, 1), (one, None), (one, None)]:
            for data, _, keys in itertools.islice(loader, limit):
                found.append(((data if loader is one else data["data"]).numpy().tobytes(), keys))
            pids |= new_workers()
        assert len(pids) == processes
        return found

    assert epochs(2) == epochs(0)


def test_a_view_of_a_tensor_keeps_its_batch_from_being_overwritten():
    def load(database, name):
        return np.full(50_000, int(name), np.int16)

    new_workers, loader = NewWorkers(), numbered(600, load, processes=2, memory=10_000_000).loader(8)
    held = [data[3, 5:].detach() for _ in range(2) for data, _, _ in itertools.islice(loader, 0, None, 7)]
    assert len(new_workers()) == 2
    del loader
    assert [row.unique().tolist() for row in held] == [[number] for number in range(3, 600, 56)] * 2


def test_tensors_of_varying_length_are_padded_without_keys():
    def batches(processes):
        new_workers = NewWorkers()
        ds = numbered(30, lambda _, name: np.full((int(name) % 7 + 1, 2), int(name)), shuffle=True, processes=processes)
        loader = ds.loader(4, pad=-1, keys=False)
        found = [(data["data"].tolist(), data["length"].tolist(), labels.tolist()) for data, labels in loader]
        assert len(new_workers()) == processes
        return found

    assert batches(2) == batches(0)
