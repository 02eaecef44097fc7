"""A table's columns: their types, and how data files and partitions hold them."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from spark_tensor._storage import _convert
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._iceberg import _types
from spark_tensor._storage._iceberg._manifests import Entry
from spark_tensor._storage._iceberg._metadata import IcebergTable
from spark_tensor._storage._parquet._matching import Source
from spark_tensor._tensor._errors import TensorError, in_column

JsonField = Mapping[str, Any]
"""A field of a schema, as the metadata has it."""


class IcebergSchema:
    def __init__(self, table: IcebergTable, fields: Sequence[JsonField]) -> None:
        self._specs = table.specs
        self._mapped = None if table.name_mapping is None else dict(_names(table.name_mapping))
        self.fields = {field["name"]: field for field in fields}
        self.readable: dict[int, pa.Field] = {}
        """The columns that have a type here, by their ids."""
        for field in fields:
            with contextlib.suppress(TensorError):
                self.readable[field["id"]] = pa.field(field["name"], _types.in_arrow(field["type"]))
        self._values: dict[object, dict[str, pa.Scalar]] = {}

    def described(self, name: str) -> tuple[ColumnDecoder, Source]:
        with in_column(name):
            field = pa.field(name, _types.in_arrow(self.fields[name]["type"]))
            source = self._source(self.fields[name])
        return _convert.decoder(field), source

    def _source(self, field: JsonField) -> Source:
        fallback = None if self._mapped is None else self._mapped.get(field["id"], ())
        default = field.get("initial-default")
        value = None if default is None else _types.of_json(default, field["type"])
        return Source(field["name"], field["id"], fallback, self._inner(field["type"]), value)

    def _inner(self, kind: Any) -> tuple[Source, ...]:
        if isinstance(kind, str):
            return ()
        if kind["type"] == "struct":
            return tuple(map(self._source, kind["fields"]))
        parts = ("element",) if kind["type"] == "list" else ("key", "value")
        return tuple(Source(part, inner=self._inner(kind[part])) for part in parts)

    def partition_values(self, file: Entry) -> dict[str, pa.Scalar]:
        """Returns a file's value in each column by which it is partitioned with no transform."""
        if file.scope not in self._values:
            self._values[file.scope] = {
                column.name: _types.of_partition(value, column.type)
                for field, value in zip(self._specs[file.spec], file.partition, strict=True)
                if field["transform"] == "identity"
                and (column := self.readable.get(field.get("source-id", -1))) is not None
            }
        return self._values[file.scope]


def _names(mapping: Sequence[Any]) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yields each id in a name mapping, with its names in files that have no ids."""
    for field in mapping:
        if field.get("field-id") is not None:
            yield field["field-id"], tuple(field["names"])
        yield from _names(field.get("fields") or ())
