"""Builds the call of a SQL function from Python's values."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as sql

from spark_tensor import _jar
from spark_tensor._spark import _session
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._errors import TensorError

ColumnOrName: TypeAlias = Column | str
Operand: TypeAlias = Column | str | float | Sequence[Any] | _arrays.Array


def call(name: str, *arguments: Any) -> Column:
    """Calls a SQL function by name. Trailing Nones are arguments that were left out."""
    spark = SparkSession.getActiveSession()
    # A column belongs to no session, and may be meant for another than the active one.
    if spark is not None and not _session.has_jar(spark) and not _jar.is_in_any():
        raise _session.missing_jar(
            spark, f"The SQL function {name}", "Do it with NumPy in spark_tensor.map_batches"
        )
    given = list(arguments)
    while given and given[-1] is None:
        given.pop()
    if any(each is None for each in given):
        raise TensorError(f"{name} was given an argument without the one before it. Give both.")
    return sql.call_function(name, *map(_constant, given))


def operand(value: Operand) -> Column:
    if isinstance(value, str):
        return sql.col(value)
    if not _arrays.is_array(value) and not isinstance(value, list | tuple):
        return _constant(value)
    array = _arrays.as_tensor(value)
    data = sql.lit(bytearray(_arrays.raw(array).data))
    return call("tensor_from_bytes", data, array.dtype.name, array.shape)


def dtype_name(dtype: Any) -> str | None:
    return None if dtype is None else _arrays.dtype_of(dtype).name


def _constant(value: Any) -> Column:
    if isinstance(value, list | tuple | np.ndarray):
        return sql.array(*map(_constant, value))
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise TensorError(
            f"{value} is outside the range of int64. Give it as an array, or a float."
        )
    # lit gives a Column back as it is.
    return sql.lit(value)
