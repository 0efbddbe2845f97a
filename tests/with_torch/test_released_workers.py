"""Workers give the streams of the first release. released.py has the cases."""

import pytest
import released
from torch.utils.data import DataLoader

from bob.bio.generator.torch import BioIterableDataset

STREAMS = released.stored_streams()

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.parametrize("case", released.WORKER_CASES, ids=str),
]


def test_two_epochs_of_loader(released_databases, case):
    dataset = released.build(BioIterableDataset, released_databases, case)
    loader = dataset.loader(released.BATCH_SIZE, num_workers=case.workers)
    assert [released.summary(list(loader)) for _ in range(2)] == STREAMS[str(case)]["epochs"]


def test_two_epochs_of_a_plain_data_loader(released_databases, case):
    dataset = released.build(BioIterableDataset, released_databases, case)
    loader = DataLoader(dataset, released.BATCH_SIZE, num_workers=case.workers)
    assert [released.summary(list(loader)) for _ in range(2)] == STREAMS[str(case)]["plain_epochs"]


def test_a_released_state_is_followed_by_the_same_records(released_databases, case):
    dataset = released.build(BioIterableDataset, released_databases, case)
    loader = dataset.loader(released.BATCH_SIZE, num_workers=case.workers)
    loader.load_state_dict(STREAMS[str(case)]["state"])
    assert released.summary(list(loader)) == STREAMS[str(case)]["rest"]
