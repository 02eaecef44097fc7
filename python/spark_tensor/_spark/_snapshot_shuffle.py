"""Writes a snapshot's rows in the order of a seeded hash of their positions, as the jar does.

A first stage gives each row its hash, and a bucket, which is a range of the hash. Spark's shuffle
sorts them, with as much memory and disk as that takes, and a second stage writes them.

Each partition also sends every bucket a marker: a row of nulls, which sorts first in its bucket.
So a writer knows which buckets it has, and the marker carries a checksum of its partition. Spark
runs a partition again when it loses an executor, and the rows may then come in another order. If
two buckets have other checksums, some rows would be lost and others doubled.
"""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import IntegerType, LongType, StructField, StructType

from spark_tensor._block._checksums import crc32
from spark_tensor._order import _shuffle
from spark_tensor._spark import _snapshot_tasks, _writer
from spark_tensor._storage._snapshot_writing._manifest import Part
from spark_tensor._storage._snapshot_writing._task import PartWriter, SnapshotTask
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

_ADDED = [
    StructField("hash", LongType()),
    StructField("key", IntegerType()),
    StructField("checksum", LongType()),
]
_POSITION_BITS = 40
# For a session that chooses the partitions of each shuffle by itself.
_DEFAULT_BUCKETS = 200


def check_types(schema: StructType) -> None:
    """Refuses the intervals that Spark sends to Python, and does not take back."""
    for field in schema:
        try:
            _writer.arrow_type(field.dataType)
        except TypeError:
            raise TensorError(
                f'Column "{field.name}" is {field.dataType.simpleString()}, which only the jar '
                "shuffles. Cast it to a number or a string, or leave out shuffle_seed."
            ) from None


def shuffled(cells: DataFrame, task: SnapshotTask, seed: int) -> list[Part]:
    setting = str(cells.sparkSession.conf.get("spark.sql.shuffle.partitions"))
    buckets = (int(setting) if setting.isdigit() else 0) or _DEFAULT_BUCKETS
    schema = StructType([*(StructField(f.name, f.dataType) for f in cells.schema), *_ADDED])
    results = (
        cells.mapInArrow(lambda batches: _dealt(batches, seed, buckets), schema)
        .repartition("key")
        .sortWithinPartitions("hash")
        .mapInArrow(lambda batches: _written(batches, task, buckets), _snapshot_tasks.RESULT)
        .collect()
    )
    parts, checksums = [], list[int]()
    for runs, sums in (json.loads(row[0]) for row in results):
        parts += runs
        checksums += sums
    if checksums and checksums != checksums[:1] * buckets:
        raise TensorError(
            "Spark ran a partition again during the shuffle, and its rows came in another order, "
            "so this job wrote nothing. Run it again, or sort the rows within their partitions."
        )
    return [Part.from_json(part) for _, part in sorted(parts, key=lambda run: run[0])]


def _dealt(batches: Iterator[pa.RecordBatch], seed: int, buckets: int) -> Iterator[pa.RecordBatch]:
    keys, checksum, last = _keys(buckets), 0, None
    position = _snapshot_tasks.partition() << _POSITION_BITS
    for last in batches:
        ids = np.arange(position, position + len(last))
        position += len(last)
        hashes = _shuffle.seeded_hash(seed, _shuffle.EXCHANGE, 0, ids).view(np.int64)
        for buffer in (each for column in last.columns for each in column.buffers() if each):
            checksum = crc32(buffer, checksum)
        nulls = pa.nulls(len(last), pa.int64())
        yield _batch(last.columns, hashes, keys[_buckets_of(hashes, buckets)], nulls)
    if last is not None:
        columns = [pa.nulls(buckets, column.type) for column in last.columns]
        firsts = (-(-(np.arange(buckets) << 32) // buckets) - 2**31) << 32
        yield _batch(columns, firsts, keys, pa.array(np.full(buckets, checksum, np.int64)))


def _batch(columns: list[pa.Array], hashes: Array, keys: Array, sums: pa.Array) -> pa.RecordBatch:
    names = [*(f"c{i}" for i in range(len(columns))), *(field.name for field in _ADDED)]
    return pa.record_batch([*columns, pa.array(hashes), pa.array(keys), sums], names)


def _written(
    batches: Iterator[pa.RecordBatch], task: SnapshotTask, buckets: int
) -> Iterator[pa.RecordBatch]:
    """Gives the blocks of each run of neighbouring buckets, and each bucket's sum of checksums."""
    runs: list[tuple[int, Part]] = []
    sums = Counter[int]()
    first = current = -1
    with PartWriter(task, _snapshot_tasks.partition()) as writer:
        for batch in batches:
            hashes, _, checksums = batch.columns[-len(_ADDED) :]
            markers = np.flatnonzero(checksums.is_valid().to_numpy(zero_copy_only=False))
            marked = _buckets_of(hashes.to_numpy()[markers], buckets)
            start = 0
            for row, bucket, checksum in zip(
                markers.tolist(), marked.tolist(), checksums.drop_null().to_pylist(), strict=True
            ):
                if row > start:
                    writer.add(batch.slice(start, row - start))
                if bucket > current + 1:
                    runs.append((first, writer.end_part()))
                    first = bucket
                sums[bucket] += checksum
                start, current = row + 1, bucket
            writer.add(batch.slice(start))
        runs.append((first, writer.end_part()))
    yield _snapshot_tasks.result([[run for run in runs if run[1].blocks], list(sums.values())])


def _buckets_of(hashes: Array, buckets: int) -> Array:
    return np.asarray(((hashes >> 32) + 2**31) * buckets >> 32)


def _keys(buckets: int) -> Array:
    """Returns for each bucket the int that Spark's `hash` turns into the bucket's number.

    So the buckets fill the shuffle's partitions evenly and in order, and partitions that Spark
    joins hold one range of the hash. With another hash, only the blocks would be smaller.
    """

    def divided(bits: Array, factor: int) -> Any:
        return bits * np.uint32(pow(factor, -1, 2**32))

    def rotated_right(bits: Array, count: int) -> Any:
        return bits >> count | bits << (32 - count)

    # The steps of MurmurHash3 for four bytes and the seed 42, each undone, from the last.
    bits = np.arange(buckets, dtype=np.uint32)
    bits = divided(bits ^ bits >> 16, 0xC2B2AE35)
    bits = divided(bits ^ bits >> 13 ^ bits >> 26, 0x85EBCA6B)
    bits = divided((bits ^ bits >> 16 ^ 4) - np.uint32(0xE6546B64), 5)
    bits = divided(rotated_right(bits, 13) ^ 42, 0x1B873593)
    keys: Array = divided(rotated_right(bits, 15), 0xCC9E2D51).view(np.int32)
    return keys
