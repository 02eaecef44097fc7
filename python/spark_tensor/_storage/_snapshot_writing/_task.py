"""The executors' part of writing a snapshot, as Java's SnapshotTask and PartWriter."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._checksums import crc32
from spark_tensor._storage._files._writing import FAILURES, writer_at
from spark_tensor._storage._snapshot_writing._block_columns import PlainColumn, TensorColumn
from spark_tensor._storage._snapshot_writing._folder import MARKER, write_errors
from spark_tensor._storage._snapshot_writing._manifest import BlockEntry, ColumnEntry, Part
from spark_tensor._tensor._errors import TensorError, in_column

if TYPE_CHECKING:
    from typing_extensions import Self

# It bounds the offsets of a block whose rows take no bytes.
_MOST_ROWS = 1 << 22
# So much stays in the processor's cache between its checksum and its write.
_STEP = 1 << 20


class SnapshotTask(NamedTuple):
    """What every task of a write is sent."""

    where: str
    options: Mapping[str, Any] | None
    folder: str
    """Where this write's blocks go, from the root."""
    columns: list[ColumnEntry]
    """The snapshot's, to whose dtypes and shapes the rows are held."""
    types: list[Any]
    """For each of those, its type as Spark's JSON."""
    places: list[int]
    """For each of those, its index in the batches."""
    block_bytes: int
    durable: bool
    """Whether each block must outlast a power cut."""

    def __repr__(self) -> str:
        return f"SnapshotTask({self.where})"  # The options may hold credentials.


class PartWriter:
    """Writes the rows of one attempt of a task as blocks. If that fails, it deletes them."""

    def __init__(self, task: SnapshotTask, partition: int) -> None:
        self._task, self._files = task, writer_at(task.where, task.options)
        self._prefix = f"{task.folder}/{partition:05d}-{secrets.randbits(48)}"
        self._columns = [
            PlainColumn(entry, kind) if entry.spec is None else TensorColumn(entry, entry.spec)
            for entry, kind in zip(task.columns, task.types, strict=True)
        ]
        self._rows = self._bytes = 0
        self._made: list[str] = []
        self._blocks: list[BlockEntry] = []

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, kind: object, failure: object, trace: object) -> None:
        if failure is not None:
            with contextlib.suppress(*FAILURES, TensorError):
                for name in self._made:
                    self._files.delete(name)

    def add(self, batch: pa.RecordBatch) -> None:
        """Takes tensors as cells. A block ends with the row that gives it its size."""
        if not len(batch):
            return
        arrays, ends = [], np.zeros(len(batch) + 1, np.int64)
        for column, place in zip(self._columns, self._task.places, strict=True):
            with in_column(column.entry.name):
                arrays.append(column.converted(batch.column(place)))
            ends += column.offsets(arrays[-1])
        start = 0
        while start < len(batch):
            full = int(ends.searchsorted(ends[start] + self._task.block_bytes - self._bytes))
            end = min(full, len(batch), start + _MOST_ROWS - self._rows)
            for column, array in zip(self._columns, arrays, strict=True):
                with in_column(column.entry.name):
                    column.add(array[start:end])
            self._rows += end - start
            self._bytes += int(ends[end] - ends[start])
            if end == full or self._rows == _MOST_ROWS:
                self._write_block()
            start = end

    def end_part(self) -> Part:
        """Writes the rows that it holds, and returns the blocks since the last call."""
        if self._rows:
            self._write_block()
        blocks, self._blocks = self._blocks, []
        return Part([column.entry for column in self._columns], blocks)

    def _write_block(self) -> None:
        columns = {}
        for column in self._columns:
            with in_column(column.entry.name):
                columns[column.entry.name] = column.finish()
        parts = _blocks.to_parts(columns)
        size, checksum = sum(map(len, parts)), 0
        if size >= 2**31:
            raise TensorError(
                f"A block of {size} bytes is over the limit of 2 GiB. Lower block_bytes, or split "
                "the largest rows."
            )

        def steps(parts: Sequence[pa.Buffer]) -> Iterator[pa.Buffer]:
            nonlocal checksum
            for part in parts:
                for at in range(0, len(part), _STEP):
                    checksum = crc32(step := part[at : at + _STEP], checksum)
                    yield step

        name = f"{self._prefix}-{len(self._made):05d}.arrow"
        with write_errors(self._task.where):
            if not self._made:
                self._require_marker()
            self._made.append(name)
            self._files.write(name, steps(parts), self._task.durable)
            # A job that has ended meanwhile has cleaned up without this file.
            self._require_marker()
        self._blocks.append(BlockEntry(name, self._rows, size, checksum))
        self._rows = self._bytes = 0

    def _require_marker(self) -> None:
        try:
            self._files.folder.file(f"{self._task.folder}/{MARKER}")
        except (FileNotFoundError, NotADirectoryError):
            raise TensorError(
                f"An executor does not see what the client has written to {self._task.where}. Use "
                "storage that the client and all executors share, such as a volume or a bucket."
            ) from None
