"""The columns that folders such as day=1 give the files in them."""

import contextlib
import datetime
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import pyarrow as pa

from spark_tensor._tensor._errors import TensorError

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER, _DATE = r"[-+]?\d+", r"\d{4}-\d\d-\d\d"
_NUMBER = r"[-+]?\d{1,15}|[-+]?\d*\.\d+(E-?\d+)?"
_TIME = _DATE + r"[ T]\d\d:\d\d:\d\d(\.\d{1,6})?"
# Those that Spark tries, in its order.
_GUESSES = (pa.int32(), pa.int64(), pa.float64(), pa.date32())


def columns(
    where: str, files: Sequence[str], declared: Mapping[str, pa.DataType], strict: bool
) -> dict[str, pa.Array]:
    """Returns each file's values. `declared` has the types of the columns that the files hold.

    Unless it is `strict`, folders that are no partitions are passed over.
    """
    rows = []
    for file in files:
        pairs = [each.partition("=") for each in file.split("/")[:-1]]
        rows.append({unquote(name): value for name, equals, value in pairs if equals})
        if (strict and not all(pair[1] for pair in pairs)) or list(rows[-1]) != list(rows[0]):
            raise TensorError(
                f"{where} has files such as {file}, in folders that are no partitions of one "
                "table. Open one of those folders, or choose the files with a glob."
            )
    return {
        name: _typed(_unescaped(where, name, [row[name] for row in rows]), declared.get(name))
        for name in rows[0]
    }


def _unescaped(where: str, name: str, written: list[str]) -> list[str | None]:
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(written):
        if (other := spellings.setdefault(unquote(text), text)) != text:
            raise TensorError(
                f"{where} has the folders {name}={other} and {name}={text}, which stand for one "
                "value. Rename one, or move its files to the other."
            )
    return [None if text == _NULL else unquote(text) for text in written]


def _typed(texts: list[str | None], declared: pa.DataType | None) -> pa.Array:
    """Takes the first type that holds all values and keeps them apart, as 07 and 7 are only as text."""
    distinct = {text for text in texts if text is not None}
    for kind in _GUESSES if declared is None else (declared, *_GUESSES):
        if all(re.fullmatch(_pattern(kind), text, re.ASCII | re.DOTALL) for text in distinct):
            with contextlib.suppress(ValueError, OverflowError):
                values = _parsed(texts, kind)
                if len(set(values.drop_null().to_pylist())) == len(distinct):
                    return values
    return pa.array(texts, pa.string())


def _pattern(kind: pa.DataType) -> str:
    if pa.types.is_string(kind) or pa.types.is_large_string(kind):
        return ".*"
    if pa.types.is_timestamp(kind):
        return _TIME + ("Z" if kind.tz else "")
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
