"""Reads a DataFrame's schema, and the Arrow tables in which Spark sends its rows."""

import pyarrow as pa
from pyspark.sql.types import ArrayType, BooleanType, DataType, NumericType, StructField, StructType

from spark_tensor._tensor import _cells, _columns, _nested
from spark_tensor._tensor._columns import Check, Column, Field, Plain, one_array
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec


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


class CellReader:
    """Reads the Arrow tables in which Spark sends a DataFrame's rows, with tensors as cells."""

    def __init__(self, schema: StructType) -> None:
        self._fields = fields(schema)
        remedy = "Resize it, or mark the column with tensor_as_ragged."
        self._checks = {
            f.name: Check(f.spec, "the column is declared", remedy) for f in self._fields if f.spec
        }

    def __call__(self, table: pa.Table) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for field, chunks in zip(self._fields, table.columns, strict=False):
            array, check = one_array(chunks), self._checks.get(field.name)
            if check is None:
                columns[field.name] = Plain(array, field.is_vector, field.nesting)
                continue
            with in_column(field.name):
                if isinstance(rows := _cells.decode_column(array, check.spec), int):
                    raise TensorError(_columns.UNKNOWN_DTYPE)
                columns[field.name] = check(rows)
        return columns
