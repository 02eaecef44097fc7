"""Finds the tensors among a table's columns, and turns some of its rows into a block."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._blocks import BlockArray
from spark_tensor._storage import _column_builder
from spark_tensor._storage._nested_arrays import cast, list_like
from spark_tensor._tensor import _cells, _columns, _foreign, _lists, _nested, _spec
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import PLAIN, TensorSpec, parse


class ColumnDecoder(NamedTuple):
    """How to read one column. `decode` is for tensors, and counts nulls of no known dtype."""

    field: Field
    type: pa.DataType
    decode: Callable[[pa.Field, pa.Array], Ragged | int] | None = None


def decoder(field: pa.Field, in_spark: Mapping[str, Any] | None = None) -> ColumnDecoder:
    """Chooses how to read a column. `in_spark` is its field in Spark's JSON schema, if any."""
    declared, notes = (in_spark or {}).get("type"), (in_spark or {}).get("metadata") or {}
    udt = declared.get("class", "") if isinstance(declared, dict) else ""
    with in_column(field.name):
        if (spec := _spec.of_cells(in_spark or {})) is not None:
            return of_cells(field.name, spec)
        if _holds_variant(declared):
            raise unreadable("variant")
        if PLAIN in notes:
            return _of_lists(field, parse(*notes[PLAIN].split(" ", 1)))
        if (spec := _lists.canonical_spec(field)) is not None:
            return ColumnDecoder(Field(field.name, spec), field.type, _canonical)
        if (spec := _foreign.spec_of(field)) is not None:
            return _of_lists(field, spec)
    # Spark's files do not say that their INT96 times are UTC.
    kind = pa.timestamp("us", "UTC") if declared == "timestamp" else usual(field.type)
    numeric = _lists.depth(kind) is not None
    is_vector = udt.endswith(".VectorUDT")
    return ColumnDecoder(Field(field.name, None, is_vector, numeric, _nested.of(declared)), kind)


def _holds_variant(spark_type: Any) -> bool:
    if not isinstance(spark_type, dict):
        return bool(spark_type == "variant")
    inner = [spark_type.get(key) for key in ("elementType", "keyType", "valueType", "sqlType")]
    return any(map(_holds_variant, [*inner, *(f["type"] for f in spark_type.get("fields", ()))]))


def unreadable(what: str) -> TensorError:
    """Refuses a column, which the caller names."""
    return TensorError(f"It holds {what}, which has no form here. Leave it out of columns.")


def of_cells(name: str, spec: TensorSpec) -> ColumnDecoder:
    return ColumnDecoder(
        Field(name, spec), pa.large_binary(), lambda _, cells: _cells.decode_column(cells, spec)
    )


def laid_out(decoders: Sequence[ColumnDecoder], table: pa.Table) -> dict[str, BlockArray]:
    """The table has a column for each decoder, in their order."""
    columns = {}
    for decoder, field, chunks in zip(decoders, table.schema, table.columns, strict=True):
        with in_column(decoder.field.name):
            # One binary array holds 2 GiB, and a table may be more.
            large = decoder.type == pa.large_binary() and chunks.num_chunks > 1
            array = _columns.one_array(chunks.cast(decoder.type) if large else chunks)
            columns[decoder.field.name] = column(decoder, field, array)
    return columns


def column(decoder: ColumnDecoder, field: pa.Field, array: pa.Array) -> BlockArray:
    if decoder.decode is None:
        return _blocks.of_plain(_exactly(array, decoder.type))
    return _of_tensors(decoder, decoder.decode(field, array))


def joined(
    decoder: ColumnDecoder, pieces: Iterable[tuple[pa.Field, pa.Array]], size: int
) -> BlockArray:
    """Does what `column` does for about `size` bytes that come in pieces, and holds one at a time."""
    if decoder.decode is None:
        exact = (_exactly(array, decoder.type) for _, array in pieces)
        return _blocks.of_plain(_column_builder.array(decoder.type, exact, size))
    decoded = itertools.starmap(decoder.decode, pieces)
    return _of_tensors(decoder, _column_builder.tensors(decoded, size))


def constant(decoder: ColumnDecoder, value: pa.Scalar | None, rows: int) -> BlockArray:
    """Repeats a partition's value or a default. With None, it gives nulls."""
    spec = decoder.field.spec
    if spec is not None:
        return _of_tensors(decoder, _cells.nulls(rows, spec))
    return _blocks.of_plain(repeated(value, decoder.type, rows))


def repeated(value: pa.Scalar | None, kind: pa.DataType, rows: int) -> pa.Array:
    return pa.nulls(rows, kind) if value is None else cast(pa.repeat(value, rows), kind)


def _of_tensors(decoder: ColumnDecoder, rows: Ragged | int) -> BlockArray:
    spec = decoder.field.spec
    assert spec is not None
    return (pa.nulls(rows), {}) if isinstance(rows, int) else _blocks.of_tensors(spec.kind, rows)


def without_encodings(array: pa.Array) -> pa.Array:
    return cast(array, usual(array.type))


def _exactly(array: pa.Array, kind: pa.DataType) -> pa.Array:
    try:
        return cast(array, kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as failure:
        raise TensorError(
            f"It is stored as {array.type}, and cannot be read exactly as the table's {kind}: "
            f"{str(failure).rstrip('.')}. Write the files with one schema, or leave it out of columns."
        ) from failure


def usual(kind: pa.DataType) -> pa.DataType:
    """Returns the type without dictionaries, views and extensions, whose rows cannot be gathered."""
    if isinstance(kind, pa.BaseExtensionType):
        return pa.bool_() if kind.extension_name == "arrow.bool8" else usual(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return usual(kind.value_type)
    if pa.types.is_map(kind):
        return pa.map_(usual(kind.key_type), usual(kind.item_type))
    if pa.types.is_struct(kind):
        return pa.struct([(each.name, usual(each.type)) for each in kind])
    if kind.num_fields == 1:
        return list_like(kind, usual(kind.value_type))
    return {"string_view": pa.large_string(), "binary_view": pa.large_binary()}.get(str(kind), kind)


def _canonical(field: pa.Field, array: pa.Array) -> Ragged | int:
    found = _lists.from_canonical(field, array)
    return len(array) if found is None else found[1]


def _of_lists(field: pa.Field, spec: TensorSpec) -> ColumnDecoder:
    kind = usual(field.type)
    return ColumnDecoder(
        Field(field.name, spec), kind, lambda _, array: _foreign.rows_of(cast(array, kind), spec)
    )
