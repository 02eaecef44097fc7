"""Collects an example's first rows from a DataFrame."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import DataFrame, SparkSession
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


def require_session_zone(example: Example) -> None:
    """Refuses times that a function would get in another zone than Spark gave it in training.

    A DataFrame's `toArrow` gives UTC, whatever the session's zone.
    """
    zones = {name: tz for name, own in example.types.items() if (tz := getattr(own, "tz", None))}
    if not zones:
        return
    try:
        trained = SparkSession.active().conf.get("spark.sql.session.timeZone")
    except PySparkRuntimeError:  # There is no session to compare with.
        return
    for name, zone in zones.items():
        if zone != trained and _wall_times(zone) != _wall_times(trained):
            raise TensorError(
                f'The example\'s column "{name}" is in {zone}, but this session gives a function its '
                f"times in {trained}, so the model would see other hours than training did. Give the "
                "Spark DataFrame as the example, or convert the column to the session's zone."
            )


def _wall_times(zone: str | None) -> Any:
    """Returns a zone's clock on every day of 64 years, since one zone has several names."""
    days = pa.array(np.arange(64 * 365) * 86_400, pa.timestamp("s", zone))
    try:
        return pc.local_timestamp(days)
    except pa.ArrowInvalid:  # Java knows names that Arrow does not.
        return zone
