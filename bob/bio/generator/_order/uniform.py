"""The order "uniform"."""

from .._base.nested import Array
from .base import EpochInputs
from .by_record import RecordOrder, as_listed


class UniformOrder(RecordOrder):
    """An exact random permutation of all records."""

    name = "uniform"

    def permutation(self, inputs: EpochInputs, total: int) -> Array:
        permutation = as_listed(total)
        inputs.random("uniform").shuffle(permutation)
        return permutation
