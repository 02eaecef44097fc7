"""A Delta table's columns: their types, and their names in the files."""

import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from spark_tensor._storage import _block_index, _classes, _convert, _footers, _parquet
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._folders import Folder
from spark_tensor._tensor._errors import TensorError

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
    "variant": pa.null(),
}
_THROUGH_SPARK = "Read it with Spark, and make a snapshot of that."


class DeltaSchema:
    """The schema and the column mapping in a log's `metaData` action."""

    def __init__(self, folder: Folder, metadata: Mapping[str, Any]) -> None:
        self._folder = folder
        settings = dict(metadata["configuration"] or {})
        self._mapping = settings.get("delta.columnMapping.mode", "none")
        if self._mapping not in ("none", "name"):
            raise self._refusal(f"has column mapping by {self._mapping}", _THROUGH_SPARK)
        self.fields = {f["name"]: f for f in json.loads(metadata["schemaString"])["fields"]}

    def stored(self, name: str) -> str:
        """Returns a column's physical name, which the log's partition values and bounds use."""
        if self._mapping == "none":
            return name
        return str(self.fields[name]["metadata"]["delta.columnMapping.physicalName"])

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
        decoders, stored = self._described(columns)
        index = _parquet.RowGroups(self._folder, parts, decoders, stored)
        logical = {physical: name for name, physical in stored.items()}
        sources = [("its log", _classes.in_spark(self.fields.values()))]
        for part in parts:
            found = part.classes()
            sources.append((part.file.name, {logical[n]: found[n] for n in found if n in logical}))
        index.classes = _classes.agreed(self._folder.where, sources, stored)
        index.names = list(self.fields)
        return index

    def _described(self, columns: list[str] | None) -> tuple[list[ColumnDecoder], dict[str, str]]:
        """Returns how to read some columns, and each one's name in the files."""
        decoders, stored = [], {}
        for name in _block_index.chosen(list(self.fields), columns):
            field = self.fields[name]
            if self._mapping != "none" and "physicalName" in json.dumps(field["type"]):
                problem = f'has column mapping inside the struct of column "{name}"'
                raise self._refusal(problem, f"Leave it out of columns. Or: {_THROUGH_SPARK}")
            stored[name] = self.stored(name)
            decoders.append(_convert.decoder(pa.field(name, _arrow_type(field["type"])), field))
        return decoders, stored

    def _refusal(self, problem: str, remedy: str) -> TensorError:
        return TensorError(f"The Delta table {self._folder.where} {problem}. {remedy}")


def _arrow_type(kind: Any) -> pa.DataType:
    if isinstance(kind, str):
        if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind):
            return pa.decimal128(int(decimal[1]), int(decimal[2]))
        if kind not in _TYPES:
            raise TensorError(f"A column has the type {kind}. Leave it out of columns.")
        return _TYPES[kind]
    if kind["type"] == "array":
        return pa.list_(_arrow_type(kind["elementType"]))
    if kind["type"] == "map":
        return pa.map_(_arrow_type(kind["keyType"]), _arrow_type(kind["valueType"]))
    if kind["type"] == "udt":
        return _arrow_type(kind["sqlType"])
    return pa.struct([(each["name"], _arrow_type(each["type"])) for each in kind["fields"]])
