"""The values of a Delta table's partition columns, which are text in its log."""

import contextlib
import datetime
import re
import zoneinfo
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from spark_tensor._storage._delta import _delta_log
from spark_tensor._storage._delta._delta_log import Add
from spark_tensor._storage._delta._delta_schema import DeltaSchema
from spark_tensor._storage._files._folders import Folder
from spark_tensor._tensor._errors import TensorError

_OFFSET = r"Z|[-+]\d\d(?::?\d\d)?"
_TIME = re.compile(
    rf"(\d{{4}})-(\d\d)-(\d\d)(?:[ T](\d\d):(\d\d)(?::(\d\d)(?:\.(\d{{1,9}}))?)?({_OFFSET})?)?"
)
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


class Partitions:
    def __init__(
        self, folder: Folder, schema: DeltaSchema, columns: Sequence[str], zone: str | None
    ) -> None:
        """Times with no zone are taken to be in `zone`, or else in UTC."""
        self._folder, self._types = folder, schema.types()
        self._zone = datetime.timezone.utc if zone is None else time_zone(zone)
        spelt = {name.lower(): name for name in self._types}
        names = [name if name in self._types else spelt.get(name.lower()) for name in columns]
        self.stored = {name: schema.stored(name) for name in names if name is not None}
        """The physical name of each partition column."""
        self._values: dict[tuple[str, str | None], pa.Scalar] = {}

    def values(
        self, adds: Sequence[Add], columns: Sequence[str] | None
    ) -> list[dict[str, pa.Scalar]]:
        """Returns each file's values in those of `columns` that partition, by physical names."""
        wanted = [pair for pair in self.stored.items() if columns is None or pair[0] in columns]
        return [{stored: self.value(add, name) for name, stored in wanted} for add in adds]

    def value(self, add: Add, name: str) -> pa.Scalar:
        key = name, _text(add.partition, self.stored[name])
        if key not in self._values:
            try:
                self._values[key] = self._parsed(key[1], self._types[name])
            except (ValueError, TypeError, pa.ArrowException) as failure:
                problem = f'has "{key[1]}" in its partition column "{name}" of {self._types[name]}'
                raise _delta_log.refusal(
                    self._folder, problem, "Leave it out of columns."
                ) from failure
        return self._values[key]

    def offsets(self, adds: Iterable[Add]) -> list[int]:
        """Returns the distinct offsets but 0, in seconds, that the zone gives the files' times."""
        found = set()
        for name, stored in self.stored.items():
            if pa.types.is_timestamp(kind := self._types[name]) and kind.tz:
                for text in {_text(add.partition, stored) for add in adds}:
                    with contextlib.suppress(ValueError):
                        time = parsed_time(text or "")
                        found.add(None if time.tzinfo else self._zone.utcoffset(time))
        return sorted(int(each.total_seconds()) for each in found if each)

    def _parsed(self, text: str | None, kind: pa.DataType) -> pa.Scalar:
        if not text:
            return pa.scalar(None, kind)
        if not pa.types.is_timestamp(kind):
            return pa.array([text]).cast(kind)[0]
        time = parsed_time(text)
        # As in Spark, a timestamp_ntz ignores a zone in its text.
        zone = (time.tzinfo or self._zone) if kind.tz else None
        return pa.scalar(microseconds(time.replace(tzinfo=zone)), kind)


def time_zone(name: str) -> datetime.tzinfo:
    """Takes a name such as Europe/Paris, or an offset such as +01:00."""
    try:
        if re.fullmatch(_OFFSET, offset := "Z" if name == "UTC" else name.removeprefix("UTC")):
            digits = offset[1:].replace(":", "").ljust(4, "0")
            span = datetime.timedelta(hours=int(digits[:2]), minutes=int(digits[2:]))
            return datetime.timezone(-span if offset[0] == "-" else span)
        return zoneinfo.ZoneInfo(name)
    except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError) as failure:
        raise TensorError(
            f'partition_time_zone is "{name}", which is no time zone. Give a name such as '
            '"America/New_York", or an offset such as "-05:00".'
        ) from failure


def parsed_time(text: str) -> datetime.datetime:
    """Reads a time as Delta's writers spell it. It has a zone only if the text does."""
    found = _TIME.fullmatch(text)
    if found is None:
        raise ValueError(text)
    year, month, day, hour, minute, second = (int(each or 0) for each in found.groups()[:6])
    fraction = int((found[7] or "").ljust(6, "0")[:6])
    zone = time_zone(found[8]) if found[8] else None
    return datetime.datetime(year, month, day, hour, minute, second, fraction, zone)


def microseconds(time: datetime.datetime) -> int:
    """Counts from 1970. Where clocks were changed, the offset from before holds, as in Spark."""
    offset = time.utcoffset() or datetime.timedelta()
    return (time.replace(tzinfo=None) - _EPOCH - offset) // _MICROSECOND


def _text(texts: Mapping[str, str | None], stored: str) -> str | None:
    if stored in texts:
        return texts[stored]
    return next((text for key, text in texts.items() if key.lower() == stored.lower()), None)
