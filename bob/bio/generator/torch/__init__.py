"""The adapter for PyTorch."""

from .._base.errors import needs_extra

with needs_extra("torch", "torch"):
    from ._dataset import BioIterableDataset
    from ._map_dataset import BioDataset

__all__ = ["BioDataset", "BioIterableDataset"]

BioDataset.__module__ = BioIterableDataset.__module__ = __name__
