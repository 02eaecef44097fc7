"""Reads decimals, dates and times as numbers: themselves, days and seconds since 1970 in UTC."""

import pyarrow as pa

from spark_tensor._tensor import _arrays
from spark_tensor._tensor._columns import Column, Plain
from spark_tensor._tensor._errors import TensorError

TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def as_numbers(column: Column, dtype: str | None) -> Column:
    """Returns int64 for an integer `dtype`, and else float64; and other columns as they are."""
    if dtype is None or not isinstance(column, Plain):
        return column
    array, whole = column.array, _arrays.dtype_of(dtype).kind in "iub"
    if pa.types.is_date(array.type):
        return Plain(array.cast(pa.date32()).view(pa.int32()))
    if pa.types.is_timestamp(array.type):
        ticks = array.view(pa.int64()).fill_null(0).to_numpy()
        unit = TICKS_PER_SECOND[array.type.unit]
        nulls = array.is_null().to_numpy(zero_copy_only=False)
        return Plain(pa.array(ticks // unit if whole else ticks / unit, mask=nulls))
    if not pa.types.is_decimal(array.type):
        return column
    try:
        # By way of text, which rounds once.
        return Plain(
            array.cast(pa.int64()) if whole else array.cast(pa.string()).cast(pa.float64())
        )
    except pa.ArrowInvalid as failure:
        raise TensorError(
            f"It has a decimal that int64 cannot hold: {failure}. Use a floating dtype."
        ) from failure
