"""Iceberg's types in Arrow, and the three forms in which its metadata holds a single value."""

import datetime
import decimal
import re
import struct
import uuid
from typing import Any

import pyarrow as pa

from spark_tensor._tensor._errors import TensorError

_PRIMITIVES = {
    "unknown": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "timestamp_ns": pa.timestamp("ns"),
    "timestamptz_ns": pa.timestamp("ns", "UTC"),
    "string": pa.string(),
    "uuid": pa.binary(16),
    "binary": pa.binary(),
}
# The default context rounds to 28 digits.
_EXACT = decimal.Context(prec=38)


def in_arrow(kind: Any) -> pa.DataType:
    """Takes a type as a schema's JSON has it."""
    if isinstance(kind, str):
        if found := re.fullmatch(r"decimal\(\s*(\d+)\s*,\s*(\d+)\s*\)", kind):
            return pa.decimal128(int(found[1]), int(found[2]))
        if found := re.fullmatch(r"fixed\[\s*(\d+)\s*]", kind):
            return pa.binary(int(found[1]))
        if kind in _PRIMITIVES:
            return _PRIMITIVES[kind]
    elif kind["type"] == "list":
        return pa.list_(in_arrow(kind["element"]))
    elif kind["type"] == "map":
        return pa.map_(in_arrow(kind["key"]), in_arrow(kind["value"]))
    elif kind["type"] == "struct":
        return pa.struct([(each["name"], in_arrow(each["type"])) for each in kind["fields"]])
    name = kind if isinstance(kind, str) else kind["type"]
    raise TensorError(f"It holds {name}, which has no form here. Leave it out of columns.")


def of_partition(value: Any, kind: pa.DataType) -> pa.Scalar:
    """Takes a value from a manifest's Avro, in which dates and times are numbers."""
    return pa.scalar(value.bytes if isinstance(value, uuid.UUID) else value, kind)


def of_bound(stored: bytes, kind: pa.DataType) -> Any:
    """Returns a bound as `of_partition` takes it. Its length tells the type before a promotion."""
    if pa.types.is_floating(kind):
        return struct.unpack("<f" if len(stored) == 4 else "<d", stored)[0]
    if pa.types.is_decimal(kind):
        unscaled = int.from_bytes(stored, "big", signed=True)
        return decimal.Decimal(unscaled).scaleb(-kind.scale, _EXACT)
    if pa.types.is_integer(kind) or pa.types.is_temporal(kind):
        number = int.from_bytes(stored, "little", signed=True)
        was_date = pa.types.is_timestamp(kind) and len(stored) == 4
        return number * ticks_a_day(kind) if was_date else number
    if pa.types.is_boolean(kind):
        return any(stored)
    return stored.decode() if pa.types.is_string(kind) else stored


def ticks_a_day(kind: pa.DataType) -> int:
    return 1 if pa.types.is_date(kind) else 86_400 * (10**9 if kind.unit == "ns" else 10**6)


def of_json(value: Any, kind: Any) -> pa.Scalar:
    """Takes a field's default and its type, as a schema's JSON has them."""
    return pa.scalar(_plain(value, kind), in_arrow(kind))


def _plain(value: Any, kind: Any) -> Any:
    if value is None:
        return None
    if not isinstance(kind, str):
        if kind["type"] == "list":
            return [_plain(each, kind["element"]) for each in value]
        if kind["type"] == "map":
            pairs = zip(value["keys"], value["values"], strict=True)
            return [(_plain(k, kind["key"]), _plain(v, kind["value"])) for k, v in pairs]
        return {
            f["name"]: _plain(value.get(str(f["id"]), f.get("initial-default")), f["type"])
            for f in kind["fields"]
        }
    if kind == "uuid" or kind.startswith(("fixed", "binary")):
        return bytes.fromhex(value.replace("-", ""))
    if kind.startswith("decimal"):
        return decimal.Decimal(value)
    if kind == "time":
        return datetime.time.fromisoformat(value + "0" * (15 - len(value)) * ("." in value))
    if kind.startswith(("date", "timestamp")):
        return pa.scalar(value).cast(in_arrow(kind)).value
    return float(value) if kind in ("float", "double") else value
