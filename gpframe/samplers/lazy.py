"""An array that xarray reads as it would one in a file: when it is first needed."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing

from gpframe.foundation.linalg import Array


class _Computed(BackendArray):
    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...]) -> None:
        self.compute, self.shape, self.dtype = compute, shape, np.dtype(float)
        self.values: Array | None = None

    def __getitem__(self, key: Any) -> Array:
        if self.values is None:
            self.values = self.compute()
        support, read = indexing.IndexingSupport.BASIC, self.values.__getitem__
        return np.array(indexing.explicit_indexing_adapter(key, self.shape, support, read))

    def __deepcopy__(self, memo: Any) -> "_Computed":
        return self  # so that ArviZ's copies share the one computation


def lazy_array(compute: Callable[[], Array], shape: tuple[int, ...]) -> Any:
    lazy: Any = indexing.LazilyIndexedArray(_Computed(compute, shape))
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))
