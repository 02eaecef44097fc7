"""Reads all rows of a block with no copy, for a caller that owns the block's memory."""

import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import Block
from spark_tensor._block._gather import RowSelection, shapes_of
from spark_tensor._tensor import _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._ragged import Ragged


class BlockView(RowSelection):
    """Selects a whole block, and gives writable views of it. The block must pass `can_view`."""

    def __init__(self, block: Block, memory: Array) -> None:
        self.rows = block.rows
        self._columns, self._memory = block.columns, memory

    def dense_bytes(self, name: str) -> int | None:
        dense = self._columns[name].dense
        return None if dense is None else dense.nbytes

    def dense(self, name: str, out: Array | None = None) -> Array:
        stored = self._columns[name]
        assert stored.dense is not None and stored.dtype is not None
        return (
            self._writable(stored.dense)
            .view(stored.dtype)
            .reshape(self.rows, *(stored.shape or ()))
        )

    def plain(self, name: str) -> pa.Array:
        stored = self._columns[name]
        return stored.array if stored.array.type == stored.type else stored.array.cast(stored.type)

    def tensors(self, name: str) -> Ragged:
        stored = self._columns[name]
        if stored.dense is not None:
            return _ragged.of_stacked(self.dense(name))
        assert stored.dtype is not None
        values = self._writable(_blocks.data(stored.array)).view(stored.dtype)
        offsets = _blocks.offsets(stored.array) // stored.dtype.itemsize
        return _ragged.trusted(values, offsets, shapes_of(stored, stored.array))

    def _writable(self, part: Array) -> Array:
        """Returns the same bytes as a view of the caller's memory, since Arrow's are read-only."""
        start = part.ctypes.data - self._memory.ctypes.data if part.size else 0
        return self._memory[start : start + part.size]


def can_view(block: Block, tensors: list[str]) -> bool:
    """Tells whether the `tensors` columns have no nulls, and vary in one axis at most."""
    return all(
        each.shape is not None
        and not each.array.null_count
        and not pa.types.is_struct(each.array.type)
        for each in map(block.columns.__getitem__, tensors)
    )
