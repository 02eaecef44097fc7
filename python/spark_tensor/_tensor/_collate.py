"""Gives one column of a batch the form that was asked for."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Check, Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Masked, Padded, Padding
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import Spec


@dataclass(frozen=True)
class Rule:
    """What was asked for one column. The forms are those of the JVM's ColumnRule."""

    form: Literal["by_kind", "stacked", "ragged", "padded", "rows"] = "by_kind"
    dtype: str | None = None
    fill: float | None = None
    padding: Padding | None = None


def collate(
    column: Column, rule: Rule, *, keep_nulls: bool, earlier: tuple[int, ...] | None = None
) -> Any:
    """With `keep_nulls`, ragged rows may be null; a loader refuses that, as the JVM does.

    Rows that are all null, and have no shape of their own, are filled in the `earlier` rows' shape.
    """
    if isinstance(column, Plain):
        if not column.is_numeric:
            if rule != Rule():
                raise TensorError(
                    f"It holds {column.array.type}, and no numbers, so it only passes through. Cast it; "
                    "from a transform, return NumPy arrays, whose dtype shows even when they are empty."
                )
            return objects(column.array.to_pylist())
        if rule == Rule() and _lists.is_number(column.array.type) and not column.array.null_count:
            return _lists.numbers(column.array)
        column = Tensors("fixed", column.rows(rule.fill, rule.dtype))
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
                "Every row so far is null, so there is no shape to fill. Make it a tensor column "
                "with a shape, with tensor(column, shape), or filter the nulls out."
            )
        shape = earlier
    values = rows if ragged else stack(Tensors("fixed", rows, shape), rule.fill or 0)
    return values if rule.fill is None else Masked(values, real)


def converted(rows: Ragged, rule: Rule) -> Ragged:
    if rule.dtype is None:
        return rows
    return rows.with_values(_arrays.cast(rows.values, _arrays.dtype_of(rule.dtype)))


def stack(column: Tensors, fill: float) -> Array:
    """Returns [rows, …], which is a view unless some row is null."""
    remedy = "Give the rows one shape, or name the column in ragged."
    shape = column.shape
    if shape is None:
        shape = Check(Spec("fixed"), "", remedy)(column.rows).shape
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
