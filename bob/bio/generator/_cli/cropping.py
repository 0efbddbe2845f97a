"""The options --size and --crop."""

import dataclasses
from typing import Any

from .._readers.loader import Loader


def with_size_and_crop(loader: Any, size: tuple[int, int] | None, crop: str | None) -> Loader:
    if not isinstance(loader, Loader):
        raise ValueError("--size cannot change the config's own load_data. Scale the data there.")
    return dataclasses.replace(loader, size=size)
