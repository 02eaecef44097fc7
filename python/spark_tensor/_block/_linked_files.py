"""The Parquet files that a spool has left its tensors in. Java's class of this name links them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spark_tensor._tensor._arrays import Array


class LinkedFiles:
    """Keeps the files mapped. A place has its file's number above bit 32, and its offset below."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._contents = []
        for path in paths:
            with pa.memory_map(path) as file:
                self._contents.append(file.read_buffer())
        starts = np.array([each.address for each in self._contents], np.int64)
        self._shifts = starts - (np.arange(len(starts), dtype=np.int64) << 32)

    def addresses(self, places: Array) -> Array:
        found: Array = self._shifts.take(places >> 32)
        found += places
        return found
