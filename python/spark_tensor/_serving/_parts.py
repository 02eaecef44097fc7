"""Takes some rows of a batch's columns, and joins the results of several runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess._step import Columns
from spark_tensor._tensor import _columns, _ragged, _results
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import DENSE, Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows


def take(columns: Columns, rows: Array) -> dict[str, Column]:
    return {name: _taken(column, rows) for name, column in columns.items()}


def between(columns: Columns, start: int, end: int) -> dict[str, Column]:
    return {name: _columns.part(column, start, end - start) for name, column in columns.items()}


def joined(parts: Sequence[Columns]) -> dict[str, Column]:
    if len(parts) == 1:
        return dict(parts[0])
    return {name: _joined([part[name] for part in parts]) for name in parts[0]}


def in_parts(
    run: Callable[[Columns], Columns], columns: Columns, max_rows: int
) -> dict[str, Column]:
    """Runs at most so many rows at once. `BadRows` has those of all parts, as the whole numbers them."""
    count = _results.same_length(columns)
    if count <= max_rows:
        return dict(run(columns))
    parts, failures = [], dict[int, Any]()
    for start in range(0, count, max_rows):
        try:
            parts.append(run(between(columns, start, min(count, start + max_rows))))
        except BadRows as bad:
            failures |= {start + row: failure for row, failure in bad.failures.items()}
    if failures:
        raise BadRows(failures)
    return joined(parts)


def _taken(column: Column, rows: Array) -> Column:
    if isinstance(column, DENSE):
        return type(column)(column.dense[rows])
    if isinstance(column, Plain):
        return Plain(column.array.take(rows), column.is_vector, column.nesting)
    return Tensors(column.kind, column.rows[rows], column.shape)


def _joined(parts: Sequence[Column]) -> Column:
    first = parts[0]
    dense = [each.dense for each in parts if isinstance(each, DENSE)]
    if isinstance(first, DENSE) and len(dense) == len(parts):
        return type(first)(np.concatenate(dense))
    if isinstance(first, Plain):
        return Plain(pa.concat_arrays([each.array for each in parts if isinstance(each, Plain)]))
    rows = [each.rows for each in parts if isinstance(each, Tensors)]
    return Tensors(first.kind, _ragged.joined(rows), first.shape)
