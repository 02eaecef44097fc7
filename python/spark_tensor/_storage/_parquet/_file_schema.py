"""What a Parquet footer says of a file's columns. It is worked out once for all files that agree."""

import base64
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage import _classes
from spark_tensor._storage._parquet import _calendar
from spark_tensor._storage._parquet._footer_schema import FooterSchema

_SPARK_SCHEMA, _ARROW_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata", b"ARROW:schema"
_NOTES = (_SPARK_SCHEMA, b"huggingface", *_calendar.NOTES)
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8}


class FileSchema:
    def __init__(self, written: FooterSchema, file: pq.ParquetFile) -> None:
        notes = file.metadata.metadata or {}
        leaves = [file.schema.column(i) for i in range(file.metadata.num_columns)]
        self.fields: list[pa.Field] = list(file.schema_arrow)
        self.readable = written.readable
        """The start of a footer with this schema, for PyArrow."""
        self.leaves = written.columns
        """The numbers of each field's leaves."""
        self.unreadable = written.unreadable
        """What some leaves are part of, such as "variant"."""
        self.widths = [_width(leaf) for leaf in leaves]
        """The bytes of each leaf's decoded values, or 0 if those vary."""
        self.varying = [
            i for i, leaf in enumerate(leaves) if leaf.max_repetition_level or not self.widths[i]
        ]
        """The leaves whose size does not follow from the number of rows."""
        self.legacy = {i for i, leaf in enumerate(leaves) if _calendar.is_legacy(notes, leaf)}
        """The leaves that Spark has written in its legacy calendar."""
        in_spark = json.loads(notes.get(_SPARK_SCHEMA, "{}")).get("fields", ())
        self.in_spark: dict[str, Any] = {each["name"]: each for each in in_spark}
        """The fields of Spark's JSON schema, if Spark wrote the file."""
        self.classes = _classes.in_arrow(notes) | _classes.in_spark(in_spark)


def notes_key(notes: Mapping[bytes, bytes]) -> tuple[Any, ...]:
    """Returns the part of a footer's notes that a `FileSchema` depends on."""
    arrow, pandas = notes.get(_ARROW_SCHEMA), notes.get(b"pandas")
    if arrow and pandas:
        # Arrow's schema repeats the note of pandas, which has the file's number of rows.
        with contextlib.suppress(ValueError):
            arrow = base64.b64decode(arrow).replace(pandas, b"")
    return arrow, *map(notes.get, _NOTES)


def _width(leaf: Any) -> int:
    narrow = re.match(r"U?INT_(\d+)", leaf.converted_type)
    width = int(narrow[1]) // 8 if narrow else _WIDTHS.get(leaf.physical_type, leaf.length)
    return int(max(0, width))
