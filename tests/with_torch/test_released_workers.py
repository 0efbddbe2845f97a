"""States that the first release saved with several workers resume with each record once. released.py has the cases."""

import itertools

import pytest
import released
from streams import exact, unbatched

from bob.bio.generator import Balanced
from bob.bio.generator.torch import BioIterableDataset

STREAMS = released.stored_streams()


@pytest.mark.parametrize("case", released.WORKER_CASES, ids=str)
def test_the_rest_is_what_the_workers_had_left(released_databases, case):
    stored = STREAMS[str(case)]
    state, positions = stored["state"], stored["state"]["positions"]
    loader = released.build(BioIterableDataset, released_databases, case).loader(released.BATCH_SIZE)

    def rest(positions):
        loader.load_state_dict({**state, "positions": positions})
        return list(loader)

    whole = exact(unbatched(rest(positions)))
    assert len(whole) == stored["rest"]["records"]
    if isinstance(released.SHUFFLES[case.shuffle], Balanced):
        return  # It has no set of records that an epoch must cover.
    # Only a digest of the rest was stored. It is that of the workers' batches, taken in turn.
    turns = [(state["turn"] + step) % case.workers for step in range(case.workers)]
    by_worker = [rest([one if at == worker else None for at, one in enumerate(positions)]) for worker in turns]
    in_turn = list(filter(None, itertools.chain(*itertools.zip_longest(*by_worker))))
    assert released.summary(in_turn) == stored["rest"]
    assert sorted(whole) == sorted(exact(unbatched(in_turn)))
