"""Blocks: Arrow IPC files of one record batch, in which tensors have no headers."""

import ctypes
import functools
import io
import json
import math
import mmap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block._linked_files import LinkedFiles
from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import Kind

BlockArray = tuple[pa.Array, dict[bytes, str]]
"""A column as a block holds it, and its field's metadata."""

# A spool's metadata for each row, in columns after the user's.
ID, SIZE, ELEMENTS = (f"__spark_tensor_{name}" for name in ("id", "size", "elements"))
_DTYPE, _SHAPE, _OPAQUE = b"sparktensor.dtype", b"sparktensor.shape", b"sparktensor.opaque"
_LINKED = b"sparktensor.linked"
# Arrow counts a fixed value's bits in an int.
WIDEST = (2**31 - 1) // 8
_LARGE = {kind.id for kind in (pa.large_binary(), pa.large_string(), pa.large_list(pa.null()))}
_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Pages(NamedTuple):
    """The pages of a mapped column. Within each, the rows are `step` bytes apart."""

    step: int
    first_rows: list[int]


class BlockColumn:
    """One column of a block. In a tensor's `shape`, -1 is an axis that varies."""

    def __init__(self, field: pa.Field, array: pa.Array, links: LinkedFiles | None = None) -> None:
        self.array = array
        self.metadata = metadata = field.metadata or {}
        self.dtype: _arrays.DType | None = None
        self.shape: tuple[int, ...] | None = None
        if _DTYPE in metadata:
            self.dtype = _arrays.dtype_of(metadata[_DTYPE].decode())
        if _SHAPE in metadata:
            self.shape = tuple(json.loads(metadata[_SHAPE]))
        elif _lists.is_number(array.type):
            self.dtype, self.shape = self.dtype or np.dtype(array.type.to_pandas_dtype()), ()
        self.type = _usual(field).type
        """The column's type in Spark's own Arrow batches, if it holds no tensors."""
        self.width: int | None = None
        """The bytes of a row, if the rows have one shape and none is null."""
        self.dense: Array | None = None
        """The bytes of such rows as [rows, width], unless they are in a `region` or in `links`."""
        self.region: pa.Buffer | None = None
        """A part of a table's mapped file. `array` then has where each row starts in it, as int32."""
        self.pages = Pages(0, [])
        self.links = links if _LINKED in metadata else None
        """In a spool, the files that have the rows. `array` then has each one's place, as int64."""
        if self.links is not None and self.dtype is not None:
            self.width = math.prod(self.shape or ()) * self.dtype.itemsize
        elif self.shape is not None and is_fixed(array.type) and not array.null_count:
            self.width = width = array.type.bit_width // 8
            self.dense = _buffer(array, 1, np.uint8, len(array) * width).reshape(len(array), width)

    def map_rows(
        self,
        file: pa.Buffer,
        region: range,
        pages: Pages,
        dtype: _arrays.DType,
        shape: tuple[int, ...],
    ) -> None:
        """Turns a column of places into the tensors that lie at them."""
        self.region = pa.foreign_buffer(file.address + region.start, len(region), file)
        self.pages, self.dtype, self.shape, self.dense = pages, dtype, shape, None
        self.width = math.prod(shape) * dtype.itemsize

    def sizes(self, rows: Array) -> Any:
        """Returns the memory that each of some rows takes, or one number for all."""
        return sizes(self.array, rows, rows + 1) if self.width is None else self.width

    @functools.cached_property
    def form(self) -> str:
        """A key that is equal for columns whose rows can be copied in one call."""
        # Parquet and Arrow name a list's elements differently, and a table's blocks may have both.
        kind = str(self.array.type).replace("list<element:", "list<item:")
        return f"{kind} {self.dtype} {self.shape} {self.width} {self.pages.step}"

    @functools.cached_property
    def addresses(self) -> bytes:
        """The address of each of the array's buffers as an int64, or 0 for an empty one."""
        found = [each.address if each and each.size else 0 for each in self.array.buffers()]
        return np.array(found, np.int64).tobytes()


class SequenceRows(NamedTuple):
    """The rows of a block's sequences, each of which is `length` neighbours in `rows`."""

    length: int
    rows: Array
    """As int64, counted from the block's first row on through the `following` blocks."""
    following: "list[Block]"


class Block:
    def __init__(
        self,
        source: Any,
        names: list[str] | None = None,
        first: int = 0,
        links: LinkedFiles | None = None,
    ) -> None:
        """Takes a mapped file, or the bytes of one. It copies nothing."""
        batch = pa.ipc.open_file(source).get_batch(0)
        self.rows: int = batch.num_rows
        self.bytes: int = batch.get_total_buffer_size()
        self.first = first
        """The number of its first row in a dataset, which has no column of ids."""
        self.source = ""
        """In a dataset, its file or its part of one, for messages."""
        self.row_map: pa.Buffer | None = None
        """In a view, what each position stands for, as int32: a row, or a place in `sequences`."""
        self.sequences: SequenceRows | None = None
        self.mapping: pa.Buffer | None = None
        """In a dataset, its file's memory, unless it had to stay on the heap."""
        self.columns: dict[str, BlockColumn] = {}
        wanted = None if names is None else set(names)
        for field, array in zip(batch.schema, batch.columns, strict=True):
            if wanted is None or field.name in wanted:
                with in_column(field.name):
                    self.columns[field.name] = BlockColumn(field, array, links)
        self.bytes += self.rows * sum(
            each.width or 0 for each in self.columns.values() if each.links
        )

    def drop_pages(self) -> None:
        """Takes its mapped files out of this process's resident memory. They can still be read."""
        for mapped in (self.mapping, *(each.region for each in self.columns.values())):
            if mapped is not None:
                before = mapped.address % mmap.PAGESIZE
                _madvise(mapped.address - before, mapped.size + before, mmap.MADV_DONTNEED)

    @functools.cached_property
    def largest_row(self) -> int:
        """An upper bound on the bytes of a row."""
        varying = [each for each in self.columns.values() if each.width is None]
        rows = np.arange(self.rows if varying else 0)
        fixed = sum(each.width or 0 for each in self.columns.values())
        return int(fixed + sum(np.max(each.sizes(rows)) for each in varying))


def to_parts(columns: Mapping[str, BlockArray]) -> list[pa.Buffer]:
    """Returns a block's file in parts, of which the large ones are the columns' own memory."""
    schema = pa.schema([pa.field(n, a.type, metadata=notes) for n, (a, notes) in columns.items()])
    sink = _Parts()
    with pa.ipc.new_file(sink, schema) as writer:
        writer.write_batch(pa.record_batch([a for a, _ in columns.values()], schema=schema))
    return sink.parts


def joined(parts: list[pa.Buffer]) -> pa.Buffer:
    if len(parts) == 1:
        return parts[0]
    whole = pa.allocate_buffer(sum(map(len, parts)))
    with pa.FixedSizeBufferWriter(whole) as out:
        out.writelines(parts)
    return whole


def to_bytes(columns: Mapping[str, BlockArray]) -> pa.Buffer:
    return joined(to_parts(columns))


class _Parts(io.RawIOBase):
    def __init__(self) -> None:
        self.parts: list[pa.Buffer] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.parts.append(data if isinstance(data, pa.Buffer) else pa.py_buffer(bytes(data)))
        return len(data)


def of_plain(array: pa.Array) -> BlockArray:
    """Returns a column that holds no tensors as a block stores it, with its field's metadata."""
    return (array.cast(pa.uint8()), {_DTYPE: "bool"}) if array.type == pa.bool_() else (array, {})


def of_opaque(array: pa.Array, type_name: str) -> BlockArray:
    """Marks bytes in Spark's own form, for a type that Arrow lacks."""
    return array, {_OPAQUE: type_name}


def of_tensors(kind: Kind, rows: Ragged) -> BlockArray:
    """Lays rows out in the narrowest form that holds them."""
    real, notes = _ragged.present(rows), {_DTYPE: _arrays.name_of(rows.dtype)}
    validity = None if real.all() else pa.py_buffer(np.packbits(real, bitorder="little"))
    shapes = rows.shapes if validity is None else rows.shapes[real]
    values = pa.py_buffer(_arrays.raw(rows.values))
    ends = pa.py_buffer(rows.offsets * rows.dtype.itemsize)
    cells = pa.Array.from_buffers(pa.large_binary(), len(rows), [validity, ends, values])
    if len(shapes) and shapes.min(initial=0) >= 0:
        shape = common_shape(shapes)
        if shape and -1 not in shape and (kind == "ragged" or validity is not None):
            shape[0] = -1
        width = math.prod(shape) * rows.dtype.itemsize
        if shape.count(-1) == 1 and width:
            return cells, notes | {_SHAPE: json.dumps(shape)}
        if -1 not in shape and validity is None and 0 < width <= WIDEST:
            return of_stacked(rows.values.reshape(len(rows), *shape))
    ranks = _ragged.offsets_of((rows.shapes >= 0).sum(1)).astype(np.int32)
    axes = pa.ListArray.from_arrays(ranks, rows.shapes[rows.shapes >= 0].astype(np.int32))
    return pa.StructArray.from_arrays([cells, axes], ["data", "shape"], mask=pa.array(~real)), notes


def common_shape(shapes: Array) -> list[int]:
    """Takes the shapes of one or more rows, and returns theirs with -1 for each axis that varies."""
    return [int(axis[0]) if (axis == axis[0]).all() else -1 for axis in shapes.T]


def of_stacked(rows: Array) -> BlockArray:
    """Takes [rows, …], of which a row has some bytes and at most `WIDEST`."""
    buffers = [None, pa.py_buffer(_arrays.raw(rows))]
    fixed = pa.Array.from_buffers(pa.binary(rows.nbytes // len(rows)), len(rows), buffers)
    return fixed, {_DTYPE: _arrays.name_of(rows.dtype), _SHAPE: json.dumps(rows.shape[1:])}


def offsets(array: pa.Array) -> Array:
    """Returns where each row of bytes or each list starts, and where the last ends."""
    if not len(array):  # Spark 3.5 then sends no offset at all.
        return np.zeros(1, offset_dtype(array.type))
    return _buffer(array, 1, offset_dtype(array.type), len(array) + 1)


def offset_dtype(kind: pa.DataType) -> type[np.signedinteger[Any]]:
    return np.int64 if kind.id in _LARGE else np.int32


def data(array: pa.Array) -> Array:
    """Returns the bytes of all rows of a binary array."""
    return _buffer(array, 2, np.uint8, int(offsets(array)[-1]))


def sizes(array: pa.Array, starts: Array, ends: Array) -> Any:
    """Returns the memory that each of some ranges of rows takes, as the JVM counts it."""
    if pa.types.is_struct(array.type):
        return sum(sizes(array.field(i), starts, ends) for i in range(array.type.num_fields))
    if pa.types.is_null(array.type):
        return 0
    if is_fixed(array.type):
        return (ends - starts) * (array.type.bit_width // 8)
    if pa.types.is_fixed_size_list(array.type):
        return sizes(array.values, starts * array.type.list_size, ends * array.type.list_size)
    bounds = offsets(array)
    first, last = bounds[starts].astype(np.int64), bounds[ends].astype(np.int64)
    inside = sizes(array.values, first, last) if array.type.num_fields else last - first
    return (ends - starts) * bounds.itemsize + inside


def is_fixed(kind: pa.DataType) -> bool:
    return bool(kind.num_buffers == 2 and not kind.num_fields)


def _buffer(array: pa.Array, index: int, dtype: Any, count: int) -> Array:
    return np.frombuffer(array.buffers()[index] or b"", dtype, count)


def _usual(field: pa.Field) -> pa.Field:
    """Returns the field with the type that Spark gives it. A block stores booleans as bytes."""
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
