"""Runs the transforms of other libraries on records, with the same result each time."""

from .augment import Augment, for_gray_records

__all__ = ["Augment", "for_gray_records"]
