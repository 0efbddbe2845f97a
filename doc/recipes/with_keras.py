import keras

from bob.bio.generator.tensorflow import as_dataset


def fit(model, gen, batch_size, epochs, epoch=0, steps_done=0, callbacks=(), drop_last=False):
    """To resume, load the model, and pass the epoch that it was saved in and the steps that it had done of that."""
    batches = as_dataset(gen, batch_size, drop_last, keys=False)
    follow_epochs = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: gen.set_epoch(epoch))
    options = {"shuffle": False, "callbacks": [follow_epochs, *callbacks]}
    if steps_done:
        if steps_done < len(batches):
            model.fit(batches.skip(steps_done), initial_epoch=epoch, epochs=epoch + 1, **options)
        epoch += 1
    model.fit(batches, initial_epoch=epoch, epochs=epochs, **options)
