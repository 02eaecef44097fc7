"""Describes a DataFrame's columns for a manifest, and checks an append's: Java's SnapshotColumns.

Types stay in Spark's JSON, since PySpark would run the code that a stored user-defined type holds.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from spark_tensor._storage import _classes
from spark_tensor._storage._snapshot_writing._manifest import ColumnEntry, Manifest
from spark_tensor._tensor import _spec
from spark_tensor._tensor._arrays import signature
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

_NUMBERS = {"boolean": "bool", "byte": "int8", "short": "int16", "integer": "int32"}
_NUMBERS |= {"long": "int64", "float": "float32", "double": "float64"}
_VECTORS = ("org.apache.spark.ml.linalg.VectorUDT", "org.apache.spark.mllib.linalg.VectorUDT")
_SQL_NAMES = {"byte": "tinyint", "short": "smallint", "integer": "int", "long": "bigint"}
# A manifest names the jar's types, with or without the jar.
_TENSOR_TYPES = {
    kind: {
        "type": "udt",
        "class": name,
        "pyClass": f"spark_tensor.types.{name.rpartition('.')[2]}",
        "sqlType": "binary",
    }
    for name, kind in _spec.UDT_KINDS.items()
}


def describe(fields: Sequence[Mapping[str, Any]], specs: Sequence[TensorSpec | None]) -> Manifest:
    """Returns a manifest with no blocks. A field has a spec if it holds tensors."""
    columns, stored = [], []
    for field, spec in zip(fields, specs, strict=True):
        kind = _nullable(field["type"]) if spec is None else _TENSOR_TYPES[spec.kind]
        stored.append({**field, "type": kind, "nullable": True})
        columns.append(ColumnEntry(field["name"], *_form(kind, spec)))
    return Manifest(columns, stored, [])


def _form(kind: Any, spec: TensorSpec | None) -> tuple[str, str]:
    if spec is not None:
        return spec.kind, signature(spec.dtype, spec.shape)
    if isinstance(kind, str):
        return ("number", f"{_NUMBERS[kind]}[]") if kind in _NUMBERS else ("other", "?[...]")
    if kind.get("class") in _VECTORS:
        return "vector", "float64[...]"
    while isinstance(kind, dict) and kind["type"] == "array":
        kind = kind["elementType"]
    dtype = (_NUMBERS | {"decimal(20,0)": "uint64"}).get(kind) if isinstance(kind, str) else None
    return "list" if dtype else "other", signature(dtype, None)


def _nullable(kind: Any) -> Any:
    if isinstance(kind, str):
        return kind
    if kind["type"] == "array":
        return kind | {"elementType": _nullable(kind["elementType"]), "containsNull": True}
    if kind["type"] == "map":
        inner = {key: _nullable(kind[key]) for key in ("keyType", "valueType")}
        return kind | inner | {"valueContainsNull": True}
    if kind["type"] == "struct":
        fields = [f | {"type": _nullable(f["type"]), "nullable": True} for f in kind["fields"]]
        return kind | {"fields": fields}
    tensors = _spec.kind_of(kind)
    return kind if tensors is None else _TENSOR_TYPES[tensors]


def check_append(given: Manifest, stored: Manifest) -> None:
    """Refuses other columns, types or class names. Labels with no names are accepted."""
    ours, theirs = ({f["name"]: _text(f["type"]) for f in m.fields} for m in (given, stored))
    if ours != theirs:
        raise TensorError(
            f"Cannot append {_struct(given.fields)} to a snapshot of {_struct(stored.fields)}. "
            "Give it the same columns and types."
        )
    known = _classes.in_spark(stored.fields)
    for column, names in _classes.in_spark(given.fields).items():
        pairs = itertools.zip_longest(names, known.get(column, names))
        for label, pair in enumerate(pairs):
            if pair[0] != pair[1]:
                here, there = ("no class" if name is None else f'"{name}"' for name in pair)
                raise TensorError(
                    f'In column "{column}", the label {label} is {here} in these rows and {there} '
                    "in the snapshot. Number the rows by the snapshot's classes, or write a new "
                    "one with all rows."
                )


def _text(kind: Any) -> str:
    """Spells a type much as SQL does. Types that store other values have other texts."""
    if isinstance(kind, str):
        return _SQL_NAMES.get(kind, kind)
    if kind["type"] == "array":
        return f"array<{_text(kind['elementType'])}>"
    if kind["type"] == "map":
        return f"map<{_text(kind['keyType'])},{_text(kind['valueType'])}>"
    if kind["type"] == "struct":
        return _struct(kind["fields"])
    if (tensors := _spec.kind_of(kind)) is not None:
        return "tensor" if tensors == "fixed" else "ragged_tensor"
    return f"{kind.get('class') or kind.get('pyClass')}({_text(kind.get('sqlType', ''))})"


def _struct(fields: Sequence[Mapping[str, Any]]) -> str:
    inner = ",".join(f"{field['name']}:{_text(field['type'])}" for field in fields)
    return f"struct<{inner}>"
