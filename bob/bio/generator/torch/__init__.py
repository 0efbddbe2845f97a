"""The adapter for PyTorch."""

from .._base.errors import needs_extra

with needs_extra("torch", "torch"):
    from ._dataset import BioIterableDataset

__all__ = ["BioIterableDataset"]

BioIterableDataset.__module__ = __name__
