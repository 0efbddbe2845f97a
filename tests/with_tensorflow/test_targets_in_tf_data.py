"""`record_to_target` through tf.data."""

import gc

import numpy as np
import pytest
import tensorflow as tf
from streams import counting, frames_of
from targeting import check_batches, check_target, make_uneven_videos, where

from bob.bio.generator import LoadVideo
from bob.bio.generator.tensorflow import as_dataset


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uneven")
    options = {"load_data": LoadVideo(clip_length=3), "shuffle": True, "cache": folder / "cache"}
    return frames_of(make_uneven_videos(folder / "videos"), **options, record_to_target=where)


def test_the_signature_has_the_target(clips):
    whole_number = tf.TensorSpec((), tf.int64)
    place = tf.TensorSpec((3,), tf.int64), tf.TensorSpec((3,), tf.float64)
    assert clips.output_signature[1] == {"file": whole_number, "label": whole_number, "place": place}
    assert clips.output_types[1]["place"] == (tf.int64, tf.float64)
    for dataset in (as_dataset(clips), tf.data.Dataset.from_generator(clips, output_signature=clips.output_signature)):
        assert dataset.element_spec == clips.output_signature
        assert len([check_target(data, target) for data, target, _ in dataset.as_numpy_iterator()]) == 8


def test_batches_have_static_targets(clips):
    dataset = as_dataset(clips, 3, drop_last=True, keys=False)
    assert dataset.element_spec[1]["place"][1] == tf.TensorSpec((3, 3), tf.float64)
    assert check_batches(dataset.as_numpy_iterator()) == 6


def test_padding_leaves_the_target_alone():
    gen = counting([3], record_to_target=lambda record: np.full(2, record.frames, np.float32))
    dataset = as_dataset(gen, 4, pad=0)
    assert dataset.element_spec[1] == tf.TensorSpec((None, 2), tf.float32)
    assert next(dataset.as_numpy_iterator())[1].tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_target_of_another_shape_is_named():
    with pytest.raises(tf.errors.OpError, match=r"A target of '0'.* is float64 \(1,\), but the first"):
        list(as_dataset(counting([2], record_to_target=lambda record: np.zeros(record.frames)), 2))


def test_an_iterator_outlives_its_data_set_and_runs_inside_a_graph():
    def dataset():
        return as_dataset(counting([5], record_to_target=lambda record: record.frames), 2)

    iterator = iter(dataset().map(lambda data, target, key: target).prefetch(1))
    gc.collect()
    assert [batch.numpy().tolist() for batch in iterator] == [[0, 1], [2, 3], [4]]
    derived = dataset().repeat(2)
    gc.collect()
    total = tf.function(lambda: derived.reduce(np.int64(0), lambda so_far, batch: so_far + tf.reduce_sum(batch[1])))
    assert [int(total()), int(total())] == [20, 20]
    made_inside = tf.function(
        lambda: dataset().reduce(np.int64(0), lambda so_far, batch: so_far + tf.reduce_sum(batch[1])), autograph=False
    )
    assert [int(made_inside()), int(made_inside())] == [10, 10]
