"""Calls a user's function as a test needs it. torch is used if the program has imported it, and never imported."""

import contextlib
import inspect
import itertools
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from .._base.nested import Array, map_leaves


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
        elif self._torch is not None and inspect.isfunction(function):
            # In `lambda data: model.embed(data)`, only the model's parts are run as modules.
            variables = inspect.getclosurevars(function)
            for value in (*variables.nonlocals.values(), *variables.globals.values()):
                if isinstance(value, self._torch.nn.Module):
                    self._set_to_eval(value)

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
        """For the first call. In `lambda data: self.model(data / 255)`, only running it shows the module."""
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
