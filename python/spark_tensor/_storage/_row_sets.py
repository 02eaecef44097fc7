"""Sets of a block's rows, as Roaring bitmaps. Only views need that library, so it loads late."""

import array
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from spark_tensor._tensor._arrays import Array

if TYPE_CHECKING:
    from pyroaring import BitMap, BitMap64

# Listing so many rows of a set takes as long as one more call does.
_GAP = 16384


def of(rows: Array) -> "BitMap":
    from pyroaring import BitMap

    return BitMap(array.array("I", rows.astype(np.uint32, copy=False).tobytes()))


def every(count: int) -> "BitMap":
    from pyroaring import BitMap

    return BitMap(range(count))


def without(deleted: "BitMap64", first: int, count: int) -> "BitMap | None":
    """Returns what is kept of `count` rows from a file's row `first`; None if that is all of them."""
    own = deleted & type(deleted)(range(first, first + count))
    return every(count) - of(np.frombuffer(own.to_array(), np.int64) - first) if own else None


def between(kept: "BitMap | None", start: int, end: int) -> Array:
    """Lists the rows at one or more neighbouring positions of a set. None is the set of all rows."""
    if kept is None:
        return np.arange(start, end, dtype=np.int32)
    # A slice of the set would take fifty times as long.
    inside = kept & type(kept)(range(kept[start], kept[end - 1] + 1))
    return np.frombuffer(inside.to_array(), np.int32)


def at(kept: "BitMap | None", positions: Array) -> Array:
    """Returns the rows at ascending positions of a set."""
    if kept is None:
        return positions.astype(np.int32)
    rows = np.empty(len(positions), np.int32)
    for near in clusters(positions):
        own = positions[near]
        between(kept, int(own[0]), int(own[-1]) + 1).take(own - own[0], 0, rows[near], "clip")
    return rows


def clusters(numbers: Array, reach: int = 0) -> Iterator[slice]:
    """Cuts ascending numbers at their wide gaps. Each number stands for `reach` more after it."""
    cuts = np.flatnonzero(np.diff(numbers) > _GAP + reach) + 1
    return itertools.starmap(slice, itertools.pairwise([0, *cuts.tolist(), len(numbers)]))
