"""Runs the transforms of other libraries on records, with the same result each time."""

from .augment import Augment, for_records
from .loaded import axes_of_records

__all__ = ["Augment", "axes_of_records", "for_records"]
