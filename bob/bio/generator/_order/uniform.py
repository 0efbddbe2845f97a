"""The order "uniform"."""

from .._base.nested import Array
from .base import EpochInputs
from .by_record import RecordOrder


class UniformOrder(RecordOrder):
    """An exact random permutation of all records."""

    name = "uniform"

    def permutation(self, inputs: EpochInputs, total: int) -> Array:
        permutation = super().permutation(inputs, total)
        inputs.random("uniform").shuffle(permutation)
        return permutation
