"""Captures of several streams in torch's loaders."""

import pytest
from captures import all_three, exact, generator, make_captures, unbatched

from bob.bio.generator.evaluation import collect

torch = pytest.importorskip("torch")

from bob.bio.generator.torch import BioDataset, BioIterableDataset  # noqa: E402


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    return make_captures(tmp_path_factory.mktemp("captures"))


def without_keys(records):
    return [record[1:] for record in exact(records)]


@pytest.mark.parametrize("workers", [0, 2])
def test_each_epoch_has_the_generators_random_clips(captures, workers):
    load = all_three(clip_length=3, random_clips=3)
    gen = generator(captures, load, shuffle=True)
    loader = generator(captures, load, cls=BioIterableDataset, shuffle=True).loader(4, num_workers=workers)
    for _ in range(2):
        assert without_keys(unbatched(loader)) == without_keys(gen())


def test_any_index_gives_the_generators_record(captures):
    dataset, expected = (generator(captures, all_three(clip_length=3), **kind) for kind in ({"cls": BioDataset}, {}))
    backwards = torch.utils.data.DataLoader(dataset, 5, sampler=range(len(dataset))[::-1])
    assert without_keys(unbatched(backwards)) == without_keys(expected())[::-1]


def test_whole_captures_are_padded_stream_by_stream(captures):
    ((batch, _, _),) = generator(captures, all_three(), False, BioIterableDataset).loader(3, pad=0)
    assert batch["length"]["color"].tolist() == batch["length"]["depth"].tolist() == [25, 17, 35]
    assert batch["data"]["sound"].shape == (3, 11200) and batch["length"]["sound"].tolist() == [8000, 5440, 11200]


def test_collect_gives_a_module_a_dict_of_tensors(captures):
    class Loudest(torch.nn.Module):
        def forward(self, data):
            return data["sound"].amax(dim=1) * 8192

    outputs = collect(Loudest(), generator(captures, all_three(), cls=BioIterableDataset), pool="max")
    assert outputs.values.round().tolist() == [1000, 680, 1400]
