"""Collects an example's first rows from a DataFrame."""

from collections.abc import Collection, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_tensor._models import _example
from spark_tensor._models._example import Example
from spark_tensor._preprocess import _step
from spark_tensor._preprocess._step import Step
from spark_tensor._spark import _applied, _fields, _frames, _reader, _session, _writer
from spark_tensor._storage import _classes
from spark_tensor._tensor import _lists
from spark_tensor._tensor._columns import Plain
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._spec import TensorSpec


def of(df: DataFrame, named: Collection[str], wanted: Collection[str] | None) -> Example:
    """`named` may have the fields of structs. `wanted` has the columns of use, or is None for all."""
    if df.isStreaming:
        raise TensorError("The example is a stream. Give a few rows that are not.")
    spark, classes = df.sparkSession, _classes.in_spark(each.jsonValue() for each in df.schema)
    df = _fields.added(_writer.adopted(df), named)
    df = df.select(*map(_frames.reference, _example.chosen(df.columns, wanted)))
    with refusals(), _session.cancellable(spark):
        tables = [_frames.collected(df.limit(_example.ROWS))]
        _example.require_rows(len(tables[0]))
        for at, name in enumerate(df.columns):
            if all(each.column(at).null_count == len(each) for each in tables):
                real = df.where(sql.col(_frames.reference(name)).isNotNull())
                tables += filter(len, [_frames.collected(real.limit(1))])
    table = pa.concat_tables(each.cast(tables[0].schema) for each in tables)
    columns = _reader.CellReader(df.schema)(table)
    for name, column in columns.items():
        if isinstance(column, Plain) and column.is_vector:
            columns[name] = Plain(_lists.to_lists(column.rows()))
    types = {
        field.name: TensorSpec.of(field) or _step.type_of(columns[field.name])
        for field in df.schema
    }
    return Example(columns, types, classes, spark.conf.get("spark.sql.session.timeZone"))


def require_raw(df: DataFrame, inputs: Sequence[str], steps: Sequence[Step]) -> None:
    schema = _fields.added(_writer.adopted(df), inputs).schema
    for name in inputs:
        _applied.require_raw(schema[name], steps)
