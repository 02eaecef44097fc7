"""Reaches the fields of structs by their dotted names."""

from collections.abc import Iterable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import DataType, StructType

from spark_tensor._spark._frames import reference
from spark_tensor._tensor._columns import spelled


def added(df: DataFrame, names: Iterable[str]) -> DataFrame:
    """Adds a column for each name that is no column and leads to a field."""
    dotted = sorted(name for name in names if isinstance(name, str) and "." in name)
    found = {n: _find(df, n) for n in dotted if spelled(n, df.columns) not in df.columns}
    fields = {name: field for name, field in found.items() if field is not None}
    return df.withColumns(fields) if fields else df


def _find(df: DataFrame, name: str) -> Column | None:
    kind: DataType = df.schema
    column = None
    for part in name.split("."):
        if not isinstance(kind, StructType) or spelled(part, kind.names) not in kind.names:
            return None
        field = kind[spelled(part, kind.names)]
        kind = field.dataType
        column = sql.col(reference(field.name)) if column is None else column.getField(field.name)
    return column
