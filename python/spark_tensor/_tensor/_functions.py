"""Calls a user's function of any form on one batch of columns."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _collate, _columns, _formats, _ragged, _results, _rows
from spark_tensor._tensor._collate import ColumnRule
from spark_tensor._tensor._columns import VALUE, Column, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._padding import Masked
from spark_tensor._tensor._ragged import Ragged

Columns: TypeAlias = dict[str, Column]
Expected: TypeAlias = Mapping[str, pa.DataType]

# Takes a batch and the expected types, and gives the results in order, each with the number of
# input rows that it stands for.
ColumnsFunction: TypeAlias = Callable[[Columns, Expected], Iterator[tuple[int, Columns]]]


# Returns what to call, which for a class is its instance in this process.
Function: TypeAlias = Callable[[], Any]


class Unreadable:
    """Stands in for a column that makes no array. Any use but returning it raises the reason."""

    def __init__(self, column: Column, refusal: TensorError) -> None:
        self._column, self._refusal = column, refusal

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise self._refusal

    __getattr__ = __getitem__ = __iter__ = __array__ = __array_ufunc__ = __neg__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __matmul__ = __pow__ = _refuse
    __truediv__ = __rtruediv__ = __floordiv__ = __mod__ = __eq__ = __ne__ = _refuse
    __len__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


@dataclass(frozen=True)
class BatchFunction:
    function: Function
    batch_format: _formats.BatchFormat
    bare: bool
    rules: Mapping[str, ColumnRule]
    kept: list[str]
    """The columns that go around the function."""
    # The shape that each filled column's rows last had.
    _shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def __call__(self, given: Columns, expected: Expected) -> Iterator[tuple[int, Columns]]:
        column = given.get(VALUE)
        if isinstance(column, Stacked) or not (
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
        if self.batch_format in _formats.TABLES:
            batch = _formats.TABLES[self.batch_format](given)
        else:
            handed = {name: self._numpy(name, column) for name, column in given.items()}
            batch = handed[VALUE] if self.bare else dict(handed)
        try:
            returned = self.function()(batch)
        except (KeyError, AttributeError, IndexError) as failure:
            # A bare array has no names, and its error quotes none.
            by_name = self.bare and "only integers" in str(failure)
            for name in self.kept:
                if by_name or f"'{name}'" in str(failure) or f'"{name}"' in str(failure):
                    raise TensorError(
                        f"The function failed with {failure!r}. It does not get {self.kept}, which are "
                        "in passthrough. To read one, take it out of that, and return it."
                    ) from failure
            raise
        if returned is None:
            raise TensorError(
                "The function returned None. Return a batch; an empty dict drops the rows."
            )
        if isinstance(returned, Iterator):
            raise TensorError(
                "The function yields. Return one batch for each; it may have any number of rows."
            )
        named = _results.by_name(returned)
        is_pandas = _results.is_pandas(returned)
        result = {}
        for name, value in ({VALUE: returned} if named is None else named).items():
            source, is_same = given.get(name), value is handed.get(name)
            # An array of one axis is a plain column, unless it is known to stand for tensors.
            is_tensors = (named is None and self.bare) or (
                is_same and isinstance(source, Tensors) and source.shape == ()
            )
            with in_column(name):
                if isinstance(value, Unreadable):
                    result[name] = value._column
                elif is_pandas:
                    result[name] = _rows.of_cells(name, value, given, expected.get(name))
                elif isinstance(source, Plain) and (
                    _is_objects(value) or (source.nesting and type(value) is list)
                ):
                    kept = _rows.kept_type(list(value), source)
                    result[name] = kept or _results.column_of(value, "ragged", expected.get(name))
                elif is_same and isinstance(source, Plain):
                    result[name] = _same_type(value, source)
                elif is_tensors and _is_dense(value):
                    result[name] = _results.stacked(value)
                else:
                    result[name] = _results.column_of(value, "ragged", expected.get(name))
        return result

    def _numpy(self, name: str, column: Column) -> Any:
        if name not in self.rules and (form := _collate.as_given(column)) is not None:
            return form
        rule = self.rules.get(name, ColumnRule())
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
class RowFunction:
    function: Function
    bare: bool
    many: bool

    def __call__(self, given: Columns, expected: Expected) -> Iterator[tuple[int, Columns]]:
        function = self.function()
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
            rows.extend(map(_rows.copied, returned if self.many else [returned]))
        result = {}
        for name, cells in _rows.transposed(rows, self.bare).items():
            with in_column(name):
                result[name] = _rows.of_cells(name, cells, given, expected.get(name))
        yield _results.same_length(given), result


def _is_objects(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1


def _is_dense(value: Any) -> bool:
    return (
        not isinstance(value, Ragged)
        and _arrays.is_array(value)
        and _arrays.as_numpy(value).dtype.kind not in "OUST"
    )


def _same_type(value: Any, source: Plain) -> Column:
    """Keeps the type of an array or vector column that came back as it was given, or changed in place."""
    column = _results.column_of(value)
    kept = _rows.kept_arrays(column.rows, source) if isinstance(column, Tensors) else None
    if kept is None and source.is_vector:
        raise TensorError("It holds MLlib vectors, and was changed in place. Return a new array.")
    return kept or column
