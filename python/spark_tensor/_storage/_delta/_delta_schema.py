"""A Delta table's columns: their types, and their names in the files."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from spark_tensor._storage import _block_index, _classes, _convert
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet import _footers, _matching, _row_groups
from spark_tensor._storage._parquet._matching import Source
from spark_tensor._tensor._errors import TensorError, in_column

_ID, _PHYSICAL_NAME = "delta.columnMapping.id", "delta.columnMapping.physicalName"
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
        self._unmapped = {each.name: each for each in _matching.by_name(list(self.fields))}

    def stored(self, name: str) -> str:
        """Returns a column's physical name, which the log's partition values and bounds use."""
        return name if self._mapping == "none" else _physical_name(self.fields[name])

    def types(self) -> dict[str, pa.DataType]:
        """Returns the type of each column that can be read."""
        types = {}
        for name, field in self.fields.items():
            with contextlib.suppress(TensorError):
                types[name] = _arrow_type(field["type"])
        return types

    def row_groups(
        self, parts: list[_footers.TableFile], columns: list[str] | None
    ) -> _row_groups.RowGroups:
        """Returns some columns of the files, whose partition values go by `stored` names."""
        names = _block_index.chosen(list(self.fields), columns)
        decoders, sources = list(map(self._decoder, names)), list(map(self._source, names))
        index = _row_groups.RowGroups(self._folder, parts, decoders, sources)
        classes = [("its log", _classes.in_spark(self.fields.values())), *index.file_classes()]
        index.classes = _classes.agreed(self._folder.where, classes, names)
        index.names = list(self.fields)
        return index

    def _decoder(self, name: str) -> ColumnDecoder:
        with in_column(name):
            kind = _arrow_type(self.fields[name]["type"])
        return _convert.decoder(pa.field(name, kind), self.fields[name])

    def _source(self, name: str) -> Source:
        with in_column(name):
            return (
                self._unmapped[name] if self._mapping == "none" else self._mapped(self.fields[name])
            )

    def _mapped(self, field: Any) -> Source:
        number = (field.get("metadata") or {}).get(_ID) if self._mapping == "id" else None
        if self._mapping == "id" and number is None:
            raise TensorError(
                f"The Delta table {self._folder.where} has column mapping by id, and no id for the "
                f'field "{field["name"]}". Leave it out of columns.'
            )
        return Source(_physical_name(field), number, inner=self._inside(field["type"]))

    def _inside(self, kind: Any) -> tuple[Source, ...]:
        """The fields inside a user-defined type, such as a vector, are not mapped."""
        if not isinstance(kind, dict):
            return ()
        parts = [kind[key] for key in ("elementType", "keyType", "valueType") if key in kind]
        unnamed = [Source("", inner=self._inside(part)) for part in parts]
        return tuple(unnamed or map(self._mapped, kind.get("fields", ())))


def _physical_name(field: Any) -> str:
    return str((field.get("metadata") or {}).get(_PHYSICAL_NAME, field["name"]))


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
