"""Seeds the global random generators of Python, NumPy and torch, and puts their states back."""

import random
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

_LOW_32_BITS = 0xFFFFFFFF


def imported_torch() -> Any:
    """The module, or None if nobody has imported it or another thread is still at it."""
    torch = sys.modules.get("torch")
    return torch if hasattr(torch, "default_generator") and hasattr(torch, "set_num_threads") else None


def _torch_generator() -> Any:
    """The generator for the CPU, if torch is imported. `torch.manual_seed` would seed every GPU as well."""
    return getattr(imported_torch(), "default_generator", None)


@dataclass(frozen=True)
class GlobalGenerators:
    """The global generators that a transform may draw from. Each costs time, so the others are left alone."""

    python: bool = False
    numpy: bool = False
    torch: bool = False

    def seed(self, rng: np.random.Generator) -> None:
        # All three are Mersenne Twisters, and would give related numbers if they shared a seed.
        new_seed = rng.bit_generator.random_raw
        if self.python:
            random.seed(new_seed())
        if self.numpy:
            np.random.seed(new_seed() & _LOW_32_BITS)
        if self.torch:
            # The seed is drawn even without torch, so that what follows is the same in every process.
            seed, generator = new_seed(), _torch_generator()
            if generator is not None:
                generator.manual_seed(seed)

    def get_states(self) -> tuple[Any, Any, Any]:
        generator = _torch_generator() if self.torch else None
        return (
            random.getstate() if self.python else None,
            _numpy_state() if self.numpy else None,
            None if generator is None else generator.get_state(),
        )

    def set_states(self, states: tuple[Any, Any, Any]) -> None:
        python_state, numpy_state, torch_state = states
        if python_state is not None:
            random.setstate(python_state)
        if numpy_state is not None:
            np.random.set_state(numpy_state)
        if torch_state is not None:
            _torch_generator().set_state(torch_state)


def _numpy_state() -> Any:
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] == "MT19937":
        # NumPy reads the key back one number at a time, which is much faster from a list than from an array.
        state["state"]["key"] = state["state"]["key"].tolist()
    return state


ALL_GENERATORS = GlobalGenerators(python=True, numpy=True, torch=True)
