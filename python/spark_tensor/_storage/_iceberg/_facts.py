"""What manifests tell of the values in files, by which a filter rules them out."""

import contextlib
import datetime
import decimal
import re
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._storage._iceberg import _types
from spark_tensor._storage._iceberg._manifests import Entry, Manifest
from spark_tensor._storage._row_filter import Bounds, Facts

# A bound may be text that was cut inside a character, or lie beyond its type.
_UNUSABLE = (pa.ArrowException, ValueError, TypeError, OverflowError, struct.error)


class ManifestFacts:
    def __init__(
        self, columns: Mapping[int, pa.Field], specs: Mapping[int, Sequence[Mapping[str, Any]]]
    ) -> None:
        """Takes the columns to tell of by their ids, and the fields of each partition spec."""
        self._columns = {n: f for n, f in columns.items() if not pa.types.is_nested(f.type)}
        self._specs = specs

    def of_manifest(self, manifest: Manifest) -> Facts:
        facts: dict[str, Any] = {}
        fields = () if manifest.spec is None else self._specs.get(manifest.spec, ())
        for field, summary in zip(fields, manifest.partitions, strict=False):
            column, transform = self._columns.get(field.get("source-id", -1)), field["transform"]
            if column is None or summary.lower_bound is None or summary.upper_bound is None:
                continue
            if pa.types.is_floating(column.type) and summary.contains_nan is not False:
                continue
            is_time = transform in ("year", "month", "day", "hour")
            with contextlib.suppress(*_UNUSABLE):
                ends = [
                    _types.of_bound(each, pa.int32() if is_time else column.type)
                    for each in (summary.lower_bound, summary.upper_bound)
                ]
                if sources := _sources(transform, ends[0], ends[1], column.type):
                    _narrow(facts, column, *sources, summary.contains_null)
        return facts

    def of_file(self, entry: Entry) -> Facts:
        facts: dict[str, Any] = {}
        for number, column in self._columns.items():
            nulls, ends = (
                entry.nulls.get(number),
                (entry.lower.get(number), entry.upper.get(number)),
            )
            # Bounds leave out NaN.
            may_be_nan = pa.types.is_floating(column.type) and entry.nans.get(number) != 0
            if nulls == entry.rows:
                facts[column.name] = pa.scalar(None, column.type)
            elif ends[0] is not None and ends[1] is not None and not may_be_nan:
                with contextlib.suppress(*_UNUSABLE):
                    least, most = (
                        _types.of_bound(each, column.type) for each in ends if each is not None
                    )
                    _narrow(facts, column, least, most, nulls != 0)
        for field, value in zip(self._specs[entry.spec], entry.partition, strict=True):
            source = self._columns.get(field.get("source-id", -1))
            if source is None:
                continue
            with contextlib.suppress(*_UNUSABLE):
                if field["transform"] == "identity":
                    facts[source.name] = _types.of_partition(value, source.type)
                elif value is None:
                    if re.match("year|month|day|hour|bucket|truncate", field["transform"]):
                        facts[source.name] = pa.scalar(None, source.type)
                elif sources := _sources(field["transform"], value, value, source.type):
                    _narrow(facts, source, *sources, False)
        return {name: fact for name, fact in facts.items() if not _is_nan(fact)}


def in_buckets(
    files: Sequence[Entry],
    specs: Mapping[int, Sequence[Mapping[str, Any]]],
    number: int,
    kind: pa.DataType,
    values: Sequence[Any],
) -> list[Entry]:
    """Leaves out the files whose bucket of one column, by its id, holds none of some values."""
    from pyiceberg import types
    from pyiceberg.transforms import BucketTransform

    # A value of another type may equal one that has another hash.
    plain, hashed = {
        pa.int32(): (int, types.LongType()),
        pa.int64(): (int, types.LongType()),
        pa.string(): (str, types.StringType()),
        pa.date32(): (datetime.date, types.DateType()),
    }.get(kind, (None, None))
    if hashed is None or any(type(value) is not plain for value in values):
        return list(files)
    wanted: dict[int, list[tuple[int, set[int | None]]]] = {spec: [] for spec in specs}
    for spec, fields in specs.items():
        for place, field in enumerate(fields):
            count = re.fullmatch(r"bucket\[(\d+)]", field["transform"])
            if count and field.get("source-id") == number:
                with contextlib.suppress(*_UNUSABLE):
                    bucket = BucketTransform[Any](int(count[1])).transform(hashed)
                    wanted[spec].append((place, set(map(bucket, values))))
    return [f for f in files if all(f.partition[place] in own for place, own in wanted[f.spec])]


def _is_nan(fact: Any) -> bool:
    return (
        isinstance(fact, pa.FloatScalar | pa.DoubleScalar)
        and fact.is_valid
        and np.isnan(fact.as_py())
    )


def _narrow(facts: dict[str, Any], column: pa.Field, least: Any, most: Any, nulls: bool) -> None:
    """Adds bounds to what is known of a column."""
    # Writers disagree on the order of UUIDs. Early ones wrote NaN as a bound.
    if column.type == pa.binary(16) or not least <= most:
        return
    known = facts.get(column.name)
    if isinstance(known, Bounds):
        least, most = max(least, _raw(known.least)), min(most, _raw(known.most))
        nulls &= known.may_be_null
    elif known is not None:
        return
    facts[column.name] = Bounds(pa.scalar(least, column.type), pa.scalar(most, column.type), nulls)


def _raw(value: pa.Scalar) -> Any:
    return value.value if pa.types.is_temporal(value.type) else value.as_py()


def _sources(transform: str, first: Any, last: Any, kind: pa.DataType) -> tuple[Any, Any] | None:
    """Returns bounds on the values that a transform maps to the partitions `first` to `last`."""
    if transform == "identity":
        return first, last
    if transform in ("year", "month", "day", "hour"):
        # Before release 0.11, Iceberg put times before 1970 in the following partition.
        start = _start(transform, first - (first <= 0), kind)
        return start, _start(transform, last + 1, kind) - 1
    if not (width := re.fullmatch(r"truncate\[(\d+)]", transform)):
        return None
    if pa.types.is_integer(kind):
        # At the least integers, the transform overflows to the greatest.
        end = last + int(width[1]) - 1
        return (first, end) if end < 2**31 or 2**32 < end < 2**63 else None
    if pa.types.is_decimal(kind):
        step = decimal.Decimal(int(width[1]) - 1).scaleb(-kind.scale)
        return first, decimal.Context(prec=39).add(last, step)
    if pa.types.is_string(kind):
        # All text that starts with `last` comes before this.
        return first, last[:-1] + chr(ord(last[-1]) + 1) if last else last
    return None


def _start(unit: str, partition: int, kind: pa.DataType) -> int:
    """Returns the first value of a year, month, day or hour, each of which counts from 1970."""
    if unit == "hour":
        return partition * _types.ticks_a_day(kind) // 24
    day = np.array(partition, f"datetime64[{unit[0].upper()}]").astype("datetime64[D]")
    return int(day.astype(np.int64)) * _types.ticks_a_day(kind)
