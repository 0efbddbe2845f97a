"""`record_to_target`: what it is told about a record, and how its results become the stream's labels."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.errors import ShapeError, raise_from_users_code
from .._base.nested import Array
from .._base.spec import Spec, describe
from .._readers.protocol import RecordTime
from .job import Job

_LABEL_SPEC = Spec(np.dtype(np.int64), ())


@dataclasses.dataclass(frozen=True, slots=True)
class RecordInfo:
    """What ``record_to_target`` is told about a record. A field is ``None`` where the record has no such thing."""

    #: The file or sample that the record comes from.
    biofile: Any
    #: What ``biofile_to_label`` gave for that file.
    label: int
    #: The frame's number in its file, or an ``int64`` array of them for a clip or a whole video.
    frames: Any = None
    #: The seconds from the file's first frame, as ``float64`` and shaped as ``frames`` is. For a window of sound, the
    #: seconds to its start.
    times: Any = None
    #: The number of the first sample of a window of sound, or an array of them for all of a file's windows.
    start_sample: Any = None


def label_specs(job: Job) -> Any:
    """The nested `Spec`s of a record's label, or of the target in its place. All targets must be like the first."""
    first = job.probe.first_target
    if first is None:
        return _LABEL_SPEC
    if first.specs is None:
        target = _call(job, first.file, job.catalog.label(first.file), first.time)
        first.specs = _specs_of(target, job, first.file)
    return first.specs


class Targets(Sequence[Any]):
    """The targets of some records. Each is made when it is asked for, on the consumer's thread."""

    def __init__(self, job: Job, files: Sequence[int], labels: Sequence[int], times: Sequence[RecordTime]) -> None:
        self._job, self._files, self._labels, self._times = job, files, labels, times
        self._specs = label_specs(job)

    def __len__(self) -> int:
        return len(self._times)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        file = int(self._files[row])
        target = _call(self._job, file, int(self._labels[row]), self._times[row])
        try:
            return _conformed(target, self._specs)
        except (TypeError, ValueError):
            raise self._unlike_the_first(target, file) from None

    def _unlike_the_first(self, target: Any, file: int) -> ShapeError:
        job, first = self._job, self._job.probe.first_target
        assert first is not None
        return ShapeError(
            f"A target of {job.catalog.item(file)} is {describe(_specs_of(target, job, file))}, but the first, of "
            f"{job.catalog.item(first.file)}, is {describe(self._specs)}. Make record_to_target return one shape and "
            "type for all records. For a value at each frame, read clips of one clip_length, or pad it to one length."
        )


def stacked_labels(labels: Sequence[Any]) -> Any:
    """A batch's labels or targets as one array, or as dicts and tuples of arrays."""
    first = labels[0]
    if type(first) is int:
        return np.array(labels, np.int64)
    if isinstance(first, dict):
        return {name: stacked_labels([label[name] for label in labels]) for name in first}
    if isinstance(first, tuple):
        return _tuple_like(first, [stacked_labels(part) for part in zip(*labels, strict=True)])
    return np.array(labels, first.dtype)


def _call(job: Job, file: int, label: int, time: RecordTime) -> Any:
    record_to_target = job.options.record_to_target
    assert record_to_target is not None
    frames, times, start_sample = time
    # The arrays are copied, because the function may change them. The types are the same whichever reader gave them.
    record = RecordInfo(
        job.catalog.biofiles[file],
        label,
        _own_numbers(frames),
        times if times is None or type(times) is np.float64 else np.array(times, np.float64)[()],
        _own_numbers(start_sample),
    )
    try:
        return record_to_target(record)
    except Exception as error:
        raise_from_users_code(error, "record_to_target(record)", str(job.catalog.item(file)))


def _own_numbers(numbers: Any) -> Any:
    if numbers is None or type(numbers) in (int, str):
        return numbers
    return numbers.item() if isinstance(numbers, np.generic) else np.array(numbers)


def _specs_of(target: Any, job: Job, file: int) -> Any:
    try:
        return _map_parts(_spec_of_part, target)
    except (TypeError, ValueError) as error:
        raise ShapeError(
            f"A target of {job.catalog.item(file)} is not made of numbers ({error}). Make record_to_target return a "
            "number, an array, or a dict or tuple of those."
        ) from None


def _map_parts(function: Callable[[Any], Any], target: Any) -> Any:
    """Unlike in a record's data, a tuple of numbers is several parts here, such as a class and an age."""
    if isinstance(target, Mapping | tuple) and not target:
        raise ValueError(f"it holds an empty {type(target).__name__}")
    if isinstance(target, Mapping):
        return {name: _map_parts(function, part) for name, part in target.items()}
    if isinstance(target, tuple):
        return _tuple_like(target, [_map_parts(function, part) for part in target])
    return function(target)


def _spec_of_part(part: Any) -> Spec:
    """Python's floats become float32, as in a record's data. Its whole numbers stay int64, as labels are."""
    array = np.asarray(part)
    if array.dtype.kind not in "biufc":
        raise TypeError("it holds None" if part is None else f"it holds a {type(part).__name__}")
    is_python_float = array.dtype.kind == "f" and _is_python_number(part)
    return Spec(np.dtype(np.float32) if is_python_float else array.dtype.newbyteorder("="), array.shape)


def _conformed(target: Any, specs: Any) -> Any:
    """A copy of `target` in the types of `specs`. Raises a `TypeError` or `ValueError` if it does not fit them."""
    if type(specs) is Spec:
        if isinstance(target, tuple):
            raise TypeError
        return _conformed_part(target, specs)
    if isinstance(specs, dict):
        if not isinstance(target, Mapping) or target.keys() != specs.keys():
            raise TypeError
        return {name: _conformed(target[name], part) for name, part in specs.items()}
    if not isinstance(target, tuple):
        raise TypeError
    return _tuple_like(specs, [_conformed(*pair) for pair in zip(target, specs, strict=True)])


def _conformed_part(part: Any, spec: Spec) -> Any:
    if type(part) is spec.dtype.type and not spec.shape:
        return part
    array = np.asarray(part)
    if array.shape != spec.shape or not (array.dtype == spec.dtype or _may_convert(part, array, spec.dtype)):
        raise ValueError
    # This copies, because the function may return one buffer again and again.
    converted = array.astype(spec.dtype, order="C")
    return converted if converted.ndim else converted[()]


def _may_convert(part: Any, array: Array, dtype: np.dtype[Any]) -> bool:
    """Python's numbers have no type of their own, so a plain 0 may stand among floats. Nothing else may lose digits."""
    if array.dtype.kind in "biuf" and _is_python_number(part):
        with np.errstate(invalid="ignore"):
            return dtype.kind in "fc" or np.array_equal(array.astype(dtype), array)
    return np.can_cast(array.dtype, dtype)


def _is_python_number(part: Any) -> bool:
    """Or a list of them."""
    while isinstance(part, list | tuple) and part:
        part = part[0]
    return type(part) in (bool, int, float)


def _tuple_like(model: tuple[Any, ...], parts: list[Any]) -> tuple[Any, ...]:
    return model._make(parts) if hasattr(model, "_make") else tuple(parts)
