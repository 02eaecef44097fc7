"""Converts the batch that a user gives a model into the columns of its signature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._serving import _messages
from spark_tensor._serving._manifest import Port
from spark_tensor._tensor import _arrays, _lists, _ragged, _results
from spark_tensor._tensor._columns import Check, Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column


def columns_of(batch: Any, inputs: Sequence[Port]) -> dict[str, Column]:
    takes = {port.name: port.signature for port in inputs}
    given = _results.by_name(batch)
    if given is None and len(inputs) > 1:
        raise TensorError(f"The model takes {takes}. Give a dict or a DataFrame of those.")
    given = dict.fromkeys(takes, batch) if given is None else given
    if missing := [name for name in takes if name not in given]:
        raise TensorError(f"The batch lacks {missing}, and the model takes {takes}.")
    columns = {}
    for port in inputs:
        with in_column(port.name):
            columns[port.name] = _column(given[port.name], port)
    _results.same_length(columns)
    return columns


def _column(value: Any, port: Port) -> Column:
    """Converts a column for an input. Python's numbers take its dtype, and others must fit unchanged."""
    if port.dtype == "string" and port.shape and not isinstance(value, Plain):
        value = [row.tolist() if _arrays.is_array(row) else row for row in value]
    column, spec = _results.column_of(value), port.spec
    if spec is None:
        if isinstance(column, Tensors) or column.is_numeric:
            raise TensorError(
                f"It holds numbers, and the model takes {port.signature}. Convert it."
            )
        return column
    dtype, untyped = (
        _arrays.dtype_of(port.dtype),
        isinstance(value, list) and isinstance(column, Plain),
    )
    if isinstance(column, Stacked if port.shape else Numbers) and (
        (column.dense.dtype, column.dense.shape[1:]) == (dtype, port.shape)
    ):
        return column
    if isinstance(column, Plain) and not column.is_numeric:
        kind, count = column.array.type, len(column.array)
        if column.array.null_count == count:
            column = Tensors("ragged", _ragged.nulls(count, dtype, len(port.shape)))
        elif pa.types.is_list(kind) and pa.types.is_null(kind.value_type):
            # Lists that are all empty have no type of their own.
            column = Plain(column.array.cast(pa.list_(pa.int64())))
            untyped = True
        elif pa.types.is_decimal(kind):
            column = Plain(_messages.as_numbers(column.array))
        else:
            raise TensorError(f"It holds {kind}, and the model takes {port.signature}. Convert it.")
    if dtype.kind in "iub" and _results.is_pandas(value, "Series") and value.dtype.kind == "f":
        column = Plain(pa.array(value))  # That is how pandas holds integers with a null.
    rows = column.rows if isinstance(column, Tensors) else column.rows()
    if _arrays.holds(dtype, rows.values):
        rows = rows.astype(dtype)
    elif untyped and not np.issubdtype(dtype, np.integer) and dtype != bool:
        with np.errstate(over="ignore"):
            given, rows = rows, rows.astype(dtype)
        if (np.isinf(rows.values) & np.isfinite(given.values)).any():
            raise TensorError(f"A number is too large for {port.dtype}. Correct it.")
    checked = Check(spec, "the model takes", "The first axis is the rows.")(rows)
    return checked if port.shape else Plain(_lists.to_lists(checked.rows))
