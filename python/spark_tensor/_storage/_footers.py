"""Reads the footers of Parquet files, and what Spark and Hugging Face have noted in them."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage import _classes, _retries
from spark_tensor._storage._cache import crc32
from spark_tensor._storage._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap64

_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_SAMPLE_BYTES = 16 << 10
_FIRST_READ = 64 << 10


class TableFile(NamedTuple):
    """One file of a table."""

    file: File
    footer: pq.FileMetaData
    checksum: int
    """A checksum of its footer and some values, which is the same for a copy of the file."""
    values: Mapping[str, pa.Scalar] = {}
    """Its value in each partition column."""
    deleted: "BitMap64 | None" = None
    """The numbers of its rows that the table has deleted, counted from the start of the file."""

    def parsed(self, source: Any = None, **options: Any) -> pq.ParquetFile:
        """With no source, the result knows the schema alone."""
        return pq.ParquetFile(
            pa.py_buffer(b"") if source is None else source,
            metadata=self.footer,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )

    def spark_fields(self) -> list[Any]:
        """Returns the fields of Spark's JSON schema, if Spark wrote the file."""
        written = json.loads((self.footer.metadata or {}).get(_SPARK_SCHEMA, "{}"))
        return list(written.get("fields", ()))

    def classes(self) -> _classes.Classes:
        return _classes.in_arrow(self.footer.metadata) | _classes.in_spark(self.spark_fields())


def read(folder: Folder, files: Sequence[File], with_heads: bool) -> list[TableFile]:
    """`with_heads` starts each checksum with the first values, which cost another request."""

    def part(file: File) -> TableFile:
        with folder.naming(file.name), folder.open(file) as source:
            head = source.read_buffer(_SAMPLE_BYTES) if with_heads else pa.py_buffer(b"")
            tail = _tail(source, file.size)
            footer = pq.read_metadata(pa.BufferReader(tail))
            sample = tail[max(0, len(tail) - footer.serialized_size - _SAMPLE_BYTES) :]
            return TableFile(file, footer, crc32(sample, crc32(head)))

    return _retries.in_parallel(part, files)


def _tail(source: Any, size: int) -> pa.Buffer:
    """Returns the footer and the values before it, which one request usually brings."""
    start = source.seek(max(0, size - _FIRST_READ))
    tail = bytes(source.read_buffer(size - start))
    if tail.endswith(b"PARE"):
        raise TensorError("It is encrypted. Read it with Spark, and write a snapshot.")
    length = int.from_bytes(tail[-8:-4], "little") if tail.endswith(b"PAR1") else 0
    needed = max(0, size - length - _SAMPLE_BYTES)
    if needed < start:
        source.seek(needed)
        tail = bytes(source.read_buffer(start - needed)) + tail
    return pa.py_buffer(tail)
