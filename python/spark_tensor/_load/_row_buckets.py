"""Reads the length of each row of a view, and keeps which bucket of an element budget it is in."""

import functools
import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import Block, BlockColumn
from spark_tensor._order._batching import ElementBudget
from spark_tensor._storage._block_index import digest
from spark_tensor._storage._cache import Fetched, with_checksum
from spark_tensor._storage._files import _retries
from spark_tensor._storage._store import BlockStore
from spark_tensor._tensor import _lists
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError
from spark_tensor._view._view import View

_LENGTH = np.dtype("<u4")


def of(view: View, budget: ElementBudget) -> list[Array]:
    """Returns for each slot the number of each position's bucket, among `budget.all_buckets()`."""
    (field,) = (each for each in view.store.index.fields if each.name == budget.column)
    if not field.is_numeric:
        raise TensorError(
            f'Column "{field.name}" has no elements to count. Give the budget a column of tensors '
            "or arrays."
        )
    buckets, spec = budget.all_buckets(), field.spec
    dtype = np.min_scalar_type(len(buckets))

    def numbered(lengths: Array) -> Array:
        if (longest := int(lengths.max()) * (view.length or 1)) > budget.elements:
            raise budget.refusal(longest, "A padded sequence" if view.length else "A row")
        # A row has the first bucket that holds it, or that holds its whole sequence.
        return (buckets // (view.length or 1)).searchsorted(lengths).astype(dtype)

    if spec and spec.kind == "fixed" and spec.shape is not None and None not in spec.shape:
        length = np.array([math.prod(each or 0 for each in spec.shape)])
        return [np.broadcast_to(numbered(length), count) for count in view.counts.tolist()]
    if view.sequences is None:
        return list(map(numbered, _lengths(view, field)))
    return list(map(numbered, _longest_rows(view, field)))


def _longest_rows(view: View, field: Field) -> Iterator[Array]:
    """Gives for each slot of a view of sequences the length of each one's longest row."""
    assert view.sequences is not None
    parent, length = view.sequences.parent, view.sequences.length
    rows = np.concatenate([np.empty(0, _LENGTH), *_lengths(parent, field)])
    for slot, own in enumerate(parent.blocks.searchsorted(view.blocks).tolist()):
        firsts = parent.kept_rows(own).searchsorted(view.kept_rows(slot))
        longest, covered = rows[parent.starts[own] :][: firsts[-1] + length], 1
        while covered < length:
            step = min(covered, length - covered)
            longest, covered = np.maximum(longest[:-step], longest[step:]), covered + step
        yield longest.take(firsts)


def _lengths(view: View, field: Field) -> Iterator[Array]:
    """Gives for each slot the elements in each kept row."""
    reader = _LengthReader(view.store, field)
    slots, step = range(len(view.kept)), view.store.fetchers

    def read(slot: int) -> Array:
        return reader.lengths(int(view.blocks[slot])).take(view.kept_rows(slot))

    try:
        for first in slots[:: 4 * step]:
            yield from _retries.in_parallel(read, slots[first : first + 4 * step], step)
    finally:
        view.store.release_blocks()


class _LengthReader:
    """Measures all stored rows of a block. Unless that lies in place, the result goes to the cache,
    where a machine's other ranks and later runs find it.
    """

    def __init__(self, store: BlockStore, field: Field) -> None:
        self._store, self._field = store, field
        self._narrow = store.select([field.name]).index
        # Where the column is most of the data, the epoch can use the blocks that are decoded here.
        self._keeps_blocks = store.index.in_place or (
            store.bytes < min(store.cache.limit, 2 * int(self._narrow.footprints.sum()))
        )

    def lengths(self, number: int) -> Array:
        if self._narrow.in_place:
            return self._measured(number)
        found = self._store.cache.get(
            digest(f"lengths of {self._field.name} in {self._narrow.key(number)}".encode()),
            int(self._narrow.rows[number]) * _LENGTH.itemsize,
            functools.partial(self._fetch, number),
            None,
        )
        return self._measured(number) if found is None else np.frombuffer(found.buffer, _LENGTH)

    def _fetch(self, number: int) -> Fetched:
        return with_checksum([pa.py_buffer(self._measured(number))])

    def _measured(self, number: int) -> Array:
        index, name = self._narrow, self._field.name
        block = self._store.fetch(number, urgent=False) if self._keeps_blocks else None
        if block is None:
            with index.folder.naming(index.name(number)):
                block = Block(_blocks.joined(index.fetch(number)[0]), [name])
        lengths = _elements(block.columns[name], self._field)
        lengths = np.where(_lists.valid(block.columns[name].array), lengths, 0)
        return np.asarray(lengths.astype(np.int64).clip(0, np.iinfo(_LENGTH).max).astype(_LENGTH))


def _elements(column: BlockColumn, field: Field) -> Array:
    """Returns the elements in each row that is not null, without touching any."""
    array, rows = column.array, np.arange(len(column.array) + 1)
    if field.is_vector:
        _, size, _, values = array.flatten()
        return np.asarray(pc.coalesce(size, pc.list_value_length(values)).fill_null(0))
    if field.spec is None:
        while _lists.is_list(array.type):
            is_fixed = pa.types.is_fixed_size_list(array.type)
            rows = rows * array.type.list_size if is_fixed else _blocks.offsets(array).take(rows)
            array = array.values
        return np.diff(rows)
    if pa.types.is_struct(array.type):
        shapes = array.field("shape")
        bounds, axes = _blocks.offsets(shapes), np.append(shapes.values.to_numpy(), 1)
        products = np.multiply.reduceat(axes.astype(np.int64), bounds)[:-1]
        return np.where(np.diff(bounds), products, 1)
    assert column.dtype is not None
    width = column.width or (array.type.bit_width // 8 if _blocks.is_fixed(array.type) else None)
    ends = None if width is None else rows * width
    return np.diff(_blocks.offsets(array) if ends is None else ends) // column.dtype.itemsize
