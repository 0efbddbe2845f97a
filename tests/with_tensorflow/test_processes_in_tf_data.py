"""Worker processes that start after TensorFlow has."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from in_processes import NewWorkers, needs_proc, scramble
from streams import exact, frames_of, unbatched

from bob.bio.generator import BioGenerator, LoadVideo
from bob.bio.generator.tensorflow import as_dataset

pytestmark = needs_proc


@pytest.fixture(autouse=True)
def _tensorflow_has_started_its_threads():
    tf.matmul(tf.ones((256, 256)), tf.ones((256, 256))).numpy()


@pytest.mark.parametrize("batch_size", [None, 8])
def test_two_epochs_on_the_same_workers(videos, batch_size):
    def epochs(processes):
        new_workers, found, pids = NewWorkers(), [], []
        gen = frames_of(videos, shuffle=True, transform=scramble, frame_keys=True, processes=processes)
        dataset = as_dataset(gen, batch_size)
        for _ in range(2):
            items = list(dataset.as_numpy_iterator())
            found.append(exact(unbatched(items) if batch_size else items))
            pids.append(new_workers())
        assert pids[0] == pids[1]
        assert len(pids[0]) == processes
        return found

    assert epochs(2) == epochs(0)


def test_tensors_that_tensorflow_holds_are_never_overwritten():
    """TensorFlow takes a batch without a copy, and its shuffle buffer keeps the tensor but no array."""

    def load(database, name):
        return np.full(50_000, int(name), np.int16)

    new_workers = NewWorkers()
    gen = BioGenerator(None, list(map(str, range(400))), load, processes=2, memory=10_000_000)
    batches = list(as_dataset(gen, 8).shuffle(30, seed=0).prefetch(2))
    assert len(new_workers()) == 2
    found = sorted((row.min(), row.max(), int(key)) for row, _, key in unbatched(map(_as_arrays, batches)))
    assert found == [(number, number, number) for number in range(400)]


def _as_arrays(batch):
    return [tensor.numpy() for tensor in batch]


def test_keras_learns_the_same_weights(videos):
    def weights(processes):
        keras.utils.set_random_seed(0)
        layers = [keras.Input((3, 8, 8)), keras.layers.Rescaling(1 / 255), keras.layers.Flatten()]
        model = keras.Sequential([*layers, keras.layers.Dense(3)])
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        new_workers, pids = NewWorkers(), []
        watch = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: pids.extend(new_workers()))
        gen = frames_of(videos, load_data=LoadVideo(size=(8, 8)), shuffle=True, transform=scramble, processes=processes)
        model.fit(as_dataset(gen, 8, keys=False), epochs=3, shuffle=False, verbose=0, callbacks=[watch])
        assert len(set(pids)) == processes
        return [array.tolist() for array in model.get_weights()]

    assert weights(2) == weights(0)
