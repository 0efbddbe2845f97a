"""`record_to_target` through torch's data set and loaders."""

import pytest
import torch
from streams import frames_of
from targeting import check_batches, make_uneven_videos, where
from torch.utils.data import DataLoader

from bob.bio.generator import LoadVideo
from bob.bio.generator.torch import BioIterableDataset


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    return make_uneven_videos(tmp_path_factory.mktemp("uneven"))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("clip_length", [None, 3])
def test_both_kinds_of_loader_give_tensors(uneven, tmp_path, workers, clip_length):
    options = {"load_data": LoadVideo(clip_length=clip_length), "shuffle": True, "cache": tmp_path}
    dataset = frames_of(uneven, BioIterableDataset, **options, record_to_target=where)
    for loader in (dataset.loader(4, keys=False, num_workers=workers), DataLoader(dataset, 4, num_workers=workers)):
        batches = list(loader)
        assert check_batches(batches) == (8 if clip_length else 27)
        target = batches[0][1]
        assert (target["label"].dtype, target["place"][1].dtype) == (torch.int64, torch.float64)


def test_a_lambda_reaches_a_worker_that_is_sent_the_data_set(uneven, tmp_path):
    dataset = frames_of(uneven, BioIterableDataset, record_to_target=lambda r: (r.frames, 0.5), cache=tmp_path)
    ((_, (frames, halves), _),) = DataLoader(dataset, 27, num_workers=1, multiprocessing_context="forkserver")
    assert frames.tolist() == [*range(13), *range(9), *range(5)]
    assert halves.tolist() == [0.5] * 27


def test_a_loader_resumes_with_its_targets(uneven):
    def make():
        return frames_of(uneven, BioIterableDataset, shuffle=True, record_to_target=where).loader(4)

    first, resumed = make(), make()
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    assert check_batches(resumed) == 23
