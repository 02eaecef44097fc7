"""Computes columns in `mapInArrow`, and carries all the others through it unchanged."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, DataType, MapType, StructField, StructType

from spark_tensor._spark import _collector, _session, _writer
from spark_tensor._spark._frames import reference
from spark_tensor._spark._reader import CellReader
from spark_tensor._tensor import _ragged
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError
from spark_tensor._tensor._spec import TensorSpec

Compute = Callable[[dict[str, Column]], Mapping[str, Column]]
# With this column, a result has any number of rows, and names the batch's row that each comes from.
SOURCE_ROWS = "__spark_tensor_source_rows"

# PyArrow or PySpark has no Arrow form for these, so they travel as their text, which is exact.
_AS_TEXT = ("YearMonthIntervalType", "CalendarIntervalType")
_SHOWN = 300


def with_columns(
    df: DataFrame,
    reads: Sequence[str],
    written: StructType,
    compute: Compute,
    *,
    rows: int,
    keep: Sequence[str] | None = None,
    key: str | None = None,
    resources: Any = None,
) -> DataFrame:
    """Adds or replaces the columns `written`, which `compute` makes from a batch of `reads`.

    Args:
        rows: The most rows in a batch.
        keep: The columns to return beside those; by default all.
        key: The column that names a row for which `compute` raises `BadRows`; by default `path`.
        resources: A `ResourceProfile` for this stage.
    """
    naming = key or key_of(df.schema)
    readers = {name: CellReader(StructType([df.schema[name]])) for name in reads}
    fields = {name: df.schema[name] for name in reads}
    writer = _writer.CellWriter(written, "the schema has")

    def convert(arrays: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        columns = {name: _decoded(fields[name], readers[name], arrays[name]) for name in readers}
        try:
            result = compute(columns)
        except BadRows as bad:
            raise named(bad, naming, arrays[naming] if naming else None) from None
        own = writer.encode(writer.checked({name: result[name] for name in written.names}))
        found = dict(zip(written.names, own.columns, strict=True))
        if isinstance(sources := result.get(SOURCE_ROWS), Plain):
            found[SOURCE_ROWS] = sources.array
        return found

    sent = [*reads, *filter(None, [naming])]
    return with_arrays(df, sent, written, convert, lambda _: rows, keep, resources)


def with_arrays(
    df: DataFrame,
    reads: Sequence[str],
    written: StructType,
    convert: Callable[[Mapping[str, pa.Array]], Mapping[str, pa.Array]],
    rows: Callable[[pa.RecordBatch], int],
    keep: Sequence[str] | None = None,
    resources: Any = None,
) -> DataFrame:
    """Does what `with_columns` does, on Arrow's arrays, in which tensors are cells.

    `rows` tells how many rows of one of Spark's batches to convert at once.
    """
    profile = _session.profile_argument(resources)
    _session.require(df.sparkSession)
    _writer.check_names(df)
    schema, shown = df.schema, df.columns if keep is None else keep
    carried = [schema[name] for name in shown if name not in written.names]
    sent = list(dict.fromkeys([*reads, *(field.name for field in carried)]))
    travelling = StructType([*written, *map(_carried, carried)])
    whole = _writer.CellWriter(travelling, "")
    names, read = whole.stored.names, list(dict.fromkeys(reads))
    places = {name: at for at, name in enumerate(sent)}
    kept = [places[field.name] for field in carried]

    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        _collector.freeze_between_tasks()
        for given in batches:
            step = rows(given)
            for at in range(0, len(given), step):
                arrays = given.slice(at, step).columns
                own = convert(dict(zip(read, arrays, strict=False)))
                around = [arrays[place] for place in kept]
                if SOURCE_ROWS in own:
                    around = [each.take(own[SOURCE_ROWS]) for each in around]
                yield pa.RecordBatch.from_arrays([*(own[n] for n in written.names), *around], names)

    stored = StructType(
        [
            StructField(own.name, own.dataType, field.nullable)
            for own, field in zip(whole.stored, travelling, strict=True)
        ]
    )
    cells = _writer.with_cells(_cast(_session.verified(df), [_carried(schema[n]) for n in sent]))
    fields = {field.name: field for field in [*schema, *written]}
    wanted = [fields[name] for name in dict.fromkeys([*shown, *written.names])]
    return _cast(whole.wrap(cells.mapInArrow(run, stored, **profile)), wanted)


def carrying(
    df: DataFrame, names: Collection[str], step: Callable[[DataFrame], DataFrame]
) -> DataFrame:
    """Applies a `step` that passes the columns `names` through Arrow, whatever their types."""
    cast = {f.name: f for f in df.schema if f.name in names and _carried(f) is not f}
    if not cast:
        return step(df)
    result = step(_cast(df, [_carried(f) if f.name in cast else f for f in df.schema], cast))
    return _cast(result, [cast.get(f.name, f) for f in result.schema], cast)


def _decoded(field: StructField, reader: CellReader, array: pa.Array) -> Column:
    """Reads a column. Tensors that are all null, and have no hint, may take any dtype."""
    if array.null_count == len(array) and (spec := TensorSpec.of(field)) and spec.dtype is None:
        return Tensors(spec.kind, _ragged.nulls(len(array), np.dtype(bool)))
    return reader(pa.table({"rows": array}))[field.name]


def _carried(field: StructField) -> StructField:
    kind = _carrier(field.dataType)
    if kind == field.dataType:
        return field
    return StructField(field.name, _nullable(kind), field.nullable, field.metadata)


def _carrier(kind: DataType) -> DataType:
    """Returns a type that Arrow can hold, and that casts to this one with no loss."""
    if type(kind).__name__ in _AS_TEXT:
        return types.StringType()
    if isinstance(kind, ArrayType):
        return ArrayType(_carrier(kind.elementType), kind.containsNull)
    if isinstance(kind, MapType):
        return MapType(_carrier(kind.keyType), _carrier(kind.valueType), kind.valueContainsNull)
    if isinstance(kind, StructType):
        repeats = len(set(kind.names)) < len(kind)
        return StructType(
            [
                StructField(
                    f"f{i}" if repeats else f.name, _carrier(f.dataType), f.nullable, f.metadata
                )
                for i, f in enumerate(kind)
            ]
        )
    return kind


def _cast(
    df: DataFrame, fields: Sequence[StructField], only: Collection[str] | None = None
) -> DataFrame:
    """Selects columns, and casts those that travel in another type to it, or back from it."""
    held = {field.name: field.dataType for field in df.schema}
    columns = []
    for field in fields:
        column, kind = sql.col(reference(field.name)), field.dataType
        differs = _carrier(held[field.name]) != held[field.name] or _carrier(kind) != kind
        if differs and (only is None or field.name in only):
            column = column.cast(_nullable(kind)).alias(field.name, metadata=field.metadata)
        columns.append(column)
    return df.select(*columns)


def _nullable(kind: DataType) -> DataType:
    """Lets every part be null, since Spark assumes that a cast from text may give one."""
    if isinstance(kind, ArrayType):
        return ArrayType(_nullable(kind.elementType))
    if isinstance(kind, MapType):
        return MapType(_nullable(kind.keyType), _nullable(kind.valueType))
    if isinstance(kind, StructType):
        return StructType(
            [StructField(f.name, _nullable(f.dataType), True, f.metadata) for f in kind]
        )
    return kind


def key_of(schema: StructType) -> str | None:
    """Returns the column that tells rows apart best: `path`, or the first of integers or strings."""
    kinds = (types.StringType, types.LongType, types.IntegerType)
    names = [f.name for f in schema if isinstance(f.dataType, kinds) and not TensorSpec.of(f)]
    return "path" if "path" in names else next(iter(names), None)


def named(bad: BadRows, key: str | None, keys: pa.Array | None) -> TensorError:
    """Returns the first row's failure, with that row's value among the `keys` of the column `key`."""
    row, task = min(bad.failures), TaskContext.get()
    name = f"in partition {task.partitionId() if task else 0}"
    if keys is not None and (value := keys[row].as_py()) is not None:
        text = value.hex() if isinstance(value, bytes) else str(value)
        text = f"…{text[-_SHOWN:]}" if len(text) > _SHOWN else text
        name += f', with {key} "{text}"' if isinstance(value, str) else f", with {key} {text}"
    return TensorError(f"{bad.failures[row]} The row is {name}.")
