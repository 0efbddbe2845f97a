"""The order for each value of `shuffle`."""

from typing import Any

import numpy as np

from .._base.checks import one_of
from .balanced import Balanced, BalancedOrder
from .base import Order
from .by_record import ListedRecords
from .mixed import MixedOrder
from .sequential import ListedOrder, ShuffledFilesOrder
from .uniform import UniformOrder
from .within import WithinOrder

# For each value: the order of files with many records, and the one that it comes to where each file is one record.
_ORDERS: dict[bool | str, tuple[Order, Order]] = {
    False: (ListedOrder(), ListedRecords()),
    True: (MixedOrder(), UniformOrder()),
    "files": (ShuffledFilesOrder(), UniformOrder()),
    "within": (WithinOrder(), ListedRecords()),
    "mixed": (MixedOrder(), UniformOrder()),
    "uniform": (UniformOrder(), UniformOrder()),
}


def order_for(shuffle: Any, one_record_per_file: bool) -> Order:
    """An `Order` stands for itself, so a new one can be tried before it has a name here."""
    if isinstance(shuffle, type) and issubclass(shuffle, Order | Balanced):
        raise ValueError(f"shuffle is the class {shuffle.__name__}. Pass an instance of it: {shuffle.__name__}().")
    if isinstance(shuffle, Order):
        if not hasattr(shuffle, "name"):
            raise ValueError(f"{type(shuffle).__name__} needs a name, by which a saved state tells it from others.")
        return shuffle
    if isinstance(shuffle, Balanced):
        return BalancedOrder(shuffle)
    if isinstance(shuffle, np.bool_):
        shuffle = bool(shuffle)
    one_of("shuffle", shuffle, (*_ORDERS, Balanced()))
    for_many_records, for_one_record = _ORDERS[shuffle]
    return for_one_record if one_record_per_file else for_many_records
