"""Gathers the columns of Spark's Arrow batches into the layouts that a block has for them."""

import struct
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import BlockArray
from spark_tensor._storage import _column_builder
from spark_tensor._storage._snapshot_writing._manifest import ColumnEntry
from spark_tensor._tensor import _arrays, _cells, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Check
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

_SMALL = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}


class PlainColumn:
    """A column that holds no tensors, other than inside its values, where they stay cells."""

    def __init__(self, entry: ColumnEntry, spark_type: Any) -> None:
        self.entry, self._type = entry, spark_type
        self._notes: dict[bytes, str] = {}
        self._pieces: list[pa.Array] = []

    def converted(self, array: pa.Array) -> pa.Array:
        array, self._notes = _stored(_unsliced(array), self._type)
        return array

    def offsets(self, array: pa.Array) -> Any:
        """Returns the bytes before each row of a converted array, and then those of all."""
        ends = np.arange(len(array) + 1)
        return _blocks.sizes(array, np.zeros_like(ends), ends)

    def add(self, piece: pa.Array) -> None:
        self._pieces.append(piece)

    def finish(self) -> BlockArray:
        pieces, self._pieces = self._pieces, []
        return pa.concat_arrays(pieces), self._notes


class TensorColumn:
    """A column of cells. It checks that they keep one dtype and, unless ragged, one shape."""

    def __init__(self, entry: ColumnEntry, spec: TensorSpec) -> None:
        self.entry = entry
        remedy = "Resize it, or declare the column as ragged, where it is made."
        self._check = Check(spec, "the column is declared", remedy)
        self._pieces: list[pa.Array] = []

    def converted(self, cells: pa.Array) -> pa.Array:
        return cells

    def offsets(self, cells: pa.Array) -> Any:
        """Counts as `PlainColumn` does. A block has no headers, and an offset for a ragged row."""
        spec, bounds = self._check.spec, _bounds(cells)
        header = 4 + 4 * (1 if spec.shape is None else len(spec.shape))
        sizes = np.maximum(np.diff(bounds) - header, 0)
        return _ragged.offsets_of(sizes + (8 if spec.kind == "ragged" else 0))

    def add(self, piece: pa.Array) -> None:
        self._pieces.append(piece)

    def finish(self) -> BlockArray:
        pieces, self._pieces = self._pieces, []
        kind = self._check.spec.kind
        if kind == "fixed" and (stacked := _stacked(pieces)) is not None:
            self._check(_ragged.of_stacked(stacked[:1]))
            column = _blocks.of_stacked(stacked)
        else:
            decoded = (_cells.decode_column(piece, self._check.spec) for piece in pieces)
            rows = _column_builder.tensors(decoded, sum(piece.nbytes for piece in pieces))
            if isinstance(rows, int):
                return pa.nulls(rows), {}
            column = _blocks.of_tensors(kind, self._check(rows).rows)
        spec = self._check.spec
        self.entry = self.entry._replace(signature=_arrays.signature(spec.dtype, spec.shape))
        return column


def _bounds(cells: pa.Array) -> Array:
    count = cells.offset + len(cells) + 1
    return np.frombuffer(cells.buffers()[1], _blocks.offset_dtype(cells.type), count)[
        cells.offset :
    ]


def _stacked(pieces: list[pa.Array]) -> Array | None:
    """Copies cells into one array, if all have the same header and so fit a block's fixed layout."""
    if any(piece.null_count for piece in pieces):
        return None
    cell = pieces[0][0].as_py()
    first = _cells.decode(cell)
    if not 0 < first.nbytes <= _blocks.WIDEST:
        return None
    header = cell[: len(cell) - first.nbytes]
    rows = np.empty((sum(map(len, pieces)), first.nbytes), np.uint8)
    at = 0
    for piece in pieces:
        bounds = _bounds(piece)
        if (np.diff(bounds) != len(cell)).any():
            return None
        cells = np.frombuffer(piece.buffers()[2], np.uint8)[bounds[0] : bounds[-1]]
        cells = cells.reshape(len(piece), len(cell))
        if not _cells.all_start_with(cells, header):
            return None
        rows[at : at + len(piece)] = cells[:, len(header) :]
        at += len(piece)
    return rows.view(first.dtype).reshape(len(rows), *first.shape)


def _unsliced(array: pa.Array) -> pa.Array:
    return pa.concat_arrays([array]) if array.offset else array


def _stored(array: pa.Array, kind: Any) -> BlockArray:
    """Gives an array the types that Java gives `kind`, since Java reads a block by its schema."""
    if isinstance(kind, str):
        return _stored_leaf(array, kind)
    if kind["type"] == "udt":
        return _stored(array, kind["sqlType"])
    if kind["type"] == "struct":
        parts = [
            _child(each["name"], array.field(i), each["type"], each["nullable"])
            for i, each in enumerate(kind["fields"])
        ]
        nested, children = pa.struct([field for field, _ in parts]), [each for _, each in parts]
    elif kind["type"] == "array":
        field, elements = _child("element", array.values, kind["elementType"], kind["containsNull"])
        nested, children = pa.list_(field), [elements]
    else:
        key, keys = _child("key", array.values.field(0), kind["keyType"], False)
        value, values = _child("value", array.values.field(1), kind["valueType"], True)
        entries = pa.StructArray.from_arrays([keys, values], fields=[key, value])
        nested, children = pa.map_(key, value), [entries]
    own = array.buffers()[: nested.num_buffers]
    if pa.types.is_large_list(array.type):
        own[1] = pa.py_buffer(_blocks.offsets(array).astype(np.int32))
    return pa.Array.from_buffers(nested, len(array), own, array.null_count, 0, children), {}


def _child(name: str, array: pa.Array, kind: Any, nullable: bool) -> tuple[pa.Field, pa.Array]:
    array, notes = _stored(_unsliced(array), kind)
    return pa.field(name, array.type, nullable, notes or None), array


def _stored_leaf(array: pa.Array, kind: str) -> BlockArray:
    if kind == "variant":
        return _blocks.of_opaque(pa.array(map(_unsafe_row, array.to_pylist()), pa.binary()), kind)
    if array.type.num_fields:
        raise TensorError(f"It holds {kind}, which only the jar writes. Cast it, or leave it out.")
    return _blocks.of_plain(array.cast(_SMALL.get(array.type, array.type)))


def _unsafe_row(variant: dict[str, bytes] | None) -> bytes | None:
    """Returns the row of one field in which Spark holds a variant."""
    if variant is None:
        return None
    data = struct.pack("<i", len(variant["value"])) + variant["value"] + variant["metadata"]
    # The bits of nulls, the size and the place of the field's bytes, and those in whole words.
    return struct.pack("<qii", 0, len(data), 16) + data + bytes(-len(data) % 8)
