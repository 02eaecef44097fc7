"""Reads and writes frozen dataclasses as Java does its records.

Reading is strict, since a field that is unknown may change a model's answers. A field is required,
unless it has a default: then it is left out while it has that value.
"""

import contextlib
import dataclasses
import functools
import json
import math
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np

from spark_tensor._tensor import _arrays
from spark_tensor._tensor._errors import TensorError

# For each class that is not read field by field, the function that reads it.
Readers: TypeAlias = Mapping[type, Callable[[Any], Any]]

_SCALARS: dict[Any, set[type]] = {str: {str}, bool: {bool}, int: {int}, float: {int, float}}
# JSON has no such numbers, so Java writes them as strings.
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


@contextlib.contextmanager
def reading(what: str) -> Iterator[None]:
    """Turns a fault in the JSON into a refusal, in which `what` names the text."""
    try:
        yield
    except TensorError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as failure:
        raise TensorError(
            f"{what} cannot be read: {failure}. If a later release wrote it, upgrade spark-tensor; "
            "else save it again."
        ) from failure


def versioned(what: str, text: str | bytes, newest: int) -> dict[str, Any]:
    """Parses a stored object, and refuses a version above `newest`."""
    stored: dict[str, Any] = json.loads(text)
    version = stored.get("version", "")
    if type(version) is not int or not 1 <= version <= newest:
        raise TensorError(
            f'{what} has the version "{version}", and this release reads up to {newest}. '
            "Upgrade spark-tensor."
        )
    return stored


def read(kind: Any, stored: Any, readers: Readers) -> Any:
    """Returns a value of the annotated type `kind`."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if stored is None else read(inner[0], stored, readers)
    if origin is tuple and type(stored) is list:
        if set(map(type, stored)) <= _SCALARS.get(inner[0], set()):
            return tuple(stored)
        return tuple(read(inner[0], each, readers) for each in stored)
    if origin is dict:
        return {key: read(inner[1], each, readers) for key, each in stored.items()}
    if origin is np.dtype and str(stored).lower() in _arrays.DTYPES:
        return _arrays.dtype_of(stored.lower())
    if (origin is Literal and stored in inner) or type(stored) in _SCALARS.get(kind, ()):
        return stored
    if kind is float and stored in _NOT_FINITE:
        return float(stored)
    if kind in readers:
        return readers[kind](stored)
    if dataclasses.is_dataclass(kind):
        return record(kind, stored, readers)
    raise ValueError(f"it has the unexpected value {stored!r:.60}")


def record(kind: Any, stored: Any, readers: Readers) -> Any:
    fields = _fields(kind)
    if unknown := stored.keys() - fields.keys():
        raise ValueError(f'it has the unknown field "{min(unknown)}"')
    values = {}
    for key, (field, hint) in fields.items():
        if key in stored:
            values[field.name] = read(hint, stored[key], readers)
        elif _default(field) is dataclasses.MISSING:
            raise ValueError(f'it lacks the field "{key}"')
    return kind(**values)


def written(value: Any) -> Any:
    """Returns a value as lists and dicts, with the fields in Java's order."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, np.dtype):
        return value.name.upper()
    if isinstance(value, tuple | list):
        return list(map(written, value))
    if isinstance(value, dict):
        return {key: written(each) for key, each in value.items()}
    if hasattr(value, "stored"):
        return written(value.stored())
    stored = {"step": value.NAME} if hasattr(value, "NAME") else {}
    for key, (field, _) in _fields(value.__class__).items():
        own, default = getattr(value, field.name), _default(field)
        if default is dataclasses.MISSING or own != default:
            stored[key] = written(own)
    return stored


def dumps(value: Any) -> str:
    return json.dumps(written(value), separators=(",", ":"), ensure_ascii=False)


@functools.cache
def _fields(kind: Any) -> dict[str, tuple["dataclasses.Field[Any]", Any]]:
    """Returns the fields and their types, by their names in JSON."""
    hints = typing.get_type_hints(kind)
    return {
        re.sub("_(.?)", lambda m: m[1].upper(), each.name): (each, hints[each.name])
        for each in dataclasses.fields(kind)
    }


def _default(field: "dataclasses.Field[Any]") -> Any:
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()
