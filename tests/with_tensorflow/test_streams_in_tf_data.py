"""Captures of several streams in tf.data."""

import pytest
from captures import all_three, exact, generator, make_captures, unbatched

tf = pytest.importorskip("tensorflow")

from bob.bio.generator.tensorflow import as_dataset  # noqa: E402


def test_each_stream_has_its_own_type_and_shape(tmp_path):
    captures = make_captures(tmp_path)
    gen, twin = (generator(captures, all_three(clip_length=3), shuffle=True) for _ in range(2))
    dataset = as_dataset(gen, 4)
    assert dataset.element_spec[0] == {
        "color": tf.TensorSpec((None, 3, 3, 24, 48), tf.uint8),
        "depth": tf.TensorSpec((None, 3, 12, 24), tf.uint16),
        "sound": tf.TensorSpec((None, 960), tf.float32),
    }
    assert exact(unbatched(dataset.as_numpy_iterator())) == exact(twin())
    whole = as_dataset(generator(captures, all_three(), False))
    assert [(len(data["color"]), len(data["sound"])) for data, _, _ in whole] == [(25, 8000), (17, 5440), (35, 11200)]
