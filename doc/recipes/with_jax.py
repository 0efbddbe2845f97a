import jax


def train(loss, parameters, gen, batch_size, epochs, save, position=None):
    """`save(parameters, position)` writes a checkpoint. To resume, pass both back."""

    @jax.jit
    def step(parameters, data, labels):
        gradients = jax.grad(loss)(parameters, data, labels)
        return jax.tree.map(lambda value, gradient: value - 0.01 * gradient, parameters, gradients)

    if position:
        gen.load_state_dict(position)
    for _ in range(gen.epoch, epochs):
        # Without drop_last, the short last batch would make JAX compile `step` a second time.
        for data, labels in gen.batches(batch_size, drop_last=True, keys=False):
            parameters = step(parameters, data, labels)
            save(parameters, gen.state_dict())
    return parameters
