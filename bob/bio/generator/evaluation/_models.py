"""Calls a user's function as a test needs it. torch is used if the program has imported it, and never imported."""

import contextlib
import functools
import inspect
import itertools
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._base.nested import Array, map_leaves

# Four steps lead from a partial to its method, to that one's object, to its dict of models, and to a model.
_MOST_STEPS, _MOST_MEMBERS = 4, 64


class Model:
    """Puts the torch modules that `function` runs in eval mode, until `close` restores them."""

    def __init__(self, function: Callable[[Any], Any], wants_tensors: bool) -> None:
        self._function, self._torch = function, sys.modules.get("torch")
        self._roots: list[Any] = []
        self._was_training: dict[Any, bool] = {}
        self._wants_tensors, self._device = wants_tensors, None
        self._may_hide_modules = self._torch is not None
        owner = getattr(function, "__self__", function)
        if self._torch is not None and isinstance(owner, self._torch.nn.Module):
            self._set_to_eval(owner)
            self._wants_tensors, self._may_hide_modules = True, False
            self._device = next((one.device for one in itertools.chain(owner.parameters(), owner.buffers())), None)
        elif self._torch is not None:
            # In `lambda data: self.model.embed(data)`, only the model's parts are run as modules.
            for module in _modules_near(function, self._torch.nn.Module):
                self._set_to_eval(module)

    def __call__(self, batch: Any) -> Any:
        if self._torch is None:
            return self._function(batch)
        with self._torch.no_grad(), self._finding_modules() if self._may_hide_modules else contextlib.nullcontext():
            return self._function(map_leaves(self._as_tensor, batch) if self._wants_tensors else batch)

    def close(self) -> None:
        # A module may do more in `train` than set its flag. Some of its parts may have been frozen in eval mode.
        for root in self._roots:
            root.train(self._was_training[root])
        for module, was_training in self._was_training.items():
            module.training = was_training

    def _set_to_eval(self, root: Any) -> None:
        if root not in self._was_training:
            self._roots.append(root)
            for module in root.modules():
                self._was_training.setdefault(module, module.training)
            root.eval()

    @contextlib.contextmanager
    def _finding_modules(self) -> Iterator[None]:
        """For the first call. Only running it shows the modules that lie further away."""
        torch: Any = self._torch
        thread, self._may_hide_modules = threading.get_ident(), False

        def before_forward(module: Any, _: Any) -> None:
            if not torch.compiler.is_compiling() and threading.get_ident() == thread:
                self._set_to_eval(module)

        with torch.nn.modules.module.register_module_forward_pre_hook(before_forward), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*global hooks on modules")
            yield

    def _as_tensor(self, array: Array) -> Any:
        torch: Any = self._torch
        return array.tolist() if array.dtype.hasobject else torch.from_numpy(array).to(self._device)


def _modules_near(value: Any, module_type: type, steps: int = _MOST_STEPS) -> Iterator[Any]:
    if isinstance(value, module_type):
        yield value
    elif steps:
        for other in itertools.islice(_reached_from(value), _MOST_MEMBERS):
            yield from _modules_near(other, module_type, steps - 1)


def _reached_from(value: Any) -> Iterable[Any]:
    if inspect.isfunction(value):
        with contextlib.suppress(ValueError):  # It encloses a variable that has no value yet.
            variables = inspect.getclosurevars(value)
            return *variables.nonlocals.values(), *variables.globals.values(), *(value.__defaults__ or ())
    if inspect.ismethod(value):
        return value.__self__, value.__func__
    if isinstance(value, functools.partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, dict):
        return list(itertools.islice(value.values(), _MOST_MEMBERS))
    if isinstance(value, list | tuple):
        return value
    return () if inspect.ismodule(value) or inspect.isclass(value) else list(getattr(value, "__dict__", {}).values())
