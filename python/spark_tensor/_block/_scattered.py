"""Copies rows out of many blocks in one call, whatever the number of blocks.

NumPy and Arrow take from one array at a time, and a shuffled batch has a few rows of each of
hundreds of blocks. So the memory that the blocks lie in is viewed as one array, and rows are taken
by their addresses. Only the rows' own bytes are read. The caller keeps the blocks alive, and gives
each row as an `index` among the blocks and a row number in that block.
"""

import math
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._block import _blocks
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import offsets_of

# NumPy takes smaller pieces of rows more slowly than it indexes whole rows.
_LEAST_PIECE = 1024
# Arrow copies such rows faster than NumPy indexes them, and into memory that it reuses.
_LEAST_JOINED = 128
# From this size on, a row is copied fastest in one piece, whatever that takes.
_LARGE_ROW = 32 << 10
# What is copied twice goes in parts of this size, which stay in the processor's cache.
_PART = 256 << 10
# NumPy keeps the GIL while it indexes fewer items.
_LEAST_ITEMS = 512

# glibc gives the memory of a group's temporary arrays back to the system, and the next group then
# pays more for page faults than for its arithmetic. It keeps twice the largest block that it has seen
# freed, so it is shown one. No page of that is touched.
np.empty(8 << 20, np.uint8)


def fresh(size: int) -> Array:
    """Allocates bytes from Arrow, which reuses freed memory and so spares page faults."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


def fixed(bases: Array, index: Array, rows: Array, width: int, out: Array | None = None) -> Array:
    """Returns the bytes of rows of one width. `bases` has the address of each block's first row."""
    if not len(rows) * width:
        return fresh(0) if out is None else out
    if not (lowest := int(bases.min())):  # A block with no such buffer has no row here either.
        return fixed(np.where(bases == 0, bases.max(), bases), index, rows, width, out)
    # The memory is a matrix of the largest pieces that all rows are made of.
    offsets = bases - lowest
    piece = math.gcd(width, int(np.gcd.reduce(offsets)))
    if piece == width or (piece >= _LEAST_PIECE and width < _LARGE_ROW):
        each = width // piece
        places = (offsets // piece).take(index, mode="clip")
        places += rows if each == 1 else rows * each
        size = int(places.max()) * piece + width
        if out is None and width < _LEAST_JOINED:
            return np.asarray(_matrix(lowest, size, width).take(places, 0, mode="clip").ravel())
        target = fresh(len(rows) * width) if out is None else out
        # NumPy would copy a result that lies between the blocks twice more, for fear of an overlap.
        if not lowest < target.ctypes.data < lowest + size:
            chosen = places if each == 1 else np.add.outer(places, np.arange(each)).ravel()
            _matrix(lowest, size, piece).take(chosen, 0, target.reshape(-1, piece), "clip")
            return target
    return at_addresses(lowest, offsets[index] + rows * np.int64(width), width, out)


def _matrix(address: int, size: int, width: int) -> Array:
    return np.ndarray((size // width, width), np.uint8, pa.foreign_buffer(address, size))


def at_addresses(lowest: int, starts: Array, width: int, out: Array | None) -> Array:
    """Copies rows that start at any bytes after an address."""
    if out is None and width >= _LEAST_JOINED:
        return np.frombuffer(_joined(lowest, starts, starts + width, width), np.uint8)
    count = int(starts.max()) + 1
    memory = np.frombuffer(pa.foreign_buffer(lowest, count - 1 + width), np.uint8)
    if out is not None and width >= _LARGE_ROW:
        for row, start in zip(out.reshape(-1, width), starts.tolist(), strict=True):
            row[:] = memory[start : start + width]
        return out
    items: Array = np.ndarray((count,), f"V{width}", memory, strides=(1,))
    if out is None:
        return np.asarray(items[starts].view(np.uint8))
    for at in range(0, len(starts), step := max(_LEAST_ITEMS, _PART // width)):
        out.view(items.dtype)[at : at + step] = items[starts[at : at + step]]
    return out


def can_take(kind: pa.DataType) -> bool:
    """Tells whether `take` knows the layout of a type."""
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_dictionary(kind):
        return False
    if pa.types.is_struct(kind) or pa.types.is_fixed_size_list(kind) or _is_list(kind):
        return all(can_take(kind.field(i).type) for i in range(kind.num_fields))
    return bool(pa.types.is_null(kind) or _is_binary(kind) or _width(kind))


def take(kind: pa.DataType, buffers: Iterator[Array], index: Array, rows: Array) -> pa.Array:
    """Returns rows of arrays of one type, none of which is a slice.

    For each of the type's buffers, in the order of `Array.buffers`, `buffers` gives its address in
    every block, or 0 where it is absent.
    """
    return _take(kind, next(buffers), buffers, index, rows)


def _take(
    kind: pa.DataType, bitmaps: Array, buffers: Iterator[Array], index: Array, rows: Array
) -> pa.Array:
    if pa.types.is_null(kind) or not len(rows):
        for _ in pa.nulls(0, kind).buffers()[1:]:
            next(buffers)
        return pa.nulls(len(rows), kind)
    own, children = [_validity(bitmaps, index, rows)], None
    if pa.types.is_struct(kind):
        children = [take(field.type, buffers, index, rows) for field in kind]
    elif pa.types.is_fixed_size_list(kind):
        lengths = np.full(len(rows), kind.list_size)
        children = [_elements(kind.value_type, buffers, index, rows * kind.list_size, lengths)]
    elif _is_binary(kind) or _is_list(kind):
        dtype, bases = np.dtype(_blocks.offset_dtype(kind)), next(buffers)
        starts, ends = (
            fixed(bases, index, each, dtype.itemsize).view(dtype).astype(np.int64, copy=False)
            for each in (rows, rows + 1)
        )
        lengths = ends - starts
        offsets = offsets_of(lengths)
        if offsets[-1] > np.iinfo(dtype).max:
            raise TensorError("A batch of it would pass 2 GiB. Use smaller batches.")
        own.append(pa.py_buffer(offsets.astype(dtype, copy=False)))
        if _is_binary(kind):
            own.append(_ranges(next(buffers).take(index) + starts, lengths))
        else:
            children = [_elements(kind.field(0).type, buffers, index, starts, lengths)]
    else:
        own.append(pa.py_buffer(fixed(next(buffers), index, rows, _width(kind))))
    return pa.Array.from_buffers(kind, len(rows), own, children=children)


def _elements(
    kind: pa.DataType, buffers: Iterator[Array], index: Array, starts: Array, lengths: Array
) -> pa.Array:
    """Returns the elements of some lists. Numbers with no nulls are copied a list at a time."""
    bitmaps, width, offsets = next(buffers), _width(kind), offsets_of(lengths)
    if width and not bitmaps.any():
        data = _ranges(next(buffers).take(index) + starts * width, lengths * width)
        return pa.Array.from_buffers(kind, int(offsets[-1]), [None, data])
    elements = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
    return _take(kind, bitmaps, buffers, index.repeat(lengths), elements)


def _ranges(addresses: Array, lengths: Array) -> pa.Buffer:
    """Returns ranges of memory end to end."""
    filled = np.flatnonzero(lengths)
    if not len(filled):
        return pa.allocate_buffer(0)
    addresses, lengths = addresses.take(filled), lengths.take(filled)
    starts = addresses - (lowest := int(addresses.min()))
    return _joined(lowest, starts, starts + lengths, int(lengths.sum()) // len(filled))


def _joined(lowest: int, starts: Array, ends: Array, mean: int) -> pa.Buffer:
    """Copies ranges after an address. Each is every second value of one binary array."""
    count = 2 * len(starts) + 1
    offsets = np.empty(count + 1, np.int64)
    offsets[1:-1:2], offsets[2:-1:2] = starts, ends
    # Arrow reserves the result by the mean length, which it reads from the outer offsets.
    offsets[0], offsets[-1] = 0, (mean + 1) * count
    memory = pa.foreign_buffer(lowest, max(int(ends.max()), int(offsets[-1])))
    values = pa.Array.from_buffers(pa.large_binary(), count, [None, pa.py_buffer(offsets), memory])
    return pc.take(values, np.arange(1, count, 2), boundscheck=False).buffers()[2]


def _validity(bitmaps: Array, index: Array, rows: Array) -> pa.Buffer | None:
    if not bitmaps.any():
        return None
    valid, marked = np.ones(len(rows), np.uint8), np.flatnonzero(bitmaps.take(index))
    valid[marked] = fixed(bitmaps, index[marked], rows[marked] >> 3, 1) >> (rows[marked] & 7) & 1
    return pa.py_buffer(np.packbits(valid, bitorder="little"))


def _width(kind: pa.DataType) -> int:
    """Returns the bytes of a value, or 0 unless all values have the same whole number."""
    return int(kind.bit_width // 8) if _blocks.is_fixed(kind) else 0


def _is_binary(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_map(kind))
