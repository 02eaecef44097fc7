"""Readies DataFrames for tables. With no JVM at hand, it mirrors Java's WriteOptions."""

import functools
import os
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, StructField, StructType

from spark_tensor._spark import _paths, _session, _writer
from spark_tensor._tensor._errors import refusals
from spark_tensor._tensor._spec import TensorSpec

# The same options as in Java's WriteOptions, which gives the reasons.
_OPTIONS = {
    "parquet.block.size": str(32 << 20),
    "parquet.page.size": str(256 << 10),
    "parquet.page.size.row.check.min": "1",
    "parquet.statistics.truncate.length": "64",
}
_WRITES = ("save", "parquet", "orc", "json", "csv", "text")
_SAMPLE_ROWS, _SAMPLE_BYTES, _WORTHWHILE_RATIO = 32, 1 << 15, 3


def writer(df: DataFrame, *, portable: bool = False) -> DataFrameWriter:
    """Returns `df.write` with the Parquet options that load fastest.

    It runs the query for its first rows, to see whether their tensors are worth compressing. Only
    readers with spark-tensor see tensors in the files; for others, call `to_plain` first.

    Args:
        df: The rows.
        portable: Whether to store the tensor types of a session with no jar, even if this one has
            it. Only then can such a session open a new Delta or catalog table.
    """
    spark = df.sparkSession
    with refusals():
        df = _session.verified(_writer.adopted(df))
        if _session.in_jvm(spark):
            options = dict(_session.bridge(spark, "writer").writeOptions(df._jdf))
        else:
            options = _write_options(df)
        if portable or any(
            isinstance(f.dataType, BinaryType) and TensorSpec.of(f) for f in df.schema
        ):
            df = _in_portable_types(df)
    result = df.write.options(**options)
    for name in _WRITES:
        setattr(result, name, _resolving(spark, getattr(result, name)))
    return result


def _in_portable_types(df: DataFrame) -> DataFrame:
    """No expression of Spark's makes a user-defined type, so the rows pass through Python."""
    schema = _writer.in_types(df.schema, has_jar=False)
    if schema.json() == df.schema.json():
        return df
    _session.require(df.sparkSession)
    numbered = StructType(
        [StructField(f"c{i}", f.dataType, f.nullable) for i, f in enumerate(schema)]
    )
    return (
        _writer.with_cells(df)
        .mapInArrow(lambda batches: batches, numbered)
        .select(
            *(sql.col(f"c{i}").alias(f.name, metadata=f.metadata) for i, f in enumerate(schema))
        )
    )


def _resolving(spark: SparkSession, write: Callable[..., None]) -> Callable[..., None]:
    """Makes a writer's method take its path, and raise refusals, as our own calls do."""

    @functools.wraps(write)
    def resolving(path: str | os.PathLike[str] | None = None, *args: Any, **kwargs: Any) -> None:
        with refusals():
            write(None if path is None else _paths.resolved(spark, path), *args, **kwargs)

    return resolving


def _write_options(df: DataFrame) -> dict[str, str]:
    tensors = [field.name for field in df.schema if TensorSpec.of(field)]
    settings = ("parquet.enable.dictionary", "parquet.column.statistics.enabled")
    options = _OPTIONS | {f"{each}#{name}": "false" for each in settings for name in tensors}
    if tensors:
        cells = (sql.col(f"c{df.columns.index(name)}") for name in tensors)
        starts = (cell.substr(1, _SAMPLE_BYTES) for cell in cells)
        rows = _writer.with_cells(df).select(*starts).take(_SAMPLE_ROWS)
        sample = b"".join(cell for row in rows for cell in row if cell is not None)
        pays = _WORTHWHILE_RATIO * len(pa.compress(sample, "snappy")) <= len(sample)
        options["compression"] = "snappy" if pays or not sample else "none"
    return options
