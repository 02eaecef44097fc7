"""Reads the footers of Parquet files."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._block._checksums import crc32
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._storage._parquet import _footer_parser
from spark_tensor._storage._parquet._file_schema import FileSchema
from spark_tensor._storage._parquet._footer_parser import Footer, FooterParser, Parsed, RowGroup
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap64

_SAMPLE_BYTES = 16 << 10
_FIRST_READ = 64 << 10
_BATCH_BYTES = 128 << 10


class TableFile(NamedTuple):
    """One file of a table."""

    file: File
    footer: Footer
    schema: FileSchema
    """One object for all files that were read together and have the same columns."""
    groups: list[RowGroup]
    """Those that have rows."""
    checksum: int
    """A checksum of its footer and some values, which is the same for a copy of the file."""
    values: Mapping[str, pa.Scalar] = {}
    """Its value in each partition column, by the `name` of the column's `Source`."""
    deleted: "BitMap64 | None" = None
    """The numbers of its rows that the table has deleted, counted from the start of the file."""


def read(
    folder: Folder, files: Sequence[File], with_heads: bool, missing: str = "is missing"
) -> list[TableFile]:
    """`with_heads` starts each checksum with the first values, which cost another request.

    A remote file with no version takes the one that its footer comes with.
    """
    parser = FooterParser()

    def parse(file: File) -> tuple[File, Parsed, int]:
        with folder.naming(file.name, missing), folder.open(file) as source:
            head = source.read(_SAMPLE_BYTES) if with_heads else b""
            tail, length = _tail(source, file.size)
            parsed = parser.parse(tail[-8 - length : -8]) if length + 8 <= len(tail) else None
            if parsed is None:
                pq.read_metadata(pa.BufferReader(tail))  # It says best what is wrong.
                raise TensorError("Its footer is damaged. Copy or write it again.")
            checksum = crc32(memoryview(tail)[-parsed.length - _SAMPLE_BYTES :], crc32(head))
            if not file.version:
                file = file._replace(version=getattr(source, "version", ""))
            return file, parsed, checksum

    found = folder.map(parse, files)
    groups = _row_groups(folder, files, [parsed for _, parsed, _ in found])
    return [
        TableFile(file, parsed.footer, parsed.schema, groups[i], checksum)
        for i, (file, parsed, checksum) in enumerate(found)
    ]


def _tail(source: Any, size: int) -> tuple[bytes, int]:
    """Returns the footer and the values before it, which one request usually brings, and the
    footer's length."""
    start = source.seek(max(0, size - _FIRST_READ))
    tail = source.read(size - start)
    if tail.endswith(b"PARE"):
        raise TensorError("It is encrypted. Read it with Spark, and write a snapshot.")
    length = int.from_bytes(tail[-8:-4], "little") if tail.endswith(b"PAR1") else 0
    needed = max(0, size - length - _SAMPLE_BYTES)
    if needed < start:
        source.seek(needed)
        tail = source.read(start - needed) + tail
    return tail, length


def _row_groups(
    folder: Folder, files: Sequence[File], footers: Sequence[Parsed]
) -> dict[int, list[RowGroup]]:
    """Returns each file's, by its number."""
    found: dict[int, list[RowGroup]] = {}
    for numbers in _batches(footers):
        if together := _footer_parser.row_groups_together([footers[i] for i in numbers]):
            found.update(zip(numbers, together, strict=True))
    for number, parsed in enumerate(footers):
        if number not in found:
            with folder.naming(files[number].name):
                found[number] = _footer_parser.row_groups(parsed)
    return found


def _batches(footers: Sequence[Parsed]) -> Iterator[list[int]]:
    """Yields the numbers of footers that can be parsed together."""
    batches: dict[FileSchema, list[int]] = {}
    sizes = Counter[FileSchema]()
    for number, (_, schema, _, cut) in enumerate(footers):
        if cut is not None:
            batches.setdefault(schema, []).append(number)
            sizes[schema] += len(cut[1])
            if sizes[schema] > _BATCH_BYTES:
                del sizes[schema]
                yield batches.pop(schema)
    yield from batches.values()
