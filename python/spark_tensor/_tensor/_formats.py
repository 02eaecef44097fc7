"""Columns as a PyArrow table, a pandas DataFrame, or rows."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pyarrow as pa

from spark_tensor._tensor import _collate, _lists
from spark_tensor._tensor._columns import Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    import pandas as pd

BatchFormat: TypeAlias = Literal["default", "numpy", "pyarrow", "pandas"]


def check_format(batch_format: str) -> None:
    if batch_format not in ("default", "numpy", "pyarrow", "pandas"):
        raise TensorError(f'batch_format is "{batch_format}". Use numpy, pyarrow or pandas.')


def to_table(columns: Mapping[str, Column]) -> pa.Table:
    pairs = []
    for name, column in columns.items():
        if isinstance(column, Plain) and column.nesting:
            raise TensorError(
                f'Column "{name}" has tensors inside it, which have no Arrow form. Use another '
                "batch_format, or select or explode them."
            )
        if isinstance(column, Plain):
            pairs.append((pa.field(name, column.array.type), column.array))
        else:
            dense = _collate.stack(column, 0) if column.kind == "fixed" else None
            pairs.append(_lists.to_canonical(name, column.kind, column.rows, dense))
    return pa.table([array for _, array in pairs], schema=pa.schema([field for field, _ in pairs]))


def to_pandas(columns: Mapping[str, Column]) -> "pd.DataFrame":
    import pandas as pd

    series = {}
    for name, column in columns.items():
        if isinstance(column, Tensors) or pa.types.is_nested(column.array.type):
            series[name] = pd.Series(_collate.objects(cells(column)), dtype=object)
        elif column.array.null_count and _lists.is_number(column.array.type):
            # By default, a null would become NaN, and its integers floats.
            kinds = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
            values = _lists.numbers(column.array, 0)
            masked = kinds.get(values.dtype.kind, pd.arrays.IntegerArray)
            series[name] = pd.Series(masked(values, ~_lists.valid(column.array)))
        else:
            series[name] = column.array.to_pandas()
    return pd.DataFrame(series)


# The batch formats that are tables, each with what makes one.
TABLES: dict[str, Callable[[Any], Any]] = {"pyarrow": to_table, "pandas": to_pandas}


def cells(column: Column) -> list[Any]:
    """Returns each row's value. Numbers are NumPy's, so that they keep their dtype."""
    if isinstance(column, Numbers) or (isinstance(column, Stacked) and column.shape):
        return list(column.dense)
    if isinstance(column, Tensors):
        return list(column.rows)
    if not _lists.is_number(column.array.type):
        # Arrays with a null inside, or that are not rectangular, make no NumPy array.
        with contextlib.suppress(TensorError):
            if column.is_numeric:
                return list(column.rows())
        return column.values()
    pairs = zip(_lists.numbers(column.array, 0), _lists.valid(column.array), strict=True)
    return [value if real else None for value, real in pairs]
