"""Gives columns the axis of a sequence.

The rows of all sequences are gathered and collated end to end, by the rules for any rows. Only then
are they folded, from [sequences * length, …] to [sequences, length, …].
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _collate, _columns, _formats, _lists, _ragged, _results
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._nested import Nesting
from spark_tensor._tensor._padding import Masked, Padded
from spark_tensor._tensor._ragged import Ragged


def folded(collated: Any, length: int) -> Any:
    """Folds a column of a batch. A Ragged has no axis to add to, and keeps its rows end to end."""
    if isinstance(collated, Padded):
        return Padded(*(folded(each, length) for each in (*collated, collated.lengths)))
    if isinstance(collated, Masked):
        return Masked(*(folded(each, length) for each in collated))
    if isinstance(collated, Ragged):
        return collated
    if isinstance(collated, list):
        return [collated[start : start + length] for start in range(0, len(collated), length)]
    return collated.reshape(len(collated) // length, length, *collated.shape[1:])


def cells(column: Column, length: int | None) -> list[Any]:
    """Returns each sequence's value: an array if its rows make one, and else a list of them."""
    if length is None:
        return _formats.cells(column)
    if (dense := _dense(column)) is not None:
        return list(folded(dense, length))
    is_ragged = isinstance(column, Tensors) and column.kind == "ragged"
    return [
        np.stack(rows) if not is_ragged and _are_alike(rows) else rows
        for rows in folded(_formats.cells(column), length)
    ]


def _dense(column: Column) -> Any:
    if isinstance(column, Plain):
        is_dense = _lists.is_number(column.array.type) and not column.array.null_count
        return np.require(_lists.numbers(column.array), requirements="W") if is_dense else None
    is_dense = column.kind == "fixed" and bool(_ragged.present(column.rows).all())
    return _collate.stack(column, 0) if is_dense else None


def _are_alike(rows: list[Any]) -> bool:
    return all(
        isinstance(row, np.ndarray | np.generic) and row.shape == rows[0].shape for row in rows
    )


def table(form: str, columns: Mapping[str, Column], flat: Collection[str], length: int) -> Any:
    """Returns an Arrow table or a pandas DataFrame with a row for each sequence."""
    if form == "pyarrow":
        return _formats.to_table(
            {n: _in_lists(n, each, length) if n in flat else each for n, each in columns.items()}
        )
    frame = _formats.to_pandas({n: each for n, each in columns.items() if n not in flat})
    objects = {name: _collate.objects(cells(columns[name], length)) for name in flat}
    return frame.assign(**objects)[list(columns)]


def kind_of(column: Column) -> Column:
    """Returns a column of the kind and type that a transform has seen, whatever its rows."""
    if isinstance(column, Tensors):
        return column
    nesting = column.nesting and Nesting("array", ((0, column.nesting),))
    return Plain(pa.array([], pa.list_(column.array.type)), nesting=nesting)


def _in_lists(name: str, column: Column, length: int) -> Column:
    if isinstance(column, Tensors) and (dense := _dense(column)) is not None:
        return _results.stacked(folded(dense, length))
    rows = _formats.to_table({name: column})
    kind = pa.list_(rows.field(0).with_name("item"), length)
    return Plain(pa.FixedSizeListArray.from_arrays(_columns.one_array(rows.column(0)), type=kind))
