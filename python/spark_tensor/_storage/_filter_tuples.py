"""Reads a filter that is given as tuples, each of whose values takes the type of its column.

PyArrow alone would compare integers with 1e6 as float32, and fail on any above 2**24. It would also
fail on a decimal beside an integer, drop a value's nanoseconds, and find no float32 that equals 0.1.
"""

import contextlib
import datetime
import decimal
import math
import operator
import textwrap
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._tensor._errors import TensorError

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MEMBERSHIPS = ("in", "not in")
_NUMBERS = (int, float, decimal.Decimal)
_MOST_FLOAT32 = float(np.finfo(np.float32).max)


class Predicate(NamedTuple):
    name: str
    test: str
    value: Any
    """A Python value, or for a membership a list of those."""

    def expression(self, kind: pa.DataType) -> pc.Expression:
        """Takes the type of its column."""
        field = pc.field(self.name)
        try:
            if self.test in _MEMBERSHIPS:
                members = _members(self.value, kind)
                return _among(field, members, kind) if self.test == "in" else ~field.isin(members)
            if _is_exact(kind) and type(self.value) in _NUMBERS:
                return _compared_exactly(field, self.test, self.value, kind)
            return COMPARISONS[self.test](field, _converter(kind)(self.value))
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as failure:
            raise TensorError(
                f'The filter on "{self.name}", which is {kind}, cannot take {_brief(self.value)}: '
                f"{str(failure).rstrip('.')}. Give a value of the column's type."
            ) from failure


def alternatives(given: Any) -> list[list[Predicate]]:
    """Returns lists of predicates, of which a row must pass all in some list."""

    def are_tuples(each: Any) -> bool:
        return isinstance(each, list | tuple) and bool(each) and all(map(is_tuple, each))

    def is_tuple(each: Any) -> bool:
        return isinstance(each, list | tuple) and len(each) == 3 and isinstance(each[0], str)

    lists = [given] if are_tuples(given) else given
    if not (isinstance(lists, list | tuple) and lists and all(map(are_tuples, lists))):
        raise TensorError(
            f'filter is {_brief(given)}. Give a PyArrow expression, such as pc.field("day") >= 20, '
            'or a list of tuples, such as [("day", ">=", 20)].'
        )
    return [[_predicate(*each) for each in tuples] for tuples in lists]


def _predicate(name: str, test: Any, value: Any) -> Predicate:
    if test in _MEMBERSHIPS:
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise TensorError(
                f'The filter on "{name}" has {test} {value!r}. Give a list of values.'
            )
        # NumPy would list times in nanoseconds as integers.
        is_times = isinstance(value, np.ndarray) and value.dtype.kind in "mM"
        listed = value.tolist() if hasattr(value, "tolist") and not is_times else value
        return Predicate(name, test, list(map(_plain, listed)))
    plain = _plain(value)
    if plain is None or _is_nan(plain):
        raise TensorError(
            f'The filter compares "{name}" with {value!r}, which no value equals. Use '
            f'pc.field("{name}").is_null(nan_is_null=True), with ~ before it for the other rows.'
        )
    if test not in ("=", *COMPARISONS):
        raise TensorError(
            f'The filter on "{name}" has {test!r}, which is not a valid operator. Use one of '
            f"{', '.join([*COMPARISONS, *_MEMBERSHIPS])}, or give a PyArrow expression."
        )
    return Predicate(name, "==" if test == "=" else test, plain)


def _plain(value: Any) -> Any:
    """Returns a scalar of NumPy, pandas or Arrow as Python's own, or as its subclass for a time."""
    if type(value) in (int, str, float):
        return value
    import pandas as pd

    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64):
        value = pd.Timedelta(value)
    elif isinstance(value, np.generic):
        value = value.item()
    elif isinstance(value, pa.Scalar):
        value = value.as_py()
    return None if value is pd.NA or value is pd.NaT else value


def _is_nan(value: Any) -> bool:
    return isinstance(value, float | decimal.Decimal) and math.isnan(value)


def _brief(value: Any) -> str:
    return textwrap.shorten(repr(value), 120, placeholder=" …")


def _members(values: list[Any], kind: pa.DataType) -> pa.Array:
    if not pa.types.is_floating(kind):  # pandas has NaN for a missing value of any type.
        values = [None if _is_nan(each) else each for each in values]
    types = set(map(type, values)) - {type(None)}
    if not types or (types == {int} and pa.types.is_integer(kind)):
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return pa.array(values, kind)
    if _is_exact(kind) and types <= set(_NUMBERS):
        held = [v if v is None else _floor(v, kind) for v in values if v is None or _holds(kind, v)]
        return pa.array(held, kind)
    converted = list(map(_converter(kind), values))
    is_typed = all(each is None or isinstance(each, pa.Scalar) for each in converted)
    return pa.array(converted, kind if is_typed else None)


def _among(field: pc.Expression, members: pa.Array, kind: pa.DataType) -> pc.Expression:
    """Adds the members' range, since earlier releases of PyArrow rule out no file by `isin`."""
    tests = (_is_exact, pa.types.is_date, pa.types.is_timestamp, pa.types.is_string)
    is_ordered = members.type == kind and any(test(kind) for test in tests)
    if not is_ordered or members.null_count or not len(members):
        return field.isin(members)
    ends = pc.min_max(members)
    return field.isin(members) & (field >= ends["min"]) & (field <= ends["max"])


def _is_exact(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def _compared_exactly(
    field: pc.Expression, test: str, value: Any, kind: pa.DataType
) -> pc.Expression:
    """Compares an integer or decimal column with any number, by way of the nearest that it holds."""
    floor = _floor(value, kind)
    if _holds(kind, value):
        return COMPARISONS[test](field, pa.scalar(floor, kind))
    if test in ("==", "!=") or floor is None:
        # A constant false would rule out files that are still unread, and may widen the type.
        return field.is_valid() if test in ("!=", ">", ">=") else operator.ne(field, field)
    return field > pa.scalar(floor, kind) if ">" in test else field <= pa.scalar(floor, kind)


def _meant(value: Any, kind: pa.DataType) -> Any:
    """Beside a decimal, the float 0.1 means the digits that were typed."""
    is_typed = isinstance(value, float) and pa.types.is_decimal(kind)
    return decimal.Decimal(repr(value)) if is_typed else value


def _holds(kind: pa.DataType, value: Any) -> bool:
    return bool(_floor(value, kind) == _meant(value, kind))


def _floor(value: Any, kind: pa.DataType) -> int | decimal.Decimal | None:
    """Returns the greatest value of an integer or decimal type that is not above a number, if any."""
    if pa.types.is_decimal(kind):
        scale, least, most = kind.scale, 1 - 10**kind.precision, 10**kind.precision - 1
    else:
        limits = np.iinfo(str(kind))
        scale, least, most = 0, int(limits.min), int(limits.max)
    if value in (math.inf, -math.inf):
        steps = most if value > 0 else least - 1
    else:
        steps = min(most, math.floor(Fraction(_meant(value, kind)) * Fraction(10) ** scale))
    if steps < least:
        return None
    return decimal.Decimal(f"{steps}E{-scale}") if pa.types.is_decimal(kind) else steps


def _converter(kind: pa.DataType) -> Callable[[Any], Any]:
    """Returns what gives a value the column's type. One of another sort is left for Arrow to judge."""

    def as_float(value: Any) -> Any:
        fits = type(value) in _NUMBERS and (kind == pa.float64() or abs(value) <= _MOST_FLOAT32)
        return pa.scalar(float(value), kind).as_py() if fits else value

    def as_date(value: Any) -> Any:
        return pa.scalar(value).cast(kind).as_py() if isinstance(value, str) else value

    if kind in (pa.float32(), pa.float64()):
        return as_float
    if pa.types.is_timestamp(kind):
        return lambda value: _as_timestamp(value, kind)
    return as_date if pa.types.is_date(kind) else lambda value: value


def _as_timestamp(value: Any, kind: pa.DataType) -> Any:
    """As in pandas, text with no zone is in the column's, and a `datetime` with none is refused."""
    if isinstance(value, datetime.datetime):
        if (value.tzinfo is None) != (kind.tz is None):
            raise ValueError("only one of them has a time zone")
        typed = None
        with contextlib.suppress(pa.ArrowException, OverflowError):
            typed = pa.scalar(value, kind)
        # A coarser unit would move the value. Arrow then compares in the finer one.
        is_whole = typed is not None and (kind.unit == "ns" or typed.as_py() == value)
        return typed if is_whole else value
    if isinstance(value, datetime.date):
        value = value.isoformat()
    if not isinstance(value, str):
        return value
    try:
        return pa.scalar(value).cast(kind)
    except pa.ArrowInvalid:
        if kind.tz is None:
            raise
    return pc.assume_timezone(pa.scalar(value).cast(pa.timestamp(kind.unit)), kind.tz)
