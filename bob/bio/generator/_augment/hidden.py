"""Reaches the pipelines that a user's code calls, wherever it keeps them.

No search could find every pipeline, since a function may even build one as it runs. So the libraries report to us:
Albumentations asks for its generators here, and torch shows us each module that is called.
"""

import functools
import importlib
import random
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .seeding import imported_torch

_ALBUMENTATIONS, _TORCHVISION = "albumentations", "torchvision.transforms.v2"
_MOST_CHANNELS = 5
_REMEDY_FOR_PLANES = "Give Augment the pipeline itself, give the loader layout='HWC', or transpose the picture."


class Draw:
    """The generators that Albumentations uses for one picture."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._generators: dict[str, Any] | None = None
        #: Those that the user's code has seeded while it ran, as for the same crop of two pictures.
        self.seeded_by_user: list[Any] = []

    def generators(self) -> dict[str, Any]:
        """By the names that Albumentations has for them. They take from `rng` only once they are asked for."""
        if self._generators is None:
            python = random.Random(self._rng.bit_generator.random_raw())
            self._generators = {"py_random": python, "random_generator": self._rng}
        return self._generators


class _Running(threading.local):
    """What this thread is augmenting. Other threads, and this one at other times, find the libraries unchanged."""

    draw: Draw | None = None


_running = _Running()


def call_watched(draw: Draw, function: Callable[[Any], Any], picture: Any) -> Any:
    """Call a user's code. Albumentations then draws from `draw`, and a pipeline that cannot do its work is an error."""
    modules = sys.modules
    before = _ALBUMENTATIONS in modules, _TORCHVISION in modules, "torch" in modules
    if before[0]:
        _take_over_albumentations()
    hook = modules["torch"].nn.modules.module.register_module_forward_pre_hook(_check_step) if before[1] else None
    _running.draw = draw
    try:
        result = function(picture)
    finally:
        _running.draw = None
        if hook is not None:
            hook.remove()
    if before != (_ALBUMENTATIONS in modules, _TORCHVISION in modules, "torch" in modules):
        _refuse_late_imports(*before)
    return result


def _refuse_late_imports(had_albumentations: bool, had_torchvision: bool, had_torch: bool) -> None:
    late = {
        _ALBUMENTATIONS: not had_albumentations and _ALBUMENTATIONS in sys.modules,
        _TORCHVISION: not had_torchvision and _TORCHVISION in sys.modules,
        "torch": not had_torch and _torch_has_drawn(),
    }
    if name := next((name for name in late if late[name]), None):
        raise TypeError(
            f"The transform inside Augment imported {name} while it ran, which is too late to seed it. "
            "Import it outside the function."
        )


def _torch_has_drawn() -> bool:
    if (torch := imported_torch()) is None:
        return False
    unused = torch.Generator().manual_seed(torch.initial_seed())
    return not torch.equal(unused.get_state(), torch.get_rng_state())


def _has_channels_first(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[0] <= _MOST_CHANNELS < min(value.shape[1:])


class _Generator:
    """Stands in for an attribute in which each transform of Albumentations keeps a generator."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, transform: Any, owner: type | None = None) -> Any:
        if (own := getattr(transform, "__dict__", {}).get(self._name)) is None:
            raise AttributeError(self._name)
        draw = _running.draw
        return own if draw is None or own in draw.seeded_by_user else draw.generators()[self._name]

    def __set__(self, transform: Any, generator: Any) -> None:
        vars(transform)[self._name] = generator
        if _running.draw is not None and getattr(transform, "seed", None) is not None:
            _running.draw.seeded_by_user.append(generator)


@functools.cache
def _take_over_albumentations() -> None:
    library = importlib.import_module(_ALBUMENTATIONS)  # This waits for another thread that is importing it.
    for kind in (library.BaseCompose, library.BasicTransform):
        for name in ("py_random", "random_generator"):
            setattr(kind, name, _Generator(name))
    call = library.BasicTransform.__call__

    @functools.wraps(call)
    def checked_call(transform: Any, *arguments: Any, **data: Any) -> Any:
        if _running.draw is not None and _has_channels_first(data.get("image")):
            raise ValueError(
                f"Albumentations takes (H, W, C), but your code gave {type(transform).__name__} an image of shape "
                f"{data['image'].shape}. {_REMEDY_FOR_PLANES}"
            )
        return call(transform, *arguments, **data)

    library.BasicTransform.__call__ = checked_call


def _check_step(step: Any, inputs: tuple[Any, ...]) -> None:
    """torchvision's v2 hands back unchanged what it does not take. Its v1 raises by itself."""
    if _running.draw is None or hasattr(step, "transforms"):
        return
    given, name = list(_flat(inputs)), type(step).__name__
    array = next((value for value in given if isinstance(value, np.ndarray) and value.ndim > 1), None)
    if array is None or not (getattr(step.forward, "__module__", None) or "").startswith(_TORCHVISION):
        return
    if {np.ndarray, object} & set(getattr(step, "_transformed_types", ())):
        if name in ("ToImage", "ToTensor", "ToPILImage") and _has_channels_first(array):
            raise channels_first_error(name, array.shape)
    elif not any(hasattr(value, "__torch_function__") or hasattr(value, "getpixel") for value in given):
        raise TypeError(
            f"torchvision's {name} does nothing to a NumPy array, which is what your code gave it. "
            "Give Augment the pipeline itself, or give the pipeline a (C, H, W) tensor: torch.tensor(picture)."
        )


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _flat(part)
    else:
        yield value


def channels_first_error(step: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"torchvision's {step} takes an array for (H, W, C), but your code gave it one of shape {shape}. "
        + _REMEDY_FOR_PLANES
    )
