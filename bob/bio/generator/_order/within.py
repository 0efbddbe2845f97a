"""The order "within"."""

from collections.abc import Iterator

import numpy as np

from .base import EpochInputs
from .by_file import FileOrder
from .stretches import Stretches
from .window import Window, window_records


class WithinOrder(FileOrder):
    """The files as they are listed, and each one's records at random."""

    name = "within"
    depends_on_memory = True
    section_files = 16

    def arrange(self, inputs: EpochInputs, stretches: Stretches, random: np.random.RandomState) -> Iterator[Window]:
        record_bytes = inputs.sizes(stretches.files).record_bytes
        for index, file in enumerate(stretches.files):
            shuffled = np.arange(stretches.starts[index], stretches.stops[index])
            random.shuffle(shuffled)
            step = window_records(inputs.memory, int(record_bytes[index]))
            for begin in range(0, len(shuffled), step):
                numbers = shuffled[begin : begin + step]
                yield Window(np.full_like(numbers, file), numbers, np.full_like(numbers, stretches.draws[index]))
