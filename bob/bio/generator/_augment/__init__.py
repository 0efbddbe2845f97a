"""Runs the transforms of other libraries on records, with the same result each time."""

from .augment import Augment, at_rate, for_records
from .loaded import axes_of_records

__all__ = ["Augment", "at_rate", "axes_of_records", "for_records"]
