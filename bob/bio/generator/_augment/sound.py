"""The adapter for audiomentations, whose transforms take samples and their rate."""

from typing import Any

import numpy as np

from .seeding import ALL_GENERATORS
from .steps import names_in


def is_for_sound(transforms: Any) -> bool:
    return bool(names_in("audiomentations", transforms) & {"BaseCompose", "BaseTransform"})


class AudiomentationsAdapter:
    """That library draws from the global generators. `rate` is `None` until a stream has told it."""

    def __init__(self, transforms: Any, rate: int | None = None) -> None:
        self.transforms, self._rate = transforms, rate
        self.global_generators = ALL_GENERATORS

    def apply(self, picture: Any, layout: str, rng: np.random.Generator) -> Any:
        if self._rate is None:
            raise TypeError(
                "audiomentations needs the sample rate, which Augment knows only where LoadAudio is the load_data. "
                "Give it in a function: Augment(lambda samples: transforms(samples, 16000), axes='whole')."
            )
        self.global_generators.seed(rng)
        if picture.ndim == 1:
            return self._run(picture)
        # These are a file's windows. The library would take them for channels.
        return np.stack([self._run(window) for window in picture])

    def _run(self, samples: Any) -> Any:
        # A record from a cache is read-only, and some transforms work in place.
        return np.asarray(self.transforms(samples.copy(), self._rate), np.float32)
