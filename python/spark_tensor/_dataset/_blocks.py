"""Blocks: Arrow IPC files of one record batch, in which tensors have no headers."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _lists
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError, in_column

# What the JVM has noted of each row, in columns after the user's.
ID, SIZE, ELEMENTS = (f"__spark_tensor_{name}" for name in ("id", "size", "elements"))
_DTYPE, _SHAPE, _OPAQUE = b"sparktensor.dtype", b"sparktensor.shape", b"sparktensor.opaque"


class Stored:
    """One column of a block. In a tensor's `shape`, -1 is an axis that varies."""

    def __init__(self, field: pa.Field, array: pa.Array) -> None:
        self.array = array
        metadata = field.metadata or {}
        self.dtype: _arrays.DType | None = None
        self.shape: tuple[int, ...] | None = None
        if _DTYPE in metadata:
            self.dtype = _arrays.dtype_of(metadata[_DTYPE].decode())
        if _SHAPE in metadata:
            self.shape = tuple(json.loads(metadata[_SHAPE]))
        elif _lists.is_number(array.type):
            self.dtype, self.shape = self.dtype or np.dtype(array.type.to_pandas_dtype()), ()
        self.type = _usual(field).type
        """That of the column in Spark's own Arrow batches, if it holds no tensors."""
        self.dense: Array | None = None
        """The bytes as [rows, width], if the rows have one shape and none is null."""
        if self.shape is not None and _is_fixed(array.type) and not array.null_count:
            width = array.type.bit_width // 8
            self.dense = _buffer(array, 1, np.uint8, len(array) * width).reshape(len(array), width)


class Block:
    def __init__(self, source: Any) -> None:
        """Takes a mapped file, or the bytes of one. It copies nothing."""
        batch = pa.ipc.open_file(source).get_batch(0)
        self.rows: int = batch.num_rows
        self.bytes: int = batch.get_total_buffer_size()
        self.columns: dict[str, Stored] = {}
        for field, array in zip(batch.schema, batch.columns, strict=True):
            with in_column(field.name):
                self.columns[field.name] = Stored(field, array)


def offsets(array: pa.Array) -> Array:
    """Returns where each row of bytes or each list starts, and where the last ends."""
    width = np.int64 if pa.types.is_large_binary(array.type) else np.int32
    return _buffer(array, 1, width, len(array) + 1)


def data(array: pa.Array) -> Array:
    """Returns the bytes of all rows of a binary array."""
    return _buffer(array, 2, np.uint8, int(offsets(array)[-1]))


def sizes(array: pa.Array, starts: Array, ends: Array) -> Any:
    """Returns the memory that each of some ranges of rows takes, as the JVM counts it."""
    if pa.types.is_struct(array.type):
        return sum(sizes(array.field(i), starts, ends) for i in range(array.type.num_fields))
    if pa.types.is_null(array.type):
        return 0
    if _is_fixed(array.type):
        return (ends - starts) * (array.type.bit_width // 8)
    bounds = offsets(array)
    first, last = bounds[starts].astype(np.int64), bounds[ends].astype(np.int64)
    inside = sizes(array.values, first, last) if array.type.num_fields else last - first
    return (ends - starts) * bounds.itemsize + inside


def _is_fixed(kind: pa.DataType) -> bool:
    return bool(kind.num_buffers == 2 and not kind.num_fields)


def _buffer(array: pa.Array, index: int, dtype: Any, count: int) -> Array:
    return np.frombuffer(array.buffers()[index] or b"", dtype, count)


def _usual(field: pa.Field) -> pa.Field:
    """A block keeps booleans as bytes."""
    metadata, kind = field.metadata or {}, field.type
    if _OPAQUE in metadata:
        raise TensorError(
            f"It holds {metadata[_OPAQUE].decode()}, which has no form in Python here. "
            "Cast it to a string, or leave it out."
        )
    if metadata.get(_DTYPE) == b"bool" and kind == pa.uint8():
        kind = pa.bool_()
    elif pa.types.is_map(kind):
        kind = pa.map_(_usual(kind.key_field), _usual(kind.item_field))
    elif pa.types.is_list(kind):
        kind = pa.list_(_usual(kind.value_field))
    elif pa.types.is_struct(kind):
        kind = pa.struct([_usual(each) for each in kind])
    return pa.field(field.name, kind, field.nullable)
