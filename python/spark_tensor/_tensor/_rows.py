"""Turns the rows that a user's function has returned into columns."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _columns, _lists, _ragged, _results
from spark_tensor._tensor._columns import VALUE, Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import Kind

_NUMBERS = {dtype.type for dtype in _arrays.NATIVE}
_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None), *_NUMBERS})


def transposed(rows: list[Any], bare: bool) -> dict[str, list[Any]]:
    """Turns rows into columns. Bare rows are arrays, or dicts with None for a row of nulls."""
    real = [row for row in rows if row is not None or not bare]
    if bare and not any(isinstance(row, Mapping) for row in real):
        arrays = [None if row is None else _arrays.as_tensor(row) for row in rows]
        return {VALUE if real else _columns.NULL_ROWS: arrays} if rows else {}
    for row in real:
        if not isinstance(row, Mapping) or row.keys() != real[0].keys():
            found = list(row) if isinstance(row, Mapping) else f"a {type(row).__name__}"
            raise TensorError(
                f"The function returned {found} for a row. Return a dict, with the same keys for all."
            )
    names = real[0] if real else ()
    return {name: [None if row is None else row[name] for row in rows] for name in names}


def of_cells(
    name: str, cells: Any, given: Mapping[str, Column], expected: pa.DataType | None
) -> Column:
    """Reads a column that was returned row by row, and so has no form to show its kind.

    Arrays keep the kind of the column that they replace. Others are ragged if any input is.
    """
    source = given.get(name)
    by_objects = isinstance(cells, list) or cells.dtype == object
    if isinstance(source, Plain) and by_objects and (kept := kept_type(list(cells), source)):
        return kept
    tensors = [source] if isinstance(source, Tensors) else given.values()
    kind: Kind = (
        "ragged" if any(isinstance(c, Tensors) and c.kind == "ragged" for c in tensors) else "fixed"
    )
    column = _results.column_of(cells, kind, expected)
    if source is not None and isinstance(column, Plain) and pa.types.is_null(column.array.type):
        return _columns.nulls_like(source, len(column.array))
    return column


def kept_type(cells: list[Any], source: Plain) -> Plain | None:
    """Returns values in the type of the plain column that they replace, if that holds them exactly."""
    kind = source.array.type
    if _lists.is_number(kind):
        return None
    if source.nesting is not None:
        try:
            encoded = [source.nesting.encoded(each) for each in cells]
        except (TypeError, ValueError):
            return None
        kept = kept_type(encoded, Plain(source.array))
        return kept and Plain(kept.array, nesting=source.nesting)
    if not any(map(_arrays.is_array, cells)):
        try:
            array = pa.array(cells, kind)
        except (pa.ArrowException, TypeError, OverflowError):
            return None
        # PyArrow drops fractions and unknown fields. By their text, NaNs are equal too.
        stored = array.to_pylist()
        return (
            Plain(array, source.is_vector)
            if stored == cells or repr(stored) == repr(cells)
            else None
        )
    return kept_arrays(Ragged.from_rows(cells), source) if source.is_numeric else None


def kept_arrays(rows: Ragged, source: Plain) -> Plain | None:
    if source.is_vector:
        own = source.rows()
        same = np.array_equal(rows.shapes, own.shapes) and np.array_equal(
            rows.values, own.values, True
        )
        return source if same and rows.dtype == own.dtype else None
    if (rows.shapes[_ragged.present(rows)] < 0).any():
        return None
    array = _lists.to_lists(rows)
    same = _lists.depth(array.type) == _lists.depth(source.array.type)
    return (
        Plain(array.cast(source.array.type))
        if same and rows.dtype == _lists.dtype(source.array.type)
        else None
    )


def copied(row: Any) -> Any:
    """Copies a returned row to any depth, since the function may change it for the next."""
    if type(row) in _IMMUTABLE:
        return row
    if type(row) is np.ndarray and not row.dtype.hasobject:
        return row.copy()
    if type(row) is dict or isinstance(row, Mapping):
        return {name: copied(value) for name, value in row.items()}
    if _arrays.is_array(row):
        array = _arrays.as_numpy(row)
        return copy.deepcopy(array) if array.dtype == object else array.copy()
    if type(row) is list and _IMMUTABLE.issuperset(map(type, row)):
        return row.copy()
    if type(row) in (list, tuple):
        return type(row)(map(copied, row))
    return row if isinstance(row, np.generic) else copy.deepcopy(row)
