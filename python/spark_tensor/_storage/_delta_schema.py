"""A Delta table's columns: their types, and their names in the files."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from spark_tensor._storage import _block_index, _classes, _convert, _footers, _matching, _parquet
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._folders import Folder
from spark_tensor._storage._matching import Source
from spark_tensor._tensor._errors import TensorError, in_column

_TYPES = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
}


class DeltaSchema:
    """The schema and the column mapping in a log's `metaData` action."""

    def __init__(self, folder: Folder, metadata: Mapping[str, Any]) -> None:
        self._folder = folder
        settings = dict(metadata["configuration"] or {})
        self._mapping = settings.get("delta.columnMapping.mode", "none")
        if self._mapping not in ("none", "name", "id"):
            raise TensorError(
                f"The Delta table {folder.where} has column mapping by {self._mapping}. Read it "
                "with Spark, and make a snapshot of that."
            )
        self.fields = {f["name"]: f for f in json.loads(metadata["schemaString"])["fields"]}
        self._sources = dict(zip(self.fields, self._of_fields(self.fields.values()), strict=True))

    def stored(self, name: str) -> str:
        """Returns a column's physical name, which the log's partition values and bounds use."""
        return self._sources[name].name

    def types(self) -> dict[str, pa.DataType]:
        """Returns the type of each column that can be read."""
        types = {}
        for name, field in self.fields.items():
            with contextlib.suppress(TensorError):
                types[name] = _arrow_type(field["type"])
        return types

    def row_groups(
        self, parts: list[_footers.TableFile], columns: list[str] | None
    ) -> _parquet.RowGroups:
        """Returns some columns of the files, whose partition values go by `stored` names."""
        names = _block_index.chosen(list(self.fields), columns)
        decoders, sources = map(self._decoder, names), map(self._sources.__getitem__, names)
        index = _parquet.RowGroups(self._folder, parts, list(decoders), list(sources))
        classes = [("its log", _classes.in_spark(self.fields.values())), *index.file_classes()]
        index.classes = _classes.agreed(self._folder.where, classes, names)
        index.names = list(self.fields)
        return index

    def _decoder(self, name: str) -> ColumnDecoder:
        with in_column(name):
            kind = _arrow_type(self.fields[name]["type"])
        return _convert.decoder(pa.field(name, kind), self.fields[name])

    def _of_fields(self, fields: Collection[Any]) -> list[Source]:
        """Returns where the files have the table's columns, or the fields of a struct."""
        sources = _matching.by_name([field["name"] for field in fields])
        if self._mapping == "none":
            return sources
        return [self._mapped(field, own) for field, own in zip(fields, sources, strict=True)]

    def _mapped(self, field: Any, unmapped: Source) -> Source:
        notes = field.get("metadata") or {}
        # The fields inside a user-defined type may have no mapping.
        return unmapped._replace(
            name=notes.get("delta.columnMapping.physicalName", unmapped.name),
            id=notes.get("delta.columnMapping.id") if self._mapping == "id" else None,
            inner=self._inside(field["type"]),
        )

    def _inside(self, kind: Any) -> tuple[Source, ...]:
        if not isinstance(kind, dict):
            return ()
        if "sqlType" in kind:
            return self._inside(kind["sqlType"])
        parts = [kind[key] for key in ("elementType", "keyType", "valueType") if key in kind]
        unnamed = [Source("", inner=self._inside(part)) for part in parts]
        return tuple(unnamed or self._of_fields(kind.get("fields", ())))


def _arrow_type(kind: Any) -> pa.DataType:
    if isinstance(kind, str):
        if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind):
            return pa.decimal128(int(decimal[1]), int(decimal[2]))
        if kind not in _TYPES:
            raise _convert.unreadable(kind)
        return _TYPES[kind]
    if kind["type"] == "array":
        return pa.list_(_arrow_type(kind["elementType"]))
    if kind["type"] == "map":
        return pa.map_(_arrow_type(kind["keyType"]), _arrow_type(kind["valueType"]))
    if kind["type"] == "udt":
        return _arrow_type(kind["sqlType"])
    if kind["type"] != "struct":
        raise _convert.unreadable(kind["type"])
    return pa.struct([(each["name"], _arrow_type(each["type"])) for each in kind["fields"]])
