"""Takes the few rows of an example from which a model learns its signature."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _step
from spark_tensor._preprocess._step import ColumnType
from spark_tensor._serving import _parts
from spark_tensor._storage import _classes
from spark_tensor._tensor import _columns, _lists, _ragged, _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError, in_column

ROWS = 4


class Example(NamedTuple):
    """Raw rows, with a value for each column that has any.

    Args:
        types: What is declared of each column, which for a ragged one is more than its rows show.
        classes: The class names of all columns, also of those that were not wanted.
        zone: The time zone of the session that the rows came from.
    """

    columns: dict[str, Column]
    types: dict[str, ColumnType]
    classes: _classes.Classes
    zone: str | None = None


def of(data: Any, wanted: Collection[str] | None) -> Example:
    """Reads what `from_numpy` takes. `wanted` has the columns of use, or is None for all."""
    data = _results.unwrapped(data)
    given = _results.by_name(data)
    given = {_columns.VALUE: data} if given is None else given
    columns = {}
    for name in chosen(list(given), wanted):
        with in_column(name):
            columns[name] = _column(given[name])
    count = _results.same_length(columns)
    require_rows(count)
    firsts = {int(present(column).argmax()) for column in columns.values()}
    few = _parts.take(columns, np.array(sorted(firsts.union(range(min(count, ROWS))))))
    is_arrow = isinstance(data, pa.Table | pa.RecordBatch)
    return Example(
        few,
        {name: _step.type_of(column) for name, column in few.items()},
        _classes.in_arrow(data.schema.metadata) if is_arrow else {},
    )


def chosen(names: list[str], wanted: Collection[str] | None) -> list[str]:
    """Returns all names if none is wanted, so that a batch has a length and an error can list them."""
    return [name for name in names if wanted is None or name in wanted] or names


def require_rows(count: int) -> None:
    if not count:
        raise TensorError("The example has no rows. Give a few.")


def present(column: Column) -> Array:
    if isinstance(column, _columns.DENSE):
        return np.ones(len(column.dense), bool)
    return (
        _ragged.present(column.rows) if isinstance(column, Tensors) else _lists.valid(column.array)
    )


def _column(value: Any) -> Column:
    column = _results.column_of(value, "fixed")
    if isinstance(column, _columns.DENSE):
        return column
    if isinstance(column, Plain):
        kind = column.array.type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        if pa.types.is_timestamp(kind):  # Spark gives and takes microseconds.
            return Plain(column.array.cast(pa.timestamp("us", kind.tz), safe=False))
        kind = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)
        return Plain(column.array.cast(kind))
    shapes = column.rows.shapes[present(column)]
    if column.kind == "ragged" or (shapes != shapes[:1]).any():
        return Tensors("ragged", column.rows)
    return Tensors("fixed", column.rows, tuple(shapes[0].tolist()) if len(shapes) else column.shape)
