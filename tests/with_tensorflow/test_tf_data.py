import gc
import itertools
import threading
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from media import LENGTHS, cut_off, everything, make_videos, numbers, write_numbered
from streams import exact, frames_of, resources, seen, unbatched

import bob.bio.generator
from bob.bio.generator import BioGenerator, Box, LoadVideo
from bob.bio.generator.tensorflow import as_dataset, decode_video


def arrays(dataset):
    return list(dataset.as_numpy_iterator())


def small_model(shape):
    layers = [keras.Input(shape), keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(3)]
    model = keras.Sequential(layers)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (1.5, tf.float32, ()),
        (3, tf.int32, ()),
        ([1, 2.5], tf.float32, (2,)),
        (((1, 2), (3, 4)), tf.int32, (2, 2)),
        (np.zeros((2, 3)), tf.float64, (2, 3)),
        (np.ones(4, np.uint16)[::-1], tf.uint16, (4,)),
        (True, tf.bool, ()),
        ("é", tf.string, ()),
    ],
)
def test_types_and_shapes_are_tensorflows(data, dtype, shape):
    gen = BioGenerator(None, ["a", "b"], lambda *_: data)
    assert gen.output_types == (dtype, tf.int64, tf.string)
    assert gen.output_shapes == (tf.TensorShape(shape), tf.TensorShape([]), tf.TensorShape([]))
    classic = tf.data.Dataset.from_generator(gen, gen.output_types, gen.output_shapes)
    assert as_dataset(gen).element_spec == classic.element_spec == gen.output_signature
    assert repr(arrays(as_dataset(gen))) == repr(arrays(classic))


def test_nested_data():
    gen = BioGenerator(None, ["a", "b"], lambda _, key: {"z": np.zeros((2, 2)), "a": (ord(key), np.ones(3, np.uint8))})
    assert gen.output_types[0] == {"z": tf.float64, "a": (tf.int32, tf.uint8)}
    classic = tf.data.Dataset.from_generator(gen, gen.output_types, gen.output_shapes).batch(2)
    for dataset in (classic, as_dataset(gen, 2)):
        ((data, _, _),) = arrays(dataset)
        assert (data["a"][0].tolist(), data["z"].shape) == ([97, 98], (2, 2, 2))


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
def test_batches_have_static_shapes_and_a_cardinality(videos, tmp_path, layout):
    options = {"load_data": LoadVideo(layout=layout), "shuffle": True}
    gen, model = frames_of(videos, cache=tmp_path, **options), frames_of(videos, **options)
    dataset = as_dataset(gen, 32)
    assert (len(dataset), len(as_dataset(gen))) == (3, sum(LENGTHS))
    for _ in range(2):
        assert exact(unbatched(arrays(dataset))) == exact(model())
    assert exact(arrays(as_dataset(gen))) == exact(model())
    full = as_dataset(gen, 32, drop_last=True, keys=False)
    assert [spec.shape for spec in full.element_spec] == [(32, *gen.output_shapes[0]), (32,)]
    assert len(arrays(full)) == len(full) == 2
    assert len(arrays(dataset.repeat(2))) == 6
    assert gen.epoch == 6


def test_cardinality_is_not_asserted_where_it_could_be_wrong(tmp_path):
    database = make_videos(tmp_path)
    cut_off(tmp_path / "id2/v005.mp4")
    dataset = as_dataset(frames_of(database, on_error="skip"), 8)
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert seen(unbatched(arrays(dataset))) == everything(LENGTHS[:5])
    gen = frames_of(database, load_data=lambda *_: [1, 2])
    assert as_dataset(gen).cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert gen.num_records() == len(as_dataset(gen))


def test_whole_videos(videos):
    gen = frames_of(videos, multiple_samples=False)
    assert gen.output_shapes[0].as_list() == [None, 3, 48, 96]
    assert [len(data) for data, _, _ in arrays(as_dataset(gen))] == list(LENGTHS)
    padded = as_dataset(gen, 4, pad=0)
    assert padded.element_spec[0]["data"].shape.as_list() == [None, None, 3, 48, 96]
    assert np.array_equal(arrays(padded)[1][0]["data"], list(gen.batches(4, pad=0))[1][0]["data"])


def test_errors_name_the_file():
    gen = BioGenerator(None, ["a", "b"], lambda _, key: np.zeros(ord(key)))
    with pytest.raises(tf.errors.OpError, match=r"'b'.*\(98,\).*shape="):
        arrays(as_dataset(gen, 1))
    assert len(arrays(as_dataset(BioGenerator(None, ["a", "b"], gen.load_data, shape=(None,))))) == 2
    with pytest.raises(ValueError, match="need a batch_size"):
        as_dataset(gen, pad=0)


@pytest.mark.parametrize("batches_itself", [True, False])
def test_stopping_early_and_resuming(videos, batches_itself):
    def batched(gen):
        return as_dataset(gen, 8) if batches_itself else as_dataset(gen).batch(8)

    gen, resumed = frames_of(videos, shuffle=True, threads=3), frames_of(videos, shuffle=True)
    dataset = batched(gen)
    whole, before = exact(unbatched(arrays(dataset))), resources()
    gen.set_epoch(0)
    arrays(as_dataset(gen, 8 if batches_itself else None).take(1))
    for _ in itertools.islice(dataset, 3):
        pass
    gc.collect()
    assert (resources(), gen.epoch) == (before, 1)
    resumed.load_state_dict(gen.state_dict())
    assert exact(unbatched(arrays(batched(resumed)))) == whole[24:]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_keras_fits_three_full_and_different_epochs(videos, on_error):
    taken = []
    options = {"shuffle": True, "on_error": on_error, "transform": lambda data, rng: taken.append(data) or data}
    gen = frames_of(videos, load_data=LoadVideo(layout="HWC"), **options)
    taken.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        small_model((48, 96, 3)).fit(as_dataset(gen, 16, keys=False), epochs=3, verbose=0)
    assert on_error == "skip" or not any("ran out of data" in str(warning.message) for warning in caught)
    epochs = [seen(zip(epoch)) for epoch in np.split(np.array(taken), 3)]
    assert [sorted(epoch) for epoch in epochs] == [everything()] * 3
    assert epochs[0] != epochs[1] != epochs[2]
    assert gen.epoch == 3


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({}, [None, 3, None, None]),
        ({"frames": [4, 0, 4], "size": (10, 20), "layout": "HWC"}, [3, 10, 20, 3]),
        ({"frames": slice(1, 4), "crop": Box(1, 2, 9, 8), "color": "gray"}, [None, 9, 8]),
        ({"clip_length": 2, "size": (10, 20)}, [None, 2, 3, 10, 20]),
    ],
)
def test_decode_video_on_paths_and_bytes(tmp_path, options, shape):
    path = write_numbered(tmp_path / "un visage é.mp4", 7)
    dataset = tf.data.Dataset.from_tensor_slices([str(path).encode(), path.read_bytes()])
    dataset = dataset.map(lambda source: decode_video(source, **options), num_parallel_calls=2)
    assert dataset.element_spec.shape.as_list() == shape
    assert np.array_equal(arrays(dataset), [bob.bio.generator.decode_video(path, **options)] * 2)


def test_decode_video_never_drops_depth_unasked(tmp_path):
    path = write_numbered(tmp_path / "a.mkv", 2, codec="ffv1", pixel_format="gray12le", options={})
    with pytest.raises(tf.errors.OpError, match="Pass bits=16"):
        arrays(tf.data.Dataset.from_tensors(str(path)).map(decode_video))
    assert np.array_equal(decode_video(tf.constant(str(path)), bits=16), bob.bio.generator.decode_video(path))


def test_interleave_and_frames_from_a_tensor(videos):
    paths = tf.data.Dataset.from_tensor_slices([file.make_path(videos.original_directory) for file in videos.objects()])
    frames = paths.interleave(
        lambda path: tf.data.Dataset.from_tensor_slices(decode_video(path)), 3, num_parallel_calls=3
    )
    assert sorted(seen(zip(arrays(frames)))) == everything()
    last = tf.data.Dataset.zip(paths, tf.data.Dataset.from_tensor_slices(np.array(LENGTHS)[:, None] - 1)).map(
        decode_video
    )
    assert [numbers(video) for video in arrays(last)] == [[length - 1] for length in LENGTHS]


def test_a_tfrecord_goes_through_a_parallel_map_into_keras(videos, tmp_path, monkeypatch):
    with tf.io.TFRecordWriter(str(tmp_path / "videos.tfrecord")) as writer:
        for file in videos.objects():
            example = tf.train.Example()
            example.features.feature["video"].bytes_list.value.append(
                tf.io.read_file(file.make_path(videos.original_directory)).numpy()
            )
            example.features.feature["label"].int64_list.value.append(int(file.client_id[2]))
            writer.write(example.SerializeToString())

    def parse(record):
        kinds = {"video": tf.io.FixedLenFeature((), tf.string), "label": tf.io.FixedLenFeature((), tf.int64)}
        features = tf.io.parse_single_example(record, kinds)
        return decode_video(features["video"], [0, 0], size=(16, 16), layout="HWC"), features["label"]

    # Each decode waits for a second one, so a serial map would fail.
    partner, decode = threading.Barrier(2, timeout=60), bob.bio.generator.decode_video
    monkeypatch.setattr(
        "bob.bio.generator._readers.decode.decode_video", lambda *a, **k: (partner.wait(), decode(*a, **k))[1]
    )
    dataset = tf.data.TFRecordDataset(str(tmp_path / "videos.tfrecord")).map(parse, num_parallel_calls=2).batch(3)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(2))
    losses = small_model((2, 16, 16, 3)).fit(dataset, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
