"""Each run has a process of its own, because Keras's backend and TensorFlow's devices are set once."""

import contextlib
import json
import os
import sys

import numpy as np
import pytest
from trainers import BATCH_SIZE, EPOCHS, RECORDS, make, run_ranks

from bob.bio.generator import BioGenerator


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


def follow_keras_recipe(backend, recipe, is_distributed=""):
    """Each step changes the weights, so equal weights mean that the same batches came in the same order."""
    os.environ["KERAS_BACKEND"] = backend
    scope = two_devices().scope if is_distributed else contextlib.nullcontext
    import keras

    keras.utils.disable_interactive_logging()
    fit, options = __import__(recipe).fit, {"drop_last": True} if is_distributed else {}

    def run(weights=None, **position):
        with scope():
            model = new_model(weights)
        saved = []

        def save(step, logs):
            if backend == "jax":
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
    for done in (3, steps, steps + 1, 2 * steps - 1):
        epoch, step = divmod(done - 1, steps)
        resumed = run(unbroken[done - 1], epoch=epoch, steps_done=step + 1)
        assert len(resumed) == len(unbroken) - done
        assert np.allclose(resumed[-1][0], unbroken[-1][0], atol=1e-6), f"from step {done}"


@pytest.mark.parametrize(
    "arguments",
    [
        ("tensorflow", "with_keras"),
        ("tensorflow", "with_keras", "distributed"),
        ("jax", "with_keras"),
        ("jax", "with_keras_on_jax"),
    ],
    ids=" ".join,
)
def test_the_keras_recipes(arguments):
    run_ranks(1, "test_keras_and_jax", "follow_keras_recipe", *arguments)


def resume_under_a_strategy():
    strategy = two_devices()
    import keras

    from bob.bio.generator.tensorflow import as_dataset

    gen, resumed = make(BioGenerator), make(BioGenerator)
    batches = gen.batches(2)
    for _ in range(3):
        next(batches)
    resumed.load_state_dict(gen.state_dict())
    with strategy.scope():
        model = new_model()
    states = []
    save = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: states.append(resumed.state_dict()))
    with pytest.warns(UserWarning, match="tf.distribute.*ahead"):
        model.fit(as_dataset(resumed, 2, keys=False), verbose=0, shuffle=False, callbacks=[save])
    assert len(states) == len(list(batches))


def test_the_look_that_keras_takes_under_a_strategy_leaves_a_loaded_state():
    run_ranks(1, "test_keras_and_jax", "resume_under_a_strategy")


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


def test_the_jax_recipe():
    run_ranks(1, "test_keras_and_jax", "follow_the_jax_recipe")
