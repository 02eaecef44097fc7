"""Gives one column of a batch the form that was asked for."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from spark_tensor._tensor import _arrays, _lists, _number_coercion, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Check, Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Masked, Padded, Padding
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec


@dataclass(frozen=True)
class ColumnRule:
    """How to collate one column. The forms are those of Java's ColumnRule."""

    form: Literal["by_kind", "stacked", "ragged", "padded", "rows"] = "by_kind"
    dtype: str | None = None
    fill: Any = None
    padding: Padding | None = None
    is_exact: bool = False
    """Whether the dtype is refused if it changes a value, other than by rounding a float."""


def as_given(column: Column) -> Any:
    """Does what `collate` does with the default rule and `keep_nulls`, if that takes no work.

    Returns None for other columns.
    """
    if isinstance(column, Stacked):
        return column.dense.view()
    if isinstance(column, Numbers):
        return column.dense.copy()
    return column.rows if isinstance(column, Tensors) and column.kind == "ragged" else None


def collate(
    column: Column,
    rule: ColumnRule,
    keep_nulls: bool = False,
    earlier: tuple[int, ...] | None = None,
) -> Any:
    """Returns a column as the user gets it: an array, a list, a Ragged, a Padded or a Masked.

    Ragged rows may be null only with `keep_nulls`. If all rows are null and the column has no
    shape, they are filled in the shape of the `earlier` rows.
    """
    column = _number_coercion.as_numbers(column, rule.dtype)
    if isinstance(column, Plain):
        if not column.is_numeric:
            if rule.fill is not None and rule == ColumnRule(fill=rule.fill):
                return _filled(column, rule.fill)
            if rule != ColumnRule():
                raise TensorError(
                    f"It holds {column.array.type}, and no numbers, so it only passes through. Cast it; "
                    "from a transform, return NumPy arrays, whose dtype shows even when they are empty."
                )
            # A loader moves the tensors in a list to its device, as it does for `per_row`.
            return (
                column.values() if column.nesting and not keep_nulls else objects(column.values())
            )
        if (
            rule == ColumnRule()
            and _lists.is_number(column.array.type)
            and not column.array.null_count
        ):
            return _lists.numbers(column.array)
        column = as_tensors(column, rule)
    rows = converted(column.rows, rule)
    if rule.padding is not None and column.shape and not _ragged.present(rows).any():
        # Nulls show no lengths, so one row of the column's shape stands in.
        whole = Ragged.from_rows([np.zeros(column.shape, rows.dtype), *rows]).padded(rule.padding)
        return Padded(whole.values[1:], whole.mask[1:], whole.lengths[1:])
    if rule.padding is not None:
        return rows.padded(rule.padding)
    if rule.form == "rows":
        return list(rows)
    real = _ragged.present(rows)
    ragged = rule.form == "ragged" or (rule.form == "by_kind" and column.kind == "ragged")
    if ragged and keep_nulls and rule.fill is None:
        return rows
    if rule.fill is None and not real.all():
        raise TensorError(
            f"Row {real.argmin()} of a batch is null. Filter it out, or give the column a fill."
        )
    shape = column.shape
    if shape is None and not ragged and len(real) and rows.shapes.shape[1] and not real.any():
        if earlier is None:
            raise TensorError(
                "Every row so far is null, so there is no shape to fill. Filter the nulls out, or "
                "make it a tensor column with a shape; with the jar, by tensor(column, shape)."
            )
        shape = earlier
    values = rows if ragged else stack(Tensors("fixed", rows, shape), rule.fill or 0)
    return values if rule.fill is None else Masked(values, real)


def as_tensors(column: Plain, rule: ColumnRule) -> Tensors:
    if isinstance(rule.fill, str | bytes):
        raise TensorError(f"It holds numbers, and its fill is {rule.fill!r}. Give a number.")
    rows = column.rows(rule.fill, rule.dtype)
    if (
        rule.fill is not None
        and not column.is_vector
        and rows.dtype != _lists.dtype(column.array.type)
    ):
        # Filling has converted the values already, but without the check that none changes.
        converted(column.rows(0), rule)
    return Tensors("fixed", rows)


def converted(rows: Ragged, rule: ColumnRule) -> Ragged:
    if rule.dtype is None:
        return rows
    values = _arrays.cast(rows.values, _arrays.dtype_of(rule.dtype))
    if rule.is_exact and _changes_values(rows.values, values):
        raise TensorError(
            f"It has {rows.dtype} values that {rule.dtype} cannot hold, so they would change. Give "
            "dtypes as a dict by column: leave this one out to keep it, or name it to round it."
        )
    return rows.with_values(values)


def _changes_values(before: Array, after: Array) -> bool:
    """Tells whether a cast has changed a value, other than by rounding a float."""
    if after.dtype.kind in "iub":
        return not _arrays.holds(after.dtype, before)
    if before.dtype.kind not in "iu" or not before.size:
        return False
    exact = 1 << {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}[after.dtype.name]
    if -exact <= int(before.min()) and int(before.max()) <= exact:
        return False
    with np.errstate(all="ignore"):
        return bool((after.astype(np.float64).astype(before.dtype) != before).any())


def _filled(column: Plain, fill: Any) -> Masked:
    array = column.array
    try:
        fill = pa.scalar(fill, array.type).as_py()
    except (pa.ArrowException, TypeError) as failure:
        raise TensorError(
            f"It holds {array.type}, and its fill is {fill!r}. Give one of that type."
        ) from failure
    values = objects([fill if value is None else value for value in column.values()])
    return Masked(values, _lists.valid(array))


def stack(column: Tensors, fill: float) -> Array:
    """Returns [rows, …], which is a view unless some row is null."""
    if isinstance(column, Stacked):
        return column.dense.view()
    remedy = "Give the rows one shape, or name the column in ragged."
    shape = column.shape
    if shape is None:
        shape = Check(TensorSpec("fixed"), "", remedy)(column.rows).shape
    if shape is None:
        shape = (0,) * column.rows.shapes.shape[1]
    real = _ragged.present(column.rows)
    values: Array = column.rows.values.reshape(int(real.sum()), *shape)
    if real.all():
        return values
    dense = np.full((len(real), *shape), _arrays.scalar(fill, values.dtype))
    dense[real] = values
    return dense


def objects(values: list[Any]) -> Array:
    """Returns an array with one object for each row, even if those are lists."""
    return np.fromiter(values, object, len(values))
