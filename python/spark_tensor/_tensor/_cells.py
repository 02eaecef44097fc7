"""The stored form of a tensor, as docs/reference/formats.md specifies it: one cell, or a column at once."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._tensor import _arrays, _ragged
from spark_tensor._tensor._arrays import DTYPES, MAX_RANK, Array, DType, dtype_of, raw
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec

_MAGIC = 0xD4
_VERSION = 1
_MAX_BYTES = 2**31 - 1024


def encode(value: Any) -> bytes:
    array = _arrays.as_tensor(value)
    _check_size(array.nbytes)
    return b"".join((_header(array.dtype, array.shape), raw(array).data))


def decode(cell: bytes | bytearray) -> Array:
    """Returns a copy, which is aligned and writable."""
    dtype, shape = _parse(memoryview(cell))
    return (
        np.frombuffer(cell, np.uint8, offset=4 + 4 * len(shape)).copy().view(dtype).reshape(shape)
    )


def encode_column(rows: Ragged) -> pa.Array:
    real = _ragged.present(rows)
    shapes = rows.shapes if real.all() else rows.shapes[real]
    if len(shapes) == len(rows) > 0 and (shapes == shapes[0]).all():
        return encode_stacked(rows.values.reshape(len(rows), *shapes[0][shapes[0] >= 0]))
    ranks = (rows.shapes >= 0).sum(1)
    words = np.empty((len(rows), 1 + rows.shapes.shape[1]), "<i4")
    words[:, 0] = np.frombuffer(_header(rows.dtype, ()), "<i4") | ranks << 24
    words[:, 1:] = rows.shapes
    if ranks.min(initial=MAX_RANK) < rows.shapes.shape[1]:
        words = words[np.arange(words.shape[1]) <= ranks[:, None]]
    values = raw(rows.values)
    _check_size(words.nbytes + values.nbytes)
    headers = _binary(_ragged.offsets_of(4 + 4 * ranks), raw(words), real)
    return pc.binary_join_element_wise(
        headers, _binary(rows.offsets * rows.dtype.itemsize, values), b""
    )


def encode_stacked(dense: Array) -> pa.Array:
    """Encodes each row of an array."""
    header = np.frombuffer(_header(dense.dtype, dense.shape[1:]), np.uint8)
    size = math.prod(dense.shape[1:]) * dense.itemsize
    _check_size(len(dense) * (len(header) + size))
    cells = _pooled(len(dense), len(header) + size)
    cells[:, : len(header)] = header
    cells[:, len(header) :] = raw(dense).reshape(len(dense), size)
    return _binary(np.arange(len(dense) + 1) * cells.shape[1], cells.reshape(-1))


def decode_stacked(chunks: Sequence[pa.Array]) -> Array | None:
    """Copies binary arrays into one array of rows. Returns None unless all cells are alike."""
    if not chunks or any(chunk.null_count or not len(chunk) for chunk in chunks):
        return None
    blocks = []
    for data, ends in map(_bytes_of, chunks):
        width = int(ends[1] - ends[0])
        if (np.diff(ends) != width).any():
            return None
        blocks.append(data.reshape(len(ends) - 1, width))
    dtype, shape = _parse(blocks[0][0].data)
    width, header = blocks[0].shape[1], blocks[0][0, : 4 + 4 * len(shape)].tobytes()
    if not all(block.shape[1] == width and all_start_with(block, header) for block in blocks):
        return None
    values = _pooled(sum(map(len, blocks)), width - len(header))
    np.concatenate([block[:, len(header) :] for block in blocks], out=values)
    return values.reshape(-1).view(dtype).reshape(len(values), *shape)


def nulls(rows: int, spec: TensorSpec) -> Ragged | int:
    """Returns null rows, or just their number if the spec has no dtype."""
    rank = 1 if spec.shape is None else len(spec.shape)
    return rows if spec.dtype is None else _ragged.nulls(rows, spec.dtype, rank)


def decode_column(cells: pa.Array, spec: TensorSpec) -> Ragged | int:
    """Copies a binary array. The spec is only for one that has nothing but `nulls`."""
    if cells.null_count == len(cells):
        return nulls(len(cells), spec)
    if not cells.null_count:
        values, shapes, sizes = _decode(cells)
        return _ragged.trusted(values, _ragged.offsets_of(sizes), shapes)
    real = cells.is_valid().to_numpy(zero_copy_only=False)
    values, shapes, sizes = _decode(cells.drop_null())
    all_shapes = np.full((len(real), shapes.shape[1]), -1, np.int64)
    all_sizes = np.zeros(len(real), np.int64)
    all_shapes[real], all_sizes[real] = shapes, sizes
    return _ragged.trusted(values, _ragged.offsets_of(all_sizes), all_shapes)


def _decode(cells: pa.Array) -> tuple[Array, Array, Array]:
    """Returns the elements, the shapes and the sizes of cells that are not null."""
    if (dense := decode_stacked([cells])) is not None:
        shapes = np.array([dense.shape[1:]], np.int64).repeat(len(cells), 0)
        return dense.reshape(-1), shapes, np.full(len(cells), math.prod(dense.shape[1:]))
    data, ends = _bytes_of(cells)
    starts, lengths = (ends[:-1] - ends[0]).astype(np.int64), np.diff(ends)
    dtype, _ = _parse(data[: lengths[0]].data)

    # The word at each byte. A cell that is too short reads another's, and its length then betrays it.
    words: Array = np.ndarray((len(data) - 3,), "<i4", data, strides=(1,))
    prefixes = words[np.minimum(starts, len(words) - 1)]
    ranks = np.minimum(prefixes >> 24 & 0xFF, MAX_RANK)
    wrong = (prefixes ^ prefixes[0]) << 8 != 0
    shapes, sizes = np.empty((len(cells), ranks.max()), np.int64), np.ones(len(cells), np.int64)
    least = int(ranks.min())
    for axis in range(shapes.shape[1]):
        shapes[:, axis] = found = words[np.minimum(starts + (4 + 4 * axis), len(words) - 1)]
        if axis >= least:
            shapes[ranks <= axis, axis], found[ranks <= axis] = -1, 1
        wrong |= found < 0
        sizes *= found
    headers = 4 + 4 * ranks
    for row in np.flatnonzero(wrong | (headers + sizes * dtype.itemsize != lengths))[:1]:
        other, _ = _parse(data[starts[row] : starts[row] + lengths[row]].data)
        raise two_dtypes(dtype, other)
    if least == shapes.shape[1]:
        bare = pc.binary_slice(cells, 4 + 4 * least, int(lengths.max()))
    else:
        bounds = np.append(np.column_stack([starts, starts + headers]), len(data))
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(data)]
        parts = pa.Array.from_buffers(pa.large_binary(), 2 * len(cells), buffers)
        bare = parts.take(np.arange(1, len(parts), 2))
    values = np.frombuffer(bare.buffers()[2] or b"", np.uint8, int(sizes.sum()) * dtype.itemsize)
    return np.require(values, requirements="W").view(dtype), shapes, sizes


def all_start_with(rows: Array, start: bytes) -> bool:
    """Takes contiguous bytes as [rows, width]. This is many times as fast as comparing columns."""
    starts: Array = np.ndarray(len(rows), f"V{len(start)}", rows, strides=rows.shape[1:])
    return starts.tobytes() == start * len(rows)


def two_dtypes(one: DType, other: DType) -> TensorError:
    return TensorError(
        f"It has rows of both {one} and {other}. A column has one dtype: use astype, or with the "
        "jar, tensor_cast."
    )


def _bytes_of(cells: pa.Array) -> tuple[Array, Array]:
    """Returns the bytes of a binary array's cells, and its offsets, which may not start at 0."""
    _, offsets, data = cells.buffers()
    width = np.int64 if pa.types.is_large_binary(cells.type) else np.int32
    ends = np.frombuffer(offsets, width, cells.offset + len(cells) + 1)[cells.offset :]
    return np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends


def _binary(offsets: Array, data: Array, real: Array | None = None) -> pa.Array:
    valid = None if real is None else pa.py_buffer(np.packbits(real, bitorder="little"))
    buffers = [valid, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def _pooled(rows: int, width: int) -> Array:
    """Allocates bytes from Arrow, which reuses freed memory and so spares page faults."""
    return np.frombuffer(pa.allocate_buffer(rows * width), np.uint8).reshape(rows, width)


def _header(dtype: DType, shape: Any) -> bytes:
    code = DTYPES.index(_arrays.name_of(dtype))
    return struct.pack(f"<4B{len(shape)}i", _MAGIC, _VERSION, code, len(shape), *shape)


def _parse(cell: memoryview) -> tuple[DType, tuple[int, ...]]:
    return parse_header(cell, len(cell))


def parse_header(cell: bytes | memoryview, length: int) -> tuple[DType, tuple[int, ...]]:
    """Takes at least the header of a cell that has `length` bytes."""
    if len(cell) >= 4 and cell[0] == _MAGIC:
        _, version, code, rank = cell[:4]
        if version != _VERSION or code >= len(DTYPES):
            raise TensorError(
                f"A tensor cell has format version {version} and dtype code {code}, which this "
                "release does not read. Upgrade spark-tensor; if none wrote it, it is damaged."
            )
        dtype, size = dtype_of(DTYPES[code]), length - 4 - 4 * rank
        if size >= 0 and rank <= MAX_RANK:
            shape = struct.unpack_from(f"<{rank}i", cell, 4)
            if min(shape, default=0) >= 0 and math.prod(shape) * dtype.itemsize == size:
                return dtype, shape
    raise TensorError(
        f"A tensor cell of {length} bytes is damaged. Write it again from its source."
    )


def _check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise TensorError(
            f"{size} bytes are over the limit of 2 GiB for a tensor, or one column of a batch. "
            "Use smaller batches, or split it."
        )
