"""Learns the dtype and shape of tensor columns from their cells' headers, as SpecInference does."""

import pickle
from collections.abc import Iterator, Mapping

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_tensor._spark import _reader, _session, _writer
from spark_tensor._tensor import _cells
from spark_tensor._tensor._arrays import MAX_RANK, signature
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec

_LONGEST_HEADER = 4 + 4 * MAX_RANK


def described(df: DataFrame, hints: Mapping[str, TensorSpec]) -> dict[str, TensorSpec]:
    """Runs one job, in which only headers reach Python. A column with no tensor keeps its hint."""
    _session.require(df.sparkSession)
    kinds = {name: hint.kind for name, hint in hints.items()}
    remedies = {name: _reader.remedies(df.schema[name]) for name in hints}

    def summarize(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        seen: dict[str, TensorSpec] = {}
        for batch in batches:
            for i, (name, kind) in enumerate(kinds.items()):
                pairs = pa.table(batch.columns[2 * i : 2 * i + 2], ["header", "length"]).drop_null()
                for pair in pairs.group_by(pairs.column_names).aggregate([]).to_pylist():
                    with in_column(name):
                        row = TensorSpec(kind, *_cells.parse_header(pair["header"], pair["length"]))
                    seen[name] = _common(name, seen.get(name, row), row, remedies[name])
        yield pa.record_batch([pa.array([pickle.dumps(seen)])], ["seen"])

    parts = []
    for cell in (f"c{df.columns.index(name)}" for name in hints):
        rank = f"coalesce(ascii(cast(substring({cell}, 4, 1) AS string)), 0)"
        size = f"least(4 + 4 * greatest({rank}, 0), {_LONGEST_HEADER})"
        parts += [sql.expr(f"substring({cell}, 1, {size})"), sql.length(cell)]
    headers = _writer.with_cells(_session.verified(df)).select(*parts)
    headers = headers.toDF(*(f"c{i}" for i in range(len(parts))))
    total: dict[str, TensorSpec] = {}
    for row in headers.mapInArrow(summarize, "seen binary").collect():
        for name, spec in pickle.loads(row[0]).items():
            total[name] = _common(name, total.get(name, spec), spec, remedies[name])
    return {**hints, **total}


def _common(
    name: str, one: TensorSpec, other: TensorSpec, remedies: _reader.Remedies
) -> TensorSpec:
    if one.dtype != other.dtype:
        raise TensorError(
            f'Column "{name}" has rows of both {one.dtype} and {other.dtype}. A column has one '
            f"dtype. {remedies.dtype}"
        )
    if one.shape == other.shape:
        return one
    if one.kind == "fixed":
        raise TensorError(
            f'Column "{name}" is fixed, but has rows of both {signature(one.dtype, one.shape)} and '
            f"{signature(other.dtype, other.shape)}. {remedies.shape}"
        )
    if one.shape is None or other.shape is None or len(one.shape) != len(other.shape):
        return TensorSpec(one.kind, one.dtype)
    lengths = [a if a == b else None for a, b in zip(one.shape, other.shape, strict=True)]
    return TensorSpec(one.kind, one.dtype, lengths)
