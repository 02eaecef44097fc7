"""The columns that folders such as day=1 give the files in them."""

import contextlib
import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from spark_tensor._storage._delta import _delta_partitions
from spark_tensor._storage._parquet_folder._text_times import TextTimes
from spark_tensor._tensor._errors import TensorError

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER, _DATE = r"[-+]?\d+", r"\d{4}-\d\d-\d\d"
_NUMBER = r"[-+]?\d{1,15}|[-+]?\d*\.\d+(E-?\d+)?"
_TIME = _DATE + r"[ T]\d\d:\d\d:\d\d(\.\d{1,6})?"
_MAY_BE_TYPED = re.compile(r"(?i)[-+.\d]|true|false")
# Those that Spark tries, in its order.
_GUESSES = (pa.int32(), pa.int64(), pa.float64(), pa.date32())


class Partitions:
    def __init__(
        self,
        where: str,
        files: Sequence[str],
        declared: Mapping[str, pa.DataType],
        zone: str | None,
    ) -> None:
        """`declared` has the types of the columns that the files hold. Times with no zone, in a
        column that has one, are taken to be in `zone`, or else in UTC."""
        self._zone = datetime.timezone.utc if zone is None else _delta_partitions.time_zone(zone)
        self._declared = declared
        self._texts: dict[str, list[str | None]] = {}
        numbers: dict[str, int] = {}
        self.of_files = [numbers.setdefault(f.rpartition("/")[0], len(numbers)) for f in files]
        """The number of each file's folder."""
        rows = list(map(_written, numbers))
        for number, row in enumerate(rows):
            if list(row) != list(rows[0]):
                raise TensorError(
                    f"{where} has {files[0]} and {files[self.of_files.index(number)]}, in folders "
                    "that are no partitions of one table. Open one of those folders, or choose the "
                    "files with a glob."
                )
        self.types: dict[str, pa.DataType] = {}
        self.values: list[dict[str, pa.Scalar]] = [{} for _ in rows]
        """Those of each folder."""
        offsets = set[int]()
        for name in rows[0]:
            written = list(dict.fromkeys(row[name] for row in rows))
            texts = self._texts[name] = _unescaped(where, name, written)
            typed = self._typed(texts, declared.get(name))
            self.types[name], scalars = typed.type, dict(zip(written, typed, strict=True))
            for row, values in zip(rows, self.values, strict=True):
                values[name] = scalars[row[name]]
            if _has_zone(typed.type):
                offsets.update(self._offset(text) for text in texts if text is not None)
        self.offsets = sorted(offsets - {0})
        """The distinct offsets but 0, in seconds, that the zone gives the folders' times."""

    def own_values(self, name: str) -> dict[Any, pa.Array]:
        """Returns what each value would be with no other folder beside it, if it then has another hash."""
        kind, declared = self.types.get(name), self._declared.get(name)
        if kind not in (pa.string(), pa.float64()) or kind == declared:
            return {}
        texts = [text for text in self._texts[name] if text is not None]
        found = {}
        for text in filter(_MAY_BE_TYPED.match, texts):
            own = self._typed([text], declared)
            if own.type != kind and (kind == pa.string() or not pa.types.is_integer(own.type)):
                found[text if kind == pa.string() else float(text)] = own
        return found

    def text_times(self) -> dict[str, TextTimes]:
        """Returns the columns that are text only for lack of a declared type, and that hold times."""
        found = {}
        for name, texts in self._texts.items():
            kind = self._declared.get(name, pa.null())
            is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
            has_times = any(re.match(_TIME, text or "") for text in texts)
            if self.types[name] == pa.string() and not is_text and has_times:
                found[name] = TextTimes(texts, self._zone)
        return found

    def _typed(self, texts: list[str | None], declared: pa.DataType | None) -> pa.Array:
        """Takes the first type that holds all values and keeps them apart, as only text does 07 and 7."""
        distinct = {text for text in texts if text is not None}
        for kind in _GUESSES if declared is None else (declared, *_GUESSES):
            if all(re.fullmatch(_pattern(kind), text, re.ASCII | re.DOTALL) for text in distinct):
                with contextlib.suppress(ValueError, OverflowError):
                    values = (
                        self._instants(texts, kind) if _has_zone(kind) else _parsed(texts, kind)
                    )
                    if len(set(values.drop_null().to_pylist())) == len(distinct):
                        return values
        return pa.array(texts, pa.string())

    def _instants(self, texts: list[str | None], kind: pa.DataType) -> pa.Array:
        def microseconds(text: str) -> int:
            time = _delta_partitions.parsed_time(text)
            return _delta_partitions.microseconds(time.replace(tzinfo=time.tzinfo or self._zone))

        numbers = [None if text is None else microseconds(text) for text in texts]
        return pa.array(numbers, pa.timestamp("us", kind.tz)).cast(kind)

    def _offset(self, text: str) -> int:
        time = _delta_partitions.parsed_time(text)
        offset = None if time.tzinfo else self._zone.utcoffset(time)
        return int(offset.total_seconds()) if offset else 0


def _written(folder: str) -> dict[str, str]:
    """Returns the values in a folder's path. Folders that are no partitions are passed over."""
    pairs = (each.partition("=") for each in folder.split("/"))
    return {unquote(name): value for name, equals, value in pairs if equals}


def _has_zone(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) and kind.tz)


def _unescaped(where: str, name: str, written: list[str]) -> list[str | None]:
    spellings: dict[str, str] = {}
    for text in written:
        if (other := spellings.setdefault(unquote(text), text)) != text:
            raise TensorError(
                f"{where} has the folders {name}={other} and {name}={text}, which stand for one "
                "value. Rename one, or move its files to the other."
            )
    return [None if text == _NULL else unquote(text) for text in written]


def _pattern(kind: pa.DataType) -> str:
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return ".*"
    if pa.types.is_timestamp(kind):
        return _TIME + ("Z?" if kind.tz else "")
    if pa.types.is_integer(kind):
        return _INTEGER
    if kind in (pa.float32(), pa.float64()) or pa.types.is_decimal(kind):
        return _NUMBER
    return {pa.date32(): _DATE, pa.bool_(): "(?i)true|false"}.get(kind, "(?!)")


def _parsed(texts: list[str | None], kind: pa.DataType) -> pa.Array:
    parse = (
        int if pa.types.is_integer(kind) else {pa.date32(): datetime.date.fromisoformat}.get(kind)
    )
    if parse is None:
        return pa.array(texts, pa.string()).cast(kind)
    return pa.array([None if text is None else parse(text) for text in texts], kind)
