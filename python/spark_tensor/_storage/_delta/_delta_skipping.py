"""Rules out a Delta table's files by what its log says of them."""

import contextlib
import datetime
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from spark_tensor._storage._delta import _delta_partitions
from spark_tensor._storage._delta._delta_log import Add
from spark_tensor._storage._delta._delta_partitions import Partitions
from spark_tensor._storage._delta._delta_schema import DeltaSchema
from spark_tensor._storage._row_filter import Bounds, RowFilter

# Writers cut a time to milliseconds, and its zone's offset to minutes.
_SLACK_MICROSECONDS = 61_000_000


def matching(
    adds: list[Add], row_filter: RowFilter, schema: DeltaSchema, partitions: Partitions
) -> list[Add]:
    """Returns the files that may have rows that pass."""
    types = schema.types()
    # Writers cut text off, leave NaN out and round decimals, so those bounds prove nothing.
    bounded = {
        name: (schema.stored(name), kind)
        for name, kind in types.items()
        if pa.types.is_integer(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    }
    facts = [_FileFacts(add, partitions, bounded) for add in adds]
    return list(itertools.compress(adds, row_filter.may_match(types, facts)))


class _FileFacts(Mapping[str, "pa.Scalar | Bounds"]):
    """Parses only what the filter asks for."""

    def __init__(
        self, add: Add, partitions: Partitions, bounded: Mapping[str, tuple[str, pa.DataType]]
    ) -> None:
        self._add, self._partitions, self._bounded = add, partitions, bounded
        self._bounds = dict[str, Bounds]()

    def __getitem__(self, name: str) -> "pa.Scalar | Bounds":
        if name in self._partitions.stored:
            return self._partitions.value(self._add, name)
        if name not in self._bounds:
            stored, kind = self._bounded[name]
            with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):
                self._bounds[name] = _bounds(json.loads(self._add.statistics or ""), stored, kind)
        return self._bounds[name]

    def __iter__(self) -> Iterator[str]:
        return (name for name in {**self._partitions.stored, **self._bounded} if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _bounds(statistics: Any, stored: str, kind: pa.DataType) -> Bounds:
    """Deleted rows may have left them wider than the values, but never narrower."""
    least = _limit(statistics["minValues"][stored], kind, -_SLACK_MICROSECONDS)
    most = _limit(statistics["maxValues"][stored], kind, _SLACK_MICROSECONDS)
    return Bounds(least, most, (statistics.get("nullCount") or {}).get(stored) != 0)


def _limit(value: Any, kind: pa.DataType, slack: int) -> pa.Scalar:
    if pa.types.is_date(kind):
        return pa.scalar(datetime.date.fromisoformat(value), kind)
    if pa.types.is_timestamp(kind):
        time = _delta_partitions.parsed_time(value)
        if (time.tzinfo is None) != (kind.tz is None):
            raise ValueError(value)
        return pa.scalar(_delta_partitions.microseconds(time) + slack, kind)
    if type(value) is not int:
        raise TypeError(value)
    return pa.scalar(value, kind)
