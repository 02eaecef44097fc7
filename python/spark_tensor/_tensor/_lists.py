"""Ragged rows as Arrow's lists and canonical tensor types, and back."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import Kind, TensorSpec

_NAME = b"ARROW:extension:name"
_METADATA = b"ARROW:extension:metadata"
_FIXED = "arrow.fixed_shape_tensor"
_VARIABLE = "arrow.variable_shape_tensor"
_MIXED_RANKS = "sparktensor.mixed_rank_tensor"
_WRAPPED = {
    "arrow.bool8": "bool",
    "sparktensor.bfloat16": "bfloat16",
    "sparktensor.float16": "float16",
}
# For each number type that Spark lacks, its narrowest that holds every value.
WIDER_IN_SPARK = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
}


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    )


def depth(kind: pa.DataType) -> int | None:
    """Returns how many lists lie around numbers, or None for any other type."""
    levels = 0
    while is_list(kind):
        kind, levels = kind.value_type, levels + 1
    return levels if is_number(kind) or (levels and kind == pa.decimal128(20, 0)) else None


def dtype(kind: pa.DataType) -> _arrays.DType:
    """Returns the dtype of the numbers inside any lists."""
    return dtype(kind.value_type) if is_list(kind) else numbers(pa.array([], kind)).dtype


def valid(array: pa.Array) -> Array:
    return np.asarray(array.is_valid().to_numpy(zero_copy_only=False))


def numbers(array: pa.Array, fill: float | None = None, fill_dtype: str | None = None) -> Array:
    """Copies flat numbers, unless they are writable already. A null needs the fill."""
    array = array.cast(pa.uint64()) if pa.types.is_decimal(array.type) else array
    if array.null_count == 0:
        return np.asarray(array.to_numpy(zero_copy_only=False, writable=True))
    if fill is None:
        raise TensorError("It has a null inside a row, which an array cannot hold. Give it a fill.")
    real = numbers(array.drop_null())
    real = real if fill_dtype is None else _arrays.cast(real, _arrays.dtype_of(fill_dtype))
    filled = np.full(len(array), _arrays.scalar(fill, real.dtype))
    filled[valid(array)] = real
    return filled


def from_lists(array: pa.Array, fill: float | None = None, fill_dtype: str | None = None) -> Ragged:
    """Reads numbers inside any number of lists. Each row must be rectangular."""
    real = valid(array)
    level = array.drop_null()
    sizes = np.ones(len(level), np.int64)
    shapes = np.full((len(array), depth(array.type) or 0), -1, np.int64)
    for axis in range(shapes.shape[1]):
        if level.null_count:
            if fill is None:
                raise TensorError("It has a null array inside a row. Give it a fill.")
            level = _with_lists_of_nulls(level, sizes)
        lengths = _lengths(level)
        first = np.where(sizes > 0, np.append(lengths, 0)[_ragged.offsets_of(sizes)[:-1]], 0)
        if (np.repeat(first, sizes) != lengths).any():
            raise TensorError(
                f"A row's arrays differ in length on axis {axis}. Pad or flatten them."
            )
        shapes[real, axis], sizes, level = first, sizes * first, level.flatten()
    all_sizes = np.zeros(len(array), np.int64)
    all_sizes[real] = sizes
    return _ragged.trusted(numbers(level, fill, fill_dtype), _ragged.offsets_of(all_sizes), shapes)


def _with_lists_of_nulls(lists: pa.Array, counts: Array) -> pa.Array:
    """Replaces each null list by one as long as the others of its row, which has `counts` lists."""
    real, rows = valid(lists), np.repeat(np.arange(len(counts)), counts)
    longest = np.zeros(len(counts), np.int64)
    np.maximum.at(longest, rows[real], _lengths(lists)[real])
    lengths = np.where(real, _lengths(lists), longest[rows])
    kept = np.repeat(real, lengths)
    items = lists.flatten().take(pa.array(np.cumsum(kept) - 1, mask=~kept))
    return pa.LargeListArray.from_arrays(_ragged.offsets_of(lengths), items)


def to_lists(rows: Ragged) -> pa.Array:
    """Returns one list for each axis. The rows must have one rank."""
    real = _ragged.present(rows)
    if (rows.shapes[real] < 0).any():
        raise TensorError("Its rows differ in rank, so they make no arrays. Reshape them.")
    shapes = rows.shapes[real]
    level = flat(rows.values)
    for axis in reversed(range(shapes.shape[1])):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(1))
        level = pa.ListArray.from_arrays(_ragged.offsets_of(lengths).astype(np.int32), level)
    return level if real.all() else level.take(pa.array(np.cumsum(real) - 1, mask=~real))


def flat(values: Array) -> pa.Array:
    """Converts flat numbers. Arrow has no bfloat16, so that becomes float32, which is exact."""
    return pa.array(
        values.astype(np.float32) if _arrays.name_of(values.dtype) == "bfloat16" else values
    )


def to_canonical(
    name: str, kind: Kind, rows: Ragged, dense: Array | None
) -> tuple[pa.Field, pa.Array]:
    """Returns a tensor column in the forms of docs/reference/formats.md. A fixed one needs `dense`."""
    nulls = pa.array(~_ragged.present(rows))
    values = rows.values if dense is None else dense.reshape(-1)
    wrapped = values.dtype.name == "bfloat16"
    elements = pa.array(values.view(np.uint16) if wrapped else values)
    item = pa.field(
        "item", elements.type, metadata={_NAME: "sparktensor.bfloat16"} if wrapped else None
    )
    if kind == "fixed" and dense is not None:
        storage = _fixed_lists(item, elements, int(np.prod(dense.shape[1:])), len(rows), nulls)
        known_as, metadata = _FIXED, json.dumps({"shape": dense.shape[1:]})
        if not wrapped:
            array = pa.ExtensionArray.from_storage(
                pa.fixed_shape_tensor(item.type, dense.shape[1:]), storage
            )
            return pa.field(name, array.type), array
    else:
        axes = rows.shapes.astype(np.int32)
        data = pa.ListArray.from_arrays(rows.offsets.astype(np.int32), elements, pa.list_(item))
        if (axes[_ragged.present(rows)] < 0).any():
            ends = _ragged.offsets_of((axes >= 0).sum(1)).astype(np.int32)
            known_as, shapes = _MIXED_RANKS, pa.ListArray.from_arrays(ends, axes[axes >= 0])
        else:
            lengths = pa.array(np.maximum(axes, 0).reshape(-1))
            shapes = _fixed_lists(
                pa.field("item", pa.int32()), lengths, axes.shape[1], len(rows), None
            )
            known_as = _VARIABLE
        storage = pa.StructArray.from_arrays([data, shapes], ["data", "shape"], mask=nulls)
        metadata = "{}"
    return pa.field(name, storage.type, metadata={_NAME: known_as, _METADATA: metadata}), storage


def canonical_spec(field: pa.Field) -> TensorSpec | None:
    """Returns None for a column that is no tensor."""
    found = from_canonical(field, pa.nulls(0, field.type))
    if found is None:
        return None
    name, metadata = extension(field)
    options = json.loads(metadata or "{}")
    shape = options.get("shape") if name == _FIXED else [None] * found[1].shapes.shape[1]
    if name == _FIXED and options.get("permutation"):
        shape = [shape[axis] for axis in options["permutation"]]
    return TensorSpec(found[0], found[1].dtype, shape if name == _FIXED or shape else None)


def from_canonical(field: pa.Field, array: pa.Array) -> tuple[Kind, Ragged] | None:
    """Returns None for a column that is no tensor."""
    name, metadata = extension(field)
    if name not in (_FIXED, _VARIABLE, _MIXED_RANKS):
        return None
    options = json.loads(metadata or "{}")
    storage = array.storage if isinstance(array, pa.ExtensionArray) else array
    real = valid(storage)
    kept = storage if real.all() else storage.filter(pa.array(real))
    if name == _FIXED:
        data, lengths = kept, np.array([options["shape"]], np.int64)
    else:
        data, axes = kept.field("data"), kept.field("shape")
        ranks = _lengths(axes)
        rank = getattr(axes.type, "list_size", ranks.max(initial=0))
        lengths = np.full((len(kept), rank), -1, np.int64)
        lengths[np.arange(rank) < ranks[:, None]] = numbers(axes.flatten())
    elements = data.flatten()
    values = numbers(elements.storage if isinstance(elements, pa.ExtensionArray) else elements)
    wrapped = _WRAPPED.get(extension(data.type.value_field)[0])
    if wrapped is not None:
        values = values != 0 if wrapped == "bool" else values.view(_arrays.dtype_of(wrapped))
    shapes = np.full((len(real), lengths.shape[1]), -1, np.int64)
    sizes = np.zeros(len(real), np.int64)
    shapes[real], sizes[real] = lengths, _lengths(data)
    rows = Ragged(values, _ragged.offsets_of(sizes), shapes)
    order = options.get("permutation")
    if order and order != sorted(order):
        turned = (None if row is None else row.transpose(order) for row in rows)
        rows = Ragged.from_rows(turned, values.dtype)
    return "fixed" if name == _FIXED else "ragged", rows


def extension(field: pa.Field) -> tuple[str, bytes]:
    """Returns a field's extension name and metadata, whether or not PyArrow knows the type."""
    kind = field.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return _FIXED, json.dumps({"shape": kind.shape, "permutation": kind.permutation}).encode()
    if isinstance(kind, pa.ExtensionType):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    if isinstance(kind, pa.BaseExtensionType):
        # It shows no parameters of the variable-shape type but in its text.
        _, found, rest = str(kind).partition("permutation=")
        return (
            kind.extension_name,
            f'{{"permutation":{rest.partition("]")[0]}]}}'.encode() if found else b"",
        )
    metadata: Any = field.metadata or {}
    return metadata.get(_NAME, b"").decode(), metadata.get(_METADATA, b"")


def _lengths(lists: pa.Array) -> Array:
    if isinstance(lists.type, pa.FixedSizeListType):
        return np.full(len(lists), lists.type.list_size, np.int64)
    return (
        np.diff(lists.offsets.to_numpy()).astype(np.int64) if len(lists) else np.zeros(0, np.int64)
    )


def _fixed_lists(
    item: pa.Field, values: pa.Array, size: int, rows: int, nulls: pa.Array | None
) -> pa.Array:
    """Builds fixed-size lists from buffers, since from_arrays divides by a size that may be 0."""
    validity = None if nulls is None else pa.array(~np.asarray(nulls)).buffers()[1]
    return pa.Array.from_buffers(pa.list_(item, size), rows, [validity], children=[values])
