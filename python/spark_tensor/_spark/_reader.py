"""Reads a DataFrame's schema, and the Arrow tables in which Spark sends its rows."""

from typing import NamedTuple

import pyarrow as pa
from pyspark.sql.types import ArrayType, BooleanType, DataType, NumericType, StructField, StructType

from spark_tensor._tensor import _cells, _columns, _nested
from spark_tensor._tensor._columns import Check, Column, Field, Plain, Stacked, one_array
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import UDT_KINDS, TensorSpec


def fields(schema: StructType) -> list[Field]:
    return [
        Field(
            each.name,
            TensorSpec.of(each),
            is_vector(each),
            _holds_numbers(each.dataType),
            _nested.of(each.dataType.jsonValue()),
        )
        for each in schema
    ]


def is_pure(schema: StructType) -> bool:
    return len(schema) == 1 and _columns.is_pure(fields(schema))


def is_vector(field: StructField) -> bool:
    return type(field.dataType).__name__ == "VectorUDT"


def _holds_numbers(kind: DataType) -> bool:
    if isinstance(kind, ArrayType):
        return _holds_numbers(kind.elementType)
    return isinstance(kind, NumericType | BooleanType) and kind.typeName() != "decimal"


class Remedies(NamedTuple):
    """What to do about a tensor column whose rows differ."""

    dtype: str
    shape: str


def is_jar_type(kind: DataType) -> bool:
    """Tells the jar's two types from the other forms in which a column holds tensors."""
    return getattr(kind, "scalaUDT", str)() in UDT_KINDS


def remedies(field: StructField) -> Remedies:
    """Names SQL functions only for a column that they take."""
    if is_jar_type(field.dataType):
        return Remedies(
            "Convert it with tensor_cast.", "Resize it, or mark the column with tensor_as_ragged."
        )
    return Remedies(
        "Convert it with astype, where it is made.",
        "Resize it, or declare the column as ragged, where it is made.",
    )


class CellReader:
    """Reads the Arrow tables in which Spark sends a DataFrame's rows, with tensors as cells."""

    def __init__(self, schema: StructType) -> None:
        self._fields = fields(schema)
        self._checks = {
            field.name: Check(field.spec, "the column is declared", remedies(given).shape)
            for field, given in zip(self._fields, schema, strict=True)
            if field.spec
        }

    def __call__(self, table: pa.Table) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for field, chunks in zip(self._fields, table.columns, strict=False):
            if (check := self._checks.get(field.name)) is None:
                columns[field.name] = Plain(one_array(chunks), field.is_vector, field.nesting)
                continue
            with in_column(field.name):
                columns[field.name] = _decoded(chunks, check)
        return columns


def _decoded(cells: pa.ChunkedArray | pa.Array, check: Check) -> Column:
    if check.spec.kind == "fixed":
        chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
        if (dense := _cells.decode_stacked(chunks)) is not None:
            return check.column(Stacked(dense))
    if isinstance(rows := _cells.decode_column(one_array(cells), check.spec), int):
        raise TensorError(_columns.UNKNOWN_DTYPE)
    return check(rows)
