"""Takes a dict's pictures and masks apart into frames for an adapter, and puts the results back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.nested import Array, map_leaves
from .layouts import WHOLE, Readings, axes_of

#: One frame of each image, with its layout.
Pictures = list[tuple[Array, str]]
#: Gives all images and all (H, W) planes of masks one geometry.
Transform = Callable[[Pictures, list[Array]], tuple[list[Any], list[Array]]]
_LAYOUTS = ("HW", "CHW", "HWC")


class _Entry(NamedTuple):
    """An array that is to be augmented. Its first `outer` axes count clips and frames."""

    array: Array
    outer: int
    layout: str

    @classmethod
    def of(cls, array: Array, axes: str) -> "_Entry":
        layout = axes.lstrip("NT")
        return cls(array, len(axes) - len(layout), layout)

    @property
    def counts(self) -> tuple[int, ...]:
        return self.array.shape[: self.outer]

    @property
    def size(self) -> tuple[int, ...]:
        return self.array.shape[self.outer + self.layout.index("H") :][:2]

    @property
    def channels(self) -> int:
        return self.array.shape[self.outer + self.layout.index("C")] if "C" in self.layout else 1

    def frame(self, index: tuple[int, ...]) -> Array:
        """A copy, since a still image stands beside each frame, and some steps work in place."""
        return self.array[index[: self.outer]].copy(order="K")

    def matches(self, other: "_Entry") -> bool:
        # A grey clip of another length must not pass for a still image of many channels.
        has_still = any(not one.outer and one.channels in (1, 3) for one in (self, other))
        return self.size == other.size and (self.counts == other.counts or has_still)

    def joined(self, frames: list[Any]) -> Any:
        if not self.outer:
            return frames[0]
        return map_leaves(lambda *each: np.stack(each).reshape(self.counts + each[0].shape), *frames)


class Choice(NamedTuple):
    """The entries that the user has named."""

    images: tuple[str, ...] | None
    masks: tuple[str, ...]

    @classmethod
    def checked(cls, images: Any, masks: Any) -> "Choice":
        choice = cls(None if images is None else _names("images", images), _names("masks", masks))
        named = [*(choice.images or ()), *choice.masks]
        if choice.images == ():
            raise ValueError("images is empty. Name at least one picture, whose geometry the masks then share.")
        if twice := [name for name in named if named.count(name) > 1]:
            raise ValueError(f"images and masks name {twice[0]!r} twice. An entry is either an image or a mask.")
        return choice

    @property
    def is_made(self) -> bool:
        return self.images is not None or bool(self.masks)

    def images_in(self, record: Any, readings: Mapping[str, Readings]) -> tuple[str, ...]:
        """Where none are named, that is the one picture beside the masks."""
        if not isinstance(record, Mapping):
            raise TypeError(f"images and masks name entries of a dict, but the record is a {type(record).__name__}.")
        for name in (*(self.images or ()), *self.masks):
            if name not in record:
                raise ValueError(f"Augment is to transform {name!r}, but the record has only {list(record)}.")
            if not _is_picture(record[name], readings.get(name)):
                raise ValueError(f"The entry {name!r} is no array of pictures. Leave it out of images and masks.")
        if self.images is not None:
            return self.images
        found = [name for name in record if name not in self.masks and _is_picture(record[name], readings.get(name))]
        if len(found) != 1:
            raise ValueError(
                f"Augment cannot tell what to do with a dict whose pictures are {found}. Name those that get the same "
                "geometry, as in Augment(transforms, images=['color', 'infrared'], masks=['depth']). Masks get no "
                "change of colour, and no blending."
            )
        return tuple(found)


def _names(option: str, names: Any) -> tuple[str, ...]:
    if isinstance(names, str):
        return (names,)
    if not isinstance(names, Sequence):
        raise TypeError(f"{option}={names!r} is not valid. List names of the record's entries, such as ['color'].")
    return tuple(names)


def _is_picture(value: Any, readings: Readings | None) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 1 and readings != (WHOLE,)


def apply_together(
    transform: Transform, record: Any, choice: Choice, first_readings: Readings, readings: Mapping[str, Readings]
) -> dict[str, Any]:
    """`transform` is called for each frame. `first_readings` are the first image's, and overrule its `readings`."""
    images = choice.images_in(record, readings)
    entries = _entries(record, [*images, *choice.masks], first_readings, readings)
    results: dict[str, list[Any]] = {name: [] for name in entries}
    for index in np.ndindex(max(entry.counts for entry in entries.values())):
        pictures = [(entries[name].frame(index), entries[name].layout) for name in images]
        masks = {name: _planes(name, entries[name].frame(index), entries[name].layout) for name in choice.masks}
        try:
            new_pictures, new_planes = transform(pictures, [plane for planes in masks.values() for plane in planes])
        except Exception as error:
            channels = {name: entries[name].channels for name in images}
            if isinstance(error, TypeError) or len(set(channels.values())) == 1:
                raise
            raise ValueError(
                f"The pipeline failed on images whose numbers of channels differ, {channels}: {error}. Many changes of "
                "colour need equally many. Name the grey ones under masks, or load all with color='rgb'."
            ) from error
        for name, picture in zip(images, new_pictures, strict=True):
            results[name].append(picture)
        for name, planes in masks.items():
            results[name].append(_mask(name, new_planes[: len(planes)], entries[name]))
            del new_planes[: len(planes)]
    return {name: entries[name].joined(results[name]) if results.get(name) else record[name] for name in record}


def _entries(
    record: Mapping[str, Any], names: list[str], first_readings: Readings, readings: Mapping[str, Readings]
) -> dict[str, _Entry]:
    first, *others = names
    axes = axes_of(record[first], first_readings or readings.get(first, ()))
    model = _Entry.of(record[first], axes)
    entries = {first: model}
    for name in others:
        array = record[name]
        # Where the loader does not tell, the shape is read as that of the first image, or else as a still image.
        guesses = [outer + layout for outer in (axes[: model.outer], "") for layout in (model.layout, *_LAYOUTS)]
        options = [_Entry.of(array, one) for one in readings.get(name) or guesses if len(one) == array.ndim]
        fitting = list(filter(model.matches, options))
        if not fitting:
            raise ValueError(
                f"{name!r} has the shape {array.shape}, and {first!r} has {model.array.shape} with the axes {axes}. "
                "For one geometry they need the same height, width and number of frames. Give their loaders one size."
            )
        entries[name] = fitting[0]
    return entries


def _planes(name: str, mask: Array, layout: str) -> list[Array]:
    """In one of the two types that both libraries move without changing a value."""
    carried = mask.astype(np.uint8 if mask.dtype in (np.uint8, np.bool_) else np.float32, copy=False)
    if mask.itemsize > 2 and not np.array_equal(carried, mask, equal_nan=True):
        raise ValueError(f"Masks are moved as float32, which would round the {mask.dtype} of {name!r}. Convert it.")
    planes = [carried] if layout == "HW" else np.moveaxis(carried, layout.index("C"), 0)
    return list(map(np.ascontiguousarray, planes))


def _mask(name: str, planes: list[Array], entry: _Entry) -> Array:
    carried = planes[0] if entry.layout == "HW" else np.stack(planes, entry.layout.index("C"))
    with np.errstate(invalid="ignore"):
        mask = carried.astype(entry.array.dtype, copy=False)
    if mask is not carried and not np.array_equal(carried, mask, equal_nan=True):
        raise ValueError(f"The pipeline gave the mask {name!r} values that {mask.dtype} cannot hold. Check its fill.")
    return mask
