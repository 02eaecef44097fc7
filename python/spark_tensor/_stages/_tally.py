"""Collects what fitting must know of a DataFrame's columns, with no jar. No row reaches the client."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StructField, StructType

from spark_tensor._preprocess import _encode, _java_text, _numeric
from spark_tensor._preprocess._moments import Moments
from spark_tensor._spark import _reader, _session, _step_schemas, _writer
from spark_tensor._spark._frames import reference
from spark_tensor._tensor import _cells, _lists
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec

_MAX_CATEGORIES = 1_000_000
_PARTIAL = "part int, moments binary"
_COUNTS = "input int, kind string, key string, times long"


class Frequencies(NamedTuple):
    """How often each category occurs, in ascending order. Nulls are left out."""

    kind: _encode.Kind
    counts: dict[str, int]


def moments(df: DataFrame, names: Sequence[str], axis: int | None) -> list[Moments]:
    """Returns the moments of each column, from one pass."""
    schema, cells = _selected(df, names)
    kinds = [_step_schemas.type_of(field) for field in schema]
    for field, kind in zip(schema, kinds, strict=True):
        _numeric.spec_of(field.name, kind)

    def of_partition(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        found = {name: Moments(name, axis) for name in schema.names}
        for name, column in _columns_in(batches, schema):
            found[name].add(column)
        yield _partial(found)

    def of_all(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        pickles = (each.as_py() for batch in batches for each in batch.column(1))
        yield _partial(_merged(schema.names, axis, pickles))

    partials = cells.mapInArrow(of_partition, _PARTIAL)
    if not all(map(_numeric.is_number, kinds)):
        # Those of an image take megabytes for each partition, so they are merged on the cluster.
        partials = partials.repartition(1).sortWithinPartitions("part").mapInArrow(of_all, _PARTIAL)
    total = _merged(schema.names, axis, (row[1] for row in partials.collect()))
    return [total[name] for name in names]


def frequencies(df: DataFrame, names: Sequence[str], *, in_arrays: bool) -> list[Frequencies]:
    """Counts the categories of each column in one pass; with `in_arrays`, also those in arrays."""
    schema, cells = _selected(df, names)
    each = {field.name for field in schema if in_arrays and holds_arrays(field)}
    numbers = {name: at for at, name in enumerate(schema.names)}

    def count(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for name, column in _columns_in(batches, schema):
            values = _encode.items(name, column)[0] if name in each else _values(name, column)
            if values.null_count < len(values):
                yield _counted(numbers[name], _encode.kind_of(name, values.type), values)

    # If the limit cuts any off, then some column has too many among the rest.
    totals = cells.mapInArrow(count, _COUNTS).groupBy("input", "kind", "key").sum("times")
    counts: list[dict[str, int]] = [{} for _ in schema]
    kinds = {}
    most = min(_MAX_CATEGORIES * len(schema) + 1, 2**31 - 1)
    for at, kind, key, times in totals.limit(most).collect():
        counts[at][key], kinds[at] = times, kind
    for name, at in numbers.items():
        if len(counts[at]) > _MAX_CATEGORIES:
            raise TensorError(
                f'Column "{name}" has over {_MAX_CATEGORIES} different values. Use '
                "TensorHashingEncoder, or group them first."
            )
    return [_in_order(name, kinds.get(numbers[name]), counts[numbers[name]]) for name in names]


def row_shape(df: DataFrame, name: str) -> tuple[int, ...]:
    """Returns the shape of a numeric column's rows: its hint, or that of its first row."""
    field = df.schema[name]
    shape = _numeric.spec_of(name, _step_schemas.type_of(field)).shape
    if shape is not None and None not in shape:
        return tuple(n or 0 for n in shape)
    cells = _selected(df, [name])[1]
    first = cells.where(sql.col(cells.columns[0]).isNotNull()).take(1)
    if not first:
        raise TensorError(
            f'Column "{name}" has no row to tell its shape from. Fit on rows that have values.'
        )
    value = first[0][0]
    if _reader.is_vector(field):
        return (len(value),)
    with in_column(name):
        if TensorSpec.of(field):
            return tuple(_cells.decode(value).shape)
        rows = _lists.from_lists(pa.array([value], _writer.arrow_type(field.dataType)), 0)
        return tuple(rows.shapes[0].tolist())


def holds_arrays(field: StructField) -> bool:
    """Tells whether an encoder takes a column element by element."""
    return isinstance(field.dataType, ArrayType) or TensorSpec.of(field) is not None


def _selected(df: DataFrame, names: Sequence[str]) -> tuple[StructType, DataFrame]:
    _session.require(df.sparkSession)
    own = _session.verified(df).select(*map(reference, dict.fromkeys(names)))
    return own.schema, _writer.with_cells(own)


def _columns_in(
    batches: Iterator[pa.RecordBatch], schema: StructType
) -> Iterator[tuple[str, Column]]:
    """Gives each column of each batch, unless it has nothing but nulls and so may have no dtype."""
    readers = [_reader.CellReader(StructType([field])) for field in schema]
    for batch in batches:
        for reader, array in zip(readers, batch.columns, strict=True):
            if array.null_count < len(array):
                yield from reader(pa.table({"rows": array})).items()


def _partial(found: dict[str, Moments]) -> pa.RecordBatch:
    task = TaskContext.get()
    part = pa.array([task.partitionId() if task else 0], pa.int32())
    return pa.record_batch([part, pa.array([pickle.dumps(found)])], ["part", "moments"])


def _merged(names: Sequence[str], axis: int | None, pickles: Iterable[bytes]) -> dict[str, Moments]:
    total = {name: Moments(name, axis) for name in names}
    for each in pickles:
        for name, partial in pickle.loads(each).items():
            total[name].merge(partial)
    return total


def _values(name: str, column: Column) -> pa.Array:
    if isinstance(column, Plain) and not column.is_vector:
        return column.array
    raise TensorError(
        f'Column "{name}" holds a {"Tensor" if isinstance(column, Tensors) else "vector"}, which '
        "is no category. Cast it to a string or an integer."
    )


def _counted(number: int, kind: str, values: pa.Array) -> pa.RecordBatch:
    found, times = values.drop_null().value_counts().flatten()
    is_decimal = pa.types.is_decimal(found.type)
    keys = pa.array(map(_encode.key, found.to_pylist())) if is_decimal else found.cast(pa.string())
    arrays = [np.full(len(keys), number, np.int32), pa.repeat(kind, len(keys)), keys, times]
    return pa.record_batch(arrays, ["input", "kind", "key", "times"])


def _in_order(name: str, kind: _encode.Kind | None, counts: dict[str, int]) -> Frequencies:
    if kind is None:
        raise TensorError(
            f'Column "{name}" has no rows, or nothing but nulls. Fit on rows that have values.'
        )
    keys = (
        sorted(counts, key=Decimal) if kind == "NUMBERS" else sorted(counts, key=_java_text.units)
    )
    return Frequencies(kind, {key: counts[key] for key in keys})
