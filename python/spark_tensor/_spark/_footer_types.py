"""Finds the tensors in Parquet that was written with the jar, for a session that has none.

Spark cannot load the types that such a footer names, so it ignores the footer's whole schema and
gives bare binary. A column counts as tensors only if both the footer and its first value say so.
"""

import contextlib
import functools
import json
import re
import warnings
from typing import Any

import pyarrow.parquet as pq
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType

from spark_tensor._spark import _input_files, _session
from spark_tensor._tensor import _cells
from spark_tensor._tensor._arrays import MAX_RANK
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import HINT, TensorSpec, of_cells

_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"
_SCHEMA_START = '{"type":"struct","fields":['
# A file's name, and the partition folders above it.
_INSIDE_TABLE = re.compile(r"(/[^/]*=[^/]*)*/[^/]*$")

# A field in Spark's JSON schema.
_Field = dict[str, Any]


def restored(df: DataFrame) -> DataFrame:
    """Gives the hint to each binary column that holds such a table's tensors."""
    fields, spark = df.schema.fields, df.sparkSession
    # Whatever Spark reads from a file is nullable.
    bare = [
        i
        for i, field in enumerate(fields)
        if isinstance(field.dataType, BinaryType) and field.nullable and not TensorSpec.of(field)
    ]
    if not bare or _session.has_jar(spark) or df.isStreaming:
        return df
    files = _first_files(df)
    # A footer on this machine costs less than a job, and any other costs more.
    if all(map(_input_files.mounted, files)) and not any(map(of_cells, _stored(spark, files))):
        return df
    headers = {i: first_header(df, i) for i in bare}
    headers = {i: header for i, header in headers.items() if header is None or _is_cell(*header)}
    stored = _stored(spark, files) if headers else []
    specs = {i: spec for i in headers if (spec := _spec(fields[i].name, headers[i], stored))}
    if not specs:
        return df
    notes = [
        f.metadata | ({HINT: repr(specs[i])} if i in specs else {}) for i, f in enumerate(fields)
    ]
    return _numbered(df).select(
        *(sql.col(f"c{i}").alias(field.name, metadata=notes[i]) for i, field in enumerate(fields))
    )


def first_header(df: DataFrame, index: int) -> tuple[bytes, int] | None:
    """Returns the start and the length of a column's first cell, or None if it has only nulls."""
    cell = sql.col(f"c{index}")
    if not isinstance(df.schema.fields[index].dataType, BinaryType):
        cell = sql.unwrap_udt(cell)
    start = cell.substr(1, 4 + 4 * MAX_RANK)
    rows = _numbered(df).where(cell.isNotNull()).select(start, sql.length(cell)).take(1)
    return (bytes(rows[0][0]), rows[0][1]) if rows else None


def _numbered(df: DataFrame) -> DataFrame:
    return df.toDF(*(f"c{i}" for i in range(len(df.columns))))


def _is_cell(header: bytes, length: int) -> bool:
    with contextlib.suppress(TensorError):
        return bool(_cells.parse_header(header, length))
    return False


def _spec(name: str, header: tuple[bytes, int] | None, stored: list[_Field]) -> TensorSpec | None:
    """Returns None unless the stored columns that this one may come from are tensors of one kind."""
    sources = [field for field in stored if field["name"].lower() == name.lower()]
    if not sources and header is not None:
        # It has been renamed.
        binary = (field for field in stored if '"binary"' in json.dumps(field["type"]))
        row = _cells.parse_header(*header)
        sources = [field for field in binary if _may_hold(of_cells(field), *row)]
    specs = {spec for field in sources if (spec := of_cells(field))}
    if not all(map(of_cells, sources)) or len({spec.kind for spec in specs}) != 1:
        return None
    spec = specs.pop()
    return TensorSpec(spec.kind) if specs else spec


def _may_hold(spec: TensorSpec | None, dtype: Any, shape: tuple[int, ...]) -> bool:
    """Ordinary bytes, which have no spec, may hold anything."""
    if spec is None:
        return True
    lengths = shape if spec.shape is None else spec.shape
    return (
        (spec.dtype is None or spec.dtype == dtype)
        and len(lengths) == len(shape)
        and all(own in (None, length) for own, length in zip(lengths, shape, strict=True))
    )


def _first_files(df: DataFrame) -> list[str]:
    """Returns the Parquet file of each table from which Spark takes the schema."""
    try:
        files = _input_files.of(df)
    except PySparkException:  # A platform may keep a table's files to itself.
        return []
    parquet = sorted((file for file in files if file.endswith(".parquet")), reverse=True)
    return list({_INSIDE_TABLE.sub("", file): file for file in parquet}.values())


def _stored(spark: SparkSession, files: list[str]) -> list[_Field]:
    """Returns the fields of some footers. It gives none unless it can read them all."""
    fields: list[_Field] = []
    for file in files:
        try:
            local = _input_files.mounted(file)
            fields += _on_disk(local) if local else _through_spark(spark, file)
        except Exception as failure:  # noqa: BLE001 - each file system has errors of its own
            problem = str(failure).partition("\n")[0] or type(failure).__name__
            warnings.warn(
                f"The footer of {file} cannot be read, so any tensors that were written to it with "
                f"the jar stay bytes: {problem}. Give spark.read a schema.",
                stacklevel=2,
            )
            return []
    return fields


def _on_disk(path: str) -> list[_Field]:
    notes = pq.read_metadata(path).metadata or {}
    return list(json.loads(notes.get(_SCHEMA_KEY, "{}")).get("fields", ()))


@functools.lru_cache(64)
def _through_spark(spark: SparkSession, file: str) -> list[_Field]:
    """Reads the file as text, the one source that has Spark's credentials and holds no whole file."""
    value = sql.col("value")
    lines = spark.read.text(_input_files.escaped(file))
    lines = lines.where(value.contains(_SCHEMA_START) & value.contains("spark_tensor.types."))
    for row in lines.select(value.cast("binary")).tail(1):
        text = bytes(row[0]).decode(errors="replace")
        # A nested struct starts alike, so the search starts at the key if the line has it.
        start = text.index(_SCHEMA_START, max(0, text.rfind(_SCHEMA_KEY.decode())))
        return list(json.JSONDecoder().raw_decode(text, start)[0]["fields"])
    return []
