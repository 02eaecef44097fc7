"""Calls a user's function of any form on one batch of columns."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor import _arrays, _collate, _columns, _formats, _lists, _ragged, _results
from spark_tensor._collate import Rule
from spark_tensor._columns import VALUE, Column, Plain, Tensors
from spark_tensor._errors import TensorError, in_column
from spark_tensor._instances import Function
from spark_tensor._padding import Masked
from spark_tensor._ragged import Ragged
from spark_tensor.types import Kind

Columns: TypeAlias = dict[str, Column]
Expected: TypeAlias = Mapping[str, pa.DataType]

# Gives the results in order, each with the number of input rows that it stands for.
Step: TypeAlias = Callable[[Columns, Expected], Iterator[tuple[int, Columns]]]


class Unreadable:
    """A column that makes no array. It can be returned as it is, and any other use raises why."""

    def __init__(self, column: Column, refusal: TensorError) -> None:
        self._column, self._refusal = column, refusal

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._refusal

    __getattr__ = __getitem__ = __iter__ = __array__ = __array_ufunc__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = __pow__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = __eq__ = __ne__ = _refuse
    __len__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


@dataclass(frozen=True)
class BatchStep:
    function: Function
    batch_format: _formats.BatchFormat
    bare: bool
    rules: Mapping[str, Rule]
    # The shape that each filled column's rows last had.
    _shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def __call__(self, given: Columns, expected: Expected) -> Iterator[tuple[int, Columns]]:
        column = given.get(VALUE)
        if not (
            self.bare and isinstance(column, Tensors) and column.kind == "fixed" and not self.rules
        ):
            yield _results.same_length(given), self._call(given, expected)
            return
        # A bare array has no nulls, so the function sees the runs of rows between them.
        start = 0
        for real, run in itertools.groupby(_ragged.present(column.rows).tolist()):
            count = len(list(run))
            part = {VALUE: _columns.part(column, start, count)}
            yield (
                count,
                self._call(part, expected)
                if real
                else {_columns.NULL_ROWS: Plain(pa.nulls(count))},
            )
            start += count

    def _call(self, given: Columns, expected: Expected) -> Columns:
        handed: dict[str, Any] = {}
        if self.batch_format == "pyarrow":
            batch = _formats.to_table(given)
        elif self.batch_format == "pandas":
            batch = _formats.to_pandas(given)
        else:
            handed = {name: self._numpy(name, column) for name, column in given.items()}
            batch = handed[VALUE] if self.bare else dict(handed)
        returned = self.function.get()(batch)
        if returned is None:
            raise TensorError(
                "The function returned None. Return a batch; an empty dict drops the rows."
            )
        if isinstance(returned, Iterator):
            raise TensorError(
                "The function yields. Return one batch for each; it may have any number of rows."
            )
        named = _results.by_name(returned)
        result = {}
        for name, value in ({VALUE: returned} if named is None else named).items():
            source = given.get(name)
            if isinstance(value, Unreadable):
                result[name] = value._column
                continue
            with in_column(name):
                if _results.is_pandas(returned):
                    result[name] = of_cells(name, value, given, expected.get(name))
                elif isinstance(source, Plain) and _is_objects(value):
                    result[name] = _kept_type(list(value), source) or _results.column_of(
                        value, "ragged", expected.get(name)
                    )
                elif isinstance(source, Plain) and value is handed.get(name):
                    result[name] = _same_type(value, source)
                elif (
                    named is None
                    and self.bare
                    and _is_dense(value)
                    or (
                        isinstance(source, Tensors)
                        and source.shape == ()
                        and value is handed.get(name)
                        and _is_dense(value)
                    )
                ):
                    result[name] = _results.stacked(value)
                else:
                    result[name] = _results.column_of(value, "ragged", expected.get(name))
        return result

    def _numpy(self, name: str, column: Column) -> Any:
        rule = self.rules.get(name, Rule())
        try:
            with in_column(name):
                form = _collate.collate(
                    column, rule, keep_nulls=True, earlier=self._shapes.get(name)
                )
        except TensorError as refusal:
            return Unreadable(column, refusal)
        if isinstance(form, Masked) and isinstance(form.values, np.ndarray):
            self._shapes[name] = form.values.shape[1:]
        return form


@dataclass(frozen=True)
class RowStep:
    function: Function
    bare: bool
    many: bool

    def __call__(self, given: Columns, expected: Expected) -> Iterator[tuple[int, Columns]]:
        function = self.function.get()
        handed = {name: _formats.cells(column) for name, column in given.items()}
        rows: list[Any] = []
        for values in zip(*handed.values(), strict=True):
            if self.bare and values[0] is None:
                rows.append(None)
                continue
            returned = function(values[0] if self.bare else dict(zip(handed, values, strict=True)))
            if self.many and (returned is None or isinstance(returned, Mapping)):
                raise TensorError(
                    "flat_map needs a list of rows. Return one; an empty one drops the row."
                )
            rows.extend(map(snapshot, returned if self.many else [returned]))
        result = {}
        for name, cells in transposed(rows, self.bare).items():
            with in_column(name):
                result[name] = of_cells(name, cells, given, expected.get(name))
        yield _results.same_length(given), result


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
    name: str,
    cells: Any,
    given: Mapping[str, Column],
    expected: pa.DataType | None,
) -> Column:
    """Reads a column that was returned row by row, and so has no form to show its kind.

    Arrays keep the kind of the column that they replace. Others are ragged if any input is.
    """
    source = given.get(name)
    by_objects = isinstance(cells, list) or cells.dtype == object
    if isinstance(source, Plain) and by_objects and (kept := _kept_type(list(cells), source)):
        return kept
    tensors = [source] if isinstance(source, Tensors) else given.values()
    kind: Kind = (
        "ragged" if any(isinstance(c, Tensors) and c.kind == "ragged" for c in tensors) else "fixed"
    )
    column = _results.column_of(cells, kind, expected)
    if source is not None and isinstance(column, Plain) and pa.types.is_null(column.array.type):
        return _columns.nulls_like(source, len(column.array))
    return column


def _is_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1


def _is_dense(value: Any) -> bool:
    return (
        not isinstance(value, Ragged)
        and _arrays.is_array(value)
        and _arrays.as_numpy(value).dtype.kind not in "OUST"
    )


def _kept_type(cells: list[Any], source: Plain) -> Plain | None:
    """Returns values in the type of the plain column that they replace, if that holds them exactly."""
    kind = source.array.type
    if _lists.is_number(kind):
        return None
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
    return _kept_arrays(Ragged.from_rows(cells), source) if source.is_numeric else None


def _kept_arrays(rows: Ragged, source: Plain) -> Plain | None:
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


def _same_type(value: Any, source: Plain) -> Column:
    """Keeps the type of an array or vector column that came back as it was given, or changed in place."""
    column = _results.column_of(value)
    kept = _kept_arrays(column.rows, source) if isinstance(column, Tensors) else None
    if kept is None and source.is_vector:
        raise TensorError("It holds MLlib vectors, and was changed in place. Return a new array.")
    return kept or column


def snapshot(row: Any) -> Any:
    """Copies a returned row, since the function may reuse its dict or its arrays for the next."""
    if isinstance(row, Mapping):
        return {
            name: snapshot(value) if _arrays.is_array(value) else value
            for name, value in row.items()
        }
    return _arrays.as_numpy(row).copy() if _arrays.is_array(row) else row
