"""The adapter for TensorFlow."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ._base.nested import Array, channels_last, leaves, map_leaves
from ._base.spec import Spec
from ._media.geometry import Box
from ._readers import decode
from ._stream.batches import Batching
from ._stream.targets import label_specs
from ._tf_types import tensor_spec, tf
from .generator import BioGenerator, stream_of

__all__ = ["as_dataset", "decode_video"]

# tf.data pays for each Python call, so single records cross over in groups.
_GROUP_RECORDS = 64
_GROUP_BYTES = 8 << 20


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

    :param batch_size: ``None`` gives single records. With it, ``drop_last`` and ``pad`` are as in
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
    size = _group_size((record_specs, label_specs(job))) if batch_size is None else batch_size
    batching = Batching(size, drop_last, pad, bool(keys), record_specs)
    dataset = _Bridge(gen, batching, _batch_specs(batching, label_specs(job))).dataset()
    if batch_size is None:
        dataset = dataset.unbatch()
    # A resumed pass is shorter than those after it, so no one cardinality would be true.
    is_resuming = stream.start_of(stream.epoch).has_begun
    if job.has_certain_length(stream.shard().layout) and job.counts_cheaply() and not is_resuming:
        records = stream.planned_records()
        cardinality = records if batch_size is None else batching.count(records)
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(cardinality))
    options = tf.data.Options()
    # Our threads read ahead already. TensorFlow's would run the epoch and the state ahead of their consumer.
    options.experimental_optimization.inject_prefetch = False
    if job.options.shard is not None:
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return dataset.with_options(options)


def _group_size(specs: Any) -> int:
    if any(None in spec.shape for spec in leaves(specs)):
        return 1
    record_bytes = sum(spec.num_bytes for spec in leaves(specs))
    return max(1, min(_GROUP_RECORDS, _GROUP_BYTES // (record_bytes + 1)))


def _batch_specs(batching: Batching, labels: Any) -> Any:
    whole_number, text = Spec(np.dtype(np.int64), ()), Spec(np.dtype(object), ())
    data = batching.specs
    if batching.pad is not None:
        data = {"data": data, "length": map_leaves(lambda _: whole_number, data)}
    record = (data, labels, text) if batching.keys else (data, labels)
    rows = batching.size if batching.drop_last else None
    return map_leaves(lambda spec: dataclasses.replace(spec, shape=(rows, *spec.shape)), record)


class _Bridge:
    """Carries passes into tf.data.

    `from_generator` starts and closes each pass, and yields only a token for it. The batches are fetched with that
    token through `numpy_function`, which costs less for each call.
    """

    def __init__(self, gen: BioGenerator, batching: Batching, specs: Any) -> None:
        self._gen, self._batching, self._specs = gen, batching, specs
        self._passes: dict[int, Iterator[Any]] = {}
        self._tokens = itertools.count()

    def dataset(self) -> Any:
        tokens = tf.data.Dataset.from_generator(self._open, output_signature=tf.TensorSpec((), tf.int64))
        return tokens.flat_map(self._batches)

    def _batches(self, token: Any) -> Any:
        # Inside `flat_map`, TensorFlow does not turn these maps into parallel ones, which would read ahead.
        return tf.data.Dataset.from_tensors(token).repeat().map(self._call).take_while(_is_batch).map(self._shaped)

    def _open(self) -> Iterator[int]:
        token = next(self._tokens)
        batches = stream_of(self._gen).batches(self._batching, for_tensorflow=True)
        with contextlib.closing(batches) as self._passes[token]:
            try:
                yield token
            finally:
                del self._passes[token]

    def _call(self, token: Any) -> Any:
        types = [tensor_spec(spec).dtype for spec in leaves(self._specs)]
        return tuple(tf.numpy_function(self._fetch, [token], [tf.bool, *types]))

    def _fetch(self, token: int) -> list[Any]:
        batch = next(self._passes[int(token)], None)
        if batch is None:
            return [False, *(np.empty(0, spec.dtype) for spec in leaves(self._specs))]
        return [True, *leaves(map_leaves(_as_stored, self._specs, batch))]

    def _shaped(self, is_batch: Any, *tensors: Any) -> Any:
        arriving = iter(tensors)
        return map_leaves(lambda spec: _as_declared(spec, next(arriving)), self._specs)


def _is_batch(is_batch: Any, *tensors: Any) -> Any:
    return tf.ensure_shape(is_batch, ())


def _as_stored(spec: Spec, array: Array) -> Array:
    """Channel-last memory crosses over as it is. TensorFlow transposes it faster than NumPy does."""
    return channels_last(array) if spec.interleaved else array


def _as_declared(spec: Spec, tensor: Any) -> Any:
    if spec.interleaved:
        *outer, rows, columns, channels = range(len(spec.shape))
        tensor = tf.transpose(tensor, [*outer, channels, rows, columns])
    return tf.ensure_shape(tensor, spec.shape)


def decode_video(tensor: Any, frames: Any = None, **options: Any) -> Any:
    """:func:`bob.bio.generator.decode_video` for ``Dataset.map``. Parallel calls decode in parallel.

    :param tensor: A scalar string: a path, or an encoded video.
    :param frames: A slice, frame numbers, or a tensor of them.
    :return: ``uint8``, or ``uint16`` for ``bits=16``, with each axis static that the options decide.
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
        return decode.decode_video(source, numbers, **options)

    dtype = tf.uint16 if loader.bits == 16 else tf.uint8
    return tf.ensure_shape(tf.numpy_function(run, [tensor, *inputs], dtype, stateful=False), shape)
