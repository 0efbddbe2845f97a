"""Looks into a pipeline of transforms by the names of its classes, so that no library has to be imported."""

import functools
import inspect
from typing import Any


def _package(definition: Any) -> str:
    return (getattr(definition, "__module__", None) or "").partition(".")[0]


def _definitions(step: Any) -> tuple[Any, ...]:
    """A function itself, or an object's class followed by its base classes."""
    if isinstance(step, functools.partial):
        return _definitions(step.func)
    return (step,) if inspect.isfunction(step) else type(step).__mro__


def names_in(package: str, step: Any) -> set[str]:
    """The names of `package`'s classes that `step` is an instance of, or its own name if it is a function there."""
    return {definition.__name__ for definition in _definitions(step) if _package(definition) == package}


def all_steps(pipeline: Any) -> list[Any]:
    """`pipeline` and every transform inside it, in the order in which they are written."""
    is_from_library = names_in("torchvision", pipeline) or names_in("albumentations", pipeline)
    if is_from_library and hasattr(pipeline, "transforms"):
        children = pipeline.transforms
    elif "Module" in names_in("torch", pipeline):
        children = pipeline.children()
    else:
        children = ()
    return [pipeline, *(step for child in children for step in all_steps(child))]


def is_builtin(package: str, step: Any) -> bool:
    """Whether `step` runs only the code of `package`. Of other code we know neither what it draws nor what it gives."""
    definition = _definitions(step)[0]
    if _package(definition) == "torch":
        return definition.__name__ in ("Sequential", "ModuleList")
    return _package(definition) == package and definition.__name__ != "Lambda"


def is_plain_transform(step: Any) -> bool:
    """Whether a builtin step is one whose name tells all that it does. The presets of models also normalise."""
    module = _definitions(step)[0].__module__
    return module.startswith(("torch.", "torchvision.transforms.")) and not module.endswith("._presets")
