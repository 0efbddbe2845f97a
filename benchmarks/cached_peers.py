"""Other ways to read decoded records from a memory map."""

from collections.abc import Callable

import numpy as np
from feeding import from_generator, map_style


def map_to_tensorflow(crops: np.ndarray) -> Callable:
    return from_generator(lambda: ((crops[n], 0, b"") for n in np.random.permutation(len(crops))), crops.shape[1:], 64)


def gather(crops: np.ndarray) -> Callable:
    return lambda: (
        crops[places] for places in np.random.permutation(len(crops))[: len(crops) // 64 * 64].reshape(-1, 64)
    )


def gather_to_tensorflow(crops: np.ndarray) -> Callable:
    """What tf.data costs by itself: the bare gather, with one Python call a batch."""
    import tensorflow as tf

    def fetch(places: np.ndarray) -> tuple:
        return crops[places], places, np.full(len(places), b"", object)

    places = tf.data.Dataset.range(len(crops)).shuffle(len(crops)).batch(64)
    dataset = places.map(lambda some: tf.numpy_function(fetch, [some], [tf.uint8, tf.int64, tf.string])).prefetch(2)
    return lambda: (keys for _, _, keys in dataset)


def map_to_torch(crops: np.ndarray, workers: int) -> Callable:
    return map_style(len(crops), crops.__getitem__, workers)
