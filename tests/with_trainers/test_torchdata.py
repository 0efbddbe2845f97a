import json

import pytest
from released import STORED
from torchdata.stateful_dataloader import StatefulDataLoader
from trainers import BATCH_SIZE, make, numbers_in

from bob.bio.generator import Shard
from bob.bio.generator.torch import BioIterableDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


@pytest.mark.parametrize(("workers", "shuffle"), [(0, False), (0, "uniform"), (2, True)])
def test_a_stateful_data_loader_resumes_at_every_batch_and_between_epochs(workers, shuffle):
    def new_loader():
        return StatefulDataLoader(make(BioIterableDataset, shuffle=shuffle), BATCH_SIZE, num_workers=workers)

    def one_pass(loader):
        return [data.tolist() for data, _, _ in loader]

    loader, second_epoch, states = new_loader(), [], []
    one_pass(loader)
    for data, _, _ in loader:
        second_epoch.append(data.tolist())
        states.append(loader.state_dict())
    between_epochs, third_epoch = loader.state_dict(), one_pass(loader)
    for done, state in enumerate(states, 1):
        resumed = new_loader()
        resumed.load_state_dict(state)
        assert one_pass(resumed) + one_pass(resumed) == second_epoch[done:] + third_epoch, f"after {done}"
    resumed = new_loader()
    resumed.load_state_dict(between_epochs)
    assert one_pass(resumed) == third_epoch


@pytest.mark.parametrize(
    "stored",
    json.loads((STORED / "torchdata_states_v2.json").read_text()),
    ids=lambda stored: f"{stored['shuffle']}-{stored['ranks']}",
)
def test_a_released_state_of_three_workers_resumes_with_each_record_once(stored):
    """It was saved in epoch 1. One that has no rest was saved after that epoch's end."""

    def dataset():
        return make(BioIterableDataset, shuffle=stored["shuffle"], shard=Shard(stored["ranks"] - 1, stored["ranks"]))

    def loaded(state):
        loader = StatefulDataLoader(dataset(), 4, num_workers=3)
        loader.load_state_dict(state)
        return loader

    loader = loaded(stored["state"])
    if stored["rest"] is not None:
        first, _, _ = next(iter(loader))
        loader = loaded(loader.state_dict())
        assert sorted(numbers_in([first, *(data for data, _, _ in loader)])) == stored["rest"]
    (model := dataset()).set_epoch(2)
    assert [data.tolist() for data, _, _ in loader] == [data.tolist() for data, _, _ in model.loader(4)]
