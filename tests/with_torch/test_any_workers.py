"""Who reads a stream never changes it: not its records, their order, their pixels or its states."""

import itertools
import json

import numpy as np
import pytest
from in_processes import scramble
from media import cut_off, damage_frame, make_images, make_videos
from streams import MODES, exact, frames_of, unbatched
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from bob.bio.generator import LoadImage, LoadVideo, Shard
from bob.bio.generator.torch import BioIterableDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    databases = make_videos(folder / "videos"), make_images(folder / "images", 40)
    cut_off(folder / "videos/id0/v001.mp4")
    damage_frame(folder / "videos/id1/v002.mp4", 9)
    for name in ("id0/i001.png", "id1/i018.png", "id2/i030.png"):
        cut_off(folder / "images" / name)
    return databases


def random_stream(seed, videos, damaged):
    random = np.random.default_rng(seed)
    is_video, skips = seed % 3 != 2, seed % 2 == 1
    load = LoadVideo(16, clip_length=[None, 2][random.integers(2)]) if is_video else LoadImage(16)
    options = {
        "load_data": load if random.integers(3) else lambda database, file: load(database, file),
        "multiple_samples": is_video,
        "shuffle": [False, *MODES][seed % (len(MODES) + 1)],
        "shard": [None, Shard(1, 2), Shard(0, 3), Shard(1, 3, "keep")][random.integers(4)],
        "transform": scramble if random.integers(4) else None,
        "memory": int(random.choice([5_000_000, 1 << 30])),
        "on_error": "skip" if skips or not is_video else "raise",
        "frame_keys": True,
        "seed": seed,
    }
    database = damaged[not is_video] if options["on_error"] == "skip" else videos
    return random, lambda **workers: frames_of(database, BioIterableDataset, **options, **workers)


def records(batches):
    return exact(unbatched(batches))


@pytest.mark.parametrize("seed", range(10))
def test_the_same_stream_and_an_exact_resume_between_any_two_ways(seed, videos, damaged):
    random, dataset = random_stream(seed, videos, damaged)
    size, workers = int(random.integers(2, 6)), int(random.integers(2, 5))
    loaders = [
        dataset(threads=1).loader(size),
        dataset(threads=3).loader(size),
        dataset(processes=2).loader(size),
        dataset().loader(size, num_workers=workers),
    ]
    epochs = [list(loaders[0]) for _ in range(2)]
    loaders[0].set_epoch(0)
    for saving, resuming in zip(loaders, random.permutation(len(loaders)).tolist(), strict=True):
        saving.set_epoch(0)
        steps = int(random.integers(1, len(epochs[0]) + 1))
        before = list(itertools.islice(saving, steps))
        loaders[resuming].load_state_dict(json.loads(json.dumps(saving.state_dict())))
        after = [*loaders[resuming], *loaders[resuming]]
        assert [records([batch]) for batch in before + after] == [
            records([batch]) for batch in itertools.chain(*epochs)
        ]

    for count in (0, 1, workers):
        plain = DataLoader(dataset(), size, num_workers=count)
        assert [records(plain) for _ in epochs] == list(map(records, epochs))

    stateful = StatefulDataLoader(dataset(), size, num_workers=workers)
    before = [next(iter(stateful))]
    first_worker = stateful.state_dict()["_snapshot"]["_worker_snapshots"]["worker_0"]
    (resuming := loaders[seed % len(loaders)]).load_state_dict(first_worker["fetcher_state"]["dataset_iter_state"])
    assert records([*before, *resuming]) == records(epochs[0])
