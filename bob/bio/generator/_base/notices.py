"""Warnings that would otherwise come for every file."""

import functools
import warnings


@functools.cache
def warn_once(message: str) -> None:
    """Warn once in each process. Python's own memory of warnings is lost whenever a library changes the filters."""
    warnings.warn(message, stacklevel=2)
