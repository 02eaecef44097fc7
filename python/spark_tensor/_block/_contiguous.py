"""Blocks as their bare buffers, in messages to and from the JVM. See Java's ContiguousBlock."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._gather import RowSelection
from spark_tensor._tensor import _arrays, _columns, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Numbers, Stacked, Tensors
from spark_tensor._tensor._ragged import Ragged

# For each column, the code of its dtype and then its rows' shape, with -1 for an axis that varies.
Forms: TypeAlias = tuple[tuple[int, ...], ...]

_CODES = {name: code for code, name in enumerate(_arrays.DTYPES)}


class ContiguousBlock(RowSelection):
    """Selects all rows of a message, as views of its buffers."""

    def __init__(self, names: Sequence[str], rows: int, forms: Forms, buffers: list[Array]) -> None:
        self.rows = rows
        self._stacked: dict[str, Array] = {}
        self._ragged: dict[str, Ragged] = {}
        each = iter(buffers)
        for name, (code, *shape) in zip(names, forms, strict=True):
            dtype = _arrays.dtype_of(_arrays.DTYPES[code])
            if -1 not in shape:
                self._stacked[name] = np.ndarray((rows, *shape), dtype, next(each))
                continue
            # The JVM minds only the low half of an offset.
            offsets = next(each).view(np.int32)[::2].astype(np.int64) // dtype.itemsize
            shapes = np.full((self.rows, len(shape)), shape, np.int64)
            shapes[:, shape.index(-1)] = (offsets[1:] - offsets[:-1]) // -math.prod(shape)
            self._ragged[name] = _ragged.trusted(next(each).view(dtype), offsets, shapes)

    def dense_bytes(self, name: str) -> int | None:
        return self._stacked[name].nbytes if name in self._stacked else None

    def dense(self, name: str, out: Array | None = None) -> Array:
        return self._stacked[name]

    def plain(self, name: str) -> pa.Array:
        return pa.array(self._stacked[name])

    def tensors(self, name: str) -> Ragged:
        if name in self._stacked:
            return _ragged.of_stacked(self._stacked[name])
        return self._ragged[name]


def message(columns: Sequence[Column]) -> tuple[Forms, list[Array]] | None:
    """Returns the forms and views of the columns, or None if one of them needs a block's file."""
    forms, buffers = [], []
    for column in map(_columns.densified, columns):
        if isinstance(column, Numbers):
            values, shape = column.dense, []
            # A view as bool may hold other bytes than 0 and 1.
            values = values.view(np.uint8) != 0 if values.dtype == bool else values
        elif isinstance(column, Stacked) and 0 < column.dense[:1].nbytes <= _blocks.WIDEST:
            values, shape = column.dense, list(column.dense.shape[1:])
        elif (
            isinstance(column, Tensors)
            and column.kind == "ragged"
            and (shape := _pattern(column.rows))
        ):
            values = column.rows.values
            buffers.append(
                _arrays.raw(column.rows.offsets.astype(np.int64, copy=False) * values.itemsize)
            )
        else:
            return None
        forms.append((_CODES[_arrays.name_of(values.dtype)], *shape))
        buffers.append(_arrays.raw(values))
    return tuple(forms), buffers


def _pattern(rows: Ragged) -> list[int]:
    """Returns the rows' shape, with -1 for the one axis that may vary. It is empty if there is none."""
    if not rows.shapes.size or rows.shapes.min() < 0:
        return []
    shape = _blocks.common_shape(rows.shapes)
    shape = shape if -1 in shape else [-1, *shape[1:]]
    return shape if shape.count(-1) == 1 and 0 not in shape else []
