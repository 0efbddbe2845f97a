"""Each backend has a process of its own, because Keras's backend and TensorFlow's devices are set once."""

import contextlib
import json
import os
import sys
from unittest import mock

import numpy as np
import pytest
from trainers import BATCH_SIZE, EPOCHS, EVERY_RECORD, RECORDS, make, numbers_in, run_alone

from bob.bio.generator import BioGenerator, Shard, StateError


def two_devices():
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def new_model(weights=None):
    import keras

    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((2,)), keras.layers.Rescaling([1 / 500, 1]), keras.layers.Dense(2)])
    model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    if weights is not None:
        model.set_weights(weights)
    return model


def weights_of(model):
    return [np.array(weight.value) for weight in model.weights]


def follow_keras_recipe(recipe, strategy=None):
    """Each step changes the weights, so equal weights mean that the same batches came in the same order."""
    scope = strategy.scope if strategy else contextlib.nullcontext
    import keras

    keras.utils.disable_interactive_logging()
    fit, options = __import__(recipe).fit, {"drop_last": True} if strategy else {}

    def run(weights=None, **position):
        with scope():
            model = new_model(weights)
        saved = []

        def save(step, logs):
            if keras.backend.backend() == "jax":
                model.jax_state_sync()
            saved.append(weights_of(model))

        callbacks = [keras.callbacks.LambdaCallback(on_train_batch_end=save)]
        gen = make(BioGenerator)
        gen.num_records()
        fit(model, gen, BATCH_SIZE, EPOCHS, callbacks=callbacks, **position, **options)
        return saved

    unbroken, by_hand, gen = run(), new_model(), make(BioGenerator)
    batches = [batch for _ in range(EPOCHS) for batch in gen.batches(BATCH_SIZE, keys=False, **options)]
    for batch, weights in zip(batches, unbroken, strict=True):
        by_hand.train_on_batch(*batch)
        assert np.allclose(weights_of(by_hand)[0], weights[0], atol=1e-5)
    steps = len(batches) // EPOCHS
    for done in (steps, steps + 1, 2 * steps - 1):
        epoch, step = divmod(done - 1, steps)
        resumed = run(unbroken[done - 1], epoch=epoch, steps_done=step + 1)
        assert len(resumed) == len(unbroken) - done
        assert np.allclose(resumed[-1][0], unbroken[-1][0], atol=1e-6), f"from step {done}"


def batches_in_epochs(dataset, scope=contextlib.nullcontext):
    import keras

    epochs = []

    class Noting(keras.Model):
        def call(self, data):
            return data

        def train_step(self, batch):
            tf.numpy_function(lambda data: epochs[-1].append(data.tolist()), [batch[0]], [])
            return {}

    tf = sys.modules["tensorflow"]
    with scope():
        model = Noting()
        model.compile()
    noting = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: epochs.append([]))
    model.fit(dataset, epochs=EPOCHS, shuffle=False, callbacks=[noting])
    return epochs


def cut_epochs_short(strategies):
    """Each epoch has its own order, whatever Keras looks at or leaves unused before it."""
    from bob.bio.generator.tensorflow import as_dataset

    gen = make(BioGenerator)
    expected = [[data.tolist() for data, _, _ in gen.batches(BATCH_SIZE)][:3] for _ in range(EPOCHS)]
    for scope in (contextlib.nullcontext, *(strategy.scope for strategy in strategies)):
        (gen := make(BioGenerator)).num_records()
        assert batches_in_epochs(as_dataset(gen, BATCH_SIZE, keys=False).take(3).prefetch(4), scope) == expected


def resume_under(strategy):
    """The look that Keras takes leaves a loaded state. A new state is refused, because batches are prefetched."""
    import keras

    from bob.bio.generator.tensorflow import as_dataset

    gen, resumed = make(BioGenerator), make(BioGenerator)
    batches = gen.batches(2)
    for _ in range(3):
        next(batches)
    resumed.load_state_dict(gen.state_dict())
    with strategy.scope():
        model = new_model()

    def save(step, logs):
        if not step:
            with pytest.raises(StateError, match=r"before it needs them.*recipe"):
                resumed.state_dict()

    saving = keras.callbacks.LambdaCallback(on_train_batch_end=save)
    model.fit(as_dataset(resumed, 2, keys=False), shuffle=False, callbacks=[saving])
    assert int(model.optimizer.iterations.numpy()) == len(list(batches))


def distribute_from_a_function(strategy):
    import tensorflow as tf

    from bob.bio.generator.tensorflow import as_dataset

    def dataset(context):
        gens.append(make(BioGenerator, shard=Shard(context.input_pipeline_id, context.num_input_pipelines, "keep")))
        return as_dataset(gens[-1], context.get_per_replica_batch_size(4))

    gens, parts = [], []
    for data, _, _ in strategy.distribute_datasets_from_function(dataset):
        if not parts:
            with pytest.raises(StateError, match="before it needs them"):
                gens[0].state_dict()
        parts += strategy.experimental_local_results(data)
    assert sorted(numbers_in(parts)) == EVERY_RECORD
    machines = [dataset(tf.distribute.InputContext(2, machine, 2)) for machine in range(2)]
    assert sorted(numbers_in(data for data, _, _ in machines[0].concatenate(machines[1]))) == EVERY_RECORD


def train_on_tensorflow():
    os.environ["KERAS_BACKEND"] = "tensorflow"
    strategy = two_devices()
    distribute_from_a_function(strategy)
    assert not {"torch", "bob.bio.base"} & set(sys.modules)
    follow_keras_recipe("with_keras")
    follow_keras_recipe("with_keras", strategy)
    resume_under(strategy)
    distribute = sys.modules["tensorflow"].distribute
    cut_epochs_short([distribute.MirroredStrategy(["CPU:0"]), distribute.OneDeviceStrategy("CPU:0")])


def test_keras_on_tensorflow():
    run_alone("test_keras_and_jax", "train_on_tensorflow")


def predict_on_two_hosts():
    """One process plays each host in turn. Keras would split the shares once more."""
    import keras

    from bob.bio.generator.tensorflow import as_dataset

    class TwoHosts(keras.distribution.DataParallel):
        num_processes = num_model_replicas = 2

    found, too_early = [], as_dataset(make(BioGenerator, shard=Shard(0, 2)), 6, drop_last=True, keys=False)
    for host in range(2):
        with mock.patch("jax.process_count", return_value=2), mock.patch("jax.process_index", return_value=host):
            keras.distribution.set_distribution(TwoHosts())
        model = keras.Sequential([keras.Input((2,)), keras.layers.Identity()])
        with pytest.raises(Exception, match="Call set_distribution before as_dataset"):
            model.predict(too_early)
        found.append(model.predict(as_dataset(make(BioGenerator, shuffle=False, shard=Shard(host, 2)), 6, keys=False)))
    assert numbers_in(found) == EVERY_RECORD
    with pytest.raises(Exception, match="each would read all records"):
        list(as_dataset(make(BioGenerator), 6))


def follow_the_jax_recipe():
    import jax
    from with_jax import train

    def loss(weights, data, labels):
        return ((data / np.array([500, 1]) @ weights - labels) ** 2).mean()

    def run(weights, position=None):
        saved = []

        def save(weights, position):
            saved.append((weights.tolist(), json.dumps(position)))

        train(loss, jax.numpy.array(weights), make(BioGenerator), BATCH_SIZE, EPOCHS, save, position)
        return saved

    unbroken = run([0.0, 0.0])
    assert len(unbroken) == EPOCHS * (RECORDS // BATCH_SIZE)
    for done, (weights, position) in enumerate(unbroken, 1):
        assert run(weights, json.loads(position)) == unbroken[done:]
    assert not {"tensorflow", "torch"} & set(sys.modules)


def train_on_jax():
    os.environ["KERAS_BACKEND"] = "jax"
    follow_the_jax_recipe()
    follow_keras_recipe("with_keras_on_jax")
    follow_keras_recipe("with_keras")
    predict_on_two_hosts()


def test_jax_and_keras_on_it():
    run_alone("test_keras_and_jax", "train_on_jax")
