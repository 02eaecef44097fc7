"""Readies DataFrames for tables. Under Spark Connect, it does in SQL what the JVM otherwise does."""

import functools
import os
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import StructField

from spark_tensor._spark import _paths, _session
from spark_tensor._spark._calls import call
from spark_tensor._spark._frames import describe, reference
from spark_tensor._tensor._arrays import signature
from spark_tensor._tensor._errors import TensorError, refusals
from spark_tensor._tensor._spec import HINT, PLAIN, TensorSpec

# The same options as in Java's WriteOptions, which gives the reasons.
_OPTIONS = {
    "parquet.block.size": str(32 << 20),
    "parquet.page.size": str(256 << 10),
    "parquet.page.size.row.check.min": "1",
    "parquet.statistics.truncate.length": "64",
}
_WRITES = ("save", "parquet", "orc", "json", "csv", "text")
_SAMPLE_ROWS, _SAMPLE_BYTES, _WORTHWHILE_RATIO = 32, 1 << 15, 3


def writer(df: DataFrame) -> DataFrameWriter:
    """Returns `df.write` with the Parquet options that load fastest.

    It runs the query for its first rows, to see whether their tensors are worth compressing. Only
    readers with spark-tensor see tensors in the files; for others, call `to_plain` first.
    """
    spark = df.sparkSession
    _session.require(spark)
    df = _session.verified(df)
    with refusals():
        if _session.is_connect(spark):
            options = _write_options(df)
        else:
            options = dict(_session.bridge(spark, "writer").writeOptions(df._jdf))
    result = df.write.options(**options)
    for name in _WRITES:
        setattr(result, name, _resolving(spark, getattr(result, name)))
    return result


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
        starts = [sql.unwrap_udt(reference(name)).substr(1, _SAMPLE_BYTES) for name in tensors]
        rows = df.select(*starts).take(_SAMPLE_ROWS)
        sample = b"".join(cell for row in rows for cell in row if cell is not None)
        pays = _WORTHWHILE_RATIO * len(pa.compress(sample, "snappy")) <= len(sample)
        options["compression"] = "snappy" if pays or not sample else "none"
    return options


def to_plain(df: DataFrame) -> DataFrame:
    """Turns every tensor column of `df` into plain arrays, for a table that others read without the
    jar.
    """
    spark = df.sparkSession
    _session.require(spark)
    with refusals():
        if _session.is_connect(spark):
            return df.select(*(_plain(df, field) for field in df.schema))
        return DataFrame(_session.bridge(spark, "to_plain").toPlain(df._jdf), spark)


def _plain(df: DataFrame, field: StructField) -> Column:
    column, hint = sql.col(reference(field.name)), TensorSpec.of(field)
    if hint is None:
        if "io.sparktensor.udt." in field.dataType.json():
            raise TensorError(
                f'Column "{field.name}" has tensors inside it, and only whole columns are converted. '
                "Select or explode them, or wrap them in tensor_to_array."
            )
        return column
    spec = hint
    if hint.dtype is None or (hint.kind == "fixed" and hint.shape is None):
        first = describe(df.select(column).where(column.isNotNull()).limit(1))[field.name]
        # A ragged row has its shape with it, so only a declared one is recorded.
        spec = first if hint.kind == "fixed" else TensorSpec("ragged", first.dtype, hint.shape)
    notes = {key: value for key, value in field.metadata.items() if key != HINT}
    plain = call("tensor_to_plain", column, signature(spec.dtype, spec.shape))
    return plain.alias(field.name, metadata=notes | {PLAIN: repr(spec)})
