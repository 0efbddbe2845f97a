"""Sound in tf.data."""

import numpy as np
import pytest
from sounds import voice, write_wav

from bob.bio.generator import BioGenerator, LoadAudio

tf = pytest.importorskip("tensorflow")

from bob.bio.generator.tensorflow import as_dataset  # noqa: E402


@pytest.fixture
def paths(tmp_path):
    return [write_wav(tmp_path / f"{number}.wav", voice(0.5 + number / 10, seed=number)) for number in range(4)]


def test_each_epoch_has_the_generators_random_windows(paths):
    gen, twin = (BioGenerator(None, paths, LoadAudio(seconds=0.25, random_windows=3), None, True) for _ in range(2))
    dataset = as_dataset(gen, 12)
    assert dataset.element_spec[0] == tf.TensorSpec((None, 4000), tf.float32)
    for _ in range(2):
        ((windows, _, _),) = list(dataset)
        assert np.array_equal(windows, [data for data, _, _ in twin()])


def test_a_whole_files_length_is_declared_to_vary(paths):
    dataset = as_dataset(BioGenerator(None, paths))
    assert dataset.element_spec[0] == tf.TensorSpec((None,), tf.float32)
    assert [len(data) for data, _, _ in dataset] == [8000, 9600, 11200, 12800]
