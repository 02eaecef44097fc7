"""Reads what a Parquet footer says of a column's values in one row group."""

import contextlib
from typing import Any

import pyarrow as pa

from spark_tensor._storage._row_filter import Bounds


def of_chunk(chunk: Any, kind: pa.DataType) -> "pa.Scalar | Bounds | None":
    """Takes the chunk of a column that is not nested, and its type in the table.

    Floats have no bounds here, since their statistics leave out NaN.
    """
    statistics = chunk.statistics
    if statistics is None:
        return None
    nulls = statistics.null_count if statistics.has_null_count else None
    if nulls == chunk.num_values:
        return pa.scalar(None, kind)
    is_ordered = pa.types.is_integer(kind) or pa.types.is_timestamp(kind)
    is_ordered |= kind in (pa.string(), pa.large_string(), pa.date32())
    if is_ordered and statistics.has_min_max:
        # The file may hold a narrower type, or text that was cut off inside a character.
        with contextlib.suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
            least, most = (pa.scalar(each, kind) for each in (statistics.min, statistics.max))
            return Bounds(least, most, nulls != 0)
    return None
