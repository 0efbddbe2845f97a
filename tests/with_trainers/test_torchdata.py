import pytest
from torchdata.stateful_dataloader import StatefulDataLoader
from trainers import BATCH_SIZE, make

from bob.bio.generator.torch import BioIterableDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")


@pytest.mark.parametrize("shuffle", [False, True, "uniform"])
@pytest.mark.parametrize("workers", [0, 2])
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
