import itertools


def fit(model, gen, batch_size, epochs, epoch=0, steps_done=0, callbacks=()):
    # Keras reads a generator only once, so each epoch has a `fit` of its own.
    for number in range(epoch, epochs):
        gen.set_epoch(number)
        batches = itertools.islice(gen.batches(batch_size, keys=False), steps_done if number == epoch else 0, None)
        if first := next(batches, None):
            batches = (batch for batch in itertools.chain([first], batches))
            model.fit(batches, initial_epoch=number, epochs=number + 1, shuffle=False, callbacks=callbacks)
