"""Compares times that folders such as t=2024-06-01 10%3A00%3A00 give as text."""

import contextlib
import datetime
from collections.abc import Sequence
from typing import Any

from spark_tensor._storage._delta import _delta_partitions
from spark_tensor._storage._filter_tuples import COMPARISONS, Predicate


class TextTimes:
    """One partition column's values. A time with no zone, there or in a filter, is in `zone`."""

    def __init__(self, texts: Sequence[str | None], zone: datetime.tzinfo) -> None:
        self._texts, self._zone = texts, zone

    def __call__(self, given: Predicate) -> Predicate:
        """Returns a predicate that lists the texts which pass. One with no time stays as it is."""
        is_list = given.test not in COMPARISONS
        times = {self._instant(each) for each in (given.value if is_list else [given.value])}
        if not times - {None}:
            return given
        instants = {text: self._instant(text) for text in self._texts if text is not None}
        if is_list:
            others = [each for each in given.value if self._instant(each) is None]
            equal = [text for text, time in instants.items() if time is not None and time in times]
            return given._replace(value=[*others, *equal])
        compare, (wanted,) = COMPARISONS[given.test], times
        passing = [
            text
            for text, time in instants.items()
            if (compare(text, str(given.value)) if time is None else compare(time, wanted))
        ]
        return Predicate(given.name, "in", passing)

    def _instant(self, value: Any) -> int | None:
        """Counts microseconds."""
        if isinstance(value, datetime.date) and not isinstance(value, datetime.datetime):
            value = value.isoformat()
        if isinstance(value, str):
            with contextlib.suppress(ValueError):
                value = _delta_partitions.parsed_time(value)
        if not isinstance(value, datetime.datetime):
            return None
        return _delta_partitions.microseconds(value.replace(tzinfo=value.tzinfo or self._zone))
