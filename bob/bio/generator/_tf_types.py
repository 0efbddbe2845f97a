"""Our specs as TensorFlow's."""

from typing import Any

from ._base.errors import needs_extra
from ._base.nested import map_leaves
from ._base.spec import Spec

with needs_extra("tensorflow", "tensorflow"):
    import tensorflow as tf


def tensor_spec(spec: Spec) -> Any:
    return tf.TensorSpec(spec.shape, tf.string if spec.dtype.hasobject else tf.as_dtype(spec.dtype))


def signature(specs: Any, label_specs: Any) -> tuple[Any, Any, Any]:
    return map_leaves(tensor_spec, specs), map_leaves(tensor_spec, label_specs), tf.TensorSpec((), tf.string)
