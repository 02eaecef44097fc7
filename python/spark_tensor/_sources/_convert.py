"""Finds the tensors among a table's columns, and turns some of its rows into a block."""

import json
import math
import pickletools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._dataset import _blocks
from spark_tensor._tensor import _arrays, _cells, _columns, _lists, _ragged
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import HINT, PLAIN, Kind, Spec, parse

_CELLS: dict[str, Kind] = {
    "io.sparktensor.udt.TensorUDT": "fixed",
    "io.sparktensor.udt.RaggedTensorUDT": "ragged",
}


class Reader(NamedTuple):
    """One column. `decode` is for tensors, and gives None for nulls of no known dtype."""

    field: Field
    type: pa.DataType
    decode: Callable[[pa.Field, pa.Array], Ragged | None] | None = None


def reader(field: pa.Field, in_spark: Mapping[str, Any] | None = None) -> Reader:
    """`in_spark` is the column in Spark's JSON schema, if Spark wrote it."""
    declared, notes = (in_spark or {}).get("type"), (in_spark or {}).get("metadata") or {}
    udt = declared.get("class", "") if isinstance(declared, dict) else ""
    with in_column(field.name):
        if udt in _CELLS:
            return of_cells(field.name, Spec(*parse(_CELLS[udt], notes.get(HINT, ""))))
        if declared == "variant":
            raise TensorError("It holds variant, which has no form here. Leave it out of columns.")
        if PLAIN in notes:
            return _of_lists(field, Spec(*parse(*notes[PLAIN].split(" ", 1))))
        if (spec := _lists.canonical_spec(field)) is not None:
            return Reader(Field(field.name, spec), field.type, _canonical)
        if (spec := _foreign_spec(field)) is not None:
            return _of_lists(field, spec)
    # Spark's files do not say that their INT96 times are UTC.
    kind = pa.timestamp("us", "UTC") if declared == "timestamp" else _usual(field.type)
    numeric = _lists.depth(kind) is not None
    return Reader(Field(field.name, None, udt.endswith(".VectorUDT"), numeric), kind)


def of_cells(name: str, spec: Spec) -> Reader:
    rank = 1 if spec.shape is None else len(spec.shape)

    def decode(_: pa.Field, cells: pa.Array) -> Ragged | None:
        return _cells.decode_column(cells, spec.dtype, rank)

    return Reader(Field(name, spec), pa.large_binary(), decode)


def to_block(readers: Sequence[Reader], table: pa.Table) -> pa.Buffer:
    """The table has a column for each reader, in their order."""
    return _blocks.to_bytes(laid_out(readers, table))


def laid_out(readers: Sequence[Reader], table: pa.Table) -> dict[str, Any]:
    columns = {}
    for own, field, chunks in zip(readers, table.schema, table.columns, strict=True):
        with in_column(own.field.name):
            # One binary array holds 2 GiB, and a row group may be more.
            large = own.type == pa.large_binary() and chunks.num_chunks > 1
            array = _columns.one_array(chunks.cast(own.type) if large else chunks)
            if own.decode is None or own.field.spec is None:
                laid = _blocks.of_plain(_cast(array, own.type))
            elif (rows := own.decode(field, array)) is None:
                laid = pa.nulls(len(array)), {}
            else:
                laid = _blocks.of_tensors(own.field.spec.kind, rows)
        columns[own.field.name] = laid
    return columns


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    return array if array.type == kind else array.cast(kind)


def _usual(kind: pa.DataType) -> pa.DataType:
    """Returns the type without dictionaries, views and extensions, whose rows cannot be gathered."""
    if isinstance(kind, pa.BaseExtensionType):
        return pa.bool_() if kind.extension_name == "arrow.bool8" else _usual(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return _usual(kind.value_type)
    if pa.types.is_map(kind):
        return pa.map_(_usual(kind.key_type), _usual(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, _usual(each.type)) for each in kind])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_usual(kind.value_type), kind.list_size)
    if kind.num_fields == 1:
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(_usual(kind.value_type))
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def _canonical(field: pa.Field, array: pa.Array) -> Ragged | None:
    found = _lists.from_canonical(field, array)
    return None if found is None else found[1]


def _foreign_spec(field: pa.Field) -> Spec | None:
    """Reads the types of Hugging Face Datasets and of Ray Data."""
    name, notes = _lists.extension(field)
    storage = _usual(field.type)
    if name.startswith("datasets.features.features.Array"):
        shape, dtype = json.loads(notes)
        return Spec("ragged" if None in shape else "fixed", dtype, shape)
    if name in ("ray.data.arrow_tensor", "ray.data.arrow_tensor_v2"):
        return Spec("fixed", _lists.dtype(storage), _ints(notes))
    if name == "ray.data.arrow_variable_shaped_tensor":
        return Spec("ragged", _lists.dtype(storage.field("data").type), [None] * _ints(notes)[0])
    return None


def _ints(notes: bytes) -> list[int]:
    """Some releases of Ray pickle a shape. It is only scanned for its numbers, and never loaded."""
    if notes[:1] != b"\x80":
        return list(np.ravel(json.loads(notes)).tolist())
    numbers = ("BININT", "BININT1", "BININT2", "LONG1")
    return [int(value or 0) for code, value, _ in pickletools.genops(notes) if code.name in numbers]


def _of_lists(field: pa.Field, spec: Spec) -> Reader:
    """Is for tensors that are nested lists, flat lists, or structs of data and a shape."""
    kind = _usual(field.type)

    def decode(_: pa.Field, array: pa.Array) -> Ragged:
        array = _cast(array, kind)
        if pa.types.is_struct(kind):
            parts = dict(zip((each.name for each in kind), array.flatten(), strict=True))
            flat, axes = _lists.from_lists(parts["data"]), _lists.from_lists(parts["shape"])
            rows = Ragged(flat.values, flat.offsets, axes.padded(-1).values)
        elif kind == pa.decimal128(20, 0):
            rows = _lists.from_lists(array.cast(pa.uint64()))
        else:
            rows = _lists.from_lists(array)
            # Lists do not show the lengths that follow an empty axis.
            unclear = rows.shapes.shape[1] != len(spec.shape or ()) or 0 in (spec.shape or ())
            rows = _reshaped(rows, spec) if unclear and spec.kind == "fixed" else rows
        return rows if spec.dtype is None else rows.with_values(_exactly(rows.values, spec.dtype))

    return Reader(Field(field.name, spec), kind, decode)


def _reshaped(rows: Ragged, spec: Spec) -> Ragged:
    shape, real = [n or 0 for n in spec.shape or ()], _ragged.present(rows)
    if (np.diff(rows.offsets)[real] != math.prod(shape)).any():
        raise TensorError(f"A row does not have the elements of {spec}. Write it again.")
    return _ragged.trusted(rows.values, rows.offsets, np.where(real[:, None], shape, -1))


def _exactly(values: _arrays.Array, dtype: _arrays.DType) -> _arrays.Array:
    narrow = _arrays.cast(values, dtype)
    if narrow is not values and not np.array_equal(narrow.astype(values.dtype), values, True):
        raise TensorError(
            f"It is declared {dtype}, which does not hold its values. Write it again."
        )
    return narrow
