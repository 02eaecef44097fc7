"""Reads columns of numbers, arrays, vectors or tensors for a step, and makes its result."""

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess._step import ColumnType
from spark_tensor._tensor import _arrays, _lists, _number_coercion, _ragged
from spark_tensor._tensor._arrays import Array, DType
from spark_tensor._tensor._columns import DENSE, Check, Column, Numbers, Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec

FLOAT32, FLOAT64, INT64 = map(_arrays.dtype_of, ("float32", "float64", "int64"))
ONE_SHAPE = "Give every row the shape that the model was made for."


def is_floating(dtype: DType) -> bool:
    return dtype.kind not in "iub"


def fits_in(own: DType, other: DType) -> bool:
    """Tells whether `other` holds every value of `own`."""
    if own == other or own.kind == "b":
        return True
    return other.itemsize > own.itemsize and (
        is_floating(other) or (not is_floating(own) and (other.kind == "i" or own.kind == "u"))
    )


def is_number(kind: ColumnType) -> bool:
    """Tells a column of one plain number for each row from one of tensors or arrays."""
    return not isinstance(kind, TensorSpec) and not _lists.is_list(kind)


def spec_of(name: str, kind: ColumnType) -> TensorSpec:
    """Returns a column's type as that of tensors, in which a decimal is a float64."""
    if isinstance(kind, TensorSpec):
        return kind
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return TensorSpec("fixed", FLOAT64, ())
    if _lists.depth(kind) is None:
        raise _no_numbers(name)
    return TensorSpec("fixed", _lists.dtype(kind), None if _lists.is_list(kind) else ())


def like(kind: ColumnType, spec: TensorSpec) -> ColumnType:
    """Returns a result's type: a plain number if the input is one, and else a tensor."""
    return _lists.flat(np.empty(0, spec.dtype)).type if is_number(kind) else spec


def of_decimals(name: str, column: Column, dtype: DType) -> Column:
    """Reads decimals, or nothing but nulls, as float64 or int64. Other numbers stay as they are."""
    if isinstance(column, Tensors | Numbers) or column.is_numeric:
        return column
    wide = FLOAT64 if is_floating(dtype) else INT64
    if column.array.null_count == len(column.array):
        return Plain(pa.nulls(len(column.array), pa.from_numpy_dtype(wide)))
    if not pa.types.is_decimal(column.array.type):
        raise _no_numbers(name)
    with in_column(name):
        return _number_coercion.as_numbers(column, wide.name)


def rows_of(name: str, column: Column) -> Ragged:
    """Returns the rows of a numeric column. A null inside an array is refused."""
    if isinstance(column, DENSE):
        return _ragged.of_stacked(column.dense)
    if isinstance(column, Tensors):
        return column.rows
    if not column.is_numeric:
        raise _no_numbers(name)
    try:
        return column.rows()
    except TensorError as refusal:
        problem = str(refusal).replace(
            "Give it a fill.", "Filter such rows out, or put a TensorImputer first."
        )
        raise TensorError(f'Column "{name}": {problem}') from None


def column_of(name: str, rows: Ragged, kind: ColumnType) -> Column:
    """Returns rows as a column of a type, and refuses those that do not fit it."""
    if not isinstance(kind, TensorSpec):
        return Plain(_lists.to_lists(rows))
    with in_column(name):
        return Check(kind, "the step takes", ONE_SHAPE)(rows)


def stacked(dense: Array, is_plain: bool) -> Column:
    """Arrow has no bfloat16, so plain numbers of that are held in float32."""
    if not is_plain:
        return Stacked(dense)
    return Numbers(dense if dense.dtype in _arrays.NATIVE else dense.astype(np.float32))


def cast(values: Array, dtype: DType) -> Array:
    """Converts as Java's `Cast` does: it rounds once, and a value out of range is an error."""
    try:
        is_direct = dtype in _arrays.NATIVE or values.dtype in (dtype, FLOAT32)
        return _arrays.cast(values if is_direct else _rounded_to_odd(values), dtype)
    except TensorError:
        nan = "NaN or " if is_floating(values.dtype) and not is_floating(dtype) else ""
        raise TensorError(
            f"Cannot cast {values.dtype} to {dtype}: a value is {nan}outside its range. "
            "Clip the values first, or use a wider dtype."
        ) from None


def _rounded_to_odd(values: Array) -> Array:
    """Returns float32 that rounds to bfloat16 as the values would. That conversion has no other route."""
    wide = values.astype(np.float64)
    narrow = _arrays.cast(wide, FLOAT32)
    bits = narrow.view(np.uint32)
    bits -= np.abs(narrow) > np.abs(wide)
    bits |= np.abs(narrow) < np.abs(wide)
    return narrow


def _no_numbers(name: str) -> TensorError:
    return TensorError(
        f'Column "{name}" holds no numbers of a tensor\'s dtypes. Encode strings, cast other types '
        "to double, or leave it out."
    )
