"""Tensors inside arrays, structs and maps, where Arrow holds them as their cells."""

from collections.abc import Callable
from typing import Any, NamedTuple

from spark_tensor._tensor import _arrays, _cells
from spark_tensor._tensor._spec import kind_of


class Nesting(NamedTuple):
    """Where a type has tensors. A part that has none is left out."""

    kind: str
    """One of tensor, array, map and struct."""
    parts: tuple[tuple[str | int, "Nesting"], ...] = ()
    """By a field's name. An array's elements and a map's keys are 0, and a map's values 1."""

    def decoded(self, value: Any) -> Any:
        """Turns the cells in what PyArrow's `to_pylist` gave into arrays."""
        return self._mapped(value, _cells.decode)

    def encoded(self, value: Any) -> Any:
        """Undoes `decoded`, and raises a TypeError for a value of another form."""
        return self._mapped(value, _encode)

    def _mapped(self, value: Any, change: Callable[[Any], Any]) -> Any:
        if value is None:
            return None
        if self.kind == "tensor":
            return change(value)
        parts = dict(self.parts)

        def part(name: str | int, inner: Any) -> Any:
            return parts[name]._mapped(inner, change) if name in parts else inner

        if not isinstance(value, dict if self.kind == "struct" else list):
            raise TypeError(f"a {type(value).__name__} is no {self.kind}")
        if isinstance(value, dict):
            return {name: part(name, inner) for name, inner in value.items()}
        if self.kind == "map":
            return [(part(0, key), part(1, inner)) for key, inner in value]
        return [part(0, inner) for inner in value]


def of(spark_type: Any) -> Nesting | None:
    """Takes a column's type in Spark's JSON. Returns None unless there are tensors inside it."""
    found = _find(spark_type)
    return found if found and found.parts else None


def _find(spark_type: Any) -> Nesting | None:
    if not isinstance(spark_type, dict):
        return None
    kind = spark_type.get("type", "")
    if kind_of(spark_type):
        return Nesting("tensor")
    inner: dict[str | int, Any] = {
        each["name"]: each["type"] for each in spark_type.get("fields", ())
    }
    inner[0] = spark_type.get("elementType") or spark_type.get("keyType")
    inner[1] = spark_type.get("valueType")
    parts = tuple((name, found) for name, each in inner.items() if (found := _find(each)))
    return Nesting(kind, parts) if parts else None


def _encode(value: Any) -> bytes:
    if not _arrays.is_array(value):
        raise TypeError(f"a {type(value).__name__} is no tensor")
    return _cells.encode(value)
