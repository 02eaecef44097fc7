"""Gives columns their Spark types, and turns them into the Arrow batches that Spark takes."""

import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type
from pyspark.sql.types import BinaryType, DataType, StructField, StructType

from spark_tensor import types as udts
from spark_tensor._spark import _footer_types, _reader, _session
from spark_tensor._tensor import _arrays, _cells, _columns, _lists, _ragged, _results
from spark_tensor._tensor._columns import Check, Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import HINT, TensorSpec

# A batch's columns in the schema's order and types, with tensors that are not yet cells.
CheckedColumns: TypeAlias = list[Column]


def field_of(name: str, column: Column) -> StructField | None:
    """Returns None if the values do not show a type, as when all are null."""
    if isinstance(column, Tensors):
        shape = column.shape
        if column.kind == "fixed" and shape is None:
            shape = Check(TensorSpec("fixed"), "", "Declare it as ragged.")(column.rows).shape
        return TensorSpec(column.kind, column.rows.dtype, shape).field(name)
    kind = _spark_type(column.array.type)
    return None if "void" in kind.simpleString().replace("void:", "") else StructField(name, kind)


def check_names(df: DataFrame) -> None:
    if len(set(df.columns)) < len(df.columns):
        raise TensorError(f"Two of the columns {df.columns} have one name. Rename or drop one.")


def with_cells(df: DataFrame) -> DataFrame:
    """Returns tensors as binary, and under names that PySpark cannot mistake for paths."""
    check_names(df)
    spark = df.sparkSession
    own = all(_reader.is_jar_type(field.dataType) for field in df.schema if TensorSpec.of(field))
    if own and _session.in_jvm(spark):
        return DataFrame(_session.bridge(spark, "cells").cells(df._jdf), spark)
    renamed = df.toDF(*(f"c{i}" for i in range(len(df.columns))))
    return renamed.select(
        *(
            _cells_of(f"c{i}", field.dataType).alias(f"c{i}") if TensorSpec.of(field) else f"c{i}"
            for i, field in enumerate(df.schema)
        )
    )


def adopted(df: DataFrame) -> DataFrame:
    """Gives the jar's types to tensor columns of other forms, if the session has the jar.

    If it has none, this marks the tensors in Parquet that was written with the jar.
    """
    if not hasattr(type(df), "mapInArrow"):
        raise TensorError(
            f"The rows are a {type(df).__module__}.{type(df).__name__}. Give a Spark DataFrame, "
            "which st.from_numpy makes of arrays, pandas or Arrow."
        )
    df = _footer_types.restored(df)
    fields = df.schema.fields
    foreign = [bool(TensorSpec.of(f)) and not _reader.is_jar_type(f.dataType) for f in fields]
    if not any(foreign) or not _session.has_jar(df.sparkSession):
        return df
    columns = [
        _in_jar_type(f"c{i}", field.dataType, field) if foreign[i] else sql.col(f"c{i}")
        for i, field in enumerate(fields)
    ]
    return df.toDF(*(f"c{i}" for i in range(len(fields)))).select(
        *(each.alias(f.name, metadata=_notes(f)) for each, f in zip(columns, fields, strict=True))
    )


def for_session(spark: SparkSession, schema: StructType) -> StructType:
    """Returns a schema whose tensors, at any depth, have the types that this session takes."""
    return in_types(schema, _session.has_jar(spark))


def in_types(schema: StructType, has_jar: bool) -> StructType:
    """Returns a schema whose tensors, at any depth, have the jar's types or the portable ones."""

    def converted(kind: Any) -> Any:
        if isinstance(kind, udts.TensorUDT | udts.RaggedTensorUDT):
            return udts._for_session(kind, has_jar)
        if isinstance(kind, types.ArrayType):
            return types.ArrayType(converted(kind.elementType), kind.containsNull)
        if isinstance(kind, types.MapType):
            parts = converted(kind.keyType), converted(kind.valueType)
            return types.MapType(*parts, kind.valueContainsNull)
        if isinstance(kind, StructType):
            return StructType(
                [StructField(f.name, converted(f.dataType), f.nullable, f.metadata) for f in kind]
            )
        return kind

    return StructType(
        [StructField(f.name, converted(_type_of(f)), f.nullable, _notes(f)) for f in schema]
    )


def _type_of(field: StructField) -> DataType:
    """Returns a column's type, which for tensors is the one that every session takes."""
    spec = TensorSpec.of(field)
    if spec is None:
        return field.dataType
    return udts.PortableTensorUDT() if spec.kind == "fixed" else udts.PortableRaggedTensorUDT()


def _notes(field: StructField) -> dict[str, Any]:
    """Returns a column's metadata for when its type tells the kind, which a binary's hint may do."""
    spec = TensorSpec.of(field) if isinstance(field.dataType, BinaryType) else None
    hint = {} if spec is None else {HINT: _arrays.signature(spec.dtype, spec.shape)}
    return field.metadata | hint


def _cells_of(name: str, held: DataType) -> SparkColumn:
    return sql.col(name) if isinstance(held, BinaryType) else sql.unwrap_udt(name)


def _in_jar_type(name: str, held: DataType, wanted: StructField) -> SparkColumn:
    column = sql.call_function("tensor_from_cell", _cells_of(name, held))
    is_fixed = isinstance(_type_of(wanted), udts.TensorUDT)
    return sql.call_function("tensor_as_fixed", column) if is_fixed else column


class CellWriter:
    """Checks batches against a schema, and encodes their tensors as binary cells.

    Spark takes the batches in the schema `stored`, and `wrap` gives the columns their names and the
    session's tensor types. With no jar, no expression makes a UDT, so `stored` has those already.
    """

    def __init__(self, schema: StructType, source: str) -> None:
        self.schema = schema
        self._source = source
        remedy = "If shapes vary, return a list or a Ragged, or declare the column as ragged."
        specs = {field.name: TensorSpec.of(field) for field in schema}
        self._checks = {name: Check(spec, source, remedy) for name, spec in specs.items() if spec}
        self.stored = StructType([StructField(f"c{i}", _type_of(f)) for i, f in enumerate(schema)])
        self.arrow_types = {
            field.name: arrow_type(stored.dataType)
            for field, stored in zip(schema, self.stored, strict=True)
        }
        dtypes = {pa.from_numpy_dtype(each): each for each in _arrays.NATIVE}
        self._numbers = {(name, dtypes[t]) for name, t in self.arrow_types.items() if t in dtypes}

    def checked(self, columns: Mapping[str, Column]) -> CheckedColumns:
        if columns.keys() != self.arrow_types.keys():
            raise TensorError(
                f"The function returned the columns {list(columns)}, but {self._source} "
                f"{self.schema.names}. Return the same columns from every batch."
            )
        _results.same_length(columns)
        parts = []
        for field in self.schema.fields:
            with in_column(field.name):
                parts.append(part := self._part(field, columns[field.name]))
                if not isinstance(part, _columns.DENSE):
                    _check_nulls(field, part)
        return parts

    def encode(self, batch: CheckedColumns) -> pa.RecordBatch:
        arrays = []
        for name, part in zip(self.schema.names, batch, strict=True):
            with in_column(name):
                if isinstance(part, Stacked):
                    arrays.append(_cells.encode_stacked(part.dense))
                elif isinstance(part, Tensors):
                    arrays.append(_cells.encode_column(part.rows))
                else:
                    arrays.append(part.array)
        return pa.RecordBatch.from_arrays(arrays, self.stored.names)

    def wrap(self, stored: DataFrame) -> DataFrame:
        """Takes rows in the schema `stored`, or with binary in place of its tensor types."""
        has_jar = _session.has_jar(stored.sparkSession)
        held = [field.dataType for field in stored.schema]
        if not has_jar and any(
            TensorSpec.of(field) and isinstance(kind, BinaryType)
            for field, kind in zip(self.schema, held, strict=True)
        ):
            _session.require(stored.sparkSession)
            stored = stored.mapInArrow(lambda batches: batches, self.stored)
        columns = []
        for field, name, kind in zip(self.schema, self.stored.names, held, strict=True):
            converts = has_jar and TensorSpec.of(field)
            column = _in_jar_type(name, kind, field) if converts else sql.col(name)
            columns.append(column.alias(field.name, metadata=_notes(field)))
        return stored.select(*columns)

    def _part(self, field: StructField, column: Column) -> Column:
        wanted, check = self.arrow_types[field.name], self._checks.get(field.name)
        if isinstance(column, Tensors):
            if check is not None:
                return check.column(column)
            if not _ragged.present(column.rows).any():
                return Plain(pa.nulls(len(column.rows), wanted))
        elif isinstance(column, Numbers) and (field.name, column.dense.dtype) in self._numbers:
            return column
        elif column.array.null_count == (rows := len(column.array)):
            if check is None:
                return Plain(pa.nulls(rows, wanted))
            return Tensors(check.spec.kind, _ragged.nulls(rows, np.dtype(bool)))
        elif check is not None and column.is_numeric:
            return check(column.rows())
        array = _lists.to_lists(column.rows) if isinstance(column, Tensors) else column.array
        if check is None and array.type == wanted:
            return Plain(array)
        found = _spark_type(array.type).simpleString()
        if check is not None or found != _spark_type(wanted).simpleString():
            raise TensorError(
                f"It holds {found}, but {self._source} {field.dataType.simpleString()}. "
                "Convert it, or declare that type in the schema."
            )
        try:
            return Plain(array.cast(wanted))
        except pa.ArrowInvalid as failure:
            raise TensorError(f"Spark cannot hold its values: {failure}. Round them.") from failure


def _check_nulls(field: StructField, column: Column) -> None:
    if not field.nullable and (
        column.array.null_count
        if isinstance(column, Plain)
        else not _ragged.present(column.rows).all()
    ):
        raise TensorError("It has a null. Declare a schema in which it is nullable.")
    if isinstance(column, Plain) and _holds_a_barred_null(column.array, field.dataType):
        raise TensorError(
            "It has a null inside a value, which its type rules out. "
            "Declare a type in which that may be null."
        )


def _holds_a_barred_null(array: pa.Array, kind: DataType) -> bool:
    if isinstance(kind, types.ArrayType):
        inner = [(array.flatten(), kind.elementType, kind.containsNull)]
    elif isinstance(kind, types.MapType):
        entries = pa.ListArray.from_arrays(array.offsets, array.items).filter(array.is_valid())
        inner = [(entries.flatten(), kind.valueType, kind.valueContainsNull)]
    elif isinstance(kind, StructType):
        parts = array.drop_null().flatten()
        inner = [(part, f.dataType, f.nullable) for part, f in zip(parts, kind, strict=True)]
    else:
        return False
    return any(
        (part.null_count and not nullable) or _holds_a_barred_null(part, each)
        for part, each, nullable in inner
    )


def arrow_type(kind: DataType) -> pa.DataType:
    """Converts a Spark type. Newer releases of PySpark must be told that the zone is UTC."""
    convert: Any = to_arrow_type
    asks = "timezone" in inspect.signature(convert).parameters
    return convert(kind, timezone="UTC") if asks else convert(kind)


def _spark_type(kind: pa.DataType) -> DataType:
    if _lists.is_list(kind):
        kind = pa.list_(arrow_type(_spark_type(kind.value_type)))
    elif pa.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    try:
        return from_arrow_type(_lists.WIDER_IN_SPARK.get(kind, kind), prefer_timestamp_ntz=True)
    except TypeError as failure:
        raise TensorError(f"Spark has no type for {kind}. Convert it.") from failure
