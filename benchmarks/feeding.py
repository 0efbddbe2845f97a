"""The usual ways to feed a framework, which the peers share."""

import os
import queue
import threading
from collections.abc import Callable, Iterator


def cores() -> int:
    """The cores that this process may run on. Every contender inherits them from the run."""
    return len(os.sched_getaffinity(0))


def threaded(produce: Callable[[int], Iterator]) -> Iterator:
    results: queue.Queue = queue.Queue(2 * cores())

    def work(thread: int) -> None:
        try:
            for result in produce(thread):
                results.put(result)
        finally:
            results.put(None)

    for thread in range(cores()):
        threading.Thread(target=work, args=[thread], daemon=True).start()
    for _ in range(cores()):
        while (result := results.get()) is not None:
            yield result


def map_style(count: int, load: Callable, workers: int) -> Callable:
    from torch.utils.data import DataLoader, Dataset

    class Records(Dataset):
        """Records by their place, all with one label."""

        def __len__(self) -> int:
            return count

        def __getitem__(self, place: int):
            return load(place), 0

    loader = DataLoader(Records(), 64, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
    return lambda: (labels for _, labels in loader)


def from_generator(records: Callable, shape: tuple[int, ...], batch_size: int) -> Callable:
    import tensorflow as tf

    signature = tf.TensorSpec(shape, tf.uint8), tf.TensorSpec((), tf.int64), tf.TensorSpec((), tf.string)
    dataset = tf.data.Dataset.from_generator(records, output_signature=signature).batch(batch_size).prefetch(2)
    return lambda: (keys for _, _, keys in dataset)


def beside_steps(set_up: Callable[[], Callable]) -> Callable:
    """After each batch, a step that holds Python's lock as a large model's forward and backward passes do."""
    import torch

    start_pass = set_up()
    weights = torch.zeros(8)

    def train() -> Iterator:
        for batch in start_pass():
            for _ in range(25_000):
                weights.add_(1)
            yield batch

    return train
