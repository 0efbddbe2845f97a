"""The adapter for TensorFlow."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from . import _keras
from ._base.errors import ShapeError
from ._base.nested import Array, channels_last, leaves, map_leaves
from ._base.spec import Spec
from ._catalog.biofiles import key_text
from ._media.geometry import Box
from ._readers import decode
from ._stream.batches import Batching, as_arrays, check_declared
from ._stream.targets import label_specs
from ._tf_types import tensor_spec, tf
from .generator import BioGenerator, stream_of

__all__ = ["as_dataset", "decode_video"]


def as_dataset(
    gen: BioGenerator,
    batch_size: int | None = None,
    drop_last: bool = False,
    pad: float | None = None,
    keys: bool = True,
) -> Any:
    """A ``tf.data.Dataset`` with static shapes. Each iteration of it is a pass of ``gen``.

    Its cardinality is set where the records can be counted without loading them, or were counted before by
    :meth:`.BioGenerator.num_records`, and skipping cannot shorten a pass.

    :param batch_size: ``None`` gives single records, which is slower. With it, ``drop_last`` and ``pad`` are as in
        :meth:`.BioGenerator.batches`.
    :param keys: ``False`` gives ``(data, label)``, as Keras wants.
    """
    if not isinstance(gen, BioGenerator):
        raise TypeError(f"as_dataset takes a BioGenerator, not a {type(gen).__name__}.")
    if batch_size is None and (drop_last or pad is not None):
        raise ValueError("drop_last and pad need a batch_size.")
    stream = stream_of(gen)
    job = stream.job
    record_specs = job.probe.specs if pad is None else map_leaves(Spec.with_any_length, job.probe.specs)
    batching = None if batch_size is None else Batching(batch_size, drop_last, pad, bool(keys), record_specs)
    whole_number, text = Spec(np.dtype(np.int64), ()), Spec(np.dtype(object), ())
    data = record_specs
    if pad is not None:
        data = {"data": data, "length": map_leaves(lambda _: whole_number, data)}
    specs = (data, label_specs(job), text) if keys else (data, label_specs(job))
    if batch_size is not None:
        rows = batch_size if drop_last else None
        specs = map_leaves(lambda spec: dataclasses.replace(spec, shape=(rows, *spec.shape)), specs)
    dataset = _Bridge(gen, batching, specs).dataset()
    # A resumed pass is shorter than those after it, so no one cardinality would be true.
    start = stream.start_of(stream.epochs.first_unused())
    if job.has_certain_length(stream.shard(drop_last).layout) and job.counts_cheaply() and not start.has_begun:
        cardinality = stream.planned_records() if batching is None else stream.planned_batches(batching, start)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    options = tf.data.Options()
    # Our threads read ahead already. TensorFlow's would run the epoch and the state ahead of their consumer.
    options.experimental_optimization.inject_prefetch = False
    # Keras makes iterators that it never uses. Under a `prefetch`, a warm start would let each use up an epoch.
    options.experimental_warm_start = False
    # By default tf.distribute would look for files to split among its workers, and fail.
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.DATA if job.options.shard is None else policy.OFF
    return dataset.with_options(options)


class _Bridge:
    """Carries passes into tf.data.

    It uses the operation that `Dataset.from_generator` is built on, which calls one function to begin a pass, one for
    each batch, and one at the end. `from_generator` itself checks each batch again, and takes longer to start a pass.
    A token tells the passes apart, because several iterators of one data set may be running.
    """

    def __init__(self, gen: BioGenerator, batching: Batching | None, specs: Any) -> None:
        self._gen, self._batching, self._specs = gen, batching, specs
        self._hosts = _keras.hosts_for(stream_of(gen))  # Only the user's thread can ask for it.
        self._passes: dict[int, Generator[Any, None, None]] = {}
        self._tokens = itertools.count()

    def dataset(self) -> Any:
        structure = map_leaves(tensor_spec, self._specs)
        flat = tf.nest.flatten(structure)
        token = tf.TensorSpec((), tf.int64)
        begin = _traced(lambda: tf.numpy_function(self._begin, [], tf.int64))
        step = _traced(self._next_tensors, token)
        end = _traced(lambda token: tf.numpy_function(self._end, [token], tf.int64), token)
        variant = tf.raw_ops.GeneratorDataset(
            init_func_other_args=[],
            next_func_other_args=[],
            finalize_func_other_args=[],
            init_func=begin,
            next_func=step,
            finalize_func=end,
            output_types=[spec.dtype for spec in flat],
            output_shapes=[spec.shape for spec in flat],
        )
        dataset = tf.data.experimental.from_variant(variant, structure)
        dataset.functions = begin, step, end  # TensorFlow forgets a function that nothing refers to.
        return dataset

    def _begin(self) -> np.int64:
        token = next(self._tokens)
        self._passes[token] = self._items()
        return np.int64(token)

    def _items(self) -> Generator[Any, None, None]:
        batching = self._batching
        run = _keras.begin_pass(stream_of(self._gen), batching is not None and batching.drop_last, self._hosts)
        # Keras counts its steps, and never asks for the batch after the last.
        with contextlib.closing(run.items(batching, end_early=True)) as items:
            yield from items if batching else map(self._record_as_arrays, items)

    def _record_as_arrays(self, record: tuple[Any, Any, bytes]) -> tuple[Any, ...]:
        """Records cross over one by one. In groups they would be quicker, but the state would run ahead."""
        data, label, key = record
        data = as_arrays(data, key_text(key))
        check_declared(self._specs[0], data, repr(key_text(key)))
        label = map_leaves(lambda spec, value: np.asarray(value, spec.dtype), self._specs[1], label)
        return (data, label, np.array(key, object))[: len(self._specs)]

    def _end(self, token: np.int64) -> np.int64:
        self._passes.pop(int(token)).close()
        return token

    def _next_arrays(self, token: np.int64) -> list[Array]:
        # TensorFlow takes the `StopIteration` for the end of the data set.
        return leaves(map_leaves(_as_stored, self._specs, next(self._passes[int(token)])))

    def _next_tensors(self, token: Any) -> list[Any]:
        types = [tensor_spec(spec).dtype for spec in leaves(self._specs)]
        arriving = iter(tf.numpy_function(self._next_arrays, [token], types))
        return tf.nest.flatten(map_leaves(lambda spec: _as_declared(spec, next(arriving)), self._specs))


def _traced(function: Callable[..., Any], *inputs: Any) -> Any:
    concrete = tf.function(function, autograph=False).get_concrete_function(*inputs)
    concrete.add_to_graph()
    return concrete


def _as_stored(spec: Spec, array: Array) -> Array:
    """Channel-last memory crosses over as it is. TensorFlow transposes it faster than NumPy does."""
    return channels_last(array) if spec.interleaved else array


def _as_declared(spec: Spec, tensor: Any) -> Any:
    if spec.interleaved:
        *outer, rows, columns, channels = range(len(spec.shape))
        tensor = tf.transpose(tensor, [*outer, channels, rows, columns])
    return tensor


def decode_video(tensor: Any, frames: Any = None, **options: Any) -> Any:
    """:func:`bob.bio.generator.decode_video` for ``Dataset.map``. Parallel calls decode in parallel.

    :param tensor: A scalar string: a path, or an encoded video.
    :param frames: A slice, frame numbers, or a tensor of them.
    :return: ``uint8``, or ``uint16`` for ``bits=16``, with each axis static that the options decide. Grey video
        of more than 8 bits needs ``bits``.
    """
    loader = decode.video_options(frames is not None, {k: v for k, v in options.items() if k != "annotations"})
    box = loader.crop
    size = loader.size or ((box.height, box.width) if isinstance(box, Box) else (None, None))
    frame = size if loader.color == "gray" else (3, *size) if loader.layout == "CHW" else (*size, 3)
    if tf.is_tensor(frames):
        inputs, length = [frames], frames.shape[0] if frames.shape.rank == 1 else None
    else:
        inputs, length = [], None if isinstance(frames, slice | None) else len(frames)
    shape = (length, *([loader.clip_length] if loader.clip_length else []), *frame)

    def run(source: Any, numbers: Any = frames) -> Array:
        video = decode.decode_video(source, numbers, **options)
        if loader.bits is None and video.dtype != np.uint8:
            raise ShapeError(
                f"A video has values of {video.dtype}, but the tensor was declared as uint8 before it was read. "
                "Pass bits=16 to keep them, or bits=8 to scale them down."
            )
        return video

    dtype = tf.uint16 if loader.bits == 16 else tf.uint8
    return tf.ensure_shape(tf.numpy_function(run, [tensor, *inputs], dtype, stateful=False), shape)
