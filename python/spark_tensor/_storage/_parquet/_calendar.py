"""Refuses the old dates and times that Spark has written in the Julian calendar.

Spark 2 did so, and later releases do in their LEGACY rebase modes. The calendars agree on dates from
1582-10-15 on, and on times from 1900 on.
"""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._number_coercion import TICKS_PER_SECOND

_VERSION = b"org.apache.spark.version"
_LEGACY_INT96, _LEGACY_OTHERS = b"org.apache.spark.legacyINT96", b"org.apache.spark.legacyDateTime"
NOTES = _VERSION, _LEGACY_INT96, _LEGACY_OTHERS
"""The notes of a footer that `is_legacy` reads."""
_FIRST_DAY, _FIRST_SECOND = -141_427, -2_208_988_800


def is_legacy(notes: Mapping[bytes, bytes], leaf: Any) -> bool:
    """Tells from a footer's notes whether Spark would rebase a leaf column as it reads it."""
    version = notes.get(_VERSION)
    if version is None:
        return False
    if leaf.physical_type == "INT96":
        return version < b"3.1.0" or _LEGACY_INT96 in notes
    if version >= b"3.0.0" and _LEGACY_OTHERS not in notes:
        return False
    logical = json.loads(leaf.logical_type.to_json())
    return bool(
        logical["Type"] == "Date" or (logical["Type"] == "Timestamp" and logical["isAdjustedToUTC"])
    )


def require_modern(array: pa.Array) -> None:
    kind = array.type
    if pa.types.is_map(kind):
        for inner in (array.keys, array.items):
            require_modern(inner)
    elif kind.num_fields:
        for inner in array.flatten() if pa.types.is_struct(kind) else [array.flatten()]:
            require_modern(inner)
    elif pa.types.is_date32(kind):
        _require_from(array.cast(pa.int32()), _FIRST_DAY, "dates before 1582-10-15")
    elif pa.types.is_timestamp(kind):
        first = _FIRST_SECOND * TICKS_PER_SECOND[kind.unit]
        _require_from(array.cast(pa.int64()), first, "times before 1900")


def _require_from(numbers: pa.Array, first: int, what: str) -> None:
    least = pc.min(numbers).as_py()
    if least is not None and least < first:
        raise TensorError(
            f"It has {what} in Spark's legacy calendar, which would be read as other ones. Read it "
            "with Spark and make a snapshot, or leave it out of columns."
        )
