"""`Augment`: checks what the user gave, and runs it on each picture of a record."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.locks import ProcessLock
from .._base.nested import Array, map_leaves
from .._base.workers import is_our_worker
from .adapters import AlbumentationsAdapter, TorchvisionAdapter, adapter_for
from .layouts import WHOLE, Readings, axes_of, check_axes
from .seeding import imported_torch
from .sound import AudiomentationsAdapter, is_for_sound
from .together import Choice, Pictures, apply_together

# All threads share the generators that we seed, so only one record is augmented at a time.
_LOCK = ProcessLock()


class Augment:
    """Makes a ``transform`` from a torchvision, Albumentations, audiomentations or one-argument transform.

    Each picture is converted to what the library wants, and the result back to a NumPy array in the record's layout.
    The library is seeded for each record, so a resumed run gets the same pixels. A record's frames share one draw.
    The global random generators of your process are left as they were. See :doc:`augmenting`.

    :param transforms: One transform, such as a ``Compose``, or a function that takes a picture and returns one.
    :param images: For records that are dicts, the entries that get the same geometry from torchvision or
        Albumentations. Entries that are not named pass unchanged. Default: the only picture beside the masks.
    :param masks: Further entries that get that geometry, but no change of colour and no blending, such as depth.
    :param axes: The record's axes: ``"HW"``, ``"CHW"`` or ``"HWC"``, with ``T`` in front for a clip and ``NT`` for
        several. ``"whole"`` gives a function the record as it is. Default: what the loader says. Where it does not
        know, only the usual shapes of pictures and of colour clips are accepted. In a dict, they are the first image's.
    """

    def __init__(
        self,
        transforms: Any,
        *,
        images: Sequence[str] | None = None,
        masks: Sequence[str] = (),
        axes: str | None = None,
    ) -> None:
        _check(transforms)
        check_axes(axes)
        self._adapter = adapter_for(transforms)
        self._axes = axes
        self._readings: Readings = () if axes is None else (axes,)
        self._readings_of_entries: Mapping[str, Readings] = {}
        self._choice = Choice.checked(images, masks)
        self._takes_dicts_apart = isinstance(self._adapter, AlbumentationsAdapter | TorchvisionAdapter)
        if self._choice.is_made and (axes == WHOLE or not self._takes_dicts_apart):
            raise TypeError(
                "images and masks are for the pictures of a pipeline of torchvision or Albumentations. Of other code, "
                "Augment cannot tell what changes the geometry. Leave them out, and a function gets the whole dict."
            )

    def __repr__(self) -> str:
        options = {**self._choice._asdict(), "axes": self._axes}
        given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
        return f"Augment({self._adapter.transforms!r}{given})"

    def __call__(self, data: Any, rng: np.random.Generator) -> Any:
        generators = self._adapter.global_generators
        with _LOCK:
            # No training loop runs in our own workers, so nothing there depends on the generators' states.
            states = None if is_our_worker() else generators.get_states()
            # How torch rounds a sum depends on its number of threads, which differs from process to process.
            torch = imported_torch() if generators.torch else None
            threads = torch.get_num_threads() if torch else 1
            try:
                if torch and threads > 1:
                    torch.set_num_threads(1)
                if self._takes_dicts_apart and (self._choice.is_made or isinstance(data, Mapping)):
                    return self._apply_to_entries(data, rng)
                return self._apply(data, axes_of(data, self._readings), rng)
            finally:
                if torch and threads > 1:
                    torch.set_num_threads(threads)
                if states is not None:
                    generators.set_states(states)

    def _apply(self, data: Any, axes: str, rng: np.random.Generator) -> Any:
        if axes[0] not in "NT":
            return self._adapter.apply(data, axes, rng)
        start = rng.bit_generator.state
        parts = []
        for part in data:
            # Every frame starts from the same state, and so gets the same crop, flip and colours.
            rng.bit_generator.state = start
            parts.append(self._apply(part, axes[1:], rng))
        return map_leaves(lambda *same_place: np.stack(same_place), *parts) if parts else data

    def _apply_to_entries(self, data: Any, rng: np.random.Generator) -> Any:
        adapter, start = self._adapter, rng.bit_generator.state
        assert isinstance(adapter, AlbumentationsAdapter | TorchvisionAdapter)

        def to_frame(pictures: Pictures, masks: list[Array]) -> tuple[list[Any], list[Array]]:
            rng.bit_generator.state = start
            if len(pictures) == 1 and not masks:
                return [adapter.apply(*pictures[0], rng)], []
            if adapter.obstacle:
                raise TypeError(f"The pipeline cannot give several pictures one geometry: {adapter.obstacle}.")
            return adapter.apply_to_several(pictures, masks, rng)

        return apply_together(to_frame, data, self._choice, self._readings, self._readings_of_entries)


def for_records(augment: Augment, readings: Readings | dict[str, Readings]) -> Augment:
    """A copy for the records of one loader, since the user's own may serve several. Its option `axes` comes first."""
    duplicate = copy.copy(augment)
    if isinstance(readings, dict):
        duplicate._readings_of_entries = readings
    elif augment._axes is None:
        duplicate._readings = readings
    return duplicate


def at_rate(augment: Augment, rate: int | None) -> Augment:
    """As `for_records`, for a transform of sound, which is to know the records' sample rate."""
    if not is_for_sound(transforms := augment._adapter.transforms):
        return augment
    duplicate = copy.copy(augment)
    duplicate._adapter = AudiomentationsAdapter(transforms, rate)
    return duplicate


def _check(transforms: Any) -> None:
    if isinstance(transforms, type):
        name = transforms.__name__
        raise TypeError(f"Augment got the class {name}. Pass an instance of it: Augment({name}(...)).")
    if isinstance(transforms, list | tuple):
        raise TypeError(
            f"Augment got a {type(transforms).__name__}, and takes one transform. "
            "Join several with their library's Compose: Augment(Compose([...]))."
        )
    if not callable(transforms):
        raise TypeError(
            f"Augment({transforms!r}) is not valid. Pass a torchvision, Albumentations or one-argument transform."
        )
    if is_for_sound(transforms):
        return
    try:
        signature = inspect.signature(transforms)
    except (TypeError, ValueError):
        return  # Some compiled functions do not tell their arguments.
    try:
        signature.bind("picture")
    except TypeError:
        raise TypeError(
            f"Augment calls its transform with one argument, the picture, but this one takes {signature}. "
            "A function of (data, rng) needs no Augment: pass it as transform= itself."
        ) from None
