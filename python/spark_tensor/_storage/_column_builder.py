"""Joins the pieces of a column as they are decoded, so that no piece is kept or copied twice."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _cells, _ragged
from spark_tensor._tensor._ragged import Ragged

_BYTES = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


class _Bytes:
    """Takes its expected size at once, which spares most page faults. Unused pages cost nothing."""

    def __init__(self, expected: int) -> None:
        self._expected, self._size = expected, 0
        self._memory = np.empty(0, np.uint8)

    def add(self, data: Any) -> None:
        more = np.frombuffer(data, np.uint8)
        start, self._size = self._size, self._size + len(more)
        if not start:
            self._memory = np.empty(max(self._size, self._expected), np.uint8)
        elif self._size > len(self._memory):
            # The allocator seldom has to copy what is large.
            self._memory.resize(self._size + self._size // 8, refcheck=False)
        self._memory[start : self._size] = more

    def finish(self) -> _arrays.Array:
        return self._memory[: self._size]


def tensors(pieces: Iterable[Ragged | int], size: int) -> Ragged | int:
    """Joins pieces of about `size` bytes in all. There and in the result, a number stands for so many
    nulls of no known dtype.
    """
    values, layouts, empty = _Bytes(size), [], np.empty(0, np.uint8)
    dtype = hinted = None
    for piece in pieces:
        if isinstance(piece, int) or not _ragged.present(piece).any():
            count, hinted = (piece, hinted) if isinstance(piece, int) else (len(piece), piece.dtype)
            layouts.append(_ragged.nulls(count, empty.dtype, rank=0))
            continue
        if dtype is not None and dtype != piece.dtype:
            raise _cells.two_dtypes(dtype, piece.dtype)
        dtype = piece.dtype
        values.add(_arrays.raw(piece.values))
        layouts.append(_ragged.trusted(empty, piece.offsets, piece.shapes))
    dtype = hinted if dtype is None else dtype
    if dtype is None:
        return sum(map(len, layouts))
    rows = _ragged.joined(layouts)
    return _ragged.trusted(values.finish().view(dtype), rows.offsets, rows.shapes)


def array(kind: pa.DataType, pieces: Iterable[pa.Array], size: int) -> pa.Array:
    """Joins pieces. Text and lists get 64-bit offsets if they outgrow those of their type."""
    builder = _Builder(kind, size)
    for piece in pieces:
        builder.add(piece)
    return builder.finish()


class _Builder:
    def __init__(self, kind: pa.DataType, size: int) -> None:
        self._kind, self._rows = kind, 0
        self._is_bytes = kind in _BYTES or kind in _BYTES.values()
        self._is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind)
        self._is_nested = pa.types.is_struct(kind) or pa.types.is_fixed_size_list(kind)
        self._is_fixed = kind.num_buffers == 2 and not kind.num_fields and kind != pa.bool_()
        self._is_large = kind in _BYTES.values() or pa.types.is_large_list(kind)
        fields = kind.num_fields if self._is_list or self._is_nested else 0
        self._children = [_Builder(kind.field(i).type, size // fields) for i in range(fields)]
        self._data = _Bytes(size)
        self._lengths: list[_arrays.Array] = []
        self._nulls: list[_arrays.Array] = []
        self._others: list[pa.Array] = []
        """The pieces of the types that are seldom large: booleans, nulls and maps."""

    def add(self, piece: pa.Array) -> None:
        if not (self._is_bytes or self._is_list or self._is_nested or self._is_fixed):
            self._others.append(piece)
            return
        if not len(piece):
            return
        if piece.null_count:
            self._nulls.append(self._rows + np.flatnonzero(piece.is_null().to_numpy(False)))
        self._rows += len(piece)
        first, last, buffers = piece.offset, piece.offset + len(piece), piece.buffers()
        if self._is_bytes or self._is_list:
            ends = np.frombuffer(buffers[1], np.int64 if self._is_large else np.int32, last + 1)
            self._lengths.append(np.diff(ends[first:]))
            first, last = int(ends[first]), int(ends[last])
        if self._is_bytes:
            self._data.add(memoryview(buffers[2] or b"")[first:last])
        elif self._is_fixed:
            width = self._kind.bit_width // 8
            self._data.add(memoryview(buffers[1])[first * width : last * width])
        elif pa.types.is_struct(self._kind):
            for i, child in enumerate(self._children):
                child.add(piece.field(i))
        else:
            size = 1 if self._is_list else self._kind.list_size
            self._children[0].add(piece.values[first * size : last * size])

    def finish(self) -> pa.Array:
        if not self._rows:
            return pa.concat_arrays(self._others or [pa.array([], self._kind)])
        kind, children = self._kind, [child.finish() for child in self._children]
        buffers: list[Any] = [None]
        if self._nulls:
            valid = np.ones(self._rows, bool)
            valid[np.concatenate(self._nulls)] = False
            buffers[0] = pa.py_buffer(np.packbits(valid, bitorder="little"))
        if self._lengths:
            ends = _ragged.offsets_of(np.concatenate(self._lengths))
            is_large = self._is_large or ends[-1] >= 2**31
            buffers.append(pa.py_buffer(ends if is_large else ends.astype(np.int32)))
            if self._is_list:
                kind = (pa.large_list if is_large else pa.list_)(children[0].type)
            elif is_large:
                kind = _BYTES.get(kind, kind)
        elif pa.types.is_struct(kind):
            kind = pa.struct([f.with_type(c.type) for f, c in zip(kind, children, strict=True)])
        elif children:
            kind = pa.list_(children[0].type, kind.list_size)
        if self._is_bytes or self._is_fixed:
            buffers.append(pa.py_buffer(self._data.finish()))
        return pa.Array.from_buffers(kind, self._rows, buffers, children=children or None)
