"""Converts tensor columns to plain arrays and back. With no JVM at hand, it mirrors PlainForm."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, types
from pyspark.sql.types import ArrayType, DataType, StructField, StructType

from spark_tensor._spark import _footer_types, _passthrough, _reader, _session, _writer
from spark_tensor._tensor import _arrays, _cells, _columns, _lists, _nested, _ragged
from spark_tensor._tensor._arrays import Array, signature
from spark_tensor._tensor._errors import TensorError, in_column, refusals
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import HINT, PLAIN, TensorSpec, parse

Conversion: TypeAlias = tuple[StructField, Callable[[pa.Array], pa.Array]]

_UINT64 = types.DecimalType(20, 0)
# The narrowest of Spark's types that holds each dtype.
_ELEMENTS: dict[str, DataType] = {
    "bool": types.BooleanType(),
    "int8": types.ByteType(),
    **dict.fromkeys(("int16", "uint8"), types.ShortType()),
    **dict.fromkeys(("int32", "uint16"), types.IntegerType()),
    **dict.fromkeys(("int64", "uint32"), types.LongType()),
    "uint64": _UINT64,
    **dict.fromkeys(("float16", "bfloat16", "float32"), types.FloatType()),
    "float64": types.DoubleType(),
}
_PIECE_BYTES = 16 << 20


def to_plain(df: DataFrame) -> DataFrame:
    """Turns every tensor column of `df` into plain arrays, for a table that other engines read."""
    spark = df.sparkSession
    with refusals():
        df = _writer.adopted(df)
        if _session.in_jvm(spark):
            return DataFrame(_session.bridge(spark, "to_plain").toPlain(df._jdf), spark)
        conversions = {}
        for field in df.schema:
            if _nested.of(field.dataType.jsonValue()):
                raise TensorError(
                    f'Column "{field.name}" has tensors inside it, and only whole columns are '
                    "converted. Select or explode them."
                )
            if hint := TensorSpec.of(field):
                conversions[field.name] = _unpacking(field, _completed(df, field.name, hint))
        return _converted(df, conversions)


def from_plain(df: DataFrame, specs: Mapping[str, TensorSpec] | None = None) -> DataFrame:
    """Turns the plain arrays that `to_plain` made back into tensor columns.

    Args:
        df: The rows, as read from a table.
        specs: Each tensor column's spec, needed if the table has dropped the columns' metadata.
    """
    spark = df.sparkSession
    with refusals():
        if _session.in_jvm(spark):
            given = StructType([spec.field(name) for name, spec in (specs or {}).items()])
            text = _writer.for_session(spark, given).json() if specs else ""
            return DataFrame(_session.bridge(spark, "from_plain").fromPlain(df._jdf, text), spark)
        loose = _session.loose_names(df) if specs else []
        found = {
            _columns.spelled(name, loose): spec for name, spec in (specs or _recorded(df)).items()
        }
        _columns.check_names(list(found), df.columns)
        return _converted(df, {name: _packing(df.schema[name], found[name]) for name in found})


def _converted(df: DataFrame, conversions: Mapping[str, Conversion]) -> DataFrame:
    _writer.check_names(df)
    if not conversions:
        return df
    functions = {name: function for name, (_, function) in conversions.items()}

    def convert(arrays: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        found = {}
        for name, function in functions.items():
            with in_column(name):
                found[name] = function(arrays[name])
        return found

    written = StructType([field for field, _ in conversions.values()])
    return _passthrough.with_arrays(df, written.names, written, convert, _piece_rows)


def _piece_rows(batch: pa.RecordBatch) -> int:
    """Plain arrays may be twice as large as their cells, and one of Arrow's holds 2 GiB."""
    return int(max(1, len(batch) * _PIECE_BYTES // max(batch.nbytes, 1)))


def _completed(df: DataFrame, name: str, hint: TensorSpec) -> TensorSpec:
    """A ragged row has its shape with it, so only a declared one is recorded."""
    if hint.dtype is not None and (hint.kind == "ragged" or hint.shape is not None):
        return hint
    first = None if df.isStreaming else _footer_types.first_header(df, df.columns.index(name))
    if first is None:
        raise TensorError(
            f'Column "{name}" is {hint}, and has no row to tell the rest from, or is a stream. '
            "Declare its spec in the schema."
        )
    dtype, shape = _cells.parse_header(*first)
    is_known = hint.kind == "ragged" or hint.shape is not None
    return TensorSpec(
        hint.kind, dtype if hint.dtype is None else hint.dtype, hint.shape if is_known else shape
    )


def _unpacking(field: StructField, spec: TensorSpec) -> Conversion:
    kind = element = _ELEMENTS[str(spec.dtype)]
    if spec.kind == "ragged":
        kind = _data_and_shape(element)
    else:
        for _ in spec.shape or ():
            kind = ArrayType(kind)
    notes = _without(field, HINT) | {PLAIN: repr(spec)}
    remedies = _reader.remedies(field)
    unpack = functools.partial(_unpack, spec, _writer.arrow_type(kind), remedies)
    return StructField(field.name, kind, True, notes), unpack


def _unpack(
    spec: TensorSpec, kind: pa.DataType, remedies: _reader.Remedies, cells: pa.Array
) -> pa.Array:
    if cells.null_count == len(cells):
        return pa.nulls(len(cells), kind)
    rows = _cells.decode_column(cells, spec)
    assert isinstance(rows, Ragged)
    real = _ragged.present(rows)
    is_other = rows.dtype != spec.dtype
    for row in np.flatnonzero(real if is_other else _misfits(rows, spec))[:1]:
        remedy = remedies.dtype if is_other else remedies.shape
        raise TensorError(f"It is {spec}, and has a row of {_printed(rows, row)}. {remedy}")
    if rows.dtype.name == "float16":  # Older releases of PyArrow cannot cast it.
        rows = rows.with_values(rows.values.astype(np.float32))
    if spec.kind == "fixed":
        return _lists.to_lists(rows).cast(kind)
    lengths = (rows.shapes >= 0) & real[:, None]
    data = pa.ListArray.from_arrays(rows.offsets.astype(np.int32), _lists.flat(rows.values))
    ends = _ragged.offsets_of(lengths.sum(1)).astype(np.int32)
    parts = [
        data.cast(kind[0].type),
        pa.ListArray.from_arrays(ends, rows.shapes[lengths]).cast(kind[1].type),
    ]
    return pa.StructArray.from_arrays(parts, fields=list(kind), mask=pa.array(~real))


def _recorded(df: DataFrame) -> dict[str, TensorSpec]:
    notes = {f.name: f.metadata[PLAIN].split(" ", 1) for f in df.schema if PLAIN in f.metadata}
    if not notes:
        raise TensorError(
            f"None of [{', '.join(df.columns)}] has the metadata that to_plain adds; some stores "
            "drop it. Give from_plain the spec of each tensor column."
        )
    return {name: parse(words[0], words[-1]) for name, words in notes.items()}


def _packing(field: StructField, spec: TensorSpec) -> Conversion:
    kind = field.dataType
    if isinstance(kind, StructType) and kind.names == ["data", "shape"]:
        data, shape = (each.dataType for each in kind)
        if isinstance(data, ArrayType) and shape.simpleString() == "array<int>":
            kind = data
    while isinstance(kind, ArrayType):
        kind = kind.elementType
    is_vector = _reader.is_vector(field)
    if not is_vector and kind not in list(_ELEMENTS.values()):
        raise TensorError(
            f'Column "{field.name}" is {field.dataType.simpleString()}, which is not what to_plain '
            "makes. Convert it with map_batches."
        )
    packed = spec.field(field.name)
    packed.metadata = _without(field, PLAIN) | packed.metadata
    return packed, functools.partial(_pack, spec, is_vector)


def _pack(spec: TensorSpec, is_vector: bool, array: pa.Array) -> pa.Array:
    """Refuses rows that the spec does not hold exactly: anyone may have written to a shared table."""
    try:
        if is_vector:
            stored = _columns.Plain(array, True).rows()
        elif pa.types.is_struct(array.type):
            stored = _of_structs(array)
        else:
            stored = _of_lists(
                array.cast(pa.uint64()) if pa.types.is_decimal(array.type) else array, spec
            )
    except pa.ArrowInvalid as failure:
        raise TensorError("A decimal is outside the range of uint64. Correct it.") from failure
    dtype = stored.dtype if spec.dtype is None else spec.dtype
    rows = stored.with_values(_arrays.cast(stored.values, dtype))
    wrong = np.flatnonzero(_misfits(rows, spec))[:1].tolist()
    if not wrong and not _arrays.holds(dtype, stored.values):
        each = enumerate(stored)
        wrong = [next(i for i, row in each if row is not None and not _arrays.holds(dtype, row))]
    if wrong:
        raise TensorError(
            f"A row of {_printed(stored, wrong[0])} does not fit {spec} exactly. Give from_plain a "
            "spec that holds every row."
        )
    return _cells.encode_column(rows)


def _of_structs(array: pa.Array) -> Ragged:
    real = _lists.valid(array)
    data, shape = array.flatten()
    if data.null_count + shape.null_count > 2 * array.null_count:
        raise TensorError("A row lacks its data or its shape. Set both, or make it null.")
    flat, axes = _lists.from_lists(data), _lists.from_lists(shape)
    ranks = np.diff(axes.offsets)
    shapes = np.full((len(array), ranks.max(initial=0)), -1, np.int64)
    given = np.arange(shapes.shape[1]) < ranks[:, None]
    shapes[given] = axes.values
    sizes = np.where(given, shapes, 1).prod(1, np.float64)
    wrong = (sizes != np.diff(flat.offsets)) | (given & (shapes < 0)).any(1)
    for row in np.flatnonzero(real & (wrong | (ranks > _arrays.MAX_RANK)))[:1]:
        raise TensorError(
            f"A row has {np.diff(flat.offsets)[row]} elements, and the shape "
            f"{shapes[row, : ranks[row]].tolist()}. Make the two agree."
        )
    return _ragged.trusted(flat.values, flat.offsets, shapes)


def _of_lists(array: pa.Array, spec: TensorSpec) -> Ragged:
    """Arrays do not show the lengths that follow an empty axis, so the spec gives those."""
    rows = _lists.from_lists(array)
    if spec.shape is None or len(spec.shape) != rows.shapes.shape[1]:
        return rows
    is_empty = rows.shapes == 0
    hidden = is_empty.cumsum(1) - is_empty > 0
    shapes = np.where(hidden, np.array([n or 0 for n in spec.shape], np.int64), rows.shapes)
    return _ragged.trusted(rows.values, rows.offsets, shapes)


def _misfits(rows: Ragged, spec: TensorSpec) -> Array:
    """Tells for each row whether it has a shape that the spec rules out."""
    if spec.shape is None:
        return np.zeros(len(rows), bool)
    wrong = (rows.shapes >= 0).sum(1) != len(spec.shape)
    for lengths, length in zip(rows.shapes.T, spec.shape, strict=False):
        if length is not None:
            wrong |= lengths != length
    return np.asarray(wrong & _ragged.present(rows))


def _printed(rows: Ragged, row: int) -> str:
    return signature(rows.dtype, [n for n in rows.shapes[row].tolist() if n >= 0])


def _data_and_shape(element: DataType) -> StructType:
    return StructType().add("data", ArrayType(element)).add("shape", ArrayType(types.IntegerType()))


def _without(field: StructField, key: str) -> dict[str, object]:
    return {name: value for name, value in field.metadata.items() if name != key}
