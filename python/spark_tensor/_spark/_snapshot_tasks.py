"""Runs the tasks of a snapshot through mapInArrow. Only the blocks' entries reach the client."""

import json
from collections.abc import Iterator

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType, StructField, StructType

from spark_tensor._storage._snapshot_writing._manifest import Part
from spark_tensor._storage._snapshot_writing._task import PartWriter, SnapshotTask
from spark_tensor._tensor._errors import TensorError

RESULT = StructType([StructField("json", StringType())])
# Arrow's number for that type.
_MONTH_INTERVAL = 21


def in_order(cells: DataFrame, task: SnapshotTask) -> list[Part]:
    def write(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with PartWriter(task, partition()) as writer:
            for batch in _readable(batches):
                writer.add(batch)
            part = writer.end_part()
        yield result(part)

    # Spark keeps the result of one attempt for each partition, and so one set of its blocks.
    return [Part.from_json(json.loads(row[0])) for row in cells.mapInArrow(write, RESULT).collect()]


def _readable(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Older releases of PyArrow have no class for year-month intervals, and name only a number."""
    try:
        for batch in batches:
            yield pa.RecordBatch.from_arrays(batch.columns, schema=batch.schema)
    except KeyError as failure:
        if failure.args != (_MONTH_INTERVAL,):
            raise
        raise TensorError(
            f"A column holds year-month intervals, which the executors' PyArrow {pa.__version__} "
            "cannot read. Upgrade it, or cast the column to a number or a string."
        ) from None


def result(value: object) -> pa.RecordBatch:
    return pa.record_batch([pa.array([json.dumps(value)])], RESULT.names)


def partition() -> int:
    context = TaskContext.get()
    assert context is not None
    return context.partitionId()
