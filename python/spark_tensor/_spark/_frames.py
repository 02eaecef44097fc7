"""Makes, describes and collects DataFrames with tensor columns."""

import builtins
import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, StructField, StructType

from spark_tensor._load import _options
from spark_tensor._spark import _reader, _session, _summaries, _writer
from spark_tensor._spark._calls import call
from spark_tensor._storage import _classes
from spark_tensor._tensor import _collate, _columns, _ragged, _results
from spark_tensor._tensor._columns import VALUE, Column, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column, refusals
from spark_tensor._tensor._numbers import at_least
from spark_tensor._tensor._spec import TensorSpec

_CHUNK_BYTES = 16 << 20


def from_numpy(
    spark: SparkSession, data: Any, *, ragged: bool | Collection[str] = False
) -> DataFrame:
    """Makes a DataFrame of arrays. The first axis is the row; an array of one axis is a plain column.

    Args:
        spark: The session.
        data: An array or a list of arrays, which becomes the column "value"; or a dict, pandas
            DataFrame, Arrow table or Hugging Face dataset of columns. A list may hold None, and
            makes a fixed column if its shapes agree.
        ragged: The columns that are ragged whatever their shapes, or True for all that hold arrays.
    """
    in_jvm = _session.in_jvm(spark)
    data = _results.unwrapped(data)
    is_arrow = isinstance(data, pa.Table | pa.RecordBatch)
    classes = _classes.in_arrow(data.schema.metadata) if is_arrow else {}
    given = _results.by_name(data)
    given = {VALUE: data} if given is None else given
    named = [] if isinstance(ragged, bool) else _options.names(ragged)
    _columns.check_names(named, list(given))
    columns, fields = {}, []
    for name, value in given.items():
        with in_column(name):
            columns[name] = _column(value, ragged is True or name in named)
            field = _writer.field_of(name, columns[name])
            if field is None:
                raise TensorError(
                    "It has no value that shows a type. Give an array, even an empty one."
                )
            if name in classes:
                field.metadata = field.metadata | {_classes.SPARK_KEY: classes[name]}
            fields.append(field)
    schema = StructType(fields)
    if not columns:
        raise TensorError("There are no columns. Give at least one.")
    rows = _results.same_length(columns)
    if in_jvm:
        _check_cells(spark, columns)
    size = sum(
        (c.rows.values if isinstance(c, Tensors) else c.array).nbytes for c in columns.values()
    )
    step = max(1, rows * _CHUNK_BYTES // max(size, 1))
    writer = _writer.CellWriter(schema, "the column is")
    table = pa.Table.from_batches(
        writer.encode(writer.checked({n: _columns.part(c, at, step) for n, c in columns.items()}))
        for at in builtins.range(0, max(rows, 1), step)
    )
    # Spark 3.5 takes no Arrow table, and in rows it takes no cells for a UDT.
    takes_arrow = hasattr(DataFrame, "toArrow")
    stored = writer.stored
    if _session.has_jar(spark) or not takes_arrow:
        stored = StructType(
            [StructField(f.name, BinaryType()) if TensorSpec.of(f) else f for f in stored]
        )
    cells = spark.createDataFrame(table if takes_arrow else table.to_pylist(), stored)
    if in_jvm:
        schema = _writer.for_session(spark, schema)
        found = _session.bridge(spark, "from_numpy").retyped(cells._jdf, schema.json())
        if found is not None:
            return DataFrame(found, spark)
    return writer.wrap(cells)


def _check_cells(spark: SparkSession, columns: Mapping[str, Column]) -> None:
    sizes = {
        name: int(np.diff(column.rows.offsets).max(initial=0)) * column.rows.dtype.itemsize
        for name, column in columns.items()
        if isinstance(column, Tensors)
    }
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest is not None and sizes[largest] > _CHUNK_BYTES:
        with in_column(largest), refusals():
            _session.bridge(spark, "from_numpy").checkCell(sizes[largest])


def _column(value: Any, ragged: bool) -> Column:
    column = _results.column_of(value, "fixed")
    if isinstance(column, Plain):
        nested = column.is_numeric and pa.types.is_nested(column.array.type)
        return Tensors("ragged", column.rows()) if ragged and nested else column
    shapes = column.rows.shapes[_ragged.present(column.rows)]
    return Tensors("ragged", column.rows) if ragged or (shapes != shapes[:1]).any() else column


def range(
    spark: SparkSession,
    rows: int,
    shape: Sequence[int] = (1,),
    *,
    num_partitions: int | None = None,
) -> DataFrame:
    """Returns a pure tensor dataset, whose row i is an int64 array filled with i.

    Args:
        spark: The session.
        rows: The number of rows.
        shape: The shape of each row.
        num_partitions: The number of partitions; by default Spark's default parallelism.
    """
    spec = TensorSpec("fixed", "int64", shape)
    parts = None if num_partitions is None else at_least("num_partitions", num_partitions, 1)
    ids = spark.range(0, at_least("rows", rows, 0), 1, parts)
    shape = [n or 0 for n in spec.shape or ()]
    size = at_least(f"The number of elements in the shape {shape}", math.prod(shape), 0)
    if not _session.has_jar(spark):
        return _filled(ids, spec, size)
    filled = call("tensor", sql.array_repeat("id", size), shape)
    with refusals():
        return ids.select(filled.alias(VALUE, metadata=spec.field(VALUE).metadata))


def _filled(ids: DataFrame, spec: TensorSpec, size: int) -> DataFrame:
    _session.require(ids.sparkSession)
    writer = _writer.CellWriter(StructType([spec.field(VALUE)]), "the column is")
    step, shape = max(1, _CHUNK_BYTES // max(8 * size, 1)), [n or 0 for n in spec.shape or ()]

    def fill(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for start in builtins.range(0, len(batch), step):
                part = batch.column(0).slice(start, step).to_numpy()
                yield writer.encode([Stacked(part.repeat(size).reshape(len(part), *shape))])

    return writer.wrap(ids.mapInArrow(fill, writer.stored))


def to_numpy(
    df: DataFrame, *, fill: Mapping[str, Any] | None = None, ragged: Collection[str] = ()
) -> Any:
    """Collects a DataFrame as a dict of columns, or as the bare column of a pure tensor dataset.

    A fixed column becomes one array, and a ragged one a `Ragged`.

    Args:
        df: The rows, which must fit in the driver's memory.
        fill: By column, a value for its nulls; the column then comes as `Masked`. Without one, a
            null in a fixed or numeric column is an error.
        ragged: The array columns whose lengths vary.
    """
    _session.has_jar(df.sparkSession)
    df = _writer.adopted(df)
    rules = _options.rules(
        {"fill": {} if fill is None else fill, "ragged": ragged}, _session.loose_names(df)
    )
    _columns.check_names(list(rules), df.columns)
    with refusals(), _session.cancellable(df.sparkSession):
        table = collected(df)
    # One binary array holds 2 GiB, and the whole table may be more.
    arrays = [
        array.cast(pa.large_binary()) if array.type == pa.binary() else array
        for array in table.columns
    ]
    result = {}
    for name, column in _reader.CellReader(df.schema)(pa.table(arrays, table.column_names)).items():
        with in_column(name):
            result[name] = _collate.collate(
                column, rules.get(name, _collate.ColumnRule()), keep_nulls=True
            )
    return result[VALUE] if _reader.is_pure(df.schema) else result


def collected(df: DataFrame) -> pa.Table:
    """Returns tensors as their cells."""
    _writer.check_names(df)
    checked: Any = _session.verified(df)
    if _session.is_connect(df.sparkSession):
        return _session.arrow_from_connect(_writer.with_cells(checked), "to_table")[0]
    if batches := checked._collect_as_arrow():
        return pa.Table.from_batches(batches)
    kinds = _writer.CellWriter(df.schema, "").arrow_types
    return pa.schema(list(kinds.items())).empty_table()


def describe(df: DataFrame) -> dict[str, TensorSpec]:
    """Returns the kind, dtype and shape of each tensor column of `df`, from a job over all its rows.

    For a stream, or a column of nothing but nulls, it returns what the schema records.
    """
    in_jvm = _session.in_jvm(df.sparkSession)
    df = _writer.adopted(df)
    specs = {field.name: spec for field in df.schema if (spec := TensorSpec.of(field))}
    if not specs or df.isStreaming:
        return specs
    with refusals(), _session.cancellable(df.sparkSession):
        if not in_jvm:
            return _summaries.described(df, specs)
        bridge = _session.bridge(df.sparkSession, "describe")
        hinted = StructType.fromJson(json.loads(bridge.describe(df._jdf)))
    return {each.name: spec for each in hinted if (spec := TensorSpec.of(each))}


def reference(name: str) -> str:
    """Quotes a column's name, so that dots and backticks in it stay text."""
    return "`" + name.replace("`", "``") + "`"
