"""What Keras and `tf.distribute` do to a data set, as far as the epoch, the state and the shares depend on it."""

import sys
from typing import Any

from ._base.callers import calls_in
from ._stream.passes import Pass
from ._stream.stream import Stream


def hosts_for(stream: Stream) -> Any:
    """Keras's distribution, if it spans several processes. It is told not to split a share once more."""
    keras = sys.modules.get("keras")
    hosts = keras.distribution.distribution() if keras and hasattr(keras, "distribution") else None
    if hosts is None or getattr(hosts, "num_processes", 1) == 1:
        return None
    if stream.shard().layout.ranks > 1:
        hosts.auto_shard_dataset = False  # Keras does not look at tf.data's own policy.
    return hosts


def begin_pass(stream: Stream, drop_last: bool, hosts: Any) -> Pass:
    """This runs on a thread of TensorFlow's, while the consumer's thread waits for the first batch."""
    calls = list(calls_in("keras.src.backend.", "keras.src.trainers.trainer", of_all_threads=True))
    loop = next((call.f_locals for call in calls if call.f_code.co_name in ("fit", "evaluate", "predict")), {})
    shard, is_split = stream.shard(drop_last), _is_split(loop.get("epoch_iterator"))
    if is_split and shard.layout.ranks > 1:
        raise ValueError("Keras would split this host's share once more. Call set_distribution before as_dataset.")
    if hosts is not None and not hosts.auto_shard_dataset and stream.job.options.shard is None:
        raise ValueError(
            "Keras does not split data sets among these hosts, so each would read all records. Give the generator "
            "shard=Shard(jax.process_index(), jax.process_count()), or Shard(0, 1) if you mean that."
        )
    run = stream.begin(shard)
    # Keras builds its model from one batch, however many more are prefetched.
    run.is_only_a_look = any(call.f_code.co_name.endswith("_symbolic_build") for call in calls)
    is_distributed = any(calls_in("tensorflow.python.distribute.input_lib", of_all_threads=True))
    run.is_prefetched = is_distributed or is_split or (bool(loop) and _prefetches(loop["self"]))
    return run


def _is_split(epoch_iterator: Any) -> bool:
    """Whether Keras has put its split among hosts, and a prefetch, around the data set that it was given."""
    dataset, steps = getattr(getattr(epoch_iterator, "data_adapter", None), "_dataset", None), []
    for _ in range(3):
        steps.append(type(dataset).__name__)
        dataset = getattr(dataset, "_input_dataset", None)
    return steps == ["_PrefetchDataset", "_ShardDataset", "_RebatchDataset"]


def _prefetches(model: Any) -> bool:
    if sys.modules["keras"].backend.backend() == "jax":
        return sys.modules["jax"].default_backend() != "cpu"
    return getattr(model, "_distribute_strategy", None) is not None
